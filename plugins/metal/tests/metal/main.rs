//! Tests of the plugin's decisions on the SDK's fake host, and the fixture that they share.

mod allocation;
mod bookkeeping;
mod classes;
mod deletion;
mod description;
mod moving;
mod ownership;
mod reporting;
mod tenants;
mod waiting;

use capwasm_sdk::plugin::Verb;
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::testing::{FakeHost, Fault, Outcome, Report};
use serde_json::{Value, json};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1alpha3";
const POOL: &str = "metal.sidero.dev/v1alpha2";
const MOVE: &str = "clusterctl.cluster.x-k8s.io/move";
const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
const MACHINE_MARK: &str = "metal.capwasm.cluster.x-k8s.io/machine-mark";
const HELD_BY: &str = "metal.capwasm.cluster.x-k8s.io/held-by";
const MACHINE_FINALIZER: &str = "metalmachine.infrastructure.cluster.x-k8s.io";
const SERVER_FINALIZER: &str = "storage.finalizers.server.k8s.io";
const NONE: [&str; 0] = [];

/// A management cluster with the class `any`, and a workload cluster.
struct Fixture {
    host: FakeHost,
}

impl Fixture {
    /// Starts with these accepted and wiped Servers, which the class `any` lists.
    fn with_servers(names: &[&str]) -> Self {
        let mut fixture = Self {
            host: FakeHost::new(capwasm_metal::plugin, json!({})).unwrap(),
        };
        for name in names {
            fixture.add_server(name, json!({}));
        }
        fixture.add_class("any", json!({}));
        fixture
    }

    /// Starts with the machine `web` on the Server `s1`. The machine has no Node yet.
    fn with_bound_machine() -> Self {
        let mut fixture = Self::with_servers(&["s1", "s2"]);
        fixture.add_machine("web", from_class("any"));
        fixture.pass("MetalMachine", "web");
        fixture
    }

    fn add(&mut self, api_version: &str, kind: &str, name: &str, content: Value) {
        let namespace = is_namespaced(kind).then_some("default");
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}});
        self.host.management().insert(object);
        self.patch(kind, name, content);
    }

    fn add_server(&mut self, name: &str, changes: Value) {
        self.add(
            POOL,
            "Server",
            name,
            json!({"spec": {"accepted": true}, "status": {"isClean": true}}),
        );
        self.patch("Server", name, changes);
    }

    /// Adds a class, and runs the pass that writes its lists.
    fn add_class(&mut self, name: &str, spec: Value) -> Report {
        self.add(POOL, "ServerClass", name, json!({"spec": spec}));
        self.pass("ServerClass", name)
    }

    fn add_machine(&mut self, name: &str, spec: Value) {
        self.add(INFRASTRUCTURE, "MetalMachine", name, json!({"spec": spec}));
    }

    /// Adds the machine `namespace/name`, which has this Server's provider ID and gets no pass.
    fn add_machine_with_provider_id(&mut self, key: &str, server: &str, mut metadata: Value) {
        let (namespace, name) = key.split_once('/').unwrap();
        metadata["namespace"] = namespace.into();
        metadata["name"] = name.into();
        self.host.management().insert(json!({
            "apiVersion": INFRASTRUCTURE, "kind": "MetalMachine",
            "metadata": metadata, "spec": running_on(server),
        }));
    }

    /// Deletes a machine, and runs its pass.
    fn delete_machine(&mut self, name: &str) -> Report {
        self.delete("MetalMachine", name);
        self.pass("MetalMachine", name)
    }

    fn add_node(&mut self, name: &str, server: &str, provider_id: Option<&str>) {
        self.host.workload().insert(json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": {"metal.sidero.dev/uuid": server}},
            "spec": {"providerID": provider_id},
        }));
    }

    /// Binds a Server to the machine `namespace/name`, as another writer would.
    fn bind(&mut self, server: &str, holder: &str) {
        self.host.management().insert(binding(server, holder));
    }

    /// Binds a Server to a stored machine as Sidero does, with its UID and without a mark.
    fn bind_by_uid(&mut self, server: &str, machine: &str) {
        let mut binding = binding(server, &key("MetalMachine", machine));
        binding["spec"]["metalMachineRef"]["uid"] =
            self.get("MetalMachine", machine)["metadata"]["uid"].take();
        self.host.management().insert(binding);
    }

    fn get(&mut self, kind: &str, name: &str) -> Value {
        self.host.management().get(kind, &key(kind, name)).clone()
    }

    fn patch(&mut self, kind: &str, name: &str, patch: Value) {
        self.host.management().patch(kind, &key(kind, name), patch);
    }

    fn delete(&mut self, kind: &str, name: &str) {
        self.host.management().delete(kind, &key(kind, name));
    }

    fn pass(&mut self, kind: &str, name: &str) -> Report {
        self.host.reconcile(kind, &key(kind, name))
    }

    fn bindings(&mut self) -> Vec<String> {
        self.host.management().keys("ServerBinding")
    }

    #[track_caller]
    fn assert_unprovisioned(&mut self, machine: &str) {
        let machine = self.get("MetalMachine", machine);
        assert!(machine["spec"]["providerID"].is_null(), "{machine}");
        assert_ne!(machine["status"]["ready"], true);
    }

    fn server_of(&mut self, machine: &str) -> Value {
        self.get("MetalMachine", machine)["spec"]["serverRef"]["name"].take()
    }
}

fn is_namespaced(kind: &str) -> bool {
    kind.starts_with("Metal")
}

fn key(kind: &str, name: &str) -> String {
    if is_namespaced(kind) {
        format!("default/{name}")
    } else {
        name.to_owned()
    }
}

fn binding(server: &str, holder: &str) -> Value {
    let (namespace, name) = holder.split_once('/').unwrap();
    json!({
        "apiVersion": INFRASTRUCTURE, "kind": "ServerBinding", "metadata": {"name": server},
        "spec": {"metalMachineRef": {"namespace": namespace, "name": name, "uid": "from-before-a-restore"}},
    })
}

fn from_class(name: &str) -> Value {
    json!({"serverClassRef": {"name": name}})
}

fn on_server(name: &str) -> Value {
    json!({"serverRef": {"name": name, "namespace": "ignored"}})
}

fn running_on(server: &str) -> Value {
    json!({"serverRef": {"name": server}, "providerID": format!("sidero://{server}")})
}

fn count(pass: &Report, verb: Verb) -> usize {
    pass.writes
        .iter()
        .filter(|write| write.verb == verb)
        .count()
}

#[track_caller]
fn assert_waits_without_timer(pass: &Report, expected: &str) {
    assert!(
        matches!(&pass.outcome, Outcome::Wait { reason, delay: None, .. } if reason == expected),
        "{:?}",
        pass.outcome
    );
}
