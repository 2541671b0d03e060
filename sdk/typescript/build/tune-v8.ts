/** Makes Node run componentize-js's own WebAssembly tools with a fraction of the CPU time. */

import { setFlagsFromString } from "node:v8";

/** About what the largest tool needs. Pages that it does not touch take no memory. */
const HEAP_BYTES = 512 << 20;

type Realloc = (pointer: number, size: number, alignment: number, newSize: number) => number;
type Instantiate = (...args: unknown[]) => Promise<{ exports?: { cabi_realloc?: Realloc } }>;

/** Call this before componentize-js is loaded. */
export function tuneV8(): void {
  // Each tool runs for under a second, so optimizing its code costs more than it saves.
  setFlagsFromString("--no-wasm-dynamic-tiering");
  setFlagsFromString("--no-wasm-tier-up");

  // The tools grow their memory in a thousand small steps, and V8 collects all of JavaScript's
  // garbage at each. Allocating and freeing one large block makes that a single step.
  const { WebAssembly } = globalThis as unknown as { WebAssembly: { instantiate: Instantiate } };
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = async (...args) => {
    const instance = await instantiate(...args);
    const realloc = instance.exports?.cabi_realloc;
    realloc?.(realloc(0, 0, 1, HEAP_BYTES), HEAP_BYTES, 1, 1);
    return instance;
  };
}
