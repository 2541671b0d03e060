/** A provider of VMs and load balancers, for the service that `capwasm-sim vms` runs. */

import { allow, clusterProvider, definePlugin, machineProvider, schemaOf } from "capwasm-sdk";
import { Failure, gone, http, poll, readSecret, secrets } from "capwasm-sdk";
import type { Gone, InfraObject, SecretRef, Wait } from "capwasm-sdk";

/** A virtual machine. */
interface ExampleMachine {
  /** The disk image to boot. */
  image: string;
  /** How many processors it has. @integer @minimum 1 @default 2 */
  cpus: number;
  /** A Secret with the keys `url` and `token`. */
  credentials: SecretRef;
}

const machines = machineProvider({
  kind: "ExampleMachine",
  spec: schemaOf<ExampleMachine>(),

  async provision(machine) {
    const vms = new Service("vms", machine);
    let vm = await vms.find();
    if (!vm && machine.providerID) {
      // A second VM would join the cluster under the first one's name.
      throw new Failure("VMGone", `${machine.providerID} is gone`, { retry: false });
    }
    const { image, cpus } = machine.spec;
    vm ??= await vms.create({ image, cpus: String(cpus) }, machine.bootstrapData().data);
    if (!vm.ip) return poll("Booting", 1000);
    return {
      providerID: `example://${vm.id}`,
      addresses: [{ type: "InternalIP", address: vm.ip }],
    };
  },

  delete: (machine) => new Service("vms", machine).destroy(),
});

/** A load balancer for a cluster's API servers. */
interface ExampleCluster {
  /** A Secret with the keys `url` and `token`. */
  credentials: SecretRef;
}

const clusters = clusterProvider({
  kind: "ExampleCluster",
  spec: schemaOf<ExampleCluster>(),

  async provision(cluster) {
    const balancers = new Service("balancers", cluster);
    const { ip } = (await balancers.find()) ?? (await balancers.create());
    return ip ? { endpoint: { host: ip, port: 6443 } } : poll("Booting", 1000);
  },

  delete: (cluster) => new Service("balancers", cluster).destroy(),
});

export default definePlugin({
  name: "example-typescript",
  version: "0.1.0",
  controllers: [machines, clusters],
  permissions: { management: [allow(secrets, ["get"])] },
});

interface Server {
  id: string;
  ip?: string;
}

/** The service's VMs or balancers of one name. */
class Service {
  readonly #url: string;
  readonly #token: string;
  readonly #name: string;

  constructor(collection: string, object: InfraObject<{ credentials: SecretRef }>) {
    const secret = readSecret(object.spec.credentials);
    this.#url = `${secret.trimmed("url").replace(/\/+$/, "")}/${collection}`;
    this.#token = secret.trimmed("token");
    this.#name = object.key;
  }

  async find(): Promise<Server | undefined> {
    return (await http.readJson(await this.#send("GET"), schemaOf<Server[]>())).pop();
  }

  async create(query: Record<string, string> = {}, body?: Uint8Array): Promise<Server> {
    return http.readJson(await this.#send("POST", query, body), schemaOf<Server>());
  }

  async destroy(): Promise<Gone | Wait> {
    const server = await this.find();
    if (!server) return gone;
    await this.#send("DELETE", { id: server.id });
    return poll("Destroying", 1000);
  }

  async #send(method: string, query: object = {}, body?: Uint8Array): Promise<Response> {
    const url = `${this.#url}?${new URLSearchParams({ name: this.#name, ...query }).toString()}`;
    const headers = { authorization: `Bearer ${this.#token}` };
    const response = await fetch(url, { method, headers, body });
    if (response.status !== 422) return http.ensureOk(response);
    throw new Failure("Refused", await response.text(), { retry: false });
  }
}
