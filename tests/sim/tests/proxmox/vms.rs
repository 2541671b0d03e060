//! Options, disks, power and the agent.

use crate::client::*;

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
    let power = async |change| sim.run(&format!("POST {VM}/status/{change}"), "").await;
    assert_eq!(power("start").await, "OK");
    assert_eq!(power("start").await, "VM 200 already running");

    sim.edit_vm(|vm| vm.power = Power::Paused);
    let status = sim.get(&format!("{VM}/status/current")).await.data();
    assert_eq!(
        [&status["status"], &status["qmpstatus"]],
        ["running", "paused"]
    );
    assert_eq!(power("resume").await, "OK");

    sim.edit_vm(Guest::hibernate);
    assert_eq!(power("stop").await, "VM is locked (suspended)");
    assert_eq!(power("start").await, "OK");
    sim.edit_vm(|vm| _ = vm.set("lock", "backup"));
    assert_eq!(power("stop").await, "VM is locked (backup)");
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
}

#[tokio::test]
async fn destroying_needs_a_stopped_unprotected_vm_and_purge_for_ha() {
    let sim = Sim::with_vm().await;
    let plain = format!("DELETE {VM}");
    let purge = format!("DELETE {VM}?purge=1");
    sim.edit_vm(|vm| {
        vm.ha = true;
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
async fn the_agent_says_why_it_cannot_answer() {
    let sim = Sim::with_vm().await;
    let ask = async || sim.get(&format!("{VM}/agent/get-osinfo")).await.line;
    assert_eq!(ask().await, "500 VM 200 is not running");
    sim.edit_vm(|vm| (vm.power, vm.agent) = (Power::Running, Agent::NotRunning));
    assert_eq!(ask().await, "500 QEMU guest agent is not running");
    sim.edit_vm(|vm| vm.agent = Agent::Running);
    assert_eq!(ask().await, "200 OK");
    sim.edit_vm(|vm| _ = vm.unset("agent"));
    assert_eq!(ask().await, "500 No QEMU guest agent configured");
}

#[tokio::test]
async fn a_command_is_an_array_and_its_result_is_given_once() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| (vm.power, vm.cloud_init) = (Power::Running, CloudInit::DoneWithWarnings));
    let exec = format!("POST {VM}/agent/exec");
    let joined = sim.call(&exec, "command=cloud-init+status").await;
    assert!(joined.line.contains("No such file"), "{joined:?}");
    let started = sim
        .call(&exec, "command=cloud-init&command=status")
        .await
        .data();
    let status = format!("{VM}/agent/exec-status?pid={}", started["pid"]);
    let expected = json!({"exited": 1, "exitcode": 2, "out-data": "status: done\n"});
    assert_eq!(sim.get(&status).await.data(), expected);
    assert!(sim.get(&status).await.line.ends_with("does not exist"));
}
