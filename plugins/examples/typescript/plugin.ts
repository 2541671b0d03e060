/** A provider of VMs and load balancers, for the service that `capwasm-sim vms` runs. */

import { allow, clusterProvider, definePlugin, machineProvider, schemaOf } from "capwasm-sdk";
import { Failure, gone, http, pass, poll, readSecret, secrets } from "capwasm-sdk";
import type { Endpoint, Gone, InfraObject, Secret, SecretRef, Wait } from "capwasm-sdk";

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
      throw new Failure("VMGone", `${machine.providerID} is gone`);
    }
    const { image, cpus } = machine.spec;
    vm ??= await vms.create({ image, cpus: String(cpus) }, machine.bootstrapData().data);
    if (!vm.ip) return poll("Booting", 1000);
    return { providerID: providerID(vm), addresses: [{ type: "InternalIP", address: vm.ip }] };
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
    const balancer = await balancers.find(cluster.endpoint);
    if (!balancer && cluster.endpoint) {
      // A second balancer would have an address that no machine knows.
      throw new Failure("BalancerGone", `${cluster.endpoint.host} is gone`);
    }
    const { ip } = balancer ?? (await balancers.create());
    return ip ? { endpoint: { host: ip, port: 6443 } } : poll("Booting", 1000);
  },

  delete: (cluster) => new Service("balancers", cluster).destroy(cluster.endpoint),
});

export default definePlugin({
  name: "example-typescript",
  version: "0.1.0",
  controllers: [machines, clusters],
  permissions: { management: [allow(secrets, ["get"])] },
});

interface Server {
  id: string;
  label?: string;
  ip?: string;
}

const providerID = (server: Server) => `example://${server.id}`;

/**
 * The service's VMs or balancers that have one object's name. A name does not prove ownership, so
 * the server that belongs to the object also has the object's mark as its label.
 */
class Service {
  readonly #collection: string;
  readonly #credentials: SecretRef;
  readonly #mark: string;
  #secret?: Secret;
  #installation = "";

  constructor(collection: string, object: InfraObject<{ credentials: SecretRef }>) {
    this.#collection = collection;
    this.#credentials = object.spec.credentials;
    this.#mark = object.mark().text;
  }

  /**
   * Returns the server that the object owns, if any. Fails with `NotOwner` if all the servers of
   * this name belong to others.
   */
  async find(endpoint?: Endpoint): Promise<Server | undefined> {
    let refusal: Failure | undefined;
    for (const server of await this.#list()) {
      try {
        // For a balancer without a label, the endpoint serves as the provider ID.
        if (server.label || !endpoint || server.ip !== endpoint.host) {
          pass.checkOwner(providerID(server), server.label, providerID(server));
        }
        pass.setBackend(this.#installation);
        return server;
      } catch (error) {
        if (!isNotOwner(error)) throw error;
        refusal = error;
      }
    }
    if (refusal) throw refusal;
    return undefined;
  }

  async create(query: Record<string, string> = {}, body?: Uint8Array): Promise<Server> {
    pass.setBackend(this.#installation);
    const reply = await this.#send("POST", { ...query, label: this.#mark }, body);
    return http.readJson(reply, schemaOf<Server>());
  }

  async destroy(endpoint?: Endpoint): Promise<Gone | Wait> {
    const server = await this.find(endpoint).catch((error: unknown) => {
      if (!isNotOwner(error)) throw error;
    });
    if (!server) return gone;
    await this.#send("DELETE", { id: server.id });
    return poll("Destroying", 1000);
  }

  /**
   * Lists the servers. Fails if the service cannot be reached, or if it is a different installation
   * from the one that the object records.
   */
  async #list(): Promise<Server[]> {
    try {
      const reply = await this.#send("GET");
      const servers = await http.readJson(reply, schemaOf<Server[]>());
      this.#installation = reply.headers.get("x-installation") ?? "";
      pass.checkBackend(this.#installation);
      return servers;
    } catch (error) {
      pass.reportBackendUnavailable();
      throw error;
    }
  }

  async #send(method: string, query: object = {}, body?: Uint8Array): Promise<Response> {
    this.#secret ??= readSecret(this.#credentials);
    // After a handover, only the mark still has the original owner's namespace and name.
    const name = this.#mark.slice(0, this.#mark.lastIndexOf("/"));
    const base = this.#secret.trimmed("url").replace(/\/+$/, "");
    const url = `${base}/${this.#collection}?${new URLSearchParams({ name, ...query }).toString()}`;
    const headers = { authorization: `Bearer ${this.#secret.trimmed("token")}` };
    const response = await fetch(url, { method, headers, body });
    if (response.status !== 422) return http.ensureOk(response);
    throw new Failure("Refused", await response.text(), { retry: false });
  }
}

function isNotOwner(error: unknown): error is Failure {
  return error instanceof Failure && error.code === "not-owner";
}
