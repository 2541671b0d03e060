//! Tests that a machine recognises its VM after it migrates or vanishes, or the status is lost.

use futures::future::join_all;

use super::{vm_helpers::*, world::*};

scenarios!(upstream_shapes: a_machine_knows_its_own_vm_from_any_other);
scenarios!(v1beta2: provisioning_resumes_from_every_stage_of_the_original);

async fn a_machine_knows_its_own_vm_from_any_other(flavour: Flavour) {
    let w = World::start(flavour).await;
    let names = [
        "moved", "vanished", "replaced", "imitated", "ousted", "new", "joined",
    ];
    for name in names {
        w.add_machine(name, json!({})).await;
    }
    join_all(names.map(|name| w.wait_ready(name))).await;
    w.join("joined").await;
    w.wait_ejected("joined").await;
    tokio::join!(
        a_vanished_vm_is_not_replaced(&w),
        a_foreign_vm_is_left_alone(&w, "replaced", "stranger"),
        a_foreign_vm_is_left_alone(&w, "imitated", "imitated"),
        a_vm_may_come_back_and_its_own_iso_goes_in_any_case(&w),
        an_emptied_status_is_rebuilt(&w, "new"),
        an_emptied_status_is_rebuilt(&w, "joined"),
    );

    w.sim.edit(|dc| dc.vm_mut("moved").node = NODES[2].into());
    let machine = w.after_pass("moved").await;
    assert_eq!(machine.text("/status/proxmoxNode"), NODES[2]);
    assert!(machine.holds("Ready"));
    let workers = [("moved", NODES[2]), ("new", NODES[0]), ("joined", NODES[0])];
    w.wait_locations(MAIN, "workers", &workers).await;
    // Its ISO has stayed behind on the first node.
    w.join("moved").await;
    w.wait_ejected("moved").await;
}

async fn a_vanished_vm_is_not_replaced(w: &World) {
    let id = w.vm("vanished").id;
    w.sim.edit(|dc| dc.guests.remove(&id));
    let machine = w.after_pass("vanished").await;
    assert_eq!(machine.reason(w.vm_condition()), "NotFound");
    assert_eq!(machine.text("/status/vmStatus"), "notfound");
    w.remove_machine("vanished").await;
    assert_eq!(w.calls_about("vanished", "clone").len(), 1);
    let isos = w.holdings().isos;
    assert!(isos.iter().all(|iso| iso.name != iso_name(id)), "{isos:?}");
}

/// The machine's ID goes to a VM called `other`, which has an ISO of its own.
async fn a_foreign_vm_is_left_alone(w: &World, name: &str, other: &str) {
    let id = w.vm(name).id;
    let (vm, iso) = w.sim.edit(|dc| {
        let iso = dc.add_iso(NODES[0], ISO_STORAGE, &iso_name(id), b"theirs");
        let iso = iso.clone();
        let drive = format!("{},media=cdrom", iso.volume());
        let vm = dc.add_vm(id, NODES[0], other).set("ide0", &drive);
        (vm.set("tags", ISO_TAG).clone(), iso)
    });
    w.after_pass(name).await;
    assert_not_failed(&w.wait_shown(name, "NotOwner", &[&iso_name(id)]).await);
    w.remove_machine(name).await;
    let warning = w.wait_event(w.px_machines(), name, "ISONotRemoved").await;
    assert_mentions(warning.text("/message"), &[&iso.volume(), NODES[0]]);
    assert_eq!(w.vm(other), vm);
    assert!(w.holdings().isos.contains(&iso));
}

async fn a_vm_may_come_back_and_its_own_iso_goes_in_any_case(w: &World) {
    let own = w.vm("ousted");
    let id = own.id;
    let replacement = w.sim.edit(|dc| dc.add_vm(id, NODES[1], "usurper").clone());
    assert_eq!(
        w.after_pass("ousted").await.reason(w.vm_condition()),
        "NotOwner"
    );
    w.sim.edit(|dc| dc.guests.insert(id, own));
    w.wait_machine("ousted", |machine| machine.holds("Ready"))
        .await;

    w.sim.edit(|dc| dc.guests.insert(id, replacement.clone()));
    w.remove_machine("ousted").await;
    assert_eq!(w.vm("usurper"), replacement);
    let isos = w.holdings().isos;
    assert!(isos.iter().all(|iso| iso.name != iso_name(id)), "{isos:?}");
}

async fn an_emptied_status_is_rebuilt(w: &World, name: &str) {
    let before = w.after_pass(name).await;
    let changes = w.changes_to(name);
    w.while_paused(name, async || {
        let emptied = w.patch_status(w.px_machines(), name, Value::Null).await;
        assert!(!w.is_ready(&emptied));
    })
    .await;
    w.wait_ready(name).await;
    let after = w.after_pass(name).await;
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

async fn provisioning_resumes_from_every_stage_of_the_original(flavour: Flavour) {
    let w = World::start(flavour).await;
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
    let bare = (700..).zip(before_upload);
    tokio::join!(
        join_all(bare.map(|(id, stage)| resume_bare(&w, id, stage))),
        join_all(after_upload.map(|stage| resume_seeded(&w, stage))),
    );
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

async fn resume_bare(w: &World, id: u32, stage: &str) {
    let name = &stage.to_lowercase();
    let kind = w.px_machines();
    w.sim
        .edit(|dc| dc.add_vm(id, NODES[0], name).power = Power::Stopped);
    let spec = w.machine_spec(merged(with_disk(10), json!({"virtualMachineID": id})));
    w.create(kind, name, json!({"spec": spec})).await;
    w.patch_status(kind, name, status_at(w, stage)).await;
    w.capi.add_machine(w, MAIN, name, kind, json!({})).await;

    assert_eq!(vm_id(&w.wait_ready(name).await), id);
    assert_eq!(w.calls_about(name, "clone"), []);
    let boots = w.vm(name).boots;
    assert!(boots.len() == 1 && boots[0].iso.is_some(), "{boots:#?}");
}

async fn resume_seeded(w: &World, stage: &str) {
    let name = &stage.to_lowercase();
    w.add_machine(name, json!({})).await;
    w.wait_ready(name).await;
    let mut changes = w.changes_to(name);
    w.while_paused(name, async || {
        if stage == "WaitingForVMPowerUp" {
            w.sim.edit(|dc| dc.vm_mut(name).power = Power::Stopped);
            changes.push("start".into());
        }
        w.patch_status(w.px_machines(), name, status_at(w, stage))
            .await;
    })
    .await;
    assert!(w.wait_ready(name).await.holds(w.vm_condition()));
    assert_eq!(w.changes_to(name), changes);
}
