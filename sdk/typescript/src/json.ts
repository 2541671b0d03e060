/**
 * Parses and writes JSON without losing digits. Integers that a `number` would round become
 * `bigint`s.
 */

export type Members = Record<string, unknown>;

const LONG_DIGITS = /\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const INTEGER = /^-?\d+$/;

export function parse(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!LONG_DIGITS.test(text) || !hasRoundedInteger(value)) return value;

  // Node 20 does not show a reviver the source text, so the digits travel in marked strings.
  const mark = crypto.randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  return JSON.parse(marked, (_, item: unknown) =>
    typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item,
  );
}

function hasRoundedInteger(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return (
    typeof value === "object" && value !== null && Object.values(value).some(hasRoundedInteger)
  );
}

export function stringify(value: unknown): string {
  let mark: string | undefined;
  const text = JSON.stringify(value, (key, item: unknown) => {
    // It would become null, which in a merge patch removes the field.
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw new RangeError(`${key} is ${item}, which JSON cannot hold`);
    }
    return typeof item === "bigint" ? `${(mark ??= crypto.randomUUID())}${item}` : item;
  });
  return mark ? text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1") : text;
}

export function isMembers(value: unknown): value is Members {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns an object's own member, even if `Object.prototype` has one of the same name. */
export function member(object: unknown, key: string): unknown {
  return isMembers(object) && Object.hasOwn(object, key) ? object[key] : undefined;
}

export function equal(left: unknown, right: unknown): boolean {
  if (Array.isArray(left) && Array.isArray(right)) {
    return left.length === right.length && left.every((item, index) => equal(item, right[index]));
  }
  if (isMembers(left) && isMembers(right)) {
    const keys = Object.keys(left);
    return (
      keys.length === Object.keys(right).length &&
      keys.every((key) => equal(left[key], member(right, key)))
    );
  }
  return left === right;
}

/** Returns a copy in which no object has a null member. */
export function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isMembers(value)) return value;
  const present = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(present.map(([key, inner]) => [key, withoutNulls(inner)]));
}
