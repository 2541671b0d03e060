/** What objects of all kinds share. The comments on fields end up in CRDs. */

import type { Untyped } from "./kind.ts";

/** An object with the body `T`. */
export type KubeObject<T = Untyped> = T & { apiVersion: string; kind: string; metadata: Metadata };

/** An object's metadata. Its maps and lists are empty if they are unset, or were not read. */
export interface Metadata {
  name: string;
  /** Absent from a cluster-scoped object. */
  namespace?: string;
  /** Tells this object from others that had its name. A move or a restore changes it. */
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels: Record<string, string>;
  annotations: Record<string, string>;
  ownerReferences: OwnerReference[];
  finalizers: string[];
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** One aspect of an object's state. */
export interface Condition {
  /** The aspect, in CamelCase. */
  type: string;
  /** `True`, `False` or `Unknown`. */
  status: string;
  /** The cause, as one word in CamelCase. */
  reason?: string;
  /** The cause, for a person. */
  message?: string;
  /** `Error`, `Warning` or `Info`: how much it matters that the status is `False`. */
  severity?: string;
  /**
   * When the status last changed.
   * @format date-time
   */
  lastTransitionTime?: string;
  /**
   * The generation of the object that this was found for.
   * @integer
   * @format int64
   */
  observedGeneration?: number;
}

/** `namespace/name`, or the name alone if there is no namespace. */
export function keyOf({ namespace, name }: { namespace?: string; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}
