/** The function `controller`, which reconciles objects of any kind. */

import type { Crd, Role } from "./crd.ts";
import { host } from "./host.ts";
import { qualifiedName, resourceOf, type Kind } from "./kube/kind.ts";
import { done, expectEnd, gone } from "./progress.ts";
import type { Done, Gone, Progress, Wait } from "./progress.ts";
import { editSubject, type Subject } from "./subject.ts";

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
 * The methods and options of a controller. The subject's edits are written when a method returns or
 * throws a `Failure` or a `Wait`.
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
  const run = () => dispatch(editSubject(kind.schema), reconciler);
  return { [internals]: { description, run } };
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
