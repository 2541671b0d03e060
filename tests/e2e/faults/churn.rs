//! What users do during a round: they replace clusters, machines and plugins.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use capwasm_testbed::{Backend, Fleet, Kind, Object, Plugin, Role, eventually_within};
use fastrand::Rng;
use tokio::sync::{Mutex, RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;

/// One wait can span several disturbances.
const PATIENCE: Duration = Duration::from_secs(240);

pub const WORKERS: usize = 2;

/// Until a seeded moment within this many milliseconds.
pub fn pause(random: &mut Rng, most: u64) -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(random.u64(..most)))
}

/// The name of a cluster. The first generation stays to the end.
pub fn cluster(backend: Backend, generation: usize) -> String {
    format!("{}-{generation}", backend.plugin())
}

#[derive(Default)]
pub struct Churn {
    /// Written while the API server is away, since these users do not try again.
    pub outage: RwLock<()>,
    /// By backend. Held while one of its machines or clusters is being deleted.
    pub deletions: [Mutex<()>; 4],
    /// By backend, the machines that have come up so far.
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
        let name = self.add_cluster(fleet, backend, generation).await;
        let mut workers = Vec::new();
        for _ in 0..WORKERS {
            workers.push(self.add(fleet, backend, &name, Role::Worker).await);
        }
        if generation > 1 {
            pause(&mut random, 2000).await;
            let former = cluster(backend, generation - 1);
            self.delete(fleet, backend, shape.cluster(), &former).await;
        }
        // The undisturbed round has churn too, although it ends at once.
        for turn in (0..).take_while(|&turn| turn < WORKERS || !end.is_cancelled()) {
            let pick = random.usize(..WORKERS);
            let doomed = workers.remove(if turn < WORKERS { 0 } else { pick });
            let ((), new) = tokio::join!(
                self.delete(fleet, backend, shape.machine(), &doomed),
                self.add(fleet, backend, &name, Role::Worker),
            );
            // Or it may be deleted before it is up.
            if random.bool() {
                self.wait_running(fleet, &new).await;
                self.provisioned[backend as usize].fetch_add(1, Ordering::Relaxed);
            }
            workers.push(new);
            pause(&mut random, 500).await;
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
        let mut applied = BTreeMap::new();
        while end
            .run_until_cancelled(pause(&mut random, 4000))
            .await
            .is_some()
        {
            let _up = self.api_server().await;
            let turn = self.swaps.fetch_add(1, Ordering::Relaxed);
            let plugin = &revisions[turn % revisions.len()];
            applied.insert(plugin.name(), fleet.bed.install(plugin).await);
        }
        for (name, digest) in applied {
            fleet.bed.wait_running(name, &digest).await;
        }
    }

    /// With its control plane.
    pub async fn add_cluster(&self, fleet: &Fleet, backend: Backend, generation: usize) -> String {
        let name = cluster(backend, generation);
        {
            let _up = self.api_server().await;
            fleet.add_cluster(backend, &name).await;
        }
        self.add(fleet, backend, &name, Role::ControlPlane).await;
        name
    }

    /// Returns its name once Cluster API has taken charge of it.
    pub async fn add(&self, fleet: &Fleet, backend: Backend, cluster: &str, role: Role) -> String {
        let name = format!("{cluster}-{}", self.serial.fetch_add(1, Ordering::Relaxed));
        {
            let _turn = self.deletions[backend as usize].lock().await;
            let _up = self.api_server().await;
            fleet.add_machine(backend, cluster, &name, role).await;
        }
        let is_adopted =
            |found: Option<&Object>| found.is_some_and(|it| it.owner("Machine").is_some());
        self.wait(fleet, backend.machine(), &name, is_adopted).await;
        name
    }

    /// Returns once it is gone.
    pub async fn delete(&self, fleet: &Fleet, backend: Backend, kind: Kind, name: &str) {
        let _turn = self.deletions[backend as usize].lock().await;
        {
            let _up = self.api_server().await;
            fleet.bed.api.delete(kind, name).await;
        }
        self.wait(fleet, kind, name, |found| found.is_none()).await;
    }

    pub async fn wait_running(&self, fleet: &Fleet, name: &str) {
        let is_up = |found: Option<&Object>| found.is_some_and(is_running);
        self.wait(fleet, fleet.bed.flavour.shape.machine(), name, is_up)
            .await;
    }

    /// Waits until one more machine of each of these backends has come up.
    pub async fn wait_progress(&self, backends: &[Backend]) {
        let count = |&backend: &Backend| self.provisioned[backend as usize].load(Ordering::Relaxed);
        let before = Vec::from_iter(backends.iter().map(count));
        eventually_within(PATIENCE, "machines to come up", async || {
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
        eventually_within(PATIENCE, &format!("{} {name}", kind.kind), async || {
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
