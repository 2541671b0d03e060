/** The fake host's record of the subject's operation, and its rules for what may follow it. */

import { decode } from "../decode.ts";
import type { OperationCalls } from "../host.ts";
import { parse, stringify } from "../json.ts";
import type { OperationTiming, Outcome } from "../plugin.ts";
import type { Shape } from "../schema.ts";
import { checkSize, invalid, stopped, type PassContext, type Stop } from "./context.ts";

const OPERATION = "capwasm.cluster.x-k8s.io/operation";
const DAY_MS = 86_400_000;
const STATES = ["unanswered", "running", "succeeded", "failed"] as const;

/** The content of the annotation. */
interface Stored {
  name: string;
  state: (typeof STATES)[number];
  startedMs: number;
  repeatable?: boolean;
  job?: string;
  data?: string;
  reason?: string;
  message?: string;
  failedMs?: number;
}

const STORED: Shape = {
  type: "object",
  required: ["name", "state", "startedMs"],
  properties: {
    name: { type: "string" },
    state: { enum: [...STATES] },
    startedMs: { type: "integer" },
  },
};

export type Timing = Required<OperationTiming>;

/** Fills in the defaults, and refuses what the real host would not load. */
export function timingOf({ pollMs = 10_000, holdMs = 120_000 }: OperationTiming = {}): Timing {
  const isWithin = (ms: number, least: number) =>
    Number.isInteger(ms) && ms >= least && ms <= DAY_MS;
  if (isWithin(pollMs, 10) && isWithin(holdMs, 0)) return { pollMs, holdMs };
  throw new RangeError(
    "operations.pollMs must be from 10 ms to a day, and operations.holdMs up to a day",
  );
}

/** What one pass does with its subject's operation. */
export class FakeOperation {
  /** This is set from `begin` until `accept` or `abort`. */
  #begun?: { operation: Stored; mayHaveActed: boolean; wasLastServed: boolean };
  #hasSeenSuccess = false;
  #wasUsed = false;

  constructor(
    private readonly context: PassContext,
    private readonly timing: Timing,
  ) {}

  readonly calls: OperationCalls = {
    last: () => {
      const operation = this.#read();
      if (!operation) return undefined;
      const { state, repeatable = false } = operation;
      this.#hasSeenSuccess ||= state === "succeeded";
      const expired = (state === "unanswered" || state === "failed") && !this.#stopOf(operation);
      return stringify({ ...operation, repeatable, expired });
    },

    check: (name) => {
      const last = this.#read();
      const isInTheWay = last && (last.state === "running" || last.name === name);
      const stop = isInTheWay && this.#stopOf(last);
      if (stop) throw stopped(this.context, stop);
    },

    begin: (name, repeatable, data) => {
      this.calls.check(name);
      const startedMs = this.context.now();
      const flag = repeatable ? { repeatable } : {};
      const operation = checked({ name, state: "unanswered", startedMs, ...flag, data });
      this.#write(repeatable ? undefined : operation);
      if (!repeatable) this.context.save();
      this.#begun = { operation, mayHaveActed: false, wasLastServed: false };
      this.#hasSeenSuccess = false;
    },

    accept: (job, data) => {
      const { operation } = this.#takeBegun();
      const state = job === undefined ? "succeeded" : "running";
      this.#writeAndWait(checked({ ...operation, state, job, data: data ?? operation.data }));
    },

    abort: (refused) => {
      const { mayHaveActed, wasLastServed } = this.#takeBegun();
      const kept = (refused ?? !(mayHaveActed || wasLastServed)) ? undefined : this.#read();
      this.#write(kept && { ...kept, failedMs: this.context.now() });
    },

    report: (given, reason, message) => {
      const operation = this.#read();
      if (operation?.state !== "running") throw invalid("no job is running");
      const state = STATES.find((known) => known === given);
      if (!state) throw invalid(`the state of the job must be one of: ${STATES.join(", ")}`);
      const failure = state === "failed" && {
        failedMs: this.context.now(),
        reason: reason || undefined,
        message: message || undefined,
      };
      this.#writeAndWait({ ...operation, state, ...failure });
    },

    restore: (text) => {
      this.#wasUsed = true;
      this.#write(
        text === undefined ? undefined : checked(parsed(text, "the operation is invalid")),
      );
      this.#hasSeenSuccess = false;
    },
  };

  /** Takes note of an HTTP request that was sent, and of its status if it was answered. */
  noteRequest(isReadOnly: boolean, status = 0): void {
    if (!this.#begun) return;
    const isRefused = status >= 400 && status < 500 && status !== 408;
    const isServed = status > 0 && status < 400;
    this.#begun.wasLastServed = isServed;
    this.#begun.mayHaveActed ||= !(isRefused || (isReadOnly && isServed));
  }

  /** Forgets or waits for the operation after the plugin has returned, and returns the outcome. */
  finish(outcome: Outcome, isDeleting: boolean, hasFinalizer: boolean): Outcome {
    // Another controller of the same kind must leave the operation to the one with the finalizer.
    const operation = this.#wasUsed || hasFinalizer ? this.#readIfIntact() : undefined;
    if (!operation) return outcome;
    const isDone = outcome.tag === "done";
    const { state, repeatable } = operation;
    const isOpen = state === "running" || state === "unanswered";
    const isUnfinished = isDeleting
      ? isOpen && !repeatable && this.#holdLeft(operation) > 0
      : state === "running";
    const stop = isDone && isUnfinished && this.#stopOf(operation);
    if (stop) {
      const { reason, message, delayMs = 0 } = stop;
      if (isDeleting) return { tag: "wait", val: { reason, message, delayMs: BigInt(delayMs) } };
      this.context.requeueAfter(delayMs);
    } else if (isDone || (this.#hasSeenSuccess && state === "succeeded")) {
      this.#write(undefined);
    }
    return outcome;
  }

  /** A time in the future counts like one in the past, so that a wrong clock holds nothing long. */
  #holdLeft({ startedMs, failedMs = startedMs }: Stored): number {
    return Math.max(this.timing.holdMs - Math.abs(this.context.now() - failedMs), 0);
  }

  /** Returns why the operation cannot be begun again yet. */
  #stopOf(operation: Stored): Stop | undefined {
    const { name, state, repeatable, startedMs } = operation;
    const { pollMs } = this.timing;
    const age = Math.abs(this.context.now() - startedMs);
    const poll = Math.min(Math.max(age, Math.floor(pollMs / 10)), pollMs);
    const hold = this.#holdLeft(operation);
    if (state === "running") {
      const message = `the job to ${name} is running`;
      return { code: "pending", reason: "WaitingForJob", message, delayMs: poll };
    }
    if (state === "unanswered" && !repeatable && hold) {
      const message = `the request to ${name} got no answer, and may yet take effect`;
      return { code: "pending", reason: "UnknownOutcome", message, delayMs: Math.min(poll, hold) };
    }
    if (state === "failed" && hold) {
      const { reason = "JobFailed", message: cause } = operation;
      const message = cause ? `cannot ${name}: ${cause}` : `the job to ${name} has failed`;
      return { code: "failed", reason, message, delayMs: hold };
    }
    return undefined;
  }

  #takeBegun() {
    const begun = this.#begun;
    if (!begun) throw invalid("this pass has not begun an operation");
    this.#begun = undefined;
    return begun;
  }

  #read(): Stored | undefined {
    this.#wasUsed = true;
    const text = this.context.staged().metadata.annotations?.[OPERATION];
    return text === undefined ? undefined : parsed(text, `the annotation ${OPERATION} is damaged`);
  }

  #readIfIntact(): Stored | undefined {
    try {
      return this.#read();
    } catch {
      return undefined;
    }
  }

  #write(operation: Stored | undefined): void {
    this.context.annotate(OPERATION, operation && stringify(operation));
  }

  #writeAndWait(operation: Stored): void {
    this.#write(operation);
    const stop = operation.state === "running" && this.#stopOf(operation);
    if (stop) throw stopped(this.context, stop);
  }
}

function parsed(text: string, problem: string): Stored {
  try {
    return decode(parse(text), STORED) as Stored;
  } catch (error) {
    throw invalid(`${problem}: ${(error as Error).message}`);
  }
}

function checked(operation: Stored): Stored {
  const { name, state, job, data } = operation;
  if (!name || (state === "running" && !job)) {
    throw invalid("an operation needs a name, and a running one the ID of its job");
  }
  checkSize("the name of the operation", name, 256);
  checkSize("the ID of the job", job, 512);
  checkSize("the data of the operation", data, 4096);
  return operation;
}
