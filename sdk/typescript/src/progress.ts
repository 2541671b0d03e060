/** How a pass ends, unless it fails. */

/** Says that nothing is left to do. */
export const done: unique symbol = Symbol("done");
export type Done = typeof done;

/** Says that nothing of a deleted subject is left, which releases its finalizer. */
export const gone: unique symbol = Symbol("gone");
export type Gone = typeof gone;

/** Says that something is under way or missing. {@link wait} and {@link poll} make one. */
export class Wait {
  /** Keeps an object that merely looks like a wait from passing for one. */
  declare private readonly brand: never;

  constructor(
    readonly reason: string,
    readonly message: string,
    readonly delayMs?: number,
  ) {}
}

/** What a pass returns, at once or from an async function: its result, or a wait. */
export type Progress<T> = T | Wait | Promise<T | Wait>;

/**
 * Waits until something that this pass read changes. `reason` is one word in CamelCase, and shows
 * on the subject with `message`.
 */
export function wait(reason: string, message = ""): Wait {
  return new Wait(reason, message);
}

/** Like {@link wait}, but looks again after a delay. It is for systems that send no events. */
export function poll(reason: string, delayMs: number, message = ""): Wait {
  return new Wait(reason, message, delayMs);
}

/** Refuses anything but `expected` or a wait, so that a forgotten `return` releases nothing. */
export function expectEnd(result: unknown, expected: Done | Gone): Wait | undefined {
  if (result instanceof Wait) return result;
  if (result === expected) return undefined;
  throw new TypeError(`the pass returned neither ${String(expected.description)} nor a wait`);
}
