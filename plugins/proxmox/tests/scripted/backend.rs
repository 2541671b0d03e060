//! Tests of when a VM counts as gone, for machines that do not record their installation yet.

use capwasm_sdk::secs;

use crate::world::*;

const UNCONFIRMED: Option<&str> = Some("UnconfirmedBackend");

/// Returns a ready machine with another VM, on the installation with this fingerprint.
fn sibling(fingerprint: &str) -> Value {
    let own = json!({"spec": {"virtualMachineID": 101, "providerID": "proxmox://other"}});
    merged(merged(ready(), own), annotated(BACKEND, fingerprint))
}

fn new_machine() -> Value {
    json!({"spec": {"virtualMachineID": null}})
}

#[test]
fn a_takeover_records_the_installation_and_changes_nothing_there() {
    let mut w = World::new(Proxmox {
        is_running: true,
        ..with_vm(json!({}))
    });
    w.add_machine(WEB, ready());
    assert_eq!(w.reconcile(WEB).reason(), None);
    assert_eq!(
        w.get(MACHINE, WEB)["metadata"]["annotations"][BACKEND],
        FINGERPRINT
    );
    assert_eq!(w.changes(), [""; 0]);
}

#[test]
fn a_machine_without_a_record_uses_those_of_its_cluster() {
    for (fingerprint, normal, deleting) in [
        (FINGERPRINT, "NotFound", None),
        ("BB:02", "WrongBackend", Some("DeletionFailed")),
    ] {
        let mut w = World::new(Proxmox::default());
        w.add_machine(WEB, ready());
        w.add_machine("team/db", sibling(fingerprint));
        let pass = w.reconcile(WEB);
        assert_eq!(pass.reason(), Some(normal));
        assert_eq!(pass.backend_unavailable, deleting.is_some());
        assert_eq!(w.delete(WEB).reason(), deleting);
    }
}

#[test]
fn without_any_record_a_missing_vm_counts_as_gone_only_late_in_a_deletion() {
    for proxmox in [
        Proxmox::default(),
        with_vm(json!({"smbios1": "uuid=other"})),
    ] {
        let mut w = World::new(proxmox);
        w.add_machine(WEB, ready());
        w.add_machine("team/new", new_machine());
        let pass = w.reconcile(WEB);
        assert_eq!(
            (pass.reason(), pass.backend_unavailable),
            (UNCONFIRMED, true)
        );
        assert_eq!(w.reconcile("team/new").reason(), UNCONFIRMED);

        assert_eq!(w.delete(WEB).reason(), UNCONFIRMED);
        w.host.advance(secs(601));
        let pass = w.reconcile(WEB);
        assert_eq!(pass.reason(), None);
        let warning = pass
            .events
            .iter()
            .find(|it| Some(&*it.reason) == UNCONFIRMED);
        assert!(warning.unwrap().message.contains("VM 100"));
        assert_eq!(w.changes(), [""; 0]);
    }
}

#[test]
fn an_unanswered_clone_is_repeated_only_on_the_server_that_it_was_sent_to() {
    for (server, clones) in [(URL, 1), ("https://elsewhere", 0)] {
        let mut w = World::new(Proxmox::default());
        w.add_machine(WEB, clone_record(json!({"server": server})));
        let pass = w.reconcile(WEB);
        assert_eq!(w.changes().len(), clones, "{pass:?}");
    }
}

#[test]
fn a_refused_clone_binds_a_machine_to_no_installation() {
    let mut w = World::new(Proxmox::default());
    let refused = clone_record(json!({"refused": true, "marked": true}));
    w.add_machine(WEB, merged(refused, annotated(BACKEND, "BB:02")));
    w.reconcile(WEB);
    assert_eq!(w.changes().len(), 1);
    assert_eq!(
        w.get(MACHINE, WEB)["metadata"]["annotations"][BACKEND],
        FINGERPRINT
    );
}

#[test]
fn no_vm_is_cloned_while_that_of_a_machine_without_a_record_is_missed() {
    let moved = json!({"spec": {"providerID": PROVIDER_ID}});
    let cloning = clone_record(json!({"server": "https://elsewhere"}));
    for old in [moved.clone(), cloning] {
        let mut w = World::new(Proxmox::default());
        w.add_machine(WEB, old);
        w.add_machine("team/new", new_machine());
        assert_eq!(w.reconcile("team/new").reason(), UNCONFIRMED);
        assert_eq!(w.reconcile(WEB).reason(), UNCONFIRMED);
        assert_eq!(w.reconcile("team/new").reason(), UNCONFIRMED);
        assert_eq!(w.delete(WEB).reason(), UNCONFIRMED);
        assert_eq!(w.reconcile("team/new").reason(), UNCONFIRMED);
        assert_eq!(w.changes(), [""; 0]);
    }

    let lost = merged(moved, json!({"status": {"vmStatus": "notfound"}}));
    for old in [lost, clone_record(json!({"refused": true})), new_machine()] {
        let mut w = World::new(Proxmox::default());
        w.add_machine(WEB, old.clone());
        w.add_machine("team/new", new_machine());
        w.reconcile("team/new");
        assert_eq!(w.changes().len(), 1, "{old}");
    }
}

#[test]
fn the_wait_for_confirmation_begins_with_the_first_unconfirmed_answer() {
    let mut w = World::new(Proxmox {
        failure: Some(("/", 401)),
        ..Proxmox::default()
    });
    w.add_machine(WEB, ready());
    assert_eq!(w.delete(WEB).reason(), Some("DeletionFailed"));
    w.proxmox.borrow_mut().failure = None;
    for (seconds, reason) in [(3600, UNCONFIRMED), (599, UNCONFIRMED), (2, None)] {
        w.host.advance(secs(seconds));
        assert_eq!(w.reconcile(WEB).reason(), reason);
    }
}
