/** Logging, events, the clock, random bytes and the memo cache. */

import { host, millis, unsigned, type EventType, type Level } from "./host.ts";

/** Writes to the host's log, which adds the plugin and the subject. `console` goes there too. */
export function log(level: Level, message: string): void {
  host().log(level, message);
}

/** Records a Kubernetes event on the subject. The host aggregates repeated events. */
export function event(type: EventType, reason: string, message: string): void {
  host().event(type, reason, message);
}

/** Returns the time as `Date.now()` does, except that a test can set it through the fake host. */
export function now(): number {
  return Number(host().now());
}

/** Returns cryptographically secure random bytes, at most 64 KiB of them. */
export function random(length: number): Uint8Array<ArrayBuffer> {
  return host().random(unsigned("length", length, 32));
}

/**
 * Reads an entry of the memo, a cache that all passes of one plugin revision share. The host may
 * evict an entry at any time, so use the memo to save work and never to hold state.
 */
export function memoGet(key: string): Uint8Array<ArrayBuffer> | undefined {
  return host().memoGet(key);
}

/** Writes an entry of the memo. A lifetime of zero removes it. */
export function memoSet(key: string, value: Uint8Array, lifetimeMs: number): void {
  host().memoSet(key, value, millis(lifetimeMs));
}

/**
 * Writes a memo entry unless the key exists, and reports whether it did. When many passes want to
 * refresh the same thing, this picks one of them.
 */
export function memoAdd(key: string, value: Uint8Array, lifetimeMs: number): boolean {
  return host().memoAdd(key, value, millis(lifetimeMs));
}
