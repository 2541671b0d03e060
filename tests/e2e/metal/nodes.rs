//! A machine's addresses, conditions and Node, with reachable and unreachable workload clusters.

use super::world::*;

scenarios!(
    a_machine_is_provisioned_without_a_node_and_woken_by_it,
    addresses_and_conditions_follow_the_binding,
    a_workload_cluster_that_refuses_connections_holds_up_no_other,
    a_workload_cluster_that_hangs_holds_up_no_other,
);

/// Waits until `ProviderSet` is false for a cause with these words, on a machine
/// that stays provisioned.
async fn wait_provider_unset(w: &World, name: &str, words: &[&str]) -> Object {
    let machine = w
        .wait(METAL_MACHINE, name, |machine| {
            let cause = machine.message("ProviderSet");
            machine.condition("ProviderSet")["status"] == "False"
                && words.iter().all(|word| cause.contains(word))
        })
        .await;
    assert_eq!(machine.reason("ProviderSet"), "ProviderUpdateFailed");
    assert_eq!(machine.condition("ProviderSet")["severity"], "Warning");
    assert!(machine.is("/status/ready"), "{machine:?}");
    machine
}

async fn a_machine_is_provisioned_without_a_node_and_woken_by_it(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let kubeconfig = w.capi.pace().hold(capi::Step::Kubeconfig);
    let join = w.manager.pace().hold(metal::Step::Join);
    w.add_cluster(MAIN).await;
    w.add_servers(&["s1"]).await;
    w.add_machine("web", from_class("any")).await;
    w.wait(METAL_MACHINE, "web", |machine| {
        machine.holds("TalosInstalled")
    })
    .await;
    wait_provider_unset(&w, "web", &["kubeconfig"]).await;
    drop(kubeconfig);
    wait_provider_unset(&w, "web", &["no Node", "s1"]).await;
    w.wait(w.machines(), "web", |owner| {
        owner.text("/spec/providerID") == "sidero://s1"
    })
    .await;
    w.assert_waits_without_timer("web", "WaitingForNode").await;

    let audit = w.bed.workload().await.audit();
    drop(join);
    w.wait_running("web").await;
    w.host.run_pass(METAL_MACHINE, "web").await;
    assert_eq!(audit.writes().len(), 1, "{:#?}", audit.writes());
}

async fn addresses_and_conditions_follow_the_binding(flavour: Flavour) {
    let w = World::start(flavour).await;
    let install = w.manager.pace().hold(metal::Step::Install);
    w.manager.set_boot_outcome(
        "s1",
        BootOutcome::Fails {
            condition: "TalosInstalled",
            reason: "TalosInstallationFailed",
        },
    );
    w.add_servers(&["s1"]).await;
    w.create(METAL_MACHINE, "web", json!({"spec": from_class("any")}))
        .await;
    let foreign = json!({"type": "Inspected", "status": "True", "reason": "Fine", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let stale = json!([{"type": "ExternalIP", "address": "192.0.2.1"}]);
    w.patch_status(
        METAL_MACHINE,
        "web",
        json!({"conditions": [foreign], "addresses": stale}),
    )
    .await;
    w.capi
        .add_machine(&w, MAIN, "web", METAL_MACHINE, json!({}))
        .await;

    let machine = w
        .wait(METAL_MACHINE, "web", |m| {
            m.reason("TalosInstalled") == "TalosInstallationInProgress"
        })
        .await;
    assert_eq!(machine.condition("TalosInstalled")["severity"], "Info");
    let binding = w.get(BINDING, "s1").await;
    let expected = json!([
        {"type": "InternalIP", "address": binding["spec"]["addresses"][0]},
        {"type": "InternalIP", "address": binding["spec"]["addresses"][1]},
        {"type": "Hostname", "address": "talos-s1"},
    ]);
    assert_eq!(machine["status"]["addresses"], expected);

    drop(install);
    let machine = w
        .wait(METAL_MACHINE, "web", |m| {
            m.reason("TalosInstalled") == "TalosInstallationFailed"
        })
        .await;
    assert_eq!(machine.condition("TalosInstalled")["severity"], "Error");
    assert_eq!(machine.message("TalosInstalled"), "reported by Talos");
    assert_eq!(machine.condition("Inspected"), &foreign);

    w.patch(
        BINDING,
        "s1",
        json!({"spec": {"addresses": ["10.3.0.1"], "hostname": null}}),
    )
    .await;
    let expected = json!([{"type": "InternalIP", "address": "10.3.0.1"}]);
    w.wait(METAL_MACHINE, "web", |machine| {
        machine["status"]["addresses"] == expected
    })
    .await;
}

/// Starts with the Cluster [`MAIN`], whose workload cluster is reached through the returned proxy.
async fn behind_a_proxy(flavour: Flavour) -> (World, Proxy) {
    let w = World::empty(flavour).await;
    let proxy = w.bed.workload().await.proxy();
    w.capi.set_kubeconfig(MAIN, &proxy.kubeconfig()).await;
    w.add_cluster(MAIN).await;
    w.add_servers(&["s1", "s2"]).await;
    (w, proxy)
}

/// Checks that the machine of the unreachable Cluster [`MAIN`] reports the outage, and that
/// another cluster's machine starts running.
async fn only_the_unreachable_cluster_waits(w: &World) {
    w.add_machine("cut-off", on_server("s1")).await;
    w.add_cluster("healthy").await;
    w.add_machine_to("healthy", "fine", on_server("s2")).await;
    w.wait_running("fine").await;
    w.workload().await.wait(NODE, "talos-s1", |_| true).await;
    let machine = wait_provider_unset(w, "cut-off", &[MAIN]).await;
    assert!(
        !machine.message("ProviderSet").contains(SERVER_UUID),
        "read as a missing Node: {machine:?}"
    );
}

async fn a_workload_cluster_that_refuses_connections_holds_up_no_other(flavour: Flavour) {
    let (w, proxy) = behind_a_proxy(flavour).await;
    proxy.refuse().await;
    only_the_unreachable_cluster_waits(&w).await;

    proxy.reopen().await;
    w.wait_running("cut-off").await;
}

async fn a_workload_cluster_that_hangs_holds_up_no_other(flavour: Flavour) {
    let (w, proxy) = behind_a_proxy(flavour).await;
    let hang = proxy.inject(Calls::all(), Effect::Hang);
    only_the_unreachable_cluster_waits(&w).await;
    assert!(hang.hits() > 0);

    drop(hang);
    w.wait_running("cut-off").await;
}
