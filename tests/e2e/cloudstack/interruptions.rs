//! Tests of lost replies, crashes and failed jobs during a deployment.

use super::world::*;

scenarios!(
    a_deploy_without_a_clear_answer_makes_one_vm,
    a_deploy_that_arrives_late_is_neither_repeated_nor_leaked,
    a_crash_during_a_deploy_leaks_nothing,
    a_vm_that_fails_to_start_is_destroyed_with_its_machine,
);

fn deploy_of(name: &str) -> Calls {
    Calls::to(DEPLOY).with("name", name)
}

async fn a_deploy_without_a_clear_answer_makes_one_vm(flavour: Flavour) {
    let w = World::start(flavour).await;
    // The name, what happens to its first deploy, and how many it takes.
    let cases = [
        ("denied", Effect::FailAfter(530), 1),
        ("lost", Effect::LoseReply, 1),
        ("maintenance", Effect::Fail(503), 2),
        ("refused", Effect::Fail(533), 2),
        ("throttled", Effect::Throttle, 2),
    ];
    let _faults = cases.map(|(name, effect, _)| w.sim.inject(deploy_of(name).once(), effect));
    for (name, ..) in cases {
        w.add_machine(name, json!({})).await;
    }
    for (name, _, deploys) in cases {
        let machine = w.wait_ready(name).await;
        assert_eq!(instance_id(&machine), w.vm(name).id);
        assert_eq!(w.deploys_of(name).len(), deploys, "{name}");
        w.wait_machine_event(name, "Normal/Created: CloudStack instance Created")
            .await;
    }
    assert_eq!(w.vm_names(), cases.map(|case| case.0));
    let failed = "Warning/Creating: Creating CloudStack machine failed: ";
    let event = w.wait_machine_event("refused", failed).await;
    assert_mentions(event.text("/message"), &["533"]);

    let start = w.sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    w.add_machine("forgotten", json!({})).await;
    start.wait_hits(1).await;
    w.sim.forget_jobs();
    w.wait_passes(CS_MACHINE, "forgotten", 3).await;
    drop(start);
    w.wait_ready("forgotten").await;
    assert_eq!(w.deploys_of("forgotten").len(), 1);
}

async fn a_deploy_that_arrives_late_is_neither_repeated_nor_leaked(flavour: Flavour) {
    // The plugin gives an unanswered deploy twelve periods to show up.
    let w = World::start_with(flavour, Options::default(), plugin_polling("1s")).await;
    let slow = w.sim.inject(Calls::to(DEPLOY), Effect::HoldRequest);
    for name in ["kept", "dropped"] {
        w.add_machine(name, json!({})).await;
    }
    slow.wait_hits(2).await;
    w.delete(w.machines(), "dropped").await;
    w.wait(CS_MACHINE, "dropped", Object::is_terminating).await;
    w.sim.stop().await;
    w.sim.resume().await.expect("the same port");
    tokio::join!(
        w.wait_passes(CS_MACHINE, "kept", 3),
        w.wait_passes(CS_MACHINE, "dropped", 3),
    );
    assert_eq!(w.vm_names(), [""; 0]);

    drop(slow);
    w.wait_ready("kept").await;
    w.wait_removed("dropped").await;
    assert_eq!(w.vm_names(), ["kept"]);
    assert_eq!(w.sim.calls_to(DEPLOY).len(), 2);
}

async fn a_crash_during_a_deploy_leaks_nothing(flavour: Flavour) {
    let mut w = World::empty(flavour).await;
    // The Secret's user sees this account's VMs only by asking for them.
    w.sim.edit(|cloud| {
        cloud.add_domain("ROOT", "acme");
        cloud.add_tenant("ROOT/acme", "tenant");
    });
    let before = w.sim.cloud().holdings();
    let tenant = json!({"account": "tenant", "domain": "acme"});
    w.add_cluster(MAIN, [merged(w.shared_domain(FD1, 0), tenant)])
        .await;
    let reply = w.sim.inject(Calls::to(DEPLOY), Effect::HoldReply);
    for name in ["kept", "dropped"] {
        w.add_machine(name, with_disk(json!({"name": FIXED_DISK})))
            .await;
    }
    reply.wait_hits(2).await;
    w.host.kill();
    drop(reply);
    for name in ["kept", "dropped"] {
        let machine = w.get(CS_MACHINE, name).await;
        assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
        assert_eq!(instance_id(&machine), "");
    }
    w.delete(w.machines(), "dropped").await;
    w.wait(CS_MACHINE, "dropped", Object::is_terminating).await;

    w.host.restart();
    assert_eq!(instance_id(&w.wait_ready("kept").await), w.vm("kept").id);
    w.wait_removed("dropped").await;
    assert_eq!(w.vm_names(), ["kept"]);
    assert_eq!(w.sim.calls_to(DEPLOY).len(), 2);

    let start = w.sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    w.add_machine("starting", json!({})).await;
    start.wait_hits(1).await;
    w.delete(w.machines(), "starting").await;
    w.wait(CS_MACHINE, "starting", Object::is_terminating).await;
    w.wait_machine_event("starting", "Normal/Deleting").await;
    drop(start);
    w.remove_cluster(MAIN).await;
    assert_eq!(w.sim.cloud().holdings(), before);
}

async fn a_vm_that_fails_to_start_is_destroyed_with_its_machine(flavour: Flavour) {
    let w = World::start(flavour).await;
    let before = w.sim.cloud().holdings();
    let audit = w.bed.audit();
    let _failure = w.sim.inject(Calls::to(DEPLOY), Effect::FailJob(533));
    w.add_machine("web", with_disk(json!({"name": FIXED_DISK})))
        .await;
    let doomed = "Warning/Error: CloudStackMachine VM in error state. Deleting associated Machine";
    w.wait_machine_event("web", doomed).await;
    w.wait_event_with(CS_MACHINE, "web", &["533"]).await;
    w.wait_removed("web").await;

    w.wait_cloud("the VM to be expunged", |cloud| cloud.holdings() == before)
        .await;
    assert_eq!(w.deploys_of("web").len(), 1);
    assert_eq!(audit.count("create", CHECKER), 0);
    for write in audit.matching("patch", CS_MACHINE) {
        assert_ne!(write.body["status"]["ready"], true, "{write:?}");
    }
}
