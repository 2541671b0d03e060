//! Tests of the plugin's decisions on the SDK's fake host, and the fixture that they share.

mod addresses;
mod agents;
mod attachment;
mod claiming;
mod clusters;
mod containerd;
mod fake_computer;
mod heartbeats;
mod hosts;
mod installation;
mod nodes;
mod ownership;
mod rendering;
mod resets;
mod scripts;
mod tenants;
mod uninstall_secrets;
mod uninstalling;

use capwasm_sdk::plugin::Verb;
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::testing::{FakeHost, Fault, Outcome, Report};
use serde_json::{Value, json};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const CORE: &str = "cluster.x-k8s.io/v1beta2";
const CLUSTER: &str = "cluster.x-k8s.io/cluster-name";
const PAUSED: &str = "cluster.x-k8s.io/paused";
const MACHINE: &str = "byoh.infrastructure.cluster.x-k8s.io/byomachine-name";
const VERSION: &str = "byoh.infrastructure.cluster.x-k8s.io/k8sversion";
const UNREGISTERING: &str = "byoh.infrastructure.cluster.x-k8s.io/unregistering";
const MACHINE_MARK: &str = "byoh.capwasm.cluster.x-k8s.io/machine-mark";
const NEEDS_RESET: &str = "byoh.capwasm.cluster.x-k8s.io/needs-reset";
const HOST_NAMESPACE: &str = "byoh.capwasm.cluster.x-k8s.io/host-namespace";
const ALLOWED: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
const INSTALLED: &str = "K8sComponentsInstallationSucceeded";
const BOOTSTRAPPED: &str = "K8sNodeBootstrapSucceeded";
const TRUE: &str = "True";
const NODE_ABSENT: &str = "K8sNodeAbsent";
const CONFIG: &str = "K8sInstallerConfig";
const TEMPLATE: &str = "K8sInstallerConfigTemplate";
const AWAITING_SCRIPTS: &str = "InstallationSecretNotAvailable";
const NONE: [&str; 0] = [];

/// A management cluster with the Cluster `demo`, whose ByoCluster is `infra`, and an
/// installer template. Names without a namespace are in `default`.
struct Fixture {
    host: FakeHost,
}

impl Fixture {
    fn new(settings: Value) -> Self {
        let mut fixture = Self {
            host: FakeHost::new(capwasm_byoh::plugin, settings).unwrap(),
        };
        let cluster = json!({
            "spec": {
                "controlPlaneEndpoint": {"host": "192.0.2.10", "port": 6443},
                "infrastructureRef": {"kind": "ByoCluster", "name": "infra"},
            },
            "status": {"initialization": {"infrastructureProvisioned": true}},
        });
        fixture.add(CORE, "Cluster", "demo", cluster);
        let infrastructure = json!({
            "metadata": {"ownerReferences": [{"apiVersion": CORE, "kind": "Cluster", "name": "demo"}]},
            "spec": {"bundleLookupBaseRegistry": "example.com/lookup"},
        });
        fixture.add(INFRASTRUCTURE, "ByoCluster", "infra", infrastructure);
        let spec = json!({"bundleRepo": "example.com/bundles", "bundleType": "k8s"});
        let template = json!({"spec": {"template": {"spec": spec}}});
        fixture.add(INFRASTRUCTURE, TEMPLATE, "ubuntu", template);
        fixture
    }

    /// Starts with these free hosts, and the machine `web`, which has had no pass.
    fn with(hosts: &[&str], spec: Value) -> Self {
        let mut fixture = Self::new(json!({}));
        for name in hosts {
            fixture.add_host(name);
        }
        fixture.add_machine("web", spec);
        fixture
    }

    /// Starts with `web` on the host `h1` and no Node yet. The host `h2` is free.
    fn attached(spec: Value) -> Self {
        let mut fixture = Self::with(&["h1", "h2"], spec);
        fixture.reconcile_web();
        fixture
    }

    /// Starts with `web` on `h1`, whose agent skips installation and has reported its join.
    fn joined() -> Self {
        let mut fixture = Self::attached(json!({}));
        fixture.report("h1", BOOTSTRAPPED, TRUE);
        fixture
    }

    /// Starts with `web` provisioned on `h1`, and paired with its Node.
    fn provisioned() -> Self {
        let mut fixture = Self::joined();
        fixture.add_node("h1", None);
        assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
        fixture
    }

    fn add(&mut self, api_version: &str, kind: &str, name: &str, content: Value) {
        let key = key(name);
        let (namespace, name) = key.split_once('/').unwrap();
        let metadata = json!({"namespace": namespace, "name": name});
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        self.host.management().insert(object);
        self.patch(kind, &key, content);
    }

    fn add_host(&mut self, name: &str) {
        let system = system("Ubuntu 20.04.6 LTS", "amd64");
        self.add(INFRASTRUCTURE, "ByoHost", name, system);
    }

    fn add_machine(&mut self, name: &str, spec: Value) {
        let owner =
            json!({"version": "v1.34.3+fixture.1", "bootstrap": {"dataSecretName": "boot"}});
        self.add(CORE, "Machine", name, json!({"spec": owner}));
        let metadata = json!({
            "labels": {CLUSTER: "demo"},
            "ownerReferences": [{"apiVersion": CORE, "kind": "Machine", "name": name}],
        });
        let machine = json!({"metadata": metadata, "spec": spec});
        self.add(INFRASTRUCTURE, "ByoMachine", name, machine);
    }

    fn add_node(&mut self, name: &str, provider_id: Option<&str>) {
        self.host.workload().insert(json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name}, "spec": {"providerID": provider_id},
        }));
    }

    fn get(&mut self, kind: &str, name: &str) -> Value {
        self.host.management().get(kind, &key(name)).clone()
    }

    fn patch(&mut self, kind: &str, name: &str, patch: Value) {
        self.host.management().patch(kind, &key(name), patch);
    }

    fn delete(&mut self, kind: &str, name: &str) {
        self.host.management().delete(kind, &key(name));
    }

    fn pass(&mut self, kind: &str, name: &str) -> Report {
        self.host.reconcile(kind, &key(name))
    }

    fn reconcile_web(&mut self) -> Report {
        self.pass("ByoMachine", "web")
    }

    fn set_paused(&mut self, paused: bool) {
        self.patch("Cluster", "demo", json!({"spec": {"paused": paused}}));
    }

    /// Makes another writer patch a host just before the plugin next does.
    fn patch_before_next_write(&mut self, name: &str, patch: Value) {
        let key = key(name);
        let management = self.host.management();
        management.before_next(Verb::Patch, "ByoHost", move |cluster| {
            cluster.patch("ByoHost", &key, patch);
        });
    }

    /// Sets one of an agent's conditions to [`TRUE`], or to false for a reason.
    fn report(&mut self, host: &str, type_: &str, state: &str) {
        let mut conditions = self.host_conditions(host);
        conditions.retain(|condition| condition["type"] != type_);
        conditions.push(if state == TRUE {
            json!({"type": type_, "status": TRUE})
        } else {
            json!({"type": type_, "status": "False", "reason": state})
        });
        self.patch(
            "ByoHost",
            host,
            json!({"status": {"conditions": conditions}}),
        );
    }

    fn host_conditions(&mut self, host: &str) -> Vec<Value> {
        let host = self.get("ByoHost", host);
        host["status"]["conditions"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    fn host_condition(&mut self, host: &str, type_: &str) -> Value {
        let mut conditions = self.host_conditions(host).into_iter();
        conditions
            .find(|condition| condition["type"] == type_)
            .unwrap_or_default()
    }

    /// Makes a host look as if the original provider or the first release had attached it.
    fn remove_mark(&mut self, host: &str) {
        let annotations = json!({MACHINE_MARK: null, NEEDS_RESET: null});
        self.patch(
            "ByoHost",
            host,
            json!({"metadata": {"annotations": annotations}}),
        );
    }

    /// Returns the hosts that have the label of `web`.
    fn claimed(&mut self) -> Vec<String> {
        let mut hosts = self.host.management().keys("ByoHost");
        hosts
            .retain(|key| self.get("ByoHost", key)["metadata"]["labels"][MACHINE] == "default.web");
        let short = |key: &String| key.trim_start_matches("default/").to_owned();
        hosts.iter().map(short).collect()
    }

    fn annotation(&mut self, host: &str, key: &str) -> Value {
        self.get("ByoHost", host)["metadata"]["annotations"][key].clone()
    }

    /// Makes the host's agent join for `web`, and checks that the machine becomes ready.
    #[track_caller]
    fn assert_provisions_on(&mut self, host: &str) {
        self.reconcile_web();
        self.report(host, BOOTSTRAPPED, TRUE);
        self.add_node(host, None);
        assert_eq!(self.reconcile_web().outcome, Outcome::Done);
        assert_eq!(self.host_ready()["status"], TRUE);
    }

    #[track_caller]
    fn assert_unprovisioned(&mut self) {
        let machine = self.get("ByoMachine", "web");
        assert!(machine["spec"]["providerID"].is_null(), "{machine}");
        assert_ne!(machine["status"]["ready"], true);
        assert_eq!(self.host_ready()["status"], "False");
    }

    /// Returns the condition `BYOHostReady` of `web`.
    fn host_ready(&mut self) -> Value {
        let condition = self.get("ByoMachine", "web")["status"]["conditions"][0].clone();
        assert_eq!(condition["type"], "BYOHostReady");
        condition
    }
}

fn key(name: &str) -> String {
    if name.contains('/') {
        name.to_owned()
    } else {
        format!("default/{name}")
    }
}

fn system(image: &str, architecture: &str) -> Value {
    json!({"status": {"hostinfo": {"osname": "linux", "osimage": image, "architecture": architecture}}})
}

fn with_installer() -> Value {
    json!({"installerRef": {"apiVersion": INFRASTRUCTURE, "kind": TEMPLATE, "name": "ubuntu"}})
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn annotated(key: &str) -> Value {
    json!({"metadata": {"annotations": {key: ""}}})
}

fn shared_with(namespaces: &str) -> Value {
    json!({"metadata": {"annotations": {ALLOWED: namespaces}}})
}

/// Returns the patch with which an agent frees its host. It leaves `machineRef` for a later write.
fn cleaned_up() -> Value {
    json!({"metadata": {"labels": null, "annotations": {UNREGISTERING: null}}, "spec": null})
}

/// Returns `KIND REASON` for each event of the pass.
fn events(pass: &Report) -> Vec<String> {
    let events = pass.events.iter();
    events.map(|e| format!("{} {}", e.kind, e.reason)).collect()
}

#[track_caller]
fn assert_waits_without_timer(pass: &Report, expected: &str) {
    assert!(
        matches!(&pass.outcome, Outcome::Wait { reason, delay: None, .. } if reason == expected),
        "{:?}",
        pass.outcome
    );
}

#[track_caller]
fn assert_fails(pass: &Report, expected: &str, words: &str) {
    assert!(
        matches!(&pass.outcome, Outcome::Failure { reason, message, .. }
            if reason == expected && message.contains(words)),
        "{:?}",
        pass.outcome
    );
}
