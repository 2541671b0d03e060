import assert from "node:assert/strict";
import { test } from "node:test";

import { allow, Api, done, gone, pass, readSecret, secrets, type Reader } from "capwasm-sdk";

import { hostOf, passOf, rack, racks } from "./rack.ts";

const ALLOWED = "capwasm.cluster.x-k8s.io/allowed-namespaces";
const SELECTOR = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";

test("onlyShared reads what is open to the subject's namespace", async () => {
  const { host, run } = passOf(() => {
    const api = new Api(racks, { namespace: "a" });
    const found = api.list({ onlyShared: true, allNamespaces: true, limit: 4 });
    const names = found.map(({ metadata }) => metadata.name);
    assert.deepEqual(names, ["listed", "selected", "r1", "pooled"]);
    assert.equal(api.get("closed", { onlyShared: true }), undefined);
    assert.ok(api.get("closed"));
  });
  host.management.insert(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "dc", labels: { tier: "gold" } } },
    rack("closed", {}, { namespace: "a", annotations: { [ALLOWED]: "lab" } }),
    rack("listed", {}, { namespace: "b", annotations: { [ALLOWED]: "lab, dc" } }),
    rack("selected", {}, { namespace: "c", annotations: { [SELECTOR]: "tier=gold" } }),
    rack("confined", {}, { namespace: undefined, annotations: { [ALLOWED]: "lab" } }),
    rack("pooled", {}, { namespace: undefined }),
  );
  assert.equal((await run()).outcome, "done");
});

test("a foreign Secret is readable while shared, and afterwards only for deletion", async () => {
  let listed = 0;
  const read = <T>(end: T) => {
    listed = new Api(secrets).list({ allNamespaces: true }).length;
    readSecret({ namespace: "far", name: "key" });
    return end;
  };
  const host = hostOf(
    { finalizer: true, reconcile: () => read(done), delete: () => read(gone) },
    { management: [{ ...allow(secrets, ["get", "list"]), namespaces: ["*"] }] },
  );
  const run = () => host.reconcile("Rack", "dc/r1");
  const share = (namespaces: string) => {
    const metadata = { namespace: "far", name: "key", annotations: { [ALLOWED]: namespaces } };
    host.management.insert({ apiVersion: "v1", kind: "Secret", metadata });
  };
  const missing = await run();
  assert.deepEqual([missing.reason, missing.backendUnavailable], ["NotGranted", true]);
  share("lab");
  assert.deepEqual([await run(), listed], [missing, 0]);

  share("dc");
  assert.deepEqual([(await run()).outcome, listed], ["done", 1]);
  share("lab");
  assert.deepEqual(await run(), missing);
  host.management.delete("Rack", "dc/r1");
  assert.equal((await run()).outcome, "done");
});

test("a reader needs its name granted, and gets only what the plugin may get", async () => {
  let reader: Reader | undefined = { user: "agent:1", subject: true, secrets: ["own", "other"] };
  const management = [{ ...allow(secrets, ["get"]), resourceNames: ["own"] }];
  const set = () => {
    pass.setReader(reader);
  };
  const { host, run } = passOf(set, { management });
  assert.equal((await run()).reason, "NotGranted");
  assert.equal(host.reader("Rack", "dc/r1"), undefined);

  host.grant({ readers: ["agent:*"] });
  assert.match((await run()).message ?? "", /Secret other/);
  assert.deepEqual(host.reader("Rack", "dc/r1"), { ...reader, secrets: ["own"] });
  reader = { user: "stranger", subject: true };
  assert.match((await run()).message ?? "", /stranger/);
  assert.equal(host.reader("Rack", "dc/r1"), undefined);
  reader = undefined;
  assert.equal((await run()).outcome, "done");
});
