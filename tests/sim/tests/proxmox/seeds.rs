//! Which seed a guest reads, and what it then reports.

use crate::client::*;

const META_DATA: (&str, &str) = ("meta-data", "instance-id: ours\nlocal-hostname: node-1\n");
const USER_DATA: (&str, &str) = ("user-data", "#cloud-config\n");

/// An image with a sector for its descriptor, one for its folder, and one for each file.
fn image(label: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let record = |name: &str, sector: usize, size: usize| {
        let mut record = vec![0; 33];
        record[0] = 33 + name.len() as u8;
        record[2..6].copy_from_slice(&(sector as u32).to_le_bytes());
        record[10..14].copy_from_slice(&(size as u32).to_le_bytes());
        record[32] = name.len() as u8;
        [&record, name.as_bytes()].concat()
    };
    let mut image = vec![0; (18 + files.len()) * 2048];
    let mut write = |sector: usize, at: usize, bytes: &[u8]| {
        image[sector * 2048 + at..][..bytes.len()].copy_from_slice(bytes);
    };
    write(16, 0, b"\x01CD001");
    write(16, 40, format!("{label:32}").as_bytes());
    write(16, 156, &record("\0", 17, 2048));
    let mut folder = Vec::new();
    for (sector, (name, text)) in (18..).zip(files) {
        folder.extend(record(name, sector, text.len()));
        write(sector, 0, text.as_bytes());
    }
    write(17, 0, &folder);
    image
}

/// Starts the VM with an image in a drive, and returns the task's exit status.
async fn boot(sim: &Sim, drive: &str, image: &[u8]) -> String {
    let volume = sim.edit(|dc| dc.add_iso("pve1", ISO_STORAGE, "a.iso", image).volume());
    assert_eq!(
        sim.put(&format!("{drive}={volume},media=cdrom")).await,
        "200 OK"
    );
    sim.power("start").await
}

async fn booted(drive: &str, prepare: impl FnOnce(&mut Guest)) -> Sim {
    let sim = Sim::with_vm().await;
    sim.edit_vm(prepare);
    assert_eq!(
        boot(&sim, drive, &image("cidata", &[META_DATA, USER_DATA])).await,
        "OK"
    );
    sim
}

async fn ask(sim: &Sim, question: &str) -> Value {
    sim.get(&format!("{VM}/agent/{question}")).await.data()["result"].take()
}

/// An interface's addresses, but for its link-local one.
async fn addresses(sim: &Sim, name: &str) -> Vec<String> {
    let interfaces = ask(sim, "network-get-interfaces").await;
    let mut interfaces = interfaces.as_array().unwrap().iter();
    let listed = &interfaces.find(|it| it["name"] == name).unwrap()["ip-addresses"];
    let cidr = |it: &Value| format!("{}/{}", it["ip-address"].as_str().unwrap(), it["prefix"]);
    let all = listed.as_array().unwrap().iter().map(cidr);
    all.filter(|address| !address.starts_with("fe80:"))
        .collect()
}

#[tokio::test]
async fn a_guest_reports_the_seed_that_it_read_even_once_that_is_ejected() {
    let sim = booted("ide0", |_| {}).await;
    assert_eq!(sim.put("ide0=none,media=cdrom").await, "200 OK");
    assert_eq!(
        sim.exec("cloud-init status").await,
        (0, "status: done".into())
    );
    assert_eq!(sim.exec("cloud-init query instance_id").await.1, "ours");
    assert_eq!(ask(&sim, "get-host-name").await["host-name"], "node-1");
    let path = format!("{VM}/agent/file-read?file=/var/lib/cloud/data/instance-id");
    assert_eq!(sim.get(&path).await.data()["content"], "ours\n");
}

#[tokio::test]
async fn proxmoxs_own_drive_wins_and_cloud_init_is_done_all_the_same() {
    let sim = booted("ide0", |vm| _ = vm.add_cloud_init_drive("ide2")).await;
    assert_eq!(sim.exec("cloud-init status").await.1, "status: done");
    assert_eq!(sim.exec("cloud-init query instance_id").await.1.len(), 40);
    assert!(sim.guest(200).seed().unwrap().is_proxmoxs);
}

#[tokio::test]
async fn a_cloud_kernel_sees_no_drive_behind_ahci_and_cloud_init_is_then_disabled() {
    for (machine, drive, status) in [
        ("pc", "ide0", "done"),
        ("pc", "sata0", "disabled"),
        ("q35", "ide0", "disabled"),
        ("q35", "scsi1", "done"),
    ] {
        let sim = booted(drive, |vm| {
            vm.set("machine", machine).system = System::DebianCloud
        })
        .await;
        let expected = (0, format!("status: {status}"));
        assert_eq!(
            sim.exec("cloud-init status").await,
            expected,
            "{machine} {drive}"
        );
    }
}

#[tokio::test]
async fn an_image_that_is_no_seed_leaves_a_guest_with_its_fallback_source() {
    for image in [
        image("other", &[META_DATA, USER_DATA]),
        image("cidata", &[META_DATA]),
    ] {
        let sim = Sim::with_vm().await;
        sim.edit_vm(|vm| vm.has_fallback_source = true);
        assert_eq!(boot(&sim, "ide0", &image).await, "OK");
        let status = sim.exec("cloud-init status --long").await.1;
        assert_eq!(status, "status: done\ndetail: DataSourceNone");
        assert_eq!(
            sim.exec("cloud-init query instance_id").await.1,
            "iid-datasource-none"
        );
    }
}

#[tokio::test]
async fn an_arm_vm_does_not_start_with_an_ide_drive() {
    let arms: [fn(&mut Datacenter); 2] = [
        |dc| _ = dc.vm_mut("web").set("arch", "aarch64"),
        |dc| dc.node_mut("pve1").is_arm = true,
    ];
    for make_arm in arms {
        let sim = Sim::with_vm().await;
        sim.edit(make_arm);
        assert!(
            boot(&sim, "ide0", b"seed")
                .await
                .starts_with("start failed")
        );
        assert_eq!(sim.put("delete=ide0").await, "200 OK");
        assert_eq!(boot(&sim, "scsi1", b"seed").await, "OK");
    }
}

#[tokio::test]
async fn flatcar_follows_ignition_and_has_no_cloud_init() {
    let sim = Sim::with_vm().await;
    sim.edit_vm(|vm| vm.system = System::Flatcar);
    let mac = sim.guest(200).mac("net0").unwrap().to_owned();
    let unit = format!("[Match]\nMACAddress={mac}\n[Network]\nAddress=192.0.2.7/24\n");
    let ignition = json!({
        "storage": {"files": [{"path": "/etc/hostname", "contents": {"source": "data:,flat%2D1"}}]},
        "networkd": {"units": [{"contents": unit}]},
    });
    let image = image("cidata", &[META_DATA, ("user-data", &ignition.to_string())]);
    assert_eq!(boot(&sim, "ide0", &image).await, "OK");
    assert_eq!(ask(&sim, "get-osinfo").await["id"], "flatcar");
    assert_eq!(ask(&sim, "get-host-name").await["host-name"], "flat-1");
    assert_eq!(addresses(&sim, "eth0").await, ["192.0.2.7/24"]);
    let exec = sim
        .call(&format!("POST {VM}/agent/exec"), "command=cloud-init")
        .await;
    assert!(exec.line.contains("No such file or directory"), "{exec:?}");
}

#[tokio::test]
async fn a_nic_gets_a_lease_if_it_asks_on_a_bridge_with_a_server() {
    let sim = Sim::with_vm().await;
    assert_eq!(sim.put("net1=virtio,bridge=quiet").await, "200 OK");
    sim.edit_vm(|vm| {
        vm.other_addresses
            .push(("eth0".into(), "192.0.2.9/32".into()))
    });
    let vm = sim.guest(200);
    let link = |nic| json!({"match": {"macaddress": vm.mac(nic)}, "dhcp4": true});
    let netplan = json!({"network": {"ethernets": {"a": link("net0"), "b": link("net1")}}});
    let image = image(
        "cidata",
        &[
            META_DATA,
            USER_DATA,
            ("network-config", &netplan.to_string()),
        ],
    );
    assert_eq!(boot(&sim, "ide0", &image).await, "OK");
    assert_eq!(
        addresses(&sim, "eth0").await,
        ["203.0.113.10/24", "192.0.2.9/32"]
    );
    assert_eq!(addresses(&sim, "eth1").await, [""; 0]);
    sim.edit(|dc| dc.dhcp.bridges.insert("quiet".into()));
    assert_eq!(addresses(&sim, "eth1").await, ["203.0.113.11/24"]);
}
