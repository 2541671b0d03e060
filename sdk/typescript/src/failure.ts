/** The error type of passes and host calls. */

import { Wait } from "./progress.ts";

const REASONS = {
  "not-granted": "NotGranted",
  protected: "Protected",
  "missing-rbac": "MissingRBAC",
  api: "APIError",
  "unknown-kind": "UnknownKind",
  invalid: "InvalidCall",
  "too-large": "TooLarge",
  "not-sent": "Unreachable",
  "unknown-outcome": "UnknownOutcome",
  "not-owner": "NotOwner",
  "wrong-backend": "WrongBackend",
  failed: "Failed",
} as const;

/**
 * The class of a failed host call. After `unknown-outcome` the call may have taken effect. `failed`
 * repeats the failure of an earlier job or shared fetch.
 */
export type Code = keyof typeof REASONS;

/** The options of a {@link Failure}. */
export interface FailureOptions extends ErrorOptions {
  /**
   * Whether the host tries again with backoff, as it does by default. A change in what the pass
   * read starts the next one either way.
   */
  retry?: boolean;
  /** The HTTP status with which a server answered. */
  status?: number;
}

/**
 * Why a pass or a call failed. Thrown from a pass, it shows on the subject with its reason and
 * message, and the pass's edits are written. Any other exception is a bug, and discards them.
 */
export class Failure extends Error {
  override readonly name = "Failure";
  /**
   * The reason, as one word in CamelCase. If the API server refused a call, this is the reason that
   * it gave, such as `AlreadyExists`.
   */
  readonly reason: string;
  readonly retry: boolean;
  readonly status?: number;
  /** The class of the failure, if it came from a host call. */
  readonly code?: Code;

  constructor(reason: string, message: string, options: FailureOptions = {}) {
    super(message, options);
    this.reason = reason;
    this.retry = options.retry ?? true;
    this.status = options.status;
  }
}

/** What the API server or an earlier attempt has said. */
interface Answer {
  status?: number;
  reason?: string;
}

/** Returns what a host call throws for an error of the interface. */
export function hostError(code: string, message: string, answer: Answer): Failure | Wait {
  if (code === "pending") return new Wait(answer.reason ?? "Waiting", message);
  return hostFailure(code, message, answer);
}

/**
 * Creates the failure of a host call. An unknown code from a newer host counts as
 * `unknown-outcome`.
 */
export function hostFailure(code: string, message: string, answer: Answer = {}): Failure {
  const known = Object.hasOwn(REASONS, code) ? (code as Code) : "unknown-outcome";
  const given = known === "api" || known === "failed" ? answer.reason : undefined;
  const options = { status: answer.status, retry: known !== "failed" };
  return Object.assign(new Failure(given || REASONS[known], message, options), { code: known });
}
