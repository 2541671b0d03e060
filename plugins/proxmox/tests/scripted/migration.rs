//! Tests that work which an earlier release or the original provider has begun is finished.

use capwasm_sdk::secs;

use crate::leftover_isos::file;
use crate::ownership::{CLONE, world};
use crate::world::*;

const WAITS_RECORD: &str = "proxmox.capwasm.cluster.x-k8s.io/waits";

fn old_annotations(w: &mut World) -> Vec<String> {
    let machine = w.get(MACHINE, WEB);
    let annotations = machine["metadata"]["annotations"].as_object().unwrap();
    let old = annotations.keys().filter(|key| key.starts_with("proxmox."));
    old.cloned().collect()
}

fn task(type_: &str, started: u64) -> String {
    format!("UPID:pve1:00000009:00000009:{started:08X}:{type_}:100:a@pve!b:")
}

fn with_task(type_: &str) -> Value {
    json!({"status": {"taskRef": task(type_, NOW), "proxmoxNode": "pve1"}})
}

#[test]
fn the_old_annotations_become_the_state_in_one_write() {
    let clone =
        json!({"sent": 1, "server": URL, "memoryMiB": 64, "refused": false, "marked": true});
    let iso = json!({"sent": 2, "node": "pve1", "storage": "local", "file": file(5)});
    let waits = json!({"search": 3});
    let old = json!({
        CLONE_RECORD: clone.to_string(), ISO_RECORD: iso.to_string(), WAITS_RECORD: waits.to_string(),
    });
    let unreachable = Proxmox {
        failure: Some(("/", 503)),
        ..Proxmox::default()
    };
    let mut w = world(&json!({"metadata": {"annotations": old}}), unreachable);
    let pass = w.reconcile(WEB);
    let written = &pass.writes[0].body["metadata"]["annotations"];
    let state: Value = serde_json::from_str(written[STATE].as_str().unwrap()).unwrap();
    let iso = json!({"node": "pve1", "storage": "local", "file": file(5)});
    assert_eq!(
        state,
        json!({"cloneRequest": clone, "iso": iso, "waits": waits})
    );
    for key in [CLONE_RECORD, ISO_RECORD, WAITS_RECORD] {
        assert_eq!(written.get(key), Some(&Value::Null), "{key}");
    }
    assert_eq!(old_annotations(&mut w), [""; 0]);
}

#[test]
fn an_unanswered_clone_is_awaited_for_the_rest_of_its_time() {
    for marked in [json!({}), json!({"marked": true})] {
        let machine = clone_record(merged(json!({"sent": (NOW - 30) * 1000}), marked));
        let mut w = world(&machine, Proxmox::default());
        for (seconds, clones) in [(0, 0), (29, 0), (1, 1)] {
            w.host.advance(secs(seconds));
            assert_eq!(w.reconcile(WEB).reason(), Some("Cloning"));
            assert_eq!(w.changes(), vec![CLONE; clones]);
            assert_eq!(old_annotations(&mut w), [""; 0]);
        }

        let mut w = world(&machine, Proxmox::default());
        assert_eq!(w.delete(WEB).reason(), Some("Deleting"));
        w.host.advance(secs(30));
        assert_eq!(w.reconcile(WEB).reason(), None);
    }
}

#[test]
fn a_deletion_awaits_an_unanswered_upload_and_then_deletes_its_iso() {
    let iso = json!({"sent": (NOW - 30) * 1000, "node": "pve1", "storage": "local"});
    let machine = json!({"spec": {"providerID": PROVIDER_ID}});
    let machine = merged(machine, annotated(ISO_RECORD, iso));
    let mut w = world(&machine, with_vm(json!({})));
    assert_eq!(w.delete(WEB).reason(), Some("Deleting"));
    assert_eq!(w.changes(), [""; 0]);

    w.proxmox.borrow_mut().iso = Some(file(5));
    w.host.advance(secs(30));
    w.reconcile(WEB);
    assert!(w.changes()[0].starts_with("DELETE /nodes/pve1/storage/local/content/"));
}

#[test]
fn a_task_in_the_status_is_followed_under_the_originals_reason() {
    for (type_, reason) in [
        ("qmclone", "Cloning"),
        ("resize", "WaitingForDiskReconciliation"),
        ("imgcopy", "WaitingForBootstrapDataReconciliation"),
        ("qmstart", "PoweringOn"),
    ] {
        let machine = merged(ready(), with_task(type_));
        let mut w = world(&machine, with_vm(json!({})));
        w.proxmox.borrow_mut().is_running = true;
        w.proxmox.borrow_mut().task = Some(json!({"status": "running"}));
        assert_eq!(w.reconcile(WEB).reason(), Some(reason));

        // The operation survives a move, and shows in the status again.
        let moved = json!({"status": {"taskRef": null}});
        w.host.management().patch(MACHINE, WEB, moved);
        assert_eq!(w.reconcile(WEB).reason(), Some(reason));
        assert_eq!(w.get(MACHINE, WEB)["status"]["taskRef"], task(type_, NOW));

        w.proxmox.borrow_mut().task = None;
        assert_eq!(w.reconcile(WEB).reason(), None);
        let machine = w.get(MACHINE, WEB);
        assert_eq!(machine["status"]["taskRef"], Value::Null);
        assert_eq!(machine["metadata"]["annotations"][OPERATION], Value::Null);
        assert_eq!(w.changes(), [""; 0]);
    }
}

#[test]
fn a_failed_clone_in_the_status_is_repeated_once_its_delay_is_over() {
    // The first release removed its record of a failed clone, and later ones kept it.
    for record in [json!({}), clone_record(json!({"refused": true}))] {
        for (retry_after, waits) in [
            ("2026-01-01T00:01:00Z", true),
            ("2025-12-31T23:59:59Z", false),
        ] {
            let failed = merged(
                with_task("qmclone"),
                json!({"status": {"retryAfter": retry_after}}),
            );
            let mut w = world(&merged(failed, record.clone()), Proxmox::default());
            w.proxmox.borrow_mut().task =
                Some(json!({"status": "stopped", "exitstatus": "no room"}));
            if waits {
                let pass = w.reconcile(WEB);
                assert_eq!(pass.reason(), Some("TaskFailure"));
                assert!(pass.message().contains("no room"), "{pass:?}");
                assert_eq!(w.get(MACHINE, WEB)["status"]["retryAfter"], retry_after);
                assert_eq!(w.changes(), [""; 0]);
                w.host.advance(secs(60));
            } else if record == json!({}) {
                // A refusal that has just been imported delays the clone by one poll period.
                w.reconcile(WEB);
                w.host.advance(secs(10));
            }
            w.reconcile(WEB);
            assert_eq!(w.changes(), [CLONE], "{record} {retry_after}");
            assert_eq!(w.get(MACHINE, WEB)["status"]["retryAfter"], Value::Null);
        }
    }
}

/// The status is older after a crash between two writes, and newer after the original provider ran.
#[test]
fn the_later_of_the_operations_task_and_that_in_the_status_is_followed() {
    let own = task("qmstart", NOW - 5);
    for (in_status, followed) in [
        (task("resize", NOW - 9), own.clone()),
        (task("resize", NOW), task("resize", NOW)),
    ] {
        let operation =
            json!({"name": "start the VM", "state": "running", "startedMs": 1, "job": own});
        let machine = json!({"status": {"taskRef": in_status}});
        let machine = merged(merged(ready(), machine), annotated(OPERATION, operation));
        let mut w = world(&machine, with_vm(json!({})));
        w.proxmox.borrow_mut().task = Some(json!({"status": "running"}));
        w.reconcile(WEB);
        assert_eq!(w.get(MACHINE, WEB)["status"]["taskRef"], followed);
    }
}

#[test]
fn a_clone_takes_room_and_an_id_before_and_after_its_machine_is_migrated() {
    let record = clone_record(json!({"sent": NOW * 1000, "memoryMiB": 6144}));
    let place = json!({"spec": {"virtualMachineID": 200}, "status": {"proxmoxNode": "pve1"}});
    let label = json!({"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "another"}}});
    for is_migrated in [false, true] {
        let mut w = World::new(Proxmox::default());
        w.add_machine("team/db", merged(record.clone(), place.clone()));
        if is_migrated {
            w.reconcile("team/db");
        }
        // The IDs of a cluster's own machines are avoided in any case.
        w.host.management().patch(MACHINE, "team/db", label.clone());
        assert_eq!(
            crate::forgery::place(&mut w, WEB, 6144).0,
            "InsufficientResources"
        );
        assert_eq!(crate::forgery::place(&mut w, "team/small", 1024).1, 201);
    }
}
