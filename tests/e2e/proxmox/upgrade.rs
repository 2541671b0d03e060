//! Tests of what the first release and the original provider left behind: VMs without marks,
//! machines without records, and a Secret that its clusters own.

use super::{network_helpers::*, vm_helpers::*};

scenarios!(what_was_made_before_marks_is_kept_and_can_be_deleted);

const CLONE_RECORD: &str = "proxmox.capwasm.cluster.x-k8s.io/clone";
const ISO_RECORD: &str = "proxmox.capwasm.cluster.x-k8s.io/iso";
const HELD: &str = "proxmox.capwasm.cluster.x-k8s.io/secret";
const OLD_FINALIZER: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io/secret";

const READY: [&str; 3] = ["ready", "restored", "failed"];
/// The machines that are being cloned: two by the first release, and one by the original provider.
const CLONING: [&str; 3] = ["cloning", "abandoned", "original"];

async fn what_was_made_before_marks_is_kept_and_can_be_deleted(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    let empty = w.holdings();
    let tasks = CLONING.map(|name| w.inject(name, "clone", Effect::HoldTask));
    for name in READY.into_iter().chain(CLONING) {
        w.add_machine(name, json!({})).await;
    }
    for name in READY {
        w.wait_ready(name).await;
    }
    for name in CLONING {
        w.wait_machine(name, |it| it.text("/status/taskRef").contains("qmclone"))
            .await;
    }
    w.host.kill();
    drop(tasks);
    eventually("the clones to finish", async || {
        let is_finished = CLONING.iter().all(|name| w.has_vm(name));
        is_finished.then_some(()).ok_or(String::new())
    })
    .await;
    downgrade_machines(&w).await;
    downgrade_secret(&w).await;
    w.begin_removal("abandoned").await;

    let vms = READY.map(|name| w.vm(name));
    let audit = w.bed.audit();
    let changes = READY.map(|name| w.changes_to(name));
    w.host.restart();
    w.wait_removed("abandoned").await;
    assert!(!w.has_vm("abandoned"));
    for name in READY.into_iter().chain(["cloning", "original"]) {
        let is_taken_over = |it: &Object| it.holds("Ready") && it.annotation(BACKEND).is_some();
        let machine = w.wait_machine(name, is_taken_over).await;
        assert_not_failed(&machine);
        let old = [CLONE_RECORD, ISO_RECORD].map(|key| machine.annotation(key));
        assert_eq!(old, [None; 2], "{name}");
        assert_eq!(w.calls_about(name, "clone").len(), 1, "{name}");
    }
    assert_eq!(READY.map(|name| w.vm(name)), vms);
    assert_eq!(READY.map(|name| w.changes_to(name)), changes);

    let secret = w
        .wait(SECRET, CREDENTIALS, |it| it.finalizers() == [HELD_BY_HOST])
        .await;
    assert_eq!(secret.owner("ProxmoxCluster"), None);
    w.wait(w.px_clusters(), MAIN, |it| it.annotation(HELD).is_none())
        .await;
    for write in audit.requests().iter().filter(|it| it.concerns(SECRET)) {
        let finalizers = write.body.pointer("/metadata/finalizers");
        assert!(finalizers.is_none_or(|it| it[0].is_string()), "{write:?}");
    }

    w.remove_cluster(MAIN).await;
    assert_eq!(w.holdings(), empty);
    let secret = w
        .wait(SECRET, CREDENTIALS, |it| it.finalizers().is_empty())
        .await;
    assert!(!secret.is_terminating());
}

/// Replaces all of an object's annotations.
async fn set_annotations(w: &World, kind: Kind, name: &str, annotations: Value) {
    for annotations in [Value::Null, annotations] {
        let patch = json!({"metadata": {"annotations": annotations}});
        w.patch(kind, name, patch).await;
    }
}

async fn downgrade_machines(w: &World) {
    let kind = w.px_machines();
    let iso = json!({"sent": 1, "node": NODES[0], "storage": ISO_STORAGE});
    let clone = json!({"sent": 1, "server": w.sim.url(), "memoryMiB": 2048, "refused": false});
    for name in READY.into_iter().chain(CLONING) {
        w.sim.edit(|dc| _ = dc.vm_mut(name).unset("description"));
        let annotations = match name {
            "original" => json!({}),
            "cloning" | "abandoned" => json!({CLONE_RECORD: clone.to_string()}),
            _ => json!({ISO_RECORD: iso.to_string()}),
        };
        set_annotations(w, kind, name, annotations).await;
    }
    for name in READY {
        let vm = w.vm(name);
        w.sim.edit(|dc| {
            let iso = dc.isos.iter_mut().find(|it| it.name == iso_name(&vm));
            let iso = iso.expect("an ISO");
            iso.name = format!("user-data-{}.iso", vm.id);
            let drive = format!("{},media=cdrom", iso.volume());
            dc.vm_mut(name).set("ide0", &drive);
        });
    }
    for name in ["restored", "cloning"] {
        w.patch_status(kind, name, Value::Null).await;
    }
    let message = "VM 100 has another name or UUID now";
    let conditions = json!([{
        "type": w.vm_condition(), "status": "False", "reason": "VMProvisionFailed",
        "message": format!("UnkownMachine: {message}"), "lastTransitionTime": "2025-01-01T00:00:00Z",
    }]);
    let fields = json!({"failureReason": "UnkownMachine", "failureMessage": message});
    let status = merged(json!({"conditions": conditions}), w.pick(fields, json!({})));
    w.patch_status(kind, "failed", status).await;
}

async fn downgrade_secret(w: &World) {
    let held = json!({HELD: format!("{}/{CREDENTIALS}", w.namespace())});
    set_annotations(w, w.px_clusters(), MAIN, held).await;
    let cluster = w.get(w.px_clusters(), MAIN).await;
    let owner = json!({
        "apiVersion": cluster["apiVersion"], "kind": cluster["kind"], "name": MAIN, "uid": cluster.uid(),
    });
    let metadata =
        json!({"labels": null, "finalizers": [OLD_FINALIZER], "ownerReferences": [owner]});
    w.patch(SECRET, CREDENTIALS, json!({"metadata": metadata}))
        .await;
}
