/**
 * A fake host, for native tests of a plugin's logic.
 *
 * It runs passes against two clusters in memory, and refuses whatever the plugin has declared no
 * permission for. Like the real host it keeps the finalizer and writes what was staged. It does
 * not wait at gates, write `Ready`, apply a CRD's schema, hold Secrets or look for copies, and it
 * stores a mark only when asked for it. Another namespace's Secret must be shared, and of a
 * selector that shares, it knows only `key=value`.
 */

import { AsyncLocalStorage } from "node:async_hooks";

import type { ControllerDescription } from "../controller.ts";
import { locateHostWith, type Host, type Reader } from "../host.ts";
import { fetch } from "../http.ts";
import { stringify } from "../json.ts";
import { qualifiedName } from "../kube/kind.ts";
import { unite, type Permissions } from "../permissions.ts";
import { describePlugin, runPass, type Outcome, type Plugin } from "../plugin.ts";
import { ownRules } from "./access.ts";
import { FakePass, type Effects, type Server, type World } from "./calls.ts";
import { Store, type FakeCluster } from "./cluster.ts";

export type { Server } from "./calls.ts";
export type { FakeCluster, Fault, Manifest } from "./cluster.ts";

const running = new AsyncLocalStorage<Host>();
locateHostWith(() => running.getStore());

// During a pass the global `fetch` is the plugin's, so that no test reaches the network by chance.
const nodeFetch = globalThis.fetch;
globalThis.fetch = (...args) => (running.getStore() ? fetch : nodeFetch)(...args);

/** How a pass ended. */
export interface Report extends Effects {
  outcome: "done" | "wait" | "failure";
  /** Of a wait or a failure. */
  reason?: string;
  message?: string;
  /** Of a poll. */
  delayMs?: number;
  /** Of a failure. */
  retry?: boolean;
}

/** Runs a plugin's passes. */
export class FakeHost {
  readonly #plugin: Plugin;
  readonly #controllers: ControllerDescription[];
  readonly #world: World;

  /** The plugin is granted its permissions, but not its optional ones. */
  constructor(plugin: Plugin, settings: object = {}) {
    const text = stringify(settings);
    const { controllers, permissions } = describePlugin(plugin, text);
    this.#plugin = plugin;
    this.#controllers = controllers;
    this.#world = {
      management: new Store(),
      workload: new Store(),
      settings: text,
      grants: unite(permissions, { management: controllers.flatMap(ownRules) }),
      server: () => "not-sent",
      memo: new Map(),
      loans: new Set(),
      readersByUid: new Map(),
      now: Date.UTC(2026, 0),
    };
  }

  get management(): FakeCluster {
    return this.#world.management;
  }

  /** The workload cluster of every subject. */
  get workload(): FakeCluster {
    return this.#world.workload;
  }

  /** Grants more, as a site does with its origins. */
  grant(permissions: Permissions): void {
    this.#world.grants = unite(this.#world.grants, permissions);
  }

  /** Has `server` answer every granted HTTP request. Without one, none is sent. */
  serve(server: Server): void {
    this.#world.server = (request) => running.exit(server, request);
  }

  /** Moves the clock of `runtime.now` and the memo, which stands at the start of 2026. */
  advance(ms: number): void {
    this.#world.now += Math.round(ms);
  }

  /** The reader that a pass has given this object, as long as the object exists. */
  reader(kind: string, key: string): Required<Reader> | undefined {
    const uid = this.#world.management.find(kind, key)?.metadata.uid;
    return uid ? this.#world.readersByUid.get(uid) : undefined;
  }

  /**
   * Runs one pass over the object with the key `namespace/name`. It rejects if the real host would
   * run none, and with any exception of the plugin's that is no `Failure`.
   */
  async reconcile(kind: string, key: string): Promise<Report> {
    const controller = this.#controllers.find((candidate) => candidate.kind === kind);
    if (!controller) throw new Error(`the plugin has no controller for ${kind}`);
    const pass = new FakePass(this.#world, controller, key);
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

    const outcome = await running.run(pass.host, runPass, this.#plugin, qualifiedName(controller));
    pass.save();
    if (finalizer && phase === "delete" && outcome.tag === "done") {
      hold(held().filter((name) => name !== finalizer));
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
