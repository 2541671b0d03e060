//! What goes wrong during a round.

use std::time::Duration;

use capwasm_testbed::{
    Backend, Calls, Effect, Fleet, Kind, Proxy, Role, WatchCache,
    cloudstack::{CHECKER, CS_MACHINE},
    kinds::{CRD, SECRET},
    standin::{
        byoh::{Agent, BYO_HOST, INSTALLER_CONFIG},
        metal::{BINDING, METAL_MACHINE, SERVER},
    },
};
use fastrand::Rng;
use futures::future::join_all;
use serde_json::json;

use super::{
    backup::{Backup, restorable},
    churn::{Churn, cluster, pause},
    hosts::Hosts,
    stand_ins::StandIns,
    wrong_answers::OtherInstallations,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disturbance {
    KilledLeader,
    FrozenLeader,
    RestartedApiServer,
    CompactedEtcd,
    BadWatches,
    LostReplies,
    BadWorkloadClusters,
    RemovedCrd,
    WrongAnswers,
    RestoredEtcd,
    RestoredWithoutStatus,
    CopiesInDeletedNamespaces,
}

impl Disturbance {
    pub const ALL: [Self; 12] = [
        Self::KilledLeader,
        Self::FrozenLeader,
        Self::RestartedApiServer,
        Self::CompactedEtcd,
        Self::BadWatches,
        Self::LostReplies,
        Self::BadWorkloadClusters,
        Self::RemovedCrd,
        Self::WrongAnswers,
        Self::RestoredEtcd,
        Self::RestoredWithoutStatus,
        Self::CopiesInDeletedNamespaces,
    ];

    /// Returns the disturbances that `CAPWASM_DISTURBANCES` names, with commas between them, or
    /// else all.
    pub fn chosen() -> Vec<Self> {
        let names = std::env::var("CAPWASM_DISTURBANCES").unwrap_or_default();
        if names.is_empty() {
            return Self::ALL.into();
        }
        let named = |name: &str| {
            let found = Self::ALL.into_iter().find(|it| format!("{it:?}") == name);
            found.unwrap_or_else(|| panic!("{name} is none of {:?}", Self::ALL))
        };
        names.split(',').map(named).collect()
    }
}

/// The parts of the running system that a disturbance can act on.
pub struct Target<'a> {
    pub fleet: &'a Fleet,
    /// The generation of the clusters whose workers are being replaced.
    pub generation: usize,
    pub agents: &'a [Agent],
    pub other_installations: &'a OtherInstallations,
    pub churn: &'a Churn,
    /// This proxy is between the hosts and the management cluster.
    pub proxy: &'a Proxy,
    pub hosts: &'a mut Hosts,
    pub random: Rng,
}

impl Target<'_> {
    pub async fn inject(&mut self, disturbance: Disturbance) {
        let bed = &self.fleet.bed;
        pause(&mut self.random, 1500).await;
        match disturbance {
            Disturbance::KilledLeader => {
                self.hosts.kill_leader(bed).await;
                // Its successor may still be loading plugins, or be well under way.
                pause(&mut self.random, 3000).await;
                self.hosts.kill_leader(bed).await;
            }
            Disturbance::FrozenLeader => {
                let meanwhile = self.churn.wait_progress(&[Backend::Metal]);
                self.hosts.freeze_leader(bed, meanwhile).await;
            }
            Disturbance::RestartedApiServer => self.restart_api_server(WatchCache::On).await,
            Disturbance::CompactedEtcd => self.compact().await,
            Disturbance::BadWatches => self.hinder_watches().await,
            Disturbance::LostReplies => self.lose_replies().await,
            Disturbance::BadWorkloadClusters => self.break_workload_clusters().await,
            Disturbance::RemovedCrd => self.remove_crd().await,
            Disturbance::WrongAnswers => self.answer_wrongly().await,
            Disturbance::RestoredEtcd => self.restore_etcd().await,
            Disturbance::RestoredWithoutStatus => self.restore_without_status().await,
            Disturbance::CopiesInDeletedNamespaces => self.add_and_delete_copies().await,
        }
        self.hosts.restart_exited();
        self.churn.ledger.assert_all_live(self.fleet).await;
        self.assert_first_computer_is_untouched();
    }

    /// An agent that runs bootstrap data on a joined computer fails, and then resets it.
    fn assert_first_computer_is_untouched(&self) {
        let name = self.churn.ledger.control_plane(&cluster(Backend::Byo, 0));
        let api = &self.fleet.bed.api;
        let secret = Some(format!("{}/{name}-bootstrap", api.namespace()));
        let mut computers = self.agents.iter().map(Agent::computer);
        let computer = computers.find(|computer| computer.joined_with == secret);
        assert_eq!(computer.map(|it| it.bootstraps_while_joined), Some(0));
    }

    /// The whole management cluster's objects are lost, and come back from a backup that has
    /// no status and no UIDs. Nobody acts until all are there.
    async fn restore_without_status(&mut self) {
        let fleet = self.fleet;
        let api = &self.fleet.bed.api;
        let _outage = self.churn.outage.write().await;
        self.proxy.refuse().await;
        let stand_ins = StandIns::stop(fleet, self.agents).await;
        let mut backup = Backup::of_quiet(fleet).await;
        backup.remove_originals(api).await;
        // The plugin's admission policy asks for this, since a Server can come before its binding.
        for server in backup.objects.iter_mut().filter(|it| it.kind == SERVER) {
            server.json["spec"]["accepted"] = false.into();
        }
        backup.restore_into(api).await;
        for server in api.names(SERVER).await {
            fleet.manager.accept(&server).await;
        }
        // No controller keeps the status of these.
        let sets = fleet.bed.flavour.shape.machine_set();
        for set in backup.objects.iter().filter(|object| object.kind == sets) {
            let status = json!({"status": set["status"]});
            // The garbage collector takes one whose Cluster has just gone.
            let _ = api
                .try_patch(sets, &format!("{}/status", set.name()), status)
                .await;
        }
        drop(stand_ins.restart().await);
        self.proxy.reopen().await;
    }

    async fn restart_api_server(&self, cache: WatchCache) {
        let _outage = self.churn.outage.write().await;
        // It refuses all but administrators until it has read its roles, and agents complain of
        // that.
        let _away = join_all(self.agents.iter().map(Agent::go_offline)).await;
        self.proxy.reopen().await;
        self.fleet.bed.restart_api_server(cache).await;
    }

    /// While the host is cut off, etcd forgets the changes that it has missed.
    async fn compact(&mut self) {
        let bed = &self.fleet.bed;
        let machines = self.fleet.bed.flavour.shape.machine();
        self.restart_api_server(WatchCache::Off).await;
        self.churn.wait_progress(&[Backend::Metal]).await;
        // Held and not refused, since a watch that fails is listed anew in any case.
        let [of_machines, of_all] = [Calls::to(machines), Calls::all()]
            .map(|calls| self.proxy.inject(calls.verb("watch"), Effect::HoldRequest));
        let relists = self.proxy.inject(
            Calls::to(machines).verb("list"),
            Effect::Delay(Duration::ZERO),
        );
        self.proxy.reopen().await;
        of_machines.wait_hits(1).await;
        pause(&mut self.random, 1000).await;
        let before = relists.hits();
        // At least two changes that the host has missed, for one is not behind a compaction.
        let name = bed.api.names(machines).await.remove(0);
        for value in [Some(""), None] {
            bed.api
                .annotate(machines, &name, "faults/missed", value)
                .await;
        }
        bed.compact().await;
        drop((of_machines, of_all));
        relists.wait_hits(before + 1).await;
    }

    async fn hinder_watches(&mut self) {
        let proxy = self.proxy;
        let random = &mut self.random;
        let watches = || Calls::all().verb("watch");
        let stall = proxy.inject(watches(), Effect::HoldEvents);
        stall.wait_hits(3).await;
        pause(random, 2000).await;

        // Cut, with the events that were held, and then turned away.
        let throttle = proxy.inject(watches(), Effect::Fail(429));
        proxy.reopen().await;
        drop(stall);
        throttle.wait_hits(20).await;
        drop(throttle);

        let up_to = Duration::from_millis(200);
        let seed = random.u64(..);
        let lag = proxy.inject(watches(), Effect::DelayEvents { up_to, seed });
        lag.wait_hits(100).await;
        proxy.reopen().await;
    }

    async fn lose_replies(&mut self) {
        let claims = self.fleet.bed.flavour.shape.claim();
        let creations = [BINDING, INSTALLER_CONFIG, SECRET, CHECKER, claims];
        let patches = Backend::ALL
            .map(Backend::machine)
            .into_iter()
            .chain([BYO_HOST]);
        let writes = creations
            .map(|kind| Calls::to(kind).verb("create"))
            .into_iter()
            .chain(patches.map(|kind| Calls::to(kind).verb("patch")))
            .chain([Calls::to(BINDING).verb("delete")]);
        let proxy = self.proxy;
        let random = &mut self.random;
        join_all(writes.map(|calls| {
            let moment = pause(random, 2000);
            let times = random.usize(1..=2);
            async move {
                moment.await;
                let loss = proxy.inject(calls.times(times), Effect::LoseReply);
                loss.wait_hits(times).await;
            }
        }))
        .await;
    }

    /// The first clusters of the two providers that call workload clusters each get
    /// one kubeconfig after another, and none works. Their other clusters go on.
    async fn break_workload_clusters(&mut self) {
        const BACKENDS: [Backend; 2] = [Backend::Metal, Backend::Byo];
        let fleet = self.fleet;
        let churn = self.churn;
        let workload = fleet.bed.workload().await;
        let rotate = async |kubeconfig: String| {
            for backend in BACKENDS {
                let cluster = cluster(backend, 0);
                fleet.capi.set_kubeconfig(&cluster, &kubeconfig).await;
            }
        };
        let mut stuck = Vec::new();
        let mut broken = Vec::new();
        for turn in 0..3 {
            let [dead, hanging] = [workload.proxy(), workload.proxy()];
            dead.refuse().await;
            rotate(dead.kubeconfig()).await;
            for backend in BACKENDS.into_iter().filter(|_| turn == 0) {
                let name = churn
                    .add(fleet, backend, &cluster(backend, 0), Role::Worker)
                    .await;
                stuck.push((backend, name));
            }
            pause(&mut self.random, 500).await;
            let hang = hanging.inject(Calls::all(), Effect::Hang);
            rotate(hanging.kubeconfig()).await;
            hang.wait_hits(1).await;
            broken.push((dead, hanging, hang));
        }
        churn.wait_progress(&BACKENDS).await;

        rotate(workload.kubeconfig()).await;
        for (backend, name) in stuck {
            churn.wait_running(fleet, &name).await;
            let machines = fleet.bed.flavour.shape.machine();
            churn.delete(fleet, backend, machines, &name).await;
        }
    }

    /// Somebody deletes the CRD of a provider's machines, and strips the finalizers that
    /// hold it up. Then all is restored from a backup, with new UIDs and no status.
    async fn remove_crd(&mut self) {
        let choices = [
            (Backend::Metal, METAL_MACHINE),
            (Backend::CloudStack, CS_MACHINE),
        ];
        let (backend, kind): (_, Kind) = choices[self.random.usize(..choices.len())];
        let bed = &self.fleet.bed;
        let api = &self.fleet.bed.api;
        // Cluster API would take a machine that it cannot find for one that is cleaned up.
        let _no_deletions = self.churn.deletions[backend as usize].lock().await;
        // The metal manager rightly complains of a binding whose machine is missing.
        let _no_metal_work = self.fleet.manager.go_offline().await;

        let name = format!("{}.{}", kind.plural, kind.group());
        let crd = api.get(CRD, &name).await;
        let machines = api
            .wait_list(kind, |all| all.iter().all(|it| !it.finalizers().is_empty()))
            .await;
        api.delete(CRD, &name).await;
        let mut backup = Vec::new();
        for machine in &machines {
            api.wait_reason(kind, machine.name(), "CRDBeingDeleted")
                .await;
            let strip = json!({"metadata": {"finalizers": null}});
            let mut saved = restorable(&api.patch(kind, machine.name(), strip).await);
            // Without them, a deletion right after the restore would pass the plugin by.
            saved["metadata"]["finalizers"] = json!(machine.finalizers());
            backup.push((machine.name(), saved));
        }
        api.wait_gone(CRD, &name).await;
        bed.wait_plugin(backend.plugin(), |plugin| {
            plugin.reason("Ready") == "MissingCRD"
        })
        .await;

        bed.add_crds(&restorable(&crd).to_string()).await;
        for (name, machine) in backup {
            api.create(kind, name, machine).await;
        }
    }
}
