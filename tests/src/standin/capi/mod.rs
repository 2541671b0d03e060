//! A stand-in for Cluster API's Cluster and Machine controllers, with a bootstrap
//! provider. It knows no infrastructure provider, only the contract.

mod cluster;
mod contract;
mod machine;
mod moving;
mod owners;

use std::sync::Arc;

use base64::prelude::*;
use contract::Referenced;
pub use moving::{BLOCK_MOVE, MOVE, Move};
pub use owners::controlled_by;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Pace,
    driver::{Driver, Result, Running},
    view::View,
};
use crate::{Api, Bed, Kind, Object, Shape, kinds};

pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Giving an infrastructure object its owner and its cluster label.
    Adoption,
    /// Marking a Cluster whose infrastructure is provisioned.
    ClusterInfrastructure,
    /// Writing a Cluster's kubeconfig Secret.
    Kubeconfig,
    /// Writing a Machine's bootstrap Secret, and naming it.
    Bootstrap,
    /// Draining the Node of a Machine that is being deleted.
    Drain,
}

/// It acts on every namespace, and on the kinds whose CRDs have a contract label.
pub struct Capi {
    state: Arc<State>,
    running: Running,
}

struct State {
    api: Api,
    shape: Shape,
    workload: Api,
    kubeconfig: String,
    sets_node_refs: bool,
    clusters: View,
    machines: View,
    secrets: View,
    nodes: View,
    crds: View,
    referenced: Mutex<Vec<Arc<Referenced>>>,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl Capi {
    pub async fn start(bed: &Bed) -> Self {
        Self::start_with(bed, true).await
    }

    /// Leaves `nodeRef` to someone else, and puts no finalizer on Machines.
    pub async fn start_without_node_refs(bed: &Bed) -> Self {
        Self::start_with(bed, false).await
    }

    async fn start_with(bed: &Bed, sets_node_refs: bool) -> Self {
        let (api, shape, workload) = (&bed.api, bed.flavour.shape, bed.workload().await);
        let driver = Arc::<Driver>::default();
        let (clusters, machines, secrets, nodes, crds) = tokio::join!(
            View::watch(api, shape.cluster(), &driver),
            View::watch(api, shape.machine(), &driver),
            View::watch(api, kinds::SECRET, &driver),
            View::watch(&workload.api, kinds::NODE, &driver),
            View::watch(api, kinds::CRD, &driver),
        );
        let state = Arc::new(State {
            api: api.clone(),
            shape,
            workload: workload.api.clone(),
            kubeconfig: workload.kubeconfig(),
            sets_node_refs,
            clusters,
            machines,
            secrets,
            nodes,
            crds,
            referenced: Mutex::default(),
            pace: Pace::new(&driver),
            driver: driver.clone(),
        });
        state.learn_kinds().await;
        let shared = state.clone();
        Self {
            running: driver.run(move || shared.clone().pass()),
            state,
        }
    }

    pub fn pace(&self) -> &Pace<Step> {
        &self.state.pace
    }

    /// What it found wrong so far, which then no longer fails the test.
    pub fn take_complaints(&self) -> Vec<String> {
        self.running.take_complaints()
    }

    /// Creates a Cluster that refers to an infrastructure cluster of the same name.
    pub async fn add_cluster(&self, api: &Api, name: &str, infrastructure: Kind) {
        self.add_cluster_with(api, name, infrastructure, json!({}))
            .await;
    }

    /// The same, with `extra` merged into the Cluster.
    pub async fn add_cluster_with(
        &self,
        api: &Api,
        name: &str,
        infrastructure: Kind,
        extra: Value,
    ) {
        let shape = self.state.shape;
        let mut cluster =
            json!({"spec": {"infrastructureRef": shape.reference(infrastructure, name)}});
        json_patch::merge(&mut cluster, &extra);
        api.create(shape.cluster(), name, cluster).await;
    }

    /// Creates a Machine that refers to an infrastructure machine of the same name.
    pub async fn add_machine(
        &self,
        api: &Api,
        cluster: &str,
        name: &str,
        infrastructure: Kind,
        labels: Value,
    ) {
        let extra = json!({"metadata": {"labels": labels}});
        self.add_machine_with(api, cluster, name, infrastructure, extra)
            .await;
    }

    /// The same, with `extra` merged into the Machine.
    pub async fn add_machine_with(
        &self,
        api: &Api,
        cluster: &str,
        name: &str,
        infrastructure: Kind,
        extra: Value,
    ) {
        let shape = self.state.shape;
        let mut machine = json!({"spec": {
            "clusterName": cluster,
            "bootstrap": {},
            "infrastructureRef": shape.reference(infrastructure, name),
        }});
        // A MachineSet does this too, so that even an early deletion takes the infrastructure along.
        if self.state.sets_node_refs {
            machine["metadata"]["finalizers"] = json!([machine::FINALIZER]);
        }
        json_patch::merge(&mut machine, &extra);
        api.create(shape.machine(), name, machine).await;
    }

    pub async fn set_paused(&self, cluster: &str, paused: bool) {
        let State { api, shape, .. } = &*self.state;
        api.patch(
            shape.cluster(),
            cluster,
            json!({"spec": {"paused": paused}}),
        )
        .await;
    }

    /// Replaces a Cluster's kubeconfig, or supplies it before the Cluster exists.
    pub async fn set_kubeconfig(&self, cluster: &str, kubeconfig: &str) {
        let mut secret = Object::new(kinds::SECRET, secret(cluster, kubeconfig)).json;
        secret["metadata"]["name"] = format!("{cluster}-kubeconfig").into();
        self.state.api.apply(secret).await;
    }

    /// Removes a Cluster or Machine as an impatient operator does, by stripping its
    /// finalizer. What it owned is left to the garbage collector.
    pub async fn force_remove(&self, kind: Kind, name: &str) {
        let _turn = self.state.driver.turn.lock().await;
        self.state.api.destroy(kind, name).await;
        // Or the next pass would begin an orderly deletion after all.
        let view = if kind.kind == "Cluster" {
            &self.state.clusters
        } else {
            &self.state.machines
        };
        crate::eventually("the removal to be seen", async || {
            view.get(self.state.api.namespace(), name)
                .map_or(Ok(()), |object| Err(format!("{object:?}")))
        })
        .await;
    }

    /// Does what `clusterctl move` does to a Cluster, and with it to its whole namespace.
    pub async fn move_cluster(&self, cluster: &str, target: &Bed) {
        let started = self.start_move().await;
        assert!(started.includes(cluster), "there is no Cluster {cluster}");
        let moved = started.complete(&target.api, async |_| {}).await;
        moved.unwrap_or_else(|error| panic!("moving {cluster}: {error}"));
    }

    /// Takes the first steps of that, which end with the Clusters paused.
    pub async fn start_move(&self) -> Move {
        let started = Move::start(&self.state.api, self.state.shape).await;
        started.unwrap_or_else(|error| panic!("starting a move: {error}"))
    }
}

impl State {
    async fn learn_kinds(&self) {
        let known = self.referenced.lock().clone();
        let new =
            Referenced::watch_new(&self.crds, &known, &self.api, self.shape, &self.driver).await;
        self.referenced.lock().extend(new);
    }

    async fn pass(self: Arc<Self>) {
        self.learn_kinds().await;
        let (clusters, machines) = (self.clusters.all(), self.machines.all());
        self.driver
            .finish(
                clusters
                    .iter()
                    .map(|cluster| self.reconcile_cluster(cluster))
                    .collect(),
            )
            .await;
        self.driver
            .finish(
                machines
                    .iter()
                    .map(|machine| self.reconcile_machine(machine))
                    .collect(),
            )
            .await;
    }

    /// Makes `owner` an owner of `object`, in place of a MachineSet, and labels it.
    async fn adopt(
        &self,
        object: &Object,
        owner: &Object,
        cluster: &str,
        controls: bool,
    ) -> Result<Object> {
        let mut owners = object.items("/metadata/ownerReferences").to_vec();
        if !owners.iter().any(|other| other["uid"] == owner.uid()) {
            owners.retain(|other| {
                let is_replaced = owner.kind.kind == "Machine" && other["kind"] == "MachineSet";
                !is_replaced && other["kind"] != owner.kind.kind
            });
            owners.push(owner_reference(owner, controls));
        }
        let metadata = json!({"labels": {CLUSTER_NAME: cluster}, "ownerReferences": owners});
        self.api
            .try_amend(object, json!({"metadata": metadata}))
            .await
    }

    /// Writes a Secret of Cluster API's type for `owner`, unless it exists.
    async fn supply_secret(
        &self,
        name: &str,
        value: &str,
        owner: &Object,
        cluster: &str,
    ) -> Result {
        if let Some(existing) = self.secrets.get(owner.namespace(), name) {
            return self.adopt(&existing, owner, cluster, false).await.map(drop);
        }
        let mut secret = secret(cluster, value);
        secret["metadata"]["ownerReferences"] = json!([owner_reference(owner, false)]);
        self.api
            .within(owner.namespace())
            .try_create(kinds::SECRET, name, secret)
            .await
            .map(drop)
    }

    /// Deletes what `owner` refers to at `pointer`, and says whether it is gone.
    async fn delete_referenced(&self, owner: &Object, pointer: &str) -> Result<bool> {
        let Some((referenced, name)) = self.resolve(owner, pointer) else {
            return Ok(true);
        };
        let api = self.api.within(owner.namespace());
        let Some(object) = api.try_get(referenced.view.kind, name).await? else {
            return Ok(true);
        };
        if !object.is_terminating() {
            api.try_delete(&object).await?;
        }
        Ok(false)
    }

    fn resolve<'a>(&self, owner: &'a Object, pointer: &str) -> Option<(Arc<Referenced>, &'a str)> {
        let reference = owner.pointer(pointer)?;
        let known = self.referenced.lock();
        let referenced = known
            .iter()
            .find(|referenced| referenced.is_target_of(reference))?;
        Some((referenced.clone(), reference["name"].as_str()?))
    }

    fn infrastructure_of(&self, owner: &Object) -> Option<(Arc<Referenced>, Arc<Object>)> {
        let (referenced, name) = self.resolve(owner, "/spec/infrastructureRef")?;
        let object = referenced.view.get(owner.namespace(), name)?;
        Some((referenced, object))
    }
}

fn secret(cluster: &str, value: &str) -> Value {
    json!({
        "metadata": {"labels": {CLUSTER_NAME: cluster}},
        "type": "cluster.x-k8s.io/secret",
        "data": {"value": BASE64_STANDARD.encode(value)},
    })
}

fn owner_reference(owner: &Object, controls: bool) -> Value {
    let mut reference = json!({
        "apiVersion": owner.kind.api_version, "kind": owner.kind.kind,
        "name": owner.name(), "uid": owner.uid(),
    });
    if controls {
        reference["controller"] = true.into();
    }
    reference
}

fn is_paused(cluster: &Object, object: &Object) -> bool {
    cluster.is("/spec/paused") || object.annotation(PAUSED).is_some()
}
