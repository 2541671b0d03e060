/** Static addresses from the pools of Cluster API's IPAM. They need the permission `addresses`. */

import { host } from "./host.ts";
import { parse, stringify } from "./json.ts";

/** A pool of IP addresses. */
export interface PoolRef {
  /** The pool's name. */
  name: string;
  /** The pool's kind. The default is InClusterIPPool. */
  kind?: string;
  /** The API group of that kind. The default is ipam.cluster.x-k8s.io. */
  apiGroup?: string;
}

/** An address that IPAM has reserved for the subject, until the subject is gone. */
export interface Allocation {
  address: string;
  /** The length of the network's prefix, in bits. */
  prefix: number;
  /** The address with its prefix, as in `10.0.0.5/24`. */
  cidr: string;
  gateway?: string;
  /** The name of the IPAddress object. */
  name: string;
  /** The pool that the claim names. */
  pool: PoolRef;
  /** The claim's annotations. */
  annotations: Record<string, string>;
}

/** An IPAddressClaim of the subject. */
export interface Claim {
  /** The name must be unique in the namespace, so start it with the subject's. */
  name: string;
  pool: PoolRef;
  /** The labels of the claim, if it has to be created. */
  labels?: Record<string, string>;
  /** The annotations of the claim, if it has to be created. */
  annotations?: Record<string, string>;
}

/**
 * Creates the claim if necessary, and throws a `Wait` until it has an address from its pool. For a
 * subject that is provisioned or being deleted, it waits instead of creating one, because the new
 * address would not be the one in use.
 */
export function claim({ name, pool, labels, annotations }: Claim): Allocation {
  // A pool from a spec may have more members than its type, which the host would refuse.
  const reference = { name: pool.name, kind: pool.kind, apiGroup: pool.apiGroup };
  const allocation = request({ name, pool: reference, labels, annotations });
  if (!allocation) throw new Error("the host did not create the claim");
  return allocation;
}

/**
 * Throws a `Wait` until the claim of this name has an address from any pool. Returns undefined if
 * there is no such claim.
 */
export function existing(name: string): Allocation | undefined {
  return request({ name });
}

function request(claim: Partial<Claim>): Allocation | undefined {
  const text = host().claimAddress(stringify(claim));
  if (text === undefined) return undefined;
  const found = parse(text) as Omit<Allocation, "cidr">;
  return { ...found, cidr: `${found.address}/${found.prefix}` };
}
