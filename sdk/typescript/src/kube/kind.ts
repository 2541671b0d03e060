/** Identifies kinds of Kubernetes objects. */

import type { Schema } from "../schema.ts";

/** The body of an object whose kind has no schema. */
export type Untyped = Record<string, unknown>;

/** A kind of object. `T` models every field except `apiVersion`, `kind` and `metadata`. */
export interface Kind<T = Untyped> {
  /** The API group, which is empty for the core group. */
  group: string;
  /**
   * The version. The default is the cluster's preferred version, but a controller and a CRD need an
   * explicit one.
   */
  version?: string;
  kind: string;
  /** The plural in lower case, if it is not the regular one. */
  resource?: string;
  /**
   * The schema of `T`, which needs only the fields that the plugin uses. Without a schema, nothing
   * is checked.
   */
  schema?: Schema<T>;
}

export function resourceOf({ kind, resource }: Kind<unknown>): string {
  if (resource) return resource;
  const name = kind.toLowerCase();
  if (/[^aeiou]y$/.test(name)) return `${name.slice(0, -1)}ies`;
  return /(s|x|ch|sh)$/.test(name) ? `${name}es` : `${name}s`;
}

/** Returns the kind's name with its group, such as `Machine.cluster.x-k8s.io`. */
export function qualifiedName({ group, kind }: Kind<unknown>): string {
  return group ? `${kind}.${group}` : kind;
}
