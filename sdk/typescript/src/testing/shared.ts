/** The fake host's locks and shared fetches. No pass waits for another, so none takes time. */

import type { SharedCalls } from "../host.ts";
import { isMembers, member, parse, stringify } from "../json.ts";
import { checkSize, invalid, stopped, type PassContext } from "./context.ts";

const MAX_KEY_BYTES = 1024;
const MAX_LOCKS = 64;
const LOCK_RETRY_MS = 30_000;
const MAX_FAILURE_LIFETIME_MS = 10_000;

/** The JSON of a fetch's result, or its failure. */
type Fetched = string | { reason: string; message: string };

/** The part of the fake host's state that passes share. */
export interface SharedState {
  /** The holder of each lock, which is a pass or the test. */
  locks: Map<string, object>;
  /** The results of fetches, by `NAMESPACE/KEY`. */
  fetched: Map<string, { result: Fetched; expires: number }>;
}

export function sharedCalls({ locks, fetched }: SharedState, context: PassContext): SharedCalls {
  const holds = (key: string) => locks.get(key) === context;
  const tryLock = (key: string) => {
    checkSize("a key", key, MAX_KEY_BYTES);
    if ([...locks.keys()].filter(holds).length >= MAX_LOCKS) {
      throw invalid(`a pass can hold ${MAX_LOCKS} locks`);
    }
    const isFree = !locks.has(key);
    if (isFree) locks.set(key, context);
    return isFree;
  };
  const scoped = (key: string) => `${context.stored().metadata.namespace ?? ""}/${key}`;
  const store = (key: string, result: Fetched, lifetimeMs: number) => {
    fetched.set(scoped(key), { result, expires: context.now() + lifetimeMs });
  };

  return {
    lock(key) {
      if (holds(key)) throw invalid("this pass already holds that lock");
      if (tryLock(key)) return;
      const message = "another object is at a step that only one may take at a time";
      const reason = "WaitingForLock";
      throw stopped(context, { code: "pending", reason, message, delayMs: LOCK_RETRY_MS });
    },
    tryLock,
    unlock(key) {
      if (holds(key)) locks.delete(key);
    },
    get(key, name) {
      checkSize("a key", scoped(key), MAX_KEY_BYTES - 1);
      const { result, expires = 0 } = fetched.get(scoped(key)) ?? {};
      const delayMs = expires - context.now();
      if (result === undefined || delayMs <= 0) return undefined;
      if (typeof result !== "string")
        throw stopped(context, { code: "failed", ...result, delayMs });
      if (name === undefined) return result;
      const members = parse(result);
      if (!isMembers(members)) throw invalid("the result has no members");
      return stringify(member(members, name) ?? null);
    },
    put(key, value, lifetimeMs) {
      store(key, value, Number(lifetimeMs));
    },
    fail(key, reason, message, lifetimeMs) {
      store(key, { reason, message }, Math.min(Number(lifetimeMs), MAX_FAILURE_LIFETIME_MS));
    },
  };
}

/** Releases the locks of a pass that has ended. */
export function releaseLocks({ locks }: SharedState, context: PassContext): void {
  for (const [key, holder] of locks) if (holder === context) locks.delete(key);
}
