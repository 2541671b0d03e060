//! New control planes with a contender, and all that its machines will need.
//!
//! What Cluster API, agents and kubelets would do for a machine is done beforehand, so
//! that the clock runs for the provider's part alone.

mod meter;
mod planned_machine;
mod sidero;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use capwasm_sim::{cloudstack::CloudStack, proxmox::Proxmox};
use capwasm_testbed::{Backend, Bed, Fleet, Host, Object, Plugin, kinds, standin::ipam::Ipam};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

pub use self::{
    meter::Meter,
    planned_machine::{Hosts, PlannedMachine},
};
use crate::{
    Setup,
    contender::{self, Contender, Running},
    timeline::{Timeline, follow},
};

/// How many requests the benchmark itself has in flight.
const CONCURRENCY: usize = 16;
/// A simulator's job takes half of this.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Plan {
    pub machines: Vec<(Backend, usize)>,
    /// For each backend.
    pub clusters: usize,
    pub hosts: Hosts,
}

impl Plan {
    pub fn of(machines: Vec<(Backend, usize)>, hosts: Hosts) -> Self {
        let fewest = machines.iter().map(|(_, count)| *count).min();
        Self {
            clusters: fewest.unwrap_or_default().min(10),
            machines,
            hosts,
        }
    }
}

pub struct Stage {
    pub running: Running,
    /// Backends and clusters take turns.
    pub planned_machines: Vec<PlannedMachine>,
    /// When a machine was first seen Ready, and when gone.
    pub ready: Timeline,
    pub gone: Timeline,
    pub metal_plugin: Plugin,
    tasks: Vec<AbortOnDropHandle<()>>,
    _ipam: Ipam,
    cloud: Arc<CloudStack>,
    pve: Arc<Proxmox>,
    pub bed: Bed,
}

impl Stage {
    /// It has no infrastructure machine yet.
    pub async fn set(setup: &Setup, contender: &Contender, plan: &Plan) -> Result<Self> {
        let backends = Vec::from_iter(plan.machines.iter().map(|(backend, _)| *backend));
        let mut stage = Self::with_clusters(setup, contender, &backends, plan.clusters).await?;
        let bed = &stage.bed;
        let shape = stage.bed.flavour.shape;

        let mut places = Vec::new();
        for &(backend, count) in &plan.machines {
            places.extend((0..count).map(|index| (backend, index, index * 10_000 / count)));
        }
        places.sort_by_key(|(_, _, share)| *share);
        let prepare = |(backend, index, _)| {
            let cluster = cluster_name(backend, index % plan.clusters);
            PlannedMachine::prepare(bed, backend, cluster, index, plan.hosts)
        };
        let planned_machines = stream::iter(places).map(prepare).buffered(CONCURRENCY);
        stage.planned_machines = planned_machines.try_collect().await?;

        if backends.contains(&Backend::Metal) {
            stage
                .tasks
                .extend(sidero::start_controllers(&bed.api).await?);
        }
        for backend in backends {
            let ready = stage.ready.clone();
            let gone = stage.gone.clone();
            let note = move |name: &str, machine: Option<&Object>| match machine {
                Some(machine) if is_ready(backend, machine) => ready.note(name),
                Some(_) => {}
                None => gone.note(name),
            };
            stage
                .tasks
                .push(follow(&bed.api, backend.machine_in(shape), note).await);
        }
        Meter::wait_for_quiet(bed).await;
        Ok(stage)
    }

    /// The stand-ins that bring clusters up go over all objects at each change, so they
    /// end here.
    async fn with_clusters(
        setup: &Setup,
        contender: &Contender,
        backends: &[Backend],
        count: usize,
    ) -> Result<Self> {
        let bed = Fleet::lease_with(setup.flavour()).await?;
        bed.discard_after_test();
        bed.workload().await.discard_after_test();
        let fleet = Fleet::start(bed, POLL_INTERVAL).await?;
        fleet
            .clouds
            .pve
            .edit(|dc| dc.nodes.values_mut().for_each(|node| node.memory_mib <<= 4));
        // As long as a real server waits, which upstream's manager counts on.
        fleet
            .clouds
            .pve
            .configure(|options| options.lock_timeout = Duration::from_secs(10));
        let running = contender.start(&fleet, backends).await?;

        let api = &fleet.bed.api;
        let provisioned = Timeline::default();
        let noted = provisioned.clone();
        let note = move |name: &str, _: Option<&Object>| {
            if name.ends_with("-kubeconfig") {
                noted.note(name);
            }
        };
        let _watch = follow(api, kinds::SECRET, note).await;
        for &backend in backends {
            for index in 0..count {
                // Left to pick an address, upstream's manager takes another at each retry.
                let endpoint =
                    json!({"controlPlaneEndpoint": {"host": format!("198.51.100.{}", 10 + index)}});
                let extra = if backend == Backend::CloudStack {
                    endpoint
                } else {
                    json!({})
                };
                fleet
                    .add_cluster_with(backend, &cluster_name(backend, index), extra)
                    .await;
            }
        }
        if !matches!(running, Running::Floor) {
            let all = provisioned.reached_by_all(backends.len() * count, setup.timeout);
            all.await
                .context("provisioning the clusters")
                .inspect_err(|_| running.print_logs())?;
        }
        Ok(Self {
            metal_plugin: contender::plugin(&fleet, Backend::Metal)?,
            running,
            planned_machines: Vec::new(),
            ready: Timeline::default(),
            gone: Timeline::default(),
            tasks: Vec::new(),
            _ipam: fleet.ipam,
            cloud: fleet.clouds.cloud,
            pve: fleet.clouds.pve,
            bed: fleet.bed,
        })
    }

    /// Does something for each planned machine, as fast as the API server allows.
    pub async fn for_each<'a>(
        &'a self,
        act: impl AsyncFn(&'a PlannedMachine) -> Result<()>,
    ) -> Result<()> {
        let planned_machines = stream::iter(&self.planned_machines).map(Ok);
        planned_machines
            .try_for_each_concurrent(CONCURRENCY, |planned| act(planned))
            .await
    }

    pub async fn create_all(&self) -> Result<()> {
        self.for_each(async |planned| planned.create(&self.bed.api).await.map(drop))
            .await
    }

    /// Waits until every machine is on `timeline`.
    pub async fn wait(&self, setup: &Setup, timeline: &Timeline, what: &str) -> Result<()> {
        let all = timeline
            .reached_by_all(self.planned_machines.len(), setup.timeout)
            .await;
        all.with_context(|| format!("waiting for machines to be {what}"))
            .inspect_err(|_| self.running.print_logs())
    }

    /// Makes all machines, and waits until nothing is left to do.
    pub async fn settle(&self, setup: &Setup) -> Result<()> {
        self.create_all().await?;
        self.wait(setup, &self.ready, "Ready").await?;
        Meter::wait_for_quiet(&self.bed).await;
        Ok(())
    }

    /// For work that only capwasm does.
    pub fn host(&self) -> &Host {
        match &self.running {
            Running::Host(host) => host,
            _ => panic!("the contender is not capwasm"),
        }
    }

    pub fn backend_calls(&self) -> usize {
        self.cloud.calls().len() + self.pve.calls().len()
    }
}

fn cluster_name(backend: Backend, index: usize) -> String {
    format!("{}-{index}", backend.plugin())
}

/// A metal machine says that it is ready before its Node has the provider ID.
fn is_ready(backend: Backend, machine: &Object) -> bool {
    machine.is("/status/ready")
        && !machine.text("/spec/providerID").is_empty()
        && (backend != Backend::Metal || machine.holds("ProviderSet"))
}
