/** The function `controller`, which reconciles objects of any kind. */

import type { Crd, Role } from "./crd.ts";
import { Failure } from "./failure.ts";
import { host } from "./host.ts";
import { stringify } from "./json.ts";
import { qualifiedName, resourceOf, type Kind } from "./kube/kind.ts";
import { editsOf, markSent, readObject, refresh } from "./kube/object.ts";
import type { KubeObject } from "./kube/types.ts";
import { done, expectEnd, gone } from "./progress.ts";
import type { Done, Gone, Progress, Wait } from "./progress.ts";

/** The options that tell the host how to run a controller. */
export interface ControllerOptions {
  /**
   * The finalizer, which the host adds before the first pass and removes when a delete pass returns
   * `gone`. `true` means `<kind in lower case>.<group>`.
   */
  finalizer?: string | boolean;
  /** The API versions that the controller understands. The default is the version of its kind. */
  versions?: string[];
  /**
   * The preconditions of a normal pass. By default, a machine waits for all three gates and other
   * kinds wait for none.
   */
  gates?: ("cluster" | "cluster-infrastructure" | "bootstrap-data")[];
  /** How many passes may run at once. The default is 10. */
  concurrency?: number;
  /**
   * Makes the host compare provider IDs only within a namespace. A tenant then cannot get another
   * tenant's machine treated as a copy by writing its ID. Use it only if the plugin never adopts or
   * destroys a resource because of its provider ID alone.
   */
  providerIdsPerNamespace?: boolean;
  /** The condition types for which the plugin's value overrides that of another writer. */
  conditions?: string[];
  /**
   * Whether the host writes `Ready`, `Paused` and `observedGeneration`, as it does by default for
   * the infrastructure roles. If not, waits and failures show as events.
   */
  reportsReady?: boolean;
  /** The source of the controller's events. The default is `capwasm-<plugin>`. */
  eventSource?: string;
}

/**
 * The object that a pass reconciles. Edit its fields, labels, annotations and owner references in
 * place. Conditions and the results of the Cluster API contract are set through `pass`.
 */
export type Subject<T> = KubeObject<T> & {
  /**
   * Writes the subject's changes so far to the API server. Call it before a side effect that the
   * next pass must know about, even after a crash. Afterwards the subject holds the stored object.
   */
  save: () => void;
};

/**
 * The methods and options of a controller. The subject's edits are written when a method returns or
 * throws a `Failure`.
 */
export interface Reconciler<T> extends ControllerOptions {
  /** The part of the Cluster API contract that the host applies. By default it applies none. */
  role?: Role;
  /**
   * Declares that the controller never changes its subject, so that it needs no permission to patch
   * its kind.
   */
  readOnly?: boolean;
  /**
   * Reconciles a subject that is not being deleted. The host calls it only after the controller's
   * gates are met and its finalizer is stored.
   */
  reconcile(subject: Subject<T>): Progress<Done>;
  /**
   * Cleans up after a subject that is being deleted. Its Machine and Cluster may already be gone.
   * The host removes the finalizer when this returns `gone`.
   */
  delete?(subject: Subject<T>): Progress<Gone>;
  /** Runs while the subject or its Cluster is paused. */
  paused?(subject: Subject<T>): Progress<Done>;
}

export const internals = Symbol("internals");

/** An opaque entry of a plugin's `controllers`. */
export interface Controller {
  readonly [internals]: {
    description: ControllerDescription;
    /** Resolves to undefined when nothing is left to do. */
    run: () => Promise<Wait | undefined>;
    /** The CRD of a provider. */
    crd?: Crd;
    needsBootstrapData?: boolean;
  };
}

export type ControllerDescription = ReturnType<typeof describeController>;

export function describeController(
  kind: Kind<unknown>,
  options: ControllerOptions & { role?: Role; readOnly?: boolean },
  whilePaused = false,
) {
  const { finalizer = false, gates, concurrency, conditions, reportsReady, eventSource } = options;
  const defaultFinalizer = finalizer ? qualifiedName(kind).toLowerCase() : undefined;
  return {
    group: kind.group,
    kind: kind.kind,
    resource: resourceOf(kind),
    versions: options.versions ?? (kind.version ? [kind.version] : []),
    role: options.role ?? "plain",
    finalizer: typeof finalizer === "string" ? finalizer : defaultFinalizer,
    gates,
    concurrency,
    whilePaused,
    readOnly: options.readOnly,
    providerIdsPerNamespace: options.providerIdsPerNamespace,
    conditions,
    reportsReady,
    eventSource,
  };
}

/**
 * Creates a controller for a kind. It may get, list and patch that kind without declaring a
 * permission.
 */
export function controller<T>(kind: Kind<T>, reconciler: Reconciler<T>): Controller {
  const description = describeController(kind, reconciler, reconciler.paused !== undefined);
  return { [internals]: { description, run: () => run(kind, reconciler) } };
}

async function run<T>(kind: Kind<T>, reconciler: Reconciler<T>): Promise<Wait | undefined> {
  const subject = readObject(host().subject(), kind.schema);
  const save = () => {
    stage(subject);
    host().save();
    refresh(subject, host().subject());
  };
  Object.defineProperty(subject, "save", { value: save });

  let result;
  try {
    result = await dispatch(subject as Subject<T>, reconciler);
  } catch (error) {
    if (error instanceof Failure) stageAtEnd(subject, error);
    throw error;
  }
  stageAtEnd(subject);
  return result;
}

async function dispatch<T>(subject: Subject<T>, on: Reconciler<T>): Promise<Wait | undefined> {
  switch (host().currentPhase()) {
    case "normal":
      return expectEnd(await on.reconcile(subject), done);
    case "delete":
      return on.delete && expectEnd(await on.delete(subject), gone);
    case "paused":
      return on.paused && expectEnd(await on.paused(subject), done);
  }
}

function stage(subject: object): void {
  const edits = editsOf(subject);
  if (!edits) return;
  host().stage(stringify(edits));
  markSent(subject, edits);
}

/** Stages the edits at the end of a pass. If that fails, the error includes any earlier failure. */
function stageAtEnd(subject: object, earlier?: Failure): void {
  try {
    stage(subject);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const first = earlier ? `${earlier.message}; then ` : "";
    const message = `${first}cannot record the changes: ${error.message}`;
    throw new Failure((earlier ?? error).reason, message, { cause: error });
  }
}
