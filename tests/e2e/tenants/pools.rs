//! Which ByoHosts and Servers a tenant's machines get.

use capwasm_testbed::{
    Object, assert_mentions,
    standin::{
        byoh::{BYO_HOST, BYO_MACHINE, MACHINE_NAME, NEEDS_RESET},
        metal::{BINDING, METAL_MACHINE, SERVER, SERVER_CLASS},
    },
};
use serde_json::{Value, json};

use super::world::{
    ALLOWED_NAMESPACES, ALLOWED_SELECTOR,
    Provider::{Byo, Metal},
    World,
};

const NAMESPACE: &str = "byoh.capwasm.cluster.x-k8s.io/namespace";
const HOST_LOST: &str = "byoh.capwasm.cluster.x-k8s.io/host-lost";
const HELD_BY: &str = "metal.capwasm.cluster.x-k8s.io/held-by";

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn with_id(provider_id: &str) -> Value {
    json!({"spec": {"providerID": provider_id}})
}

/// Checks that neither this machine of `b` nor its events tell of `a`.
async fn assert_silent_about_a(w: &World, machine: &Object) {
    let admin = w.admin.within(machine.namespace());
    let events = admin.events(METAL_MACHINE, machine.name()).await;
    let visible = format!("{machine:?} {events:?}");
    assert!(!visible.contains(w.a.namespace()), "{visible}");
}

#[tokio::test]
async fn a_host_serves_another_tenant_only_while_it_is_both_shared_and_asked_for() {
    let w = World::start(&[Byo]).await;
    let a = &w.a;
    let b = &w.b;
    tokio::join!(w.add_cluster(a, Byo), w.add_cluster(b, Byo));
    let assert_finds_no_host = async || {
        a.wait_reason(BYO_MACHINE, "web", "BYOHostsUnavailable")
            .await;
        assert_eq!(b.get(BYO_HOST, "box").await.label(MACHINE_NAME), None);
        a.get(BYO_MACHINE, "web").await
    };

    // Neither an offer to everybody nor a forged claim pushes a host on a machine.
    w.add_host(b, "box").await;
    b.annotate(BYO_HOST, "box", ALLOWED_NAMESPACES, Some("*"))
        .await;
    let forged = json!({
        "metadata": {"labels": {MACHINE_NAME: "team-a.web"}},
        "spec": {"bootstrapSecret": {"namespace": "team-a", "name": "web-bootstrap"}},
    });
    b.create(BYO_HOST, "forged", forged).await;
    w.add_machine_with(a, Byo, "web", json!({})).await;
    assert_mentions(assert_finds_no_host().await.message("Ready"), &[NAMESPACE]);
    let forged = b.get(BYO_HOST, "forged").await;
    assert!(forged["status"]["machineRef"].is_null(), "{forged:?}");
    b.delete(BYO_HOST, "forged").await;

    // Asking is not enough either.
    b.annotate(BYO_HOST, "box", ALLOWED_NAMESPACES, None).await;
    let asking = json!({"spec": {"selector": {"matchLabels": {NAMESPACE: "team-b"}}}});
    a.patch(BYO_MACHINE, "web", asking).await;
    a.wait(BYO_MACHINE, "web", |web| {
        web.message("Ready").contains(ALLOWED_NAMESPACES)
    })
    .await;
    assert_finds_no_host().await;

    let selector = "kubernetes.io/metadata.name in (team-a)";
    b.annotate(BYO_HOST, "box", ALLOWED_SELECTOR, Some(selector))
        .await;
    w.wait_ready(a, Byo, "web").await;

    // The host stays when its owner withdraws, and is reset with its machine.
    b.annotate(BYO_HOST, "box", ALLOWED_SELECTOR, None).await;
    let events = w.admin.within(a.namespace());
    let event = events.wait_event(BYO_MACHINE, "web", "NotShared").await;
    assert_mentions(event.text("/message"), &["team-b/box", ALLOWED_NAMESPACES]);
    assert!(a.get(BYO_MACHINE, "web").await.holds("Ready"));
    w.delete_cluster(a, Byo).await;
    b.wait(BYO_HOST, "box", |host| {
        host.label(MACHINE_NAME).is_none() && host.annotation(NEEDS_RESET).is_none()
    })
    .await;

    // A machine that says it has lost a host keeps it from nobody in another namespace.
    let mut lost = with_id("byoh://box/abc123");
    lost["metadata"] = json!({"labels": {HOST_LOST: "box"}});
    a.create(BYO_MACHINE, "lost", lost).await;
    w.add_machine_with(b, Byo, "db", json!({})).await;
    w.wait_ready(b, Byo, "db").await;
}

#[tokio::test]
async fn a_tenant_neither_takes_nor_blocks_a_server_that_is_confined_unready_or_anothers() {
    let w = World::start(&[Metal]).await;
    let a = &w.a;
    let b = &w.b;
    let admin = &w.admin;
    tokio::join!(w.add_cluster(a, Metal), w.add_cluster(b, Metal));
    let labels = json!({"gpu": "yes"});
    let mut class = annotated(ALLOWED_SELECTOR, "kubernetes.io/metadata.name=team-a");
    class["spec"] = json!({"selector": {"matchLabels": labels}});
    admin.create(SERVER_CLASS, "gpu", class).await;
    w.add_server("own", annotated(ALLOWED_NAMESPACES, "team-a"))
        .await;
    w.add_server("member", json!({"metadata": {"labels": labels}}))
        .await;
    w.add_server("unaccepted", json!({"spec": {"accepted": false}}))
        .await;
    for name in ["own", "member"] {
        admin
            .wait(SERVER, name, |it| it.is("/status/isClean"))
            .await;
    }

    // These machines stay, and are the first to have the provider IDs.
    let by_name = json!({"spec": {"serverRef": {"name": "member"}}});
    let by_class = json!({"spec": {"serverClassRef": {"name": "gpu"}}});
    for (name, extra, reason) in [
        ("from-any", json!({}), "WaitingForServer"),
        ("by-class", by_class, "ServerClassNotFound"),
        ("by-name", by_name, "ServerNotFound"),
        ("id-of-own", with_id("sidero://own"), "ServerNotFound"),
        ("id-of-member", with_id("sidero://member"), "ServerNotFound"),
        (
            "unready",
            with_id("sidero://unaccepted"),
            "WaitingForServer",
        ),
    ] {
        w.add_machine_with(b, Metal, name, extra).await;
        let machine = b.wait_reason(METAL_MACHINE, name, reason).await;
        assert_silent_about_a(&w, &machine).await;
    }
    assert_eq!(admin.list(BINDING).await, []);
    for name in ["web", "db"] {
        w.add_machine_with(a, Metal, name, json!({})).await;
    }
    for name in ["web", "db"] {
        w.wait_ready(a, Metal, name).await;
    }

    // A Server that is given to another namespace keeps its machine, even past its binding.
    let binding = admin.get(BINDING, "own").await;
    let holder = binding.text("/spec/metalMachineRef/name");
    admin
        .wait(SERVER, "own", |it| it.annotation(HELD_BY).is_some())
        .await;
    let mut given = annotated(ALLOWED_NAMESPACES, "team-b");
    given["spec"] = json!({"accepted": false});
    admin.patch(SERVER, "own", given).await;
    let thief = b
        .wait_reason(METAL_MACHINE, "id-of-own", "ServerTaken")
        .await;
    assert_silent_about_a(&w, &thief).await;
    w.fleet.manager.catch_up().await;
    admin.delete(BINDING, "own").await;
    let again = admin
        .wait(BINDING, "own", |it| it.uid() != binding.uid())
        .await;
    assert_eq!(
        again["spec"]["metalMachineRef"],
        binding["spec"]["metalMachineRef"]
    );

    w.delete_cluster(b, Metal).await;
    assert_eq!(admin.get(BINDING, "own").await.uid(), again.uid());
    assert_eq!(admin.names(BINDING).await, ["member", "own"]);
    w.wait_ready(a, Metal, holder).await;
    w.delete_cluster(a, Metal).await;
    assert_eq!(admin.list(BINDING).await, []);
    admin
        .wait(SERVER, "own", |it| it.annotation(HELD_BY).is_none())
        .await;
}
