/** An API server in memory. */

import { hostFailure } from "../failure.ts";
import type { Filter, KubeCalls, Query } from "../host.ts";
import { isMembers, member, parse, stringify, type Members } from "../json.ts";
import type { Untyped } from "../kube/kind.ts";
import { keyOf, type Metadata, type OwnerReference } from "../kube/types.ts";
import { merge, pathKeys } from "./diff.ts";

/**
 * A failure that a test can inject. With `not-sent` the call has no effect. With `reply-lost` it
 * takes effect, and then fails with `UnknownOutcome`.
 */
export type Fault = "not-sent" | "reply-lost";

/** An object as a test writes it. */
export interface Manifest extends Untyped {
  apiVersion: string;
  kind: string;
  metadata: Partial<Omit<Metadata, "ownerReferences">> & {
    name: string;
    ownerReferences?: Partial<OwnerReference>[];
  };
}

/** A test's view of a cluster. A key is `namespace/name`, or the name alone. */
export interface FakeCluster {
  /** Adds objects, or replaces those of the same kind and key. */
  insert(...objects: Manifest[]): void;
  /** Returns a copy of the object, which must exist. It is not checked against `T`. */
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- it saves callers a cast
  get<T = unknown>(kind: string, key: string): Manifest & T;
  /** Applies a JSON merge patch, as another writer would. */
  patch(kind: string, key: string, patch: Untyped): void;
  /** Removes the object, or marks it as being deleted while it has finalizers. */
  delete(kind: string, key: string): void;
  /** Returns the sorted keys of all objects of a kind. */
  keys(kind: string): string[];
  /** Makes the plugin's next call with this verb fail. */
  failNext(verb: keyof KubeCalls, fault: Fault): void;
}

/** A query, with a filter for the objects that the plugin may not see. */
export interface AuthorisedQuery extends Query {
  hides: (object: Manifest) => boolean;
}

const IDENTITY = ["name", "namespace", "uid", "resourceVersion"].map((key) => ["metadata", key]);
const TIMESTAMP = "2026-01-01T00:00:00Z";

export class Store implements FakeCluster {
  readonly #objects = new Map<string, Manifest>();
  readonly #faults = new Map<string, Fault>();
  #writes = 0;

  insert(...objects: Manifest[]): void {
    for (const object of objects) {
      const metadata = { uid: `uid-${this.#writes}`, creationTimestamp: TIMESTAMP };
      this.#put({ ...object, metadata: { ...metadata, ...object.metadata } });
    }
  }

  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- as declared above
  get<T = unknown>(kind: string, key: string): Manifest & T {
    const object = this.find(kind, key);
    if (!object) throw new Error(`there is no ${kind} ${key}`);
    return structuredClone(object) as Manifest & T;
  }

  patch(kind: string, key: string, patch: Untyped): void {
    this.#put(merge(this.get(kind, key), patch) as Manifest);
  }

  delete(kind: string, key: string): void {
    this.patch(kind, key, { metadata: { deletionTimestamp: TIMESTAMP } });
  }

  keys(kind: string): string[] {
    return this.#all(kind).map(({ metadata }) => keyOf(metadata));
  }

  failNext(verb: keyof KubeCalls, fault: Fault): void {
    this.#faults.set(verb, fault);
  }

  find(kind: string, key: string): Manifest | undefined {
    return this.#objects.get(`${kind} ${key}`);
  }

  /** Serves queries whose namespace is already filled in. */
  readonly calls: KubeCalls<AuthorisedQuery> = {
    get: this.#withFaults("get", (query) => {
      const object = this.#named(query);
      return object && !query.hides(object) ? project(object, query.fields) : undefined;
    }),

    list: this.#withFaults("list", (query) => {
      const found = this.#all(query.kind)
        .filter((object) => selects(query, object) && keyOf(object.metadata) > (query.cursor ?? ""))
        .filter((object) => !query.hides(object))
        .slice(0, query.limit);
      const last = found.length === query.limit ? found.at(-1) : undefined;
      const items = found.map((object) => project(object, query.fields));
      return { items, cursor: last && keyOf(last.metadata) };
    }),

    create: this.#withFaults("create", (query, text: string) => {
      const { group, version = "v1", kind, name = "", namespace } = query;
      if (this.#named(query)) throw refusal(409, "AlreadyExists", query);
      const apiVersion = group ? `${group}/${version}` : version;
      const identity = { apiVersion, kind, metadata: { name, namespace } };
      this.insert(merge(parse(text), identity) as Manifest);
      return stringify(this.#named(query));
    }),

    patch: this.#withFaults("patch", (query, text: string) => {
      const object = this.#checked(query);
      if (!object) throw refusal(404, "NotFound", query);
      const { status, ...rest } = parse(text) as Members;
      const written = query.subresource ? { status: status === undefined ? {} : status } : rest;
      return stringify(this.#put(merge(object, written) as Manifest));
    }),

    delete: this.#withFaults("delete", (query) => {
      const object = this.#checked(query);
      if (object) this.delete(object.kind, keyOf(object.metadata));
      return !this.#named(query);
    }),
  };

  #withFaults<Rest extends unknown[], Result>(
    verb: string,
    call: (query: AuthorisedQuery, ...rest: Rest) => Result,
  ): typeof call {
    return (query, ...rest) => {
      const fault = this.#faults.get(verb);
      this.#faults.delete(verb);
      if (fault === "not-sent") throw failureOf(fault);
      const result = call(query, ...rest);
      if (fault) throw failureOf(fault);
      return result;
    };
  }

  #put(given: Manifest): Manifest {
    const object = parse(stringify(given)) as Manifest;
    const { metadata } = object;
    const id = `${object.kind} ${keyOf(metadata)}`;
    metadata.resourceVersion = String(++this.#writes);
    if (metadata.deletionTimestamp && !metadata.finalizers?.length) this.#objects.delete(id);
    else this.#objects.set(id, object);
    return object;
  }

  #all(kind: string): Manifest[] {
    const ids = [...this.#objects.keys()].filter((id) => id.startsWith(`${kind} `)).sort();
    return ids.flatMap((id) => this.#objects.get(id) ?? []);
  }

  /** An object without a namespace counts as cluster-scoped. */
  #named({ kind, namespace, name = "" }: Query): Manifest | undefined {
    return this.find(kind, keyOf({ namespace, name })) ?? this.find(kind, name);
  }

  #checked(query: Query): Manifest | undefined {
    const object = this.#named(query);
    for (const key of ["uid", "resourceVersion"] as const) {
      if (object && query[key] && query[key] !== object.metadata[key]) {
        throw refusal(409, "Conflict", query);
      }
    }
    return object;
  }
}

export function failureOf(fault: Fault) {
  return fault === "not-sent"
    ? hostFailure("not-sent", "the request was not sent")
    : hostFailure("unknown-outcome", "the reply was lost");
}

function refusal(status: number, reason: string, { kind, name = "" }: Query) {
  return hostFailure("api", `${kind} ${name}: ${reason}`, { status, reason });
}

function selects(query: Query, object: Manifest): boolean {
  const { namespace, labels } = object.metadata;
  const label = ({ key }: Filter) => [member(labels, key) ?? []].flat();
  const field = ({ key }: Filter) => valuesAt(object, pathKeys(key)).map(stringify);
  return (
    (!query.namespace || !namespace || namespace === query.namespace) &&
    (query.labelFilters ?? []).every((filter) => passes(filter, label(filter))) &&
    (query.fieldFilters ?? []).every((filter) => passes(filter, field(filter)))
  );
}

function passes({ operator, values }: Filter, found: unknown[]): boolean {
  const matches = values.length ? values.some((value) => found.includes(value)) : found.length > 0;
  return matches === (operator === "in" || operator === "exists");
}

function valuesAt(value: unknown, path: string[]): unknown[] {
  if (Array.isArray(value)) return value.flatMap((item) => valuesAt(item, path));
  if (value === undefined || value === null) return [];
  const [key, ...rest] = path;
  return key === undefined ? [value] : valuesAt(member(value, key), rest);
}

/** Returns these fields and the identifying ones, or the whole object if `fields` is empty. */
export function project(object: Manifest, fields: string[] = []): string {
  const paths = [["apiVersion"], ["kind"], ...IDENTITY, ...fields.map(pathKeys)];
  return stringify(fields.length ? pick(object, paths) : object);
}

function pick(value: unknown, paths: string[][]): unknown {
  if (paths.some((path) => !path.length)) return value;
  if (Array.isArray(value)) return value.map((item) => pick(item, paths));
  if (!isMembers(value)) return undefined;
  const members = Object.entries(value).flatMap(([key, inner]) => {
    const below = paths.filter(([first]) => first === key).map((path) => path.slice(1));
    return below.length ? [[key, pick(inner, below)]] : [];
  });
  return Object.fromEntries(members);
}
