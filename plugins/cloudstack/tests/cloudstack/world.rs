//! The setup and the helpers that these tests share.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

pub use capwasm_inprocess::*;
pub use capwasm_sim::cloudstack::{world::*, *};
pub use capwasm_sim::{Call, Calls, Outcome};
pub use serde_json::{Value, json};

const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1beta3";
pub const CS_CLUSTER: Kind = Kind::new(API_VERSION, "CloudStackCluster");
pub const CS_MACHINE: Kind = Kind::new(API_VERSION, "CloudStackMachine");
pub const FAILURE_DOMAIN: Kind = Kind::new(API_VERSION, "CloudStackFailureDomain");
pub const ISOLATED_NETWORK: Kind = Kind::new(API_VERSION, "CloudStackIsolatedNetwork");
pub const AFFINITY_GROUP: Kind = Kind::new(API_VERSION, "CloudStackAffinityGroup");
pub const CHECKER: Kind = Kind::new(API_VERSION, "CloudStackMachineStateChecker");
const MACHINE_SET: Kind = Kind::new(MACHINE.api_version, "MachineSet");
const KUBEADM_CONTROL_PLANE: Kind = Kind::new(
    "controlplane.cluster.x-k8s.io/v1beta2",
    "KubeadmControlPlane",
);

pub const MACHINE_FINALIZER: &str = "cloudstackmachine.infrastructure.cluster.x-k8s.io";
pub const DOMAIN_LABEL: &str = "cloudstackfailuredomain.infrastructure.cluster.x-k8s.io/name";
pub const CREATED_TAG: &str = "created_by_CAPC";

pub const MAIN: &str = "main";
pub const FD1: &str = "fd1";
pub const FD2: &str = "fd2";
/// The Secret with the root administrator's keys.
pub const CREDENTIALS: &str = "credentials";
pub const ALICE: &str = "alice";
/// A network that no zone has at first.
pub const NETWORK: &str = "nodes";
/// The CloudStackIsolatedNetwork of [`MAIN`] for [`NETWORK`].
pub const MAIN_NETWORK: &str = "main-nodes";
pub const GROUP: &str = "rack";

pub const DEPLOY: &str = "deployVirtualMachine";
pub const DESTROY: &str = "destroyVirtualMachine";
pub const LIST_VMS: &str = "listVirtualMachines";

/// The plugin and a simulator. It derefs to the [`Bed`] that runs them.
pub struct World {
    pub sim: Rc<CloudStack>,
    bed: Bed,
}

impl World {
    /// Starts a world with the Cluster [`MAIN`], provisioned on the first zone's shared network.
    pub fn start() -> Self {
        Self::start_with(json!({}))
    }

    pub fn start_with(settings: Value) -> Self {
        let world = Self::new(Options::default(), settings);
        world.add_cluster(MAIN, [world.shared_domain(FD1, 0)]);
        world.wait_provisioned(MAIN);
        world
    }

    /// Starts a world that has only the Secret [`CREDENTIALS`].
    pub fn empty() -> Self {
        Self::empty_with(Options::default())
    }

    pub fn empty_with(options: Options) -> Self {
        Self::new(options, json!({}))
    }

    fn new(mut options: Options, settings: Value) -> Self {
        let kinds = [
            CS_CLUSTER,
            CS_MACHINE,
            FAILURE_DOMAIN,
            ISOLATED_NETWORK,
            AFFINITY_GROUP,
            CHECKER,
        ];
        let bed = Bed::new(capwasm_cloudstack::plugin, settings, &kinds);
        options.job_duration = Duration::ZERO;
        let sim = bed.block_on(CloudStack::start(options)).unwrap();
        bed.connect(sim.url(), sim.service());
        bed.write_secret(CREDENTIALS, sim.secret());
        Self {
            sim: Rc::new(sim),
            bed,
        }
    }

    /// Starts a world in which [`CREDENTIALS`] has the keys of the ordinary user [`ALICE`].
    pub fn of_user() -> Self {
        let world = Self::empty();
        world.sim.edit(|cloud| cloud.add_tenant("ROOT", ALICE));
        world.write_secret(CREDENTIALS, world.sim.secret_of(ALICE));
        world
    }

    /// Deletes a Cluster whose user may not expunge. CloudStack's own cleanup frees its network.
    #[track_caller]
    pub fn remove_cluster_and_clean_up(&self, cluster: &str) {
        self.delete(CLUSTER, cluster);
        self.wait_list(CS_MACHINE, <[_]>::is_empty);
        self.sim.edit(Cloud::clean_up);
        self.wait_gone(CLUSTER, cluster);
    }

    /// Returns the commands of all calls that were not reads.
    pub fn changes(&self) -> Vec<String> {
        Vec::from_iter(self.sim.changes().into_iter().map(|call| call.command))
    }

    /// Returns a failure domain that uses [`CREDENTIALS`].
    pub fn domain(&self, name: &str, zone: &str, network: &str) -> Value {
        json!({
            "name": name,
            "acsEndpoint": {"name": CREDENTIALS, "namespace": NAMESPACE},
            "zone": {"name": zone, "network": {"name": network}},
        })
    }

    /// Returns a failure domain on the shared network of the zone with this index.
    pub fn shared_domain(&self, name: &str, zone: usize) -> Value {
        self.domain(name, ZONES[zone], SHARED_NETWORKS[zone])
    }

    /// Returns a failure domain on [`NETWORK`] in the first zone.
    pub fn isolated_domain(&self, name: &str) -> Value {
        self.domain(name, ZONES[0], NETWORK)
    }

    /// Returns a failure domain on [`NETWORK`], with `network` merged into its network.
    pub fn domain_on(&self, name: &str, network: Value) -> Value {
        merged(
            self.isolated_domain(name),
            json!({"zone": {"network": network}}),
        )
    }

    /// Returns a failure domain on [`NETWORK`] as a tier of a VPC.
    pub fn vpc_domain(&self, name: &str) -> Value {
        let tier = json!({
            "gateway": "10.20.1.1",
            "netmask": "255.255.255.0",
            "vpc": {"name": "campus", "cidr": "10.20.0.0/16"},
        });
        self.domain_on(name, tier)
    }

    /// Adds a cluster whose endpoint is outside the cloud.
    pub fn add_cluster(&self, name: &str, domains: impl IntoIterator<Item = Value>) {
        self.add_cluster_at(name, "192.0.2.1", domains);
    }

    /// Adds a cluster with this endpoint host. If it is empty, the plugin chooses one.
    pub fn add_cluster_at(&self, name: &str, host: &str, domains: impl IntoIterator<Item = Value>) {
        self.create_cluster(CS_CLUSTER, name, cloudstack_cluster(host, domains));
    }

    /// Adds a cluster that leaves its endpoint to the plugin, and waits until it is provisioned.
    #[track_caller]
    pub fn provision(&self, name: &str, domains: impl IntoIterator<Item = Value>) -> Object {
        self.add_cluster_at(name, "", domains);
        self.wait_provisioned(name)
    }

    /// Waits until a cluster is provisioned, and returns its CloudStackCluster.
    #[track_caller]
    pub fn wait_provisioned(&self, name: &str) -> Object {
        self.wait_cluster_provisioned(name);
        self.get(CS_CLUSTER, name)
    }

    pub fn set_domains(&self, cluster: &str, domains: impl IntoIterator<Item = Value>) {
        let spec = json!({"failureDomains": Vec::from_iter(domains)});
        self.patch(CS_CLUSTER, cluster, json!({"spec": spec}));
    }

    /// Waits until a cluster's failure domain has an object that passes `check`.
    #[track_caller]
    pub fn wait_domain(
        &self,
        cluster: &str,
        name: &str,
        check: impl Fn(&Object) -> bool,
    ) -> Object {
        self.wait_for(&format!("failure domain {name}"), || {
            self.list(FAILURE_DOMAIN).into_iter().find(|domain| {
                domain.label(CLUSTER_NAME) == Some(cluster)
                    && domain.text("/spec/name") == name
                    && check(domain)
            })
        })
    }

    /// Deletes a Cluster, and checks that it leaves the simulator as it was.
    #[track_caller]
    pub fn assert_leaves_nothing(&self, cluster: &str, before: &Holdings) {
        self.remove_cluster(cluster);
        assert_eq!(self.sim.cloud().holdings(), *before);
    }

    /// Adds a small machine to [`MAIN`], with `spec` merged in.
    pub fn add_machine(&self, name: &str, spec: Value) {
        self.add_machine_to(MAIN, name, spec, json!({}));
    }

    /// Adds a machine to any Cluster, with `owner` merged into the Machine.
    pub fn add_machine_to(&self, cluster: &str, name: &str, spec: Value, owner: Value) {
        self.create_machine(CS_MACHINE, cluster, name, machine(spec), owner);
    }

    pub fn add_machine_set(&self, name: &str, replicas: u32) -> Object {
        self.add_machine_owner(MACHINE_SET, name, replicas)
    }

    pub fn add_control_plane(&self, replicas: u32) -> Object {
        self.add_machine_owner(KUBEADM_CONTROL_PLANE, "control", replicas)
    }

    fn add_machine_owner(&self, kind: Kind, name: &str, replicas: u32) -> Object {
        let counts = json!({
            "spec": {"replicas": replicas},
            "status": {"replicas": replicas, "readyReplicas": replicas},
        });
        self.create(
            kind,
            name,
            merged(controlled_by(&self.get(CLUSTER, MAIN)), counts),
        )
    }

    /// Adds a machine to [`MAIN`] as a MachineSet or a control plane does.
    pub fn add_replica(&self, set: &Object, name: &str, domain: &str, spec: Value) {
        let mut owner = merged(controlled_by(set), placed_in(domain));
        if set.kind == KUBEADM_CONTROL_PLANE {
            owner = merged(owner, control_plane());
        }
        let mut body = merged(controlled_by(set), machine(spec));
        body["metadata"]["ownerReferences"][0]["controller"] = false.into();
        self.create_machine(CS_MACHINE, MAIN, name, body, owner);
    }

    /// Waits until a CloudStackMachine is ready and has its checker.
    #[track_caller]
    pub fn wait_ready(&self, name: &str) -> Object {
        let machine = self.wait(CS_MACHINE, name, is_ready);
        self.wait(CHECKER, instance_id(&machine), |_| true);
        machine
    }

    /// Waits until a CloudStackMachine is ready, and gives its Machine a Node.
    #[track_caller]
    pub fn join(&self, name: &str) -> Object {
        let machine = self.wait_ready(name);
        self.register_node(name);
        machine
    }

    /// Waits until a pass over an object has ended with these words, now or earlier. For a machine,
    /// that pass must also have caused an event.
    #[track_caller]
    pub fn wait_reported(&self, kind: Kind, name: &str, words: &[&str]) {
        self.wait_until(&format!("{name} to report {words:?}"), || {
            let passes = self.passes_of(kind, name);
            passes.iter().any(|pass| {
                let has_failed = matches!(
                    pass.report.outcome,
                    capwasm_sdk::testing::Outcome::Failure { .. }
                );
                let has_event = has_failed || !pass.report.events.is_empty();
                mentions(&pass.summary(), words) && (kind != CS_MACHINE || has_event)
            })
        });
    }

    /// Waits for an event whose `type/reason: message` contains this text, and returns its message.
    #[track_caller]
    pub fn wait_machine_event(&self, name: &str, text: &str) -> String {
        self.wait_event(CS_MACHINE, name, &[text])
    }

    /// Waits until the simulator's state passes `check`.
    #[track_caller]
    pub fn wait_cloud(&self, what: &str, check: impl Fn(&Cloud) -> bool) -> Cloud {
        self.wait_until(what, || self.sim.edit(|cloud| check(cloud)));
        self.sim.cloud()
    }

    /// Waits until the only balancer rule has exactly these VMs behind it.
    #[track_caller]
    pub fn wait_balanced(&self, names: &[&str]) {
        self.wait_cloud(&format!("a rule with {names:?}"), |cloud| {
            let [rule] = &cloud.balancer_rules[..] else {
                return false;
            };
            let members = rule.members.iter().filter_map(|id| cloud.vm(id));
            sorted(members.map(|vm| &*vm.name)) == names
        });
    }

    /// Returns the calls that asked for a VM of this name, whatever their outcome.
    pub fn deploys_of(&self, name: &str) -> Vec<Call> {
        let mut calls = self.sim.calls_to(DEPLOY);
        calls.retain(|call| call.param("name") == Some(name));
        calls
    }

    pub fn vm_names(&self) -> Vec<String> {
        sorted(self.sim.cloud().vms.into_iter().map(|vm| vm.name))
    }

    /// Returns the simulator's VM with this name or ID, which must exist.
    #[track_caller]
    pub fn vm(&self, name: &str) -> Vm {
        let vm = self.sim.cloud().vm(name).cloned();
        vm.unwrap_or_else(|| panic!("there is no VM {name}"))
    }
}

impl Deref for World {
    type Target = Bed;

    fn deref(&self) -> &Bed {
        &self.bed
    }
}

fn machine(spec: Value) -> Value {
    let small = json!({"offering": {"name": SMALL}, "template": {"name": TEMPLATE}});
    json!({"spec": merged(small, spec)})
}

/// Returns the spec of a machine with a data disk of this offering.
pub fn with_disk(offering: Value) -> Value {
    json!({"diskOffering": offering})
}

pub fn cloudstack_cluster(host: &str, domains: impl IntoIterator<Item = Value>) -> Value {
    json!({"spec": {
        "controlPlaneEndpoint": {"host": host, "port": 6443},
        "failureDomains": Vec::from_iter(domains),
    }})
}

/// Returns the fields of a Machine in this failure domain, for [`World::add_machine_to`].
pub fn placed_in(domain: &str) -> Value {
    json!({"spec": {"failureDomain": domain}})
}

pub fn instance_id(machine: &Object) -> &str {
    machine.text("/spec/instanceID")
}

#[track_caller]
pub fn assert_controlled_by(object: &Object, owner: &Object) {
    let mut owners = object.items("/metadata/ownerReferences").iter();
    assert!(
        owners.any(|other| other["uid"] == owner.uid() && other["controller"] == true),
        "{object:?}"
    );
}

pub fn is_ready(object: &Object) -> bool {
    object.is("/status/ready")
}

pub fn endpoint_host(object: &Object) -> &str {
    object.text("/spec/controlPlaneEndpoint/host")
}

/// The tags of something that the plugin made, and these CloudStackClusters use.
pub fn tags_for(clusters: &[&Object]) -> BTreeMap<String, String> {
    let used = clusters.iter().map(|c| format!("CAPC_cluster_{}", c.uid()));
    let keys = used.chain([CREATED_TAG.into()]);
    keys.map(|key| (key, "1".into())).collect()
}

pub fn isolated_networks(cloud: &Cloud) -> impl Iterator<Item = &Network> {
    let networks = cloud.networks.iter();
    networks.filter(|network| network.kind == NetworkKind::Isolated)
}

/// The public address that a CloudStackCluster has as its endpoint.
#[track_caller]
pub fn endpoint_address<'a>(cloud: &'a Cloud, cluster: &Object) -> &'a Address {
    let mut addresses = cloud.addresses.iter();
    let found = addresses.find(|address| address.ip.to_string() == endpoint_host(cluster));
    found.unwrap_or_else(|| panic!("no address is the endpoint of {cluster:?}"))
}

/// Checks that the only firewall rules are three that allow all outgoing traffic.
#[track_caller]
pub fn assert_egress_is_open(cloud: &Cloud, routing: bool) {
    let rules = cloud.firewall_rules.iter();
    let rules = rules.map(|r| (&*r.protocol, r.icmp, r.ports, &*r.traffic_type, r.routing));
    let expected = [("icmp", Some((-1, -1))), ("tcp", None), ("udp", None)];
    let expected = expected.map(|(protocol, icmp)| (protocol, icmp, None, "Egress", routing));
    assert_eq!(sorted(rules), expected);
}
