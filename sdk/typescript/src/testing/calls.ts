/** The fake host's implementation of the host calls, for one pass. */

import type { ControllerDescription } from "../controller.ts";
import { hostFailure } from "../failure.ts";
import { isReadOnly } from "../fetch/redirects.ts";
import type { EventType, Host, HttpRequest, KubeCalls, Level } from "../host.ts";
import type { Mark, PassCalls, Phase, Query, RuntimeCalls, TlsOptions } from "../host.ts";
import { member, parse, stringify, type Members } from "../json.ts";
import { keyOf, type Condition } from "../kube/types.ts";
import type { Verb } from "../permissions.ts";
import type { Outcome } from "../plugin.ts";
import { allows, checkCall, checkRequest, notGranted } from "./access.ts";
import { claimAddress } from "./addresses.ts";
import {
  failureOf,
  project,
  type Fault,
  type Manifest,
  type AuthorisedQuery,
  type Store,
} from "./cluster.ts";
import type { PassContext } from "./context.ts";
import { merge, mergePatch } from "./diff.ts";
import { setNodeProviderId } from "./nodes.ts";
import { FakeOperation, type Timing } from "./operation.ts";
import { BACKEND, MARK, markOf, whyNotOwned } from "./ownership.ts";
import { setReader, type Readers } from "./readers.ts";
import { releaseLocks, sharedCalls, type SharedState } from "./shared.ts";
import { SharingPolicy, type SharingState } from "./sharing.ts";
import { readState, STATE, writeState } from "./state.ts";
import { checkTlsOptions } from "./tls.ts";
import { update } from "./update.ts";

/** Answers a plugin's HTTP requests. There is no TLS handshake, so it gets the TLS options. */
export type Server = (
  request: Request,
  tls: TlsOptions,
) => Response | Fault | Promise<Response | Fault>;

/** The state that lasts from one pass to the next. */
export interface HostState extends SharingState, SharedState, Readers {
  timing: Timing;
  workload: Store;
  server: Server;
  memo: Map<string, { value: Uint8Array<ArrayBuffer>; expires: number }>;
  now: number;
}

/** The effects of a pass other than changes to objects. */
export interface Effects {
  /** `on` is the kind and name of an object other than the subject. */
  events: { type: EventType; reason: string; message: string; on?: string }[];
  logs: { level: Level; message: string }[];
  requeueAfterMs?: number;
  blocksMove?: boolean;
  /**
   * Whether the pass called `pass.reportBackendUnavailable`, reached the wrong backend, or was
   * refused an unshared Secret.
   */
  backendUnavailable?: boolean;
}

export class FakePass {
  readonly effects: Effects = { events: [], logs: [] };
  readonly host: Host;
  #staged: Members[] = [];
  readonly #pass: PassContext;
  readonly #operation: FakeOperation;

  constructor(
    private readonly state: HostState,
    private readonly controller: ControllerDescription,
    private readonly key: string,
  ) {
    const kube = this.#kubeCalls();
    this.#pass = {
      kube,
      now: () => state.now,
      stored: () => this.#stored(),
      staged: () => this.#stagedSubject(),
      hasMachineID: () => {
        const machine = this.host.machine(["spec.providerID"]) ?? "{}";
        return Boolean(member(member(parse(machine), "spec"), "providerID"));
      },
      annotate: this.#annotate.bind(this),
      save: this.#save.bind(this),
      requeueAfter: (delayMs) => {
        this.effects.requeueAfterMs = Math.min(this.effects.requeueAfterMs ?? Infinity, delayMs);
      },
      reportBackendUnavailable: () => (this.effects.backendUnavailable = true),
    };
    this.#operation = new FakeOperation(this.#pass, state.timing);
    this.host = {
      ...this.#passCalls(),
      ...kube,
      ...this.#runtimeCalls(),
      update: (query, ...documents) => update(kube, query, ...documents),
      operation: this.#operation.calls,
      shared: sharedCalls(state, this.#pass),
      send: (request) => this.#send(request),
    };
  }

  get phase(): Phase {
    const { annotations, deletionTimestamp } = this.#stored().metadata;
    const paused =
      member(annotations, "cluster.x-k8s.io/paused") !== undefined ||
      member(this.#context("Cluster")?.spec, "paused") === true;
    if (paused) return "paused";
    return deletionTimestamp ? "delete" : "normal";
  }

  /** Runs the plugin, settles its operation, writes what is staged and releases its locks. */
  async run(plugin: () => Promise<Outcome>): Promise<Outcome> {
    const { phase } = this;
    const { kind, finalizer, readOnly } = this.controller;
    try {
      let outcome = await plugin();
      if (phase !== "paused" && !readOnly && this.state.management.find(kind, this.key)) {
        outcome = this.#operation.finish(outcome, phase === "delete", finalizer !== undefined);
      }
      this.#save();
      return outcome;
    } finally {
      releaseLocks(this.state, this.#pass);
    }
  }

  #save(): void {
    for (const patch of this.#staged.splice(0)) {
      this.state.management.patch(this.controller.kind, this.key, patch);
    }
  }

  #stored(): Manifest {
    return this.state.management.get(this.controller.kind, this.key);
  }

  #stage(patch: Members): void {
    if (this.controller.readOnly) throw hostFailure("invalid", "the controller is read-only");
    this.#staged.push(patch);
  }

  #annotate(key: string, text: string | undefined): void {
    if (this.#stagedSubject().metadata.annotations?.[key] === text) return;
    this.#stage({ metadata: { annotations: { [key]: text ?? null } } });
  }

  /** Writes the staged annotations without which a crash would lose what a request creates. */
  #storeRecords(): void {
    for (const key of [BACKEND, STATE]) {
      const text = this.#stagedSubject().metadata.annotations?.[key];
      if (text === this.#stored().metadata.annotations?.[key]) continue;
      const metadata = { annotations: { [key]: text ?? null } };
      this.state.management.patch(this.controller.kind, this.key, { metadata });
    }
  }

  #stagedSubject(): Manifest {
    return this.#staged.reduce<unknown>(merge, this.#stored()) as Manifest;
  }

  #stageCondition(type: string, replacement: Condition[]): void {
    const all = (member(this.#stagedSubject().status, "conditions") ?? []) as Condition[];
    const conditions = [...all.filter((condition) => condition.type !== type), ...replacement];
    this.#stage({ status: { conditions } });
  }

  #context(kind: "Cluster" | "Machine"): Manifest | undefined {
    const { namespace, ownerReferences, labels } = this.#stored().metadata;
    const label = kind === "Cluster" ? labels?.["cluster.x-k8s.io/cluster-name"] : undefined;
    const name = ownerReferences?.find((owner) => owner.kind === kind)?.name ?? label;
    return name ? this.state.management.find(kind, keyOf({ namespace, name })) : undefined;
  }

  #bootstrapData(): ReturnType<PassCalls["bootstrapData"]> {
    if (!this.state.grants.bootstrapData) throw notGranted("bootstrapData");
    const machine = this.#context("Machine");
    const name = member(member(machine?.spec, "bootstrap"), "dataSecretName");
    if (!machine || typeof name !== "string") return undefined;
    const key = keyOf({ namespace: machine.metadata.namespace, name });
    const { data } = this.state.management.get<{ data: Record<string, string> }>("Secret", key);
    return {
      data: new Uint8Array(Buffer.from(data.value ?? "", "base64")),
      format: data.format && atob(data.format),
    };
  }

  #mark(): Mark {
    const mark = markOf(this.#stored());
    if (this.#stored().metadata.annotations?.[MARK] === undefined) {
      if (this.controller.readOnly) throw hostFailure("invalid", "the controller is read-only");
      const metadata = { annotations: { [MARK]: mark.text } };
      this.state.management.patch(this.controller.kind, this.key, { metadata });
    }
    return mark;
  }

  #checkOwner(what: string, mark?: string, providerId?: string): void {
    const why = whyNotOwned(this.#stored(), mark, providerId);
    if (!why) return;
    if (this.phase === "delete") {
      const message = `${what} ${why}; it is left as it is`;
      this.effects.events.push({ type: "warning", reason: "NotOwner", message });
    }
    throw hostFailure("not-owner", `${what} ${why}`);
  }

  #checkBackend(id: string): boolean {
    const recorded = this.#stagedSubject().metadata.annotations?.[BACKEND];
    if (recorded === undefined || recorded === id) return recorded === id;
    this.effects.backendUnavailable = true;
    throw hostFailure("wrong-backend", `the backend that answers is ${id}, and not ${recorded}`);
  }

  #passCalls(): PassCalls {
    const context = (kind: "Cluster" | "Machine") => (fields: string[]) => {
      const object = this.#context(kind);
      return object && project(object, fields);
    };
    const staging =
      <Args extends unknown[]>(patchOf: (...args: Args) => Members | undefined) =>
      (...args: Args) => {
        const patch = patchOf(...args);
        if (patch) this.#stage(patch);
      };
    return {
      currentPhase: () => this.phase,
      subject: () => stringify(this.#stored()),
      settings: () => this.state.settings,
      lane: () => 0,
      cluster: context("Cluster"),
      machine: context("Machine"),
      bootstrapData: () => this.#bootstrapData(),
      mark: () => this.#mark(),
      checkOwner: this.#checkOwner.bind(this),
      setBackend: staging((id) => {
        if (id && Array.from(id).length <= 512)
          return { metadata: { annotations: { [BACKEND]: id } } };
        throw hostFailure("invalid", "the ID of a backend has 1 to 512 characters");
      }),
      checkBackend: (id) => this.#checkBackend(id),
      reportBackendUnavailable: () => (this.effects.backendUnavailable = true),
      setReader: (reader) => {
        setReader(this.state, this.#stored(), reader);
      },
      stageEdit: staging(
        (before, after) =>
          mergePatch(this.#stagedSubject(), parse(before), parse(after)) as Members | undefined,
      ),
      state: () => readState(this.#pass),
      setState: staging((state) => writeState(this.#pass, state)),
      claimAddress: (request) => claimAddress(this.#pass, request),
      setNodeProviderId: (node, id) => {
        setNodeProviderId(this.#pass, node, id);
      },
      save: this.#save.bind(this),
      setCondition: (condition) => {
        this.#stageCondition(condition.type, [condition]);
      },
      removeCondition: (type) => {
        this.#stageCondition(type, []);
      },
      setProvisioned: staging(() => ({
        status: { ready: true, initialization: { provisioned: true } },
      })),
      setProviderId: staging((providerID) => ({ spec: { providerID } })),
      setAddresses: staging((addresses) => ({ status: { addresses } })),
      setFailureDomain: staging((failureDomain) => ({ status: { failureDomain } })),
      setControlPlaneEndpoint: staging((host, port) => ({
        spec: { controlPlaneEndpoint: { host, port } },
      })),
      setFailureDomains: staging((domains) => ({
        status: {
          failureDomains: domains.map((domain) => ({
            ...domain,
            attributes: Object.fromEntries(domain.attributes),
          })),
        },
      })),
      setTerminalFailure: staging((failureReason, failureMessage) => ({
        status: { failureReason, failureMessage },
      })),
      blockMove: (blocked) => (this.effects.blocksMove = blocked),
      requeueAfter: (delayMs) => {
        this.#pass.requeueAfter(Number(delayMs));
      },
    };
  }

  /**
   * Checks the plugin's permissions, and returns the query with its default namespace filled in.
   */
  #permitted(verb: Verb, query: Query): AuthorisedQuery {
    const ownNamespace = this.#stored().metadata.namespace;
    const usual = query.namespace ?? (query.workload ? undefined : ownNamespace);
    const resolved = { ...query, namespace: query.allNamespaces ? undefined : usual };
    checkCall(this.state.grants, verb, resolved, ownNamespace);
    const sharing = ownNamespace ? new SharingPolicy(this.state, ownNamespace) : undefined;
    const refusal = sharing?.refusal(verb, resolved, this.phase);
    if (refusal) {
      this.effects.backendUnavailable = true;
      throw refusal;
    }
    const hides = (object: Manifest) => {
      const { namespace, name } = object.metadata;
      const isGranted = allows(
        this.state.grants,
        verb,
        { ...resolved, namespace, name },
        ownNamespace,
      );
      return !isGranted || (sharing?.hides(verb, resolved, object) ?? false);
    };
    return { ...resolved, hides };
  }

  #kubeCalls(): KubeCalls {
    const calls = ({ workload }: Query) => this.state[workload ? "workload" : "management"].calls;
    return {
      get: (query) => calls(query).get(this.#permitted("get", query)),
      list: (query) => calls(query).list(this.#permitted("list", query)),
      create: (query, object) => calls(query).create(this.#permitted("create", query), object),
      patch: (query, patch) => calls(query).patch(this.#permitted("patch", query), patch),
      delete: (query) => calls(query).delete(this.#permitted("delete", query)),
    };
  }

  #runtimeCalls(): RuntimeCalls {
    const { state, effects } = this;
    const memoGet = (key: string) => {
      const entry = state.memo.get(key);
      return entry && entry.expires > state.now ? entry.value.slice() : undefined;
    };
    const memoSet = (key: string, value: Uint8Array, lifetimeMs: bigint) =>
      state.memo.set(key, {
        value: new Uint8Array(value),
        expires: state.now + Number(lifetimeMs),
      });
    return {
      log: (level, message) => effects.logs.push({ level, message }),
      event: (type, reason, message) => effects.events.push({ type, reason, message }),
      eventOn: (query, type, reason, message) => {
        const { kind, name = "" } = this.#permitted("get", query);
        effects.events.push({ type, reason, message, on: `${kind} ${name}` });
      },
      now: () => BigInt(state.now),
      random: (length) => crypto.getRandomValues(new Uint8Array(length)),
      memoGet,
      memoSet,
      memoAdd: (key, value, lifetimeMs) => {
        const isNew = !memoGet(key);
        if (isNew) memoSet(key, value, lifetimeMs);
        return isNew;
      },
    };
  }

  async #send(request: HttpRequest) {
    checkTlsOptions(request);
    checkRequest(this.state.grants, request);
    if (!isReadOnly(request)) this.#storeRecords();
    const { url, method, headers, tls } = request;
    const body = request.body.length ? request.body : undefined;
    const answer = await this.state.server(new Request(url, { method, headers, body }), tls);
    const status = typeof answer === "string" ? undefined : answer.status;
    if (answer !== "not-sent") this.#operation.noteRequest(isReadOnly(request), status);
    if (typeof answer === "string") throw failureOf(answer);
    return {
      status: answer.status,
      reasonPhrase: answer.statusText,
      headers: [...answer.headers],
      body: new Uint8Array(await answer.arrayBuffer()),
    };
  }
}
