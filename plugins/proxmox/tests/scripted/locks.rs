//! Tests of a machine that waits for a lock that another of its namespace holds.

use crate::forgery::place;
use crate::ownership::CLONE;
use crate::world::*;

#[test]
fn a_machine_waits_for_the_lock_and_keeps_showing_why_it_has_no_place() {
    let lock = format!("placing/team/{URL}");
    let mut w = World::new(Proxmox::default());
    assert_eq!(
        place(&mut w, "team/huge", 1 << 20).0,
        "InsufficientResources"
    );

    w.host.set_locked(&lock, true);
    assert_eq!(place(&mut w, WEB, 1024), ("Cloning".into(), Value::Null));
    let pass = w.reconcile("team/huge");
    assert_eq!(pass.reason(), Some("InsufficientResources"));
    assert_eq!((pass.writes.len(), w.changes().len()), (0, 0));

    w.host.set_locked(&lock, false);
    w.reconcile(WEB);
    assert_eq!(w.changes(), [CLONE]);
}

#[test]
fn a_namespace_asks_the_agent_of_one_vm_on_a_node_at_a_time() {
    let seeded = json!({"ide0": "local:iso/user-data-100.iso,media=cdrom"});
    let mut w = World::new(Proxmox {
        is_running: true,
        failure: Some(("/agent/", 500)),
        ..with_vm(seeded)
    });
    let booting = json!({"status": {"initialization": {"provisioned": false}}});
    w.add_machine(WEB, merged(ready(), booting));
    let lock = format!("agent/team/{URL}/pve1");
    w.host.set_locked(&lock, true);
    assert_eq!(w.reconcile(WEB).message(), "other guests are asked first");
    w.host.set_locked(&lock, false);
    assert!(w.reconcile(WEB).message().contains("not answering"));
}
