//! The setup and the helpers that all scenarios of this provider share.

use std::{collections::BTreeMap, ops::Deref};

pub use capwasm_sim::{
    Call, Calls, Outcome,
    cloudstack::{world::*, *},
};
pub use capwasm_testbed::{
    Api, Bed, Calls as KubeCalls, Effect as KubeEffect, Flavour, Host, Kind, Object, Origin,
    Plugin, Proxy, assert_mentions,
    cloudstack::*,
    eventually,
    kinds::*,
    scenarios,
    standin::capi::{self, CLUSTER_NAME, CONTROL_PLANE, Capi, PAUSED},
};
pub use serde_json::{Value, json};

pub const MACHINE_FINALIZER: &str = "cloudstackmachine.infrastructure.cluster.x-k8s.io";
pub const DOMAIN_LABEL: &str = "cloudstackfailuredomain.infrastructure.cluster.x-k8s.io/name";

/// The Cluster that [`World::start`] makes, and its one failure domain.
pub const MAIN: &str = "main";
pub const FD1: &str = "fd1";
/// The Secret with the root administrator's keys.
pub const CREDENTIALS: &str = "credentials";
pub const ENDPOINT: &str = "192.0.2.1";

pub const DEPLOY: &str = "deployVirtualMachine";
pub const DESTROY: &str = "destroyVirtualMachine";
pub const LIST_VMS: &str = "listVirtualMachines";

/// A host that runs the cloudstack plugin behind a proxy, Cluster API's stand-in and
/// a simulator. It derefs to an administrator's client for the management cluster.
pub struct World {
    pub host: Host,
    pub capi: Capi,
    pub proxy: Proxy,
    pub sim: CloudStack,
    pub bed: Bed,
}

impl World {
    /// Starts a world with the Cluster [`MAIN`], provisioned on the first zone's shared network.
    pub async fn start(flavour: Flavour) -> Self {
        Self::start_with(flavour, Options::default(), plugin()).await
    }

    pub async fn start_with(flavour: Flavour, options: Options, plugin: Plugin) -> Self {
        let world = Self::empty_with(flavour, options, plugin).await;
        world.add_cluster(MAIN, [world.shared_domain(FD1, 0)]).await;
        world.wait_provisioned(MAIN).await;
        world
    }

    /// Starts a world that has only the Secret [`CREDENTIALS`].
    pub async fn empty(flavour: Flavour) -> Self {
        Self::empty_with(flavour, Options::default(), plugin()).await
    }

    pub async fn empty_with(flavour: Flavour, options: Options, plugin: Plugin) -> Self {
        let sim = CloudStack::start(options).await.expect("a simulator");
        let bed = Bed::lease(flavour, &[CLOUDSTACK]).await;
        let (digest, capi) = tokio::join!(bed.install(&plugin), Capi::start(&bed));
        let proxy = bed.proxy();
        let host = bed.host().via(&proxy).start().await;
        bed.wait_running("cloudstack", &digest).await;
        write_secret(&bed.api, CREDENTIALS, sim.secret()).await;
        Self {
            host,
            capi,
            proxy,
            sim,
            bed,
        }
    }

    pub fn clusters(&self) -> Kind {
        self.bed.flavour.shape.cluster()
    }

    pub fn machines(&self) -> Kind {
        self.bed.flavour.shape.machine()
    }

    /// A failure domain that uses [`CREDENTIALS`]. Unless the network exists, the
    /// plugin makes an isolated one.
    pub fn domain(&self, name: &str, zone: &str, network: &str) -> Value {
        json!({
            "name": name,
            "acsEndpoint": {"name": CREDENTIALS, "namespace": self.namespace()},
            "zone": {"name": zone, "network": {"name": network}},
        })
    }

    /// A failure domain on the shared network of the zone with this index.
    pub fn shared_domain(&self, name: &str, zone: usize) -> Value {
        self.domain(name, ZONES[zone], SHARED_NETWORKS[zone])
    }

    /// Adds a Cluster and its CloudStackCluster, with the endpoint [`ENDPOINT`].
    pub async fn add_cluster(&self, name: &str, domains: impl IntoIterator<Item = Value>) {
        self.add_cluster_at(name, ENDPOINT, domains).await;
    }

    /// Adds a Cluster with this endpoint host. If it is empty, the plugin chooses one.
    pub async fn add_cluster_at(
        &self,
        name: &str,
        host: &str,
        domains: impl IntoIterator<Item = Value>,
    ) {
        self.create(CS_CLUSTER, name, cloudstack_cluster(host, domains))
            .await;
        self.capi.add_cluster(self, name, CS_CLUSTER).await;
    }

    /// Waits until Cluster API has seen the infrastructure turn ready, and returns
    /// the CloudStackCluster.
    pub async fn wait_provisioned(&self, name: &str) -> Object {
        self.wait(self.clusters(), name, |cluster| {
            cluster.text("/status/phase") == "Provisioned"
        })
        .await;
        self.get(CS_CLUSTER, name).await
    }

    /// Waits for the CloudStackFailureDomain that a cluster lists under this name.
    pub async fn domain_object(&self, cluster: &str, name: &str) -> Object {
        let is_it = |domain: &Object| {
            domain.label(CLUSTER_NAME) == Some(cluster) && domain.text("/spec/name") == name
        };
        let domains = self.wait_list(FAILURE_DOMAIN, |all| all.iter().any(is_it));
        let found = domains.await.into_iter().find(is_it);
        found.expect("it was just seen")
    }

    /// Adds a Machine to [`MAIN`], and its CloudStackMachine with [`machine_spec`].
    pub async fn add_machine(&self, name: &str, spec: Value) {
        self.add_machine_to(MAIN, name, spec, json!({})).await;
    }

    /// Adds a machine to any Cluster, with `owner` merged into the Machine.
    pub async fn add_machine_to(&self, cluster: &str, name: &str, spec: Value, owner: Value) {
        self.create(CS_MACHINE, name, json!({"spec": machine_spec(spec)}))
            .await;
        self.capi
            .add_machine_with(self, cluster, name, CS_MACHINE, owner)
            .await;
    }

    /// Waits until a CloudStackMachine is ready and has its checker.
    pub async fn wait_ready(&self, name: &str) -> Object {
        let machine = self
            .wait(CS_MACHINE, name, |machine| machine.is("/status/ready"))
            .await;
        self.wait(CHECKER, instance_id(&machine), |_| true).await;
        machine
    }

    /// Waits until a CloudStackMachine is ready, registers its Node as a kubelet
    /// would, and waits until the Machine runs. Returns the CloudStackMachine.
    pub async fn join(&self, name: &str) -> Object {
        let machine = self.wait_ready(name).await;
        let node = json!({"spec": {"providerID": machine.text("/spec/providerID")}});
        self.bed.workload().await.api.create(NODE, name, node).await;
        self.wait(self.machines(), name, |owner| {
            owner.text("/status/phase") == "Running"
        })
        .await;
        machine
    }

    /// Deletes a Machine, and waits until it and its CloudStackMachine are gone.
    pub async fn remove_machine(&self, name: &str) {
        self.delete(self.machines(), name).await;
        self.wait_removed(name).await;
    }

    pub async fn wait_removed(&self, name: &str) {
        self.wait_gone(self.machines(), name).await;
        self.wait_gone(CS_MACHINE, name).await;
    }

    pub async fn remove_cluster(&self, name: &str) {
        self.delete(self.clusters(), name).await;
        self.wait_gone(self.clusters(), name).await;
    }

    /// Waits until an object shows all these words, in any case, and returns the
    /// `reason: message` that has them. They must be in a false `Ready` on our CRDs
    /// if the object has that condition, and otherwise in an event.
    pub async fn wait_shown(&self, kind: Kind, name: &str, words: &[&str]) -> String {
        self.wait_text(kind, name, words, async || {
            let object = self.find(kind, name).await;
            match object.as_ref().map(|object| object.condition("Ready")) {
                Some(ready) if ready["status"] == "True" => Vec::new(),
                Some(ready) if ready.is_object() => vec![reason_and_message(ready)],
                _ => self.event_lines(kind, name).await,
            }
        })
        .await
    }

    /// Waits until an event about an object has all these words, on either set of CRDs.
    pub async fn wait_event_with(&self, kind: Kind, name: &str, words: &[&str]) -> String {
        self.wait_text(kind, name, words, async || {
            self.event_lines(kind, name).await
        })
        .await
    }

    /// Waits for one of the original provider's events, given as a prefix of `type/reason:
    /// message`.
    pub async fn wait_machine_event(&self, name: &str, start: &str) -> Object {
        let line =
            |event: &Object| format!("{}/{}", event.text("/type"), reason_and_message(event));
        let event = eventually(&format!("{start:?} on {name}"), async || {
            let events = self.events(CS_MACHINE, name).await;
            let found = events.iter().find(|event| line(event).starts_with(start));
            let lines = || events.iter().map(line).collect::<Vec<_>>().join("\n");
            found.cloned().ok_or_else(lines)
        })
        .await;
        assert_eq!(event.text("/source/component"), "capc-machine-controller");
        event
    }

    /// The `reason: message` of each event about an object.
    pub async fn event_lines(&self, kind: Kind, name: &str) -> Vec<String> {
        let events = self.events(kind, name).await;
        events.iter().map(|e| reason_and_message(e)).collect()
    }

    async fn wait_text(
        &self,
        kind: Kind,
        name: &str,
        words: &[&str],
        texts: impl AsyncFn() -> Vec<String>,
    ) -> String {
        let has_words = |text: &&String| {
            let text = text.to_lowercase();
            words.iter().all(|word| text.contains(&word.to_lowercase()))
        };
        let what = format!("{} {name} to show {words:?}", kind.kind);
        let text = eventually(&what, async || {
            let texts = texts().await;
            let found = texts.iter().find(has_words).cloned();
            found.ok_or_else(|| format!("{texts:#?}"))
        })
        .await;
        assert!(!text.starts_with("PluginTrapped"), "{text}");
        text
    }

    /// Waits until the simulator's state passes `check`.
    pub async fn wait_cloud(&self, what: &str, check: impl Fn(&Cloud) -> bool) -> Cloud {
        eventually(what, async || {
            let cloud = self.sim.cloud();
            if check(&cloud) {
                Ok(cloud)
            } else {
                Err(format!("{:#?}", cloud.holdings()))
            }
        })
        .await
    }

    /// Waits for this many more passes over an object.
    pub async fn wait_passes(&self, kind: Kind, name: &str, more: usize) {
        let count = || self.host.passes_of(kind, name).len();
        let wanted = count() + more;
        let what = format!("{wanted} passes over {} {name}", kind.kind);
        eventually(&what, async || match count() {
            count if count >= wanted => Ok(()),
            count => Err(count.to_string()),
        })
        .await;
    }

    /// The calls that asked for a VM of this name, whatever became of them.
    pub fn deploys_of(&self, name: &str) -> Vec<Call> {
        let mut calls = self.sim.calls_to(DEPLOY);
        calls.retain(|call| call.param("name") == Some(name));
        calls
    }

    /// The names of the simulator's VMs, sorted.
    pub fn vm_names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.sim.cloud().vms.into_iter().map(|vm| vm.name));
        names.sort();
        names
    }

    /// The simulator's VM of this name or ID, which must exist.
    #[track_caller]
    pub fn vm(&self, name: &str) -> Vm {
        let vm = self.sim.cloud().vm(name).cloned();
        vm.unwrap_or_else(|| panic!("there is no VM {name}"))
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}

/// The plugin with a short period, and a grant for simulators without TLS.
pub fn plugin() -> Plugin {
    plugin_polling("100ms")
}

pub fn plugin_polling(period: &str) -> Plugin {
    // Any port, so that all tests share one run of `capwasm pack`.
    Plugin::built("cloudstack")
        .set("pollPeriod", period)
        .allow_http("http://127.0.0.1:*")
}

/// Creates or replaces a Secret.
pub async fn write_secret(api: &Api, name: &str, values: BTreeMap<String, String>) {
    use base64::prelude::*;

    let encoded = values
        .into_iter()
        .map(|(key, value)| (key, BASE64_STANDARD.encode(value)));
    let data = BTreeMap::from_iter(encoded);
    api.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}),
    )
    .await;
}

/// Lets every namespace use a Secret.
pub async fn share_secret(api: &Api, name: &str) {
    let allowed = "capwasm.cluster.x-k8s.io/allowed-namespaces";
    api.annotate(SECRET, name, allowed, Some("*")).await;
}

pub fn cloudstack_cluster(host: &str, domains: impl IntoIterator<Item = Value>) -> Value {
    json!({"spec": {
        "controlPlaneEndpoint": {"host": host, "port": 6443},
        "failureDomains": Vec::from_iter(domains),
    }})
}

/// A small VM of the public template, with `extra` merged in.
pub fn machine_spec(extra: Value) -> Value {
    let spec = json!({"offering": {"name": SMALL}, "template": {"name": TEMPLATE}});
    merged(spec, extra)
}

/// Returns the fields of a Machine in this failure domain, for [`World::add_machine_to`].
pub fn placed_in(domain: &str) -> Value {
    json!({"spec": {"failureDomain": domain}})
}

/// Returns the fields of a control-plane Machine, for [`World::add_machine_to`].
pub fn control_plane() -> Value {
    json!({"metadata": {"labels": {CONTROL_PLANE: ""}}})
}

/// Returns a data disk for [`machine_spec`], with the fields that upstream's CRD requires.
pub fn with_disk(offering: Value) -> Value {
    let mount =
        json!({"mountPath": "/data", "device": "/dev/vdb", "filesystem": "ext4", "label": "data"});
    json!({"diskOffering": merged(mount, offering)})
}

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn instance_id(machine: &Object) -> &str {
    machine.text("/spec/instanceID")
}

fn reason_and_message(value: &Value) -> String {
    let [reason, message] = ["reason", "message"].map(|key| value[key].as_str().unwrap_or(""));
    format!("{reason}: {message}")
}

#[track_caller]
pub fn assert_controlled_by(object: &Object, owner: &Object) {
    let mut owners = object.items("/metadata/ownerReferences").iter();
    assert!(
        owners.any(|other| other["uid"] == owner.uid() && other["controller"] == true),
        "{object:?}"
    );
}
