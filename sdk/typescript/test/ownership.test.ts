import assert from "node:assert/strict";
import { test } from "node:test";

import { done, gone, pass, type Mark } from "capwasm-sdk";

import { hostOf, passOf } from "./rack.ts";

test("the mark is stored once and names the subject", async () => {
  const marks: Mark[] = [];
  const { run, stored } = passOf(() => marks.push(pass.mark()));
  await run();
  const first = stored();
  await run();
  assert.deepEqual([stored(), marks[1]], [first, marks[0]]);
  const { text, name } = marks[0] ?? assert.fail("no pass ran");
  assert.match(`${text} ${name}`, /^dc\/r1\/[0-9a-f]{16} r1-[0-9a-f]{16}$/);
  assert.deepEqual(first.metadata.annotations, { "capwasm.cluster.x-k8s.io/mark": text });
});

test("only the mark or a known provider ID is proof", async () => {
  const { host, run } = passOf(() => {
    const { text, name } = pass.mark();
    const cases: [string | undefined, string | undefined, boolean][] = [
      [text, undefined, true],
      [name, undefined, true],
      [undefined, "acme://1", true],
      ["", "acme://1", true],
      [undefined, "acme://2", false],
      [undefined, undefined, false],
      ["r1-01", "acme://1", false],
      ["other/r1/01", "acme://1", false],
    ];
    for (const [found, id, isOurs] of cases) {
      assert.equal(pass.owns("it", found, id), isOurs, JSON.stringify([found, id]));
    }
    assert.throws(() => {
      pass.checkOwner("it", "other/web/01");
    }, /it belongs to another namespace, by its mark$/);
    pass.checkOwner("the VM", "dc/web/01");
  });
  host.management.patch("Rack", "dc/r1", { spec: { providerID: "acme://1" } });
  const { reason, message = "", events } = await run();
  assert.deepEqual([reason, events], ["NotOwner", []]);
  assert.match(message, /^the VM belongs to dc\/web/);
});

test("a deletion says what it leaves alone", async () => {
  const host = hostOf({
    finalizer: true,
    reconcile: () => done,
    delete: () => (pass.owns("the VM", undefined) ? assert.fail("it has no mark") : gone),
  });
  await host.reconcile("Rack", "dc/r1");
  host.management.delete("Rack", "dc/r1");
  const { outcome, events } = await host.reconcile("Rack", "dc/r1");
  assert.deepEqual([outcome, events.map(({ reason }) => reason)], ["done", ["NotOwner"]]);
});

test("another backend than the recorded one counts as unavailable", async () => {
  let answering = "north";
  const recorded: boolean[] = [];
  const { run } = passOf(() => {
    recorded.push(pass.checkBackend(answering));
    pass.setBackend(answering);
  });
  await run();
  assert.equal((await run()).backendUnavailable, undefined);
  assert.deepEqual(recorded, [false, true]);
  answering = "south";
  const { reason, backendUnavailable } = await run();
  assert.deepEqual([reason, backendUnavailable], ["WrongBackend", true]);
});

test("a pass can report its backend unavailable", async () => {
  assert.equal((await passOf(pass.reportBackendUnavailable).run()).backendUnavailable, true);
});
