/** Machine and cluster providers, which turn a spec into infrastructure. */

import type { Address, Bootstrap, Cluster, Endpoint, FailureDomain, Machine } from "./capi.ts";
import { describeController, internals } from "./controller.ts";
import type { Controller, ControllerOptions } from "./controller.ts";
import type { CrdOptions, Role } from "./crd.ts";
import { decodeOr } from "./decode.ts";
import { Failure } from "./failure.ts";
import { host, type Mark } from "./host.ts";
import { claim, type Allocation, type PoolRef } from "./ipam.ts";
import { member } from "./json.ts";
import type { Untyped } from "./kube/kind.ts";
import { readObject } from "./kube/object.ts";
import { keyOf, type KubeObject, type Metadata } from "./kube/types.ts";
import * as pass from "./pass.ts";
import { expectEnd, gone, Wait, type Gone, type Progress } from "./progress.ts";
import { schemaOf, shapeOf, type Schema, type Shape } from "./schema.ts";

/** The options of machine and cluster providers. A provider has a finalizer by default. */
export interface ProviderOptions<Spec> extends ControllerOptions {
  kind: string;
  /** The API group. The default is `infrastructure.cluster.x-k8s.io`. */
  group?: string;
  /** The API version. The default is `v1alpha1`. */
  version?: string;
  /** The plural in lower case, if it is not the regular one. */
  resource?: string;
  /** The schema of the spec, from which the CRD is generated. */
  spec: Schema<Spec>;
  crd?: CrdOptions;
}

/** An infrastructure machine or cluster. To change it, see {@link pass.edit}. */
export interface InfraObject<Spec> {
  readonly spec: Spec;
  readonly metadata: Metadata;
  /**
   * The text `namespace/name`. It survives `clusterctl move`, but does not prove who owns a
   * resource.
   */
  readonly key: string;
  /**
   * Returns the mark to put on every resource that is created for this object. See
   * {@link pass.checkOwner}.
   */
  mark(): Mark;
}

/** An infrastructure machine to remove. Its Machine and Cluster may be gone. */
export interface DeletingMachine<Spec> extends InfraObject<Spec> {
  /** The provider ID that an earlier pass reported. Resources may exist even if there is none. */
  readonly providerID?: string;
  /** Returns Cluster API's Machine, if it still exists. */
  owner(): KubeObject<Machine> | undefined;
  /** Returns Cluster API's Cluster, if it still exists. */
  cluster(): KubeObject<Cluster> | undefined;
}

/** An infrastructure machine to provision. Its Machine, Cluster and bootstrap data exist. */
export interface InfraMachine<Spec> extends DeletingMachine<Spec> {
  /** Returns Cluster API's Machine, which owns this object. */
  owner(): KubeObject<Machine>;
  /** Returns the Cluster that the machine belongs to. */
  cluster(): KubeObject<Cluster>;
  /** Returns the bootstrap data that turns the machine into a Node. */
  bootstrapData(): Bootstrap;
  /**
   * Returns the machine's address from a pool of Cluster API's IPAM, and throws a `Wait` until it
   * has one. For several addresses, see {@link claim}.
   */
  claimAddress(pool: PoolRef): Allocation;
  /**
   * Reports the machine as provisioned at once. Returning the instance does the same, so call this
   * only if the pass goes on to a step that may wait, such as a clean-up.
   */
  publish(instance: Instance): void;
}

/** The result of provisioning a machine, which the host reports to Cluster API. */
export interface Instance {
  /** The provider ID, which must equal that of the machine's Node. */
  providerID: string;
  addresses?: Address[];
  /** The failure domain in which the machine was placed. */
  failureDomain?: string;
}

/**
 * Creates and deletes machines. Both methods are called repeatedly, and an earlier call may have
 * been interrupted at any point. Always check what exists before you create anything. Use an
 * `operation` for a change that takes effect later, and {@link pass.setState} for what a later pass
 * must know.
 */
export interface MachineProvider<Spec> extends ProviderOptions<Spec> {
  /**
   * Creates the machine if necessary, and reports its state. The host first calls it once the
   * Cluster's infrastructure is provisioned, the bootstrap data exists and the finalizer is stored.
   * It keeps calling it after the machine is provisioned.
   */
  provision(machine: InfraMachine<Spec>): Progress<Instance>;
  /**
   * Deletes the machine. The host calls it until it returns `gone`, which is also the right result
   * if nothing was ever created.
   */
  delete(machine: DeletingMachine<Spec>): Progress<Gone>;
}

/** An infrastructure cluster to remove. Its Cluster may be gone. */
export interface DeletingCluster<Spec> extends InfraObject<Spec> {
  /**
   * The endpoint that an earlier pass reported or the user set. It is absent while it has no host.
   */
  readonly endpoint?: Endpoint;
  /** Returns Cluster API's Cluster, if it still exists. */
  owner(): KubeObject<Cluster> | undefined;
}

/** An infrastructure cluster to provision. Its Cluster exists. */
export interface InfraCluster<Spec> extends DeletingCluster<Spec> {
  /** Returns Cluster API's Cluster, which owns this object. */
  owner(): KubeObject<Cluster>;
}

/** The result of provisioning a cluster's infrastructure, which the host reports to Cluster API. */
export interface Infrastructure {
  /** The address of the API server. If it is absent, the user must set it. */
  endpoint?: Endpoint;
  failureDomains?: FailureDomain[];
}

/**
 * Creates and deletes the infrastructure that a cluster's machines share, such as a load balancer.
 * It works like a {@link MachineProvider}.
 */
export interface ClusterProvider<Spec> extends ProviderOptions<Spec> {
  /**
   * Creates the cluster's infrastructure if necessary, and reports its state. The host first calls
   * it once a Cluster owns the object and the finalizer is stored. It keeps calling it after the
   * infrastructure is provisioned.
   */
  provision(cluster: InfraCluster<Spec>): Progress<Infrastructure>;
  /** Deletes the infrastructure. The host calls it until it returns `gone`. */
  delete(cluster: DeletingCluster<Spec>): Progress<Gone>;
}

/**
 * Creates the controller of a machine provider. The plugin also gets the CRD, an immutable template
 * and the permission to read bootstrap data.
 */
export function machineProvider<Spec>(provider: MachineProvider<Spec>): Controller {
  const run = async () => {
    const object = readSubject(provider.spec);
    const id = member(object.spec, "providerID");
    const machine = { ...object, providerID: typeof id === "string" && id ? id : undefined };
    if (host().currentPhase() === "delete") {
      const context = { owner: () => pass.machine(), cluster: () => pass.cluster() };
      return expectEnd(await provider.delete({ ...machine, ...context }), gone);
    }
    const instance = await provider.provision({
      ...machine,
      owner: () => requirePresent(pass.machine(), "the Machine"),
      cluster: () => requirePresent(pass.cluster(), "the Cluster"),
      bootstrapData: () => requirePresent(pass.bootstrapData(), "the bootstrap data"),
      claimAddress: (pool) => claim({ name: object.metadata.name, pool }),
      publish,
    });
    if (instance instanceof Wait) return instance;
    publish(instance);
    return undefined;
  };
  const { description, crd } = describeProvider(provider, "infra-machine", {});
  crd.template ??= "immutable";
  return { [internals]: { description, crd, run, needsBootstrapData: true } };
}

function publish(instance: Instance): void {
  pass.setProviderID(instance.providerID);
  pass.setAddresses(instance.addresses ?? []);
  if (instance.failureDomain) pass.setFailureDomain(instance.failureDomain);
  pass.setProvisioned();
}

/** Creates the controller of a cluster provider. The plugin also gets its CRD. */
export function clusterProvider<Spec>(provider: ClusterProvider<Spec>): Controller {
  const run = async () => {
    const object = readSubject(provider.spec);
    const stored = member(object.spec, "controlPlaneEndpoint") as Partial<Endpoint> | undefined;
    const endpoint = stored?.host ? { host: stored.host, port: stored.port ?? 0 } : undefined;
    const cluster = { ...object, endpoint };
    if (host().currentPhase() === "delete") {
      return expectEnd(await provider.delete({ ...cluster, owner: () => pass.cluster() }), gone);
    }
    const owner = () => requirePresent(pass.cluster(), "the Cluster");
    const infrastructure = await provider.provision({ ...cluster, owner });
    if (infrastructure instanceof Wait) return infrastructure;
    if (infrastructure.endpoint) pass.setControlPlaneEndpoint(infrastructure.endpoint);
    pass.setFailureDomains(infrastructure.failureDomains ?? []);
    pass.setProvisioned();
    return undefined;
  };
  const failureDomains = {
    ...shapeOf(schemaOf<FailureDomain[]>()),
    description: "Where this cluster's machines can go.",
  };
  return {
    [internals]: { ...describeProvider(provider, "infra-cluster", { failureDomains }), run },
  };
}

function describeProvider(
  provider: ProviderOptions<unknown>,
  role: Role,
  status: Record<string, Shape>,
) {
  const { group = "infrastructure.cluster.x-k8s.io", version = "v1alpha1" } = provider;
  const kind = { group, version, kind: provider.kind, resource: provider.resource };
  const spec = shapeOf(provider.spec);
  const shape: Shape = {
    type: "object",
    description: spec.description,
    required: spec.required && ["spec"],
    properties: {
      spec,
      status: { type: "object", description: "What the provider has seen.", properties: status },
    },
  };
  const finalizer = provider.finalizer ?? true;
  return {
    description: describeController(kind, { ...provider, finalizer, role }),
    crd: { ...provider.crd, ...kind, role, schema: shape as unknown as Schema<unknown> },
  };
}

function readSubject<Spec>(schema: Schema<Spec>): InfraObject<Spec> {
  const { metadata, spec = {} } = readObject<Untyped>(host().subject(), undefined);
  const failure = (problem: string) =>
    new Failure("InvalidSpec", `cannot decode spec: ${problem}`, { retry: false });
  const decoded = decodeOr(spec, shapeOf(schema), failure) as Spec;
  return { metadata, key: keyOf(metadata), spec: decoded, mark: pass.mark };
}

/**
 * Fails with `ContextMissing` if the value is absent. The host checks that it exists before a
 * normal pass, but it can be deleted during the pass.
 */
function requirePresent<T>(value: T | undefined, what: string): T {
  if (value !== undefined) return value;
  throw new Failure("ContextMissing", `${what} does not exist`, { retry: false });
}
