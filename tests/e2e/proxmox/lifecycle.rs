//! Tests one machine from its clone to its destruction, step by step.

use super::{vm_helpers::*, world::*};

scenarios!(both_shapes: a_machine_is_cloned_booted_and_destroyed);

const WEB: &str = "web";
/// The lowest free ID in a new simulator.
const ID: u32 = 100;
const ADDRESS: &str = "10.0.0.10";

async fn a_machine_is_cloned_booted_and_destroyed(flavour: Flavour) {
    let w = World::start(flavour.on_real_server()).await;
    let before = w.holdings();
    clone_and_start(&w).await;
    assert_published(&w).await;
    eject_once_joined(&w).await;
    destroy(&w).await;
    assert_eq!(w.holdings(), before);
}

async fn clone_and_start(w: &World) {
    let request = w.inject(WEB, "clone", Effect::HoldRequest);
    let cloning = w.inject(WEB, "clone", Effect::HoldTask);
    let uploading = w.inject(WEB, "upload", Effect::HoldTask);
    let starting = w.inject(WEB, "start", Effect::HoldTask);
    w.add_machine_to(MAIN, WEB, json!({}), control_plane())
        .await;

    request.wait_hits(1).await;
    let machine = w.get(w.px_machines(), WEB).await;
    assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
    assert_eq!(vm_id(&machine), ID);
    assert_eq!(machine.text("/status/proxmoxNode"), NODES[0]);
    assert_eq!(machine.text("/spec/providerID"), "");
    w.wait_locations(MAIN, "controlPlane", &[(WEB, NODES[0])])
        .await;
    request.lift();

    let machine = assert_awaits(w, "qmclone", "clone").await;
    assert_eq!(machine.reason(w.vm_condition()), "Cloning");
    assert_eq!(machine.reason("Ready"), w.pick("Cloning", "IssuesReported"));
    assert_eq!(machine.text("/status/vmStatus"), "pending");
    cloning.lift();

    let machine = assert_awaits(w, "imgcopy", "upload").await;
    assert!(!machine.is("/status/bootstrapDataProvided"));
    uploading.lift();

    let machine = assert_awaits(w, "qmstart", "start").await;
    assert!(machine.is("/status/bootstrapDataProvided"));
    assert_eq!(
        machine.reason(w.vm_condition()),
        w.pick("PoweringOn", "WaitingForVMPowerUp")
    );
    starting.lift();
}

/// Waits until a held task is on record, and checks that nothing follows its call.
async fn assert_awaits(w: &World, task: &str, command: &str) -> Object {
    let part = format!(":{task}:");
    w.wait_machine(WEB, |m| m.text("/status/taskRef").contains(&part))
        .await;
    let machine = w.after_pass(WEB).await;
    let last = w.sim.tasks().pop().expect("a task");
    assert_eq!(machine.text("/status/taskRef"), last.upid);
    assert_eq!(w.sim.changes().pop().expect("a call").command, command);
    assert_eq!(w.calls_about(WEB, command).len(), 1);
    machine
}

async fn assert_published(w: &World) {
    let machine = w.wait_ready(WEB).await;
    let vm = w.vm(WEB);
    assert_eq!((vm.id, &*vm.node, vm.power), (ID, NODES[0], Power::Running));
    let provider_id = format!("proxmox://{}", vm.uuid().expect("a UUID").to_lowercase());
    assert_eq!(machine.text("/spec/providerID"), provider_id);
    assert_eq!(
        machine["status"]["addresses"],
        json!([
            {"type": "Hostname", "address": WEB},
            {"type": "InternalIP", "address": ADDRESS},
        ])
    );
    assert_eq!(machine.text("/status/vmStatus"), "ready");
    assert_eq!(machine.text("/status/taskRef"), "");
    assert!(machine.holds(w.vm_condition()) && machine.holds("Ready"));
    if w.bed.flavour.shape == Shape::V1Beta2 {
        assert_eq!(machine.reason(w.vm_condition()), "Provisioned");
        assert_eq!(machine.reason("Ready"), "InfoReported");
    }
    assert_not_failed(&machine);

    let ip_tag = format!("ip_net0_{ADDRESS}");
    assert_eq!(vm.tags(), ["capi", ISO_TAG, &ip_tag, "ubuntu-2404"]);
    let [boot] = &vm.boots[..] else {
        panic!("{vm:#?}")
    };
    let volume = format!("{ISO_STORAGE}:iso/{}", iso_name(&vm));
    assert_eq!(boot.iso.as_ref().map(Iso::volume).as_ref(), Some(&volume));
    assert!(boot.config["ide0"].starts_with(&format!("{volume},media=cdrom")));
}

async fn eject_once_joined(w: &World) {
    w.after_pass(WEB).await;
    assert_eq!(w.holdings().isos.len(), 1);
    w.register_node(WEB).await;
    if w.bed.flavour.shape == Shape::V1Beta2 {
        w.after_pass(WEB).await;
        assert_eq!(w.holdings().isos.len(), 1);
        w.mark_available(WEB).await;
    }
    w.wait_ejected(WEB).await;
    let ip_tag = format!("ip_net0_{ADDRESS}");
    assert_eq!(w.vm(WEB).tags(), ["capi", &ip_tag, "ubuntu-2404"]);
    assert!(w.is_ready(&w.after_pass(WEB).await));
}

async fn destroy(w: &World) {
    let earlier = w.changes_to(WEB).len();
    let stopping = w.inject(WEB, "stop", Effect::HoldTask);
    let destroying = w.inject(WEB, "destroy", Effect::HoldTask);
    w.begin_removal(WEB).await;
    assert_awaits(w, "qmstop", "stop").await;
    stopping.lift();

    let machine = assert_awaits(w, "qmdestroy", "destroy").await;
    assert_eq!(machine.reason(w.vm_condition()), "Deleting");
    w.host.run_pass(w.px_clusters(), MAIN).await;
    w.wait_locations(MAIN, "controlPlane", &[(WEB, NODES[0])])
        .await;
    destroying.lift();

    w.wait_removed(WEB).await;
    assert_eq!(w.changes_to(WEB)[earlier..], ["stop", "destroy"]);
    w.wait_locations(MAIN, "controlPlane", &[]).await;
    w.wait_list(w.bed.flavour.shape.claim(), <[_]>::is_empty)
        .await;
}
