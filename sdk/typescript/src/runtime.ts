/** Logs, events, time, randomness and a little memory. */

import { host, millis, unsigned, type EventType, type Level } from "./host.ts";

/** Writes to the host's log, which adds the plugin and the subject. `console` goes there too. */
export function log(level: Level, message: string): void {
  host().log(level, message);
}

/** Records an event on the subject. Repeats are folded. */
export function event(type: EventType, reason: string, message: string): void {
  host().event(type, reason, message);
}

/** Like `Date.now()`, but a test can set it through the fake host. */
export function now(): number {
  return Number(host().now());
}

/** Up to 64 KiB of bytes fit for keys and tokens. */
export function random(length: number): Uint8Array<ArrayBuffer> {
  return host().random(unsigned("length", length, 32));
}

/**
 * Reads the memo, a cache that the passes of a revision share. An entry can vanish at any time,
 * so it saves work but never holds state.
 */
export function memoGet(key: string): Uint8Array<ArrayBuffer> | undefined {
  return host().memoGet(key);
}

/** Writes an entry of the memo. A lifetime of zero removes it. */
export function memoSet(key: string, value: Uint8Array, lifetimeMs: number): void {
  host().memoSet(key, value, millis(lifetimeMs));
}

/** Writes an entry unless it exists, and says whether it did: of many passes, one goes ahead. */
export function memoAdd(key: string, value: Uint8Array, lifetimeMs: number): boolean {
  return host().memoAdd(key, value, millis(lifetimeMs));
}
