//! Machines that compete for Servers, or wait for the metal manager to wipe one.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::world::*;

scenarios!(
    ten_machines_racing_for_three_servers_get_one_each,
    a_released_server_is_offered_only_after_its_wipe,
);

async fn ten_machines_racing_for_three_servers_get_one_each(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_servers(&["s1", "s2", "s3"]).await;
    // Holding the first claims makes sure that several machines see the same free Servers.
    let claims = w
        .proxy
        .inject(Calls::to(BINDING).verb("create"), Effect::HoldRequest);
    let names: Vec<_> = (0..10).map(|index| format!("m{index}")).collect();
    join_all(
        names
            .iter()
            .map(|name| w.add_machine(name, from_class("any"))),
    )
    .await;
    claims.wait_hits(4).await;
    drop(claims);

    let waits = |machine: &Object| machine.reason("Ready") == "WaitingForServer";
    let all = w
        .wait_list(METAL_MACHINE, |all| {
            all.iter().filter(|m| m.holds("Ready")).count() == 3
                && all.iter().filter(|m| waits(m)).count() == 7
        })
        .await;
    let (waiting, bound): (Vec<_>, Vec<_>) = all.iter().partition(|machine| waits(machine));
    waiting.into_iter().for_each(assert_unprovisioned);
    let bindings = w.list(BINDING).await;
    let by_binding: BTreeSet<_> = bindings
        .iter()
        .map(|b| (b.text("/spec/metalMachineRef/name"), b.name()))
        .collect();
    assert_eq!(
        by_binding,
        bound
            .iter()
            .map(|machine| (machine.name(), server_of(machine)))
            .collect()
    );
}

async fn a_released_server_is_offered_only_after_its_wipe(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_running("old", "s1").await;
    w.wait(SERVER, "s1", |server| server.is("/status/inUse"))
        .await;
    let wipe = w.manager.pace().hold(metal::Step::Wipe);
    w.add_machine("new", from_class("any")).await;
    w.delete(w.machines(), "old").await;
    w.wait_gone(w.machines(), "old").await;

    w.wait(SERVER_CLASS, "any", |any| available(any) == ["s1"])
        .await;
    w.assert_waits_without_timer("new", "WaitingForServer")
        .await;
    assert_eq!(w.list(BINDING).await, []);

    drop(wipe);
    assert_eq!(server_of(&w.wait_running("new").await), "s1");
    assert_eq!(w.manager.wipes().await, ["s1", "s1"]);
}
