//! Changes of a VM's options, and those that stay pending.

use crate::client::*;

const OK: &str = "200 OK";
const INSERT: &str = "local:iso/a.iso,media=cdrom";

async fn with_iso() -> Sim {
    let sim = Sim::with_vm().await;
    sim.edit(|dc| _ = dc.add_iso("pve1", ISO_STORAGE, "a.iso", b"seed"));
    sim
}

#[tokio::test]
async fn options_are_rewritten_and_a_stale_digest_is_refused() {
    let sim = Sim::with_vm().await;
    let path = format!("{VM}/config");
    let put = format!("PUT {VM}/config");
    let digest = sim.get(&path).await.data()["digest"].take();
    let before = sim.guest(200);
    let form = format!(
        "digest={}&tags=Web%3Bdb%3Bweb&memory=4096&net0=tag=7,model=virtio,bridge=vmbr0.10",
        digest.as_str().unwrap()
    );
    assert_eq!(sim.call(&put, &form).await.data(), Value::Null);
    assert!(
        sim.call(&put, &form)
            .await
            .line
            .starts_with("500 checksum mismatch")
    );

    let config = sim.get(&path).await.data();
    let vm = sim.guest(200);
    assert_eq!([&config["tags"], &config["memory"]], ["db;web", "4096"]);
    assert_ne!(vm.mac("net0"), before.mac("net0"));
    assert_eq!(
        config["net0"],
        format!("virtio={},bridge=vmbr0.10,tag=7", vm.mac("net0").unwrap())
    );

    let form = "net0=virtio=bc:24:11:00:00:0a,bridge=br-lan&delete=tags";
    assert_eq!(sim.run(&format!("POST {path}"), form).await, "OK");
    let vm = sim.guest(200);
    assert_eq!(
        (vm.mac("net0"), vm.get("tags")),
        (Some("BC:24:11:00:00:0A"), None)
    );
}

#[tokio::test]
async fn a_refused_tag_leaves_the_drive_pending_and_a_plain_read_shows_it() {
    let sim = with_iso().await;
    sim.edit(|dc| {
        dc.tag_policy.allow = TagAccess::None;
        dc.token_mut(TOKEN).lacks.insert("Sys.Modify");
    });
    assert_eq!(
        sim.put(&format!("ide0={INSERT}&tags=ours")).await,
        "403 Permission check failed (/, Sys.Modify for modifying tag 'ours')"
    );
    let stored = format!("{INSERT},size=4");
    assert_eq!(
        sim.get(&format!("{VM}/config")).await.data()["ide0"],
        stored
    );
    let current = sim.get(&format!("{VM}/config?current=1")).await.data();
    assert_eq!(current.get("ide0"), None);
    let pending = sim.get(&format!("{VM}/pending")).await.data();
    let expected = json!({"key": "ide0", "pending": stored});
    assert!(pending.as_array().unwrap().contains(&expected), "{pending}");

    assert_eq!(sim.power("start").await, "OK");
    assert_eq!(sim.guest(200).boots[0].config["ide0"], stored);
}

#[tokio::test]
async fn a_running_vm_takes_a_medium_at_once_and_hardware_at_its_next_stop() {
    let sim = with_iso().await;
    assert_eq!(sim.put(&format!("ide0={INSERT}&sata0={INSERT}")).await, OK);
    assert_eq!(sim.power("start").await, "OK");
    let form = "ide0=none,media=cdrom&delete=sata0&cores=4&sockets=2&description=new";
    assert_eq!(sim.put(form).await, OK);
    assert_eq!(sim.put("revert=sockets").await, OK);
    let vm = sim.guest(200);
    assert_eq!(
        ["ide0", "description", "cores"].map(|option| &vm.config[option]),
        ["none,media=cdrom", "new", "2"]
    );
    assert!(vm.get("sata0").is_some());

    assert_eq!(sim.power("stop").await, "OK");
    let vm = sim.guest(200);
    assert_eq!(
        ["cores", "sata0", "sockets"].map(|it| vm.get(it)),
        [Some("4"), None, None]
    );
}

#[tokio::test]
async fn a_new_cd_drive_joins_the_boot_order_and_then_cannot_be_unplugged() {
    let sim = with_iso().await;
    assert_eq!(sim.put(&format!("scsi1={INSERT}")).await, OK);
    assert_eq!(sim.guest(200).get("boot"), Some("order=scsi0;scsi1"));
    assert_eq!(sim.power("start").await, "OK");
    let refused = sim.call(&format!("PUT {VM}/config"), "delete=scsi1").await;
    assert_eq!(refused.blames(), "scsi1");
    assert!(sim.guest(200).pending_deletes.contains("scsi1"));
}

#[tokio::test]
async fn an_iso_replaces_a_disk_in_its_slot() {
    let sim = with_iso().await;
    assert_eq!(sim.put(&format!("scsi0={INSERT}")).await, OK);
    assert_eq!(
        sim.guest(200).get("unused0"),
        Some("local-lvm:vm-200-disk-0")
    );
}

#[tokio::test]
async fn each_request_for_a_disk_makes_a_new_one() {
    let sim = Sim::with_vm().await;
    for number in [1, 2] {
        let form = "scsi1=local-lvm:20,ssd=1,discard=on";
        assert_eq!(sim.run(&format!("POST {VM}/config"), form).await, "OK");
        let expected = format!("local-lvm:vm-200-disk-{number},discard=on,size=20G,ssd=1");
        assert_eq!(sim.guest(200).config["scsi1"], expected);
    }
    assert_eq!(
        sim.guest(200).get("unused0"),
        Some("local-lvm:vm-200-disk-1")
    );
    let listed = sim
        .get("/nodes/pve1/storage/local-lvm/content")
        .await
        .data();
    let volumes = listed.as_array().unwrap().iter();
    assert_eq!(volumes.filter(|it| it["vmid"] == 200).count(), 3);
}

#[tokio::test]
async fn a_disk_needs_a_storage_and_a_bus_that_can_take_it() {
    let sim = Sim::with_vm().await;
    sim.edit(|dc| dc.leave_free("pve1", LOCAL_STORAGE, 0));
    for (form, words) in [
        ("scsi1=local:20", "400 "),
        ("sata0=local-lvm:20,iothread=1", "400 "),
        ("virtio0=none,media=cdrom", "400 "),
        ("scsi1=missing:20", "storage 'missing' does not exist"),
        (
            "scsi1=local-lvm:20,format=qcow2",
            "unsupported format 'qcow2'",
        ),
        ("scsi1=local-lvm:20", "No space left on device"),
    ] {
        let line = sim.put(form).await;
        assert!(line.contains(words), "{form}: {line}");
    }
}

#[tokio::test]
async fn memory_cannot_go_below_the_balloon() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| _ = vm.set("balloon", "2048"));
    let refusal = "balloon value too large (must be smaller than assigned memory)";
    let post = format!("POST {VM}/config");
    assert_eq!(
        sim.call(&post, "memory=1024").await.line,
        format!("500 {refusal}")
    );
    assert_eq!(sim.put("memory=1024&balloon=1024").await, OK);
}

#[tokio::test]
async fn protection_guards_drives_even_from_the_request_that_clears_it() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| _ = vm.add_cloud_init_drive("ide2").set("protection", "1"));
    assert_eq!(
        sim.put("protection=0&delete=ide2").await,
        "500 can't remove drive 'ide2' - protection mode enabled"
    );
    assert_eq!(sim.put("protection=0").await, OK);
    assert_eq!(sim.put("delete=ide2").await, OK);
    assert_eq!(
        ["ide2", "unused0"].map(|it| sim.guest(200).config.contains_key(it)),
        [false; 2]
    );
}

#[tokio::test]
async fn more_vcpus_than_cores_are_stored_and_fail_the_start() {
    let sim = Sim::with_vm().await;
    assert_eq!(sim.put("vcpus=4").await, OK);
    assert!(sim.power("start").await.starts_with("start failed"));
    assert_eq!(sim.put("sockets=2").await, OK);
    assert_eq!(sim.power("start").await, "OK");
}
