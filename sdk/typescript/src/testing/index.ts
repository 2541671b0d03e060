/**
 * A fake host, for native tests of a plugin's logic.
 *
 * It runs passes against two in-memory clusters, and refuses any call that the plugin has not
 * declared a permission for. Like the real host, it manages the finalizer and writes the staged
 * changes. It does not wait for gates, write `Ready`, validate schemas, protect Secrets from
 * deletion or detect copied objects, and it stores a mark only when the plugin asks for one.
 * Another namespace's Secret must be shared, and the only sharing selectors that it understands are
 * of the form `key=value`. A test plays the part of IPAM, and a pass never waits its turn for a lock
 * or a shared fetch.
 */

import { AsyncLocalStorage } from "node:async_hooks";

import type { ControllerDescription } from "../controller.ts";
import { locateHostWith, type Host, type Reader } from "../host.ts";
import { fetch } from "../http.ts";
import { stringify } from "../json.ts";
import { qualifiedName } from "../kube/kind.ts";
import { mergePermissions, type Permissions } from "../permissions.ts";
import { describePlugin, runPass, type Outcome, type Plugin } from "../plugin.ts";
import { ownRules } from "./access.ts";
import { FakePass, type Effects, type Server, type HostState } from "./calls.ts";
import { Store, type FakeCluster } from "./cluster.ts";
import { timingOf } from "./operation.ts";

export type { Server } from "./calls.ts";
export type { FakeCluster, Fault, Manifest } from "./cluster.ts";

const running = new AsyncLocalStorage<Host>();
locateHostWith(() => running.getStore());

// During a pass the global `fetch` is the plugin's, so that no test reaches the network by chance.
const nodeFetch = globalThis.fetch;
globalThis.fetch = (...args) => (running.getStore() ? fetch : nodeFetch)(...args);

/** A record of how one pass ended and what it did. */
export interface Report extends Effects {
  outcome: "done" | "wait" | "failure";
  /** The reason of a wait or a failure. */
  reason?: string;
  message?: string;
  /** The delay that a poll asked for. */
  delayMs?: number;
  /** Whether the host would retry a failure with backoff. */
  retry?: boolean;
}

/** A host that runs a plugin's passes natively, against in-memory clusters. */
export class FakeHost {
  readonly #plugin: Plugin;
  readonly #controllers: ControllerDescription[];
  readonly #state: HostState;

  /**
   * Loads the plugin with these settings, and grants its required permissions but not its optional
   * ones.
   */
  constructor(plugin: Plugin, settings: object = {}) {
    const text = stringify(settings);
    const { controllers, permissions, operations } = describePlugin(plugin, text);
    this.#plugin = plugin;
    this.#controllers = controllers;
    this.#state = {
      management: new Store(),
      workload: new Store(),
      settings: text,
      grants: mergePermissions(permissions, { management: controllers.flatMap(ownRules) }),
      server: () => "not-sent",
      timing: timingOf(operations),
      memo: new Map(),
      locks: new Map(),
      fetched: new Map(),
      usedForeignSecrets: new Set(),
      readersByUid: new Map(),
      now: Date.UTC(2026, 0),
    };
  }

  /** The management cluster. */
  get management(): FakeCluster {
    return this.#state.management;
  }

  /** The workload cluster, which all subjects share. */
  get workload(): FakeCluster {
    return this.#state.workload;
  }

  /** Grants further permissions, as an administrator does for HTTP origins. */
  grant(permissions: Permissions): void {
    this.#state.grants = mergePermissions(this.#state.grants, permissions);
  }

  /**
   * Makes `server` answer every granted HTTP request. Without a server, requests fail with
   * `not-sent`.
   */
  serve(server: Server): void {
    this.#state.server = (request, tls) => running.exit(server, request, tls);
  }

  /** Takes or releases a lock, as another pass would. */
  setLocked(key: string, isLocked: boolean): void {
    if (isLocked) this.#state.locks.set(key, this);
    else this.#state.locks.delete(key);
  }

  /**
   * Advances the clock of `runtime.now`, operations, shared fetches and the memo. It starts at the
   * beginning of 2026.
   */
  advance(ms: number): void {
    this.#state.now += Math.round(ms);
  }

  /** Returns the reader that a pass has set for this object, as long as the object exists. */
  reader(kind: string, key: string): Required<Reader> | undefined {
    const uid = this.#state.management.find(kind, key)?.metadata.uid;
    return uid ? this.#state.readersByUid.get(uid) : undefined;
  }

  /**
   * Runs one pass over the object with the key `namespace/name`. It rejects if the real host would
   * run no pass, and if the plugin throws anything other than a `Failure` or a `Wait`.
   */
  async reconcile(kind: string, key: string): Promise<Report> {
    const controller = this.#controllers.find((candidate) => candidate.kind === kind);
    if (!controller) throw new Error(`the plugin has no controller for ${kind}`);
    const pass = new FakePass(this.#state, controller, key);
    const { phase } = pass;
    const { finalizer, whilePaused } = controller;
    if (phase === "paused" && !whilePaused) throw new Error(`${kind} ${key} is paused`);

    const held = () => this.management.get(kind, key).metadata.finalizers ?? [];
    const hold = (finalizers: string[]) => {
      this.management.patch(kind, key, { metadata: { finalizers } });
    };
    if (finalizer && !held().includes(finalizer)) {
      if (phase === "delete") throw new Error(`${kind} ${key} lacks the finalizer ${finalizer}`);
      if (phase === "normal") hold([...held(), finalizer]);
    }

    const name = qualifiedName(controller);
    const outcome = await pass.run(() => running.run(pass.host, runPass, this.#plugin, name));
    if (finalizer && phase === "delete" && outcome.tag === "done") {
      hold(held().filter((other) => other !== finalizer));
    }
    return { ...summarise(outcome), ...pass.effects };
  }
}

function summarise(outcome: Outcome): Omit<Report, keyof Effects> {
  if (outcome.tag === "done") return { outcome: "done" };
  if (outcome.tag === "failure") return { outcome: "failure", ...outcome.val };
  const { delayMs, ...cause } = outcome.val;
  return { outcome: "wait", ...cause, ...(delayMs !== undefined && { delayMs: Number(delayMs) }) };
}
