//! Setting a Node's provider ID while the workload cluster refuses connections or writes.

use super::world::*;

scenarios!(a_workload_cluster_that_refuses_connections_or_writes_is_tried_again,);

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
