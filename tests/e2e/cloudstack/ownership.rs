//! Tests of resources without marks, from an earlier release or the original provider.

use std::time::Duration;

use super::copying::*;

#[tokio::test]
async fn what_a_release_without_marks_made_is_kept_and_can_be_deleted() {
    // An unanswered call is held back for twelve periods, and none must be repeated here.
    let plugin = plugin_polling("400ms");
    let mut w = World::empty_with(Flavour::DEFAULT, Options::default(), plugin).await;
    let before = w.sim.cloud().holdings();
    w.add_full_cluster(&w).await;
    let commands = [DEPLOY, "createAffinityGroup"];
    let replies = commands.map(|command| w.sim.inject(Calls::to(command), Effect::HoldReply));
    for name in ["kept", "dropped", "stranger"] {
        w.add_machine(name, json!({})).await;
    }
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": "row"}});
    w.add_machine("grouped", grouped).await;
    replies[0].wait_hits(3).await;
    replies[1].wait_hits(1).await;
    w.host.kill();
    drop(replies);
    w.remove_marks().await;
    // This one is too young to be what the call made.
    w.sim.edit(|cloud| {
        let stranger = cloud.vms.iter_mut().find(|vm| vm.name == "stranger");
        stranger.unwrap().created += Duration::from_secs(60 * 60);
    });
    w.delete(w.machines(), "dropped").await;
    w.wait(CS_MACHINE, "dropped", Object::is_terminating).await;
    let changes = w.sim.changes().len();

    w.host.restart();
    assert_eq!(instance_id(&w.wait_ready("kept").await), w.vm("kept").id);
    w.wait_ready("grouped").await;
    w.wait_removed("dropped").await;
    wait_not_owner(&w, "stranger").await;
    w.remove_machine("stranger").await;
    w.host.run_pass(CS_MACHINE, CONTROL).await;
    assert!(w.get(CS_MACHINE, CONTROL).await.holds("Ready"));
    assert_eq!(w.vm_names(), [CONTROL, "grouped", "kept", "stranger"]);
    let later = w.sim.changes().split_off(changes);
    assert_eq!(
        sorted(later.iter().map(|call| &call.command)),
        [DEPLOY, DESTROY]
    );

    w.sim.edit(|cloud| cloud.remove_vm("stranger"));
    w.assert_leaves_nothing(MAIN, &before).await;
}

#[tokio::test]
async fn a_machine_of_the_original_provider_is_kept_as_it_is_and_can_be_deleted() {
    let w = World::start(Flavour::DEFAULT).await;
    let before = w.sim.cloud().holdings();
    let other = CloudStack::start(Options::default()).await.unwrap();
    let mut specs = Vec::new();
    for name in ["web", "unseen"] {
        let id = w
            .sim
            .edit(|cloud| cloud.add_vm(ADMIN, SHARED_NETWORKS[0], name));
        let provider_id = format!("cloudstack:///{id}");
        specs.push(json!({"instanceID": id, "providerID": provider_id, "failureDomainName": FD1}));
    }
    w.add_machine("web", specs[0].clone()).await;
    w.wait_ready("web").await;
    assert_eq!(w.sim.changes(), []);

    // This one is deleted before any pass has seen its VM, so it records no backend.
    write_secret(&w, CREDENTIALS, other.secret()).await;
    w.wait_reason(CS_CLUSTER, MAIN, "WrongBackend").await;
    w.add_machine("unseen", specs[1].clone()).await;
    w.wait_reason(CS_MACHINE, "unseen", "WrongBackend").await;
    w.delete(w.machines(), "unseen").await;
    w.wait(CS_MACHINE, "unseen", Object::is_terminating).await;
    w.host.run_pass(CS_MACHINE, "unseen").await;
    write_secret(&w, CREDENTIALS, w.sim.secret()).await;
    w.assert_leaves_nothing(MAIN, &before).await;
}

/// Leaves the objects as a takeover finds them, with another account's keys in the Secret.
async fn take_over_with_wrong_keys(w: &mut World) {
    w.host.kill();
    w.remove_marks().await;
    let earlier_record = "cloudstack.capwasm.cluster.x-k8s.io/vm-owner";
    for machine in w.list(CS_MACHINE).await {
        w.annotate(CS_MACHINE, machine.name(), earlier_record, None)
            .await;
    }
    write_secret(w, CREDENTIALS, w.sim.secret_of("stranger")).await;
    w.host.restart();
}

#[tokio::test]
async fn after_a_takeover_nothing_is_gone_for_keys_that_have_seen_nothing() {
    let mut w = World::empty(Flavour::DEFAULT).await;
    w.sim.edit(|cloud| cloud.add_tenant("ROOT", "stranger"));
    let before = w.sim.cloud().holdings();
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]).await;
    w.provision("idle", [w.isolated_domain(FD1)]).await;
    for name in ["kept", "dropped", "vanished"] {
        w.add_machine(name, json!({})).await;
    }
    for name in ["kept", "dropped", "vanished"] {
        w.wait_ready(name).await;
    }
    let changes = w.sim.changes().len();

    take_over_with_wrong_keys(&mut w).await;
    w.sim.edit(|cloud| cloud.remove_vm("vanished"));
    w.wait_reason(CS_CLUSTER, MAIN, "WrongBackend").await;
    w.delete(w.machines(), "dropped").await;
    w.delete(w.clusters(), "idle").await;
    w.add_machine("new", json!({})).await;
    for (kind, name) in [
        (CS_MACHINE, "dropped"),
        (CS_MACHINE, "new"),
        (ISOLATED_NETWORK, "idle-nodes"),
    ] {
        w.wait_reason(kind, name, "WrongBackend").await;
    }
    w.host.run_pass(CS_MACHINE, "kept").await;
    assert!(w.get(CS_MACHINE, "kept").await.holds("Ready"));
    assert_eq!(w.sim.changes()[changes..], []);

    // The VMs that the right keys see are the evidence that the other one is gone.
    write_secret(&w, CREDENTIALS, w.sim.secret()).await;
    w.wait(CS_MACHINE, "kept", |it| it.annotation(BACKEND).is_some())
        .await;
    w.wait_reason(CS_MACHINE, "vanished", "InstanceGone").await;
    w.wait_ready("new").await;
    w.wait_gone(w.clusters(), "idle").await;
    w.assert_leaves_nothing(MAIN, &before).await;
}
