//! Copies of a machine, its restore, and its handover to another namespace.

use capwasm_testbed::PLUGIN_NAMESPACE;
use futures::future::join_all;

use super::world::*;

/// Returns the machine as a backup has it, without its status and its owner.
fn manifest(machine: &Object) -> Value {
    json!({"metadata": {"annotations": machine["metadata"]["annotations"]}, "spec": machine["spec"]})
}

/// Makes the MetalMachine `web` in a new namespace, with a Machine and a Cluster.
async fn add_elsewhere(w: &World, namespace: &str, manifest: Value) -> Api {
    let api = w.add_namespace(namespace).await;
    let endpoint = json!({"spec": {"controlPlaneEndpoint": {"host": "10.0.0.1", "port": 6443}}});
    api.create(METAL_CLUSTER, MAIN, endpoint).await;
    w.capi.add_cluster(&api, MAIN, METAL_CLUSTER).await;
    add_web(w, &api, manifest).await;
    api
}

async fn add_web(w: &World, api: &Api, manifest: Value) {
    api.create(METAL_MACHINE, "web", manifest).await;
    w.capi
        .add_machine(api, MAIN, "web", METAL_MACHINE, json!({}))
        .await;
    api.wait(METAL_MACHINE, "web", |web| web.owner("Machine").is_some())
        .await;
}

#[tokio::test]
async fn copies_in_other_namespaces_touch_nothing_and_learn_no_owner() {
    let w = World::start(Flavour::DEFAULT).await;
    let original = w.add_running("web", "s1").await;
    let binding = w.get(BINDING, "s1").await;
    let audit = w.bed.audit();

    let mut without_id = manifest(&original);
    without_id["spec"] = on_server("s1");
    let copies = [
        ("whole", manifest(&original), "NotOwner"),
        ("without-id", without_id, "NotOwner"),
        ("spec", json!({"spec": original["spec"]}), "ServerTaken"),
        ("source", json!({"spec": on_server("s1")}), "ServerTaken"),
    ];
    join_all(copies.map(async |(namespace, copy, reason)| {
        let api = add_elsewhere(&w, &format!("copy-{namespace}"), copy).await;
        let copy = api.wait_reason(METAL_MACHINE, "web", reason).await;
        // The message names the owner only to a copy that has the mark, which names it anyway.
        let is_named = copy
            .message("Ready")
            .contains(&format!("{}/web", w.namespace()));
        assert_eq!(is_named, reason == "NotOwner", "{copy:?}");

        let status = json!({"ready": true, "addresses": original["status"]["addresses"]});
        api.patch_status(METAL_MACHINE, "web", status).await;
        api.delete(w.machines(), "web").await;
        api.wait_gone(METAL_MACHINE, "web").await;
    }))
    .await;

    for verb in ["create", "delete"] {
        assert_eq!(audit.count(verb, BINDING), 0, "{verb}");
    }
    let survivor = w.get(BINDING, "s1").await;
    assert_eq!(
        (survivor.uid(), &survivor["spec"]),
        (binding.uid(), &binding["spec"])
    );
    w.wait_running("web").await;
}

#[tokio::test]
async fn a_server_is_kept_through_a_restore_and_a_handover_and_released_with_its_namespace() {
    let mut w = World::start(Flavour::DEFAULT).await;
    let original = w.add_running("web", "s1").await;
    let binding = w.get(BINDING, "s1").await;

    w.host.kill();
    w.capi.force_remove(w.machines(), "web").await;
    w.try_destroy(&original).await.unwrap();
    w.wait_gone(SECRET, "web-bootstrap").await;
    add_web(&w, &w, manifest(&original)).await;
    w.host.restart();
    let restored = w.wait_running("web").await;
    assert_ne!(restored.uid(), original.uid());

    let recipient = add_elsewhere(&w, "metal-recipient", manifest(&restored)).await;
    recipient
        .wait_reason(METAL_MACHINE, "web", "NotOwner")
        .await;
    let handovers = json!({"data": {recipient.namespace(): w.namespace()}});
    w.within(PLUGIN_NAMESPACE)
        .create(CONFIG_MAP, "capwasm-handovers", handovers)
        .await;
    recipient
        .wait(METAL_MACHINE, "web", |machine| machine.holds("Ready"))
        .await;
    w.wait_reason(METAL_MACHINE, "web", "NotOwner").await;
    w.delete(w.machines(), "web").await;
    w.wait_gone(METAL_MACHINE, "web").await;
    let handed_over = w.get(BINDING, "s1").await;
    assert_eq!(handed_over.uid(), binding.uid());
    assert_eq!(
        handed_over.text("/spec/metalMachineRef/namespace"),
        recipient.namespace()
    );
    assert_eq!(w.manager.wipes().await, ["s1"]);

    w.delete(NAMESPACE, recipient.namespace()).await;
    w.wait_gone(NAMESPACE, recipient.namespace()).await;
    w.wait(SERVER, "s1", |server| server.is("/status/isClean"))
        .await;
    assert_eq!(w.list(BINDING).await, []);
}
