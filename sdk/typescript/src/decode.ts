/** Checks parsed JSON against a shape, and fills in its defaults. */

import { Failure } from "./failure.ts";
import { isMembers, member, parse, type Members } from "./json.ts";
import type { Shape } from "./schema.ts";

/**
 * An error for a value that does not fit its shape. It never quotes the value, which may be a
 * secret.
 */
export class Mismatch extends Error {
  readonly path: string[] = [];

  explain(): string {
    return this.path.length ? `${this.path.join(".")}: ${this.message}` : this.message;
  }
}

/** Adapts a value to its shape before it is checked. */
type Coercion = (value: unknown, shape: Shape) => unknown;

/**
 * Returns the value, changed in place. Members that the shape lacks stay as they are. Limits such
 * as `minimum` are left to the API server.
 */
export function decode(value: unknown, shape: Shape, coerce?: Coercion): unknown {
  if (value === null && shape.nullable) return null;
  if (coerce) value = coerce(value, shape);
  if (shape.enum && !shape.enum.includes(value)) expected(`one of: ${shape.enum.join(", ")}`);
  switch (shape.type) {
    case undefined:
      return value;
    case "string":
      return typeof value === "string" ? value : expected("a string");
    case "boolean":
      return typeof value === "boolean" ? value : expected("true or false");
    case "number":
      if (typeof value === "bigint") return Number(value);
      return typeof value === "number" ? value : expected("a number");
    case "integer":
      return decodeInteger(value, shape);
    case "array":
      return Array.isArray(value) ? decodeItems(value, shape, coerce) : expected("a list");
    case "object":
      return isMembers(value) ? decodeMembers(value, shape, coerce) : expected("a map");
  }
}

/** Works like {@link decode}, but throws what `failure` makes of the explanation of a mismatch. */
export function decodeOr(
  value: unknown,
  shape: Shape,
  failure: (problem: string) => Failure,
): unknown {
  try {
    return decode(value, shape);
  } catch (error) {
    throw error instanceof Mismatch ? failure(error.explain()) : error;
  }
}

function expected(what: string): never {
  throw new Mismatch(`expected ${what}`);
}

function decodeInteger(value: unknown, shape: Shape): number | bigint {
  if (typeof value === "bigint") {
    return shape.bigint ? value : expected("an integer below 2^53; a bigint holds larger ones");
  }
  if (typeof value !== "number" || !Number.isInteger(value)) expected("an integer");
  return shape.bigint ? BigInt(value) : value;
}

function decodeItems(items: unknown[], { items: shape = {} }: Shape, coerce?: Coercion): unknown[] {
  // The engine only interprets, so a call for each of a million strings would take seconds.
  const plainType = shape.enum || shape.type === "object" ? undefined : shape.type;
  let index = 0;
  try {
    for (const count = items.length; index < count; index++) {
      if (typeof items[index] !== plainType) items[index] = decode(items[index], shape, coerce);
    }
  } catch (error) {
    if (error instanceof Mismatch) error.path.unshift(String(index));
    throw error;
  }
  return items;
}

function decodeMembers(members: Members, shape: Shape, coerce?: Coercion): Members {
  const { properties = {}, additionalProperties, required } = shape;
  let key = "";
  try {
    for (key in properties) {
      const property = properties[key] ?? {};
      const value = member(members, key);
      if (value !== undefined && (value !== null || property.nullable)) {
        members[key] = decode(value, property, coerce);
      } else if (property.default !== undefined) {
        members[key] = decode(structuredClone(property.default), property);
      } else if (required?.includes(key)) {
        throw new Mismatch("it is missing");
      } else if (value === null) {
        Reflect.deleteProperty(members, key);
      }
    }
    if (additionalProperties) {
      for (key in members) members[key] = decode(members[key], additionalProperties, coerce);
    }
  } catch (error) {
    if (error instanceof Mismatch) error.path.unshift(key);
    throw error;
  }
  return members;
}

/**
 * Decodes settings with type conversion, because `--set` gives only strings and YAML guesses types.
 */
export function decodeSettings(text: string, shape: Shape): unknown {
  try {
    return decode(parse(text), shape, convertSetting);
  } catch (error) {
    if (!(error instanceof Mismatch)) throw error;
    const place = error.path.map((key) => `setting \`${key}\`: `).join("");
    throw new Failure("InvalidSettings", place + error.message, { retry: false });
  }
}

function convertSetting(value: unknown, shape: Shape): unknown {
  if (shape.type === "string") {
    return ["number", "bigint", "boolean"].includes(typeof value) ? String(value) : value;
  }
  const converted = typeof value === "string" && shape.type ? unquote(value) : value;
  if (shape.properties && isMembers(converted) && !shape["x-kubernetes-preserve-unknown-fields"]) {
    const known = Object.keys(shape.properties);
    const unknownKey = Object.keys(converted).find((key) => !known.includes(key));
    if (unknownKey !== undefined) {
      const choice = known.length ? `there are: ${known.join(", ")}` : "there are none";
      throw new Mismatch(`unknown setting \`${unknownKey}\`; ${choice}`);
    }
  }
  return converted;
}

/** Parses a string as JSON if possible, and otherwise returns the string. */
function unquote(text: string): unknown {
  try {
    return parse(text.trim());
  } catch {
    return text;
  }
}
