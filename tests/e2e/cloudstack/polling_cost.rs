//! Tests of how many calls it takes to watch many VMs.

use std::{
    collections::HashSet,
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};

use super::world::*;

/// Enough that one call for each machine would exceed the limit several times over.
const MACHINES: usize = 25;

#[tokio::test]
async fn watching_machines_among_500_vms_takes_a_few_calls_a_period() {
    const PAGES: usize = 3;
    let options = Options {
        page_size: 200,
        ..Options::default()
    };
    let w = World::empty_with(Flavour::DEFAULT, options, plugin_polling("1s")).await;
    start_fleet(&w).await;
    let calls = assert_calls_a_period(&w, Duration::from_secs(1), PAGES + 2).await;
    let lists = calls.iter().filter(|call| call.command == LIST_VMS);
    assert!(lists.count() >= PAGES, "{calls:#?}");
    assert_a_stop_is_noticed(&w, "node-499").await;
}

/// Adds 500 running VMs, and the Cluster [`MAIN`] with a machine for some on each page of the list.
async fn start_fleet(w: &World) {
    let names = Vec::from_iter((0..500).map(|index| format!("node-{index}")));
    let ids = w.sim.edit(|cloud| add_fleet(cloud, "large", &names));
    w.add_cluster(MAIN, [w.domain(FD1, ZONES[0], "large")])
        .await;
    w.wait_provisioned(MAIN).await;
    write_secret(w, "data", [("value".into(), "#cloud-config".into())].into()).await;
    let watched = || names.iter().zip(&ids).rev().step_by(500 / MACHINES);
    stream::iter(watched())
        .for_each_concurrent(16, async |(name, id)| {
            let owner = json!({"spec": {"bootstrap": {"dataSecretName": "data"}}});
            w.add_machine_to(MAIN, name, json!({"instanceID": id}), owner)
                .await;
            w.patch_status(w.machines(), name, json!({"nodeRef": {"name": name}}))
                .await;
        })
        .await;
    for (_, id) in watched() {
        w.wait(CHECKER, id, |checker| checker.is("/status/ready"))
            .await;
    }
}

/// Running VMs on a shared network that is made for them.
fn add_fleet(cloud: &mut Cloud, network: &str, names: &[String]) -> Vec<Id> {
    cloud.add_shared_network(ZONES[0], network, "10.20.0.0/16");
    let last = cloud.addresses.last().expect("a range").clone();
    cloud
        .addresses
        .extend((1..=names.len() as u32).map(|offset| Address {
            id: format!("{}{offset:08x}", &last.id[..28]),
            ip: Ipv4Addr::from(u32::from(last.ip) + offset),
            ..last.clone()
        }));
    Vec::from_iter(names.iter().map(|name| cloud.add_vm(ADMIN, network, name)))
}

/// Returns the calls that were made while every checker ran twice.
async fn assert_calls_a_period(w: &World, period: Duration, most: usize) -> Vec<Call> {
    let checkers = w.names(CHECKER).await.len();
    let started = Instant::now();
    let earlier = w.sim.calls().len();
    for _ in 0..2 {
        wait_for_checkers(w, checkers).await;
    }
    let calls = w.sim.calls().split_off(earlier);
    let periods = started.elapsed().div_duration_f64(period).ceil() as usize;
    assert!(
        calls.len() <= (periods + 1) * most,
        "{} calls in {periods} periods, such as {:#?}",
        calls.len(),
        calls.last()
    );
    calls
}

async fn wait_for_checkers(w: &World, count: usize) {
    let earlier = w.host.passes().len();
    eventually("a pass of every checker", async || {
        let passes = w.host.passes().split_off(earlier);
        let checks = passes.iter().filter(|pass| {
            let controller = pass.field("controller").unwrap_or_default();
            controller.starts_with(CHECKER.kind)
        });
        let seen = HashSet::<_>::from_iter(checks.map(|pass| pass.field("object"))).len();
        (seen == count).then_some(()).ok_or(format!("{seen} did"))
    })
    .await;
}

async fn assert_a_stop_is_noticed(w: &World, name: &str) {
    w.sim
        .edit(|cloud| cloud.set_vm_state(name, VmState::Stopped));
    w.wait_shown(CS_MACHINE, name, &["Stopped"]).await;
    assert_eq!(w.sim.changes(), []);
    let machines = w.list(w.machines()).await;
    assert_eq!(machines.len(), MACHINES);
    assert!(!machines.iter().any(Object::is_terminating));
}
