//! A cluster on the fake host, and a Proxmox that shows one VM and changes nothing.

use std::cell::RefCell;
use std::rc::Rc;

use capwasm_sdk::http::{Request, Response};
use capwasm_sdk::plugin::Permissions;
use capwasm_sdk::testing::{FakeHost, Report};
pub use serde_json::{Value, json};

pub const URL: &str = "https://127.0.0.1:8006";
/// The time at which the fake host starts, in seconds since the Unix epoch.
pub const NOW: u64 = 0x6955_B900;
pub const FINGERPRINT: &str = "AA:01";
pub const UUID: &str = "11111111-1111-4111-8111-111111111111";
pub const PROVIDER_ID: &str = "proxmox://11111111-1111-4111-8111-111111111111";

pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
pub const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";
pub const STATE: &str = "capwasm.cluster.x-k8s.io/state";
pub const OPERATION: &str = "capwasm.cluster.x-k8s.io/operation";
/// The annotations of earlier releases.
pub const CLONE_RECORD: &str = "proxmox.capwasm.cluster.x-k8s.io/clone";
pub const ISO_RECORD: &str = "proxmox.capwasm.cluster.x-k8s.io/iso";
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

pub const MACHINE: &str = "ProxmoxMachine";
pub const CLUSTER: &str = "ProxmoxCluster";
/// The machine that most tests are about, and its mark.
pub const WEB: &str = "team/web";
pub const OWN_MARK: &str = "team/web/0000000000000001";

#[derive(Default)]
pub struct Proxmox {
    /// The configuration of VM 100 on `pve1`.
    pub vm: Option<Value>,
    pub is_running: bool,
    /// The token may not see VM 100.
    pub is_hidden: bool,
    /// The cluster's list, which lags, says that VM 100 is a template.
    pub is_listed_as_template: bool,
    /// The token may see the guests in the pool `capi`.
    pub sees_pool: bool,
    /// Requests whose path contains the text are answered with the status.
    pub failure: Option<(&'static str, u16)>,
    /// The entry of `local:iso/user-data-100.iso` on `pve1`.
    pub iso: Option<Value>,
    /// The status of every task, if they have not all succeeded.
    pub task: Option<Value>,
    /// The method and the path of each request that is not a read.
    pub changes: Vec<String>,
}

impl Proxmox {
    fn answer(&mut self, request: &Request) -> Response {
        let path = &request.url[format!("{URL}/api2/json").len()..];
        let vm = self.vm.as_ref();
        if let Some((_, status)) = self.failure.filter(|(part, _)| path.contains(part)) {
            return Response::new(status, "");
        }
        let data = match path {
            _ if path.contains("/tasks/") => {
                let succeeded = json!({"status": "stopped", "exitstatus": "OK"});
                Some(self.task.clone().unwrap_or(succeeded))
            }
            _ if request.method != "GET" => {
                self.changes.push(format!("{} {path}", request.method));
                Some(json!(
                    "UPID:pve1:00000001:00000001:6955B900:any:100:a@pve!b:"
                ))
            }
            "/nodes/localhost/certificates/info" => Some(json!([
                {"filename": "pve-ssl.pem", "fingerprint": "FF:FF"},
                {"filename": "pve-root-ca.pem", "fingerprint": FINGERPRINT},
            ])),
            "/cluster/nextid" => Some(json!("200")),
            "/cluster/nextid?vmid=200" => Some(json!("200")),
            "/cluster/nextid?vmid=201" => Some(json!("201")),
            "/nodes/pve1/status" => Some(json!({"memory": {"total": 8_u64 << 30}})),
            "/nodes/pve1/qemu" | "/nodes/pve1/lxc" => Some(json!([])),
            "/cluster/nextid?vmid=100" if vm.is_some() => return Response::new(400, ""),
            "/cluster/nextid?vmid=100" => Some(json!("100")),
            "/access/permissions?path=%2Fpool%2Fcapi" if self.sees_pool => {
                Some(json!({"/pool/capi": {"VM.Audit": 0}}))
            }
            "/access/permissions?path=%2Fpool%2Fcapi" => Some(json!({"/pool/capi": {}})),
            "/cluster/resources?type=vm" if self.is_hidden => Some(json!([])),
            "/nodes/pve1/qemu/100/config?current=1" if self.is_hidden => {
                return Response::new(403, "");
            }
            "/cluster/nextid?vmid=101" => Some(json!("101")),
            "/cluster/resources?type=vm" => Some(Value::from_iter(vm.map(|vm| {
                json!({
                    "vmid": 100, "type": "qemu", "node": "pve1", "name": vm["name"],
                    "tags": "capi", "template": self.is_listed_as_template,
                })
            }))),
            "/nodes/pve1/qemu/9000/config?current=1" => {
                Some(json!({"name": "template", "template": 1}))
            }
            "/nodes/pve1/qemu/100/config?current=1" => vm.cloned(),
            "/nodes/pve1/qemu/200/config?current=1" => None,
            "/nodes/pve1/qemu/100/status/current" => {
                Some(json!({"status": if self.is_running { "running" } else { "stopped" }}))
            }
            "/nodes/pve1/storage?content=iso" => {
                Some(json!([{"storage": "local", "enabled": 1, "active": 1}]))
            }
            "/access/permissions?path=%2Fstorage%2Flocal" => {
                let held = json!({"Datastore.Allocate": 1, "Datastore.AllocateTemplate": 1});
                Some(json!({"/storage/local": held}))
            }
            // The storage is shared.
            "/nodes/pve1/storage/local/content?content=iso"
            | "/nodes/pve2/storage/local/content?content=iso" => {
                let volume = json!({"volid": "local:iso/user-data-100.iso"});
                Some(Value::from_iter(
                    self.iso.clone().map(|iso| merged(iso, volume)),
                ))
            }
            _ => panic!("nothing answers {path}"),
        };
        match data {
            Some(data) => Response::new(200, json!({"data": data}).to_string()),
            None => Response::new(500, ""),
        }
    }
}

pub struct World {
    pub host: FakeHost,
    pub proxmox: Rc<RefCell<Proxmox>>,
    version: &'static str,
}

impl World {
    pub fn new(proxmox: Proxmox) -> Self {
        Self::of_version("v1alpha2", proxmox)
    }

    /// Creates a world with the cluster `team/main`, which has its own Secret. Other clusters use
    /// the plugin's settings unless they say otherwise.
    pub fn of_version(version: &'static str, proxmox: Proxmox) -> Self {
        let settings = json!({"url": URL, "token": "a@pve!b", "secret": "c"});
        let mut host = FakeHost::new(capwasm_proxmox::plugin, settings).unwrap();
        host.grant(Permissions::new().http(URL));
        let proxmox = Rc::new(RefCell::new(proxmox));
        let server = Rc::clone(&proxmox);
        host.serve(move |request| Ok(server.borrow_mut().answer(request)));
        let mut world = Self {
            host,
            proxmox,
            version,
        };
        world.add_namespace("team");
        world
    }

    /// Adds a namespace with a cluster `main`, its Secret `token`, and bootstrap data.
    pub fn add_namespace(&mut self, namespace: &str) {
        let token = json!({"url": "aHR0cHM6Ly8xMjcuMC4wLjE6ODAwNg==", "token": "YUBwdmUhYg==", "secret": "Yw=="});
        let bootstrap = json!({"value": "I2Nsb3VkLWNvbmZpZwo="});
        for (name, data) in [("token", token), ("bootstrap", bootstrap)] {
            let key = format!("{namespace}/{name}");
            self.add("v1", "Secret", &key, json!({"data": data}));
        }
        let reference = json!({"spec": {"credentialsRef": {"name": "token"}}});
        self.add_cluster_in(namespace, "main", reference);
    }

    pub fn add(&mut self, api_version: &str, kind: &str, key: &str, body: Value) {
        let (namespace, name) = key.split_once('/').unwrap();
        let identity = json!({
            "apiVersion": api_version, "kind": kind,
            "metadata": {"namespace": namespace, "name": name},
        });
        self.host.management().insert(merged(identity, body));
    }

    /// Adds one of Cluster API's objects, and the provider's that it owns.
    fn add_pair(&mut self, kind: &str, key: &str, owner: Value, body: Value) {
        self.add("cluster.x-k8s.io/v1beta2", kind, key, owner);
        let owner = &self.get(kind, key)["metadata"];
        let metadata = json!({"metadata": {
            "labels": owner["labels"],
            "finalizers": [format!("proxmox{}.infrastructure.cluster.x-k8s.io", kind.to_lowercase())],
            "ownerReferences": [{
                "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind,
                "name": owner["name"], "uid": owner["uid"],
            }],
        }});
        let api_version = format!("infrastructure.cluster.x-k8s.io/{}", self.version);
        self.add(
            &api_version,
            &format!("Proxmox{kind}"),
            key,
            merged(metadata, body),
        );
    }

    pub fn add_cluster(&mut self, name: &str, extra: Value) {
        self.add_cluster_in("team", name, extra);
    }

    pub fn add_cluster_in(&mut self, namespace: &str, name: &str, extra: Value) {
        let owner = json!({
            "metadata": {"labels": {CLUSTER_NAME: name}},
            "spec": {"infrastructureRef": {"kind": CLUSTER, "name": name}},
            "status": {"initialization": {"infrastructureProvisioned": true}},
        });
        let cluster = json!({"spec": {
            "dnsServers": ["10.0.0.2"],
            "ipv4Config": {"addresses": ["10.0.0.10-10.0.0.99"], "prefix": 24, "gateway": "10.0.0.1"},
        }});
        self.add_pair(
            "Cluster",
            &format!("{namespace}/{name}"),
            owner,
            merged(cluster, extra),
        );
    }

    /// Adds a machine to the cluster `main`. It has the ID 100 unless `extra` says otherwise.
    pub fn add_machine(&mut self, key: &str, extra: Value) {
        let owner = json!({
            "metadata": {"labels": {CLUSTER_NAME: "main"}},
            "spec": {"clusterName": "main", "bootstrap": {"dataSecretName": "bootstrap"}},
        });
        let machine = json!({
            "metadata": {"annotations": {MARK: format!("{key}/0000000000000001")}},
            "spec": {"sourceNode": "pve1", "templateID": 9000, "virtualMachineID": 100},
        });
        self.add_pair("Machine", key, owner, merged(machine, extra));
    }

    pub fn get(&mut self, kind: &str, key: &str) -> Value {
        self.host.management().get(kind, key).clone()
    }

    pub fn reconcile(&mut self, key: &str) -> Report {
        self.host.reconcile(MACHINE, key)
    }

    /// Deletes a machine, and runs one pass.
    pub fn delete(&mut self, key: &str) -> Report {
        self.host.management().delete(MACHINE, key);
        self.reconcile(key)
    }

    pub fn changes(&self) -> Vec<String> {
        self.proxmox.borrow().changes.clone()
    }
}

/// A Proxmox whose VM 100 is stopped, is called `web` and has [`UUID`], with `extra` merged in.
pub fn with_vm(extra: Value) -> Proxmox {
    let vm = json!({
        "name": "web", "agent": "1", "smbios1": format!("uuid={UUID}"), "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0",
    });
    Proxmox {
        vm: Some(merged(vm, extra)),
        ..Proxmox::default()
    }
}

/// Returns options for [`with_vm`] with a mark that was written for the VM with this ID.
pub fn marked(vm_id: u32, mark: &str) -> Value {
    json!({"description": format!("notes\n\ncapwasm mark of VM {vm_id}: {mark}")})
}

/// Returns fields for [`World::add_machine`] of a ready machine that records no installation.
pub fn ready() -> Value {
    json!({
        "spec": {"providerID": PROVIDER_ID},
        "status": {
            "initialization": {"provisioned": true}, "vmStatus": "ready", "proxmoxNode": "pve1",
            "bootstrapDataProvided": true, "addresses": [], "ipAddresses": [],
        },
    })
}

pub fn annotated(key: &str, value: impl ToString) -> Value {
    json!({"metadata": {"annotations": {key: value.to_string()}}})
}

/// Returns a clone record as the first release wrote it, with `extra` merged in.
pub fn clone_record(extra: Value) -> Value {
    let record = json!({"sent": 1, "server": URL, "memoryMiB": 2048, "refused": false});
    annotated(CLONE_RECORD, merged(record, extra))
}

pub fn merged(base: Value, extra: Value) -> Value {
    match (base, extra) {
        (Value::Object(mut base), Value::Object(extra)) => {
            for (key, value) in extra {
                let old = base.remove(&key).unwrap_or_default();
                base.insert(key, merged(old, value));
            }
            base.into()
        }
        (_, extra) => extra,
    }
}

/// The message of the event with this reason.
pub fn event<'a>(pass: &'a Report, reason: &str) -> Option<&'a str> {
    let found = pass.events.iter().find(|it| it.reason == reason);
    found.map(|it| it.message.as_str())
}
