import assert from "node:assert/strict";
import { test } from "node:test";

import { pass, schemaOf } from "capwasm-sdk";

import { passOf } from "./rack.ts";

const ANNOTATION = "capwasm.cluster.x-k8s.io/state";

interface State {
  /** @default 0 */
  passes: number;
  first?: boolean;
}

test("state lasts from one pass to the next, is replaced whole, and shows in the status", async () => {
  const { run, stored } = passOf(() => {
    const { passes } = pass.state(schemaOf<State>());
    pass.setState({ passes: passes + 1, first: passes ? undefined : true });
  });
  await run();
  await run();
  assert.deepEqual(stored().metadata.annotations, { [ANNOTATION]: '{"passes":2}' });
  assert.deepEqual(stored().status, { providerState: { passes: 2 } });
});

test("state is stored before a request that changes something, so a trap keeps it", async () => {
  for (const [method, expected] of [
    ["GET", undefined],
    ["POST", '{"passes":1}'],
  ] as const) {
    const body = async () => {
      pass.setState({ passes: 1 });
      await fetch("https://api.cloud.test", { method });
      throw new Error("a bug");
    };
    const { host, run, stored } = passOf(body, { http: ["https://api.cloud.test"] });
    host.serve(() => new Response());
    await assert.rejects(run(), /a bug/);
    assert.equal(stored().metadata.annotations?.[ANNOTATION], expected);
  }
});

test("state that is too large, no object, damaged or of another type is refused", async () => {
  for (const [state, message] of [
    [{ text: "x".repeat(16 * 1024) }, "the state is past 16384 bytes"],
    [[], "the state must be a JSON object"],
  ] as const) {
    const { run } = passOf(() => {
      pass.setState(state);
    });
    assert.equal((await run()).message, message);
  }
  for (const [text, message] of [
    ["{", `the annotation ${ANNOTATION} is damaged`],
    ['{"passes":"1"}', "cannot decode the provider's state: passes: expected a number"],
  ] as const) {
    const { host, run } = passOf(() => pass.state(schemaOf<State>()));
    host.management.patch("Rack", "dc/r1", { metadata: { annotations: { [ANNOTATION]: text } } });
    assert.equal((await run()).message, message);
  }
});
