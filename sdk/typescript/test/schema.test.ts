import assert from "node:assert/strict";
import { test } from "node:test";

import { schemaOf, schemaOf as renamed, type Schema } from "capwasm-sdk";

import { parse, stringify } from "../src/json.ts";
import { openApi, shapeOf, type Shape } from "../src/schema.ts";

const ANYTHING = { "x-kubernetes-preserve-unknown-fields": true };

function crdOf(schema: Schema<unknown>): Shape {
  return parse(stringify(openApi(shapeOf(schema)))) as Shape;
}

test("types become structural schemas", () => {
  enum Level {
    Low = 1,
    High = 2,
  }
  const strings = { type: "string" };
  for (const [schema, expected] of [
    [renamed<boolean>(), { type: "boolean" }],
    [schemaOf<bigint>(), { type: "integer", format: "int64" }],
    [schemaOf<"ssd" | "hdd">(), { type: "string", enum: ["hdd", "ssd"] }],
    [schemaOf<Level>(), { type: "integer", enum: [Level.Low, Level.High] }],
    [schemaOf<string | number>(), { "x-kubernetes-int-or-string": true }],
    [schemaOf<string & { brand: "id" }>(), strings],
    [
      schemaOf<readonly (string | null)[]>(),
      { type: "array", items: { ...strings, nullable: true } },
    ],
    [schemaOf<Record<string, string>>(), { type: "object", additionalProperties: strings }],
    [schemaOf<Record<string, unknown>>(), { type: "object", ...ANYTHING }],
    [schemaOf<unknown>(), ANYTHING],
  ] as const) {
    assert.deepEqual(crdOf(schema), expected);
  }
});

/** A TCP port. @integer @maximum 65535 */
type Port = number;

/**
 * A listener,
 * wrapped.
 *
 * Its second paragraph.
 * @x-kubernetes-validations [{"rule": "self.port != 22"}]
 */
interface Listener {
  /** Where it listens. @default 443 */
  port: Port;
  others?: Port[];
  /**
   * @pattern ^[a-z]+\.\d{1,3}$
   * @default web.1
   * @see elsewhere
   */
  name: string;
  /** @default false */
  open: boolean;
  /** @integer @minItems 1 */
  weights: number[];
}

test("comments become descriptions, limits and defaults", () => {
  const port = { type: "integer", maximum: 65535, description: "A TCP port." };
  assert.deepEqual(crdOf(schemaOf<Listener>()), {
    type: "object",
    description: "A listener, wrapped.\n\nIts second paragraph.",
    "x-kubernetes-validations": [{ rule: "self.port != 22" }],
    required: ["weights"],
    properties: {
      port: { ...port, description: "Where it listens.", default: 443 },
      others: { type: "array", items: port },
      name: { type: "string", pattern: String.raw`^[a-z]+\.\d{1,3}$`, default: "web.1" },
      open: { type: "boolean" },
      weights: { type: "array", minItems: 1, items: { type: "integer" } },
    },
  });
});

test("a union of objects has the fields of all, and requires those that they share", () => {
  type Disk = { type: "image"; image: string } | { type: "blank"; size: number };
  assert.deepEqual(crdOf(schemaOf<Disk>()), {
    type: "object",
    required: ["type"],
    properties: {
      type: { type: "string", enum: ["blank", "image"] },
      image: { type: "string" },
      size: { type: "number" },
    },
  });
});

test("a recursive type is kept unchecked where it recurs", () => {
  interface Tree {
    children?: Tree[];
  }
  assert.deepEqual(crdOf(schemaOf<Tree>()).properties?.children?.items, ANYTHING);
});
