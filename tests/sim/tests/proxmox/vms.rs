//! Resizing, power and destruction.

use crate::client::*;

#[tokio::test]
async fn a_disk_only_grows_and_old_servers_grow_it_at_once() {
    let sim = Sim::with_vm().await;
    let resize = format!("PUT {VM}/resize");
    for (form, exit) in [
        ("disk=scsi0&size=9G", "shrinking disks is not supported"),
        ("disk=scsi1&size=20G", "disk 'scsi1' does not exist"),
        ("disk=scsi0&size=10G", "OK"),
        ("disk=scsi0&size=%2B512M", "OK"),
    ] {
        assert_eq!(sim.run(&resize, form).await, exit);
    }
    assert_eq!(sim.guest(200).property("scsi0", "size"), Some("10752M"));
    sim.configure(|options| options.release = Release::Old);
    assert_eq!(
        sim.call(&resize, "disk=scsi0&size=20G").await.data(),
        Value::Null
    );
    assert_eq!(sim.guest(200).property("scsi0", "size"), Some("20G"));
}

#[tokio::test]
async fn power_changes_fail_inside_their_tasks() {
    let sim = Sim::with_vm().await;
    let resume = sim.call(&format!("POST {VM}/status/resume"), "").await;
    assert_eq!(resume.line, "500 VM 200 not running");
    assert_eq!(sim.power("start").await, "OK");
    assert_eq!(sim.power("start").await, "VM 200 already running");

    sim.edit_vm(|vm| vm.power = Power::Paused);
    let status = sim.get(&format!("{VM}/status/current")).await.data();
    assert_eq!(
        [&status["status"], &status["qmpstatus"]],
        ["running", "paused"]
    );
    assert_eq!(sim.power("resume").await, "OK");

    sim.edit_vm(Guest::hibernate);
    assert_eq!(sim.power("stop").await, "OK");
    assert_eq!(sim.guest(200).get("lock"), Some("suspended"));
    assert_eq!(sim.power("start").await, "OK");
    sim.edit_vm(|vm| _ = vm.set("lock", "backup"));
    assert_eq!(sim.power("stop").await, "VM is locked (backup)");
    assert_eq!(sim.guest(200).power, Power::Running);
}

#[tokio::test]
async fn a_running_task_keeps_others_from_its_vm() {
    let sim = Sim::with_vm().await;
    let _hold = sim.inject(Calls::to("resize"), Effect::HoldTask);
    sim.call(&format!("PUT {VM}/resize"), "disk=scsi0&size=20G")
        .await
        .data();
    let timeout = "can't lock file '/var/lock/qemu-server/lock-200.conf' - got timeout";
    assert_eq!(
        sim.run(&format!("POST {VM}/status/start"), "").await,
        timeout
    );
    let change = sim.call(&format!("PUT {VM}/config"), "cores=4").await;
    assert_eq!(change.line, format!("500 {timeout}"));
    let post = format!("POST {VM}/config");
    assert_eq!(
        sim.call(&post, "cores=4").await.line,
        format!("500 {timeout}")
    );
}

#[tokio::test]
async fn destroying_needs_a_stopped_unprotected_vm_and_purge_for_ha() {
    let sim = Sim::with_vm().await;
    let plain = format!("DELETE {VM}");
    let purge = format!("DELETE {VM}?purge=1");
    sim.edit_vm(|vm| {
        vm.ha = true;
        vm.ha_options.insert("state".into(), "ignored".into());
        vm.power = Power::Paused;
        vm.set("protection", "1");
    });
    assert!(
        sim.call(&purge, "")
            .await
            .line
            .ends_with("protection mode enabled")
    );
    sim.edit_vm(|vm| _ = vm.unset("protection"));
    assert_eq!(
        sim.call(&purge, "").await.line,
        "500 VM 200 is running - destroy failed"
    );
    sim.edit_vm(|vm| vm.power = Power::Stopped);
    assert!(
        sim.call(&plain, "")
            .await
            .line
            .contains("used in HA resources")
    );
    assert_eq!(sim.run(&purge, "").await, "OK");
    assert!(sim.datacenter().vm("web").is_none());
}

#[tokio::test]
async fn a_hibernated_vm_is_destroyed_as_it_is() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(Guest::hibernate);
    assert_eq!(sim.run(&format!("DELETE {VM}"), "").await, "OK");
    assert!(sim.datacenter().vm("web").is_none());
}
