/** The actions for locks, shared fetches, state, Nodes and operations. */

import { Failure, http, operation, pass, runtime, schemaOf, shared, wait } from "capwasm-sdk";

import type { Action } from "./plugin.ts";

const HOUR_MS = 3_600_000;

async function ask(url: string): Promise<void> {
  http.ensureOk(await fetch(url, { headers: { authorization: "Bearer open-sesame" } }));
}

export const providerLayer: Record<string, Action> = {
  async lock(text) {
    using lock = shared.lock("drill");
    if (text === "throw") throw new Error("it holds the lock");
    if (text) await ask(text);
    return ["locked"];
  },

  try() {
    using lock = shared.tryLock("drill");
    return [String(lock !== undefined)];
  },

  async fetch(url, { metadata }) {
    const load = () => ask(url).then(() => ({ one: "1st" }));
    const list = { key: url, lifetimeMs: HOUR_MS };
    const own = await shared.fetchMember(
      { ...list, schema: schemaOf<string>() },
      metadata.name,
      load,
    );
    const all = await shared.fetch({ ...list, schema: schemaOf<Record<string, string>>() }, load);
    return [own ?? "none", String(Object.keys(all).length)];
  },

  forget(key) {
    shared.forget(key);
    return [];
  },

  state(text) {
    const { first = text } = pass.state(schemaOf<{ first?: string }>());
    pass.setState({ first });
    return [first];
  },

  node(name) {
    pass.setNodeProviderID({ name }, `drill://${name}`);
    pass.setNodeProviderID({ labels: { drill: name } }, `drill://${name}`);
    return ["paired"];
  },

  async operate(how, drill) {
    await operate(how);
    const last = operation.last();
    drill.status.results = last ? [last.name, last.state, last.data ?? last.job ?? ""] : [];
    throw wait("Operated", how);
  },
};

async function operate(how: string): Promise<void> {
  const failure = new Failure("Drilled", "the request has failed");
  switch (how) {
    case "finish":
      return operation.send(how, () => ({ data: "after" }), { data: "before" });
    case "refuse":
    case "lose": {
      const options = { data: "before", refusedIf: () => how === "refuse" };
      return operation.send(how, () => Promise.reject(failure), options).catch(() => undefined);
    }
    case "check":
      operation.check("lose");
      return;
    case "restore":
      operation.restore({ name: how, job: "job-9", startedMs: runtime.now() });
      return;
    default:
      operation.forget();
  }
}
