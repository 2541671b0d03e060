//! Tests that a namespace gains nothing by forging the annotations or status of its own objects.

use capwasm_sdk::secs;

use crate::ownership::{DESTROY, assert_left_alone, cloned_by_the_original, world};
use crate::world::*;

const OTHER_MACHINE: &str = "other/web";

/// Returns a world whose cluster uses the credentials in the settings, which its users cannot read.
fn borrowing(machine: &Value, vm: Value) -> World {
    let mut w = world(machine, with_vm(vm));
    let unset = json!({"spec": {"credentialsRef": null}});
    w.host.management().patch(CLUSTER, "team/main", unset);
    w
}

#[test]
fn a_refusal_does_not_tell_what_a_vm_is_called() {
    for vm in [json!({}), marked(100, "other/payroll/0000000000000002")] {
        let mut w = borrowing(&json!({}), merged(vm, json!({"name": "payroll"})));
        for pass in [w.reconcile(WEB), w.delete(WEB)] {
            let reported = format!("{} {:?}", pass.message(), pass.events);
            assert!(
                reported.contains("VM 100") && !reported.contains("payroll"),
                "{reported}"
            );
        }
    }
}

#[test]
fn a_record_of_an_unmarked_clone_is_no_proof_with_borrowed_credentials() {
    let request = json!({"sent": 1, "server": URL, "memoryMiB": 2048});
    let state = annotated(STATE, json!({"cloneRequest": request}));
    for machine in [state, clone_record(json!({})), cloned_by_the_original()] {
        assert_left_alone(borrowing(&machine, json!({})), "UUID into providerID");

        let advised = merged(machine, json!({"spec": {"providerID": PROVIDER_ID}}));
        let mut w = borrowing(&advised, json!({}));
        w.delete(WEB);
        assert_eq!(w.changes(), [DESTROY]);
    }
}

#[test]
fn an_unmarked_vm_goes_to_the_machine_with_its_name_and_then_to_the_older_one() {
    let upper_case = json!({"spec": {"providerID": PROVIDER_ID.replace("proxmox", "PROXMOX")}});
    for (other, other_day, vm_name, is_ours) in [
        (OTHER_MACHINE, 1, "web", false),
        (OTHER_MACHINE, 3, "web", true),
        ("other/db", 3, "db", false),
        ("other/db", 1, "web", true),
    ] {
        let mut w = borrowing(
            &merged(ready(), upper_case.clone()),
            json!({"name": vm_name}),
        );
        w.add_machine(other, ready());
        for (key, day) in [(WEB, 2), (other, other_day)] {
            let made = json!({"creationTimestamp": format!("2025-01-0{day}T00:00:00Z")});
            w.host
                .management()
                .patch(MACHINE, key, json!({"metadata": made}));
        }
        if is_ours {
            w.delete(WEB);
            assert_eq!(w.changes(), [DESTROY], "{other} {other_day}");
        } else {
            assert_left_alone(w, "another namespace");
        }
    }
}

/// A machine that is to be placed on `pve1`, which has 8 GiB.
fn unplaced(memory_mib: u64) -> Value {
    json!({"spec": {"virtualMachineID": null, "allowedNodes": ["pve1"], "memoryMiB": memory_mib}})
}

/// The reason and the ID that a new machine gets in its first pass.
pub fn place(w: &mut World, key: &str, memory_mib: u64) -> (String, Value) {
    w.add_machine(key, unplaced(memory_mib));
    let reason = w.reconcile(key).reason().unwrap_or_default().to_owned();
    (
        reason,
        w.get(MACHINE, key)["spec"]["virtualMachineID"].take(),
    )
}

#[test]
fn another_namespaces_clone_takes_room_and_an_id_only_if_it_was_really_asked_for() {
    let mut w = World::new(Proxmox::default());
    let forged = json!({"spec": {"virtualMachineID": 200}, "status": {"proxmoxNode": "pve1"}});
    w.add_machine(
        OTHER_MACHINE,
        merged(forged, clone_record(json!({"memoryMiB": 1 << 20}))),
    );
    assert_eq!(place(&mut w, WEB, 6144).1, 200);

    let mut w = World::new(Proxmox::default());
    w.add_namespace("other");
    assert_eq!(place(&mut w, OTHER_MACHINE, 6144).1, 200);
    assert_eq!(place(&mut w, WEB, 6144).0, "InsufficientResources");
    assert_eq!(place(&mut w, "team/small", 1024).1, 201);

    // This Proxmox never shows the clone.
    w.host.advance(secs(61));
    w.reconcile(WEB);
    assert_eq!(w.get(MACHINE, WEB)["spec"]["virtualMachineID"], 200);
}

#[test]
fn a_clone_that_is_refused_reserves_nothing() {
    let mut w = World::new(Proxmox::default());
    w.add_namespace("other");
    w.proxmox.borrow_mut().failure = Some(("/clone", 403));
    assert_eq!(place(&mut w, OTHER_MACHINE, 6144).0, "CloningFailed");
    w.proxmox.borrow_mut().failure = None;
    assert_eq!(place(&mut w, WEB, 6144).1, 200);
}

#[test]
fn a_forged_upload_does_not_attach_the_iso_of_an_earlier_vm() {
    for uuid in [Value::Null, "earlier".into()] {
        let record = json!({"iso": {"node": "pve1", "storage": "local", "uuid": uuid}});
        let machine = json!({
            "spec": {"network": {"networkDevices": [{"bridge": "vmbr0", "dhcp4": true}]}},
            "status": {"taskRef": "UPID:pve1:00000009:00000009:6955B900:imgcopy::a@pve!b:"},
        });
        let vm = merged(
            marked(100, OWN_MARK),
            json!({"tags": "go-proxmox+cloud-init"}),
        );
        let mut w = borrowing(&merged(machine, annotated(STATE, record)), vm);
        w.reconcile(WEB);
        assert_eq!(w.changes(), ["POST /nodes/pve1/storage/local/upload"]);
    }
}
