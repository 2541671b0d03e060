//! The fixture that every test of the host starts from, and helpers that build the probe's steps.

use std::ops::Deref;

use base64::prelude::*;
pub use capwasm_testbed::{
    Api, Bed, Calls, Effect, Flavour, Host, HostCommand, Kind, Object, PLUGIN_NAMESPACE, Plugin,
    Provider, Proxy, Request, Shape, assert_mentions, eventually, kinds::*, process,
};
pub use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use super::web::Web;

pub const GROUP: &str = "probe.capwasm.test";
pub const VERSION: &str = "probe.capwasm.test/v1";
pub const PROBE: Kind = Kind::namespaced(VERSION, "Probe", "probes");
pub const SECOND_PROBE: Kind = Kind::namespaced(VERSION, "SecondProbe", "secondprobes");
pub const PROBE_MACHINE: Kind = Kind::namespaced(VERSION, "ProbeMachine", "probemachines");
pub const PROBE_CLUSTER: Kind = Kind::namespaced(VERSION, "ProbeCluster", "probeclusters");
/// A kind for plugins to read and write, which has no controller.
pub const WIDGET: Kind = Kind::namespaced(VERSION, "Widget", "widgets");
/// A kind whose CRD is not installed unless a test adds it.
pub const GADGET: Kind = Kind::namespaced(VERSION, "Gadget", "gadgets");

pub const FINALIZER: &str = "probe.capwasm.test/cleanup";
pub const ALL_VERBS: [&str; 5] = ["get", "list", "create", "patch", "delete"];

/// A host that runs the plugin `probe` and reaches the API server through a proxy. It derefs to an
/// administrator's client.
pub struct World {
    pub host: Host,
    pub proxy: Proxy,
    pub web: Web,
    pub digest: String,
    pub bed: Bed,
}

const PROBE_CRDS: Provider = Provider {
    plugin: "probe",
    upstream: "",
    upstream_labels: &[],
};

pub async fn lease(shape: Shape) -> Bed {
    let flavour = Flavour {
        shape,
        ..Flavour::DEFAULT
    };
    Bed::lease(flavour, &[PROBE_CRDS]).await
}

/// A bed with a real API server.
pub async fn lease_real() -> Bed {
    Bed::lease(Flavour::DEFAULT.on_real_server(), &[PROBE_CRDS]).await
}

impl World {
    pub async fn start(plugin: Plugin) -> Self {
        Self::on(lease(Shape::V1Beta2).await, plugin, &[]).await
    }

    /// Starts a world on a real API server.
    pub async fn start_real(plugin: Plugin) -> Self {
        Self::on(lease_real().await, plugin, &[]).await
    }

    pub async fn on(bed: Bed, plugin: Plugin, flags: &[&str]) -> Self {
        let digest = bed.install(&plugin).await;
        let proxy = bed.proxy();
        let command = flags.iter().fold(bed.host().via(&proxy), HostCommand::arg);
        let host = command.start().await;
        bed.wait_running("probe", &digest).await;
        Self {
            host,
            proxy,
            web: Web::start().await,
            digest,
            bed,
        }
    }

    pub async fn add_plugin(&self, plugin: &Plugin) -> Object {
        let digest = self.bed.install(plugin).await;
        self.bed.wait_running(plugin.name(), &digest).await
    }

    /// Starts a new host without the old one's compiled code and status, and returns its cache
    /// folder. The old host must have stopped.
    pub async fn replace_host(&mut self, plugin: &str) -> tempfile::TempDir {
        self.system().delete(WASM_PLUGIN, plugin).await;
        let cache = process::scratch("cache");
        let command = self.bed.host().arg("--cache-dir").arg(cache.path());
        self.host = command.start().await;
        cache
    }

    /// A client for the plugin namespace.
    pub fn system(&self) -> Api {
        self.within(PLUGIN_NAMESPACE)
    }

    pub async fn wait_version(&self, version: &str) -> Object {
        let check =
            |plugin: &Object| plugin.holds("Ready") && plugin.text("/status/version") == version;
        self.bed.wait_plugin("probe", check).await
    }

    /// Waits until a plugin is unready for this reason, with these words in its message.
    pub async fn wait_unready(&self, name: &str, reason: &str, words: &[&str]) -> Object {
        let check = |plugin: &Object| {
            plugin.condition("Ready")["status"] == "False"
                && plugin.reason("Ready") == reason
                && words
                    .iter()
                    .all(|word| plugin.message("Ready").contains(word))
        };
        self.bed.wait_plugin(name, check).await
    }

    /// Replaces the probe's `site.yaml`, and waits until that is in force.
    pub async fn configure(&self, mut site: Value) {
        let version = format!("site-{}", fastrand::u32(..));
        site["settings"]["version"] = json!(version);
        self.bed.write_site("probe", &site.to_string()).await;
        self.wait_version(&version).await;
    }

    pub async fn edit_manifest(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let config_map = self.system().get(CONFIG_MAP, name).await;
        let mut manifest = serde_saphyr::from_str(config_map.text("/data/plugin.yaml")).unwrap();
        edit(&mut manifest);
        let patch = json!({"data": {"plugin.yaml": manifest.to_string()}});
        self.system().patch(CONFIG_MAP, name, patch).await;
    }

    /// Replaces all of the probe's grants but those on its own kind, and keeps the
    /// host's RBAC as it is.
    pub async fn grant_only(&self, mut grants: Value) {
        let mut rules = vec![rule(
            GROUP,
            &["probes", "probes/status"],
            &["get", "list", "patch"],
        )];
        rules.extend(
            grants["management"]
                .as_array()
                .into_iter()
                .flatten()
                .cloned(),
        );
        grants["management"] = rules.into();
        let version = format!("grants-{}", fastrand::u32(..));
        self.edit_manifest("probe", |manifest| {
            manifest["grants"] = grants;
            manifest["settings"]["version"] = json!(version);
        })
        .await;
        self.wait_version(&version).await;
    }

    /// Runs steps once in a new Probe, and returns their results.
    pub async fn ask(&self, steps: Value) -> Vec<Value> {
        ask(self, PROBE, json!({}), steps).await
    }

    /// Runs each step, and checks that it ends in `ok` or with this error code.
    pub async fn expect(&self, cases: &[(Value, &str)]) -> Vec<Value> {
        let steps = cases.iter().map(|(step, _)| step.clone()).collect();
        let results = self.ask(steps).await;
        assert_step_results(cases, &results);
        results
    }

    /// Creates a Probe with these steps.
    pub async fn add_probe(&self, name: &str, steps: Value) {
        self.create(PROBE, name, json!({"spec": {"steps": steps}}))
            .await;
    }

    pub async fn set_steps(&self, kind: Kind, name: &str, steps: Value) -> Object {
        self.patch(kind, name, json!({"spec": {"steps": steps}}))
            .await
    }

    /// Waits until a Probe's results pass `check`.
    pub async fn wait_report(&self, name: &str, check: impl Fn(&Value) -> bool) -> Value {
        report(&self.wait(PROBE, name, |probe| check(&report(probe))).await)
    }

    /// Waits until `count` passes over an object have ended.
    pub async fn wait_passes(&self, kind: Kind, name: &str, count: usize) {
        eventually(&format!("{count} passes over {name}"), async || {
            let passes = self.host.passes_of(kind, name);
            if passes.len() >= count {
                Ok(())
            } else {
                Err(format!("{passes:#?}"))
            }
        })
        .await;
    }

    pub fn passes(&self, kind: Kind, name: &str) -> usize {
        self.host.passes_of(kind, name).len()
    }

    pub async fn add_secret(&self, name: &str, value: &str) {
        self.create(SECRET, name, secret(value)).await;
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}

/// Runs steps once in a new subject with this metadata, and returns their results.
pub async fn ask(api: &Api, kind: Kind, metadata: Value, steps: Value) -> Vec<Value> {
    let name = format!("ask-{}", fastrand::u32(..));
    let spec = json!({"steps": steps, "once": true});
    api.create(kind, &name, json!({"metadata": metadata, "spec": spec}))
        .await;
    let has_ended =
        |subject: &Object| !report(subject).is_null() || subject.reason("Ready") == "InvalidScript";
    let subject = api.wait(kind, &name, has_ended).await;
    serde_json::from_value(report(&subject)).unwrap_or_else(|_| panic!("{subject:?}"))
}

/// The results of a subject's last complete script, or null.
pub fn report(subject: &Object) -> Value {
    serde_json::from_str(subject.text("/status/report")).unwrap_or_default()
}

/// A plugin that compiles in moments.
pub fn tiny(version: &str) -> Plugin {
    Plugin::from_bytes("tiny", &super::guest::tiny(version, ""))
}

/// Waits until [`tiny`] has given a new object a pass.
pub async fn assert_tiny_serves(bed: &Bed) {
    let name = format!("p{}", fastrand::u32(..));
    bed.api.create(SECOND_PROBE, &name, json!({})).await;
    bed.api
        .wait(SECOND_PROBE, &name, |it| it.holds("Ready"))
        .await;
}

/// The probe, with this description.
pub fn probe(description: Value) -> Plugin {
    Plugin::built("probe").set("description", &description.to_string())
}

/// A probe for Probes that may do anything to Widgets, and talk to the test's server.
pub fn widget_probe() -> Plugin {
    probe_with(json!({"kind": "Probe"}))
}

/// Like [`widget_probe`], with this controller.
pub fn probe_with(controller: Value) -> Plugin {
    let widgets = rule(GROUP, &["widgets", "widgets/status"], &ALL_VERBS);
    probe(json!({"controllers": [controller], "optional": {"management": [widgets]}}))
        .allow_http("http://127.0.0.1:*")
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// A step that calls Kubernetes. `options` are those of the probe's `Target`.
pub fn call(verb: &str, kind: Kind, name: &str, options: Value) -> Value {
    let target = json!({"apiVersion": kind.api_version, "kind": kind.kind, "name": name});
    json!({verb: merged(target, options)})
}

pub fn get(kind: Kind, name: &str) -> Value {
    call("get", kind, name, json!({}))
}

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn digest_of(bytes: &[u8]) -> String {
    let hex: String = Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("sha256:{hex}")
}

pub fn secret(value: &str) -> Value {
    json!({"data": {"value": BASE64_STANDARD.encode(value)}})
}

/// The names in the result of a `list` step.
pub fn names(result: &Value) -> Vec<&str> {
    let items = result["ok"]
        .as_array()
        .unwrap_or_else(|| panic!("{result} is no list"));
    items
        .iter()
        .filter_map(|item| item["metadata"]["name"].as_str())
        .collect()
}

/// A CRD of one version, with the status subresource.
pub fn crd(kind: Kind, labels: Value, status: Value) -> String {
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
    });
    json!({
        "apiVersion": CRD.api_version, "kind": CRD.kind,
        "metadata": {"name": format!("{}.{GROUP}", kind.plural), "labels": labels},
        "spec": {
            "group": GROUP, "scope": "Namespaced", "versions": [version],
            "names": {"kind": kind.kind, "plural": kind.plural},
        },
    })
    .to_string()
}

/// A CRD for [`GADGET`] whose status has a report and conditions.
pub fn gadget_crd() -> String {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let properties =
        json!({"report": {"type": "string"}, "conditions": {"type": "array", "items": open}});
    crd(
        GADGET,
        json!({}),
        json!({"type": "object", "properties": properties}),
    )
}

#[track_caller]
pub fn assert_step_results(cases: &[(Value, &str)], results: &[Value]) {
    assert_eq!(cases.len(), results.len());
    let wrong: Vec<_> = cases
        .iter()
        .zip(results)
        .filter(|((_, wanted), result)| result["error"].as_str().unwrap_or("ok") != *wanted)
        .map(|((step, wanted), result)| format!("{step}\n  should end in {wanted}: {result}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The message of a failed step.
pub fn message(result: &Value) -> &str {
    result["message"].as_str().unwrap_or_default()
}
