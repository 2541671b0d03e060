/** Sets the controller reference and the inherited labels of a child object. */

import type { KubeObject, Metadata } from "./types.ts";

const INHERITED = ["cluster.x-k8s.io/cluster-name", "cluster.x-k8s.io/watch-filter"];

/**
 * Returns the metadata of `child` with `owner` as its controller, and with the owner's cluster-name
 * and watch-filter labels. The child then belongs to the same Cluster and is handled by the same
 * host.
 */
export function adopt<M extends Partial<Metadata>>(
  owner: KubeObject<unknown>,
  child: M,
): M & Pick<Metadata, "labels" | "ownerReferences"> {
  const { apiVersion, kind, metadata } = owner;
  const { name, uid } = metadata;
  const others = child.ownerReferences?.filter((other) => !other.controller && other.uid !== uid);
  const inherited = Object.entries(metadata.labels).filter(([key]) => INHERITED.includes(key));
  return {
    ...child,
    labels: { ...child.labels, ...Object.fromEntries(inherited) },
    ownerReferences: [...(others ?? []), { apiVersion, kind, name, uid, controller: true }],
  };
}
