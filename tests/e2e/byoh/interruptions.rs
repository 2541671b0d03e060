//! Competing claims, crashes, lost replies, stale caches and the agent's writes, at the worst
//! moment.

use capwasm_testbed::Fault;

use super::world::*;

scenarios!(
    a_machine_that_loses_a_host_to_another_machine_picks_another,
    a_machine_whose_claim_gets_no_reply_and_whose_watches_lag_gets_one_host,
    claims_that_a_crash_split_are_completed_or_released,
    a_reference_that_a_late_cleanup_erases_is_restored,
    failed_saves_are_reported_and_installation_goes_on_after_them,
    what_the_agent_writes_meanwhile_survives,
);

fn on_patch(w: &World, kind: Kind, effect: Effect) -> Fault {
    w.proxy.inject(Calls::to(kind).verb("patch"), effect)
}

async fn a_machine_that_loses_a_host_to_another_machine_picks_another(flavour: Flavour) {
    let w = World::start(flavour).await;
    let _contested = w.add_host("contested").await;
    let claim = on_patch(&w, BYO_HOST, Effect::HoldRequest);
    // The name is too long for a label, so the API server also checks the shortened value.
    let machine = "long".repeat(20);
    w.add_machine(&machine, on_any_host()).await;
    claim.wait_hits(1).await;

    // Another operator claims the host first.
    let labels = json!({CLUSTER_NAME: "other", MACHINE_NAME: "elsewhere.rival"});
    let won = w
        .patch(
            BYO_HOST,
            "contested",
            json!({"metadata": {"labels": labels}}),
        )
        .await;
    let _other = w.add_host("other").await;
    drop(claim);

    w.wait_running(&machine).await;
    assert_eq!(w.wait_host_of(&machine).await.name(), "other");
    assert_eq!(w.get(BYO_HOST, "contested").await, won);
}

async fn a_machine_whose_claim_gets_no_reply_and_whose_watches_lag_gets_one_host(flavour: Flavour) {
    let w = World::start(flavour).await;
    let _agents = tokio::join!(w.add_host("h1"), w.add_host("h2"), w.add_host("h3"));
    let claim = on_patch(&w, BYO_HOST, Effect::HoldRequest);
    let reply = w.proxy.inject(
        Calls::to(BYO_HOST).verb("patch").times(1),
        Effect::LoseReply,
    );
    w.add_machine("web", on_any_host()).await;
    claim.wait_hits(1).await;
    let lag = w.proxy.inject(Calls::to(BYO_HOST), Effect::HoldEvents);
    let saves = on_patch(&w, BYO_MACHINE, Effect::Fail(503));
    drop(claim);
    reply.wait_hits(1).await;
    let claimed = w.claimed().await;
    assert_eq!(claimed.len(), 1);

    // In the cache, the machine's host is still free. The new selector no longer matches it.
    let others = json!({"key": "name", "operator": "NotIn", "values": claimed});
    w.patch(
        BYO_MACHINE,
        "web",
        json!({"spec": {"selector": {"matchExpressions": [others]}}}),
    )
    .await;
    w.host.run_pass(BYO_MACHINE, "web").await;
    drop(saves);
    w.host.run_pass(BYO_MACHINE, "web").await;
    assert_eq!(w.claimed().await, claimed);
    drop(lag);
    w.wait_running("web").await;
    assert_eq!(w.claimed().await, claimed);
}

async fn claims_that_a_crash_split_are_completed_or_released(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    let (_kept, dropped) = tokio::join!(w.add_host("kept"), w.add_host("dropped"));
    let reply = on_patch(&w, BYO_HOST, Effect::HoldReply);
    for name in ["kept", "dropped"] {
        w.add_machine(name, on_host(name)).await;
    }
    reply.wait_hits(2).await;
    w.host.kill();
    drop(reply);
    for name in ["kept", "dropped"] {
        let host = w.get(BYO_HOST, name).await;
        assert!(
            host.label(MACHINE_NAME).is_some() && machine_of(&host).is_empty(),
            "{host:?}"
        );
        assert_eq!(
            w.get(BYO_MACHINE, name).await.finalizers(),
            [MACHINE_FINALIZER]
        );
    }
    w.delete(w.machines(), "dropped").await;
    w.wait(BYO_MACHINE, "dropped", Object::is_terminating).await;

    w.host.restart();
    w.wait_running("kept").await;
    w.wait_gone(BYO_MACHINE, "dropped").await;
    // Nothing shows whether its agent has begun.
    w.wait_event(BYO_HOST, "dropped", "NeedsReset").await;
    dropped.put_back().await;
    w.wait_free("dropped").await;
    assert_eq!(w.claimed().await, ["kept"]);
}

async fn a_reference_that_a_late_cleanup_erases_is_restored(flavour: Flavour) {
    let w = World::start(flavour).await;
    let agent = w.add_running("old", "box").await;
    let detach = agent.pace().hold(Step::Detach);
    w.delete(w.machines(), "old").await;
    w.wait_gone(w.machines(), "old").await;
    w.add_machine("new", on_any_host()).await;
    w.wait_host_of("new").await;

    // The agent will not join before its last write, nor after it without a reference.
    drop(detach);
    let machine = w.wait_running("new").await;
    assert_eq!(
        w.get(BYO_HOST, "box").await.text("/status/machineRef/uid"),
        machine.uid()
    );
}

async fn failed_saves_are_reported_and_installation_goes_on_after_them(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("web", with_installer(on_any_host())).await;
    w.add_machine("mistyped", on_host("absent")).await;
    for name in ["web", "mistyped"] {
        w.wait_unready(name, "BYOHostsUnavailable").await;
    }
    let saves = on_patch(&w, BYO_MACHINE, Effect::Fail(503));
    let _agent = w.agent("box").await.start().await;
    let invalid = json!({"matchExpressions": [{"key": "rack", "operator": "Near"}]});
    w.patch(
        BYO_MACHINE,
        "mistyped",
        json!({"spec": {"selector": invalid}}),
    )
    .await;

    let event = w.wait_event(BYO_MACHINE, "mistyped", "SaveFailed").await;
    assert_mentions(
        event.text("/message"),
        &["refused by the test proxy", "Near"],
    );
    w.wait_host_of("web").await;
    w.wait_event(BYO_MACHINE, "web", "SaveFailed").await;
    drop(saves);
    w.wait_problem("mistyped", &["Near"]).await;
    w.wait_running("web").await;
}

async fn what_the_agent_writes_meanwhile_survives(flavour: Flavour) {
    let w = World::start(flavour).await;
    let agent = w.add_host("box").await;
    let _offline = agent.go_offline().await;
    let write_during = async |held: Fault, mark: &str, until: fn(&Object) -> bool| {
        held.wait_hits(1).await;
        let conditions = json!([{
            "type": INSTALLED, "status": "False", "reason": mark, "lastTransitionTime": "2020-01-01T00:00:00Z",
        }]);
        let label = json!({"metadata": {"labels": {"mark": mark}}});
        w.patch(BYO_HOST, "box", label).await;
        let script = json!({"spec": {"uninstallationScript": mark}});
        agent.api().patch(BYO_HOST, "box", script).await;
        agent
            .api()
            .patch_status(BYO_HOST, "box", json!({"conditions": conditions}))
            .await;
        drop(held);
        let host = w.wait(BYO_HOST, "box", until).await;
        assert_eq!(
            (host.text("/spec/uninstallationScript"), host.label("mark")),
            (mark, Some(mark))
        );
        assert_eq!(host["status"]["conditions"], conditions);
    };

    let held = on_patch(&w, BYO_HOST, Effect::HoldRequest);
    w.add_machine("web", with_installer(on_any_host())).await;
    write_during(held, "Claim", |host| {
        machine_of(host) == "web" && host["spec"]["installationSecret"].is_object()
    })
    .await;

    let held = on_patch(&w, BYO_HOST, Effect::HoldRequest);
    agent
        .api()
        .patch_status(BYO_HOST, "box", json!({"machineRef": null}))
        .await;
    write_during(held, "Repair", |host| machine_of(host) == "web").await;

    let held = on_patch(&w, BYO_HOST, Effect::HoldRequest);
    w.delete(w.machines(), "web").await;
    write_during(held, "Release", is_released).await;
}
