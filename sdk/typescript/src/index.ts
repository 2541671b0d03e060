/** Everything that a plugin's author uses. `docs/writing-plugins/typescript.md` is the manual. */

export * as http from "./http.ts";
export * as ipam from "./ipam.ts";
export * as operation from "./operation.ts";
export * as pass from "./pass.ts";
export * as runtime from "./runtime.ts";
export * as shared from "./shared.ts";

export type { Address, Bootstrap, Cluster, Endpoint, FailureDomain, Machine } from "./capi.ts";
export { controller } from "./controller.ts";
export type { Controller, ControllerOptions, Reconciler } from "./controller.ts";
export type { Column, Crd, CrdOptions, Role } from "./crd.ts";
export { Failure, type Code, type FailureOptions } from "./failure.ts";
export type { EventType, Level, Mark, Reader, TlsOptions } from "./host.ts";
export type { Allocation, PoolRef } from "./ipam.ts";
export { Api } from "./kube/api.ts";
export type { ApiOptions, DeleteOptions, ListOptions, ReadOptions } from "./kube/api.ts";
export type { NewObject, Page, Target, WriteOptions } from "./kube/api.ts";
export type { Kind, Untyped } from "./kube/kind.ts";
export { conditionOf } from "./kube/object.ts";
export { adopt } from "./kube/owners.ts";
export { readSecret, secrets, type Secret, type SecretRef } from "./kube/secret.ts";
export type { FieldRequirement, LabelRequirement, LabelSelector } from "./kube/selector.ts";
export type { Condition, KubeObject, Metadata, OwnerReference } from "./kube/types.ts";
export type { Job, Operation } from "./operation.ts";
export { allow, type Permissions, type Rule, type Verb } from "./permissions.ts";
export {
  definePlugin,
  type OperationTiming,
  type Plugin,
  type PluginDefinition,
} from "./plugin.ts";
export { done, gone, poll, wait, Wait, type Done, type Gone, type Progress } from "./progress.ts";
export { clusterProvider, machineProvider } from "./provider.ts";
export type { ClusterProvider, DeletingCluster, InfraCluster, Infrastructure } from "./provider.ts";
export type { DeletingMachine, InfraMachine, Instance, MachineProvider } from "./provider.ts";
export type { InfraObject, ProviderOptions } from "./provider.ts";
export { schemaOf, type Schema } from "./schema.ts";
export type { Subject } from "./subject.ts";
