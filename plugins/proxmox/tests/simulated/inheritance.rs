//! Tests of templates with drives and options that would keep a clone from working.

use crate::world::*;

type Change = fn(&mut Guest) -> &mut Guest;

/// Returns a new installation whose template has been changed.
fn with_template(change: Change) -> World {
    let w = World::new_installation(Version::V1Alpha2, Release::New);
    w.sim.edit(|dc| {
        change(dc.guest_mut(TEMPLATE));
    });
    w
}

fn move_disk<'a>(vm: &'a mut Guest, slot: &str) -> &'a mut Guest {
    let disk = vm.get("scsi0").expect("a disk").to_owned();
    vm.unset("scsi0").unset("boot").set(slot, &disk)
}

fn cloud_kernel_on_q35(vm: &mut Guest) -> &mut Guest {
    vm.system = System::DebianCloud;
    vm.set("machine", "pc-q35-9.0")
}

#[test]
fn the_iso_goes_into_a_free_slot_that_the_guest_sees() {
    let cases: [(Change, _); 8] = [
        (|vm| vm.add_cloud_init_drive("ide2"), "ide0"),
        (|vm| vm.add_cloud_init_drive("ide0"), "ide0"),
        (|vm| vm.set("ide0", "none,media=cdrom"), "ide0"),
        (|vm| move_disk(vm, "ide0"), "ide2"),
        (|vm| move_disk(vm, "sata0").set("machine", "q35"), "ide0"),
        (cloud_kernel_on_q35, "scsi1"),
        (|vm| vm.set("arch", "aarch64"), "scsi1"),
        (
            |vm| move_disk(vm, "virtio0").unset("scsihw").set("bios", "ovmf"),
            "scsi0",
        ),
    ];
    for (index, (change, slot)) in cases.into_iter().enumerate() {
        let w = with_template(change);
        let before = w.holdings();
        w.add_machine("web", json!({}));
        w.join("web");
        let vm = w.vm("web");
        let boot = only(&vm.boots);
        assert_mentions(&boot.config[slot], &[&iso_name(&vm)]);
        let seed = boot.seed.as_ref().expect("a seed");
        assert_eq!(Some(&*seed.instance_id), vm.uuid(), "{index}");
        let has = |word| vm.config.values().any(|value| value.contains(word));
        assert!(has("size=10G") && !has("cloudinit"), "{vm:#?}");
        assert!(vm.get("unused0").is_none(), "{vm:#?}");
        if slot == "scsi0" {
            assert_eq!(vm.get("scsihw"), Some("virtio-scsi-pci"));
        }

        w.wait_until("the ISO to go", || w.holdings().isos.is_empty());
        assert_eq!(w.vm("web").get(slot), Some("none,media=cdrom"));
        w.remove_machine("web");
        assert_eq!(w.holdings(), before);
    }
}

#[test]
fn a_further_disk_is_no_sign_of_the_guests_drivers() {
    let cases: [(Change, _, _); 3] = [
        (cloud_kernel_on_q35, "scsi1", "scsi0"),
        (cloud_kernel_on_q35, "sata1", "scsi0"),
        (|vm| vm, "scsi1", "ide0"),
    ];
    for (change, disk, slot) in cases {
        let w = with_template(change);
        w.sim.edit(|dc| {
            move_disk(dc.guest_mut(TEMPLATE), "virtio0").set("scsihw", "lsi");
        });
        let volumes = json!([{"disk": disk, "sizeGb": 20}]);
        w.add_machine("web", json!({"disks": {"additionalVolumes": volumes}}));
        w.wait_ready("web");
        let config = only(w.vm("web").boots).config;
        assert_mentions(&config[slot], &["media=cdrom"]);
        assert_eq!(config["scsihw"], "virtio-scsi-pci", "{disk} and {slot}");
    }
}

#[test]
fn a_template_that_lacks_the_boot_disk_is_not_cloned() {
    let w = with_template(|vm| move_disk(vm, "virtio0"));
    w.add_machine("web", with_disk(20));
    w.wait_blocked("web", "UnsuitableTemplate");
    w.wait_shown("web", "UnsuitableTemplate", &["9000", "scsi0"]);
}

#[test]
fn an_empty_drive_of_the_template_is_no_sign_that_a_vm_has_had_its_iso() {
    let w = with_template(|vm| vm.set("ide0", "none,media=cdrom"));
    let refusal = w.inject("early", "set-config", Effect::Fail(500));
    w.add_machine("early", json!({"numCores": 4}));
    w.wait_hits(&refusal, 1);
    w.sim.edit(|dc| dc.vm_mut("early").power = Power::Running);
    assert!(!w.is_ready(&w.wait_shown("early", "StartedEarly", &[])));
}

#[test]
fn a_vm_without_tags_is_known_to_have_booted_after_an_old_backup_is_restored() {
    assert_not_prepared_again_after_a_restore(Power::Running);
}

#[test]
fn a_stopped_vm_gets_no_second_iso_after_an_old_backup_is_restored() {
    assert_not_prepared_again_after_a_restore(Power::Stopped);
}

fn assert_not_prepared_again_after_a_restore(power: Power) {
    let w = with_template(cloud_kernel_on_q35);
    w.sim.edit(|dc| dc.tag_policy.allow = TagAccess::None);
    w.add_machine("web", json!({}));
    let backup = w.wait_machine("web", |it| it.text("/status/taskRef").contains("qmclone"));
    w.join("web");
    w.wait_until("the ISO to go", || w.holdings().isos.is_empty());
    w.after_pass("web");
    w.while_paused("web", || {
        w.sim.edit(|dc| dc.vm_mut("web").power = power);
        w.annotate(w.px_machines(), "web", STATE, backup.annotation(STATE));
        w.patch_status(w.px_machines(), "web", Value::Null);
        w.patch(MACHINE, "web", json!({"spec": {"providerID": null}}));
    });
    w.wait_ready("web");
    assert_eq!(w.calls_about("web", "upload").len(), 1);
}

#[test]
fn protection_is_cleared_and_limits_are_lowered_on_the_clone_alone() {
    let w = with_template(|vm| {
        vm.set("protection", "1").add_cloud_init_drive("ide2");
        vm.set("balloon", "2048").set("vcpus", "2")
    });
    let before = w.holdings();
    w.add_machine("small", json!({"memoryMiB": 1024, "numCores": 1}));
    w.add_machine("large", json!({"memoryMiB": 4096, "numCores": 4}));
    for (name, limits) in [("small", ["1024", "1"]), ("large", ["2048", "2"])] {
        w.wait_ready(name);
        let vm = w.vm(name);
        assert_eq!(["balloon", "vcpus"].map(|it| vm.get(it)), limits.map(Some));
        w.remove_machine(name);
    }

    let task = w.inject("unborn", "clone", Effect::HoldTask);
    w.add_machine("unborn", json!({}));
    w.wait_hits(&task, 1);
    w.begin_removal("unborn");
    task.lift();
    w.wait_removed("unborn");
    assert_eq!(w.holdings(), before);
}

#[test]
fn a_tag_policy_costs_only_the_tags_that_it_refuses() {
    let w = with_template(|vm| vm);
    w.sim.edit(|dc| {
        dc.tag_policy.allow = TagAccess::List;
        dc.tag_policy.list.insert("blue".into());
    });
    w.add_machine("web", json!({"tags": ["blue"], "numCores": 4}));
    w.join("web");
    w.wait_until("the ISO to go", || w.holdings().isos.is_empty());
    let vm = w.vm("web");
    assert_eq!(vm.tags(), ["blue", "capi", "ubuntu-2404"]);
    assert!(vm.pending.is_empty() && vm.seed().is_some(), "{vm:#?}");
    assert_eq!(w.warnings("web"), ["TagsNotSet"]);
}

#[test]
fn a_pending_value_does_not_count_as_set() {
    let w = with_template(|vm| vm);
    let refusal = w.inject("web", "set-config", Effect::Fail(500));
    w.add_machine("web", json!({"numCores": 4}));
    w.wait_hits(&refusal, 1);
    w.sim.edit(|dc| {
        let vm = dc.vm_mut("web");
        let drive = format!("{MANUALS_ISO_STORAGE}:iso/{},media=cdrom", iso_name(vm));
        vm.pending.insert("ide0".into(), drive);
    });
    w.after_pass("web");
    assert_eq!(w.calls_about("web", "start"), []);
    w.sim.edit(|dc| dc.vm_mut("web").pending.clear());
    refusal.lift();
    w.wait_ready("web");
    assert!(w.vm("web").seed().is_some());
}
