//! Starts a control plane, installs the CRDs and loads the plugin, for any number of runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use capwasm_testenv::ipam::Ipam;
use capwasm_testenv::{Client, ControlPlane, GroupKind, Object, Outcome};
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::backend_inventory::inventory;
use super::command::Options;
use super::manifests::Manifests;
use super::reader_roles;
use super::snapshot::Snapshot;
use super::twin::Twins;
use crate::author::progress;
use crate::author::test_cluster::objects::{DEFAULT_NAMESPACE, Objects, built_in_kinds};
use crate::author::test_cluster::{StandIns, start_control_plane};
use crate::kube::client::kubeconfig;
use crate::kube::names::DEFAULT_PLUGIN_NAMESPACE;
use crate::kube::{Api, CallResult, Fence, Resource, Shard};
use crate::plugin::load::{Loader, StandalonePlugin};
use crate::reconcile::process_state::Shared;
use crate::reconcile::{ControllerConfig, HeldSecrets};
use crate::util::merge_patch::items;

/// How long a new CRD may take to be served.
const CRD_TIMEOUT: Duration = Duration::from_secs(60);
const CRD_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a backend's lists may lag behind what it has done.
const MAX_INVENTORY_LAG: Duration = Duration::from_secs(5);
const INVENTORY_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The plugin to check.
pub struct Plugin {
    pub standalone: StandalonePlugin,
    pub loader: Loader,
    /// The plugin's own CRDs. A CRD of the same name in the manifests replaces one of these.
    pub crds: Vec<Value>,
}

/// What all the runs of one check share. Dropping it removes the control plane.
pub struct Check {
    pub shared: Arc<Shared>,
    pub held_secrets: HeldSecrets,
    pub configs: Vec<ControllerConfig>,
    pub objects: Objects,
    pub manifests: Manifests,
    pub twins: Twins,
    pub ipam: Ipam,
    /// An administrator's kubeconfig, which also serves as that of each workload cluster.
    pub kubeconfig: String,
    pub options: Options,
    /// Makes the current run end with an error, as soon as no pass is running.
    pub stop: CancellationToken,
    /// The inventory from before the current lifecycle, if one has begun and not ended.
    baseline: Mutex<Option<Vec<String>>>,
    _control_plane: ControlPlane,
}

impl Check {
    pub async fn prepare(
        options: Options,
        load_plugin: impl Future<Output = Result<Plugin>>,
    ) -> Result<Self> {
        let mut manifests = Manifests::read(&options.manifests)?;
        progress::show("Loading the plugin and starting a control plane");
        let (plugin, control_plane) =
            tokio::try_join!(load_plugin, start_control_plane("capwasm-check-"))?;
        let kubeconfig = control_plane.admin_kubeconfig(DEFAULT_NAMESPACE);
        let config = kubeconfig::load(kubeconfig.as_bytes()).await?;
        let api = Api::management(config, Fence::open())?;
        let shared = Shared::standalone(api, Shard::default(), DEFAULT_PLUGIN_NAMESPACE.into());
        let twins = Twins::of(&manifests);
        let namespaces = manifests.namespaces().into_iter().chain(twins.namespaces());
        let namespaces = namespaces.map(String::from).collect();
        let mut objects = Objects::new(Arc::clone(&shared.clusters.management), namespaces);
        for name in &objects.namespaces {
            let mut namespace = Namespace::default();
            namespace.metadata.name = Some(name.clone());
            match objects.create(json!(namespace)).await {
                Err(error) if !error.is_conflict() => return Err(error.into()),
                _ => {}
            }
        }
        for crd in plugin.crds.into_iter().chain(capwasm_testenv::crds::all()) {
            let has_same_name =
                |other: &Value| other["metadata"]["name"] == crd["metadata"]["name"];
            if !manifests.crds.iter().any(has_same_name) {
                manifests.crds.push(crd);
            }
        }
        objects.kinds = install_crds(&objects, &manifests).await?;
        objects.ignore_existing().await?;
        let configs = plugin.standalone.load(&shared, &plugin.loader).await?;
        reader_roles::install_plugin_role(&objects, &configs).await?;
        let served = configs.iter().flat_map(|it| it.served());
        let shared = Arc::new(shared);
        Ok(Self {
            held_secrets: HeldSecrets::new(&shared, served.collect()),
            configs,
            shared,
            objects,
            manifests,
            twins,
            ipam: Ipam::default(),
            kubeconfig,
            options,
            stop: CancellationToken::new(),
            baseline: Mutex::default(),
            _control_plane: control_plane,
        })
    }

    /// Runs the stand-ins once for each object of `kinds`, and returns what they still wait for.
    pub async fn run_stand_ins(&self, kinds: &[GroupKind<'_>]) -> CallResult<Vec<String>> {
        let stand_ins = StandIns {
            objects: &self.objects,
            ipam: &self.ipam,
            crds: &self.manifests.crds,
            kubeconfig: &self.kubeconfig,
            // A twin's workload cluster never comes up, because it would share the first one's Nodes.
            has_workload_cluster: &|object: &Object| !self.twins.include(object),
        };
        let mut pending = Vec::new();
        for &kind in kinds {
            for object in self.objects.list(kind).await? {
                match stand_ins.reconcile(&object).await? {
                    Outcome::Waiting(problem) | Outcome::Invalid(problem) => pending.push(problem),
                    Outcome::Done | Outcome::RequeueAfter(_) => {}
                }
            }
        }
        Ok(pending)
    }

    /// Says whether a lifecycle has begun and has not passed, so that the backend may hold something.
    pub fn needs_cleanup(&self) -> bool {
        self.baseline.lock().is_some()
    }

    /// Removes the objects of the previous lifecycle, and notes what the backend holds.
    pub async fn begin_lifecycle(&self) -> Result<()> {
        self.objects.destroy_all().await?;
        reader_roles::remove_all(&self.objects).await?;
        let baseline = self.backend().await?;
        *self.baseline.lock() = Some(baseline);
        Ok(())
    }

    pub fn end_lifecycle(&self) {
        *self.baseline.lock() = None;
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let baseline = self.baseline.lock().clone().unwrap_or_default();
        Ok(Snapshot {
            backend: self.backend().await?,
            baseline,
            objects: self.objects.all().await?,
        })
    }

    /// Returns the first snapshot that `is_right`, or the last one when the inventory may lag no longer.
    pub async fn wait_for_snapshot(
        &self,
        is_right: impl Fn(&Snapshot) -> bool,
    ) -> Result<Snapshot> {
        let started = Instant::now();
        loop {
            let snapshot = self.snapshot().await?;
            let may_lag =
                self.options.inventory.is_some() && started.elapsed() <= MAX_INVENTORY_LAG;
            if is_right(&snapshot) || !may_lag {
                return Ok(snapshot);
            }
            tokio::time::sleep(INVENTORY_POLL_INTERVAL).await;
        }
    }

    async fn backend(&self) -> Result<Vec<String>> {
        match &self.options.inventory {
            Some(command) => inventory(command).await,
            None => Ok(Vec::new()),
        }
    }
}

/// Creates the manifests' CRDs, and returns the kinds of which a run can have objects.
async fn install_crds(objects: &Objects, manifests: &Manifests) -> Result<Vec<Arc<Resource>>> {
    let mut kinds = built_in_kinds();
    for crd in &manifests.crds {
        let mut crd = crd.clone();
        crd["status"].take();
        objects.create(crd).await?;
    }
    for crd in &manifests.crds {
        let mut versions = items(&crd["spec"]["versions"]).iter();
        let stored = versions.find(|version| version["storage"] == true);
        let [group, version] = [&crd["spec"]["group"], &stored.unwrap_or_default()["name"]]
            .map(|it| it.as_str().unwrap_or_default());
        let sample = json!({"apiVersion": format!("{group}/{version}"), "kind": crd["spec"]["names"]["kind"]});
        kinds.push(wait_until_served(objects, &sample).await?);
    }
    for object in &manifests.objects {
        let kind = objects.resource_of(object).await;
        let kind =
            kind.context("the manifests need the CRD of each kind that is not the plugin's")?;
        if !kinds.iter().any(|known| known.is_same_kind(&kind)) {
            kinds.push(kind);
        }
    }
    Ok(kinds)
}

async fn wait_until_served(objects: &Objects, sample: &Value) -> CallResult<Arc<Resource>> {
    let started = Instant::now();
    loop {
        match objects.resource_of(sample).await {
            Err(_) if started.elapsed() < CRD_TIMEOUT => {
                tokio::time::sleep(CRD_POLL_INTERVAL).await
            }
            result => return result,
        }
    }
}
