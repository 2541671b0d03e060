/** Objects that remember how they were read, so that writing one sends its edits alone. */

import { decode, Mismatch } from "../decode.ts";
import { Failure, hostFailure } from "../failure.ts";
import { isMembers, member, merge, parse, stringify, type Members } from "../json.ts";
import { shapeOf, type Schema, type Shape } from "../schema.ts";
import { mergePatch, pathKeys, replacedArrays } from "./diff.ts";
import type { KubeObject } from "./types.ts";

interface Origin {
  /** As the host handed it over. Parsing again is cheaper than a copy: few objects are written. */
  text: string;
  shape: Shape;
  /** The paths that were asked for; none if it was read whole. */
  fields: readonly string[];
}

const origins = new WeakMap<object, Origin>();

export function readObject<T>(
  text: string,
  schema: Schema<T> | undefined,
  fields: readonly string[] = [],
): KubeObject<T> {
  const origin = { text, shape: shapeOf(schema), fields };
  const object = materialise(origin);
  origins.set(object, origin);
  return object as KubeObject<T>;
}

function materialise({ text, shape }: Origin): KubeObject {
  const object = parse(text) as KubeObject;
  const empty = { labels: {}, annotations: {}, ownerReferences: [], finalizers: [] };
  object.metadata = Object.assign(empty, object.metadata);
  try {
    decode(object, shape);
  } catch (error) {
    if (!(error instanceof Mismatch)) throw error;
    const what = `${object.kind} ${object.metadata.name}`;
    throw new Failure("InvalidObject", `cannot decode ${what}: ${error.explain()}`);
  }
  return object;
}

function originOf(object: object): Origin {
  const origin = origins.get(object);
  if (origin) return origin;
  throw new TypeError("only an object that was read can be updated, not a copy or a new one");
}

/** The edits since the object was read, as a merge patch. */
export function editsOf(object: object): Members | undefined {
  const origin = originOf(object);
  const [before, after] = [materialise(origin), object].map((one) => parse(stringify(one)));
  return mergePatch(parse(origin.text), before, after, origin.shape) as Members | undefined;
}

/** Makes `patch` part of what counts as read, so that it is not sent again. */
export function markSent(object: object, patch: Members): void {
  const origin = originOf(object);
  origin.text = stringify(merge(parse(origin.text), patch));
}

/** Makes the object hold what is now stored. */
export function refresh(object: object, text: string): void {
  const origin = { ...originOf(object), text, fields: [] };
  overwrite(object, materialise(origin));
  origins.set(object, origin);
}

/** Reuses nested objects and arrays, so that a variable which holds one still edits the whole. */
function overwrite(target: unknown, source: unknown): unknown {
  if (Array.isArray(target) && Array.isArray(source) && !Object.isFrozen(target)) {
    // An index says nothing of an item's identity, so items are replaced.
    target.length = 0;
    for (const item of source) target.push(item);
    return target;
  }
  if (!isMembers(target) || !isMembers(source) || Object.isFrozen(target)) return source;
  for (const key of Object.keys(target)) {
    if (!Object.hasOwn(source, key)) Reflect.deleteProperty(target, key);
  }
  for (const [key, fresh] of Object.entries(source)) {
    const value = overwrite(member(target, key), fresh);
    Object.defineProperty(target, key, {
      value,
      enumerable: true,
      writable: true,
      configurable: true,
    });
  }
  return target;
}

/** Whether `patch` replaces an array. One that was not read whole would lose items unseen. */
export function replacesArray(object: KubeObject<unknown>, patch: Members): boolean {
  const { text, fields } = originOf(object);
  const arrays = replacedArrays(parse(text), patch);
  const wasRead = (array: string[]) =>
    fields.some((field) => pathKeys(field).every((key, depth) => key === array[depth]));
  const unread = fields.length ? arrays.find((array) => !wasRead(array)) : undefined;
  if (unread) {
    const what = `${unread.join(".")} of ${object.metadata.name}`;
    throw hostFailure("invalid", `cannot replace ${what} without reading all of it`);
  }
  return arrays.length > 0;
}
