import assert from "node:assert/strict";
import { test } from "node:test";

import { ipam, type Allocation } from "capwasm-sdk";
import type { Manifest } from "capwasm-sdk/testing";

import { passOf, rack } from "./rack.ts";

const apiVersion = "ipam.cluster.x-k8s.io/v1beta2";
const poolRef = { name: "ips", kind: "InClusterIPPool", apiGroup: "ipam.cluster.x-k8s.io" };
const labels = { "cluster.x-k8s.io/cluster-name": "main" };
const request = { name: "r1-eth0", pool: { name: "ips" }, annotations: { mac: "02" } };

function claiming(claim: () => Allocation | undefined = () => ipam.claim(request)) {
  const found: unknown[] = [];
  const { host, run } = passOf(() => found.push(claim()), { addresses: true });
  const cluster = host.management;
  cluster.insert(rack("r1", {}, { labels, uid: "own" }));
  /** Acts as IPAM, and then changes the claim and the address. */
  const answer = (claim = {}, spec = {}) => {
    const metadata = { namespace: "dc", name: "a1" };
    const address = { address: "10.0.0.5", prefix: 24, gateway: "10.0.0.1", poolRef, ...spec };
    cluster.insert({ apiVersion, kind: "IPAddress", metadata, spec: address });
    cluster.patch("IPAddressClaim", "dc/r1-eth0", { status: { addressRef: { name: "a1" } } });
    cluster.patch("IPAddressClaim", "dc/r1-eth0", claim);
  };
  const stored = (): Manifest => cluster.get("IPAddressClaim", "dc/r1-eth0");
  return { cluster, run, found, answer, stored };
}

test("a claim belongs to the subject, which waits until it has an address", async () => {
  const { run, found, answer, stored } = claiming();
  const { outcome, reason, message } = await run();
  assert.deepEqual(
    [outcome, reason, message],
    [
      "wait",
      "WaitingForAddress",
      "IPAddressClaim r1-eth0 has no address from InClusterIPPool ips yet",
    ],
  );
  const { metadata, spec } = stored();
  assert.deepEqual(
    [metadata.labels, metadata.ownerReferences?.[0]?.uid, spec],
    [labels, "own", { poolRef, clusterName: "main" }],
  );
  answer();
  await run();
  const address = { address: "10.0.0.5", prefix: 24, cidr: "10.0.0.5/24", gateway: "10.0.0.1" };
  assert.deepEqual(found, [{ ...address, name: "a1", pool: poolRef, annotations: { mac: "02" } }]);
});

test("an address that is not the subject's, or not usable, is not returned", async () => {
  const exhausted = { addressRef: null, conditions: [{ type: "Ready", message: "it is full" }] };
  for (const [claim, address, problem] of [
    [{ metadata: { ownerReferences: [{ uid: "other" }] } }, {}, "has another owner"],
    [{ metadata: { deletionTimestamp: "now", finalizers: ["ipam"] } }, {}, "is being deleted"],
    [{ spec: { poolRef: { name: "old" } } }, {}, "is for another pool, InClusterIPPool old"],
    [{ status: exhausted }, {}, "yet: it is full"],
    [{ status: { addressRef: { name: "a2" } } }, {}, "which does not exist"],
    [{}, { poolRef: { ...poolRef, name: "old" } }, "which is from another pool"],
    [{}, { address: "10.0.0" }, "which has an invalid address"],
    [{}, { prefix: 33 }, "which has an invalid prefix"],
    [{}, { gateway: "router" }, "which has an invalid gateway"],
  ] as const) {
    const { run, answer } = claiming();
    await run();
    answer(claim, address);
    const { outcome, message = "" } = await run();
    assert.deepEqual([outcome, message.slice(-problem.length)], ["wait", problem]);
  }
});

test("a claim that a restore has left without an owner is adopted", async () => {
  const { run, answer, stored } = claiming();
  await run();
  answer({ metadata: { ownerReferences: null } });
  assert.equal((await run()).outcome, "done");
  assert.equal(stored().metadata.ownerReferences?.[0]?.uid, "own");
});

test("a provisioned subject gets no new claim", async () => {
  const { cluster, run } = claiming();
  cluster.patch("Rack", "dc/r1", { status: { ready: true } });
  assert.match((await run()).message ?? "", /is gone, and a new one would get another address/);
  assert.deepEqual(cluster.keys("IPAddressClaim"), []);
});

test("looking for an existing claim creates none", async () => {
  const { cluster, run, found } = claiming(() => ipam.existing("r1-eth0"));
  await run();
  assert.deepEqual([found, cluster.keys("IPAddressClaim")], [[undefined], []]);
});

test("a claim needs the permission for addresses", async () => {
  assert.equal((await passOf(() => ipam.claim(request)).run()).reason, "NotGranted");
});
