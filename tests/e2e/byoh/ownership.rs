//! Restores, copies, handovers and deleted namespaces. None of them may reset a running Node, or
//! leave a released computer without a reset.

use capwasm_testbed::PLUGIN_NAMESPACE;

use super::world::*;

scenarios!(a_running_host_survives_a_restore_without_status);

const MARK: &str = "capwasm.cluster.x-k8s.io/mark";

async fn a_running_host_survives_a_restore_without_status(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    let agent = w.agent("box").await.start().await;
    w.add_machine("web", with_installer(on_any_host())).await;
    let before = w.wait_running("web").await;
    w.wait(BYO_HOST, "box", |host| {
        host["spec"]["uninstallationScript"].is_string()
    })
    .await;
    let running = agent.computer();

    w.host.kill();
    let offline = agent.go_offline().await;
    w.patch(BYO_HOST, "box/status", json!({"status": null}))
        .await;
    for (kind, name) in [(BYO_HOST, "box"), (BYO_MACHINE, "web")] {
        let mut backup = w.get(kind, name).await.json;
        for key in ["uid", "resourceVersion", "managedFields"] {
            backup["metadata"][key].take();
        }
        w.destroy(kind, name).await;
        w.create(kind, name, backup).await;
    }
    drop(offline);
    w.wait(BYO_HOST, "box", |host| {
        host.reason(BOOTSTRAPPED) == "WaitingForMachineRefToBeAssigned"
    })
    .await;
    w.host.restart();

    let after = w.wait_running("web").await;
    assert!(after.uid() != before.uid() && after["spec"] == before["spec"]);
    let host = w.get(BYO_HOST, "box").await;
    assert!(host.text("/status/machineRef/uid") == after.uid() && host.holds(BOOTSTRAPPED));
    assert_eq!(agent.computer(), running);

    w.delete(w.machines(), "web").await;
    w.wait_free("box").await;
    assert!(agent.computer().is_clean(), "{:?}", agent.computer());
}

#[tokio::test]
async fn copies_touch_nothing_and_a_machine_that_is_handed_over_keeps_its_host() {
    let w = World::start(Flavour::DEFAULT).await;
    let agent = w.add_running("web", "box").await;
    let original = w.get(BYO_MACHINE, "web").await;
    let host = w.get(BYO_HOST, "box").await;
    let running = agent.computer();
    let other = w.add_namespace("pool").await;
    other.create(BYO_CLUSTER, MAIN, byo_cluster(6443)).await;
    w.capi.add_cluster(&other, MAIN, BYO_CLUSTER).await;

    let marked = json!({"annotations": {MARK: original.annotation(MARK)}});
    let whole = json!({"metadata": marked, "spec": original["spec"]});
    for (copy, reason) in [
        (whole.clone(), "NotOwner"),
        (json!({"spec": original["spec"]}), "ByoHostNotFound"),
        (
            json!({"metadata": marked, "spec": on_host("box")}),
            "NotOwner",
        ),
        (json!({"spec": on_host("box")}), "BYOHostsUnavailable"),
    ] {
        add_web(&w, &other, copy).await;
        let reasons = |copy: &Object| {
            ["Ready", HOST_READY]
                .iter()
                .any(|it| copy.reason(it) == reason)
        };
        other.wait(BYO_MACHINE, "web", reasons).await;
        other.delete(w.machines(), "web").await;
        other.wait_gone(w.machines(), "web").await;
        assert_eq!(w.get(BYO_HOST, "box").await, host);
    }

    let handovers = json!({"data": {other.namespace(): w.namespace()}});
    w.within(PLUGIN_NAMESPACE)
        .create(CONFIG_MAP, "capwasm-handovers", handovers)
        .await;
    add_web(&w, &other, whole).await;
    let successor = other
        .wait(BYO_MACHINE, "web", |machine| machine.holds(HOST_READY))
        .await;
    w.wait_reason(BYO_MACHINE, "web", "NotOwner").await;
    w.delete(BYO_MACHINE, "web").await;
    w.wait_gone(BYO_MACHINE, "web").await;
    let host = w.get(BYO_HOST, "box").await;
    assert!(host.text("/status/machineRef/uid") == successor.uid() && !is_released(&host));
    assert_eq!(agent.computer(), running);

    other.delete(w.machines(), "web").await;
    w.wait_free("box").await;
    assert!(agent.computer().is_clean(), "{:?}", agent.computer());
}

#[tokio::test]
async fn a_namespace_that_is_deleted_at_once_stays_until_its_hosts_are_reset() {
    let w = World::empty(Flavour::DEFAULT.on_real_server()).await;
    let deleted = w.add_namespace("deleted").await;
    let agent = w.agent("box").await.within("deleted").skip_installation();
    let agent = agent.start().await;
    deleted.create(BYO_CLUSTER, MAIN, byo_cluster(6443)).await;
    w.capi.add_cluster(&deleted, MAIN, BYO_CLUSTER).await;
    add_web(&w, &deleted, json!({"spec": {}})).await;
    deleted
        .wait(BYO_MACHINE, "web", |machine| machine.holds(HOST_READY))
        .await;

    let offline = agent.go_offline().await;
    for secret in deleted.names(SECRET).await {
        deleted.delete(SECRET, &secret).await;
    }
    w.delete(NAMESPACE, "deleted").await;
    deleted.wait_gone(BYO_MACHINE, "web").await;
    w.wait(NAMESPACE, "deleted", |namespace| {
        namespace
            .message("NamespaceDeletionContentFailure")
            .contains("until its agent has reset")
    })
    .await;
    assert!(is_released(&deleted.get(BYO_HOST, "box").await));

    drop(offline);
    w.wait_gone(NAMESPACE, "deleted").await;
    assert!(agent.computer().is_clean(), "{:?}", agent.computer());
}

/// Creates the machine `web` in another namespace than the world's.
async fn add_web(w: &World, api: &Api, machine: Value) {
    api.create(BYO_MACHINE, "web", machine).await;
    let version = json!({"spec": {"version": VERSION}});
    w.capi
        .add_machine_with(api, MAIN, "web", BYO_MACHINE, version)
        .await;
}
