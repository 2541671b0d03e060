/** Errors that a pass is expected to end with. */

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
} as const;

/** The class of a failed host call. After `unknown-outcome` the call may have taken effect. */
export type Code = keyof typeof REASONS;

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
  /** One word in CamelCase. If the API server refused, its own, such as `AlreadyExists`. */
  readonly reason: string;
  readonly retry: boolean;
  readonly status?: number;
  /** Set if a host call failed. */
  readonly code?: Code;

  constructor(reason: string, message: string, options: FailureOptions = {}) {
    super(message, options);
    this.reason = reason;
    this.retry = options.retry ?? true;
    this.status = options.status;
  }
}

/** The failure of a host call. A code from a later host counts as `unknown-outcome`. */
export function hostFailure(
  code: string,
  message: string,
  answer: { status?: number; reason?: string } = {},
): Failure {
  const known = Object.hasOwn(REASONS, code) ? (code as Code) : "unknown-outcome";
  const reason = known === "api" && answer.reason ? answer.reason : REASONS[known];
  return Object.assign(new Failure(reason, message, { status: answer.status }), { code: known });
}
