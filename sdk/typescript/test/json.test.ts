import assert from "node:assert/strict";
import { test } from "node:test";

import { parse, stringify } from "../src/json.ts";

test("large integers keep their digits, and all else is as usual", () => {
  const text = String.raw`[9007199254740993,-9223372036854775808,9007199254740991,1e+300,0.1234567890123456,"\"12345678901234567890\\"]`;
  const value = [2n ** 53n + 1n, -(2n ** 63n), 2 ** 53 - 1, 1e300, 0.1234567890123456];
  assert.deepEqual(parse(text), [...value, '"12345678901234567890\\']);
  assert.equal(stringify(parse(text)), text);
});

test("NaN is refused, since as null it would remove a field", () => {
  assert.throws(() => stringify({ spec: { units: NaN } }), /units is NaN/);
});
