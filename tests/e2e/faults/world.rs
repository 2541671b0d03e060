//! Two hosts with the four providers, and the rounds that they go through.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use capwasm_testbed::{
    Backend, Fleet, Object, Plugin, Proxy,
    cloudstack::{CHECKER, CS_MACHINE},
    eventually,
    kinds::NAMESPACE,
    seed,
    standin::{
        byoh::{Agent, BOOTSTRAPPED, BYO_HOST, NewAgent},
        metal::{SERVER, SERVER_CLASS},
    },
};
use fastrand::Rng;
use futures::future::join_all;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    churn::{self, Churn, WORKERS},
    disturbance::{Disturbance, Target},
    hosts::{self, Hosts},
    state_summary::{self, StateSummary},
    wrong_answers::OtherInstallations,
};

/// The number of Servers, and of BYO hosts. It is just enough for the first cluster and two others.
const POOL_SIZE: usize = 1 + 2 * (1 + WORKERS);

pub struct World {
    pub random: Rng,
    pub hosts: Hosts,
    pub proxy: Proxy,
    pub churn: Churn,
    generation: usize,
    /// Each plugin has two revisions here.
    revisions: Vec<Plugin>,
    empty: StateSummary,
    undisturbed: StateSummary,
    /// The provider ID of each machine that stays to the end, by the machine's name.
    permanent_machines: BTreeMap<String, String>,
    agents: Vec<Agent>,
    other_installations: OtherInstallations,
    pub fleet: Fleet,
}

impl World {
    /// Returns after one undisturbed round. The seed picks the order and the
    /// moments of what follows.
    pub async fn start() -> Self {
        let bed = Fleet::lease().await.unwrap();
        let fleet = Fleet::start(bed, Duration::from_millis(100)).await.unwrap();
        let bed = &fleet.bed;
        let proxy = fleet.bed.proxy();
        let hosts = join_all([(); 2].map(|()| hosts::command(bed, &proxy).start())).await;

        let other_installations = OtherInstallations::start().await;
        let plugins = Backend::ALL.map(|backend| {
            let plugin = other_installations.grant(backend, fleet.plugin(backend).unwrap());
            match backend {
                // The copies in other namespaces draw on the same pool of hosts.
                Backend::Byo => plugin.set("crossNamespace", "true"),
                _ => plugin,
            }
        });
        let mut revisions = Vec::new();
        for plugin in &plugins {
            let digest = bed.install(plugin).await;
            bed.wait_running(plugin.name(), &digest).await;
            revisions.push(plugin.revision("next").await.unwrap());
        }
        revisions.extend(plugins);
        let mut agents = Vec::new();
        for name in (0..POOL_SIZE).map(|index| format!("box-{index}")) {
            let accepted = json!({"spec": {"accepted": true}});
            fleet.manager.register(&name, accepted).await;
            agents.push(
                NewAgent::on(bed, &name)
                    .await
                    .reset_automatically()
                    .start()
                    .await,
            );
        }

        let mut w = Self {
            random: Rng::with_seed(seed()),
            hosts: Hosts(hosts),
            churn: Churn::default(),
            generation: 0,
            empty: settle(&fleet).await,
            undisturbed: StateSummary::default(),
            permanent_machines: BTreeMap::new(),
            proxy,
            revisions,
            agents,
            other_installations,
            fleet,
        };
        join_all(Backend::ALL.map(|backend| w.churn.add_cluster(&w.fleet, backend, 0))).await;
        w.churn_through(&[]).await;
        w.undisturbed = settle(&w.fleet).await;
        w.permanent_machines = w.first_machines().await;
        assert_eq!(w.permanent_machines.len(), Backend::ALL.len());
        w
    }

    pub async fn round(&mut self, disturbances: &[Disturbance]) {
        let audit = self.fleet.bed.audit();
        self.churn_through(disturbances).await;
        self.wait_state(&self.undisturbed).await;
        state_summary::assert_nothing_was_taken_twice(&self.fleet, &audit, &self.churn.ledger);
        self.churn.ledger.assert_all_live(&self.fleet).await;
        assert_eq!(self.first_machines().await, self.permanent_machines);
        self.hosts.restart_exited();
    }

    pub async fn tear_down(self) {
        let api = &self.fleet.bed.api;
        let clusters = self.fleet.bed.flavour.shape.cluster();
        for name in api.names(clusters).await {
            api.delete(clusters, &name).await;
        }
        self.wait_state(&self.empty).await;
        let is_gone = |all: &[Object]| !all.iter().any(Object::is_terminating);
        api.wait_list(NAMESPACE, is_gone).await;
        println!("nothing is left of {}", self.churn.totals());
    }

    async fn churn_through(&mut self, disturbances: &[Disturbance]) {
        self.generation += 1;
        let fleet = &self.fleet;
        let churn = &self.churn;
        let random = &mut self.random;
        let end = CancellationToken::new();
        let replacing = Backend::ALL
            .map(|backend| churn.replace(fleet, (backend, self.generation), random.fork(), &end));
        let swapping = churn.swap(fleet, &self.revisions, random.fork(), &end);
        let mut target = Target {
            fleet,
            churn,
            generation: self.generation,
            agents: &self.agents,
            other_installations: &self.other_installations,
            proxy: &self.proxy,
            hosts: &mut self.hosts,
            random: random.fork(),
        };
        let disturbing = async {
            for &disturbance in disturbances {
                let started = Instant::now();
                target.inject(disturbance).await;
                println!("{disturbance:?} for {:.0?}", started.elapsed());
            }
            end.cancel();
        };
        tokio::join!(join_all(replacing), swapping, disturbing);
    }

    async fn wait_state(&self, expected: &StateSummary) {
        eventually("the state of an undisturbed run", async || {
            let objects = state_summary::objects(&self.fleet).await;
            StateSummary::of(&self.fleet, &objects).equals(expected)
        })
        .await;
    }

    async fn first_machines(&self) -> BTreeMap<String, String> {
        let bed = &self.fleet.bed;
        let first = Backend::ALL.map(|backend| churn::cluster(backend, 0));
        let mut machines = bed.api.list(bed.flavour.shape.machine()).await;
        machines.retain(|machine| first.contains(&machine.text("/spec/clusterName").into()));
        let entry = |it: &Object| (it.name().into(), it.text("/spec/providerID").into());
        machines.iter().map(entry).collect()
    }
}

/// Returns the summary of the state, once everything has reached its goal and the last writes are
/// in.
async fn settle(fleet: &Fleet) -> StateSummary {
    let mut last = StateSummary::default();
    eventually("everything to settle", async || {
        let objects = state_summary::objects(fleet).await;
        if let Some(object) = objects.iter().find(|object| !is_settled(object)) {
            return Err(format!("{object:?}"));
        }
        let count = |kind| objects.iter().filter(|object| object.kind == kind).count();
        let rules = fleet.clouds.cloud.cloud().balancer_rules;
        if count(CHECKER) != count(CS_MACHINE)
            || count(SERVER_CLASS) == 0
            || rules.iter().any(|rule| rule.members.is_empty())
        {
            return Err("a checker, the class `any` or a balanced VM is missing".into());
        }
        let earlier = std::mem::replace(&mut last, StateSummary::of(fleet, &objects));
        last.equals(&earlier)
    })
    .await;
    last
}

fn is_settled(object: &Object) -> bool {
    let is_ready = object.condition("Ready").is_null() || object.holds("Ready");
    is_ready
        && !object.is_terminating()
        && match object.kind {
            SERVER => object.is("/status/isClean") != object.is("/status/inUse"),
            BYO_HOST => {
                object["status"]["hostinfo"].is_object()
                    && object.holds(BOOTSTRAPPED) == object["status"]["machineRef"].is_object()
            }
            CHECKER => object.is("/status/ready"),
            // Proxmox's list of guests lags, so a cluster notes a new VM as missing for a period.
            kind if kind.kind == "ProxmoxCluster" => !object["metadata"]["annotations"]
                .to_string()
                .contains("/vm-"),
            kind if kind.kind == "Machine" => {
                churn::is_running(object) && object.holds("InfrastructureReady")
            }
            _ => true,
        }
}
