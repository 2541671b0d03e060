//! From a claimed host to a Node with a provider ID.

use super::world::*;

scenarios!(
    only_a_provider_id_of_this_very_host_is_adopted,
    a_workload_cluster_that_refuses_connections_or_writes_is_tried_again,
    a_machine_whose_bootstrap_fails_keeps_its_host_until_it_is_deleted,
);

async fn only_a_provider_id_of_this_very_host_is_adopted(flavour: Flavour) {
    let w = World::start(flavour).await;
    let workload = w.workload().await;
    let audit = w.bed.workload().await.audit();
    let agent = w.add_host("a.b").await;
    let report = agent.pace().hold(Step::ReportJoin);
    w.add_machine("web", on_any_host()).await;

    // Until the agent reports its join, a Node of that name may be another computer's.
    workload.wait(NODE, "a.b", |_| true).await;
    w.host.run_pass(BYO_MACHINE, "web").await;
    assert_unprovisioned(&w.get(BYO_MACHINE, "web").await);
    workload.delete(NODE, "a.b").await;
    drop(report);

    for id in [
        "byoh://axb/1",
        "xbyoh://a.b/1",
        "byoh://a.bc/1",
        "byoh://a.b/",
        "other:///1",
    ] {
        workload
            .create(NODE, "a.b", json!({"spec": {"providerID": id}}))
            .await;
        assert_unprovisioned(&w.wait_problem("web", &[id]).await);
        workload.delete(NODE, "a.b").await;
    }
    let event = w
        .wait_event(BYO_MACHINE, "web", "SetNodeProviderFailed")
        .await;
    assert_eq!(event["type"], "Warning");

    let own = json!({"providerID": "byoh://a.b/Earlier-1"});
    workload.create(NODE, "a.b", json!({"spec": own})).await;
    assert_eq!(w.wait_running("web").await["spec"], own);
    assert!(audit.writes().is_empty(), "{:#?}", audit.writes());
}

async fn a_workload_cluster_that_refuses_connections_or_writes_is_tried_again(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let proxy = w.bed.workload().await.proxy();
    w.capi.set_kubeconfig(MAIN, &proxy.kubeconfig()).await;
    w.add_cluster(MAIN).await;
    proxy.refuse().await;
    let _agent = w.add_host("box").await;
    w.add_machine("web", on_any_host()).await;
    w.wait(BYO_HOST, "box", |host| host.holds(BOOTSTRAPPED))
        .await;
    assert_unprovisioned(&w.wait_problem("web", &[MAIN]).await);

    let refusal = proxy.inject(Calls::to(NODE).verb("patch"), Effect::Fail(422));
    proxy.reopen().await;
    assert_unprovisioned(&w.wait_problem("web", &["refused by the test proxy"]).await);
    w.wait_event(BYO_MACHINE, "web", "SetNodeProviderFailed")
        .await;
    drop(refusal);
    w.wait_running("web").await;

    // From now on, an outage shows on the ByoCluster and not on the machine.
    w.host.run_pass(BYO_MACHINE, "web").await;
    let before = w.get(BYO_MACHINE, "web").await;
    proxy.refuse().await;
    eventually("a pass to meet the outage", async || {
        w.host.run_pass(BYO_MACHINE, "web").await;
        let cluster = w.get(BYO_CLUSTER, MAIN).await;
        let is_shown = cluster.reason("Ready") == "WorkloadClusterUnavailable";
        is_shown.then_some(()).ok_or(format!("{cluster:?}"))
    })
    .await;
    assert_eq!(w.get(BYO_MACHINE, "web").await["status"], before["status"]);
    proxy.reopen().await;
    w.wait(BYO_CLUSTER, MAIN, |cluster| cluster.holds("Ready"))
        .await;
}

async fn a_machine_whose_bootstrap_fails_keeps_its_host_until_it_is_deleted(flavour: Flavour) {
    let w = World::start(flavour).await;
    let _broken = w.agent("broken").await.failing(Step::Join).start().await;
    w.add_machine("web", installed(on_any_host())).await;
    w.wait(BYO_HOST, "broken", |host| {
        host.reason(BOOTSTRAPPED) == "CloudInitExecutionFailed"
    })
    .await;
    let _spare = w.add_host("spare").await;
    w.host.run_pass(BYO_MACHINE, "web").await;
    assert_unprovisioned(&w.get(BYO_MACHINE, "web").await);
    assert_eq!(w.claimed().await, ["broken"]);

    w.delete(w.machines(), "web").await;
    assert_eq!(
        w.wait_free("broken").await.reason(INSTALLED),
        "K8sNodeAbsent"
    );
}
