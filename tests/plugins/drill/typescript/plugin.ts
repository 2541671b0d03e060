/**
 * A conformance plugin that calls every part of the SDK. The `action` of a Drill object picks the
 * calls, and their results go to its status. Each language has the same plugin, and
 * `tests/e2e/languages/drill.rs` expects the same results from all of them.
 */

import { allow, Api, controller, definePlugin, done, Failure, gone, http, pass } from "capwasm-sdk";
import { poll, readSecret, runtime, schemaOf, secrets, wait } from "capwasm-sdk";
import type { Condition, Kind, ListOptions, Subject } from "capwasm-sdk";

import { libraries } from "./libraries.ts";
import { providerLayer } from "./provider-layer.ts";

const group = "drill.capwasm.test";
const HOUR_MS = 3_600_000;

interface Settings {
  /** @default 0 */
  factor: bigint;
  /** Makes `describe` end in an uncaught error with this message. */
  crash?: string;
}

interface Drill {
  /** @default {} */
  spec: {
    action?: string;
    /** @default "" */
    text: string;
  };
  /** @default {} */
  status: {
    /** @default [] */
    results: string[];
    conditions?: Condition[];
  };
}

interface Crate {
  /** @default {} */
  spec: {
    /** @default [] */
    lines: string[];
    /** @default "" */
    owner: string;
  };
}

const settings = schemaOf<Settings>();
const drillKind: Kind<Drill> = { group, version: "v1", kind: "Drill", schema: schemaOf<Drill>() };
const crateKind: Kind<Crate> = { group, version: "v1", kind: "Crate", schema: schemaOf<Crate>() };
const crates = new Api(crateKind);

export type Action = (text: string, drill: Subject<Drill>) => string[] | Promise<string[]>;

const actions: Record<string, Action> = {
  ...providerLayer,
  ...libraries,

  list() {
    const lines = crates.list().map(({ spec }) => spec.lines);
    const count = lines.reduce((sum, { length }) => sum + length, 0);
    return [String(count), lines.findLast(({ length }) => length)?.at(-1) ?? ""];
  },

  select(text) {
    const chosen: ListOptions = {
      selector: { matchLabels: { colour: "red" } },
      where: [{ path: "spec.owner", operator: "NotIn", values: [text] }],
      fields: ["spec.owner"],
      limit: 2,
    };
    const first = crates.page(chosen);
    const second = crates.page({ ...chosen, cursor: first.cursor });
    return [...first.items, ...second.items].map(
      ({ metadata, spec }) => `${metadata.name} ${spec.owner} ${spec.lines.length}`,
    );
  },

  write(text) {
    const taken = !crates.createIfAbsent({ metadata: { name: "old" } });
    if (!crates.get("new")) crates.create({ metadata: { name: "new" }, spec: { lines: [text] } });
    const old = crates.get("old");
    if (old) {
      old.spec.owner = text;
      crates.update(old);
    }
    return [`taken ${taken}`, `gone ${crates.delete("obsolete")}`];
  },

  async http(url) {
    const body = Uint8Array.of(0, 159, 146, 150, 255);
    const response = await fetch(url, { method: "POST", headers: { "x-drill": "sent" }, body });
    const bytes = new Uint8Array(await response.arrayBuffer());
    const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    return [String(response.status), response.headers.get("X-Echo") ?? "", hex];
  },

  /** Logs the key in quotes, as a careless plugin might. */
  async tls(url) {
    const secret = readSecret({ name: "tls" });
    runtime.log("warn", `key ${JSON.stringify(secret.text("key"))}`);
    const response = await http.fetch(url, {
      clientCertificate: { chain: secret.text("chain"), key: secret.text("key") },
      serverName: "drill.test",
      pinnedCertificate: secret.text("pin"),
    });
    return [String(response.status)];
  },

  runtime(text) {
    runtime.log("warn", `logged ${text}`);
    console.log(`printed ${text}`);
    runtime.event("normal", "Drilled", text);
    runtime.memoAdd("first", new TextEncoder().encode(text), HOUR_MS);
    return [
      new TextDecoder().decode(runtime.memoGet("first")),
      String(pass.settings(settings).factor * 2n),
      String(Math.random()),
      String(Math.floor(Date.now() / 1000)),
    ];
  },

  own(text) {
    const mark = pass.mark();
    const answers = [mark.name, text, undefined].map((carried) => pass.owns("it", carried));
    return [mark.text, mark.name, [...answers, pass.checkBackend(text)].join(" ")];
  },

  share(user) {
    pass.setReader(user ? { user, subject: true, secrets: ["one", "two"] } : undefined);
    const found = crates.list({ onlyShared: true, allNamespaces: true });
    const closed = new Api(crateKind, { namespace: "sharer" }).get("closed", { onlyShared: true });
    return [...found, ...(closed ? [closed] : [])].map(({ metadata }) => metadata.name);
  },

  /**
   * Allocates more memory in total than the memory limit, and makes more queries than a pass may
   * keep open at once. Both succeed only if the SDK frees what it has used.
   */
  churn() {
    let bytes = 0;
    for (let round = 0; round < 600; round++) bytes += new Uint8Array(1 << 20).fill(1).length;
    for (let round = 0; round < 5000; round++) crates.get("absent");
    return [String(bytes >> 20)];
  },

  refused: () => [String(new Api({ group: "", kind: "Pod" }).list().length)],

  fail(text, drill) {
    pass.setCondition({
      type: "Drilled",
      status: "False",
      reason: "RequestedFailure",
      message: text,
    });
    drill.status.results = ["kept"];
    throw new Failure("PermanentFailure", text, { retry: false });
  },

  throw(text, drill) {
    drill.status.results = ["saved"];
    drill.save();
    drill.status.results = ["unsaved"];
    throw new Error(text);
  },
};

const drills = controller(drillKind, {
  finalizer: true,
  reportsReady: true,

  async reconcile(drill) {
    const { action = "", text } = drill.spec;
    if (action === "wait") return poll("Polling", HOUR_MS, text);
    drill.status.results = (await actions[action]?.(text, drill)) ?? [];
    return done;
  },

  delete: ({ spec }) => (spec.action === "wait" ? wait("DeletionBlocked") : gone),
});

export default definePlugin(settings, ({ crash }) => {
  if (crash) throw new Error(crash);
  return {
    name: "drill",
    version: "1.0.0",
    controllers: [drills],
    crds: [drillKind, crateKind],
    permissions: {
      management: [
        allow(crateKind, ["get", "list", "create", "patch", "delete"]),
        allow(secrets, ["get"]),
      ],
      readers: ["agent:*"],
      nodes: true,
    },
  };
});
