import assert from "node:assert/strict";
import { test } from "node:test";

import { controller, definePlugin, done, Failure, gone, pass, poll } from "capwasm-sdk";
import { runtime, wait, type Gone } from "capwasm-sdk";

import { describePlugin } from "../src/plugin.ts";
import { hostOf, passOf, rack, racks } from "./rack.ts";

test("a pass that edits nothing writes nothing, not even a default", async () => {
  const { run, stored } = passOf(({ spec }) => {
    assert.equal(spec.units, 42);
  });
  const before = stored();
  assert.equal((await run()).outcome, "done");
  assert.deepEqual(stored(), before);
});

test("only edits are written, and another writer's change survives", async () => {
  const { host, run, stored } = passOf(({ metadata, spec }) => {
    host.management.patch("Rack", "dc/r1", { spec: { units: 7 } });
    metadata.labels.constructor = "acme" as never;
    delete spec.owner;
  });
  host.management.insert(rack("r1", { spec: { units: 1, owner: "ann" } }));
  await run();
  assert.deepEqual(stored().spec, { units: 7 });
  assert.deepEqual(stored().metadata.labels, { constructor: "acme" });
});

test("assigning a fresh status keeps the fields that the type lacks", async () => {
  const { host, run, stored } = passOf((subject) => (subject.status = { note: "new" }));
  host.management.insert(rack("r1", { status: { tags: ["old"], foreign: 1 } }));
  await run();
  assert.deepEqual(stored().status, { note: "new", foreign: 1 });
});

test("items of an edited array keep unknown fields and gain no defaults", async () => {
  const { host, run, stored } = passOf(({ spec }) => {
    spec.slots = spec.slots
      ?.filter(({ name }) => name !== "a")
      .map((slot) => (slot.name === "b" ? { name: "b", height: slot.height, load: 5 } : slot));
  });
  const slots = [{ name: "a" }, { name: "b", foreign: 2n ** 60n }, { name: "c", foreign: 3 }];
  host.management.insert(rack("r1", { spec: { slots } }));
  await run();
  assert.deepEqual(stored().spec, { slots: [{ ...slots[1], load: 5 }, slots[2]] });
});

test("an item that is edited in place keeps unknown fields, even if it is renamed", async () => {
  const { host, run, stored } = passOf(({ spec }) =>
    Object.assign(spec.slots?.[0] ?? {}, { name: "z" }),
  );
  host.management.insert(rack("r1", { spec: { slots: [{ name: "a", height: 2, foreign: 1 }] } }));
  await run();
  assert.deepEqual(stored().spec, { slots: [{ name: "z", height: 2, foreign: 1 }] });
});

test("a thrown wait ends the pass, and keeps the edits before it", async () => {
  const { run, stored } = passOf(({ status }) => {
    status.note = "kept";
    throw poll("Booting", 500, "soon");
  });
  const { outcome, reason, message, delayMs } = await run();
  assert.deepEqual([outcome, reason, message, delayMs], ["wait", "Booting", "soon", 500]);
  assert.deepEqual(stored().status, { note: "kept" });
});

test("a bigint field is exact, whatever its size", async () => {
  const { host, run, stored } = passOf(({ spec }) => (spec.serial = (spec.serial ?? 0n) + 2n));
  host.management.insert(rack("r1", { spec: { serial: Number.MAX_SAFE_INTEGER } }));
  await run();
  await run();
  assert.deepEqual(stored().spec, { serial: 9007199254740995n });
});

test("a subject that does not fit its type fails with the field's path", async () => {
  const { host, run } = passOf(() => assert.fail("no pass"));
  for (const [spec, problem] of [
    [{ slots: [{ name: "a" }, {}] }, "spec.slots.1.name: it is missing"],
    [{ owner: 7 }, "spec.owner: expected a string"],
    [{ units: 1.5 }, "spec.units: expected an integer"],
    [
      { units: 2n ** 60n },
      "spec.units: expected an integer below 2^53; a bigint holds larger ones",
    ],
  ] as const) {
    host.management.insert(rack("r1", { spec }));
    const { reason, message } = await run();
    assert.deepEqual([reason, message], ["InvalidObject", `cannot decode Rack r1: ${problem}`]);
  }
});

test("a Failure keeps the edits before it", async () => {
  const { run, stored } = passOf(({ status }) => {
    status.note = "kept";
    throw new Failure("Invalid", "bad input", { retry: false });
  });
  const { outcome, reason, message, retry } = await run();
  assert.deepEqual([outcome, reason, message, retry], ["failure", "Invalid", "bad input", false]);
  assert.deepEqual(stored().status, { note: "kept" });
});

test("any other exception discards all but what was saved", async () => {
  const { run, stored } = passOf(({ status, save }) => {
    status.note = "saved";
    save();
    status.note = "half made";
    pass.setCondition({ type: "Half", status: "True" });
    throw new TypeError("a bug");
  });
  await assert.rejects(run(), /a bug/);
  assert.deepEqual(stored().status, { note: "saved" });
});

test("after a save, parts that were taken from the subject are current and editable", async () => {
  const { host, run, stored } = passOf(({ spec, save }) => {
    host.management.patch("Rack", "dc/r1", { spec: { units: 7 } });
    save();
    spec.owner = `has ${spec.units}`;
  });
  await run();
  assert.deepEqual(stored().spec, { units: 7, owner: "has 7" });
});

test("refused edits do not hide the failure before them", async () => {
  const host = hostOf({
    readOnly: true,
    reconcile({ status }) {
      status.note = "refused";
      throw new Failure("First", "first", { retry: false });
    },
  });
  const { reason, message, retry } = await host.reconcile("Rack", "dc/r1");
  assert.deepEqual([reason, retry], ["First", true]);
  assert.match(message ?? "", /^first; then cannot record the changes: /);
});

test("only gone releases the finalizer", async () => {
  const ends = [wait("Deleting", "in progress"), undefined as unknown as Gone, gone];
  const host = hostOf({
    finalizer: true,
    reconcile: () => poll("Polling", 1500.2),
    delete: () => ends.shift() as Gone,
  });
  const run = () => host.reconcile("Rack", "dc/r1");
  assert.equal((await run()).delayMs, 1501);
  assert.deepEqual(host.management.get("Rack", "dc/r1").metadata.finalizers, ["rack.dc.test"]);

  host.management.delete("Rack", "dc/r1");
  assert.equal((await run()).message, "in progress");
  await assert.rejects(run(), /returned neither gone nor a wait/);
  assert.equal((await run()).outcome, "done");
  assert.deepEqual(host.management.keys("Rack"), []);
});

test("a paused subject gets only the paused handler", async () => {
  const host = hostOf({ reconcile: () => done, paused: () => wait("Paused") });
  host.management.insert(rack("r1", {}, { annotations: { "cluster.x-k8s.io/paused": "" } }));
  assert.equal((await host.reconcile("Rack", "dc/r1")).reason, "Paused");
});

test("conditions are set and removed by type", async () => {
  const { host, run, stored } = passOf(() => {
    pass.setCondition({ type: "Cool", status: "False", reason: "Hot" });
    pass.removeCondition("Old");
  });
  host.management.insert(rack("r1", { status: { conditions: [{ type: "Old" }] } }));
  await run();
  const conditions = [{ type: "Cool", status: "False", reason: "Hot", message: "" }];
  assert.deepEqual(stored().status, { conditions });
});

test("a memo entry keeps others out until it expires", async () => {
  const added: boolean[] = [];
  const { host, run } = passOf(() => added.push(runtime.memoAdd("key", runtime.random(4), 1000)));
  for (const ms of [999, 1, 0]) {
    await run();
    host.advance(ms);
  }
  assert.deepEqual(added, [true, false, true]);
});

test("a port that would wrap around is refused", async () => {
  const { run } = passOf(() => {
    pass.setControlPlaneEndpoint({ host: "lb", port: 65536 + 443 });
  });
  await assert.rejects(run(), /port must be an integer from 0 to 65535/);
});

test("calling the host outside a pass says so", () => {
  assert.throws(runtime.now, /only during a pass/);
});

test("a controller's options reach its description", () => {
  const options = {
    concurrency: 2,
    conditions: ["Cool"],
    eventSource: "dc",
    reportsReady: true,
    providerIdsPerNamespace: true,
  };
  const batteries = controller(
    { ...racks, kind: "Battery" },
    { ...options, finalizer: "dc.test/hold", gates: ["cluster"], reconcile: () => done },
  );
  const plugin = definePlugin({ name: "dc", version: "1", controllers: [batteries] });
  assert.deepEqual(describePlugin(plugin, "{}").controllers, [
    {
      ...options,
      group: "dc.test",
      kind: "Battery",
      resource: "batteries",
      versions: ["v1"],
      role: "plain",
      finalizer: "dc.test/hold",
      gates: ["cluster"],
      whilePaused: false,
      readOnly: undefined,
    },
  ]);
});
