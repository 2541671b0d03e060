/** Locks and fetches that a plugin's passes share. They do not reach the hosts of other shards. */

import { decodeOr } from "./decode.ts";
import { Failure } from "./failure.ts";
import { host, millis } from "./host.ts";
import { member, parse, stringify } from "./json.ts";
import { shapeOf, type Schema } from "./schema.ts";

/**
 * A lock that keeps the plugin's other passes out of a step. Declare it with `using` to release it
 * at the end of a block. Otherwise it lasts until the pass has ended, in any way, and its changes to
 * the subject are written.
 */
export interface Lock extends Disposable {
  release(): void;
}

/**
 * Takes a lock. If another pass keeps it for more than a few seconds, this throws a `Wait`, and the
 * subject gets another pass when the lock is free.
 */
export function lock(key: string): Lock {
  host().shared.lock(key);
  return held(key);
}

/** Takes a lock if it is free. */
export function tryLock(key: string): Lock | undefined {
  return host().shared.tryLock(key) ? held(key) : undefined;
}

function held(key: string): Lock {
  let isHeld = true;
  const release = () => {
    if (isHeld) host().shared.unlock(key);
    isHeld = false;
  };
  return { release, [Symbol.dispose]: release };
}

/** Names a fetch that the passes of one namespace share. */
export interface FetchOptions<T> {
  /** It must cover all that the result depends on, such as the server and the account. */
  key: string;
  /** How long the result is shared. */
  lifetimeMs: number;
  /** The schema of the result, or for {@link fetchMember} that of one member. */
  schema: Schema<T>;
}

/**
 * Returns what `load` returns, and shares that with the passes of the same namespace. Only one of
 * them loads it, while the others wait. A `Failure` is shared too, by its reason and message, for at
 * most ten seconds.
 */
export async function fetch<T>(
  options: FetchOptions<T>,
  load: () => NoInfer<T> | Promise<NoInfer<T>>,
): Promise<T> {
  const text = host().shared.get(options.key, undefined) ?? (await share(options, load));
  return decodeResult(parse(text), options.schema);
}

/**
 * Works like {@link fetch} for a map, and returns one of its members. A pass that does not load the
 * map decodes only that member, so every machine can find itself in one long list.
 */
export async function fetchMember<T>(
  options: FetchOptions<T>,
  name: string,
  load: () => Record<string, NoInfer<T>> | Promise<Record<string, NoInfer<T>>>,
): Promise<T | undefined> {
  const text = host().shared.get(options.key, name);
  const value = text === undefined ? member(parse(await share(options, load)), name) : parse(text);
  return value === undefined || value === null ? undefined : decodeResult(value, options.schema);
}

/** Drops the result of a fetch, so that the next pass that wants it loads it again. */
export function forget(key: string): void {
  host().shared.put(key, "null", 0n);
}

/** Loads a result, stores it and returns its JSON, so that every pass decodes the same text. */
async function share(
  { key, lifetimeMs }: FetchOptions<unknown>,
  load: () => unknown,
): Promise<string> {
  const lifetime = millis(lifetimeMs);
  let text;
  try {
    text = stringify((await load()) ?? null);
  } catch (error) {
    if (error instanceof Failure) host().shared.fail(key, error.reason, error.message, lifetime);
    throw error;
  }
  host().shared.put(key, text, lifetime);
  return text;
}

function decodeResult<T>(value: unknown, schema: Schema<T>): T {
  const shape = shapeOf(schema);
  // JSON has no `undefined`, so that result is stored as null.
  if (value === null && shape.type && !shape.nullable) return undefined as T;
  const failure = (problem: string) =>
    new Failure("InvalidResponse", `cannot decode the result of a shared fetch: ${problem}`);
  return decodeOr(value, shape, failure) as T;
}
