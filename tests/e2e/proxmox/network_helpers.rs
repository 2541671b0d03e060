//! Helpers for the scenarios about pools, claims and networks.

pub use capwasm_testbed::{
    Origin,
    standin::ipam::{self, GLOBAL_POOL, POOL, pool_ref},
};

pub use super::world::*;

pub const ZONE: &str = "topology.kubernetes.io/proxmox-zone";
pub const OFFSET: &str = "ipam.capmox.cluster.x-k8s.io/pool-ref-counter";
pub const DEFAULT_GATEWAY: &str = "ipam.capmox.cluster.x-k8s.io/default-gateway";
pub const GATEWAY_METRIC: &str = "ipam.capmox.cluster.x-k8s.io/gateway-metric";

impl World {
    pub fn claims(&self) -> Kind {
        self.bed.flavour.shape.claim()
    }

    pub fn ip_addresses(&self) -> Kind {
        self.bed.flavour.shape.address()
    }

    /// A ProxmoxCluster's main condition.
    pub fn cluster_condition(&self) -> &'static str {
        self.pick("ClusterReady", "ProxmoxAvailable")
    }

    /// Waits until a ProxmoxCluster is not ready for this reason, which `Ready` must repeat.
    pub async fn wait_cluster_shown(&self, name: &str, reason: &str) -> Object {
        let condition = self.cluster_condition();
        let is_shown = |cluster: &Object| cluster.reason(condition) == reason;
        let cluster = self.wait(self.px_clusters(), name, is_shown).await;
        assert!(!self.is_ready(&cluster), "{cluster:?}");
        assert_eq!(cluster.condition(condition)["status"], "False");
        assert_eq!(cluster.condition("Ready")["status"], "False");
        assert_eq!(cluster.text("/status/failureReason"), "");
        cluster
    }

    /// Creates a pool from [`subnet`], and returns a reference to it.
    pub async fn add_pool(&self, kind: Kind, name: &str, spec: Value, annotations: Value) -> Value {
        let pool = json!({"metadata": {"annotations": annotations}, "spec": spec});
        self.create(kind, name, pool).await;
        pool_ref(kind, name)
    }

    /// A machine's spec with these devices as `net0`, `net1` and so on. They are
    /// given in v1alpha1's terms, and on `vmbr0` unless they say otherwise.
    pub fn with_devices(&self, devices: &[Value]) -> Value {
        let is_old = self.pick(true, false);
        let mut devices = Vec::from_iter(devices.iter().enumerate().map(|(index, device)| {
            let name = (index > 0 || !is_old).then(|| format!("net{index}"));
            let base = merged(json!({"bridge": "vmbr0"}), json!({"name": name}));
            merged(base, device.clone())
        }));
        if is_old {
            let default = devices.remove(0);
            return json!({"network": {"default": default, "additionalDevices": devices}});
        }
        for device in devices.iter_mut().filter_map(Value::as_object_mut) {
            let pools = ["ipv4PoolRef", "ipv6PoolRef"].map(|key| device.remove(key));
            if pools.iter().any(Option::is_some) {
                device.insert("ipPoolRef".into(), pools.into_iter().flatten().collect());
            }
        }
        json!({"network": {"networkDevices": devices}})
    }

    /// The claims that a ProxmoxMachine owns, sorted by name.
    pub async fn claims_of(&self, machine: &str) -> Vec<Object> {
        let mut claims = self.list(self.claims()).await;
        claims.retain(|claim| claim.owner("ProxmoxMachine") == Some(machine));
        claims
    }

    /// Makes a simulator's credentials the operator-wide ones, and trusts its certificate
    /// for Secrets that give no authority.
    pub async fn share_credentials(&self, sim: &Proxmox) {
        let secret = sim.secret();
        let site = json!({
            "settings": {
                "url": secret["url"], "token": secret["token"], "secret": secret["secret"],
                "rootCa": secret["root_ca"], "pollPeriod": "200ms",
            },
            "grants": {"insecureTls": [sim.url()]},
        });
        self.bed.write_site("proxmox", &site.to_string()).await;
    }

    /// How often any VM was asked to start.
    pub fn starts(&self) -> usize {
        self.sim.calls_to("start").len()
    }

    /// The tags that give a VM's address.
    pub fn ip_tags(&self, name: &str) -> Vec<String> {
        let vm = self.vm(name);
        let tags = vm.tags().into_iter().filter(|tag| tag.starts_with("ip_"));
        tags.map(Into::into).collect()
    }

    /// The address that answers a claim.
    pub async fn address_of(&self, claim: &str) -> String {
        let address = self.get(self.ip_addresses(), claim).await;
        address.text("/spec/address").into()
    }
}

/// The spec of a pool, or one family's part of a ProxmoxCluster.
pub fn subnet(addresses: &str, prefix: u8, gateway: Option<&str>) -> Value {
    let spec = json!({"addresses": [addresses], "prefix": prefix});
    merged(spec, json!({"gateway": gateway}))
}

/// Returns an IPv6 pool, for [`cluster_spec`].
pub fn dual_stack() -> Value {
    json!({"ipv6Config": subnet("2001:db8::10-2001:db8::99", 64, Some("2001:db8::1"))})
}

pub fn internal_ips(machine: &Object) -> Vec<&str> {
    let addresses = machine.items("/status/addresses").iter();
    addresses
        .filter(|address| address["type"] == "InternalIP")
        .filter_map(|address| address["address"].as_str())
        .collect()
}

/// Each claim's name, and its pool's.
pub fn pools_by_claim(claims: &[Object]) -> Vec<(&str, &str)> {
    let pairs = claims.iter();
    pairs
        .map(|claim| (claim.name(), claim.text("/spec/poolRef/name")))
        .collect()
}

/// Returns the plugin with a period longer than any test, so that only a watch can trigger a pass.
pub fn never_polling() -> Plugin {
    Plugin::built("proxmox")
        .set("pollPeriod", "1h")
        .allow_http("https://127.0.0.1:*")
}

/// A machine's `status.ipAddresses`. As a list, it is sorted by device.
pub fn ip_addresses(machine: &Object) -> Value {
    let mut addresses = machine["status"]["ipAddresses"].clone();
    if let Some(entries) = addresses.as_array_mut() {
        entries.sort_by_key(|entry| entry["net"].to_string());
    }
    addresses
}
