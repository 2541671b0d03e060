/** The fake host's implementation of the host calls, for one pass. */

import type { ControllerDescription } from "../controller.ts";
import { hostFailure } from "../failure.ts";
import type { EventType, Host, HttpRequest, KubeCalls, Level } from "../host.ts";
import type { Mark, PassCalls, Phase, Query, RuntimeCalls, TlsOptions } from "../host.ts";
import { member, merge, parse, stringify, type Members } from "../json.ts";
import { keyOf, type Condition } from "../kube/types.ts";
import type { Verb } from "../permissions.ts";
import { allows, checkCall, checkRequest, notGranted } from "./access.ts";
import {
  failureOf,
  project,
  type Fault,
  type Manifest,
  type AuthorisedQuery,
  type Store,
} from "./cluster.ts";
import { BACKEND, MARK, markOf, whyNotOwned } from "./ownership.ts";
import { setReader, type Readers } from "./readers.ts";
import { SharingPolicy, type SharingState } from "./sharing.ts";
import { checkTlsOptions } from "./tls.ts";

/** Answers a plugin's HTTP requests. There is no TLS handshake, so it gets the TLS options. */
export type Server = (
  request: Request,
  tls: TlsOptions,
) => Response | Fault | Promise<Response | Fault>;

/** The state that lasts from one pass to the next. */
export interface HostState extends SharingState, Readers {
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

  constructor(
    private readonly state: HostState,
    private readonly controller: ControllerDescription,
    private readonly key: string,
  ) {
    const send = (request: HttpRequest) => this.#send(request);
    this.host = { ...this.#passCalls(), ...this.#kubeCalls(), ...this.#runtimeCalls(), send };
  }

  get phase(): Phase {
    const { annotations, deletionTimestamp } = this.#stored().metadata;
    const paused =
      member(annotations, "cluster.x-k8s.io/paused") !== undefined ||
      member(this.#context("Cluster")?.spec, "paused") === true;
    if (paused) return "paused";
    return deletionTimestamp ? "delete" : "normal";
  }

  /** Writes what is staged. */
  save(): void {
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
      <Args extends unknown[]>(patch: (...args: Args) => Members) =>
      (...args: Args) => {
        this.#stage(patch(...args));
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
      stage: staging((patch) => parse(patch) as Members),
      save: () => {
        this.save();
      },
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
        const { requeueAfterMs = Infinity } = this.effects;
        this.effects.requeueAfterMs = Math.min(requeueAfterMs, Number(delayMs));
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
    const { url, method, headers, tls } = request;
    const body = request.body.length ? request.body : undefined;
    const answer = await this.state.server(new Request(url, { method, headers, body }), tls);
    if (typeof answer === "string") throw failureOf(answer);
    return {
      status: answer.status,
      reasonPhrase: answer.statusText,
      headers: [...answer.headers],
      body: new Uint8Array(await answer.arrayBuffer()),
    };
  }
}
