//! Tests of a machine that waits while another of its namespace is placed.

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
