//! Tests of what happens to the ISO of a deleted machine whose VM is already gone.

use capwasm_sdk::secs;

use crate::world::*;

#[derive(Debug, PartialEq)]
enum IsoOutcome {
    Deleted,
    Reported,
    Ignored,
}

pub fn file(ctime: u64) -> Value {
    json!({"ctime": ctime, "size": 4096})
}

pub fn uploader(stamp: Value) -> Value {
    let record = json!({"sent": 1, "node": "pve1", "storage": "local", "file": stamp});
    merged(ready(), annotated(ISO_RECORD, record))
}

fn iso_outcome(machine: &Value, vm: Option<&Value>, iso: Option<Value>) -> IsoOutcome {
    let proxmox = vm.cloned().map(with_vm).unwrap_or_default();
    let mut w = World::new(Proxmox { iso, ..proxmox });
    w.add_machine(
        WEB,
        merged(machine.clone(), annotated(BACKEND, FINGERPRINT)),
    );
    let pass = w.delete(WEB);
    if let [change] = &w.changes()[..] {
        assert!(change.starts_with("DELETE /nodes/pve1/storage/local/content/"));
        return IsoOutcome::Deleted;
    }
    assert_eq!((pass.reason(), w.changes().len()), (None, 0));
    let Some(warning) = pass.events.iter().find(|it| it.reason == "ISONotRemoved") else {
        return IsoOutcome::Ignored;
    };
    assert!(
        warning
            .message
            .contains("local:iso/user-data-100.iso on pve")
    );
    IsoOutcome::Reported
}

#[test]
fn an_iso_is_deleted_with_proof_and_named_in_a_warning_without() {
    let drive = json!({"ide0": "local:iso/user-data-100.iso,media=cdrom"});
    let foreign = json!({"name": "stranger", "smbios1": "uuid=other"});
    let user = merged(foreign.clone(), drive.clone());
    let owners = merged(marked(100, "other/web/0000000000000002"), drive);
    let newer = merged(foreign.clone(), marked(100, "other/db/0000000000000002"));
    let elsewhere = json!({"sent": 1, "node": "pve2", "storage": "local", "file": file(5)});
    let elsewhere = merged(ready(), annotated(ISO_RECORD, elsewhere));
    let stamped = uploader(file(5));
    let unstamped = uploader(Value::Null);
    for (machine, vm, iso, expected) in [
        (&stamped, None, Some(file(5)), IsoOutcome::Deleted),
        (&unstamped, None, Some(file(5)), IsoOutcome::Deleted),
        (&ready(), None, Some(file(5)), IsoOutcome::Reported),
        (&ready(), None, None, IsoOutcome::Ignored),
        (&stamped, Some(&foreign), Some(file(5)), IsoOutcome::Deleted),
        (
            &stamped,
            Some(&foreign),
            Some(file(6)),
            IsoOutcome::Reported,
        ),
        (&stamped, Some(&foreign), None, IsoOutcome::Ignored),
        (&stamped, Some(&user), Some(file(5)), IsoOutcome::Reported),
        (&elsewhere, Some(&user), Some(file(5)), IsoOutcome::Reported),
        (&stamped, Some(&newer), Some(file(5)), IsoOutcome::Reported),
        (
            &unstamped,
            Some(&foreign),
            Some(file(5)),
            IsoOutcome::Reported,
        ),
        (
            &ready(),
            Some(&foreign),
            Some(file(5)),
            IsoOutcome::Reported,
        ),
        // These are copies of the machine that has the VM.
        (&stamped, Some(&owners), Some(file(5)), IsoOutcome::Ignored),
        (
            &json!({}),
            Some(&owners),
            Some(file(5)),
            IsoOutcome::Ignored,
        ),
    ] {
        let case = format!("{machine} {vm:?} {iso:?}");
        assert_eq!(iso_outcome(machine, vm, iso), expected, "{case}");
    }
}

#[test]
fn the_wait_for_a_silent_storage_begins_with_its_first_failure() {
    let foreign = with_vm(json!({"name": "stranger", "smbios1": "uuid=other"}));
    for proxmox in [Proxmox::default(), foreign] {
        let mut w = World::new(proxmox);
        w.add_machine(
            WEB,
            merged(uploader(file(5)), annotated(BACKEND, FINGERPRINT)),
        );
        w.proxmox.borrow_mut().failure = Some(("/", 401));
        w.delete(WEB);
        w.host.advance(secs(3600));
        w.proxmox.borrow_mut().failure = Some(("/storage", 595));
        assert_eq!(w.reconcile(WEB).reason(), Some("DeletionFailed"));
        w.host.advance(secs(601));
        let pass = w.reconcile(WEB);
        assert_eq!(pass.reason(), None);
        assert!(event(&pass, "ISONotRemoved").is_some());
    }
}
