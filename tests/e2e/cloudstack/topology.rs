//! Helpers for the scenarios about failure domains, networks and affinity groups.

use std::collections::BTreeMap;

pub use capwasm_testbed::standin::capi::controlled_by;

pub use super::world::*;

pub const FD2: &str = "fd2";
/// A network that no zone has at first.
pub const NETWORK: &str = "nodes";
/// The CloudStackIsolatedNetwork of [`MAIN`] for [`NETWORK`].
pub const MAIN_NETWORK: &str = "main-nodes";
pub const VPC: &str = "campus";
pub const CREATED_TAG: &str = "created_by_CAPC";

impl World {
    /// A failure domain on [`NETWORK`] in the first zone.
    pub fn isolated_domain(&self, name: &str) -> Value {
        self.domain_on(name, json!({}))
    }

    /// A failure domain like [`Self::isolated_domain`], with `network` merged into its network.
    pub fn domain_on(&self, name: &str, network: Value) -> Value {
        let domain = self.domain(name, ZONES[0], NETWORK);
        merged(domain, json!({"zone": {"network": network}}))
    }

    /// A failure domain on [`NETWORK`] as a tier of [`VPC`].
    pub fn vpc_domain(&self, name: &str) -> Value {
        let tier = json!({
            "gateway": "10.20.1.1",
            "netmask": "255.255.255.0",
            "vpc": {"name": VPC, "cidr": "10.20.0.0/16"},
        });
        self.domain_on(name, tier)
    }

    /// Adds a cluster that leaves its endpoint to the plugin, waits until it is
    /// provisioned, and returns the CloudStackCluster.
    pub async fn provision(&self, name: &str, domains: impl IntoIterator<Item = Value>) -> Object {
        self.add_cluster_at(name, "", domains).await;
        self.wait_provisioned(name).await
    }

    pub async fn set_domains(&self, cluster: &str, domains: impl IntoIterator<Item = Value>) {
        let spec = json!({"failureDomains": Vec::from_iter(domains)});
        self.patch(CS_CLUSTER, cluster, json!({"spec": spec})).await;
    }

    /// Waits until a Cluster's failure domain has its object, and that passes `check`.
    pub async fn wait_domain(
        &self,
        cluster: &str,
        name: &str,
        check: impl Fn(&Object) -> bool,
    ) -> Object {
        let is_wanted = |domain: &Object| {
            domain.namespace() == self.namespace()
                && domain.label(CLUSTER_NAME) == Some(cluster)
                && domain.text("/spec/name") == name
                && check(domain)
        };
        let domains = self
            .wait_list(FAILURE_DOMAIN, |all| all.iter().any(is_wanted))
            .await;
        domains.into_iter().find(is_wanted).unwrap()
    }

    pub async fn add_machine_set(&self, name: &str, replicas: u32) -> Object {
        self.capi
            .add_machine_set(self, MAIN, name, CS_TEMPLATE, replicas)
            .await
    }

    pub async fn add_control_plane(&self, replicas: u32) -> Object {
        self.capi
            .add_control_plane(self, MAIN, "control", CS_TEMPLATE, replicas)
            .await
    }

    /// A machine of [`MAIN`] as a MachineSet or a control plane makes it.
    pub async fn add_replica(&self, owner: &Object, name: &str, domain: &str, spec: Value) {
        let mut machine = merged(controlled_by(owner), placed_in(domain));
        if owner.kind == self.bed.flavour.shape.control_plane() {
            machine = merged(machine, control_plane());
        }
        let mut infrastructure = merged(controlled_by(owner), json!({"spec": machine_spec(spec)}));
        infrastructure["metadata"]["ownerReferences"][0]["controller"] = false.into();
        self.create(CS_MACHINE, name, infrastructure).await;
        self.capi
            .add_machine_with(self, MAIN, name, CS_MACHINE, machine)
            .await;
    }

    /// Waits until the only balancer rule has exactly these VMs behind it.
    pub async fn wait_balanced(&self, names: &[&str]) {
        self.wait_cloud(&format!("a rule with {names:?}"), |cloud| {
            let [rule] = &cloud.balancer_rules[..] else {
                return false;
            };
            let members = rule.members.iter().filter_map(|id| cloud.vm(id));
            sorted(members.map(|vm| &*vm.name)) == names
        })
        .await;
    }

    /// Deletes a Cluster, and checks that it leaves the simulator as it was.
    pub async fn assert_leaves_nothing(&self, cluster: &str, before: &Holdings) {
        self.remove_cluster(cluster).await;
        assert_eq!(self.sim.cloud().holdings(), *before);
    }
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

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

#[track_caller]
pub fn only<T: std::fmt::Debug>(items: impl IntoIterator<Item = T>) -> T {
    let mut items = Vec::from_iter(items);
    assert_eq!(items.len(), 1, "{items:#?}");
    items.remove(0)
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
