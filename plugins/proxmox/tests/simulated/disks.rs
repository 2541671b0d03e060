//! Tests of the disks that a machine has besides its template's.

use crate::world::*;

fn with_volumes(volumes: Value) -> Value {
    json!({"disks": {"additionalVolumes": volumes}})
}

#[test]
fn further_disks_exist_at_the_first_boot_and_the_iso_leaves_their_slots_alone() {
    for w in &World::new_installations() {
        w.sim.edit(|dc| {
            dc.storages.insert("bulk".into(), Storage::local("images"));
            dc.guest_mut(TEMPLATE).set("machine", "q35");
        });
        w.allow("/storage/bulk", "CapiDisks");
        let volumes = json!([
            {"disk": "scsi1", "sizeGb": 20, "discard": true, "ssd": true},
            {"disk": "virtio3", "sizeGb": 30, "storage": "bulk", "format": "qcow2", "iothread": true},
        ]);
        w.add_machine("web", with_volumes(volumes));
        w.wait_ready("web");
        let config = only(w.vm("web").boots).config;
        assert_mentions(
            &config["scsi1"],
            &["local-lvm:", "size=20G", "discard=on", "ssd=1"],
        );
        assert_mentions(
            &config["virtio3"],
            &["bulk:", ".qcow2", "size=30G", "iothread=1"],
        );
        assert_mentions(&config["scsi2"], &["media=cdrom"]);
    }
}

#[test]
fn a_lost_reply_or_a_failed_task_allocates_no_second_disk() {
    let w = World::new_installation(Version::V1Alpha2, Release::New);
    for (name, effect) in [("lost", Effect::LoseReply), ("failed", Effect::FailTask)] {
        let fault = w.inject_once(name, "set-config", effect);
        w.add_machine(name, with_volumes(json!([{"disk": "scsi1", "sizeGb": 20}])));
        w.wait_ready(name);
        assert_eq!(fault.hits(), 1);
        assert!(
            w.calls_about(name, "set-config")[0]
                .param("scsi1")
                .is_some()
        );
        let vm = w.vm(name);
        assert_eq!(
            (vm.property("scsi1", "size"), vm.get("unused0")),
            (Some("20G"), None)
        );
    }
}

#[test]
fn a_taken_slot_or_a_missing_storage_is_reported_before_the_clone() {
    let w = World::new_installation(Version::V1Alpha2, Release::New);
    w.add_machine(
        "taken",
        with_volumes(json!([{"disk": "scsi0", "sizeGb": 20}])),
    );
    w.wait_blocked("taken", "UnsuitableTemplate");
    let volume = json!({"disk": "scsi1", "sizeGb": 20, "storage": "typo"});
    w.add_machine("astray", with_volumes(json!([volume])));
    w.wait_shown("astray", "NoUsableNode", &["no storage typo"]);
    assert_eq!(w.sim.calls_to("clone"), []);
}

#[test]
fn a_further_disk_goes_to_the_storage_of_the_disk_that_the_vm_boots_from() {
    for (others, boot) in [
        (&["efidisk0", "tpmstate0"][..], None),
        (&["scsi0"], Some(("boot", "order=net0;virtio0;scsi0"))),
        (&["scsi0"], Some(("bootdisk", "virtio0"))),
    ] {
        let w = World::new_installation(Version::V1Alpha2, Release::New);
        let refusal = w.inject("web", "set-config", Effect::Fail(500));
        w.sim
            .edit(|dc| dc.storages.insert("bulk".into(), Storage::local("images")));
        w.allow("/storage/bulk", "CapiDisks");
        let volumes = json!([
            {"disk": "scsi1", "sizeGb": 20, "storage": "bulk"},
            {"disk": "scsi2", "sizeGb": 20},
        ]);
        w.add_machine("web", with_volumes(volumes));
        w.wait_hits(&refusal, 1);
        w.sim.edit(|dc| {
            let vm = dc.vm_mut("web");
            let (id, disk) = (vm.id, vm.config["scsi0"].clone());
            vm.unset("scsi0").unset("boot").set("virtio0", &disk);
            for (index, slot) in others.iter().enumerate() {
                vm.set(slot, &format!("bulk:{id}/vm-{id}-disk-{index}.raw,size=4M"));
            }
            if let Some((option, value)) = boot {
                vm.set(option, value);
            }
        });
        refusal.lift();
        w.wait_ready("web");
        assert_mentions(&w.vm("web").config["scsi2"], &["local-lvm:"]);
    }
}
