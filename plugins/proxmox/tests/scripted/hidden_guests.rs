//! Tests of a guest that has the machine's ID, and that the token may not see.

use crate::leftover_isos::{file, uploader};
use crate::world::*;

const ISO: &str = "local:iso/user-data-100.iso on pve1";

fn world(machine: Value, pool: &str, sees_pool: bool) -> World {
    let mut world = World::new(Proxmox {
        is_hidden: true,
        sees_pool,
        iso: Some(file(5)),
        ..with_vm(json!({}))
    });
    let machine = merged(machine, json!({"spec": {"pool": pool}}));
    world.add_machine(WEB, merged(machine, annotated(BACKEND, FINGERPRINT)));
    world
}

#[test]
fn a_guest_outside_the_pool_that_the_token_sees_is_foreign() {
    let mut w = world(uploader(file(5)), "capi", true);
    let pass = w.reconcile(WEB);
    assert_eq!(pass.reason(), Some("NotOwner"));
    assert!(!pass.backend_unavailable);

    let pass = w.delete(WEB);
    assert_eq!(pass.reason(), None);
    assert!(event(&pass, "NotOwner").unwrap().contains("pool capi"));
    assert!(event(&pass, "ISONotRemoved").unwrap().contains(ISO));
    assert_eq!(w.changes(), [""; 0]);
}

#[test]
fn any_other_hidden_guest_holds_the_deletion_and_the_message_says_what_to_do() {
    let cloning = clone_record(json!({"marked": true}));
    for (machine, pool, sees_pool, words) in [
        (uploader(file(5)), "capi", false, ISO),
        (uploader(file(5)), "", true, ISO),
        (cloning, "capi", true, "finalizer"),
    ] {
        let mut w = world(machine, pool, sees_pool);
        assert!(w.reconcile(WEB).backend_unavailable);
        let pass = w.delete(WEB);
        assert_eq!(pass.reason(), Some("DeletionFailed"));
        assert!(pass.message().contains("VM.Audit on /vms/100"), "{pass:?}");
        assert!(pass.message().contains(words), "{pass:?}");
        assert_eq!(w.changes(), [""; 0]);
    }
}
