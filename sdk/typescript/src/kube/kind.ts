/** Naming a kind of object. */

import type { Schema } from "../schema.ts";

/** The body of an object whose kind has no schema. */
export type Untyped = Record<string, unknown>;

/** A kind of object. `T` models its fields beside `apiVersion`, `kind` and `metadata`. */
export interface Kind<T = Untyped> {
  /** Empty for the core group. */
  group: string;
  /** By default, the one that the cluster prefers. A controller and a CRD need one. */
  version?: string;
  kind: string;
  /** The plural in lower case, if it is not the regular one. */
  resource?: string;
  /** It needs only the fields that the plugin uses. Without it, nothing is checked. */
  schema?: Schema<T>;
}

export function resourceOf({ kind, resource }: Kind<unknown>): string {
  if (resource) return resource;
  const name = kind.toLowerCase();
  if (/[^aeiou]y$/.test(name)) return `${name.slice(0, -1)}ies`;
  return /(s|x|ch|sh)$/.test(name) ? `${name}es` : `${name}s`;
}

/** Such as `Machine.cluster.x-k8s.io`. */
export function qualifiedName({ group, kind }: Kind<unknown>): string {
  return group ? `${kind}.${group}` : kind;
}
