/**
 * Changes in the backend that outlast a pass or a crash.
 *
 * A subject has one operation at a time. The host stores it before the request is sent, remembers
 * its job, and keeps the plugin from repeating a request that may yet take effect. A pass first
 * follows the last job, then looks at the backend, and starts whatever is still missing.
 *
 * The plugin's option `operations` sets how often a job is polled, and the *hold*: how long an
 * operation that failed or got no answer is not started again.
 */

import { Failure } from "./failure.ts";
import { host, millis, type Host } from "./host.ts";
import { parse, stringify } from "./json.ts";
import { Wait } from "./progress.ts";
import { stageEdits } from "./subject.ts";

/**
 * What the backend says of a job. With `unknown` the backend does not know the job, so the operation
 * counts as unanswered. A `Failure` says that the job has failed, and starting its operation again
 * throws that failure during the hold.
 */
export type Job = "running" | "succeeded" | "unknown" | Failure;

/** The record of a subject's last operation. Whoever can edit the subject can forge it. */
export interface Operation {
  /** What the operation does, as in `create the VM`. */
  name: string;
  /**
   * How far it has got. An `unanswered` request may have been sent, and may yet take effect. The
   * host forgets a success at the end of the pass that learns of it.
   */
  state: "unanswered" | "running" | "succeeded" | "failed";
  /** The ID of its job in the backend. */
  job?: string;
  /** The plugin's own note, such as the ID of what it creates. */
  data?: string;
  /** Whether sending it twice does no harm. */
  repeatable: boolean;
  /** Whether it failed or got no answer, and its hold is over. */
  expired: boolean;
  /** When it began, in milliseconds since the Unix epoch. */
  startedMs: number;
  /** The failure of its job, if that has failed. */
  failure?: Failure;
}

/** The options of {@link start} and {@link send}. */
export interface Options {
  /**
   * Declares that sending the request twice does no harm, as with most deletions. The host then
   * does not save the subject first, and does not hold it back after an unknown outcome.
   */
  repeatable?: boolean;
  /** Up to 4 KiB to store with the operation, for later passes. It must not be secret. */
  data?: string;
  /**
   * Says which errors prove that the request changed nothing, so that it needs no hold. By default
   * those are a request that was not sent, and a 4xx status other than 408.
   */
  refusedIf?: (error: unknown) => boolean;
}

/** The backend's answer to the request of {@link send}. */
export interface Accepted {
  /** The ID of the job. Without one, the operation has already succeeded. */
  job?: string;
  /** A note that replaces the option `data`. */
  data?: string;
}

/** Returns the subject's last operation, however old, without asking the backend. */
export function last(): Operation | undefined {
  const text = host().operation.last();
  if (text === undefined) return undefined;
  const { reason, message, ...operation } = parse(text) as Operation & Partial<Cause>;
  if (operation.state !== "failed") return operation;
  const explanation = `cannot ${operation.name}: ${message ?? "its job has failed"}`;
  return { ...operation, failure: new Failure(reason ?? "JobFailed", explanation) };
}

type Cause = Pick<Failure, "reason" | "message">;

/**
 * Throws a `Wait` while the last operation's job is running, and then returns that operation. `ask`
 * is called with the job's ID, and only if there is a running job. Call this in every pass before
 * you look at the backend, in a deletion too.
 */
export async function follow(
  ask: (job: string) => Job | Promise<Job>,
): Promise<Operation | undefined> {
  const operation = last();
  if (operation?.state !== "running" || operation.job === undefined) return operation;
  const job = await ask(operation.job);
  if (job instanceof Failure) host().operation.report("failed", job.reason, job.message);
  else host().operation.report(job === "unknown" ? "unanswered" : job, "", "");
  return last();
}

/**
 * Starts a job, and ends the pass by throwing a `Wait`. `request` asks the backend for the job, and
 * returns its ID. The rest is as in {@link send}.
 */
export async function start(
  name: string,
  request: () => string | Promise<string>,
  options: Options = {},
): Promise<never> {
  const submit = async () => {
    const job: unknown = await request();
    // Without this check, a missing ID would record the operation as a success.
    if (typeof job === "string") return { job };
    throw new TypeError(`the request to ${name} returned no ID of a job`);
  };
  await send(name, submit, options);
  throw new Error("the host did not wait for the job");
}

/** The passes that are between the beginning of an operation and the backend's answer. */
const sending = new WeakSet<Host>();

/**
 * Stores an operation with the subject's changes so far, calls `request`, and throws a `Wait` if
 * that returns a job. `name` says what the operation does, as in `create the VM`. It shows on the
 * subject, and tells a retry from a different operation.
 *
 * `request` is not called while another job is running, or during the hold after an operation of
 * the same name failed or got no answer. Otherwise this replaces the last operation.
 */
export async function send(
  name: string,
  request: () => Accepted | Promise<Accepted>,
  { repeatable = false, data, refusedIf }: Options = {},
): Promise<void> {
  const pass = host();
  if (sending.has(pass)) {
    throw new TypeError(`cannot ${name} during another operation; await that one first`);
  }
  stageEdits();
  pass.operation.begin(name, repeatable, data);
  sending.add(pass);
  let accepted;
  try {
    accepted = await request();
  } catch (error) {
    pass.operation.abort(error instanceof Wait ? undefined : refusedIf?.(error));
    throw error;
  } finally {
    sending.delete(pass);
  }
  pass.operation.accept(accepted.job, accepted.data);
}

/** Throws what starting an operation of this name would. Call it before costly preparations. */
export function check(name: string): void {
  host().operation.check(name);
}

/** An operation that something else has started. It is running if it has a job. */
export type Started = Pick<Operation, "name" | "startedMs" | "job" | "data"> & {
  repeatable?: boolean;
};

/** Replaces the subject's operation with one that another controller or release has started. */
export function restore({ name, startedMs, job, data, repeatable }: Started): void {
  const state = job === undefined ? "unanswered" : "running";
  const operation = { name, state, startedMs: Number(millis(startedMs)), job, data, repeatable };
  host().operation.restore(stringify(operation));
}

/** Forgets the subject's operation, so that it holds nothing back. */
export function forget(): void {
  host().operation.restore(undefined);
}
