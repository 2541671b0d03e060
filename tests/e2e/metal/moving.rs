//! `clusterctl move` to another management cluster.

use capwasm_testbed::{
    eventually,
    manual::{self, Shell},
    standin::capi::BLOCK_MOVE,
};

use super::world::*;

scenarios!(a_move_stops_while_a_server_is_accepted_and_the_manuals_steps_wipe_no_machine);

/// Both metal managers run throughout, and fail the test if either wipes or powers off a machine.
async fn a_move_stops_while_a_server_is_accepted_and_the_manuals_steps_wipe_no_machine(
    flavour: Flavour,
) {
    let source = World::start(flavour.on_real_server()).await;
    let target = source.second_management_cluster().await;
    source.manager.start_controllers();
    target.manager.start_controllers();
    let before = source.add_running("web", "bound").await;
    source.add_servers(&["free"]).await;
    source.manager.register("unaccepted", json!({})).await;
    let audits = [source.bed.audit(), target.bed.audit()];
    let on_arrival = async |_: &Object| target.manager.catch_up().await;

    source.host.run_pass(SERVER, "free").await;
    let unprepared = source.capi.start_move().await;
    let blockers = unprepared.blockers().await;
    let names = Vec::from_iter(blockers.iter().map(Object::name));
    assert_eq!(names, ["bound", "free"]);
    let advice = blockers[0].annotation(BLOCK_MOVE).unwrap();
    assert_mentions(advice, &["spec.accepted"]);

    // A move through a directory ignores that, and is stopped by the target.
    wait_for_policy(&target).await;
    let refusal = unprepared.copy_to(&target, on_arrival).await.unwrap_err();
    assert_mentions(&refusal.message, &["spec.accepted false"]);
    assert_eq!(target.names(SERVER).await, ["unaccepted"]);
    source.capi.set_paused(MAIN, false).await;

    let shell = Shell::on(&source.bed)
        .set("SOURCE", source.bed.admin_kubeconfig())
        .set("TARGET", target.bed.admin_kubeconfig());
    let steps = manual::blocks("operating/providers/metal.md", "## Moving a cluster", "sh");
    let [unaccept, _clusterctl, accept] = &steps[..] else {
        panic!("the page has other steps than this test");
    };
    shell.run(unaccept).await;
    let prepared = source.capi.start_move().await;
    prepared.complete(&target, on_arrival).await.unwrap();
    shell.run(accept).await;

    let after = target.wait_running("web").await;
    assert_ne!(after.uid(), before.uid());
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["status"]["addresses"], before["status"]["addresses"]);
    target.manager.catch_up().await;
    assert!(!target.get(SERVER, "unaccepted").await.is("/spec/accepted"));
    for audit in audits {
        for verb in ["create", "delete"] {
            assert_eq!(audit.count(verb, BINDING), 0, "{verb}");
        }
    }

    // The source allocates none of the Servers that it still has, and wipes none when their
    // bindings are deleted.
    assert_eq!(source.list(METAL_MACHINE).await, []);
    target.add_machine("db", from_class("any")).await;
    assert_eq!(server_of(&target.wait_running("db").await), "free");
    source.add_cluster("late").await;
    source
        .add_machine_to("late", "latecomer", from_class("any"))
        .await;
    source
        .wait_reason(METAL_MACHINE, "latecomer", "WaitingForServer")
        .await;
    source.delete(BINDING, "bound").await;
    source
        .wait(SERVER, "bound", |server| !server.is("/status/inUse"))
        .await;
    source.manager.catch_up().await;
    assert_eq!(source.manager.wipes().await, ["bound", "free"]);
    assert_eq!(target.manager.wipes().await, ["free"]);

    target.delete(target.machines(), "web").await;
    target
        .wait(SERVER, "bound", |server| server.is("/status/isClean"))
        .await;
}

/// Waits until the admission policy is in force. It tries to create a copy of a Server that has
/// only the metal manager's finalizer, and not the plugin's annotation.
async fn wait_for_policy(w: &World) {
    let copy = json!({
        "apiVersion": SERVER.api_version, "kind": SERVER.kind,
        "metadata": {"name": "copy", "finalizers": [SERVER_FINALIZER]},
        "spec": {"accepted": true},
    });
    let arguments = ["create", "--dry-run=server", "-f", "-"];
    eventually("a copied Server to be refused", async || {
        match w.bed.try_kubectl(&arguments, &copy.to_string()).await {
            Err(error) if format!("{error:#}").contains("capwasm-metal-copied-server") => Ok(()),
            other => Err(format!("{other:?}")),
        }
    })
    .await;
}
