/** Kubernetes objects that track their edits, so that a write sends only those. */

import { decode, Mismatch } from "../decode.ts";
import { Failure, hostFailure } from "../failure.ts";
import { isMembers, member, merge, parse, stringify, type Members } from "../json.ts";
import { shapeOf, type Schema, type Shape } from "../schema.ts";
import { mergePatch, pathKeys, replacedArrays } from "./diff.ts";
import type { KubeObject } from "./types.ts";

interface Origin {
  /**
   * The JSON that the host returned. Parsing it again is cheaper than keeping a copy, because few
   * objects are written.
   */
  text: string;
  shape: Shape;
  /** The field paths that were selected. It is empty if the whole object was read. */
  fields: readonly string[];
}

const origins = new WeakMap<object, Origin>();

export function readObject<T>(
  text: string,
  schema: Schema<T> | undefined,
  fields: readonly string[] = [],
): KubeObject<T> {
  const origin = { text, shape: shapeOf(schema), fields };
  const object = decodeOrigin(origin);
  origins.set(object, origin);
  return object as KubeObject<T>;
}

function decodeOrigin({ text, shape }: Origin): KubeObject {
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

/** Returns the edits since the object was read, as a merge patch. */
export function editsOf(object: object): Members | undefined {
  const origin = originOf(object);
  const [before, after] = [decodeOrigin(origin), object].map((one) => parse(stringify(one)));
  return mergePatch(parse(origin.text), before, after, origin.shape) as Members | undefined;
}

/** Applies a sent patch to the remembered copy of the object, so that it is not sent again. */
export function markSent(object: object, patch: Members): void {
  const origin = originOf(object);
  origin.text = stringify(merge(parse(origin.text), patch));
}

/** Updates the object in place to the state in `text`. */
export function refresh(object: object, text: string): void {
  const origin = { ...originOf(object), text, fields: [] };
  overwrite(object, decodeOrigin(origin));
  origins.set(object, origin);
}

/**
 * Copies `source` into `target`, reusing nested objects and arrays because the plugin may still
 * refer to them.
 */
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

/**
 * Reports whether `patch` replaces an array. Throws if that array was read only in part, because
 * the patch would drop the items and fields that were not read.
 */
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
