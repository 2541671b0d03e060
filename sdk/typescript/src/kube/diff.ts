/**
 * Computes the JSON merge patch for a plugin's edits of an object.
 *
 * The functions take three documents. `stored` is the object that the host returned, `before` is
 * that object with its defaults filled in, and `after` is `before` with the edits.
 */

import { equal, isMembers, member, merge } from "../json.ts";
import type { Shape } from "../schema.ts";

/** Returns the patch from `before` to `after`, or undefined if there is nothing to write. */
export function mergePatch(
  stored: unknown,
  before: unknown,
  after: unknown,
  shape: Shape = {},
): unknown {
  if (after === undefined || after === null) {
    return stored === undefined || before === undefined || before === null ? undefined : null;
  }
  if (isMembers(before) && isMembers(after)) {
    const changes = Object.keys({ ...before, ...after }).flatMap((key) => {
      const inner = member(shape.properties, key) as Shape | undefined;
      const value = member(after, key);
      // Assigning a fresh `status` must not remove the fields that its type does not know.
      if (value === undefined && shape.properties && !inner) return [];
      const valueShape = inner ?? shape.additionalProperties;
      const change = mergePatch(member(stored, key), member(before, key), value, valueShape);
      return change === undefined ? [] : [[key, change] as const];
    });
    return changes.length ? Object.fromEntries(changes) : undefined;
  }
  if (equal(before, after)) return undefined;
  if (Array.isArray(stored) && Array.isArray(before) && Array.isArray(after)) {
    return rebuildArray(stored, before, after, shape.items);
  }
  return after;
}

/**
 * Builds the replacement for an edited array. A merge patch replaces the whole array, so each item
 * that stays must keep the stored fields that the plugin's type does not model.
 */
function rebuildArray(
  stored: unknown[],
  before: unknown[],
  after: unknown[],
  shape?: Shape,
): unknown[] {
  if (!before.some((item) => typeof item === "object")) return after;
  const unclaimed = before.map((old, index) => ({ old, stored: stored[index] }));
  const claim = (item: unknown, matches: (old: unknown, item: unknown) => boolean) => {
    const position = unclaimed.findIndex(({ old }) => matches(old, item));
    return position < 0 ? undefined : unclaimed.splice(position, 1)[0];
  };
  // Unchanged items are matched first, so that an edited item cannot take their place.
  const untouched = after.map((item) => claim(item, equal));
  return after.map((item, index) => {
    const origin = untouched[index] ?? claim(item, sameIdentity);
    if (!origin) return item;
    const patch = mergePatch(origin.stored, origin.old, item, shape);
    return patch === undefined ? origin.stored : merge(origin.stored, patch);
  });
}

/** Reports whether two list items are the same entry, by their `uid`, `name` or `type`. */
function sameIdentity(old: unknown, item: unknown): boolean {
  const key = ["uid", "name", "type"].find((key) => member(old, key) !== undefined);
  return key !== undefined && member(old, key) === member(item, key);
}

/** Returns the paths at which a patch replaces or removes an array. */
export function replacedArrays(stored: unknown, patch: unknown): string[][] {
  if (!isMembers(patch)) return Array.isArray(patch) || Array.isArray(stored) ? [[]] : [];
  return Object.entries(patch).flatMap(([key, change]) =>
    replacedArrays(member(stored, key), change).map((path) => [key, ...path]),
  );
}

/** Splits a field path into its keys. */
export function pathKeys(path: string): string[] {
  return (path.match(/(?:\\.|[^.\\])+/g) ?? []).map((key) => key.replace(/\\(.)/g, "$1"));
}
