/** Schemas, which describe a plugin's TypeScript types at run time. */

import { isMembers, parse } from "./json.ts";

/** A structural OpenAPI schema, as `build/derive.ts` writes it. One with no type admits anything. */
export interface Shape {
  type?: "string" | "number" | "integer" | "boolean" | "array" | "object";
  /** Whether an integer is read as a `bigint`. It is no part of OpenAPI. */
  bigint?: boolean;
  nullable?: boolean;
  enum?: unknown[];
  default?: unknown;
  description?: string;
  items?: Shape;
  properties?: Record<string, Shape>;
  required?: string[];
  additionalProperties?: Shape;
  [keyword: string]: unknown;
}

declare const described: unique symbol;

/** Describes the type `T`. It is opaque, and comes from {@link schemaOf}. */
export interface Schema<T> {
  readonly [described]: T;
}

/**
 * Returns the schema of a type, which the build derives from its declaration and its JSDoc. CRDs
 * are generated from it. A value that is read as a `T` is checked against it, and gets its
 * defaults.
 */
export function schemaOf<T>(): Schema<T>;
export function schemaOf(derived?: string): unknown {
  if (derived) return parse(derived);
  throw new Error(
    "schemaOf has no schema: build with capwasm-componentize, " +
      "and run tests with `node --import capwasm-sdk/register`",
  );
}

export function shapeOf(schema: Schema<unknown> | undefined): Shape {
  return (schema ?? {}) as Shape;
}

/** Converts a shape to the form in which a CRD holds it. */
export function openApi(shape: Shape): Shape {
  const { items, properties, additionalProperties } = shape;
  return {
    ...shape,
    bigint: undefined,
    // The API server would write an empty default into every object, to no purpose.
    default: isEmpty(shape.default) ? undefined : shape.default,
    items: items && openApi(items),
    additionalProperties: additionalProperties && openApi(additionalProperties),
    properties:
      properties &&
      Object.fromEntries(Object.entries(properties).map(([key, one]) => [key, openApi(one)])),
  };
}

function isEmpty(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isMembers(value) ? Object.values(value).every(isEmpty) : !value;
}
