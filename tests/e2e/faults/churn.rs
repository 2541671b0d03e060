//! What users do during a round: they replace clusters, machines and plugins.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use capwasm_testbed::{Backend, Fleet, Kind, Object, Plugin, Role, eventually_within};
use fastrand::Rng;
use tokio::sync::{Mutex, RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;

use super::ledger::{Entry, Ledger};

/// One wait can span several disturbances.
const WAIT_TIMEOUT: Duration = Duration::from_secs(240);

pub const WORKERS: usize = 2;

/// Sleeps for a seeded time of less than `most` milliseconds.
pub fn pause(random: &mut Rng, most: u64) -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(random.u64(..most)))
}

/// The name of a cluster. The first generation stays to the end.
pub fn cluster(backend: Backend, generation: usize) -> String {
    format!("{}-{generation}", backend.plugin())
}

#[derive(Default)]
pub struct Churn {
    pub ledger: Ledger,
    /// A disturbance write-locks this while the API server is down, because the simulated users do
    /// not retry.
    pub outage: RwLock<()>,
    /// This is read-locked while a worker is replaced, so a write lock stops all replacements.
    pub replacements: RwLock<()>,
    /// This is read-locked while the round's cluster is made and the one before is deleted.
    clusters: RwLock<()>,
    /// Each backend's lock is held while one of its machines or clusters is being deleted.
    pub deletions: [Mutex<()>; 4],
    /// The number of machines that have come up so far, for each backend.
    provisioned: [AtomicUsize; 4],
    serial: AtomicUsize,
    swaps: AtomicUsize,
}

impl Churn {
    /// Makes a new cluster, deletes the one before, and replaces workers until `end`.
    pub async fn replace(
        &self,
        fleet: &Fleet,
        (backend, generation): (Backend, usize),
        mut random: Rng,
        end: &CancellationToken,
    ) {
        let shape = fleet.bed.flavour.shape;
        let changing_clusters = self.clusters.read().await;
        let name = self.add_cluster(fleet, backend, generation).await;
        self.fill(fleet, backend, &name).await;
        if generation > 1 {
            pause(&mut random, 2000).await;
            let former = cluster(backend, generation - 1);
            self.delete(fleet, backend, shape.cluster(), &former).await;
        }
        drop(changing_clusters);
        // The undisturbed round has churn too, although it ends at once.
        for turn in (0..).take_while(|&turn| turn < WORKERS || !end.is_cancelled()) {
            let _turn = self.replacements.read().await;
            let pick = random.usize(..WORKERS);
            let victim = &self.ledger.workers(&name)[if turn < WORKERS { 0 } else { pick }];
            let ((), new) = tokio::join!(
                self.delete(fleet, backend, shape.machine(), victim),
                self.add(fleet, backend, &name, Role::Worker),
            );
            // Or it may be deleted before it is up.
            if random.bool() {
                self.wait_running(fleet, &new).await;
                self.provisioned[backend as usize].fetch_add(1, Ordering::Relaxed);
            }
            pause(&mut random, 500).await;
        }
    }

    /// Waits until this round's clusters exist, and those of the last round are gone.
    pub async fn wait_clusters_replaced(&self) {
        drop(self.clusters.write().await);
    }

    /// Adds the workers that a cluster lacks.
    pub async fn fill(&self, fleet: &Fleet, backend: Backend, cluster: &str) {
        for _ in self.ledger.workers(cluster).len()..WORKERS {
            self.add(fleet, backend, cluster, Role::Worker).await;
        }
    }

    /// Applies one revision after another until `end`, and then waits for the last ones to run.
    pub async fn swap(
        &self,
        fleet: &Fleet,
        revisions: &[Plugin],
        mut random: Rng,
        end: &CancellationToken,
    ) {
        let mut applied = BTreeSet::new();
        while end
            .run_until_cancelled(pause(&mut random, 4000))
            .await
            .is_some()
        {
            let _up = self.api_server().await;
            let turn = self.swaps.fetch_add(1, Ordering::Relaxed);
            let plugin = &revisions[turn % revisions.len()];
            fleet.bed.install(plugin).await;
            applied.insert(plugin.name());
        }
        for name in applied {
            // A restore of etcd may have taken the last one back.
            let digest = fleet.bed.installed_digest(name).await.unwrap();
            fleet.bed.wait_running(name, &digest).await;
        }
    }

    /// Adds a cluster with its control plane machine, and returns its name.
    pub async fn add_cluster(&self, fleet: &Fleet, backend: Backend, generation: usize) -> String {
        let name = cluster(backend, generation);
        {
            let _up = self.api_server().await;
            fleet.add_cluster(backend, &name).await;
        }
        self.add(fleet, backend, &name, Role::ControlPlane).await;
        name
    }

    /// Adds a machine, and returns its name once Cluster API has adopted it.
    pub async fn add(&self, fleet: &Fleet, backend: Backend, cluster: &str, role: Role) -> String {
        let name = format!("{cluster}-{}", self.serial.fetch_add(1, Ordering::Relaxed));
        {
            let _turn = self.deletions[backend as usize].lock().await;
            let _up = self.api_server().await;
            fleet.add_machine(backend, cluster, &name, role).await;
            self.ledger.add(Entry {
                name: name.clone(),
                cluster: cluster.into(),
                backend,
                role,
            });
        }
        let is_adopted =
            |found: Option<&Object>| found.is_some_and(|it| it.owner("Machine").is_some());
        self.wait(fleet, backend.machine(), &name, is_adopted).await;
        name
    }

    /// Deletes a Cluster or a Machine, and returns once it is gone.
    pub async fn delete(&self, fleet: &Fleet, backend: Backend, kind: Kind, name: &str) {
        let _turn = self.deletions[backend as usize].lock().await;
        {
            let _up = self.api_server().await;
            self.ledger.delete(fleet, kind, name).await;
        }
        self.wait(fleet, kind, name, |found| found.is_none()).await;
    }

    pub async fn wait_running(&self, fleet: &Fleet, name: &str) {
        let is_up = |found: Option<&Object>| found.is_some_and(is_running);
        self.wait(fleet, fleet.bed.flavour.shape.machine(), name, is_up)
            .await;
    }

    /// Waits until each of the chosen living machines is up.
    pub async fn wait_all_running(&self, fleet: &Fleet, is_chosen: impl Fn(&Entry) -> bool) {
        for entry in self.ledger.living().into_iter().filter(is_chosen) {
            self.wait_running(fleet, &entry.name).await;
        }
    }

    /// Waits until one more machine of each of these backends has come up.
    pub async fn wait_progress(&self, backends: &[Backend]) {
        let count = |&backend: &Backend| self.provisioned[backend as usize].load(Ordering::Relaxed);
        let before = Vec::from_iter(backends.iter().map(count));
        eventually_within(WAIT_TIMEOUT, "machines to come up", async || {
            let mut pairs = backends.iter().zip(&before);
            let stuck = pairs.find(|&(backend, &before)| count(backend) == before);
            stuck.map_or(Ok(()), |(backend, _)| Err(format!("none of {backend:?}")))
        })
        .await;
    }

    pub fn totals(&self) -> String {
        let [machines, swaps] = [&self.serial, &self.swaps].map(|n| n.load(Ordering::Relaxed));
        format!("{machines} machines, {swaps} swaps")
    }

    async fn api_server(&self) -> RwLockReadGuard<'_, ()> {
        self.outage.read().await
    }

    async fn wait(
        &self,
        fleet: &Fleet,
        kind: Kind,
        name: &str,
        check: impl Fn(Option<&Object>) -> bool,
    ) {
        eventually_within(WAIT_TIMEOUT, &format!("{} {name}", kind.kind), async || {
            let _up = self.api_server().await;
            let found = fleet.bed.api.find(kind, name).await;
            check(found.as_ref())
                .then_some(())
                .ok_or_else(|| format!("{found:?}"))
        })
        .await;
    }
}

pub fn is_running(machine: &Object) -> bool {
    machine.text("/status/phase") == "Running"
}
