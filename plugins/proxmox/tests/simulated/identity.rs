//! Tests that a machine recognises its VM after it migrates or vanishes, or the status is lost.

use crate::world::*;

#[test]
fn a_vanished_vm_is_not_replaced() {
    for w in &World::both_versions() {
        w.add_ready("vanished");
        let id = w.vm("vanished").id;
        w.sim.edit(|dc| dc.guests.remove(&id));
        let machine = w.after_pass("vanished");
        assert_eq!(machine.reason(w.vm_condition()), "NotFound");
        assert_eq!(machine.text("/status/vmStatus"), "notfound");
        w.remove_machine("vanished");
        assert_eq!(w.calls_about("vanished", "clone").len(), 1);
        assert_eq!(w.holdings().isos, [].into());
        w.wait_locations(MAIN, "workers", &[]);
    }
}

/// The machine's ID goes to a VM called `other`, which has an ISO of its own.
fn assert_foreign_vm_is_left_alone(w: &World, name: &str, other: &str) {
    w.add_ready(name);
    let own = w.vm(name);
    let id = own.id;
    let (vm, iso) = w.sim.edit(|dc| {
        let iso = dc.add_iso(NODES[0], MANUALS_ISO_STORAGE, &old_iso_name(id), b"theirs");
        let iso = iso.clone();
        let drive = format!("{},media=cdrom", iso.volume());
        let vm = dc.add_vm(id, NODES[0], other).set("ide0", &drive);
        (vm.set("tags", ISO_TAG).clone(), iso)
    });
    w.after_pass(name);
    assert_not_failed(&w.wait_shown(name, "NotOwner", &[&iso_name(&own)]));
    w.remove_machine(name);
    assert_eq!(w.vm(other), vm);
    let isos = w.holdings().isos;
    assert!(isos.contains(&iso) && isos.iter().all(|it| it.name != iso_name(&own)));
}

#[test]
fn a_vm_may_come_back_and_its_own_iso_goes_in_any_case() {
    for w in &World::both_versions() {
        w.add_ready("ousted");
        let own = w.vm("ousted");
        let id = own.id;
        let replacement = w.sim.edit(|dc| dc.add_vm(id, NODES[1], "usurper").clone());
        assert_eq!(w.after_pass("ousted").reason(w.vm_condition()), "NotOwner");
        w.sim.edit(|dc| dc.guests.insert(id, own));
        w.wait_machine("ousted", |machine| machine.holds("Ready"));

        w.sim.edit(|dc| dc.guests.insert(id, replacement.clone()));
        w.remove_machine("ousted");
        assert_eq!(w.vm("usurper"), replacement);
        assert_eq!(w.holdings().isos, [].into());
        w.wait_locations(MAIN, "workers", &[]);
    }
}

fn assert_emptied_status_is_rebuilt(w: &World, name: &str) {
    let before = w.after_pass(name);
    let changes = w.changes_to(name);
    w.while_paused(name, || {
        w.patch_status(w.px_machines(), name, Value::Null);
        assert!(!w.is_ready(&w.get(w.px_machines(), name)));
    });
    w.wait_ready(name);
    let after = w.after_pass(name);
    for field in [
        "addresses",
        "ipAddresses",
        "proxmoxNode",
        "vmStatus",
        "bootstrapDataProvided",
    ] {
        assert_eq!(after["status"][field], before["status"][field], "{field}");
    }
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(w.changes_to(name), changes);
}

#[test]
fn provisioning_resumes_from_every_stage_of_the_original() {
    let w = World::start(Version::V1Alpha2);
    let before_upload = [
        "Cloning",
        "WaitingForDiskReconciliation",
        "WaitingForStaticIPAllocation",
        "WaitingForBootstrapDataReconciliation",
    ];
    let after_upload = [
        "WaitingForVMPowerUp",
        "WaitingForClusterAPIMachineAddresses",
        "WaitingForCloudInit",
        "WaitingForBootstrapReady",
    ];
    for (id, stage) in (700..).zip(before_upload) {
        resume_bare(&w, id, stage);
    }
    for stage in after_upload {
        resume_seeded(&w, stage);
    }
}

/// The status that the original provider leaves at this stage.
fn status_at(w: &World, stage: &str) -> Value {
    let condition = json!({
        "type": w.vm_condition(), "status": "False", "reason": stage, "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    });
    json!({
        "conditions": [condition], "proxmoxNode": NODES[0], "vmStatus": "pending",
        "initialization": {"provisioned": false},
    })
}

fn resume_bare(w: &World, id: u32, stage: &str) {
    let name = &stage.to_lowercase();
    let kind = w.px_machines();
    w.sim
        .edit(|dc| dc.add_vm(id, NODES[0], name).power = Power::Stopped);
    w.add_machine(name, merged(with_disk(10), json!({"virtualMachineID": id})));
    w.patch_status(kind, name, status_at(w, stage));

    assert_eq!(vm_id(&w.wait_ready(name)), id);
    assert_eq!(w.calls_about(name, "clone"), []);
    let boots = w.vm(name).boots;
    assert!(boots.len() == 1 && boots[0].iso.is_some(), "{boots:#?}");
}

fn resume_seeded(w: &World, stage: &str) {
    let name = &stage.to_lowercase();
    w.add_machine(name, json!({}));
    w.wait_ready(name);
    let mut changes = w.changes_to(name);
    w.while_paused(name, || {
        if stage == "WaitingForVMPowerUp" {
            w.sim.edit(|dc| dc.vm_mut(name).power = Power::Stopped);
            changes.push("start".into());
        }
        w.patch_status(w.px_machines(), name, status_at(w, stage));
    });
    assert!(w.wait_ready(name).holds(w.vm_condition()));
    assert_eq!(w.changes_to(name), changes);
}

#[test]
fn a_vm_that_takes_over_the_id_is_left_alone_whatever_its_name() {
    for w in &World::both_versions() {
        assert_foreign_vm_is_left_alone(w, "replaced", "stranger");
        assert_foreign_vm_is_left_alone(w, "imitated", "imitated");
        w.wait_locations(MAIN, "workers", &[]);
    }
}

#[test]
fn an_emptied_status_is_rebuilt_before_and_after_the_machine_joins() {
    for w in &World::both_versions() {
        w.add_ready("new");
        assert_emptied_status_is_rebuilt(w, "new");

        w.add_ready("joined");
        w.join("joined");
        w.wait_ejected("joined");
        assert_emptied_status_is_rebuilt(w, "joined");
        w.wait_locations(MAIN, "workers", &[("new", NODES[0]), ("joined", NODES[0])]);
    }
}

#[test]
fn a_migrated_vm_is_followed_to_its_new_node() {
    for w in &World::both_versions() {
        w.add_ready("moved");
        w.add_ready("stayed");
        w.sim.edit(|dc| dc.vm_mut("moved").node = NODES[2].into());
        let machine = w.after_pass("moved");
        assert_eq!(machine.text("/status/proxmoxNode"), NODES[2]);
        assert!(machine.holds("Ready"));
        w.wait_locations(
            MAIN,
            "workers",
            &[("moved", NODES[2]), ("stayed", NODES[0])],
        );

        // Its ISO has stayed behind on the first node.
        w.join("moved");
        w.wait_ejected("moved");
    }
}
