/**
 * The running pass: its settings and Cluster API context, and its subject's mark, conditions and
 * contract results. What is set here is staged, and written when the pass ends.
 */

import type { Address, Bootstrap, Cluster, Endpoint, FailureDomain, Machine } from "./capi.ts";
import { decodeSettings } from "./decode.ts";
import { Failure } from "./failure.ts";
import { host, millis, unsigned, type Mark, type Reader } from "./host.ts";
import { readObject } from "./kube/object.ts";
import type { Condition, KubeObject } from "./kube/types.ts";
import { shapeOf, type Schema } from "./schema.ts";

const CLUSTER_FIELDS = [
  "metadata.labels",
  "metadata.deletionTimestamp",
  "spec.controlPlaneEndpoint",
  "spec.infrastructureRef",
  "status.initialization.infrastructureProvisioned",
];

const MACHINE_FIELDS = [
  "metadata.labels",
  "metadata.ownerReferences",
  "metadata.deletionTimestamp",
  "spec.version",
  "spec.failureDomain",
  "spec.bootstrap.dataSecretName",
];

/** Further field paths to read, and the type that they make up. */
export interface MoreFields<T> {
  fields?: string[];
  schema?: Schema<T>;
}

/** The plugin's settings, read as `definePlugin` reads them. */
export function settings<S>(schema: Schema<S>): S {
  return decodeSettings(host().settings(), shapeOf(schema)) as S;
}

/**
 * The lowest number that no other running pass of this controller has. An allocator starts at
 * this candidate, so that concurrent passes do not collide.
 */
export function lane(): number {
  return host().lane();
}

/** The subject's Cluster, with its labels and deletion timestamp. It needs no permission. */
export function cluster<T = unknown>(
  more: MoreFields<T> = {},
): KubeObject<Cluster & NoInfer<T>> | undefined {
  return readContext(host().cluster, CLUSTER_FIELDS, more);
}

/** The Machine that owns the subject, like {@link cluster}, and with its owners. */
export function machine<T = unknown>(
  more: MoreFields<T> = {},
): KubeObject<Machine & NoInfer<T>> | undefined {
  return readContext(host().machine, MACHINE_FIELDS, more);
}

function readContext<T>(
  read: (fields: string[]) => string | undefined,
  usual: string[],
  more: MoreFields<unknown>,
): KubeObject<T> | undefined {
  const fields = [...usual, ...(more.fields ?? [])];
  const text = read(fields);
  return text === undefined ? undefined : (readObject(text, more.schema, fields) as KubeObject<T>);
}

/** The Machine's bootstrap data, once it names a Secret. It needs the permission of this name. */
export function bootstrapData(): Bootstrap | undefined {
  return host().bootstrapData();
}

/** The subject's mark, which is stored by the time this returns. */
export function mark(): Mark {
  return host().mark();
}

/**
 * Returns if something that was found in the backend is the subject's to adopt, change or destroy.
 * That is so if `mark`, which is what it carries, is the subject's in either form, or if it
 * carries none and the subject already has its `providerID`.
 *
 * Otherwise a `Failure` with the code `not-owner` says whose it is. `what` names it there, as in
 * `the VM web-1`.
 */
export function checkOwner(what: string, mark: string | undefined, providerID?: string): void {
  host().checkOwner(what, mark, providerID);
}

/**
 * Like {@link checkOwner}, for a deletion, which leaves another's resource alone and goes on. The
 * host then says so in an event.
 */
export function owns(what: string, mark: string | undefined, providerID?: string): boolean {
  try {
    checkOwner(what, mark, providerID);
    return true;
  } catch (error) {
    if (error instanceof Failure && error.code === "not-owner") return false;
    throw error;
  }
}

/**
 * Records which installation of the backend holds the subject's resources, by something that the
 * backend says of itself. Call it before making the first resource, and on finding one that is the
 * subject's.
 */
export function setBackend(id: string): void {
  host().setBackend(id);
}

/**
 * Fails if the subject records another installation than `id`, and otherwise says whether it
 * records any. Call it before concluding that something is gone.
 */
export function checkBackend(id: string): boolean {
  return host().checkBackend(id);
}

/**
 * Says that the pass is about to fail because the backend cannot be asked. A provisioned machine
 * then keeps its last known state, and the failure shows on its infrastructure cluster. The host
 * sees for itself when requests get no answer or are all refused.
 */
export function reportBackendUnavailable(): void {
  host().reportBackendUnavailable();
}

/**
 * Gives the subject its one reader in place of any earlier one, or takes the right back. The user
 * must be among the permissions `readers` or `clusterReaders`. The right also ends with the
 * subject, and when the plugin is uninstalled.
 */
export function setReader(reader: Reader | undefined): void {
  const { subject = false, secrets = [] } = reader ?? {};
  host().setReader(reader && { user: reader.user, subject, secrets });
}

/** Setting `Ready` overrides the one that the host derives from the outcome. */
export function setCondition(condition: Condition): void {
  const { type, status, reason = "", message = "", severity } = condition;
  host().setCondition({ type, status, reason, message, severity });
}

export function removeCondition(type: string): void {
  host().removeCondition(type);
}

/** Marks the subject provisioned, permanently. A machine needs a provider ID first. */
export function setProvisioned(): void {
  host().setProvisioned();
}

/**
 * Sets exactly the provider ID that the machine's Node will carry. It fails with the code
 * `not-owner` if another object holds it.
 */
export function setProviderID(id: string): void {
  host().setProviderId(id);
}

export function setAddresses(addresses: Address[]): void {
  host().setAddresses(addresses);
}

/** Says where a machine really is. */
export function setFailureDomain(name: string): void {
  host().setFailureDomain(name);
}

export function setControlPlaneEndpoint(endpoint: Endpoint): void {
  host().setControlPlaneEndpoint(endpoint.host, unsigned("port", endpoint.port, 16));
}

/** Says where a cluster's machines can go. */
export function setFailureDomains(domains: FailureDomain[]): void {
  host().setFailureDomains(
    domains.map(({ name, controlPlane = false, attributes = {} }) => ({
      name,
      controlPlane,
      attributes: Object.entries(attributes),
    })),
  );
}

/**
 * Sets `failureReason` and `failureMessage`, which older Cluster API releases copy and never
 * clear. Throw a `Failure` as well, for the condition.
 */
export function setTerminalFailure(reason: string, message: string): void {
  host().setTerminalFailure(reason, message);
}

/** Makes `clusterctl move` wait while work cannot stop promptly. */
export function blockMove(blocked: boolean): void {
  host().blockMove(blocked);
}

/** Asks for another pass after this long at the latest, whatever the outcome. */
export function requeueAfter(delayMs: number): void {
  host().requeueAfter(millis(delayMs));
}
