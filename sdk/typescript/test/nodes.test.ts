import assert from "node:assert/strict";
import { test } from "node:test";

import { pass, type Permissions } from "capwasm-sdk";

import { passOf } from "./rack.ts";

const labels = { rack: "r1" };

function node(name: string, spec = {}) {
  return { apiVersion: "v1", kind: "Node", metadata: { name, labels }, spec };
}

function pairing(selector: pass.NodeSelector, permissions: Permissions = { nodes: true }) {
  return passOf(() => {
    pass.setNodeProviderID(selector, "rack://1");
  }, permissions);
}

test("a Node gets its provider ID once it exists", async () => {
  for (const [selector, message] of [
    [{ name: "n1" }, "no Node has the name n1"],
    [{ labels }, "no Node has the label rack=r1"],
  ] as const) {
    const { host, run } = pairing(selector);
    const waiting = await run();
    assert.deepEqual([waiting.reason, waiting.message], ["WaitingForNode", message]);
    host.workload.insert(node("n1"));
    assert.deepEqual([(await run()).outcome, (await run()).outcome], ["done", "done"]);
    assert.deepEqual(host.workload.get("Node", "n1").spec, { providerID: "rack://1" });
  }
});

test("several Nodes, or one with another ID, are left alone", async () => {
  const { host, run } = pairing({ labels });
  host.workload.insert(node("n1", { providerID: "other://1" }));
  assert.equal((await run()).reason, "NotOwner");
  host.workload.insert(node("n2"));
  assert.equal((await run()).message, "several Nodes have the label rack=r1: n1, n2");
});

test("an unreachable cluster is a wait, but an outage for a subject that is ready", async () => {
  for (const [status, expected] of [
    ["False", ["WaitingForNode", undefined]],
    ["True", ["Unreachable", true]],
  ] as const) {
    const { host, run } = pairing({ name: "n1" });
    host.management.patch("Rack", "dc/r1", { status: { conditions: [{ type: "Ready", status }] } });
    host.workload.failNext("get", "not-sent");
    const { reason, backendUnavailable } = await run();
    assert.deepEqual([reason, backendUnavailable], expected);
  }
});

test("pairing needs a selector and the permission for Nodes", async () => {
  assert.equal((await pairing({ labels: {} }).run()).message, "a Node needs a name or a label");
  assert.equal((await pairing({ name: "n1" }, {}).run()).reason, "NotGranted");
});
