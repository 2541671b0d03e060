import assert from "node:assert/strict";
import { test } from "node:test";

import { Failure, schemaOf, shared } from "capwasm-sdk";

import { passOf, rack } from "./rack.ts";

const list = { key: "vms", lifetimeMs: 60_000 };
const numbers = { ...list, schema: schemaOf<number[]>() };

test("a pass waits for a lock that another holds", async () => {
  const { host, run } = passOf(() => shared.lock("place"));
  host.setLocked("place", true);
  const { outcome, reason, requeueAfterMs } = await run();
  assert.deepEqual([outcome, reason, requeueAfterMs], ["wait", "WaitingForLock", 30_000]);
  host.setLocked("place", false);
  assert.equal((await run()).outcome, "done");
});

test("a lock ends with its block, and is released only once", async () => {
  const { run } = passOf(() => {
    let first;
    {
      using lock = shared.lock("place");
      first = lock;
      assert.equal(shared.tryLock("place"), undefined);
    }
    assert.ok(shared.tryLock("place"));
    first.release();
    shared.lock("place");
  });
  assert.equal((await run()).message, "this pass already holds that lock");
});

test("a trap frees a lock", async () => {
  const { run } = passOf(() => {
    shared.lock("place");
    throw new Error("a bug");
  });
  await assert.rejects(run(), /a bug/);
  await assert.rejects(run(), /a bug/);
});

test("a long key and too many locks are refused", async () => {
  const long = passOf(() => shared.tryLock("k".repeat(1025)));
  assert.equal((await long.run()).message, "a key is past 1024 bytes");
  const many = passOf(() => Array.from({ length: 65 }, (_, index) => shared.lock(String(index))));
  assert.equal((await many.run()).message, "a pass can hold 64 locks");
});

test("a fetch is shared within a namespace, until it expires or is forgotten", async () => {
  let loads = 0;
  const seen: number[] = [];
  const { host, run } = passOf(async ({ spec }) => {
    if (spec.owner) shared.forget(list.key);
    seen.push(...(await shared.fetch(numbers, () => [++loads])));
  });
  host.management.insert(
    rack("far", {}, { namespace: "elsewhere" }),
    rack("r2", { spec: { owner: "ann" } }),
  );
  await run();
  host.advance(list.lifetimeMs - 1);
  await run();
  await host.reconcile("Rack", "elsewhere/far");
  host.advance(1);
  await run();
  await host.reconcile("Rack", "dc/r2");
  assert.deepEqual(seen, [1, 1, 2, 3, 4]);
});

test("a member is the same for the pass that loads it and for the others", async () => {
  for (const [name, expected] of [
    ["one", 1n],
    ["two", undefined],
    ["constructor", undefined],
  ] as const) {
    let loads = 0;
    const { run } = passOf(async () => {
      const options = { ...list, schema: schemaOf<bigint>() };
      assert.equal(await shared.fetchMember(options, name, () => (loads++, { one: 1n })), expected);
    });
    assert.deepEqual([(await run()).outcome, (await run()).outcome, loads], ["done", "done", 1]);
  }
});

test("a failure is shared for ten seconds at most", async () => {
  let loads = 0;
  const { host, run } = passOf(() =>
    shared.fetch(numbers, () => Promise.reject(new Failure("Busy", `try ${++loads}`))),
  );
  assert.equal((await run()).retry, true);
  host.advance(4000);
  const { reason, message, retry, requeueAfterMs } = await run();
  assert.deepEqual([reason, message, retry, requeueAfterMs], ["Busy", "try 1", false, 6000]);
  host.advance(6000);
  assert.equal((await run()).message, "try 2");
});
