//! Tests of what a deleted machine takes with it, and of when its finalizer is removed.

use super::world::*;

scenarios!(
    only_the_machines_own_disk_goes_with_it,
    a_vm_that_may_not_be_expunged_is_destroyed,
    a_search_that_fails_keeps_the_finalizer,
);

async fn assert_held(w: &World, name: &str) {
    w.host.run_pass(CS_MACHINE, name).await;
    let machine = w.get(CS_MACHINE, name).await;
    assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
}

async fn only_the_machines_own_disk_goes_with_it(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("disk", with_disk(json!({"name": FIXED_DISK})))
        .await;
    for name in ["bare", "raced"] {
        w.add_machine(name, json!({})).await;
    }
    for name in ["disk", "bare", "raced"] {
        w.wait_ready(name).await;
    }
    // Of the same offering, and one of them named as if it were left by another VM.
    let volumes = [("disk", "pvc-1"), ("disk", "DATA-1"), ("bare", "pvc-2")];
    for (vm, name) in volumes {
        w.sim
            .edit(|cloud| cloud.attach_volume(vm, name, FIXED_DISK));
    }

    let search = w.sim.inject(Calls::to("listVolumes"), Effect::Fail(530));
    let job = w.sim.inject(Calls::to(DESTROY), Effect::FailJob(534));
    w.delete(w.machines(), "disk").await;
    for (fault, word) in [(search, "listVolumes"), (job, "534")] {
        fault.wait_hits(1).await;
        w.wait_event_with(CS_MACHINE, "disk", &[word]).await;
        assert_held(&w, "disk").await;
        assert!(w.sim.cloud().vm("disk").is_some());
    }
    w.wait_removed("disk").await;

    let _lost = w.sim.inject(Calls::to(DESTROY).once(), Effect::LoseReply);
    w.remove_machine("bare").await;

    let slow = w.sim.inject(Calls::to(DESTROY), Effect::HoldRequest);
    w.delete(w.machines(), "raced").await;
    slow.wait_hits(1).await;
    w.sim.edit(|cloud| cloud.remove_vm("raced"));
    drop(slow);
    w.wait_removed("raced").await;

    let cloud = w.wait_cloud("no VMs", |cloud| cloud.vms.is_empty()).await;
    let left = Vec::from_iter(cloud.volumes.iter().map(|volume| &volume.name));
    assert_eq!(left, volumes.map(|(_, name)| name));
}

async fn a_vm_that_may_not_be_expunged_is_destroyed(flavour: Flavour) {
    let options = Options {
        users_may_expunge: false,
        ..Options::default()
    };
    let w = World::empty_with(flavour, options, plugin()).await;
    let cases = [
        ("user", Role::User, vec!["false"]),
        // Only the job finds out that the role lacks the command.
        ("limited", Role::DomainAdmin, vec!["true", "false"]),
        ("boss", Role::DomainAdmin, vec!["true"]),
    ];
    let mut domains = Vec::new();
    for (name, role, _) in &cases {
        w.sim.edit(|cloud| {
            cloud.add_account("ROOT", name, *role);
            cloud.add_user(name, name);
        });
        write_secret(&w, name, w.sim.secret_of(name)).await;
        let secret = json!({"acsEndpoint": {"name": name}});
        domains.push(merged(w.shared_domain(name, 0), secret));
        w.add_machine_to(MAIN, name, json!({}), placed_in(name))
            .await;
    }
    w.sim
        .edit(|cloud| cloud.deny("limited", "expungeVirtualMachine"));
    w.add_cluster(MAIN, domains).await;

    for (name, _, attempts) in cases {
        w.wait_ready(name).await;
        let earlier = w.sim.calls_to(DESTROY).len();
        w.remove_machine(name).await;
        let calls = w.sim.calls_to(DESTROY);
        let calls = calls[earlier..].iter();
        let expunge = Vec::from_iter(calls.map(|call| call.param("expunge").unwrap_or("false")));
        assert_eq!(expunge, attempts, "{name}");
    }
    assert_eq!(w.vm_names(), ["limited", "user"]);
    for name in ["limited", "user"] {
        assert_eq!(w.vm(name).state, VmState::Destroyed);
    }
}

async fn a_search_that_fails_keeps_the_finalizer(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("unmade", json!({"offering": {"name": "Huge"}}))
        .await;
    w.wait_shown(CS_MACHINE, "unmade", &["Huge"]).await;

    let failure = w.sim.inject(Calls::to(LIST_VMS), Effect::Fail(530));
    w.delete(w.machines(), "unmade").await;
    let lost = "Warning/Deleting: Deleting CloudStack Machine unmade instanceID not found";
    w.wait_machine_event("unmade", lost).await;
    let advises = |machine: &Object| machine.text("/status/reason").contains("finalizer");
    let machine = w.wait(CS_MACHINE, "unmade", advises).await;
    assert_eq!(machine.text("/status/status"), "Failure");
    assert_mentions(machine.text("/status/reason"), &["530"]);
    assert_held(&w, "unmade").await;
    drop(failure);
    w.wait_removed("unmade").await;
}
