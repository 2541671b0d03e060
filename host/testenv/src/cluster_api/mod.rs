//! A stand-in for Cluster API's Cluster and Machine controllers, and for a bootstrap provider.
//! It knows the provider contract, and no particular infrastructure provider.

mod cluster;
mod contract;
mod machine;

pub use contract::Version;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use machine::MACHINE_FINALIZER;
use serde_json::json;

use crate::{Client, GroupKind, Object, Outcome};

pub const CLUSTER: GroupKind = GroupKind::new("cluster.x-k8s.io", "Cluster");
pub const MACHINE: GroupKind = GroupKind::new("cluster.x-k8s.io", "Machine");

pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

const INFRASTRUCTURE_REF: &str = "/spec/infrastructureRef";

/// A step that a test can hold back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Giving an infrastructure object its owner and its cluster label.
    Adoption,
    /// Marking a Cluster whose infrastructure is provisioned.
    ClusterInfrastructure,
    /// Writing a Cluster's kubeconfig Secret.
    Kubeconfig,
    /// Writing a Machine's bootstrap Secret, and naming it in the Machine.
    Bootstrap,
    /// Draining the Node of a Machine that is being deleted.
    Drain,
}

/// The Cluster and Machine controllers of one management cluster.
pub struct Controllers<'a, C> {
    pub client: &'a C,
    /// The version in which the client serves Clusters and Machines.
    pub version: Version,
    /// Without one, a Cluster gets no kubeconfig and a Machine no Node.
    pub workload: Option<WorkloadCluster<'a, C>>,
    /// Whether Machines get a `nodeRef` and a finalizer. If not, another controller sets both.
    pub sets_node_refs: bool,
    /// Returns the contract by which an infrastructure object is read.
    pub contract_of: &'a (dyn Fn(&Object) -> Version + Sync),
    /// Says whether a step that is due for an object may happen now.
    pub allows: &'a (dyn Fn(Step, &Object) -> bool + Sync),
}

/// The API server that plays the workload cluster.
pub struct WorkloadCluster<'a, C> {
    pub client: &'a C,
    pub kubeconfig: &'a str,
}

impl<C: Client> Controllers<'_, C> {
    async fn infrastructure_of(&self, owner: &Object) -> Result<Option<Object>, C::Error> {
        let Some((kind, name)) = reference(owner, INFRASTRUCTURE_REF) else {
            return Ok(None);
        };
        self.client.get(kind, owner.namespace(), name).await
    }

    /// Gives `object` an owner and the cluster label. A Machine replaces a MachineSet as the owner.
    async fn adopt(
        &self,
        object: &Object,
        owner: &Object,
        cluster_name: &str,
        is_controller: bool,
    ) -> Result<Object, C::Error> {
        let mut owners = object.owners().to_vec();
        if !owners.iter().any(|other| other["uid"] == owner.uid()) {
            owners.retain(|other| {
                let is_replaced = owner.kind() == "Machine" && other["kind"] == "MachineSet";
                !is_replaced && other["kind"] != owner.kind()
            });
            owners.push(json!(owner.owner_reference(is_controller)));
        }
        let metadata = json!({"labels": {CLUSTER_NAME: cluster_name}, "ownerReferences": owners});
        let patch = json!({"metadata": metadata});
        self.client.patch(object, patch).await
    }

    /// Creates a Secret that belongs to `owner`, or adopts it with its value if it exists.
    async fn ensure_secret(
        &self,
        name: &str,
        value: &str,
        owner: &Object,
        cluster_name: &str,
    ) -> Result<Object, C::Error> {
        let existing = self.client.get(GroupKind::SECRET, owner.namespace(), name);
        if let Some(existing) = existing.await? {
            return self.adopt(&existing, owner, cluster_name, false).await;
        }
        let mut secret = secret(name, cluster_name, value);
        secret.metadata.namespace = Some(owner.namespace().into());
        secret.metadata.owner_references = Some(vec![owner.owner_reference(false)]);
        self.client.create(json!(secret)).await
    }

    /// Deletes what `owner` refers to at `pointer`. It returns [`Outcome::Done`] once that is gone.
    async fn delete_referenced(&self, owner: &Object, pointer: &str) -> Result<Outcome, C::Error> {
        let Some((kind, name)) = reference(owner, pointer) else {
            return Ok(Outcome::Done);
        };
        let Some(object) = self
            .client
            .get_latest(kind, owner.namespace(), name)
            .await?
        else {
            return Ok(Outcome::Done);
        };
        self.client.delete(&object).await?;
        Ok(waiting(&object, "is not gone"))
    }
}

/// Returns a Secret of the type in which Cluster API keeps kubeconfigs and bootstrap data.
pub fn secret(name: &str, cluster_name: &str, value: &str) -> Secret {
    Secret {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some([(CLUSTER_NAME.into(), cluster_name.into())].into()),
            ..ObjectMeta::default()
        },
        type_: Some("cluster.x-k8s.io/secret".into()),
        data: Some([("value".into(), ByteString(value.into()))].into()),
        ..Secret::default()
    }
}

pub fn kubeconfig_secret_name(cluster_name: &str) -> String {
    format!("{cluster_name}-kubeconfig")
}

/// Says whether `object`, which belongs to `cluster` or is that Cluster, is paused.
pub fn is_paused(cluster: &Object, object: &Object) -> bool {
    cluster.is_true("/spec/paused") || object.annotation(PAUSED).is_some()
}

/// Returns the kind and the name in the reference at `pointer`.
fn reference<'a>(owner: &'a Object, pointer: &str) -> Option<(GroupKind<'a>, &'a str)> {
    let reference = owner.pointer(pointer)?;
    Some((GroupKind::of(reference), reference["name"].as_str()?))
}

fn waiting(object: &Object, predicate: &str) -> Outcome {
    Outcome::Waiting(format!("{} {predicate}", object.display_name()))
}

fn missing_infrastructure(owner: &Object) -> Outcome {
    let owner = owner.display_name();
    Outcome::Waiting(format!("the infrastructureRef of {owner} leads nowhere"))
}
