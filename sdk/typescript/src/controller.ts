/** The general layer: a controller for any kind. */

import type { Crd, Role } from "./crd.ts";
import { Failure } from "./failure.ts";
import { host } from "./host.ts";
import { stringify } from "./json.ts";
import { qualifiedName, resourceOf, type Kind } from "./kube/kind.ts";
import { editsOf, markSent, readObject, refresh } from "./kube/object.ts";
import type { KubeObject } from "./kube/types.ts";
import { done, expectEnd, gone } from "./progress.ts";
import type { Done, Gone, Progress, Wait } from "./progress.ts";

/** How the host is to run a controller. */
export interface ControllerOptions {
  /**
   * Stored before the first pass, and released when a delete pass returns `gone`. `true` stands
   * for `<kind in lower case>.<group>`.
   */
  finalizer?: string | boolean;
  /** The versions that the controller understands, instead of its kind's alone. */
  versions?: string[];
  /** What a live subject waits for: by default all three for a machine, else nothing. */
  gates?: ("cluster" | "cluster-infrastructure" | "bootstrap-data")[];
  /** How many passes may run at once; 10 by default. */
  concurrency?: number;
  /**
   * Has the host compare provider IDs only within a namespace, so that no tenant can make another's
   * machine a copy by writing its ID. It is for a plugin that never takes an ID alone for proof.
   */
  providerIdsPerNamespace?: boolean;
  /** The condition types for which the plugin's value wins over another writer's. */
  conditions?: string[];
  /**
   * Whether the host writes `Ready`, `Paused` and `observedGeneration`, as it does by default for
   * the infrastructure roles. If not, waits and failures show as events.
   */
  reportsReady?: boolean;
  /** The source of its events, instead of `capwasm-<plugin>`. */
  eventSource?: string;
}

/**
 * The object that a pass is about. Edit its fields, labels, annotations and owner references in
 * place. Conditions and the results of the Cluster API contract are set through `pass`.
 */
export type Subject<T> = KubeObject<T> & {
  /**
   * Writes the changes so far, as one does before a side effect that must not be forgotten. The
   * subject then holds what is stored.
   */
  save: () => void;
};

/** A subject's edits are written when the pass returns or throws a `Failure`. */
export interface Reconciler<T> extends ControllerOptions {
  /** The part of the Cluster API contract that the host applies; none by default. */
  role?: Role;
  /** Promises to change nothing on the subject, and so needs no permission to patch it. */
  readOnly?: boolean;
  /** Runs for a live subject, once its gates are open and its finalizer is stored. */
  reconcile(subject: Subject<T>): Progress<Done>;
  /** Runs while the subject is being deleted, when its Machine and Cluster may be gone. */
  delete?(subject: Subject<T>): Progress<Gone>;
  /** Runs while the subject or its Cluster is paused. */
  paused?(subject: Subject<T>): Progress<Done>;
}

export const internals = Symbol("internals");

/** Something for a plugin's `controllers`. It is opaque. */
export interface Controller {
  readonly [internals]: {
    description: ControllerDescription;
    /** Resolves to undefined when nothing is left to do. */
    run: () => Promise<Wait | undefined>;
    /** What a provider brings along. */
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
  const customary = finalizer ? qualifiedName(kind).toLowerCase() : undefined;
  return {
    group: kind.group,
    kind: kind.kind,
    resource: resourceOf(kind),
    versions: options.versions ?? (kind.version ? [kind.version] : []),
    role: options.role ?? "plain",
    finalizer: typeof finalizer === "string" ? finalizer : customary,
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

/** A controller for a kind. It may get, list and patch that kind without asking. */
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

/** A refusal of the edits does not hide the failure that came before it. */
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
