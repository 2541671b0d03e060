/**
 * JSON merge patches, and the one that the host derives from a plugin's edits.
 *
 * `stored` is the object that the host has, `before` is the part of it that the plugin's type
 * models, and `after` is that part with the edits.
 */

import { equal, isMembers, member } from "../json.ts";

/** Returns `target` with a JSON merge patch applied. Neither argument changes. */
export function merge(target: unknown, patch: unknown): unknown {
  if (!isMembers(patch)) return patch;
  const merged = new Map(Object.entries(isMembers(target) ? target : {}));
  for (const [key, change] of Object.entries(patch)) {
    if (change === null) merged.delete(key);
    else merged.set(key, merge(merged.get(key), change));
  }
  return Object.fromEntries(merged);
}

/** Returns the patch from `before` to `after`, or undefined if they are equal. */
export function mergePatch(stored: unknown, before: unknown, after: unknown): unknown {
  if (equal(before, after)) return undefined;
  if (isMembers(before) && isMembers(after)) {
    const changes = Object.keys({ ...before, ...after }).flatMap((key) => {
      const change = mergePatch(member(stored, key), member(before, key), member(after, key));
      return change === undefined ? [] : [[key, change] as const];
    });
    return Object.fromEntries(changes);
  }
  if (Array.isArray(stored) && Array.isArray(before) && Array.isArray(after)) {
    return stored.length === before.length ? rebuildArray(stored, before, after) : after;
  }
  return after ?? null;
}

/**
 * Builds the replacement for an edited array. A merge patch replaces the whole array, so each item
 * that stays must keep the stored fields that the plugin's type does not model.
 */
function rebuildArray(stored: unknown[], before: unknown[], after: unknown[]): unknown[] {
  if (equal(stored, before)) return after;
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
    const patch = mergePatch(origin.stored, origin.old, item);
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
