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
    let options = Options {
        users_may_expunge: false,
        ..Options::default()
    };
    let w = World::empty_with(options);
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
