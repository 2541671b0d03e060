/** Cluster API's types, in the v1beta2 shape whichever version is served. */

/** The fields of a Cluster that providers need and that rarely change. */
export interface Cluster {
  spec?: {
    controlPlaneEndpoint?: Endpoint;
    infrastructureRef?: { apiGroup: string; kind: string; name: string };
  };
  status?: { initialization?: { infrastructureProvisioned?: boolean } };
}

/** The fields of a Machine that providers need and that rarely change. */
export interface Machine {
  spec?: {
    /** The Kubernetes version, such as `v1.34.3`. */
    version?: string;
    /** The failure domain in which the machine must be placed. */
    failureDomain?: string;
    bootstrap?: { dataSecretName?: string };
  };
}

/**
 * The bootstrap data that turns a machine into a Node. For a control-plane machine it contains the
 * cluster's private keys.
 */
export interface Bootstrap {
  data: Uint8Array<ArrayBuffer>;
  /** `cloud-config` or `ignition`, if the Secret gives a format. */
  format?: string;
}

/** A host name or an IP address of a machine. */
export interface Address {
  type: "Hostname" | "InternalIP" | "ExternalIP" | "InternalDNS" | "ExternalDNS";
  address: string;
}

/** Where a cluster's API server is reached. */
export interface Endpoint {
  /** A DNS name or an IP address. */
  host: string;
  /**
   * A TCP port.
   * @integer
   * @minimum 0
   * @maximum 65535
   */
  port: number;
}

/** A place where machines can go. */
export interface FailureDomain {
  /** What a Machine puts in `spec.failureDomain` to go there. */
  name: string;
  /** Whether control-plane machines may go there. */
  controlPlane?: boolean;
  /** Anything else that the provider wants to say about it. */
  attributes?: Record<string, string>;
}
