//! Checks each SDK's locks, shared fetches, state, Nodes and operations through its drill.

use std::time::Duration;

use capwasm_sim::vms::Vms;
use capwasm_testbed::standin::capi::{CLUSTER_NAME, Capi};

use super::drill::{DRILL, DrillBed};
use super::support::*;

pub async fn check_all(drills: &DrillBed) {
    let vms = Vms::start(([127, 0, 0, 1], 0).into(), Duration::ZERO);
    let vms = vms.await.unwrap();
    a_trap_frees_a_lock_and_a_release_wakes_who_waits(drills, &vms).await;
    the_passes_of_one_namespace_share_a_fetch_and_its_failure(drills, &vms).await;
    state_lasts_from_one_pass_to_the_next(drills).await;
    an_operation_is_kept_unless_it_was_refused(drills).await;
    a_node_gets_its_provider_id_and_keeps_another(drills).await;
}

fn spec(action: &str, text: &str) -> Value {
    json!({"spec": {"action": action, "text": text}})
}

async fn a_trap_frees_a_lock_and_a_release_wakes_who_waits(drills: &DrillBed, vms: &Vms) {
    let api = &drills.bed.api;
    drills
        .run_until("holder", "lock", "throw", "PluginTrapped")
        .await;
    let hold = vms.inject(Calls::all(), Effect::HoldReply);
    api.patch(DRILL, "holder", spec("lock", &format!("{}/vms", vms.url())))
        .await;
    hold.wait_hits(1).await;

    assert_eq!(drills.results("try", "").await, json!(["false"]));
    drills
        .run_until("waiter", "lock", "", "WaitingForLock")
        .await;
    drop(hold);
    api.wait_reason(DRILL, "waiter", "Ready").await;
    api.wait_reason(DRILL, "holder", "Ready").await;
    let is_free = |drill: &Object| drill["status"]["results"] == json!(["true"]);
    drills.host.run_pass(DRILL, "try").await;
    api.wait(DRILL, "try", is_free).await;
}

async fn the_passes_of_one_namespace_share_a_fetch_and_its_failure(drills: &DrillBed, vms: &Vms) {
    let api = &drills.bed.api;
    let url = format!("{}/vms", vms.url());
    let hold = vms.inject(Calls::all(), Effect::HoldReply);
    let mut calls = vms.follow();
    for name in ["one", "two"] {
        api.create(DRILL, name, spec("fetch", &url)).await;
        api.wait(DRILL, name, |it| !it.finalizers().is_empty())
            .await;
    }
    hold.wait_hits(1).await;
    drop(hold);
    for (name, own) in [("one", "1st"), ("two", "none")] {
        let drill = api.wait_reason(DRILL, name, "Ready").await;
        assert_eq!(drill["status"]["results"], json!([own, "1"]));
    }
    let mut count_new_calls = || std::iter::from_fn(|| calls.try_recv().ok()).count();
    assert_eq!(count_new_calls(), 1);

    let other = api.add_namespace("other").await;
    other.create(DRILL, "one", spec("fetch", &url)).await;
    other.wait_reason(DRILL, "one", "Ready").await;
    assert_eq!(count_new_calls(), 1, "a namespace fetches for itself");

    drills.results("forget", &url).await;
    let _failure = vms.inject(Calls::all(), Effect::Fail(503));
    let mut messages = Vec::new();
    for name in ["three", "four"] {
        let failed = drills.run_until(name, "fetch", &url, "HTTPError").await;
        messages.push(failed.message("Ready").to_owned());
    }
    messages.iter().for_each(|it| assert_mentions(it, &["503"]));
}

async fn state_lasts_from_one_pass_to_the_next(drills: &DrillBed) {
    let api = &drills.bed.api;
    assert_eq!(drills.results("state", "é \"1\"").await, json!(["é \"1\""]));
    let edited = api.patch(DRILL, "state", spec("state", "2")).await;
    api.patch_status(DRILL, "state", json!({"results": null}))
        .await;
    let stored = edited.annotation("capwasm.cluster.x-k8s.io/state");
    assert_eq!(stored, Some(r#"{"first":"é \"1\""}"#));
    let is_kept = |drill: &Object| drill["status"]["results"] == json!(["é \"1\""]);
    api.wait(DRILL, "state", is_kept).await;
}

async fn an_operation_is_kept_unless_it_was_refused(drills: &DrillBed) {
    let api = &drills.bed.api;
    drills.run_until("operate", "operate", "", "Operated").await;
    for (how, expected) in [
        ("finish", json!(["finish", "succeeded", "after"])),
        ("refuse", json!([])),
        ("restore", json!(["restore", "running", "job-9"])),
        ("forget", json!([])),
        ("lose", json!(["lose", "unanswered", "before"])),
    ] {
        api.patch(DRILL, "operate", spec("operate", how)).await;
        let drill = api
            .wait(DRILL, "operate", |it| it.message("Ready") == how)
            .await;
        assert_eq!(json!(drill.items("/status/results")), expected, "{how}");
    }
    api.patch(DRILL, "operate", spec("operate", "check")).await;
    api.wait_reason(DRILL, "operate", "UnknownOutcome").await;
}

async fn a_node_gets_its_provider_id_and_keeps_another(drills: &DrillBed) {
    let api = &drills.bed.api;
    let workload = drills.bed.workload().await;
    let capi = Capi::start_without_node_refs(&drills.bed).await;
    let infrastructure = Kind::namespaced("infrastructure.cluster.x-k8s.io/v1", "Box", "boxes");
    capi.add_cluster(api, MAIN, infrastructure).await;
    capi.set_kubeconfig(MAIN, &workload.kubeconfig()).await;
    for (name, id, reason) in [("new", "", "Ready"), ("taken", "other://1", "NotOwner")] {
        let mut drill = spec("node", name);
        drill["metadata"] = json!({"labels": {CLUSTER_NAME: MAIN}});
        api.create(DRILL, name, drill).await;
        api.wait(DRILL, name, |it| {
            it.message("Ready").contains("no Node has")
        })
        .await;
        let node = json!({"metadata": {"labels": {"drill": name}}, "spec": {"providerID": id}});
        workload.api.create(kinds::NODE, name, node).await;
        api.wait_reason(DRILL, name, reason).await;
    }
    let nodes = workload.api.list(kinds::NODE).await;
    let ids = Vec::from_iter(nodes.iter().map(|node| node.text("/spec/providerID")));
    assert_eq!(ids, ["drill://new", "other://1"]);
}
