//! Tests of resources that someone else created under the same name, and of those without marks.

use std::time::Duration;

use super::copying::*;

scenarios!(a_resource_of_the_same_name_made_by_hand_is_never_touched);

async fn a_resource_of_the_same_name_made_by_hand_is_never_touched(flavour: Flavour) {
    let w = World::empty(flavour).await;
    // An ordinary user can write the mark, and read it back.
    w.sim.edit(|cloud| {
        cloud.add_tenant("ROOT", "alice");
        for name in ["db", "web", "freed"] {
            cloud.add_vm("alice", SHARED_NETWORKS[0], name);
        }
        cloud.add_group("alice", GROUP, "host anti-affinity");
    });
    write_secret(&w, CREDENTIALS, w.sim.secret_of("alice")).await;
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]).await;
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    for name in ["web", "freed"] {
        w.add_machine(name, grouped.clone()).await;
    }
    let blank = json!({"spec": {"bootstrap": {"dataSecretName": "absent"}}});
    w.add_machine_to(MAIN, "db", json!({}), blank).await;
    w.wait_shown(CS_MACHINE, "db", &["absent"]).await;
    for name in ["web", "freed"] {
        w.wait_shown(CS_MACHINE, name, &["NotOwner:", &w.vm(name).id])
            .await;
        assert_eq!(instance_id(&w.get(CS_MACHINE, name).await), "");
    }
    assert_eq!(w.sim.changes(), []);

    w.sim.edit(|cloud| cloud.remove_vm("freed"));
    w.wait_ready("freed").await;
    w.remove_cluster(MAIN).await;
    w.wait_event_with(CS_MACHINE, "db", &["NotOwner:"]).await;
    let changes = Vec::from_iter(w.sim.changes().into_iter().map(|call| call.command));
    assert_eq!(changes, [DEPLOY, DESTROY]);
    assert_eq!(w.vm_names(), ["db", "web"]);
}

#[tokio::test]
async fn a_resource_that_appears_under_the_name_of_an_unanswered_call_is_not_adopted() {
    let w = World::start(Flavour::DEFAULT).await;
    let commands = [DEPLOY, "createNetwork", "createAffinityGroup"];
    let faults = commands.map(|command| w.sim.inject(Calls::to(command), Effect::Fail(530)));
    w.add_machine("web", json!({})).await;
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    w.add_machine("grouped", grouped).await;
    w.add_cluster(
        "other",
        [w.domain_on(FD1, json!({"offering": ROUTED_OFFERING}))],
    )
    .await;
    for fault in &faults {
        fault.wait_hits(1).await;
    }
    w.sim.edit(|cloud| {
        cloud.add_vm(ADMIN, SHARED_NETWORKS[0], "web");
        cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ROUTED_OFFERING);
        cloud.add_group(ADMIN, GROUP, "host anti-affinity");
    });
    let before = w.sim.cloud().holdings();
    wait_not_owner(&w, "web").await;
    w.wait(AFFINITY_GROUP, GROUP, is_ready).await;
    w.wait_provisioned("other").await;

    tokio::join!(w.remove_cluster(MAIN), w.remove_cluster("other"));
    let after = w.sim.cloud().holdings();
    assert_eq!(
        (after.vms, after.networks, after.groups, after.tags),
        (before.vms, before.networks, before.groups, before.tags)
    );
}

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
