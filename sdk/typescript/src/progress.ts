/** The results with which a pass ends, unless it fails. */

/** The compiler would widen a symbol that is the only result of an async function. */
enum End {
  Done = "done",
  Gone = "gone",
}

/** The result of a pass that has nothing left to do. */
export const done: Done = End.Done;
export type Done = End.Done;

/** The result of a finished deletion. Returning it makes the host remove the finalizer. */
export const gone: Gone = End.Gone;
export type Gone = End.Gone;

/**
 * The result of a pass that waits for something that is in progress or missing. Create one with
 * {@link wait} or {@link poll}, and return it or throw it. The SDK throws one when a job, a lock, an
 * address or a Node is not there yet, so a `catch` should throw again what it does not know.
 */
export class Wait extends Error {
  /** Stops the compiler from accepting a plain object with the same fields as a wait. */
  declare private readonly brand: never;
  override readonly name = "Wait";

  constructor(
    readonly reason: string,
    message: string,
    readonly delayMs?: number,
  ) {
    super(message);
  }
}

/** What a pass returns, at once or from an async function: its result, or a wait. */
export type Progress<T> = T | Wait | Promise<T | Wait>;

/**
 * Ends the pass as waiting, until something that it read changes. `reason` is one word in
 * CamelCase, and shows on the subject with `message`.
 */
export function wait(reason: string, message = ""): Wait {
  return new Wait(reason, message);
}

/**
 * Ends the pass as waiting, and asks for another pass after a delay. Use it for systems that the
 * host cannot watch. As with {@link wait}, a change in what the pass read also triggers a pass.
 */
export function poll(reason: string, delayMs: number, message = ""): Wait {
  return new Wait(reason, message, delayMs);
}

/**
 * Throws unless the result is `expected` or a wait, so that a forgotten `return` cannot remove the
 * finalizer.
 */
export function expectEnd(result: unknown, expected: Done | Gone): Wait | undefined {
  if (result instanceof Wait) return result;
  if (result === expected) return undefined;
  throw new TypeError(`the pass returned neither ${expected} nor a wait`);
}
