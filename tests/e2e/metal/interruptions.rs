//! Crashes, lost replies, stale caches and other writers, at the worst moment.

use super::world::*;

scenarios!(
    a_binding_made_just_before_a_crash_is_released_with_its_machine,
    a_binding_made_just_before_a_crash_is_used_after_it,
    a_machine_whose_saves_fail_and_whose_watches_lag_gets_one_binding,
    a_machine_whose_claim_gets_no_reply_gets_one_binding,
    a_failed_save_is_reported_together_with_the_failure_before_it,
    what_the_metal_manager_writes_meanwhile_survives,
);

/// Kills the host when the API server has stored the binding of `web` on `s1`.
async fn crash_after_claim(flavour: Flavour) -> World {
    let mut w = World::start(flavour).await;
    w.add_servers(&["s1", "s2"]).await;
    let reply = w
        .proxy
        .inject(Calls::to(BINDING).verb("create"), Effect::HoldReply);
    w.add_machine("web", from_class("any")).await;
    reply.wait_hits(1).await;
    w.host.kill();

    let machine = w.get(METAL_MACHINE, "web").await;
    assert_eq!(
        (machine.finalizers(), server_of(&machine)),
        (vec![MACHINE_FINALIZER], "")
    );
    assert_eq!(w.names(BINDING).await, ["s1"]);
    w
}

async fn a_binding_made_just_before_a_crash_is_released_with_its_machine(flavour: Flavour) {
    let mut w = crash_after_claim(flavour).await;
    w.delete(w.machines(), "web").await;
    w.wait(METAL_MACHINE, "web", Object::is_terminating).await;

    w.host.restart();
    w.wait_gone(METAL_MACHINE, "web").await;
    assert_eq!(w.list(BINDING).await, []);
}

async fn a_binding_made_just_before_a_crash_is_used_after_it(flavour: Flavour) {
    let mut w = crash_after_claim(flavour).await;
    w.host.restart();
    assert_eq!(server_of(&w.wait_running("web").await), "s1");
    assert_eq!(w.names(BINDING).await, ["s1"]);
}

/// Starts with a machine that has its finalizer, and waits until the class `late` is created.
async fn machine_about_to_claim(flavour: Flavour) -> World {
    let w = World::start(flavour).await;
    w.add_servers(&["s1", "s2"]).await;
    w.add_machine("web", from_class("late")).await;
    w.wait_reason(METAL_MACHINE, "web", "ServerClassNotFound")
        .await;
    w
}

async fn a_machine_whose_saves_fail_and_whose_watches_lag_gets_one_binding(flavour: Flavour) {
    let w = machine_about_to_claim(flavour).await;
    let audit = w.bed.audit();
    let lag = [BINDING, METAL_MACHINE, SERVER]
        .map(|kind| w.proxy.inject(Calls::to(kind), Effect::HoldEvents));
    let saves = w
        .proxy
        .inject(Calls::to(METAL_MACHINE).verb("patch"), Effect::Fail(503));
    w.create(SERVER_CLASS, "late", json!({"spec": {}})).await;
    w.wait(BINDING, "s1", |_| true).await;
    saves.wait_hits(saves.hits() + 2).await;
    drop(saves);

    assert_eq!(w.wait_server_of("web").await, "s1");
    drop(lag);
    w.wait_running("web").await;
    assert_eq!(audit.count("create", BINDING), 1);
}

async fn a_machine_whose_claim_gets_no_reply_gets_one_binding(flavour: Flavour) {
    let w = machine_about_to_claim(flavour).await;
    let lag = w.proxy.inject(Calls::to(BINDING), Effect::HoldEvents);
    let claim = w
        .proxy
        .inject(Calls::to(BINDING).verb("create"), Effect::HoldRequest);
    let reply = w.proxy.inject(
        Calls::to(BINDING).verb("create").times(1),
        Effect::LoseReply,
    );
    w.create(SERVER_CLASS, "late", json!({"spec": {}})).await;
    claim.wait_hits(1).await;
    assert_unprovisioned(&w.get(METAL_MACHINE, "web").await);
    drop(claim);
    reply.wait_hits(1).await;

    assert_eq!(w.wait_server_of("web").await, "s1");
    drop(lag);
    w.wait_running("web").await;
    assert_eq!(w.names(BINDING).await, ["s1"]);
}

async fn a_failed_save_is_reported_together_with_the_failure_before_it(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("web", from_class("any")).await;
    w.wait_reason(METAL_MACHINE, "web", "WaitingForServer")
        .await;
    let saves = w
        .proxy
        .inject(Calls::to(METAL_MACHINE).verb("patch"), Effect::Fail(503));
    w.patch(
        METAL_MACHINE,
        "web",
        json!({"spec": from_class("mistyped")}),
    )
    .await;

    let event = w.wait_event(METAL_MACHINE, "web", "SaveFailed").await;
    assert_mentions(
        event.text("/message"),
        &["refused by the test proxy", "mistyped"],
    );
    drop(saves);
    w.wait_reason(METAL_MACHINE, "web", "ServerClassNotFound")
        .await;
}

async fn what_the_metal_manager_writes_meanwhile_survives(flavour: Flavour) {
    let w = World::start(flavour).await;
    let _holds = [metal::Step::Wipe, metal::Step::Boot].map(|step| w.manager.pace().hold(step));
    let condition = |name| json!([{"type": name, "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
    let hold_writes = |kind| {
        w.proxy
            .inject(Calls::to(kind).verb("patch"), Effect::HoldRequest)
    };

    let writes = hold_writes(SERVER);
    w.manager
        .register("s1", json!({"spec": {"accepted": true}}))
        .await;
    writes.wait_hits(1).await;
    let spec = json!({"pxeBootAlways": true, "bmc": {"endpoint": "10.9.0.1", "user": "admin"}});
    let server = w
        .patch(
            SERVER,
            "s1",
            json!({"metadata": {"finalizers": ["example.com/other"]}, "spec": spec}),
        )
        .await;
    drop(writes);
    w.wait(SERVER, "s1", |server| {
        server.finalizers() == ["example.com/other", SERVER_FINALIZER]
    })
    .await;
    w.host.run_pass(SERVER, "s1").await;
    w.patch_status(SERVER, "s1", json!({"isClean": true})).await;

    let writes = [SERVER, BINDING].map(hold_writes);
    w.add_machine("web", on_server("s1")).await;
    for held in &writes {
        held.wait_hits(1).await;
    }
    w.patch_status(
        SERVER,
        "s1",
        json!({"power": "on", "conditions": condition("PXEBooted")}),
    )
    .await;
    let link = json!({"address": "fd00::1/64", "publicKey": "key"});
    let binding = w
        .patch(
            BINDING,
            "s1",
            json!({"spec": {"hostname": "early", "siderolink": link}}),
        )
        .await;
    w.patch_status(
        BINDING,
        "s1",
        json!({"conditions": condition("TalosConfigLoaded")}),
    )
    .await;
    drop(writes);

    let after = w
        .wait(SERVER, "s1", |server| server.is("/status/inUse"))
        .await;
    assert_eq!(
        (&after["spec"], after.text("/status/power")),
        (&server["spec"], "on")
    );
    assert_eq!(after["status"]["conditions"], condition("PXEBooted"));
    let after = w
        .wait(BINDING, "s1", |binding| binding.is("/status/ready"))
        .await;
    assert_eq!(after["spec"], binding["spec"]);
    assert_eq!(
        after["status"]["conditions"],
        condition("TalosConfigLoaded")
    );
}
