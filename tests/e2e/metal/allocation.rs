//! Which Server a machine gets.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::world::*;

scenarios!(
    a_waiting_machine_is_woken_by_a_new_server,
    a_machine_that_names_nothing_usable_says_so_until_it_is_fixed,
    a_named_server_wins_over_a_class_and_is_waited_for,
    a_restored_machine_takes_up_its_binding_that_has_no_mark,
    a_server_of_another_machine_is_neither_taken_nor_released,
    ten_machines_racing_for_three_servers_get_one_each,
    a_released_server_is_offered_only_after_its_wipe,
    a_stale_class_list_is_walked_in_order_past_unusable_servers,
);

async fn a_waiting_machine_is_woken_by_a_new_server(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("web", from_class("any")).await;
    w.manager.register("s1", json!({})).await;
    w.assert_waits_without_timer("web", "WaitingForServer")
        .await;
    assert_unprovisioned(&w.get(METAL_MACHINE, "web").await);

    w.manager.accept("s1").await;
    assert_eq!(w.wait_server_of("web").await, "s1");
}

async fn a_machine_that_names_nothing_usable_says_so_until_it_is_fixed(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_servers(&["s1"]).await;
    w.add_machine("web", json!({})).await;
    let machine = w.wait_reason(METAL_MACHINE, "web", "InvalidSpec").await;
    assert_mentions(machine.message("Ready"), &["serverRef", "serverClassRef"]);
    assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
    assert_eq!(
        w.wait_event(METAL_MACHINE, "web", "InvalidSpec").await["type"],
        "Warning"
    );

    w.patch(METAL_MACHINE, "web", json!({"spec": from_class("large")}))
        .await;
    let machine = w
        .wait_reason(METAL_MACHINE, "web", "ServerClassNotFound")
        .await;
    assert_mentions(machine.message("Ready"), &["large"]);
    w.add_machine("db", on_server("s2")).await;
    let machine = w.wait_reason(METAL_MACHINE, "db", "ServerNotFound").await;
    assert_mentions(machine.message("Ready"), &["s2"]);
    assert_unprovisioned(&machine);
    assert_eq!(w.list(BINDING).await, []);

    w.create(SERVER_CLASS, "large", json!({"spec": {}})).await;
    assert_eq!(w.wait_server_of("web").await, "s1");
    w.manager
        .register("s2", json!({"spec": {"accepted": true}}))
        .await;
    w.wait(METAL_MACHINE, "db", |machine| {
        machine.text("/spec/providerID") == "sidero://s2"
    })
    .await;
}

async fn a_named_server_wins_over_a_class_and_is_waited_for(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_servers(&["clean"]).await;
    w.manager.register("dirty", json!({})).await;
    // References to cluster-scoped kinds often carry a namespace, which means nothing.
    let spec = json!({"serverRef": {"name": "dirty", "namespace": "elsewhere"}, "serverClassRef": {"name": "any"}});
    w.add_machine("web", spec).await;
    w.assert_waits_without_timer("web", "WaitingForServer")
        .await;
    assert_eq!(w.list(BINDING).await, []);

    w.manager.accept("dirty").await;
    assert_eq!(
        w.wait_running("web").await.text("/spec/providerID"),
        "sidero://dirty"
    );
    assert_eq!(w.names(BINDING).await, ["dirty"]);
    assert_eq!(w.manager.wipes().await, ["clean", "dirty"]);
    assert_eq!(
        w.get(BINDING, "dirty").await["spec"]["serverClassRef"],
        Value::Null
    );
    let event = w.wait_event(SERVER, "dirty", "Server Assignment").await;
    assert_eq!(
        (event.namespace(), event.text("/type")),
        ("default", "Normal")
    );
    assert_mentions(event.text("/message"), &["web"]);
}

async fn a_restored_machine_takes_up_its_binding_that_has_no_mark(flavour: Flavour) {
    let w = World::start(flavour).await;
    let _boot = w.manager.pace().hold(metal::Step::Boot);
    w.add_servers(&["s1", "s2", "s3"]).await;
    w.create(BINDING, "s2", binding_for(&w.within("elsewhere"), "web"))
        .await;
    // As after a restore from backup, the binding has the machine's former UID.
    let mut restored = binding_for(&w, "web");
    restored["spec"]["metalMachineRef"]["uid"] = "former".into();
    let binding = w.create(BINDING, "s3", restored).await;

    let audit = w.bed.audit();
    let spec = json!({"serverClassRef": {"name": "any"}, "providerID": "sidero://s3"});
    w.add_machine("web", spec).await;
    let machine = w
        .wait(METAL_MACHINE, "web", |machine| machine.is("/status/ready"))
        .await;
    assert_eq!(
        machine["spec"]["serverRef"],
        json!({"kind": "Server", "name": "s3"})
    );
    assert_eq!(audit.count("create", BINDING), 0);
    assert_eq!(w.get(BINDING, "s3").await.uid(), binding.uid());

    w.delete(w.machines(), "web").await;
    w.wait_gone(METAL_MACHINE, "web").await;
    assert_eq!(w.names(BINDING).await, ["s2"]);
}

async fn a_server_of_another_machine_is_neither_taken_nor_released(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_running("owner", "s1").await;
    let binding = w.get(BINDING, "s1").await;
    let audit = w.bed.audit();

    w.add_machine("intruder", on_server("s1")).await;
    let intruder = w
        .wait_reason(METAL_MACHINE, "intruder", "ServerTaken")
        .await;
    assert_unprovisioned(&intruder);
    assert_mentions(intruder.message("Ready"), &["s1", "owner"]);

    w.delete(w.machines(), "intruder").await;
    w.wait_gone(METAL_MACHINE, "intruder").await;
    assert_eq!(audit.count("delete", BINDING), 0);
    let survivor = w.get(BINDING, "s1").await;
    assert_eq!(
        (survivor.uid(), &survivor["spec"]),
        (binding.uid(), &binding["spec"])
    );
}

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

async fn a_stale_class_list_is_walked_in_order_past_unusable_servers(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[METAL]).await;
    let w = World::on(bed, Plugin::built("metal").set("bookkeeping", "false")).await;
    let _holds = [metal::Step::Wipe, metal::Step::Boot].map(|step| w.manager.pace().hold(step));
    let accepted = json!({"spec": {"accepted": true}});
    let clean = json!({"isClean": true});
    let servers = [
        (
            "deleting",
            json!({"metadata": {"finalizers": ["example.com/hold"]}, "spec": {"accepted": true}}),
            &clean,
        ),
        (
            "cordoned",
            json!({"spec": {"accepted": true, "cordoned": true}}),
            &clean,
        ),
        ("unaccepted", json!({}), &clean),
        ("dirty", accepted.clone(), &json!({"isClean": false})),
        (
            "in-use",
            accepted.clone(),
            &json!({"isClean": true, "inUse": true}),
        ),
        ("bound", accepted.clone(), &clean),
        ("raced", accepted.clone(), &clean),
        ("wanted", accepted.clone(), &clean),
        ("also-free", accepted.clone(), &clean),
    ];
    let mut list = vec!["missing"];
    for (name, server, status) in servers {
        w.manager.register(name, server).await;
        w.patch_status(SERVER, name, status.clone()).await;
        list.push(name);
    }
    w.delete(SERVER, "deleting").await;
    w.create(BINDING, "bound", binding_for(&w, "other")).await;
    w.patch_status(
        SERVER_CLASS,
        "any",
        json!({"serversAvailable": list, "serversInUse": []}),
    )
    .await;

    let claim = w
        .proxy
        .inject(Calls::to(BINDING).verb("create"), Effect::HoldRequest);
    w.add_cluster(MAIN).await;
    w.add_machine("web", from_class("any")).await;
    claim.wait_hits(1).await;
    w.create(BINDING, "raced", binding_for(&w, "quicker")).await;
    drop(claim);

    assert_eq!(w.wait_server_of("web").await, "wanted");
    assert_eq!(w.names(BINDING).await, ["bound", "raced", "wanted"]);
}
