/** The provider layer: from a spec to infrastructure, with the contract in the types. */

import type { Address, Bootstrap, Cluster, Endpoint, FailureDomain, Machine } from "./capi.ts";
import { describeController, internals } from "./controller.ts";
import type { Controller, ControllerOptions } from "./controller.ts";
import type { CrdOptions, Role } from "./crd.ts";
import { decode, Mismatch } from "./decode.ts";
import { Failure } from "./failure.ts";
import { host, type Mark } from "./host.ts";
import { member } from "./json.ts";
import type { Untyped } from "./kube/kind.ts";
import { readObject } from "./kube/object.ts";
import { keyOf, type KubeObject, type Metadata } from "./kube/types.ts";
import * as pass from "./pass.ts";
import { expectEnd, gone, Wait, type Gone, type Progress } from "./progress.ts";
import { schemaOf, shapeOf, type Schema, type Shape } from "./schema.ts";

/** What both sorts of provider declare. Their finalizer is on by default. */
export interface ProviderOptions<Spec> extends ControllerOptions {
  kind: string;
  /** By default `infrastructure.cluster.x-k8s.io`. */
  group?: string;
  /** By default `v1alpha1`. */
  version?: string;
  /** The plural in lower case, if it is not the regular one. */
  resource?: string;
  /** The CRD comes from this. */
  spec: Schema<Spec>;
  crd?: CrdOptions;
}

/** An infrastructure machine or cluster. A provider that must edit it is a `controller`. */
export interface InfraObject<Spec> {
  readonly spec: Spec;
  readonly metadata: Metadata;
  /** `namespace/name`. It lasts through a move, but is no proof of whose a resource is. */
  readonly key: string;
  /** What everything that is made for it carries; see {@link pass.checkOwner}. */
  mark(): Mark;
}

/** An infrastructure machine to remove. Its Machine and Cluster may be gone. */
export interface DeletingMachine<Spec> extends InfraObject<Spec> {
  /** What an earlier pass reported. Without one, something may still exist. */
  readonly providerID?: string;
  owner(): KubeObject<Machine> | undefined;
  cluster(): KubeObject<Cluster> | undefined;
}

/** An infrastructure machine to provision. Its Machine, Cluster and bootstrap data exist. */
export interface InfraMachine<Spec> extends DeletingMachine<Spec> {
  owner(): KubeObject<Machine>;
  cluster(): KubeObject<Cluster>;
  bootstrapData(): Bootstrap;
}

/** A machine that exists, as Cluster API is told of it. */
export interface Instance {
  /** Exactly what the machine's Node will carry. */
  providerID: string;
  addresses?: Address[];
  /** Where the machine really is. */
  failureDomain?: string;
}

/**
 * Makes and removes machines. Both methods run again and again, and may have been cut short at
 * any point, so look for what exists before you create.
 */
export interface MachineProvider<Spec> extends ProviderOptions<Spec> {
  /** Runs once the Cluster's infrastructure and the bootstrap data are there, and ever after. */
  provision(machine: InfraMachine<Spec>): Progress<Instance>;
  /** Runs until it returns `gone`, which is also the answer if nothing was ever made. */
  delete(machine: DeletingMachine<Spec>): Progress<Gone>;
}

/** An infrastructure cluster to remove. Its Cluster may be gone. */
export interface DeletingCluster<Spec> extends InfraObject<Spec> {
  /** What an earlier pass reported or the user has set, once it has a host. */
  readonly endpoint?: Endpoint;
  owner(): KubeObject<Cluster> | undefined;
}

/** An infrastructure cluster to provision. Its Cluster exists. */
export interface InfraCluster<Spec> extends DeletingCluster<Spec> {
  owner(): KubeObject<Cluster>;
}

/** A cluster's infrastructure, as Cluster API is told of it. */
export interface Infrastructure {
  /** Without one, the control-plane endpoint is left to the user. */
  endpoint?: Endpoint;
  failureDomains?: FailureDomain[];
}

/** Makes and removes what a cluster's machines share. It works like a {@link MachineProvider}. */
export interface ClusterProvider<Spec> extends ProviderOptions<Spec> {
  provision(cluster: InfraCluster<Spec>): Progress<Infrastructure>;
  delete(cluster: DeletingCluster<Spec>): Progress<Gone>;
}

/** A controller that brings its CRD, an immutable template and the right to bootstrap data. */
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
      owner: () => present(pass.machine(), "the Machine"),
      cluster: () => present(pass.cluster(), "the Cluster"),
      bootstrapData: () => present(pass.bootstrapData(), "the bootstrap data"),
    });
    if (instance instanceof Wait) return instance;
    pass.setProviderID(instance.providerID);
    pass.setAddresses(instance.addresses ?? []);
    if (instance.failureDomain) pass.setFailureDomain(instance.failureDomain);
    pass.setProvisioned();
    return undefined;
  };
  const { description, crd } = declare(provider, "infra-machine", {});
  crd.template ??= "immutable";
  return { [internals]: { description, crd, run, needsBootstrapData: true } };
}

/** A controller that brings its CRD. */
export function clusterProvider<Spec>(provider: ClusterProvider<Spec>): Controller {
  const run = async () => {
    const object = readSubject(provider.spec);
    const stored = member(object.spec, "controlPlaneEndpoint") as Partial<Endpoint> | undefined;
    const endpoint = stored?.host ? { host: stored.host, port: stored.port ?? 0 } : undefined;
    const cluster = { ...object, endpoint };
    if (host().currentPhase() === "delete") {
      return expectEnd(await provider.delete({ ...cluster, owner: () => pass.cluster() }), gone);
    }
    const owner = () => present(pass.cluster(), "the Cluster");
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
  return { [internals]: { ...declare(provider, "infra-cluster", { failureDomains }), run } };
}

function declare(provider: ProviderOptions<unknown>, role: Role, status: Record<string, Shape>) {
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
  try {
    const decoded = decode(spec, shapeOf(schema)) as Spec;
    return { metadata, key: keyOf(metadata), spec: decoded, mark: pass.mark };
  } catch (error) {
    if (!(error instanceof Mismatch)) throw error;
    throw new Failure("InvalidSpec", `cannot decode spec: ${error.explain()}`, { retry: false });
  }
}

/** The host has seen it before a normal pass, but it can vanish during one. */
function present<T>(value: T | undefined, what: string): T {
  if (value !== undefined) return value;
  throw new Failure("ContextMissing", `${what} does not exist`, { retry: false });
}
