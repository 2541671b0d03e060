//! Machines that race for hosts, and the setting that opens other namespaces' hosts to them.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};

use super::world::*;

scenarios!(a_setting_opens_other_namespaces_whose_hosts_come_last,);

async fn a_setting_opens_other_namespaces_whose_hosts_come_last(flavour: Flavour) {
    let open = Plugin::built("byoh").set("crossNamespace", "true");
    let mut w = World::start_with(flavour, open).await;
    // These sort before and after the machines' own.
    let before = w.add_namespace("pool").await;
    let after = w.add_namespace("yard").await;
    let mut agents = Vec::new();
    for (api, name) in [(&before, "a"), (&*w, "m1"), (&*w, "m2"), (&after, "z")] {
        agents.push(
            w.agent(name)
                .await
                .within(api.namespace())
                .skip_installation()
                .start()
                .await,
        );
    }
    for name in ["first", "second"] {
        w.add_machine(name, on_any_host()).await;
        assert_eq!(w.wait_host_of(name).await.namespace(), w.namespace());
    }
    w.add_machine("third", on_any_host()).await;
    w.wait_running("third").await;
    let borrowed = w.wait_host_of("third").await;
    assert_ne!(borrowed.namespace(), w.namespace());

    // A host that was claimed under the setting is still given back without it.
    w.host.kill();
    w.bed.install(&Plugin::built("byoh")).await;
    w.host.restart();
    w.add_machine("fourth", on_any_host()).await;
    w.assert_finds_no_host("fourth").await;
    w.delete(w.machines(), "third").await;
    w.within(borrowed.namespace())
        .wait(BYO_HOST, borrowed.name(), is_unclaimed)
        .await;
    w.assert_finds_no_host("fourth").await;
    assert_eq!(w.claimed().await, ["m1", "m2"]);
}

/// The plugin's own tests have 200 machines and 100 hosts, but run one pass at a time.
#[tokio::test]
async fn twice_as_many_machines_as_hosts_race_and_each_host_is_claimed_once() {
    // This exceeds both the 10 passes that run at once and the 16 hosts that a pass lists.
    const POOL_SIZE: usize = 20;
    let mut w = World::start(Flavour::DEFAULT).await;
    // The proxy shares a thread with all the stand-ins, and would slow the race down.
    w.host.kill();
    w.host = w.bed.host().start().await;
    let _agents: Vec<_> = stream::iter(0..POOL_SIZE)
        .map(async |index| w.add_host(&format!("h{index}")).await)
        .buffer_unordered(8)
        .collect()
        .await;
    let start = w.capi.pace().hold(capi::Step::Bootstrap);
    stream::iter(0..2 * POOL_SIZE)
        .for_each_concurrent(8, async |index| {
            w.add_machine(&format!("m{index}"), on_any_host()).await
        })
        .await;
    let audit = w.bed.audit();
    drop(start);

    let workload = w.workload().await;
    workload
        .wait_list(NODE, |nodes| nodes.len() >= POOL_SIZE)
        .await;
    let (winners, losers) = wait_pairs(&w, POOL_SIZE, POOL_SIZE).await;
    let claims = audit
        .matching("patch", BYO_HOST)
        .into_iter()
        .filter(|patch| {
            patch.code == Some(200) && patch.body["metadata"]["labels"][MACHINE_NAME].is_string()
        });
    assert_eq!(claims.count(), POOL_SIZE, "a host changed hands");

    eventually("every loser to wait without a timer", async || {
        let passes = w.host.passes();
        let last: HashMap<_, _> = passes
            .iter()
            .filter_map(|pass| Some((pass.field("object")?.to_owned(), pass)))
            .collect();
        let mut theirs = losers.iter().map(|name| last[&format!("tenant/{name}")]);
        theirs
            .find(|pass| pass.field("requeue") != Some("none"))
            .map_or(Ok(()), |pass| Err(format!("{pass:?}")))
    })
    .await;
    w.delete(w.machines(), &winners[0]).await;
    let (after, _) = wait_pairs(&w, POOL_SIZE, POOL_SIZE - 1).await;
    assert!(winners[1..].iter().all(|winner| after.contains(winner)));
}

/// Waits until `running` machines run and `waiting` machines find no host. Checks that each
/// running machine has a host of its own, and returns the names of both groups.
async fn wait_pairs(w: &World, running: usize, waiting: usize) -> (Vec<String>, Vec<String>) {
    let (winners, losers) = eventually("every machine to run or wait", async || {
        let (winners, losers): (Vec<_>, Vec<_>) = w
            .list(BYO_MACHINE)
            .await
            .into_iter()
            .partition(|machine| machine.holds(HOST_READY));
        let busy = losers
            .iter()
            .find(|machine| machine.reason(HOST_READY) != "BYOHostsUnavailable");
        if (winners.len(), losers.len(), busy) == (running, waiting, None) {
            Ok((winners, losers))
        } else {
            Err(format!(
                "{} run and {} do not, such as {busy:?}",
                winners.len(),
                losers.len()
            ))
        }
    })
    .await;
    let hosts = w
        .wait_list(BYO_HOST, |hosts| {
            hosts.iter().all(|host| !machine_of(host).is_empty())
        })
        .await;
    assert_eq!(
        hosts.iter().map(machine_of).collect::<HashSet<_>>().len(),
        running
    );
    for machine in &winners {
        let host = hosts
            .iter()
            .find(|host| host.text("/status/machineRef/uid") == machine.uid());
        let host = host.unwrap_or_else(|| panic!("no host refers to {machine:?}"));
        assert_eq!(
            host.label(MACHINE_NAME),
            Some(&*format!("tenant.{}", machine.name()))
        );
        assert!(
            machine
                .text("/spec/providerID")
                .starts_with(&format!("byoh://{}/", host.name())),
            "{machine:?}"
        );
    }
    let names = |machines: Vec<Object>| machines.iter().map(|it| it.name().into()).collect();
    (names(winners), names(losers))
}
