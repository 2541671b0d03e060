import assert from "node:assert/strict";
import { test } from "node:test";

import {
  clusterProvider,
  definePlugin,
  gone,
  machineProvider,
  pass,
  schemaOf,
  wait,
} from "capwasm-sdk";
import { FakeHost } from "capwasm-sdk/testing";

import { describePlugin } from "../src/plugin.ts";

/** A box. */
interface Box {
  size: string;
}

const plugin = definePlugin({
  name: "boxes",
  version: "1",
  controllers: [
    machineProvider({
      kind: "BoxMachine",
      spec: schemaOf<Box>(),
      provision: (machine) => ({
        providerID: machine.providerID ?? `box://${machine.key}/${machine.spec.size}`,
        addresses: [{ type: "Hostname", address: machine.metadata.name }],
        failureDomain: machine.owner().spec?.failureDomain,
      }),
      delete: (machine) => (machine.owner() ? assert.fail("it has no Machine") : gone),
    }),
    clusterProvider({
      kind: "BoxCluster",
      spec: schemaOf<Partial<Box>>(),
      provision: () => ({ endpoint: { host: "lb", port: 443 }, failureDomains: [{ name: "a" }] }),
      delete: (cluster) =>
        wait("Destroying", `${cluster.endpoint?.host ?? ""} of ${cluster.mark().text}`),
    }),
  ],
});

const metadata = { namespace: "dc", name: "web" };

function hostWith(kind: string, spec?: object, host = new FakeHost(plugin)) {
  const ownerReferences = [{ kind: "Machine", name: "web" }];
  const apiVersion = "infrastructure.cluster.x-k8s.io/v1alpha1";
  host.management.insert({ apiVersion, kind, metadata: { ...metadata, ownerReferences }, spec });
  return host;
}

test("providers declare their finalizers, CRDs and permission", () => {
  const { controllers, kinds, permissions } = describePlugin(plugin, "{}");
  assert.deepEqual(
    controllers.map(({ role, finalizer }) => [role, finalizer]),
    [
      ["infra-machine", "boxmachine.infrastructure.cluster.x-k8s.io"],
      ["infra-cluster", "boxcluster.infrastructure.cluster.x-k8s.io"],
    ],
  );
  assert.deepEqual(
    kinds.map(({ resource, template, schema }) => [resource, template, schema.required]),
    [
      ["boxmachines", "immutable", ["spec"]],
      ["boxclusters", undefined, undefined],
    ],
  );
  assert.equal(kinds[0]?.schema.description, "A box.");
  assert.equal(permissions.bootstrapData, true);
});

test("an instance becomes the contract's results, and its ID is handed back", async () => {
  const host = hostWith("BoxMachine", { size: "s" });
  const apiVersion = "cluster.x-k8s.io/v1beta2";
  host.management.insert({ apiVersion, kind: "Machine", metadata, spec: { failureDomain: "a" } });
  await host.reconcile("BoxMachine", "dc/web");
  host.management.patch("BoxMachine", "dc/web", { spec: { size: "xl" } });
  await host.reconcile("BoxMachine", "dc/web");

  const { spec, status } = host.management.get("BoxMachine", "dc/web");
  assert.deepEqual(spec, { size: "xl", providerID: "box://dc/web/s" });
  assert.deepEqual(status, {
    addresses: [{ type: "Hostname", address: "web" }],
    failureDomain: "a",
    ready: true,
    initialization: { provisioned: true },
  });
});

test("a provider can edit its subject and publish its instance, and then wait", async () => {
  const machines = machineProvider({
    kind: "BoxMachine",
    spec: schemaOf<Box>(),
    provision(machine) {
      pass.edit(schemaOf<{ spec: { slot?: string } }>()).spec.slot = "7";
      machine.publish({ providerID: "box://7" });
      return wait("CleaningUp");
    },
    delete: () => gone,
  });
  const early = new FakeHost(
    definePlugin({ name: "boxes", version: "1", controllers: [machines] }),
  );
  const host = hostWith("BoxMachine", { size: "s" }, early);
  assert.equal((await host.reconcile("BoxMachine", "dc/web")).reason, "CleaningUp");
  const { spec, status } = host.management.get<{ status: { ready: boolean } }>(
    "BoxMachine",
    "dc/web",
  );
  assert.deepEqual([spec, status.ready], [{ size: "s", slot: "7", providerID: "box://7" }, true]);
});

test("infrastructure becomes an endpoint and failure domains", async () => {
  const host = hostWith("BoxCluster");
  await host.reconcile("BoxCluster", "dc/web");
  const { spec, status } = host.management.get("BoxCluster", "dc/web");
  assert.deepEqual(spec, { controlPlaneEndpoint: { host: "lb", port: 443 } });
  assert.deepEqual(status, {
    failureDomains: [{ name: "a", controlPlane: false, attributes: {} }],
    ready: true,
    initialization: { provisioned: true },
  });
});

test("a deleting cluster knows its endpoint and its mark", async () => {
  const host = hostWith("BoxCluster");
  await host.reconcile("BoxCluster", "dc/web");
  host.management.delete("BoxCluster", "dc/web");
  assert.match((await host.reconcile("BoxCluster", "dc/web")).message ?? "", /^lb of dc\/web\//);
});

test("a missing Machine stops provisioning, but not deletion", async () => {
  const host = hostWith("BoxMachine", { size: "s" });
  const { reason, retry } = await host.reconcile("BoxMachine", "dc/web");
  assert.deepEqual([reason, retry], ["ContextMissing", false]);
  host.management.delete("BoxMachine", "dc/web");
  assert.equal((await host.reconcile("BoxMachine", "dc/web")).outcome, "done");
});

test("a spec that does not fit fails without a retry", async () => {
  const { reason, message, retry } = await hostWith("BoxMachine").reconcile("BoxMachine", "dc/web");
  assert.deepEqual(
    [reason, message, retry],
    ["InvalidSpec", "cannot decode spec: size: it is missing", false],
  );
});
