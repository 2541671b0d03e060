import assert from "node:assert/strict";
import { test } from "node:test";

import { definePlugin, schemaOf } from "capwasm-sdk";
import { FakeHost } from "capwasm-sdk/testing";

interface Settings {
  /** @integer @default 443 */
  port: number;
  verify?: boolean;
  region?: string;
  mode?: "fast" | "safe";
  zones?: string[];
  limits?: { bytes: bigint };
}

const empty = { name: "dc", version: "1", controllers: [] };

function read(given: object): Settings | undefined {
  let seen: Settings | undefined;
  const plugin = definePlugin(schemaOf<Settings>(), (settings) => {
    seen = settings;
    return empty;
  });
  new FakeHost(plugin, given);
  return seen;
}

test("settings become the types that are asked of them", () => {
  for (const [given, expected] of [
    [{ region: null }, {}],
    [
      { port: " 8080\r\n", verify: "false" },
      { port: 8080, verify: false },
    ],
    [{ region: 7 }, { region: "7" }],
    [{ region: "[1]" }, { region: "[1]" }],
    [{ zones: '["a", 2]' }, { zones: ["a", "2"] }],
    [{ limits: { bytes: "9007199254740993" } }, { limits: { bytes: 9007199254740993n } }],
  ] as const) {
    assert.deepEqual(read(given), { port: 443, ...expected });
  }
});

test("a bad setting is named, and its value is not", () => {
  for (const [given, message] of [
    [{ port: "s3cret" }, "setting `port`: expected an integer"],
    [{ verify: "yes" }, "setting `verify`: expected true or false"],
    [{ mode: "slow" }, "setting `mode`: expected one of: fast, safe"],
    [{ limits: {} }, "setting `limits`: setting `bytes`: it is missing"],
    [{ limits: { bites: 1 } }, "setting `limits`: unknown setting `bites`; there are: bytes"],
  ] as const) {
    assert.throws(() => read(given), { reason: "InvalidSettings", retry: false, message });
  }
});

test("a plugin without settings refuses any", () => {
  const load = () => new FakeHost(definePlugin(empty), { port: 1 });
  assert.throws(load, { message: "unknown setting `port`; there are none" });
});
