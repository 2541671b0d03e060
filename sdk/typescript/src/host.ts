/**
 * The host's functions, as `wit/` documents them, with plain data in place of resources. A call
 * that fails throws a `Failure` or a `Wait`. `wasm/imports.ts` and the fake host implement it.
 */

export type Phase = "normal" | "delete" | "paused";
/** The severity of a log line. */
export type Level = "debug" | "info" | "warn" | "error";
/** The type of a Kubernetes event. */
export type EventType = "normal" | "warning";
export type Operator = "in" | "not-in" | "exists" | "does-not-exist";

export interface Filter {
  key: string;
  operator: Operator;
  values: string[];
}

export interface Query {
  group: string;
  kind: string;
  /** The plural, which only the fake host needs. */
  resource: string;
  version?: string;
  namespace?: string;
  allNamespaces?: boolean;
  name?: string;
  workload?: boolean;
  live?: boolean;
  onlyShared?: boolean;
  labelFilters?: Filter[];
  /** The field filters, whose keys are field paths and whose values are JSON. */
  fieldFilters?: Filter[];
  fields?: string[];
  limit?: number;
  cursor?: string;
  subresource?: string;
  uid?: string;
  resourceVersion?: string;
}

/** How a request verifies its server, and how it identifies itself. */
export interface TlsOptions {
  /** PEM certificates to trust as well as the system's. */
  trustedCa?: string;
  /** Makes `trustedCa` take the place of the system's certificates. */
  onlyCa?: boolean;
  /** Accepts any certificate, which needs the grant `insecureTls`. */
  skipTlsVerification?: boolean;
  /**
   * Is presented to a server that asks for a certificate. Both parts are PEM: the certificate with
   * any intermediates after it, and its key, not encrypted.
   */
  clientCertificate?: { chain: string; key: string };
  /**
   * Is sent in the TLS handshake and verified, in place of the URL's host. The grant `http` must
   * also cover `https://NAME:PORT`, where the port is the URL's.
   */
  serverName?: string;
  /**
   * The only certificate to accept, whatever its issuer, names and dates. It is PEM or a SHA-256
   * fingerprint, and cannot be combined with `trustedCa` or `skipTlsVerification`.
   */
  pinnedCertificate?: string;
}

export interface HttpRequest {
  method: string;
  url: string;
  headers: [string, string][];
  body: Uint8Array;
  timeoutMs?: bigint;
  tls: TlsOptions;
}

export interface HttpResponse {
  status: number;
  reasonPhrase: string;
  headers: [string, string][];
  body: Uint8Array;
}

/**
 * The ownership mark of a subject. A plugin puts it on every backend resource that it creates, in
 * the creating request itself if the backend allows that. The mark stays the same after
 * `clusterctl move` and after a restore.
 */
export interface Mark {
  /** The mark in the form `NAMESPACE/NAME/RANDOM`, for a tag, a label or a description. */
  readonly text: string;
  /**
   * The mark as a name that any backend accepts. It has at most 63 lower-case letters, digits and
   * hyphens, and starts with a letter.
   */
  readonly name: string;
}

/** A user of the management cluster, such as an agent on a machine, and what it may read. */
export interface Reader {
  user: string;
  /** Whether the user may get, list and watch the subject, by its name. */
  subject?: boolean;
  /**
   * Up to 16 Secrets in the subject's namespace that the user may get. The plugin must be allowed
   * to get them itself.
   */
  secrets?: string[];
}

export interface PassCalls {
  currentPhase: () => Phase;
  subject: () => string;
  settings: () => string;
  lane: () => number;
  cluster: (fields: string[]) => string | undefined;
  machine: (fields: string[]) => string | undefined;
  bootstrapData: () => { data: Uint8Array<ArrayBuffer>; format?: string } | undefined;
  mark: () => Mark;
  checkOwner: (what: string, mark: string | undefined, providerId: string | undefined) => void;
  setBackend: (id: string) => void;
  checkBackend: (id: string) => boolean;
  reportBackendUnavailable: () => void;
  setReader: (reader: Required<Reader> | undefined) => void;
  stageEdit: (before: string, after: string) => void;
  state: () => string;
  setState: (state: string) => void;
  claimAddress: (request: string) => string | undefined;
  setNodeProviderId: (node: string, id: string) => void;
  save: () => void;
  setCondition: (condition: {
    type: string;
    status: string;
    reason: string;
    message: string;
    severity?: string;
  }) => void;
  removeCondition: (type: string) => void;
  setProvisioned: () => void;
  setProviderId: (id: string) => void;
  setAddresses: (addresses: { type: string; address: string }[]) => void;
  setFailureDomain: (name: string) => void;
  setControlPlaneEndpoint: (host: string, port: number) => void;
  setFailureDomains: (
    domains: { name: string; controlPlane: boolean; attributes: [string, string][] }[],
  ) => void;
  setTerminalFailure: (reason: string, message: string) => void;
  blockMove: (blocked: boolean) => void;
  requeueAfter: (delayMs: bigint) => void;
}

export interface KubeCalls<Q = Query> {
  get: (query: Q) => string | undefined;
  list: (query: Q) => { items: string[]; cursor?: string };
  create: (query: Q, object: string) => string;
  patch: (query: Q, patch: string) => string;
  delete: (query: Q) => boolean;
}

export interface UpdateCall<Q = Query> {
  update: (query: Q, stored: string, before: string, after: string) => string;
}

export interface OperationCalls {
  last: () => string | undefined;
  check: (name: string) => void;
  begin: (name: string, repeatable: boolean, data: string | undefined) => void;
  accept: (job: string | undefined, data: string | undefined) => void;
  abort: (refused: boolean | undefined) => void;
  report: (state: string, reason: string, message: string) => void;
  restore: (operation: string | undefined) => void;
}

export interface SharedCalls {
  lock: (key: string) => void;
  tryLock: (key: string) => boolean;
  unlock: (key: string) => void;
  get: (key: string, member: string | undefined) => string | undefined;
  put: (key: string, value: string, lifetimeMs: bigint) => void;
  fail: (key: string, reason: string, message: string, lifetimeMs: bigint) => void;
}

export interface RuntimeCalls<Q = Query> {
  log: (level: Level, message: string) => void;
  event: (type: EventType, reason: string, message: string) => void;
  eventOn: (object: Q, type: EventType, reason: string, message: string) => void;
  now: () => bigint;
  random: (length: number) => Uint8Array<ArrayBuffer>;
  memoGet: (key: string) => Uint8Array<ArrayBuffer> | undefined;
  memoSet: (key: string, value: Uint8Array, lifetimeMs: bigint) => void;
  memoAdd: (key: string, value: Uint8Array, lifetimeMs: bigint) => boolean;
}

export interface Host extends PassCalls, KubeCalls, UpdateCall, RuntimeCalls {
  operation: OperationCalls;
  shared: SharedCalls;
  send: (request: HttpRequest) => HttpResponse | Promise<HttpResponse>;
}

let locate: () => Host | undefined = () => undefined;

/** Sets the function that finds the host of the running pass. */
export function locateHostWith(locator: () => Host | undefined): void {
  locate = locator;
}

export function host(): Host {
  const found = locate();
  if (!found) {
    throw new Error("the host can be called only during a pass, not while the plugin is defined");
  }
  return found;
}

/** Converts a duration to whole milliseconds for the host. A negative duration counts as zero. */
export function millis(duration: number): bigint {
  if (!Number.isFinite(duration)) throw new RangeError(`${duration} is no number of milliseconds`);
  return BigInt(Math.min(Math.max(Math.ceil(duration), 0), Number.MAX_SAFE_INTEGER));
}

/** Checks an unsigned argument, which the generated bindings would silently wrap around. */
export function unsigned(what: string, value: number, bits: 16 | 32): number {
  if (Number.isInteger(value) && value >= 0 && value < 2 ** bits) return value;
  throw new RangeError(`${what} must be an integer from 0 to ${2 ** bits - 1}, not ${value}`);
}
