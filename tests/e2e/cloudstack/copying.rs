//! Helpers that copy a whole cluster, or turn it into what an earlier release would have left.

use std::collections::HashMap;

pub use super::topology::*;

pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
pub const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";
pub const VM_MARK: &str = "capwasm.mark";
pub const LAST_CALL: &str = "cloudstack.capwasm.cluster.x-k8s.io/last-call";
const OPERATION: &str = "capwasm.cluster.x-k8s.io/operation";
pub const CONTROL: &str = "control-0";
pub const GROUP: &str = "rack";

/// The provider's kinds that make up a cluster.
pub const OWN_KINDS: [Kind; 6] = [
    CS_CLUSTER,
    FAILURE_DOMAIN,
    ISOLATED_NETWORK,
    CS_MACHINE,
    AFFINITY_GROUP,
    CHECKER,
];

impl World {
    /// Adds the Cluster [`MAIN`] with one of everything: a VPC, a tier, an address, a balancer
    /// rule, the group [`GROUP`], and the machine [`CONTROL`] with a data disk.
    pub async fn add_full_cluster(&self, api: &Api) {
        let secret = json!({"acsEndpoint": {"namespace": api.namespace()}});
        let cluster = cloudstack_cluster("", [merged(self.vpc_domain(FD1), secret)]);
        api.create(CS_CLUSTER, MAIN, cluster).await;
        self.capi.add_cluster(api, MAIN, CS_CLUSTER).await;
        let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
        let spec = merged(with_disk(json!({"name": FIXED_DISK})), grouped);
        api.create(CS_MACHINE, CONTROL, json!({"spec": machine_spec(spec)}))
            .await;
        self.capi
            .add_machine_with(api, MAIN, CONTROL, CS_MACHINE, control_plane())
            .await;
        let machine = api.wait(CS_MACHINE, CONTROL, is_ready).await;
        api.wait(CHECKER, instance_id(&machine), |_| true).await;
        api.wait(self.machines(), CONTROL, |owner| {
            owner["spec"]["providerID"].is_string()
        })
        .await;
    }

    /// Copies the objects of [`MAIN`] to `target`, applying `edit` to each.
    pub async fn copy_cluster(&self, target: &Api, edit: impl Fn(Kind, &mut Value)) {
        let mut new_uid_by_old = HashMap::<String, String>::new();
        for kind in [self.clusters(), self.machines()]
            .into_iter()
            .chain(OWN_KINDS)
        {
            let mut objects = self.list(kind).await;
            objects.retain(|object| object.namespace() == self.namespace());
            for object in objects {
                let mut owners = object.items("/metadata/ownerReferences").to_vec();
                for owner in &mut owners {
                    owner["uid"] = json!(new_uid_by_old[owner["uid"].as_str().unwrap()]);
                }
                let mut copy = json!({"spec": object["spec"], "status": object["status"]});
                copy["metadata"]["ownerReferences"] = owners.into();
                for field in ["labels", "annotations", "finalizers"] {
                    copy["metadata"][field] = object["metadata"][field].clone();
                }
                if kind == self.clusters() {
                    copy["spec"]["paused"] = true.into();
                }
                edit(kind, &mut copy);
                let status = copy["status"].take();
                let made = target.create(kind, object.name(), copy).await;
                if OWN_KINDS.contains(&kind) && status.is_object() {
                    target.patch_status(kind, object.name(), status).await;
                }
                new_uid_by_old.insert(object.uid().into(), made.uid().into());
            }
        }
        let resume = json!({"spec": {"paused": false}});
        target.patch(self.clusters(), MAIN, resume).await;
    }

    /// Deletes [`MAIN`] in any namespace, and waits until nothing of it is left there.
    pub async fn remove_cluster_from(&self, api: &Api) {
        api.delete(self.clusters(), MAIN).await;
        api.wait_gone(self.clusters(), MAIN).await;
        for kind in [FAILURE_DOMAIN, ISOLATED_NETWORK, CS_MACHINE, AFFINITY_GROUP] {
            let is_elsewhere = |object: &Object| object.namespace() != api.namespace();
            api.wait_list(kind, |all| all.iter().all(is_elsewhere))
                .await;
        }
    }

    /// Removes the marks from the objects and the cloud, as if an earlier release had created them.
    /// The host must be stopped.
    pub async fn remove_marks(&self) {
        for kind in OWN_KINDS {
            for object in self.list(kind).await {
                let stored = &object["metadata"]["annotations"];
                let mut annotations = json!({});
                for key in stored.as_object().into_iter().flat_map(|all| all.keys()) {
                    if is_new_annotation(key) {
                        annotations[key] = Value::Null;
                    }
                }
                if kind == CS_MACHINE && !instance_id(&object).is_empty() {
                    annotations["cloudstack.capwasm.cluster.x-k8s.io/vm-owner"] =
                        stored[BACKEND].clone();
                }
                if let Some(operation) = object.annotation(OPERATION) {
                    annotations[LAST_CALL] = last_call(operation).to_string().into();
                }
                let patch = json!({"metadata": {"annotations": annotations}});
                self.patch(kind, object.name(), patch).await;
            }
        }
        self.sim.edit(|cloud| {
            for vm in &mut cloud.vms {
                vm.details.remove(VM_MARK);
            }
            for network in &mut cloud.networks {
                network.display_text.clone_from(&network.name);
            }
            for vpc in &mut cloud.vpcs {
                vpc.display_text.clone_from(&vpc.name);
            }
            for group in &mut cloud.groups {
                group.description = None;
            }
        });
    }
}

/// Returns the record that a release without marks would have kept of an operation.
fn last_call(operation: &str) -> Value {
    let operation: Value = serde_json::from_str(operation).unwrap();
    let note = serde_json::from_str(operation["data"].as_str().unwrap_or("{}")).unwrap();
    let call =
        json!({"step": operation["name"], "sent": operation["startedMs"], "job": operation["job"]});
    merged(note, call)
}

/// Whether the annotation was introduced together with marks.
pub fn is_new_annotation(key: &str) -> bool {
    key.starts_with("capwasm.cluster.x-k8s.io/") || key.ends_with("/backend-recorded")
}

/// Confirms the new credentials by following the instructions in a `WrongBackend` message.
pub async fn follow_advice(api: &Api, message: &str, domain: &Object) {
    assert_mentions(message, &[BACKEND, domain.name()]);
    let owner = message.split('"').nth(1).expect("a quoted owner");
    api.annotate(FAILURE_DOMAIN, domain.name(), BACKEND, Some(owner))
        .await;
}

/// Waits until a CloudStackMachine says that its VM is another's, and returns the message.
pub async fn wait_not_owner(api: &Api, name: &str) -> String {
    let machine = api.wait_reason(CS_MACHINE, name, "NotOwner").await;
    machine.message("Ready").into()
}
