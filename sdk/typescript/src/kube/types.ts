/** The types that objects of all kinds share. The comments on fields end up in CRDs. */

import type { Untyped } from "./kind.ts";

/** An object with the body `T`. */
export type KubeObject<T = Untyped> = T & { apiVersion: string; kind: string; metadata: Metadata };

/** An object's metadata. Its maps and lists are empty if they are unset, or were not read. */
export interface Metadata {
  name: string;
  /** The namespace, which is absent from a cluster-scoped object. */
  namespace?: string;
  /**
   * The UID, which distinguishes this object from earlier ones of the same name. It changes in
   * `clusterctl move` and in a restore.
   */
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

/** Returns `namespace/name`, or the name alone if there is no namespace. */
export function keyOf({ namespace, name }: { namespace?: string; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}
