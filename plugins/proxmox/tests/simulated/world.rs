//! The setup and the helpers that these tests share.

use std::ops::Deref;
use std::time::Duration;

pub use capwasm_inprocess::*;
use capwasm_sdk::runtime::EventType;
use capwasm_sim::Fault;
pub use capwasm_sim::proxmox::{world::*, *};
pub use capwasm_sim::{Call, Calls};
pub use serde_json::{Value, json};

use capwasm_inprocess::Kind;

use crate::manual;

pub const CLAIM: Kind = Kind::new("ipam.cluster.x-k8s.io/v1beta2", "IPAddressClaim");
pub const POOL_KIND: Kind = Kind::new("ipam.cluster.x-k8s.io/v1alpha2", "InClusterIPPool");
const IP_ADDRESS: Kind = Kind::new(CLAIM.api_version, "IPAddress");

pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
pub const STATE: &str = "capwasm.cluster.x-k8s.io/state";
/// The storage for ISOs that the manual's commands add.
pub const MANUALS_ISO_STORAGE: &str = "capi-iso";
/// The Cluster that every world starts with.
pub const MAIN: &str = "main";
const CREDENTIALS: &str = "credentials";

/// The provider's API version.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V1Alpha1,
    V1Alpha2,
}

impl Version {
    fn kind(self, name: &'static str) -> Kind {
        let api_version = match self {
            Self::V1Alpha1 => "infrastructure.cluster.x-k8s.io/v1alpha1",
            Self::V1Alpha2 => "infrastructure.cluster.x-k8s.io/v1alpha2",
        };
        Kind::new(api_version, name)
    }
}

/// The plugin, a simulator that is prepared with the manual's commands, and the provisioned Cluster
/// [`MAIN`]. It derefs to the [`Bed`].
pub struct World {
    pub sim: Proxmox,
    pub version: Version,
    bed: Bed,
}

impl World {
    /// Starts one world for each API version.
    pub fn both_versions() -> [Self; 2] {
        [Version::V1Alpha1, Version::V1Alpha2].map(Self::start)
    }

    pub fn start(version: Version) -> Self {
        Self::start_with(version, Options::default())
    }

    /// Starts a world with shared storage, whose token may also use every VM and bridge.
    pub fn start_with(version: Version, mut options: Options) -> Self {
        options.shared_storage = true;
        let world = Self::build(version, options, json!({}));
        world.allow("/vms", "CapiTemplate,CapiMachines");
        world.allow("/sdn/zones/localnetwork", "CapiBridge");
        world.allow("/storage/shared", "CapiDisks");
        world
    }

    pub fn new_installations() -> [Self; 2] {
        [Version::V1Alpha1, Version::V1Alpha2].map(|it| Self::new_installation(it, Release::New))
    }

    /// Starts a world with local storage, whose token has exactly the manual's privileges.
    pub fn new_installation(version: Version, release: Release) -> Self {
        let options = Options {
            release,
            ..Options::default()
        };
        Self::build(version, options, json!({}))
    }

    pub fn build(version: Version, mut options: Options, settings: Value) -> Self {
        let kinds = ["ProxmoxCluster", "ProxmoxMachine"].map(|name| version.kind(name));
        let bed = Bed::new(capwasm_proxmox::plugin, settings, &kinds);
        bed.set_extra_controller(allocate_address);

        options.task_duration = Duration::ZERO;
        // The lag follows the real clock. Making it endless keeps every run the same.
        options.resources_lag = Duration::MAX;
        let release = options.release;
        let sim = bed.block_on(Proxmox::start(options)).unwrap();
        manual::prepare(&sim, release);
        bed.connect(sim.url(), sim.service());
        bed.write_secret(CREDENTIALS, sim.secret());

        let world = Self { sim, version, bed };
        world.add_cluster(MAIN, json!({}));
        world.wait_cluster_provisioned(MAIN);
        world
    }

    /// Grants the manual's roles on a further path.
    pub fn allow(&self, path: &str, roles: &str) {
        let line = format!("acl modify {path} --users capi@pve --roles {roles}");
        self.sim.pveum(&line).unwrap();
    }

    /// Returns the one of two values that goes with the API version.
    pub fn pick<T>(&self, v1alpha1: T, v1alpha2: T) -> T {
        match self.version {
            Version::V1Alpha1 => v1alpha1,
            Version::V1Alpha2 => v1alpha2,
        }
    }

    pub fn px_clusters(&self) -> Kind {
        self.version.kind("ProxmoxCluster")
    }

    pub fn px_machines(&self) -> Kind {
        self.version.kind("ProxmoxMachine")
    }

    /// Adds a pool with addresses in this /24, such as `10.9.0`, and returns a reference to it.
    pub fn add_pool(&self, name: &str, subnet: &str) -> Value {
        self.create(POOL_KIND, name, json!({"spec": pool_spec(subnet)}));
        json!({"apiGroup": "ipam.cluster.x-k8s.io", "kind": POOL_KIND.kind, "name": name})
    }

    /// Returns the fields of a Machine whose bootstrap data is an Ignition config.
    pub fn with_ignition(&self) -> Value {
        let config = r#"{"ignition": {"version": "2.3.0"}}"#;
        let data = [("value", config), ("format", "ignition")];
        self.write_secret("ignition", data.map(|(k, v)| (k.into(), v.into())).into());
        json!({"spec": {"bootstrap": {"dataSecretName": "ignition"}}})
    }

    /// The reasons of the warnings about a ProxmoxMachine, each once.
    pub fn warnings(&self, name: &str) -> Vec<String> {
        let events = self.events(self.px_machines(), name).into_iter();
        let warnings = events.filter(|it| it.type_ == EventType::Warning);
        let mut reasons = sorted(warnings.map(|it| it.reason));
        reasons.dedup();
        reasons
    }

    /// Adds a cluster with [`CREDENTIALS`] and a subnet of its own, with `spec` merged in.
    pub fn add_cluster(&self, name: &str, spec: Value) {
        let subnet = format!("10.0.{}", self.names(self.px_clusters()).len());
        let base = json!({
            "controlPlaneEndpoint": {"host": "10.0.0.5", "port": 6443},
            "ipv4Config": pool_spec(&subnet),
            "dnsServers": ["10.0.0.2"],
            "credentialsRef": {"name": CREDENTIALS},
        });
        self.create_cluster(
            self.px_clusters(),
            name,
            json!({"spec": merged(base, spec)}),
        );
    }

    /// Adds a machine to any Cluster, with `owner` merged into the Machine.
    pub fn add_machine_to(&self, cluster: &str, name: &str, spec: Value, owner: Value) {
        let body = json!({"spec": self.machine_spec(spec)});
        self.create_machine(self.px_machines(), cluster, name, body, owner);
    }

    #[track_caller]
    pub fn add_ready(&self, name: &str) {
        self.add_machine(name, json!({}));
        self.wait_ready(name);
    }

    /// Waits until a machine is ready, and gives its Machine a Node.
    #[track_caller]
    pub fn join(&self, name: &str) {
        self.wait_ready(name);
        self.register_node(name);
    }

    /// Waits until the VM of this name has neither its ISO nor the tag that says so.
    #[track_caller]
    pub fn wait_ejected(&self, name: &str) {
        self.wait_until(&format!("the ISO of {name} to be removed"), || {
            let vm = self.vm(name);
            let has_iso = self
                .holdings()
                .isos
                .iter()
                .any(|iso| iso.name == iso_name(&vm));
            !has_iso && !vm.tags().contains(&ISO_TAG)
        });
        let options = self.vm(name).config;
        assert!(options.values().any(|it| it == "none,media=cdrom"));
    }

    /// Pauses a ProxmoxMachine, runs `act`, and resumes the machine.
    pub fn while_paused(&self, name: &str, act: impl FnOnce()) {
        self.annotate(self.px_machines(), name, PAUSED, Some(""));
        act();
        self.annotate(self.px_machines(), name, PAUSED, None);
    }

    /// A ProxmoxMachine's main condition.
    pub fn vm_condition(&self) -> &'static str {
        self.pick("VMProvisioned", "VirtualMachineProvisioned")
    }

    /// Whether a ProxmoxCluster or ProxmoxMachine tells Cluster API that it is ready.
    pub fn is_ready(&self, object: &Object) -> bool {
        object.is(self.pick("/status/ready", "/status/initialization/provisioned"))
    }

    /// A clone of the simulator's template with one NIC, with `extra` merged in.
    pub fn machine_spec(&self, extra: Value) -> Value {
        let spec = json!({
            "sourceNode": NODES[0],
            "templateID": TEMPLATE,
            "pool": POOL,
            "network": self.one_nic(json!({"bridge": "vmbr0"})),
        });
        merged(spec, extra)
    }

    /// A `network` that has only this device, as `net0`.
    pub fn one_nic(&self, device: Value) -> Value {
        self.pick(
            json!({"default": device}),
            json!({"networkDevices": [device]}),
        )
    }

    /// Adds a Machine to [`MAIN`], and its ProxmoxMachine with [`Self::machine_spec`].
    pub fn add_machine(&self, name: &str, spec: Value) {
        self.add_machine_to(MAIN, name, spec, json!({}));
    }

    /// Waits until a ProxmoxMachine passes `check`.
    #[track_caller]
    pub fn wait_machine(&self, name: &str, check: impl Fn(&Object) -> bool) -> Object {
        self.wait(self.px_machines(), name, check)
    }

    #[track_caller]
    pub fn wait_ready(&self, name: &str) -> Object {
        self.wait_machine(name, |machine| self.is_ready(machine))
    }

    /// Waits until a ProxmoxMachine's main condition is false for this reason, with
    /// a message that has all these words in any case.
    #[track_caller]
    pub fn wait_shown(&self, name: &str, reason: &str, words: &[&str]) -> Object {
        let condition = self.vm_condition();
        self.wait_machine(name, |machine| {
            let message = machine.message(condition).to_lowercase();
            machine.condition(condition)["status"] == "False"
                && machine.reason(condition) == reason
                && words
                    .iter()
                    .all(|word| message.contains(&word.to_lowercase()))
        })
    }

    /// The simulator's VM of this name, which must exist.
    #[track_caller]
    pub fn vm(&self, name: &str) -> Guest {
        let vm = self.sim.edit(|dc| dc.vm(name).cloned());
        vm.unwrap_or_else(|| panic!("there is no VM {name}"))
    }

    pub fn has_vm(&self, name: &str) -> bool {
        self.sim.edit(|dc| dc.vm(name).is_some())
    }

    pub fn holdings(&self) -> Holdings {
        self.sim.edit(|dc| dc.holdings())
    }

    /// The calls of one command about the VM of this name, whatever became of them.
    pub fn calls_about(&self, name: &str, command: &str) -> Vec<Call> {
        let mut calls = self.sim.calls_to(command);
        calls.retain(|call| call.param("vm") == Some(name));
        calls
    }

    /// The commands of the changing calls about the VM of this name, in order.
    pub fn changes_to(&self, name: &str) -> Vec<String> {
        let changes = self.sim.changes().into_iter();
        let about = changes.filter(|call| call.param("vm") == Some(name));
        about.map(|call| call.command).collect()
    }

    /// Injects a fault into every call of one command about the VM of this name.
    pub fn inject(&self, name: &str, command: &str, effect: Effect) -> Fault {
        self.sim.inject(Calls::to(command).with("vm", name), effect)
    }

    pub fn inject_once(&self, name: &str, command: &str, effect: Effect) -> Fault {
        let calls = Calls::to(command).with("vm", name).once();
        self.sim.inject(calls, effect)
    }

    /// Waits until a ProxmoxCluster lists exactly these machines and nodes for a role.
    #[track_caller]
    pub fn wait_locations(&self, cluster: &str, role: &str, wanted: &[(&str, &str)]) {
        self.wait(self.px_clusters(), cluster, |cluster| {
            let entries = cluster.items(&format!("/status/nodeLocations/{role}"));
            let is_listed = |&(name, node): &(&str, &str)| {
                let mut entries = entries.iter();
                entries.any(|entry| entry["machine"]["name"] == name && entry["node"] == node)
            };
            entries.len() == wanted.len() && wanted.iter().all(is_listed)
        });
    }

    /// Waits until a ProxmoxMachine waits for this reason, which must not be a permanent failure.
    #[track_caller]
    pub fn wait_blocked(&self, name: &str, reason: &str) {
        assert_not_failed(&self.wait_shown(name, reason, &[]));
        assert_eq!(self.changes_to(name), [""; 0]);
    }

    /// Returns a ProxmoxMachine as a whole new pass over it has left it.
    pub fn after_pass(&self, name: &str) -> Object {
        self.run_pass(self.px_machines(), name);
        self.get(self.px_machines(), name)
    }

    /// Deletes a Machine, and waits until its ProxmoxMachine is being deleted too.
    pub fn begin_removal(&self, name: &str) {
        self.delete(MACHINE, name);
        self.wait_machine(name, Object::is_terminating);
    }
}

impl Deref for World {
    type Target = Bed;

    fn deref(&self) -> &Bed {
        &self.bed
    }
}

/// Gives the first unanswered claim an address that is free in its pool, and
/// returns whether there was such a claim.
fn allocate_address(bed: &Bed) -> bool {
    let mut claims = bed.list(CLAIM).into_iter();
    let Some(claim) = claims.find(|claim| claim.text("/status/addressRef/name").is_empty()) else {
        return false;
    };
    let reference = &claim["spec"]["poolRef"];
    let pool = bed.get(POOL_KIND, claim.text("/spec/poolRef/name"));
    let gateway = pool.text("/spec/gateway");
    let mut taken = bed.list(IP_ADDRESS);
    taken.retain(|it| it["spec"]["poolRef"] == *reference);
    let (subnet, _) = gateway.rsplit_once('.').expect("a gateway");
    let mut addresses = (10..100).map(|host| format!("{subnet}.{host}"));
    let free = addresses.find(|ip| taken.iter().all(|it| it.text("/spec/address") != ip));
    let spec = json!({
        "address": free.expect("a free address"),
        "prefix": 24,
        "gateway": gateway,
        "poolRef": reference,
    });
    bed.create(
        IP_ADDRESS,
        claim.name(),
        merged(controlled_by(&claim), json!({"spec": spec})),
    );
    bed.patch_status(
        CLAIM,
        claim.name(),
        json!({"addressRef": {"name": claim.name()}}),
    )
}

fn pool_spec(subnet: &str) -> Value {
    let range = format!("{subnet}.10-{subnet}.99");
    json!({"addresses": [range], "prefix": 24, "gateway": format!("{subnet}.1")})
}

pub fn internal_ips(machine: &Object) -> Vec<&str> {
    let addresses = machine.items("/status/addresses").iter();
    let internal = addresses.filter(|it| it["type"] == "InternalIP");
    internal.filter_map(|it| it["address"].as_str()).collect()
}

/// The ID that a ProxmoxMachine has recorded.
#[track_caller]
pub fn vm_id(machine: &Object) -> u32 {
    let id = machine["spec"]["virtualMachineID"].as_u64();
    id.and_then(|id| id.try_into().ok()).expect("a VM's ID")
}

/// The tag that a VM has for as long as its ISO exists.
pub const ISO_TAG: &str = "go-proxmox+cloud-init";

pub fn iso_name(vm: &Guest) -> String {
    format!("user-data-{}-{}.iso", vm.uuid().expect("a UUID"), vm.id)
}

/// The name that the original provider and earlier releases give an ISO.
pub fn old_iso_name(id: u32) -> String {
    format!("user-data-{id}.iso")
}

/// Returns a boot disk of this size, for [`World::machine_spec`].
pub fn with_disk(gigabytes: u32) -> Value {
    json!({"disks": {"bootVolume": {"disk": "scsi0", "sizeGb": gigabytes}}})
}

/// Returns a selector for the template with these tags, for [`World::machine_spec`].
pub fn selecting(tags: &[&str]) -> Value {
    json!({"sourceNode": null, "templateID": null, "templateSelector": {"matchTags": tags}})
}

/// Checks that no terminal failure is reported. Cluster API would copy it, and never clear it.
#[track_caller]
pub fn assert_not_failed(machine: &Object) {
    let status = &machine["status"];
    assert!(
        status["failureReason"].is_null() && status["failureMessage"].is_null(),
        "{machine:?}"
    );
    for condition in machine.items("/status/conditions") {
        assert_ne!(condition["reason"], "VMProvisionFailed");
    }
}
