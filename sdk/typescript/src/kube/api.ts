/** Reading and writing objects of one kind. */

import { Failure } from "../failure.ts";
import { host, unsigned, type EventType, type Query } from "../host.ts";
import { parse, stringify } from "../json.ts";
import { resourceOf, type Kind, type Untyped } from "./kind.ts";
import { editOf, originOf, readObject, refresh } from "./object.ts";
import { fieldFilter, labelFilters } from "./selector.ts";
import type { FieldRequirement, LabelSelector } from "./selector.ts";
import type { KubeObject, Metadata } from "./types.ts";

const MAX_CONFLICT_RETRIES = 4;

/** The namespace and the cluster that an {@link Api} uses. */
export interface ApiOptions {
  /** The namespace. The default is the subject's. */
  namespace?: string;
  /**
   * Uses the workload cluster of the subject's Cluster. While that cluster is unreachable, calls
   * fail at once with the reason `Unreachable`, and the subject gets another pass when it recovers.
   */
  workload?: boolean;
}

/** The options of a get or a list. */
export interface ReadOptions {
  /**
   * Reads only these field paths, plus the fields that identify the object. Only a change in these
   * fields triggers another pass. The paths must cover what the kind's schema requires.
   */
  fields?: string[];
  /**
   * Reads from the API server instead of the host's cache. A later change still triggers a pass.
   */
  live?: boolean;
  /**
   * Returns only the objects that the subject's namespace may use. These are its own objects,
   * objects that another namespace shares with it, and cluster-scoped objects that are not
   * restricted to other namespaces.
   */
  onlyShared?: boolean;
}

/** The filters and the paging options of a list. */
export interface ListOptions extends ReadOptions {
  allNamespaces?: boolean;
  selector?: LabelSelector;
  where?: FieldRequirement[];
  /** Lists at most this many objects. Changes to objects beyond the limit trigger no pass. */
  limit?: number;
  /** The cursor of an earlier page, after which the list continues. */
  cursor?: string;
}

/** One page of a list. */
export interface Page<T> {
  /** The objects, sorted by namespace and then by name. */
  items: KubeObject<T>[];
  /**
   * The cursor of the next page. It is set when this page is full, so the next page may be empty.
   */
  cursor?: string;
}

/** The options of a delete. */
export interface DeleteOptions {
  /** Fails with the reason `Conflict` if the object has changed at all since it was read. */
  ifUnchanged?: boolean;
}

/** The options of an update or a patch. */
export interface WriteOptions extends DeleteOptions {
  /** The subresource to write, such as `status` or `approval`. */
  subresource?: string;
}

/**
 * The object to write, given by its name or its metadata. With a `uid`, the write never affects a
 * newer object of the same name.
 */
export type Target =
  string | { name: string; namespace?: string; uid?: string; resourceVersion?: string };

/** An object to create. A field that has a default may be left out. */
export type NewObject<T> = Draft<T> & { metadata: Partial<Metadata> };

type Draft<T> = T extends object ? { [K in keyof T]?: Draft<T[K]> } : T;

/**
 * A client for the objects of one kind. Calls block until the host responds.
 *
 * Every read is a subscription: the subject gets another pass when the result would change. To
 * avoid needless passes, filter lists in the query rather than in your own code, and select only
 * the fields that you need. A read always reflects the writes that the API server has acknowledged
 * to this host.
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

  /** Returns the object of this name, if it exists. */
  get(name: string, { fields, live, onlyShared }: ReadOptions = {}): KubeObject<T> | undefined {
    const text = host().get({ ...this.#scope, name, fields, live, onlyShared });
    return text === undefined ? undefined : readObject(text, this.#kind.schema, fields);
  }

  /** Returns the objects that match the filters, sorted by namespace and then by name. */
  list(options: ListOptions = {}): KubeObject<T>[] {
    return this.page(options).items;
  }

  /** Works like {@link list}, and also returns a cursor if the page reached the `limit`. */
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

  /**
   * Creates an object and returns it as stored. Its status is not sent, because the API server
   * would ignore it.
   */
  create(object: NewObject<T>): KubeObject<T> {
    const { group, version, kind, schema } = this.#kind;
    const type = version && { apiVersion: group ? `${group}/${version}` : version, kind };
    const text = stringify({ ...object, ...type, status: undefined });
    return readObject(host().create(this.#objectQuery(object.metadata), text), schema);
  }

  /** Works like {@link create}, but returns undefined if the name is in use. */
  createIfAbsent(object: NewObject<T>): KubeObject<T> | undefined {
    try {
      return this.create(object);
    } catch (error) {
      if (isRefusal(error, "AlreadyExists")) return undefined;
      throw error;
    }
  }

  /**
   * Writes your edits of an object that was read: first its metadata and spec, and then its status
   * through the subresource. It sends nothing if there are no edits. Afterwards the object holds
   * the stored state, if the plugin may get it.
   *
   * If the edits replace an array, it fails with `Conflict` if the object has changed in any way
   * since it was read.
   */
  update(object: KubeObject<T>, options: WriteOptions = {}): void {
    const edit = editOf(object);
    if (!edit) return;
    const { text, fields } = originOf(object);
    const query = { ...this.#writeQuery(object.metadata, options), fields };
    const reply = host().update(query, text, edit.before, edit.after);
    const written = parse(reply) as { object: unknown; isWhole: boolean };
    refresh(object, stringify(written.object), written.isWhole ? [] : fields);
  }

  /**
   * Edits an object that other controllers also write, when the edit is valid only in some states.
   *
   * `edit` changes the object and returns true, or returns false to decline. Its changes are
   * written only to the version that it saw. After a conflict, it runs again on the API server's
   * current object, up to four times. The result is false if `edit` declined, or if the object was
   * deleted or replaced.
   *
   * An edit of both `status` and other fields takes two writes, so on a retry `edit` may see its
   * own first write.
   */
  modify(
    object: KubeObject<T>,
    edit: (object: KubeObject<T>) => boolean,
    { subresource }: Pick<WriteOptions, "subresource"> = {},
  ): boolean {
    for (let retries = 0; edit(object); retries++) {
      try {
        this.update(object, { ifUnchanged: true, subresource });
        return true;
      } catch (error) {
        if (isRefusal(error, "NotFound")) break;
        if (!isRefusal(error, "Conflict") || retries === MAX_CONFLICT_RETRIES) throw error;
      }
      const { fields } = originOf(object);
      const text = host().get({ ...this.#objectQuery(object.metadata), fields, live: true });
      if (!text || (parse(text) as KubeObject).metadata.uid !== object.metadata.uid) break;
      refresh(object, text, fields);
    }
    return false;
  }

  /** Applies a JSON merge patch to an object, which need not have been read. */
  patch(target: Target, patch: Untyped, options: WriteOptions = {}): KubeObject {
    const text = host().patch(this.#writeQuery(target, options), stringify(patch));
    return readObject<Untyped>(text, undefined);
  }

  /** Deletes an object. Returns true if it is gone, and false if finalizers still keep it. */
  delete(target: Target, { ifUnchanged }: DeleteOptions = {}): boolean {
    return host().delete(this.#writeQuery(target, { ifUnchanged }));
  }

  /** Records an event on an object of the management cluster that the plugin may `get`. */
  event(target: Target, type: EventType, reason: string, message: string): void {
    host().eventOn(this.#objectQuery(target), type, reason, message);
  }

  #objectQuery(target: string | { name?: string; namespace?: string }): Query {
    if (typeof target === "string") return { ...this.#scope, name: target };
    const { name, namespace } = target;
    return { ...this.#scope, name, ...(namespace && { namespace }) };
  }

  #writeQuery(target: Target, { ifUnchanged, subresource }: WriteOptions): Query {
    const { uid, resourceVersion } =
      typeof target === "string" ? ({} as Partial<Metadata>) : target;
    if (ifUnchanged && !resourceVersion) {
      throw new TypeError("ifUnchanged needs the metadata of an object that was read");
    }
    return {
      ...this.#objectQuery(target),
      subresource,
      uid,
      ...(ifUnchanged && { resourceVersion }),
    };
  }
}

function isRefusal(error: unknown, reason: string): boolean {
  return error instanceof Failure && error.code === "api" && error.reason === reason;
}
