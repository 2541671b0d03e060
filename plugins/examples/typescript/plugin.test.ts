import assert from "node:assert/strict";
import { test } from "node:test";

import { FakeHost, type Fault } from "capwasm-sdk/testing";

import plugin from "./plugin.ts";

const KIND = "ExampleMachine";
const WEB = "default/web";
const MARK = "default/web/5eed";
const BOOTING = [{ id: "vm-7", label: MARK }];

/** Returns a fake host with one machine, whose service gives these responses in order. */
function setUp(...answers: (object | Fault)[]) {
  const host = new FakeHost(plugin);
  host.grant({ http: ["https://vms.test"] });
  const web = { namespace: "default", name: "web" };
  host.management.insert(
    {
      apiVersion: "infrastructure.cluster.x-k8s.io/v1alpha1",
      kind: KIND,
      metadata: {
        ...web,
        annotations: { "capwasm.cluster.x-k8s.io/mark": MARK },
        ownerReferences: [{ kind: "Machine", name: "web" }],
      },
      spec: { image: "debian-13", credentials: { name: "service" } },
    },
    {
      apiVersion: "cluster.x-k8s.io/v1beta2",
      kind: "Machine",
      metadata: web,
      spec: { bootstrap: { dataSecretName: "web" } },
    },
    { apiVersion: "v1", kind: "Secret", metadata: web, data: { value: btoa("join") } },
    {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { namespace: "default", name: "service" },
      data: { url: btoa("https://vms.test"), token: btoa("t0k") },
    },
  );
  const methods: string[] = [];
  host.serve(({ method, url }) => {
    methods.push(method);
    if (method === "POST") assert.equal(new URL(url).searchParams.get("label"), MARK);
    const answer = answers.shift() ?? assert.fail("no further request");
    const headers = { "x-installation": "north" };
    return typeof answer === "string" ? answer : Response.json(answer, { headers });
  });
  return { host, methods };
}

test("a machine is provisioned once its VM has an address", async () => {
  const { host } = setUp([], { id: "vm-7" }, [{ id: "vm-7", label: MARK, ip: "10.0.0.7" }]);
  assert.equal((await host.reconcile(KIND, WEB)).reason, "Booting");
  assert.equal((await host.reconcile(KIND, WEB)).outcome, "done");

  const { spec, status } = host.management.get<{
    spec: { providerID: string };
    status: { addresses: unknown };
  }>(KIND, WEB);
  assert.equal(spec.providerID, "example://vm-7");
  assert.deepEqual(status.addresses, [{ type: "InternalIP", address: "10.0.0.7" }]);
});

test("a lost reply makes no second VM", async () => {
  const { host, methods } = setUp([], "reply-lost", BOOTING);
  assert.equal((await host.reconcile(KIND, WEB)).reason, "UnknownOutcome");
  assert.equal((await host.reconcile(KIND, WEB)).reason, "Booting");
  assert.deepEqual(methods, ["GET", "POST", "GET"]);
});

test("a machine is removed once its VM is gone", async () => {
  const { host } = setUp(BOOTING, BOOTING, {}, []);
  await host.reconcile(KIND, WEB);
  host.management.delete(KIND, WEB);
  assert.equal((await host.reconcile(KIND, WEB)).reason, "Destroying");
  assert.equal((await host.reconcile(KIND, WEB)).outcome, "done");
  assert.deepEqual(host.management.keys(KIND), []);
});

test("a VM without the mark is left alone", async () => {
  const { host, methods } = setUp([{ id: "vm-3" }], [{ id: "vm-3" }]);
  assert.equal((await host.reconcile(KIND, WEB)).reason, "NotOwner");
  host.management.delete(KIND, WEB);
  assert.equal((await host.reconcile(KIND, WEB)).outcome, "done");
  assert.deepEqual(methods, ["GET", "GET"]);
});
