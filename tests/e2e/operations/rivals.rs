//! A plugin never acts beside a live controller that it replaces.

use capwasm_testbed::{Fault, tools};
use jiff::{SignedDuration, Timestamp};

use super::wait_served;
use crate::host::world::*;

const NAME: &str = "original-leader";

fn replacement() -> Plugin {
    let description = json!({"controllers": [{"kind": "Probe"}], "rivals": [NAME]});
    probe(description)
        .set("version", "1")
        .allow_http("http://127.0.0.1:*")
}

/// A namespace with the label that clusterctl gives a provider's.
async fn provider_namespace(api: &Api, name: &str) -> Api {
    let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/provider": "original"}});
    api.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await;
    api.within(name)
}

/// Lets a ServiceAccount of the client's namespace do this to Probes in every namespace.
async fn bind_account(api: &Api, verb: &str) {
    let name = &format!("{}-{verb}", api.namespace());
    let rules = json!({"rules": [rule(GROUP, &["probes"], &[verb])]});
    api.create(CLUSTER_ROLE, name, rules).await;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "manager", "namespace": api.namespace()}],
    });
    api.create(CLUSTER_ROLE_BINDING, name, binding).await;
}

/// Writes the rival's Lease as renewed so many seconds ago.
async fn renew(api: &Api, ago: i64, duration: u32) {
    let renewed = format!("{:.6}", Timestamp::now() - SignedDuration::from_secs(ago));
    let spec = json!({"holderIdentity": "original-0", "leaseDurationSeconds": duration, "renewTime": renewed});
    let metadata = json!({"name": NAME, "namespace": api.namespace()});
    api.apply(json!({"apiVersion": LEASE.api_version, "kind": LEASE.kind, "metadata": metadata, "spec": spec})).await;
}

#[tokio::test]
async fn a_plugin_waits_from_its_start_until_the_rival_has_stopped_renewing() {
    let bed = lease(Shape::V1Beta2).await;
    let theirs = provider_namespace(&bed.api, "original-system").await;
    let proxy = bed.proxy();
    let former = provider_namespace(&bed.api, "former-system").await;
    renew(&former, 24 * 3600, 3600).await;
    renew(&theirs, 0, 3600).await;
    let untouched = bed
        .api
        .create(PROBE, "p", json!({"spec": {"steps": ["settings"]}}))
        .await;
    bed.install(&replacement()).await;
    let _host = bed.host().via(&proxy).start().await;
    let idle = bed
        .wait_plugin("probe", |plugin| plugin.reason("Ready") == "RivalActive")
        .await;
    assert_mentions(
        idle.message("Ready"),
        &["original-0", "original-system/original-leader"],
    );
    assert_eq!(
        (idle.holds("Serving"), idle.reason("Serving")),
        (false, "RivalActive")
    );

    // The Lease would seem to run out, but the rival renews it before each read.
    let hold_read = || proxy.inject(Calls::to(LEASE).verb("get").times(1), Effect::HoldRequest);
    let mut held = hold_read();
    renew(&theirs, 0, 1).await;
    held.wait_hits(1).await;
    let stalled = proxy.inject(Calls::to(LEASE), Effect::HoldEvents);
    for _ in 0..2 {
        renew(&theirs, 0, 1).await;
        held = hold_read();
        held.wait_hits(1).await;
        assert_eq!(bed.api.get(PROBE, "p").await, untouched);
    }

    drop((held, stalled));
    wait_served(&bed.api, "p", "1").await;
    bed.wait_plugin("probe", |plugin| plugin.holds("Ready"))
        .await;
}

#[tokio::test]
async fn a_rival_that_starts_later_stops_a_pass_under_way_until_it_stops_or_is_no_longer_listed() {
    let w = World::start(replacement()).await;
    let steps = json!([
        w.web.post_results("/hold/first"),
        w.web.post_results("/second")
    ]);
    w.add_probe("p", steps).await;
    w.web.wait_visits("/hold/", 1).await;
    let theirs = provider_namespace(&w, "original-system").await;
    renew(&theirs, 0, 3600).await;
    w.wait_unready("probe", "RivalActive", &[NAME]).await;
    w.web.release();
    w.wait_passes(PROBE, "p", 1).await;
    assert!(w.web.visits("/second").is_empty());

    theirs
        .patch(LEASE, NAME, json!({"spec": {"holderIdentity": ""}}))
        .await;
    w.web.wait_visits("/second", 1).await;

    renew(&theirs, 0, 3600).await;
    w.wait_unready("probe", "RivalActive", &[NAME]).await;
    w.create(PROBE, "later", json!({"spec": {"steps": ["settings"]}}))
        .await;
    w.bed
        .write_site("probe", &format!("rivals: [elsewhere/{NAME}]"))
        .await;
    wait_served(&w, "later", "1").await;

    w.bed.write_site("probe", "rivals: [unlisted]").await;
    w.wait_unready("probe", "MissingRBAC", &["watch leases"])
        .await;
}

#[tokio::test]
async fn a_lease_counts_only_beside_a_providers_account_or_by_its_full_name_and_while_it_exists() {
    let w = World::start(replacement()).await;
    let unlabelled = w.add_namespace("installed-by-helm").await;
    // The namespace of this Lease sorts first, so the status would name it if it counted.
    let reader = w.add_namespace("dashboards").await;
    bind_account(&reader, "list").await;
    renew(&reader, 0, 3600).await;
    renew(&unlabelled, 0, 3600).await;
    w.ask(json!([])).await;

    bind_account(&unlabelled, "patch").await;
    w.wait_unready("probe", "RivalActive", &["installed-by-helm/"])
        .await;
    w.add_probe("p", json!(["settings"])).await;
    unlabelled.delete(LEASE, NAME).await;
    wait_served(&w, "p", "1").await;

    let site = format!("rivals: [dashboards/{NAME}]");
    w.bed.write_site("probe", &site).await;
    w.wait_unready("probe", "RivalActive", &["dashboards/"])
        .await;
    w.bed.write_site("probe", "").await;
    w.wait_version("1").await;
}

/// Cuts the watch on the rival's Lease while a pass is under way, and then lets that pass go on.
async fn cut_lease_watch(w: &World) -> Fault {
    let steps = json!([
        w.web.post_results("/hold/first"),
        w.web.post_results("/second")
    ]);
    w.add_probe("p", steps).await;
    w.web.wait_visits("/hold/", 1).await;
    let refusal = w
        .proxy
        .inject(Calls::to(LEASE).verb("watch"), Effect::Fail(403));
    w.proxy.reopen().await;
    refusal.wait_hits(1).await;
    w.web.release();
    refusal
}

#[tokio::test]
async fn a_plugin_that_cannot_watch_for_its_rival_is_idle_and_says_why_until_it_can() {
    let w = World::start(replacement()).await;
    let refusal = cut_lease_watch(&w).await;
    w.add_probe("later", json!(["settings"])).await;
    let status = w.wait_unready("probe", "RivalUnknown", &[NAME]).await;
    assert_eq!(
        (status.holds("Serving"), status.reason("Serving")),
        (false, "RivalUnknown")
    );
    assert!(w.web.visits("/second").is_empty());
    assert_eq!(w.passes(PROBE, "later"), 0);

    drop(refusal);
    w.web.wait_visits("/second", 1).await;
    wait_served(&w, "later", "1").await;
    w.wait_version("1").await;
}

#[tokio::test]
async fn a_brief_gap_in_the_watch_for_a_rival_fails_no_pass_and_repeats_none() {
    let w = World::start(replacement()).await;
    w.add_probe("bystander", json!(["settings"])).await;
    w.wait_passes(PROBE, "bystander", 1).await;
    let status = w.system().get(WASM_PLUGIN, "probe").await;
    drop(cut_lease_watch(&w).await);
    w.wait_passes(PROBE, "p", 1).await;
    assert_eq!(w.web.visits("/second").len(), 1);
    w.ask(json!([])).await;
    assert_eq!(w.passes(PROBE, "bystander"), 1);
    assert_eq!(w.system().get(WASM_PLUGIN, "probe").await, status);
}

#[tokio::test]
async fn every_provider_names_the_lease_of_its_original() {
    for (plugin, namespace, lease) in [
        ("metal", "sidero-system", "controller-leader-election-capm"),
        ("byoh", "byoh-system", "controller-leader-election-caph"),
        (
            "byoh-enrolment",
            "byoh-system",
            "controller-leader-election-caph",
        ),
        (
            "cloudstack",
            "capc-system",
            "capc-leader-election-controller",
        ),
        ("proxmox", "capmox-system", "controller-leader-elect-capmox"),
    ] {
        let plugin = Plugin::built(plugin);
        let mut inspect = tools::capwasm().unwrap();
        inspect.arg("inspect").arg(plugin.file());
        assert_mentions(
            &process::output(inspect, "").await.unwrap(),
            &[&format!("Lease\n  {lease}\n  {namespace}/{lease}\n")],
        );
    }
}
