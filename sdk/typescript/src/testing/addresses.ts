/** The fake host's address claims. The test plays the part of IPAM. */

import { isIP } from "node:net";

import type { Claim, PoolRef } from "../ipam.ts";
import { member, parse, stringify } from "../json.ts";
import { conditionOf } from "../kube/object.ts";
import { adopt } from "../kube/owners.ts";
import type { KubeObject } from "../kube/types.ts";
import { ADDRESSES, CLAIMS, IPAM_GROUP } from "../kube/well-known.ts";
import type { Manifest } from "./cluster.ts";
import { pending, type PassContext } from "./context.ts";

const CLUSTER_NAME = "cluster.x-k8s.io/cluster-name";

type StoredClaim = Manifest & {
  spec?: { poolRef?: PoolRef };
  status?: { addressRef?: { name?: string } };
};

interface AddressSpec {
  address?: string;
  prefix?: number;
  gateway?: string;
  poolRef?: PoolRef;
}

export function claimAddress(context: PassContext, text: string): string | undefined {
  const request = parse(text) as Partial<Claim>;
  const pool = request.pool && {
    name: request.pool.name,
    kind: request.pool.kind || "InClusterIPPool",
    apiGroup: request.pool.apiGroup || IPAM_GROUP,
  };
  const claim = ownClaim(context, { ...request, pool });
  if (!claim) return undefined;
  const name = addressName(claim, context.stored(), pool);
  const address = context.kube.get({ ...ADDRESSES, name });
  const spec = address === undefined ? undefined : (member(parse(address), "spec") ?? {});
  return stringify(allocation(claim, name, spec));
}

/** Reads the claim, and creates or adopts it if necessary. */
function ownClaim(context: PassContext, request: Partial<Claim>): StoredClaim | undefined {
  const { kube } = context;
  const subject = context.stored();
  const { name = subject.metadata.name, pool, labels, annotations } = request;
  const query = { ...CLAIMS, version: "v1beta2", name };
  const clusterName = subject.metadata.labels?.[CLUSTER_NAME];
  const owner = { ...subject, metadata: { labels: {}, ...subject.metadata } } as KubeObject;

  const found = kube.get(query);
  if (found !== undefined) {
    const claim = parse(found) as StoredClaim;
    const { ownerReferences = [], labels = {}, resourceVersion } = claim.metadata;
    // A restore leaves a claim in its Cluster, without an owner.
    const isOrphan = !ownerReferences.length && clusterName && labels[CLUSTER_NAME] === clusterName;
    if (!isOrphan) return claim;
    const patch = stringify({ metadata: adopt(owner, {}) });
    return parse(kube.patch({ ...query, resourceVersion }, patch)) as StoredClaim;
  }
  if (!pool) return undefined;
  if (isProvisioned(subject) || context.hasMachineID() || subject.metadata.deletionTimestamp) {
    throw waitFor(
      name,
      "is gone, and a new one would get another address; restore it, or delete the Machine, " +
        "since its address is no longer reserved",
    );
  }
  const metadata = adopt(owner, { name, labels, annotations });
  const created = kube.create(query, stringify({ metadata, spec: { poolRef: pool, clusterName } }));
  return parse(created) as StoredClaim;
}

function isProvisioned({ status }: Manifest): boolean {
  const flags = [member(status, "ready"), member(member(status, "initialization"), "provisioned")];
  return flags.includes(true);
}

/** Returns the name of the IPAddress that IPAM has made for the subject's claim. */
function addressName(claim: StoredClaim, subject: Manifest, wanted?: PoolRef): string {
  const { name, ownerReferences = [], deletionTimestamp } = claim.metadata;
  const pool = claim.spec?.poolRef;
  const poolName = `${pool?.kind ?? ""} ${pool?.name ?? ""}`;
  if (!ownerReferences.some(({ uid }) => uid === subject.metadata.uid)) {
    throw waitFor(name, "has another owner");
  }
  if (deletionTimestamp) throw waitFor(name, "is being deleted");
  if (wanted && !isSamePool(wanted, pool)) throw waitFor(name, `is for another pool, ${poolName}`);
  const address = claim.status?.addressRef?.name;
  if (address) return address;
  const cause = conditionOf(claim as KubeObject, "Ready")?.message;
  throw waitFor(name, `has no address from ${poolName} yet${cause ? `: ${cause}` : ""}`);
}

function allocation(claim: StoredClaim, name: string, spec: AddressSpec | undefined) {
  const unusable = (problem: string) =>
    waitFor(claim.metadata.name, `names the IPAddress ${name}, which ${problem}`);
  if (!spec) throw unusable("does not exist");
  const { address = "", prefix = -1, gateway, poolRef } = spec;
  const pool = claim.spec?.poolRef;
  if (!isSamePool(poolRef, pool)) throw unusable("is from another pool");
  if (!isIP(address)) throw unusable("has an invalid address");
  if (!Number.isInteger(prefix) || prefix < 0 || prefix > (isIP(address) === 4 ? 32 : 128)) {
    throw unusable("has an invalid prefix");
  }
  if (gateway && !isIP(gateway)) throw unusable("has an invalid gateway");
  const { annotations = {} } = claim.metadata;
  return { address, prefix, gateway: gateway || undefined, name, pool, annotations };
}

function isSamePool(one?: PoolRef, other?: PoolRef): boolean {
  return one?.kind === other?.kind && one?.name === other?.name;
}

function waitFor(claim: string, problem: string): Error {
  return pending("WaitingForAddress", `${CLAIMS.kind} ${claim} ${problem}`);
}
