/** Reading and writing objects of one kind. */

import { host, unsigned, type EventType, type Query } from "../host.ts";
import { parse, stringify, type Members } from "../json.ts";
import { resourceOf, type Kind, type Untyped } from "./kind.ts";
import { editsOf, markSent, readObject, refresh, replacesArray } from "./object.ts";
import { fieldFilter, labelFilters } from "./selector.ts";
import type { FieldRequirement, LabelSelector } from "./selector.ts";
import type { KubeObject, Metadata } from "./types.ts";

export interface ApiOptions {
  /** By default, the subject's. */
  namespace?: string;
  /**
   * Uses the workload cluster of the subject's Cluster. While that cannot be reached, calls fail
   * at once with the code `not-sent`, and the subject is woken when it recovers.
   */
  workload?: boolean;
}

export interface ReadOptions {
  /**
   * Reads only these field paths, and an object's identity. Only a change in them wakes the
   * subject. They must cover what the kind's schema requires.
   */
  fields?: string[];
  /** Asks the API server instead of trusting the cache. It still subscribes. */
  live?: boolean;
  /**
   * Returns only what is open to the subject's namespace: its own objects, those that their owners
   * share with it, and those without a namespace unless they are confined to others.
   */
  onlyShared?: boolean;
}

export interface ListOptions extends ReadOptions {
  allNamespaces?: boolean;
  selector?: LabelSelector;
  where?: FieldRequirement[];
  /** Lists at most this many objects. Those beyond wake nobody. */
  limit?: number;
  /** Continues after an earlier page. */
  cursor?: string;
}

export interface Page<T> {
  /** Sorted by namespace, then name. */
  items: KubeObject<T>[];
  /** Leads to the next page, which may be empty. */
  cursor?: string;
}

export interface DeleteOptions {
  /** Fails with the reason `Conflict` if the object has changed at all since it was read. */
  ifUnchanged?: boolean;
}

export interface WriteOptions extends DeleteOptions {
  /** Such as `status` or `approval`. */
  subresource?: string;
}

/** A name, or an object's metadata. With a `uid` it never means a successor of the same name. */
export type Target =
  string | { name: string; namespace?: string; uid?: string; resourceVersion?: string };

/** An object to create. A field that has a default may be left out. */
export type NewObject<T> = Draft<T> & { metadata: Partial<Metadata> };

type Draft<T> = T extends object ? { [K in keyof T]?: Draft<T[K]> } : T;

/**
 * Objects of one kind. Calls block until they have an answer.
 *
 * Reads are subscriptions, so ask for little: filter lists here and not in your own code, and name
 * the fields that you need. No read is older than a write that this host has made.
 */
export class Api<T = Untyped> {
  readonly #kind: Kind<T>;
  readonly #scope: Query;

  constructor(kind: Kind<T>, { namespace, workload }: ApiOptions = {}) {
    const { group, version } = kind;
    this.#kind = kind;
    this.#scope = { group, version, kind: kind.kind, resource: resourceOf(kind), workload };
    if (namespace) this.#scope.namespace = namespace;
  }

  get(name: string, { fields, live, onlyShared }: ReadOptions = {}): KubeObject<T> | undefined {
    const text = host().get({ ...this.#scope, name, fields, live, onlyShared });
    return text === undefined ? undefined : readObject(text, this.#kind.schema, fields);
  }

  /** The objects that pass the filters, sorted by namespace, then name. */
  list(options: ListOptions = {}): KubeObject<T>[] {
    return this.page(options).items;
  }

  /** Like {@link list}, with a cursor if there were as many objects as the `limit`. */
  page(options: ListOptions): Page<T> {
    const { allNamespaces, selector = {}, where = [], fields, live, limit } = options;
    const { items, cursor } = host().list({
      ...this.#scope,
      allNamespaces,
      labelFilters: labelFilters(selector),
      fieldFilters: where.map(fieldFilter),
      fields,
      live,
      onlyShared: options.onlyShared,
      limit: limit === undefined ? undefined : unsigned("limit", limit, 32),
      cursor: options.cursor,
    });
    return { items: items.map((text) => readObject(text, this.#kind.schema, fields)), cursor };
  }

  /** Returns it as stored. Its status is not sent, since the API server would ignore it. */
  create(object: NewObject<T>): KubeObject<T> {
    const { group, version, kind, schema } = this.#kind;
    const type = version && { apiVersion: group ? `${group}/${version}` : version, kind };
    const text = stringify({ ...object, ...type, status: undefined });
    return readObject(host().create(this.#about(object.metadata), text), schema);
  }

  /**
   * Writes your edits of an object that was read, and nothing if there are none: first its
   * metadata and spec, then its status through that subresource. It then holds what is stored.
   *
   * If the edits replace an array, any change since the read is a `Conflict`.
   */
  update(object: KubeObject<T>, options: WriteOptions = {}): void {
    const edits = editsOf(object);
    if (!edits) return;
    const ifUnchanged = replacesArray(object, edits) || options.ifUnchanged;
    let reply: string | undefined;
    for (const [subresource, patch] of splitBySubresource(edits, options.subresource)) {
      const query = this.#toWrite(object.metadata, { ifUnchanged, subresource });
      const text = host().patch(query, stringify(patch));
      const { resourceVersion, creationTimestamp } = (parse(text) as KubeObject).metadata;
      // After an unconditional write, the new version may cover changes that were never read.
      if (ifUnchanged) object.metadata.resourceVersion = resourceVersion;
      const version = ifUnchanged ? { metadata: { resourceVersion } } : {};
      for (const sent of [patch, version]) markSent(object, sent);
      // A plugin that may not `get` the object is told its identity only.
      reply = creationTimestamp ? text : undefined;
    }
    if (reply) refresh(object, reply);
  }

  /** Applies a JSON merge patch to an object, which need not have been read. */
  patch(target: Target, patch: Untyped, options: WriteOptions = {}): KubeObject {
    const text = host().patch(this.#toWrite(target, options), stringify(patch));
    return readObject<Untyped>(text, undefined);
  }

  /** Returns true if the object is gone, and false while finalizers hold it. */
  delete(target: Target, { ifUnchanged }: DeleteOptions = {}): boolean {
    return host().delete(this.#toWrite(target, { ifUnchanged }));
  }

  /** Records an event on an object of the management cluster that the plugin may `get`. */
  event(target: Target, type: EventType, reason: string, message: string): void {
    host().eventOn(this.#about(target), type, reason, message);
  }

  #about(target: string | { name?: string; namespace?: string }): Query {
    if (typeof target === "string") return { ...this.#scope, name: target };
    const { name, namespace } = target;
    return { ...this.#scope, name, ...(namespace && { namespace }) };
  }

  #toWrite(target: Target, { ifUnchanged, subresource }: WriteOptions): Query {
    const { uid, resourceVersion } =
      typeof target === "string" ? ({} as Partial<Metadata>) : target;
    if (ifUnchanged && !resourceVersion) {
      throw new TypeError("ifUnchanged needs the metadata of an object that was read");
    }
    return { ...this.#about(target), subresource, uid, ...(ifUnchanged && { resourceVersion }) };
  }
}

function splitBySubresource(edits: Members, only?: string): [string | undefined, Members][] {
  if (only) return [[only, edits]];
  const { status, ...rest } = edits;
  const steps: [string | undefined, Members][] = [];
  if (Object.keys(rest).length) steps.push([undefined, rest]);
  if (status !== undefined) steps.push(["status", { status }]);
  return steps;
}
