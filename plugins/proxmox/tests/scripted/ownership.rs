//! Tests of which VM a machine adopts and destroys.

use capwasm_sdk::secs;

use crate::world::*;

pub const DESTROY: &str = "DELETE /nodes/pve1/qemu/100?purge=1";
pub const CLONE: &str = "POST /nodes/pve1/qemu/9000/clone";
const OTHER_UUID: &str = "uuid=22222222-2222-4222-8222-222222222222";

pub fn world(machine: &Value, proxmox: Proxmox) -> World {
    let mut world = World::new(proxmox);
    world.add_machine(
        WEB,
        merged(annotated(BACKEND, FINGERPRINT), machine.clone()),
    );
    world
}

/// Returns the status that the original provider leaves after a clone, before the provider ID.
pub fn cloned_by_the_original() -> Value {
    json!({"status": {"proxmoxNode": "pve1"}})
}

#[test]
fn a_mark_a_provider_id_or_a_record_of_the_clone_is_proof() {
    let upper_case = json!({"spec": {"providerID": format!("proxmox://{}", UUID.to_uppercase())}});
    let renamed = json!({"name": "renamed"});
    for (machine, vm) in [
        (json!({}), marked(100, OWN_MARK)),
        (ready(), merged(marked(100, OWN_MARK), renamed.clone())),
        (ready(), renamed),
        (merged(ready(), upper_case), json!({})),
        (ready(), marked(7, "team/template/0000000000000002")),
        (clone_record(json!({})), json!({})),
        (cloned_by_the_original(), json!({})),
    ] {
        let mut w = world(&machine, with_vm(vm.clone()));
        w.reconcile(WEB);
        let stored = w.get(MACHINE, WEB);
        let provider_id = stored["spec"]["providerID"].as_str().unwrap_or_default();
        assert_eq!(provider_id.to_lowercase(), PROVIDER_ID, "{machine} {vm}");
        assert_ne!(stored["status"]["vmStatus"], "notfound", "{machine} {vm}");

        let mut w = world(&machine, with_vm(vm.clone()));
        w.delete(WEB);
        assert_eq!(w.changes(), [DESTROY], "{machine} {vm}");
    }
}

#[track_caller]
pub fn assert_left_alone(mut w: World, words: &str) {
    let pass = w.reconcile(WEB);
    assert_eq!(pass.reason(), Some("NotOwner"), "{pass:?}");
    assert!(pass.message().contains(words), "{pass:?}");
    assert!(pass.requeue_after.is_some(), "{pass:?}");
    assert_eq!(w.delete(WEB).reason(), None);
    assert_eq!(w.changes(), [""; 0]);
}

#[test]
fn an_id_and_a_name_are_no_proof() {
    let foreign_mark = marked(100, "other/web/0000000000000002");
    let new_uuid = json!({"smbios1": OTHER_UUID});
    let seeded = json!({"ide0": "local:iso/user-data-100.iso,media=cdrom"});
    for (machine, vm, words) in [
        (json!({}), json!({}), "no mark"),
        (json!({}), foreign_mark.clone(), "another namespace"),
        (json!({}), json!({"lock": "clone"}), "no mark"),
        (json!({}), marked(7, OWN_MARK), "no mark"),
        (ready(), foreign_mark.clone(), "another namespace"),
        (ready(), new_uuid.clone(), "no mark"),
        (
            ready(),
            merged(marked(100, OWN_MARK), new_uuid),
            "another UUID",
        ),
        (clone_record(json!({})), foreign_mark, "another namespace"),
        (clone_record(json!({})), seeded, "no mark"),
        (clone_record(json!({})), json!({"template": 1}), "no mark"),
        (
            clone_record(json!({"server": "https://elsewhere"})),
            json!({}),
            "no mark",
        ),
    ] {
        assert_left_alone(world(&machine, with_vm(vm)), words);
    }
}

#[test]
fn a_record_of_a_clone_does_not_cover_a_vm_that_runs() {
    for machine in [clone_record(json!({})), cloned_by_the_original()] {
        let proxmox = Proxmox {
            is_running: true,
            ..with_vm(json!({}))
        };
        assert_left_alone(world(&machine, proxmox), "no mark");
    }
}

#[test]
fn a_copied_record_of_a_clone_serves_only_the_older_machine() {
    let with_other = |other: Value, day: u32| {
        let mut w = world(&clone_record(json!({})), with_vm(json!({})));
        w.add_machine("other/web", other);
        for (key, day) in [(WEB, 2), ("other/web", day)] {
            let made = json!({"creationTimestamp": format!("2025-01-0{day}T00:00:00Z")});
            w.host
                .management()
                .patch(MACHINE, key, json!({"metadata": made}));
        }
        w
    };
    assert_left_alone(with_other(clone_record(json!({})), 1), "no mark");
    assert_left_alone(with_other(ready(), 3), "no mark");
    let mut w = with_other(clone_record(json!({})), 3);
    w.delete(WEB);
    assert_eq!(w.changes(), [DESTROY]);
}

#[test]
fn a_machine_that_loses_its_id_to_a_vm_of_the_same_name_takes_another() {
    let failed = json!({"status": {"retryAfter": "2025-01-01T00:00:00Z"}});
    for machine in [
        clone_record(json!({"marked": true})),
        clone_record(json!({"refused": true})),
        merged(cloned_by_the_original(), failed),
    ] {
        let mut w = world(&machine, with_vm(json!({})));
        w.reconcile(WEB);
        assert_eq!(w.changes(), [CLONE], "{machine}");
        assert_eq!(w.get(MACHINE, WEB)["spec"]["virtualMachineID"], 200);

        let mut w = world(&machine, with_vm(json!({})));
        assert_eq!(w.delete(WEB).reason(), None);
        assert_eq!(w.changes(), [""; 0]);
    }
}

#[test]
fn a_clone_that_shows_its_mark_is_awaited_while_it_is_locked() {
    let vm = merged(marked(100, OWN_MARK), json!({"lock": "clone"}));
    let mut w = world(&clone_record(json!({"marked": true})), with_vm(vm));
    assert_eq!(w.reconcile(WEB).reason(), Some("Cloning"));
    assert_eq!(w.get(MACHINE, WEB)["spec"]["providerID"], Value::Null);
    assert_eq!(w.delete(WEB).reason(), Some("Deleting"));
    assert_eq!(w.changes(), [""; 0]);
}

#[test]
fn a_machine_that_is_restored_to_before_its_clone_finds_it_by_the_mark() {
    let unplaced = json!({"spec": {"virtualMachineID": null}});
    let mut w = world(&unplaced, with_vm(marked(100, OWN_MARK)));
    w.reconcile(WEB);
    w.reconcile(WEB);
    assert_eq!(w.get(MACHINE, WEB)["spec"]["providerID"], PROVIDER_ID);
    assert_eq!(w.changes(), [""; 0]);

    let mut w = world(&unplaced, with_vm(json!({})));
    w.reconcile(WEB);
    assert_eq!(w.changes(), [CLONE]);
}

#[test]
fn a_copy_that_has_no_cluster_can_be_deleted() {
    let mut w = World::new(with_vm(json!({})));
    w.add_machine("other/web", json!({}));
    assert_eq!(w.delete("other/web").reason(), None);
    assert_eq!(w.changes(), [""; 0]);
}

#[test]
fn a_machine_that_is_restored_to_before_its_clone_destroys_it_by_the_mark() {
    let with_id = |id: Value| json!({"spec": {"virtualMachineID": id}});
    let refused = clone_record(json!({"refused": true, "marked": true}));
    for machine in [with_id(Value::Null), merged(with_id(json!(101)), refused)] {
        let mut w = world(&machine, with_vm(marked(100, OWN_MARK)));
        w.delete(WEB);
        assert_eq!(w.changes(), [DESTROY], "{machine}");
        assert_eq!(w.get(MACHINE, WEB)["spec"]["virtualMachineID"], 100);

        for vm in [json!({}), marked(100, "other/web/0000000000000002")] {
            let mut w = world(&machine, with_vm(vm));
            assert_eq!(w.delete(WEB).reason(), None);
            assert_eq!(w.changes(), [""; 0]);
        }
    }
}

#[test]
fn the_search_by_mark_waits_for_an_outage_but_not_for_credentials() {
    let unplaced = json!({"spec": {"virtualMachineID": null}});
    for (failure, waits) in [
        (("/", 401), false),
        (("/", 503), true),
        (("resources", 503), true),
    ] {
        let mut w = world(&unplaced, with_vm(marked(100, OWN_MARK)));
        w.proxmox.borrow_mut().failure = Some(failure);
        let mut pass = w.delete(WEB);
        if waits {
            assert_eq!(pass.reason(), Some("DeletionFailed"));
            w.host.advance(secs(601));
            pass = w.reconcile(WEB);
        }
        assert_eq!(pass.reason(), None);
        assert!(event(&pass, "VMNotSearchedFor").unwrap().contains("web"));
    }

    let mut w = world(&unplaced, Proxmox::default());
    let missing = json!({"spec": {"credentialsRef": {"name": "missing"}}});
    w.host.management().patch(CLUSTER, "team/main", missing);
    assert_eq!(w.delete(WEB).reason(), None);
}

#[test]
fn a_copy_without_a_record_of_the_backend_is_deleted_at_once() {
    let mut w = World::new(with_vm(marked(100, "other/web/0000000000000002")));
    w.add_machine(WEB, ready());
    assert_eq!(w.delete(WEB).reason(), None);
    assert_eq!(w.changes(), [""; 0]);
}
