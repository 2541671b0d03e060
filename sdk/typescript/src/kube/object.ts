/** Kubernetes objects that track their edits, so that a write sends only those. */

import { decodeOr } from "../decode.ts";
import { Failure } from "../failure.ts";
import { equal, isMembers, member, parse, stringify, withoutNulls } from "../json.ts";
import { shapeOf, type Schema, type Shape } from "../schema.ts";
import type { Condition, KubeObject } from "./types.ts";

interface Origin {
  /**
   * The JSON that the host returned. Parsing it again is cheaper than keeping a copy, because few
   * objects are written.
   */
  text: string;
  shape: Shape;
  /** The field paths that were selected. It is empty if the whole object was read. */
  fields: string[];
  /** The object as it was last staged, if it has been since it was read. */
  staged?: unknown;
}

/** An object before and after its edits, as the JSON that the host compares. */
export interface Edit {
  before: string;
  after: string;
}

const origins = new WeakMap<object, Origin>();

export function readObject<T>(
  text: string,
  schema: Schema<T> | undefined,
  fields: string[] = [],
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
  const failure = (problem: string) =>
    new Failure(
      "InvalidObject",
      `cannot decode ${object.kind} ${object.metadata.name}: ${problem}`,
    );
  return decodeOr(object, shape, failure) as KubeObject;
}

export function originOf(object: object): Origin {
  const origin = origins.get(object);
  if (origin) return origin;
  throw new TypeError("only an object that was read can be updated, not a copy or a new one");
}

/** Returns the edits since the object was read or staged, if there are any. */
export function editOf(object: object): Edit | undefined {
  const origin = originOf(object);
  const after = asJson(object);
  const before = modelled(origin.staged ?? asJson(decodeOrigin(origin)), after, origin.shape);
  return equal(before, after) ? undefined : { before: stringify(before), after: stringify(after) };
}

function asJson(object: object): unknown {
  return withoutNulls(parse(stringify(object)));
}

/**
 * An object that was read also holds the members that its type lacks. This leaves them out of
 * `before` where `after` has lost them, so that assigning a fresh `status` does not remove them.
 */
function modelled(before: unknown, after: unknown, shape: Shape = {}): unknown {
  if (Array.isArray(before) && shape.items) {
    const unedited = new Set(Array.isArray(after) ? after.map(stringify) : []);
    return before.map((item: unknown) =>
      unedited.has(stringify(item)) ? item : modelled(item, undefined, shape.items),
    );
  }
  if (!isMembers(before) || !shape.type) return before;
  const members = Object.entries(before).flatMap(([key, value]) => {
    const declared = member(shape.properties, key) as Shape | undefined;
    const edited = member(after, key);
    if (shape.properties && !declared && edited === undefined) return [];
    return [[key, modelled(value, edited, declared ?? shape.additionalProperties)] as const];
  });
  return Object.fromEntries(members);
}

/** Remembers that the host has this edit, so that it is not staged again. */
export function markStaged(object: object, { after }: Edit): void {
  originOf(object).staged = parse(after);
}

/** Updates the object in place to the state in `text`, which has these fields or else all. */
export function refresh(object: object, text: string, fields: string[] = []): void {
  const origin = { text, shape: originOf(object).shape, fields };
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

/** Returns a condition from `status.conditions`, whether or not the object's type models them. */
export function conditionOf(object: KubeObject<unknown>, type: string): Condition | undefined {
  const conditions = member(member(object, "status"), "conditions");
  if (!Array.isArray(conditions)) return undefined;
  return conditions.find((one): one is Condition => member(one, "type") === type);
}
