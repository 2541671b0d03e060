//! Runs the stand-in for Cluster API's controllers in the background of a test, and creates the
//! Clusters and Machines that it acts on.

mod moving;
mod owners;

use std::{collections::HashMap, sync::Arc};

pub use capwasm_testenv::cluster_api::{CLUSTER_NAME, CONTROL_PLANE, PAUSED, Step};
pub use capwasm_testenv::clusterctl_move::MOVE;
use capwasm_testenv::{
    GroupKind, Object,
    cluster_api::{self, CLUSTER, Controllers, MACHINE, Version, WorkloadCluster},
};
pub use moving::{BLOCK_MOVE, Move};
pub use owners::controlled_by;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Pace,
    cached_client::{Cache, History, Reads},
    driver::{Driver, Result, Running},
    reflector::Reflector,
};
use crate::{Api, Bed, Kind, Shape, kinds};

/// Cluster API. It acts on every namespace, and on the kinds whose CRDs have a contract label.
pub struct Capi {
    state: Arc<State>,
    running: Running,
}

struct State {
    api: Api,
    shape: Shape,
    kubeconfig: String,
    sets_node_refs: bool,
    management: Cache,
    workload: Cache,
    crds: Reflector,
    contract_by_crd: Mutex<HashMap<String, (Kind, Version)>>,
    history: History,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl Capi {
    pub async fn start(bed: &Bed) -> Self {
        Self::start_with(bed, true).await
    }

    /// Leaves `nodeRef` to another controller, and puts no finalizer on Machines.
    pub async fn start_without_node_refs(bed: &Bed) -> Self {
        Self::start_with(bed, false).await
    }

    async fn start_with(bed: &Bed, sets_node_refs: bool) -> Self {
        let shape = bed.flavour.shape;
        let workload_cluster = bed.workload().await;
        let driver = Arc::<Driver>::default();
        let core_kinds = [shape.cluster(), shape.machine(), kinds::SECRET];
        let (management, workload, crds) = tokio::join!(
            Cache::new(&bed.api, &driver, &core_kinds),
            Cache::new(&workload_cluster.api, &driver, &[kinds::NODE]),
            Reflector::watch(&bed.api, kinds::CRD, &driver),
        );
        let state = Arc::new(State {
            api: bed.api.clone(),
            shape,
            kubeconfig: workload_cluster.kubeconfig(),
            sets_node_refs,
            management,
            workload,
            crds,
            contract_by_crd: Mutex::default(),
            history: History::default(),
            pace: Pace::new(&driver),
            driver: driver.clone(),
        });
        state.watch_provider_kinds().await;
        let shared = state.clone();
        Self {
            running: driver.run(move || shared.clone().pass()),
            state,
        }
    }

    pub fn pace(&self) -> &Pace<Step> {
        &self.state.pace
    }

    /// Returns the violations so far, which then no longer fail the test.
    pub fn take_violations(&self) -> Vec<String> {
        self.running.take_violations()
    }

    /// Creates a Cluster that refers to an infrastructure cluster of the same name.
    pub async fn add_cluster(&self, api: &Api, name: &str, infrastructure: Kind) {
        self.add_cluster_with(api, name, infrastructure, json!({}))
            .await;
    }

    /// Creates a Cluster as [`Self::add_cluster`] does, with `extra` merged into it.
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

    /// Creates a Machine as [`Self::add_machine`] does, with `extra` merged into it.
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
            machine["metadata"]["finalizers"] = json!([cluster_api::MACHINE_FINALIZER]);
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
        let name = cluster_api::kubeconfig_secret_name(cluster);
        let secret = cluster_api::secret(&name, cluster, kubeconfig);
        self.state.api.apply(json!(secret)).await;
    }

    /// Removes a Cluster or Machine as an impatient operator does, by stripping its
    /// finalizer. What it owned is left to the garbage collector.
    pub async fn force_remove(&self, kind: Kind, name: &str) {
        let _guard = self.state.driver.pass_lock.lock().await;
        self.state.api.destroy(kind, name).await;
        // Until the cache shows the removal, a pass would begin an orderly deletion.
        crate::eventually("the removal to be seen", async || {
            let cached = self
                .state
                .management
                .all(GroupKind::new(kind.group(), kind.kind));
            let namespace = self.state.api.namespace();
            let found = cached
                .iter()
                .find(|it| it.namespace() == namespace && it.name() == name);
            found.map_or(Ok(()), |object| Err(format!("{object:?}")))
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

    /// Takes the first steps of `clusterctl move`, which end with the Clusters paused.
    pub async fn start_move(&self) -> Move {
        let started = Move::start(&self.state.api, self.state.shape).await;
        started.unwrap_or_else(|error| panic!("starting a move: {error}"))
    }
}

impl State {
    fn version(&self) -> Version {
        self.shape.pick(Version::V1Beta1, Version::V1Beta2)
    }

    /// Starts to watch each kind whose CRD is new and has a contract label, and follows changes
    /// to those labels.
    async fn watch_provider_kinds(&self) {
        let mut new_kinds = Vec::new();
        for crd in self.crds.all() {
            let Some((contract, versions)) = self.version().contract_with(&crd) else {
                continue;
            };
            let mut known = self.contract_by_crd.lock();
            if let Some((_, known_contract)) = known.get_mut(crd.name()) {
                *known_contract = contract;
            } else if crd.holds("Established") && crd["spec"]["scope"] == "Namespaced" {
                let kind = newest_version(Kind::defined_by(&crd), versions);
                known.insert(crd.name().into(), (kind, contract));
                new_kinds.push(kind);
            }
        }
        self.management.watch(&new_kinds).await;
    }

    fn contract_of(&self, infrastructure: &Object) -> Version {
        let known = self.contract_by_crd.lock();
        let found = known.values().find(|(kind, _)| {
            GroupKind::new(kind.group(), kind.kind) == infrastructure.group_kind()
        });
        found.map_or(self.version(), |(_, contract)| *contract)
    }

    async fn pass(self: Arc<Self>) {
        self.watch_provider_kinds().await;
        for kind in [CLUSTER, MACHINE] {
            let due = self.history.due(&self.management, kind).into_iter();
            let work = due.map(|object| self.reconcile(object));
            self.driver.finish(work.collect()).await;
        }
    }

    async fn reconcile(&self, object: Object) -> Result {
        let reads = Reads::default();
        let controllers = Controllers {
            client: &self.management.client(&reads),
            version: self.version(),
            workload: Some(WorkloadCluster {
                client: &self.workload.client(&reads),
                kubeconfig: &self.kubeconfig,
            }),
            sets_node_refs: self.sets_node_refs,
            contract_of: &|infrastructure| self.contract_of(infrastructure),
            allows: &|step, object| reads.repeat_unless(self.pace.allows(step, object)),
        };
        let outcome = if object.group_kind() == CLUSTER {
            controllers.reconcile_cluster(&object).await?
        } else {
            controllers.reconcile_machine(&object).await?
        };
        self.history.record(object, reads, outcome, &self.driver);
        Ok(())
    }
}

/// Returns a kind in the newest of the versions that a contract label lists, such as `v1_v2`.
fn newest_version(kind: Kind, label: &str) -> Kind {
    let versions = label.split('_');
    let newest = versions.max_by_key(|it| kube::core::Version::parse(it).generation());
    let api_version = format!("{}/{}", kind.group(), newest.unwrap_or_default());
    Kind::discovered(&api_version, kind.kind, kind.plural, kind.namespaced)
}

impl Shape {
    /// Returns the reference by which a Cluster or Machine of this shape names an object in its
    /// namespace.
    pub fn reference(self, kind: Kind, name: &str) -> Value {
        self.pick(
            json!({"apiVersion": kind.api_version, "kind": kind.kind, "name": name}),
            json!({"apiGroup": kind.group(), "kind": kind.kind, "name": name}),
        )
    }
}
