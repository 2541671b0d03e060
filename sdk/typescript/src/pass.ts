/**
 * The running pass: its settings and Cluster API context, and its subject's mark, conditions and
 * contract results. What is set here is staged, and written when the pass ends.
 */

import type { Address, Bootstrap, Cluster, Endpoint, FailureDomain, Machine } from "./capi.ts";
import { decodeOr, decodeSettings } from "./decode.ts";
import { Failure } from "./failure.ts";
import { host, millis, unsigned, type Mark, type Reader } from "./host.ts";
import { parse, stringify } from "./json.ts";
import { readObject } from "./kube/object.ts";
import type { Condition, KubeObject } from "./kube/types.ts";
import { shapeOf, type Schema } from "./schema.ts";
import { editSubject, type Subject } from "./subject.ts";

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

/** Additional field paths to read, and the schema of the type that they form. */
export interface MoreFields<T> {
  fields?: string[];
  schema?: Schema<T>;
}

/** Returns the plugin's settings, decoded as `definePlugin` decodes them. */
export function settings<S>(schema: Schema<S>): S {
  return decodeSettings(host().settings(), shapeOf(schema)) as S;
}

/**
 * Returns the lowest number that no other running pass of this controller has. A pass that picks
 * from a list of free resources can start at this index, so that concurrent passes do not pick the
 * same one.
 */
export function lane(): number {
  return host().lane();
}

/**
 * Returns the subject's Cluster, if it exists, with its labels and deletion timestamp. The call
 * needs no permission.
 */
export function cluster<T = unknown>(
  more: MoreFields<T> = {},
): KubeObject<Cluster & NoInfer<T>> | undefined {
  return readContext(host().cluster, CLUSTER_FIELDS, more);
}

/**
 * Returns the Machine that owns the subject, if it exists, with its labels, owners and deletion
 * timestamp. The call needs no permission.
 */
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

/**
 * Returns the Machine's bootstrap data, or undefined while the Machine names no Secret. The call
 * needs the permission `bootstrapData`.
 */
export function bootstrapData(): Bootstrap | undefined {
  return host().bootstrapData();
}

/** Returns the subject's ownership mark. The host has stored the mark by the time this returns. */
export function mark(): Mark {
  return host().mark();
}

/**
 * Checks that the subject owns a backend resource, and so may adopt, change or destroy it.
 *
 * `mark` is the mark found on the resource. The check succeeds if that is the subject's mark in
 * either form, or if the resource has no mark and the subject already has its provider ID. `what`
 * names the resource in the error message, as in `the VM web-1`.
 *
 * Otherwise it throws a `Failure` with the code `not-owner`, whose message names the owner.
 */
export function checkOwner(what: string, mark: string | undefined, providerID?: string): void {
  host().checkOwner(what, mark, providerID);
}

/**
 * Reports whether the subject owns a backend resource. Use it during deletion, which must skip a
 * resource that another object owns. The host records an event for each resource that a deletion
 * skips. The rules and arguments are those of {@link checkOwner}.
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
 * Records which installation of the backend holds the subject's resources. Pass an ID that the
 * backend reports about itself, not its URL. Call this before creating the first resource, and
 * whenever you find a resource that the subject owns.
 */
export function setBackend(id: string): void {
  host().setBackend(id);
}

/**
 * Checks that the subject's resources are in this installation of the backend. It returns true if
 * the subject records this installation and false if it records none, and fails with the reason
 * `WrongBackend` if it records another. Call it before concluding that a resource is gone.
 */
export function checkBackend(id: string): boolean {
  return host().checkBackend(id);
}

/**
 * Tells the host that the pass is about to fail because the backend is unavailable. A provisioned
 * machine then keeps its last known state, and the failure shows on its infrastructure cluster. The
 * host detects this by itself when requests get no response or are all refused.
 */
export function reportBackendUnavailable(): void {
  host().reportBackendUnavailable();
}

/**
 * Gives one user read access to the subject or to some of its namespace's Secrets. The call
 * replaces any earlier reader, and passing no reader revokes the access. The access also ends when
 * the subject is deleted or the plugin is uninstalled. The user must be among the permission
 * `readers`, or `clusterReaders` for a cluster-scoped subject.
 */
export function setReader(reader: Reader | undefined): void {
  const { subject = false, secrets = [] } = reader ?? {};
  host().setReader(reader && { user: reader.user, subject, secrets });
}

/**
 * Returns the plugin's own state of the subject. It is an empty object at first, so each field of
 * `S` must be optional or have a default.
 */
export function state<S extends object>(schema: Schema<S>): S {
  const failure = (problem: string) =>
    new Failure("InvalidState", `cannot decode the provider's state: ${problem}`, { retry: false });
  return decodeOr(parse(host().state()), shapeOf(schema), failure) as S;
}

/**
 * Replaces the state with an object of up to 16 KiB. It survives a move and a restore, and is stored
 * before the next HTTP request other than a `GET` or a `HEAD`. Users see it in
 * `status.providerState`, so put no secret in it.
 */
export function setState(state: object): void {
  host().setState(stringify(state));
}

/**
 * Returns the subject as it is stored, to be edited in place like that of a controller. A provider
 * needs this only to write fields that its CRD prescribes. `T` is as in a `Kind`.
 */
export function edit<T>(schema: Schema<T>): Subject<T> {
  return editSubject(schema);
}

/** A Node, by its name or by labels that no other Node has. */
export type NodeSelector = { name: string } | { labels: Record<string, string> };

/**
 * Gives a Node of the workload cluster its provider ID, and throws a `Wait` until there is exactly
 * one such Node. It fails with the reason `NotOwner` if the Node has another ID. The call needs the
 * permission `nodes`.
 */
export function setNodeProviderID(node: NodeSelector, id: string): void {
  const selector = "name" in node ? { name: node.name } : { labels: node.labels };
  host().setNodeProviderId(stringify(selector), id);
}

/**
 * Sets a condition on the subject. If the CRD has no conditions, the host reports each change as an
 * event. Setting `Ready` overrides the condition that the host derives from the outcome of the
 * pass.
 */
export function setCondition(condition: Condition): void {
  const { type, status, reason = "", message = "", severity } = condition;
  host().setCondition({ type, status, reason, message, severity });
}

/** Removes the condition of this type, if there is one. */
export function removeCondition(type: string): void {
  host().removeCondition(type);
}

/** Marks the subject provisioned, permanently. A machine needs a provider ID first. */
export function setProvisioned(): void {
  host().setProvisioned();
}

/**
 * Sets the machine's provider ID, which must equal that of its Node. It fails with the reason
 * `NotOwner` if another object has this ID.
 */
export function setProviderID(id: string): void {
  host().setProviderId(id);
}

/** Replaces the machine's addresses. */
export function setAddresses(addresses: Address[]): void {
  host().setAddresses(addresses);
}

/** Reports the failure domain in which the machine was placed. */
export function setFailureDomain(name: string): void {
  host().setFailureDomain(name);
}

/** Reports the address of the cluster's API server. */
export function setControlPlaneEndpoint(endpoint: Endpoint): void {
  host().setControlPlaneEndpoint(endpoint.host, unsigned("port", endpoint.port, 16));
}

/** Replaces the list of failure domains in which the cluster's machines can be placed. */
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

/**
 * Blocks or unblocks `clusterctl move`. Block it while the plugin has work in progress that it
 * cannot stop promptly.
 */
export function blockMove(blocked: boolean): void {
  host().blockMove(blocked);
}

/** Asks for another pass after this long at the latest, whatever the outcome. */
export function requeueAfter(delayMs: number): void {
  host().requeueAfter(millis(delayMs));
}
