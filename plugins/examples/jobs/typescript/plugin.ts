/** A provider of VMs with static addresses, for the jobs of the service that `capwasm-sim vms` runs. */

import { allow, clusterProvider, definePlugin, machineProvider, schemaOf } from "capwasm-sdk";
import { Failure, gone, http, operation, pass, readSecret, secrets } from "capwasm-sdk";
import type { InfraObject, Job, PoolRef, SecretRef } from "capwasm-sdk";

/** A virtual machine with a static address. */
interface JobsMachine {
  /** The disk image to boot. */
  image: string;
  /** The pool that its address comes from. */
  pool: PoolRef;
  /** A Secret with the keys `url` and `token`. */
  credentials: SecretRef;
}

type Machine = InfraObject<JobsMachine>;
type Query = Record<string, string>;

interface Item {
  id: string;
  state?: string;
  error?: string;
}

const machines = machineProvider({
  kind: "JobsMachine",
  spec: schemaOf<JobsMachine>(),

  async provision(machine) {
    const vm = await find(machine);
    if (!vm && machine.providerID) throw new Failure("VMGone", `${machine.providerID} is gone`);
    const { address, cidr, gateway = "" } = machine.claimAddress(machine.spec.pool);
    if (vm) return { providerID: `jobs://${vm.id}`, addresses: [{ type: "InternalIP", address }] };

    const { image } = machine.spec;
    const query = { action: "create", name: machine.mark().name, image, address: cidr, gateway };
    const { data } = machine.bootstrapData();
    return operation.start("create the VM", () => submit(machine, query, data));
  },

  async delete(machine) {
    const vm = await find(machine);
    if (!vm) return gone;
    const destroy = () => submit(machine, { action: "destroy", id: vm.id });
    return operation.start("destroy the VM", destroy, { repeatable: true });
  },
});

/** Waits for the last job, and returns the VM that is named after the machine's mark. */
async function find(machine: Machine): Promise<Item | undefined> {
  await operation.follow((id) => askJob(machine, id));
  const reply = await send(machine, "/vms", { name: machine.mark().name });
  return (await http.readJson(http.ensureOk(reply), schemaOf<Item[]>()))[0];
}

async function askJob(machine: Machine, id: string): Promise<Job> {
  const reply = await send(machine, "/jobs", { id });
  if (reply.status === 404) return "unknown";
  const { state, error } = await http.readJson(http.ensureOk(reply), schemaOf<Item>());
  if (error !== undefined) return new Failure("JobFailed", error);
  return state === "succeeded" ? "succeeded" : "running";
}

/** Asks for a job, and returns its ID. */
async function submit(machine: Machine, query: Query, body?: Uint8Array): Promise<string> {
  const reply = await send(machine, "/jobs", query, { method: "POST", body });
  return (await http.readJson(http.ensureOk(reply), schemaOf<Item>())).id;
}

/** Sends a request, and fails if the answer is from another installation than the machine's. */
async function send(machine: Machine, path: string, query: Query, options?: RequestInit) {
  const secret = readSecret(machine.spec.credentials);
  const base = secret.trimmed("url").replace(/\/+$/, "");
  const url = `${base}${path}?${new URLSearchParams(query).toString()}`;
  const headers = { authorization: `Bearer ${secret.trimmed("token")}` };
  const reply = await fetch(url, { ...options, headers });
  const installation = reply.headers.get("x-installation");
  if (installation) pass.checkBackend(installation);
  if (installation && reply.ok) pass.setBackend(installation);
  return reply;
}

/** A cluster whose endpoint the user provides. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- it has no fields of its own
interface JobsCluster {}

const clusters = clusterProvider({
  kind: "JobsCluster",
  spec: schemaOf<JobsCluster>(),
  provision: () => ({}),
  delete: () => gone,
});

export default definePlugin({
  name: "jobs-typescript",
  version: "0.1.0",
  controllers: [machines, clusters],
  // The service's jobs take two seconds.
  operations: { pollMs: 1000, holdMs: 5000 },
  permissions: { management: [allow(secrets, ["get"])], addresses: true },
});
