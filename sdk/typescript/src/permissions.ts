/** The permissions that a plugin requests. */

import { ADDRESSES, CLAIMS, NODES } from "./kube/well-known.ts";
import { resourceOf, type Kind } from "./kube/kind.ts";

/**
 * An action on a Kubernetes resource. `get` and `list` include watching, and `approve` applies to
 * the `signers` of `certificates.k8s.io`.
 */
export type Verb = "get" | "list" | "create" | "patch" | "delete" | "approve";

/** A rule that allows some verbs on some resources, as in RBAC. */
export interface Rule {
  apiGroups: string[];
  /** The resources and their subresources, as in `["servers", "servers/status"]`. */
  resources: string[];
  verbs: Verb[];
  /**
   * Restricts the rule to a list of namespaces. Without a list, the rule covers all namespaces,
   * except that it covers Secrets only in the subject's namespace. Use `*` to cover Secrets in
   * every namespace.
   */
  namespaces?: string[];
  resourceNames?: string[];
}

/** The permissions that a plugin requests. `capwasm pack` copies them into `plugin.yaml`. */
export interface Permissions {
  /** The rules for the management cluster. */
  management?: Rule[];
  /** The rules for the subject's workload cluster. */
  workload?: Rule[];
  /** Whether the plugin may read the bootstrap data of the subject's Machine. */
  bootstrapData?: boolean;
  /** Adds the rules with which the plugin can claim addresses from IPAM. */
  addresses?: boolean;
  /** Adds the rules with which the plugin can give a Node its provider ID. */
  nodes?: boolean;
  /**
   * The origins that the plugin may call, such as `https://*.example.com`. If an origin differs
   * between installations, leave it to `capwasm pack --allow-http`.
   */
  http?: string[];
  /** The origins for which the plugin may skip certificate verification. */
  insecureTls?: string[];
  /**
   * The users that `pass.setReader` may name for a namespaced subject. Each is a user name, or a
   * prefix followed by `*`.
   */
  readers?: string[];
  /** The users that `pass.setReader` may name for a cluster-scoped subject. */
  clusterReaders?: string[];
}

/** Returns a rule that allows verbs on a kind, without its subresources. */
export function allow(kind: Kind<unknown>, verbs: Verb[]): Rule {
  return { apiGroups: [kind.group], resources: [resourceOf(kind)], verbs };
}

const FOR_ADDRESSES: Permissions = {
  management: [allow(CLAIMS, ["get", "create", "patch"]), allow(ADDRESSES, ["get"])],
};
const FOR_NODES: Permissions = { workload: [allow(NODES, ["get", "list", "patch"])] };

/** Returns the sum of the permissions, in the keys that the host knows. */
export function mergePermissions(...given: (Permissions | undefined)[]): Permissions {
  const parts = given.flatMap((part) => [
    part,
    part?.addresses ? FOR_ADDRESSES : undefined,
    part?.nodes ? FOR_NODES : undefined,
  ]);
  const readers = parts.flatMap((part) => part?.readers ?? []);
  const clusterReaders = parts.flatMap((part) => part?.clusterReaders ?? []);
  return {
    management: parts.flatMap((part) => part?.management ?? []),
    workload: parts.flatMap((part) => part?.workload ?? []),
    bootstrapData: parts.some((part) => part?.bootstrapData),
    http: parts.flatMap((part) => part?.http ?? []),
    insecureTls: parts.flatMap((part) => part?.insecureTls ?? []),
    // An earlier host refuses keys that it does not know.
    ...(readers.length > 0 && { readers }),
    ...(clusterReaders.length > 0 && { clusterReaders }),
  };
}
