//! The Clusters and Machines that own a plugin's objects, and garbage collection.
//!
//! This is only as much of Cluster API as a plugin's own logic needs: the owners show when their
//! infrastructure is ready, and pass a deletion on in the right order.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Bed, Kind, Object, merged};

pub const CLUSTER: Kind = Kind::new("cluster.x-k8s.io/v1beta2", "Cluster");
pub const MACHINE: Kind = Kind::new("cluster.x-k8s.io/v1beta2", "Machine");
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
/// The Secret that a Machine names unless the test gives it another.
const BOOTSTRAP_DATA: &str = "bootstrap-data";

/// Returns the fields of a control-plane Machine.
pub fn control_plane() -> Value {
    json!({"metadata": {"labels": {CONTROL_PLANE: ""}}})
}

/// Returns the fields of an object whose controller is `owner`.
pub fn controlled_by(owner: &Object) -> Value {
    json!({"metadata": {"ownerReferences": [{
        "apiVersion": owner.kind.api_version,
        "kind": owner.kind.kind,
        "name": owner.name(),
        "uid": owner.uid(),
        "controller": true,
    }]}})
}

impl Bed {
    pub(crate) fn write_default_bootstrap_data(&self) {
        let data = [("value".into(), "#cloud-config\n".into())];
        self.write_secret(BOOTSTRAP_DATA, data.into());
    }

    /// Creates a Cluster, and an infrastructure cluster of the same name from `body`.
    pub fn create_cluster(&self, kind: Kind, name: &str, body: Value) {
        self.create_pair(CLUSTER, json!({}), kind, name, name, body);
    }

    /// Creates a Machine with `owner` merged in, and an infrastructure machine of the same name.
    pub fn create_machine(&self, kind: Kind, cluster: &str, name: &str, body: Value, owner: Value) {
        let spec = json!({"clusterName": cluster, "bootstrap": {"dataSecretName": BOOTSTRAP_DATA}});
        let owner = merged(json!({"spec": spec}), owner);
        self.create_pair(MACHINE, owner, kind, cluster, name, body);
    }

    fn create_pair(
        &self,
        owner_kind: Kind,
        owner: Value,
        kind: Kind,
        cluster: &str,
        name: &str,
        body: Value,
    ) {
        let label = json!({"metadata": {"labels": {CLUSTER_NAME: cluster}}});
        let link = json!({
            "metadata": {"finalizers": ["cluster.x-k8s.io/owner"]},
            "spec": {"infrastructureRef": {"kind": kind.kind, "name": name}},
        });
        let owner = self.create(owner_kind, name, merged(merged(label.clone(), link), owner));

        let mut owners = controlled_by(&owner)["metadata"]["ownerReferences"].take();
        if let (Some(owners), Some(given)) = (
            owners.as_array_mut(),
            body["metadata"]["ownerReferences"].as_array(),
        ) {
            owners.extend(given.iter().cloned());
        }
        let owned = json!({"metadata": {"ownerReferences": owners}});
        self.create(kind, name, merged(merged(label, body), owned));
    }

    /// Waits until a Cluster shows that its infrastructure is ready.
    #[track_caller]
    pub fn wait_cluster_provisioned(&self, name: &str) {
        self.wait(CLUSTER, name, |cluster| {
            cluster.is("/status/initialization/infrastructureProvisioned")
        });
    }

    /// Gives a Machine its Node, and marks it running and available.
    pub fn register_node(&self, name: &str) {
        self.wait(MACHINE, name, |machine| {
            !machine.text("/spec/providerID").is_empty()
        });
        let status = json!({
            "phase": "Running",
            "nodeRef": {"name": name},
            "conditions": [{"type": "Available", "status": "True"}],
        });
        self.patch_status(MACHINE, name, status);
    }

    /// While this is on, deleted worker Machines do not delete their infrastructure machines.
    pub fn hold_drain(&self, is_held: bool) {
        self.is_drain_held.set(is_held);
    }

    /// Waits until a Machine is gone, which it is only after its infrastructure machine.
    #[track_caller]
    pub fn wait_removed(&self, name: &str) {
        self.wait_gone(MACHINE, name);
    }

    #[track_caller]
    pub fn remove_machine(&self, name: &str) {
        self.delete(MACHINE, name);
        self.wait_removed(name);
    }

    #[track_caller]
    pub fn remove_cluster(&self, name: &str) {
        self.delete(CLUSTER, name);
        self.wait_gone(CLUSTER, name);
    }

    /// Takes the next step for every owner, and returns whether anything changed.
    pub(crate) fn reconcile_owners(&self) -> bool {
        let mut has_changed = false;
        for cluster in self.list(CLUSTER) {
            has_changed |= self.reconcile_cluster(&cluster);
        }
        for machine in self.list(MACHINE) {
            has_changed |= self.reconcile_machine(&machine);
        }
        has_changed | self.collect_garbage()
    }

    fn reconcile_cluster(&self, cluster: &Object) -> bool {
        if !cluster.is_terminating() {
            let status = json!({"initialization": {"infrastructureProvisioned": true}});
            return self
                .infrastructure_of(cluster)
                .is_some_and(|it| it.is("/status/ready"))
                && self.patch_status(CLUSTER, cluster.name(), status);
        }
        let mut machines = self.list(MACHINE);
        machines.retain(|machine| machine.label(CLUSTER_NAME) == Some(cluster.name()));
        if machines.is_empty() {
            return self.finish_deletion(cluster);
        }
        let is_worker = |machine: &Object| machine.label(CONTROL_PLANE).is_none();
        if machines.iter().any(is_worker) {
            machines.retain(is_worker);
        }
        machines.retain(|machine| !machine.is_terminating());
        for machine in &machines {
            self.delete(MACHINE, machine.name());
        }
        !machines.is_empty()
    }

    fn reconcile_machine(&self, machine: &Object) -> bool {
        if machine.is_terminating() {
            let is_draining = self.is_drain_held.get() && machine.label(CONTROL_PLANE).is_none();
            return !is_draining && self.finish_deletion(machine);
        }
        let ready = self
            .infrastructure_of(machine)
            .filter(|it| it.is("/status/ready"));
        ready.is_some_and(|ready| {
            let spec = json!({"providerID": ready["spec"]["providerID"]});
            self.patch(MACHINE, machine.name(), json!({"spec": spec}))
        })
    }

    /// Deletes an owner's infrastructure object, and then removes the owner's finalizer.
    fn finish_deletion(&self, owner: &Object) -> bool {
        match self.infrastructure_of(owner) {
            Some(object) if object.is_terminating() => false,
            Some(object) => {
                self.delete(object.kind, object.name());
                true
            }
            None => self.patch(
                owner.kind,
                owner.name(),
                json!({"metadata": {"finalizers": null}}),
            ),
        }
    }

    fn infrastructure_of(&self, owner: &Object) -> Option<Object> {
        let kind = self
            .scheduler
            .borrow()
            .controlled_kind(owner.text("/spec/infrastructureRef/kind"));
        self.find(kind, owner.name())
    }

    /// Deletes the objects whose owners are all gone, and returns whether there were any.
    fn collect_garbage(&self) -> bool {
        let mut host = self.host.borrow_mut();
        let cluster = host.management();
        let kinds = self.kinds.borrow();
        let mut objects = Vec::new();
        for kind in kinds.iter() {
            objects.extend(cluster.keys(kind).into_iter().map(|key| (kind, key)));
        }
        let metadata = |(kind, key): &(&String, String)| &cluster.get(kind, key)["metadata"];
        let uids = BTreeSet::from_iter(objects.iter().map(|it| metadata(it)["uid"].as_str()));
        objects.retain(|object| {
            let metadata = metadata(object);
            let owners = metadata["ownerReferences"]
                .as_array()
                .filter(|it| !it.is_empty());
            let is_gone = |owner: &Value| !uids.contains(&owner["uid"].as_str());
            metadata["deletionTimestamp"].is_null()
                && owners.is_some_and(|it| it.iter().all(is_gone))
        });
        for (kind, key) in &objects {
            cluster.delete(kind, key);
        }
        !objects.is_empty()
    }
}
