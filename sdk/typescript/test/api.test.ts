import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";

import { allow, Api, conditionOf, readSecret, secrets, type ListOptions } from "capwasm-sdk";

import { passOf, rack, racks } from "./rack.ts";

const api = new Api(racks);
const writing = { management: [allow(racks, ["create", "delete"])] };
const other = (options = {}) => api.get("r2", options) ?? assert.fail("there is no r2");

test("lists are filtered by namespace, label and field", async () => {
  const cases: [ListOptions, string][] = [
    [{}, "a b r1"],
    [{ allNamespaces: true }, "a b r1 far"],
    [{ selector: { matchLabels: { "dc.test/row": "1" } } }, "a"],
    [{ selector: { matchExpressions: [{ key: "dc.test/row", operator: "DoesNotExist" }] } }, "r1"],
    [{ where: [{ path: "spec.units", operator: "In", values: [8] }] }, "b"],
    [{ where: [{ path: "spec.owner", operator: "NotIn", values: ["ann"] }] }, "b r1"],
    [{ where: [{ path: "metadata.labels.dc\\.test/row", operator: "Exists" }] }, "a b"],
  ];
  const found: string[] = [];
  const { host, run } = passOf(() => {
    const lists = cases.map(([options]) => api.list(options));
    found.push(...lists.map((list) => list.map(({ metadata }) => metadata.name).join(" ")));
  });
  host.management.insert(
    rack("a", { spec: { owner: "ann" } }, { labels: { "dc.test/row": "1" } }),
    rack("b", { spec: { units: 8 } }, { labels: { "dc.test/row": "2" } }),
    rack("far", {}, { namespace: "elsewhere" }),
  );
  await run();
  assert.deepEqual(
    found,
    cases.map(([, names]) => names),
  );
});

test("a cursor leads through the pages", async () => {
  const { host, run } = passOf(() => {
    const first = api.page({ limit: 2 });
    const second = api.page({ limit: 2, cursor: first.cursor });
    assert.deepEqual([first.items.length, second.items.length, second.cursor], [2, 1, undefined]);
  });
  host.management.insert(rack("a"), rack("b"));
  assert.equal((await run()).outcome, "done");
});

test("a selector that Kubernetes would refuse fails without a retry", async () => {
  for (const [requirement, problem] of [
    [{ key: "row", operator: "Equals", values: ["1"] }, /has the operator "Equals"/],
    [{ key: "row", operator: "In" }, /needs values/],
    [{ key: "row", operator: "Exists", values: ["1"] }, /takes no values/],
    [{ key: "Dc.test/row", operator: "Exists" }, /names no valid label/],
    [{ key: "row", operator: "In", values: ["a,b"] }, /which no label can have/],
  ] as const) {
    const matchExpressions = [structuredClone(requirement) as { key: string; operator: string }];
    const report = await passOf(() => api.list({ selector: { matchExpressions } })).run();
    assert.deepEqual([report.reason, report.retry], ["InvalidSelector", false]);
    assert.match(report.message ?? "", problem);
  }
});

test("an update writes spec and status, and leaves the object as stored", async () => {
  const { host, run, stored } = passOf(() => {
    const object = other();
    object.spec.owner = "ann";
    object.status.tags = ["new"];
    api.update(object);
    assert.equal(object.metadata.resourceVersion, stored("r2").metadata.resourceVersion);
    host.management.failNext("patch", "not-sent");
    api.update(object);
  });
  host.management.insert(rack("r2"));
  assert.equal((await run()).outcome, "done");
  assert.deepEqual([stored("r2").spec, stored("r2").status], [{ owner: "ann" }, { tags: ["new"] }]);
});

test("after another writer's change, only an array or ifUnchanged conflicts", async () => {
  for (const [spec, ifUnchanged, reason] of [
    [{ owner: "ann" }, false, undefined],
    [{ owner: "ann" }, true, "Conflict"],
    [{ slots: [] }, false, "Conflict"],
  ] as const) {
    const { host, run } = passOf(() => {
      const object = other();
      host.management.patch("Rack", "dc/r2", { spec: { units: 1 } });
      Object.assign(object.spec, spec);
      api.update(object, { ifUnchanged });
    });
    host.management.insert(rack("r2"));
    assert.equal((await run()).reason, reason);
  }
});

test("an array that was read in part is not replaced", async () => {
  const { host, run } = passOf(() => {
    const object = other({ fields: ["spec.slots.name"] });
    object.spec.slots?.pop();
    api.update(object);
  });
  host.management.insert(rack("r2", { spec: { slots: [{ name: "a", load: 1 }, { name: "b" }] } }));
  assert.equal((await run()).message, "cannot replace spec.slots of r2 without reading all of it");
});

test("an object that was read in part can be updated twice", async () => {
  const { host, run, stored } = passOf(() => {
    const object = other({ fields: ["spec.owner"] });
    for (const owner of ["ann", "bob"]) {
      object.spec.owner = owner;
      api.update(object, { ifUnchanged: true });
    }
  });
  host.management.insert(rack("r2", { spec: { units: 8 } }));
  assert.equal((await run()).outcome, "done");
  assert.deepEqual(stored("r2").spec, { units: 8, owner: "bob" });
});

test("modify edits again after a conflict, unless the object is no longer fit", async () => {
  type Cluster = ReturnType<typeof passOf>["host"]["management"];
  const changing = (spec: object) => (cluster: Cluster) => {
    cluster.patch("Rack", "dc/r2", { spec });
  };
  const replacing = (cluster: Cluster) => {
    cluster.insert(rack("r2", { spec: {} }));
  };
  for (const [interfere, isWritten, spec] of [
    [changing({ units: 1 }), true, { units: 1, owner: "ann" }],
    [changing({ owner: "bob" }), false, { owner: "bob" }],
    [replacing, false, {}],
  ] as const) {
    const { host, run, stored } = passOf(() => {
      const object = other();
      interfere(host.management);
      const result = api.modify(object, ({ spec }) => !spec.owner && Boolean((spec.owner = "ann")));
      assert.equal(result, isWritten);
    });
    host.management.insert(rack("r2"));
    assert.equal((await run()).outcome, "done");
    assert.deepEqual(stored("r2").spec, spec);
  }
});

test("modify gives up after four retries", async () => {
  let edits = 0;
  const { host, run } = passOf(() =>
    api.modify(other(), ({ spec }) => {
      host.management.patch("Rack", "dc/r2", { spec: { units: ++edits } });
      spec.owner = "ann";
      return true;
    }),
  );
  host.management.insert(rack("r2"));
  assert.deepEqual([(await run()).reason, edits], ["Conflict", 5]);
});

test("a condition is read whether or not the type has conditions", async () => {
  const cool = { type: "Cool", status: "True" };
  const { host, run } = passOf((subject) => {
    assert.deepEqual(conditionOf(other(), "Cool"), cool);
    assert.equal(conditionOf(other(), "Warm") ?? conditionOf(subject, "Cool"), undefined);
  });
  host.management.insert(rack("r2", { status: { conditions: [cool] } }));
  assert.equal((await run()).outcome, "done");
});

test("createIfAbsent hides only that the name is in use", async () => {
  const create = (name: string) => api.createIfAbsent({ metadata: { name } })?.metadata.name;
  const body = () => {
    assert.deepEqual([create("new"), create("r1")], ["new", undefined]);
  };
  assert.equal((await passOf(body, writing).run()).outcome, "done");
  assert.equal((await passOf(body).run()).reason, "NotGranted");
});

test("updating a copy says what is wrong", async () => {
  const { run } = passOf((subject) => {
    api.update({ ...subject });
  });
  await assert.rejects(run(), /only an object that was read/);
});

test("a create whose reply was lost finds its name taken next time", async () => {
  const { host, run, stored } = passOf(
    () => api.create({ metadata: { name: "new" }, spec: { owner: "ann" }, status: { note: "x" } }),
    writing,
  );
  host.management.failNext("create", "reply-lost");
  assert.equal((await run()).reason, "UnknownOutcome");
  assert.equal((await run()).reason, "AlreadyExists");
  assert.deepEqual([stored("new").spec, stored("new").status], [{ owner: "ann" }, undefined]);
});

test("deleting an object that was read does not delete a recreated one", async () => {
  const { host, run } = passOf(() => {
    const { metadata } = other();
    host.management.insert(rack("r2"));
    assert.throws(() => api.delete(metadata), { code: "api", status: 409, reason: "Conflict" });
    assert.deepEqual([api.delete("r2"), api.delete("held")], [true, false]);
  }, writing);
  host.management.insert(rack("r2"), rack("held", {}, { finalizers: ["dc.test/hold"] }));
  assert.equal((await run()).outcome, "done");
});

test("the workload cluster needs permissions of its own", async () => {
  const nodes = { group: "", kind: "Node" };
  const { host, run } = passOf(
    () => new Api(nodes, { workload: true }).patch("n1", { spec: { unschedulable: true } }),
    { management: [allow(nodes, ["patch"])] },
  );
  host.workload.insert({ apiVersion: "v1", kind: "Node", metadata: { name: "n1" } });
  assert.equal((await run()).reason, "NotGranted");
  host.grant({ workload: [allow(nodes, ["patch"])] });
  await run();
  assert.deepEqual(host.workload.get("Node", "n1").spec, { unschedulable: true });
});

function withSecret(body: () => unknown) {
  const fixture = passOf(body, { management: [allow(secrets, ["get"])] });
  const token = Buffer.from("\ufeff t0k\r\n").toString("base64");
  fixture.host.management.insert({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { namespace: "dc", name: "keys" },
    data: { token, blank: btoa("\n"), binary: btoa("\xff") },
  });
  return fixture.run();
}

test("a Secret's values are trimmed on request, and do not show in a log", async () => {
  const { outcome } = await withSecret(() => {
    const secret = readSecret({ name: "keys" });
    assert.equal(secret.text("token"), "\ufeff t0k\r\n");
    assert.deepEqual(
      ["token", "blank", "absent"].map((key) => secret.optional(key)),
      ["t0k", undefined, undefined],
    );
    assert.doesNotMatch(inspect(secret), /t0k|77u/);
  });
  assert.equal(outcome, "done");
});

test("what is wrong with a Secret is named", async () => {
  for (const [ref, key, reason, message] of [
    [{ name: "none" }, "token", "SecretNotFound", /Secret none does not exist/],
    [{ name: "keys" }, "url", "InvalidSecret", /key url of Secret keys is missing/],
    [{ name: "keys" }, "binary", "InvalidSecret", /is not UTF-8/],
    [{ name: "keys", namespace: "elsewhere" }, "token", "NotGranted", /get on secrets/],
  ] as const) {
    const report = await withSecret(() => readSecret(ref).trimmed(key));
    assert.equal(report.reason, reason);
    assert.match(report.message ?? "", message);
  }
});
