//! Tests of what a deleted machine takes with it.

use crate::world::*;

fn assert_held(w: &World, name: &str) {
    w.run_pass(CS_MACHINE, name);
    let machine = w.get(CS_MACHINE, name);
    assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
}

#[test]
fn only_the_machines_own_disk_goes_with_it() {
    let w = World::start();
    w.add_machine("disk", with_disk(json!({"name": FIXED_DISK})));
    for name in ["bare", "raced"] {
        w.add_machine(name, json!({}));
    }
    for name in ["disk", "bare", "raced"] {
        w.wait_ready(name);
    }
    // Of the same offering, and one of them named as if it were left by another VM.
    let volumes = [("disk", "pvc-1"), ("disk", "DATA-1"), ("bare", "pvc-2")];
    for (vm, name) in volumes {
        w.sim
            .edit(|cloud| cloud.attach_volume(vm, name, FIXED_DISK));
    }

    let search = w.sim.inject(Calls::to("listVolumes"), Effect::Fail(530));
    let job = w.sim.inject(Calls::to(DESTROY), Effect::FailJob(534));
    w.delete(MACHINE, "disk");
    for (fault, word) in [(search, "listVolumes"), (job, "534")] {
        w.wait_hits(&fault, 1);
        w.wait_reported(CS_MACHINE, "disk", &[word]);
        assert_held(&w, "disk");
        assert!(w.sim.cloud().vm("disk").is_some());
    }
    w.wait_removed("disk");

    let _lost = w.sim.inject(Calls::to(DESTROY).once(), Effect::LoseReply);
    w.remove_machine("bare");

    let sim = w.sim.clone();
    w.before_request(DESTROY, move || sim.edit(|cloud| cloud.remove_vm("raced")));
    w.remove_machine("raced");

    let cloud = w.wait_cloud("no VMs", |cloud| cloud.vms.is_empty());
    let left = Vec::from_iter(cloud.volumes.iter().map(|volume| &volume.name));
    assert_eq!(left, volumes.map(|(_, name)| name));
}

#[test]
fn a_vm_that_may_not_be_expunged_is_destroyed() {
    let w = World::empty();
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
        w.write_secret(name, w.sim.secret_of(name));
        let secret = json!({"acsEndpoint": {"name": name}});
        domains.push(merged(w.shared_domain(name, 0), secret));
        w.add_machine_to(MAIN, name, json!({}), placed_in(name));
    }
    w.sim
        .edit(|cloud| cloud.deny("limited", "expungeVirtualMachine"));
    w.add_cluster(MAIN, domains);

    for (name, _, attempts) in cases {
        w.wait_ready(name);
        let earlier = w.sim.calls_to(DESTROY).len();
        w.remove_machine(name);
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

/// Makes the destruction of a machine with a data disk fail once the disk is detached.
fn fail_to_destroy(w: &World) -> capwasm_sim::Fault {
    w.add_machine("web", with_disk(json!({"name": FIXED_DISK})));
    w.wait_ready("web");
    let failure = w.sim.inject(Calls::to(DESTROY), Effect::FailJob(530));
    w.delete(MACHINE, "web");
    w.wait_hits(&failure, 1);
    assert_eq!(w.sim.cloud().volume("DATA-1").unwrap().vm, None);
    failure
}

#[test]
fn a_data_disk_that_a_failed_destruction_has_detached_is_deleted() {
    let w = World::start();
    let before = w.sim.cloud().holdings();
    fail_to_destroy(&w).lift();
    w.wait_removed("web");
    assert_eq!(w.sim.cloud().holdings(), before);
}

#[test]
fn a_detached_data_disk_that_someone_has_taken_into_use_stays() {
    let w = World::start();
    let failure = fail_to_destroy(&w);
    w.sim.edit(|cloud| {
        let rescuer = cloud.add_vm(ADMIN, SHARED_NETWORKS[0], "rescuer");
        cloud.volumes[1].vm = Some(rescuer);
    });
    failure.lift();
    w.wait_removed("web");
    assert!(w.sim.cloud().volume("DATA-1").is_some());
}

#[test]
fn a_vm_that_someone_else_destroyed_is_expunged_if_the_user_may() {
    for (user, users_may_expunge, is_expunged) in [
        (ADMIN, false, true),
        (ALICE, true, true),
        (ALICE, false, false),
    ] {
        let w = World::of_user();
        w.sim
            .configure(|options| options.users_may_expunge = users_may_expunge);
        w.write_secret(CREDENTIALS, w.sim.secret_of(user));
        w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]);
        w.add_machine("web", json!({}));
        w.wait_ready("web");
        w.sim
            .edit(|cloud| cloud.set_vm_state("web", VmState::Destroyed));
        w.remove_machine("web");
        assert_eq!(w.vm_names().is_empty(), is_expunged, "{user}");
    }
}
