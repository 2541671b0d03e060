//! The plugin passes `capwasm check` with only the privileges that its manual grants.
//!
//! The machine belongs on `pve2` while the plugin talks to `pve1`, so that Proxmox has to pass
//! requests and the ISO from node to node.

use capwasm_testbed::originals::ProxmoxVe;
use serde_json::json;

use super::{MANUALS_TOKEN, create_template, for_each_version, manuals_preparation};
use crate::debugging::check::assert_passes_with;

/// Lists the guests, and the files of the storages as the node sees them.
const INVENTORY: &str = r"
    grep -r ^name: /etc/pve/nodes --include '*.conf'
    find /run/qemu-server -name '*.pid' -printf 'running %f\n'
    find /var/lib/disks /var/lib/vz /var/lib/capi-iso /mnt/shared -type f -printf '%h\n'";

for_each_version!(the_plugin_passes_with_local_storage);
async fn the_plugin_passes_with_local_storage(version: u8) {
    let pve = ProxmoxVe::start(version, 2).await.unwrap();
    let storage = "pvesm add dir local-lvm --path /var/lib/disks --content images";
    pve.run("pve1", storage).await;
    add_template(&pve, "pve1", 9000).await;
    add_template(&pve, "pve2", 9001).await;
    let commands = manuals_preparation(version);
    pve.run("pve1", &commands).await;
    let for_template = commands.lines().find(|line| line.contains("/vms/9000"));
    let for_second_template = for_template.unwrap().replace("9000", "9001");
    pve.run("pve1", &for_second_template).await;

    assert_passes(&pve, "pve2").await;
}

for_each_version!(the_plugin_passes_with_shared_storage);
async fn the_plugin_passes_with_shared_storage(version: u8) {
    let pve = ProxmoxVe::start(version, 2).await.unwrap();
    let storage = "pvesm add dir local-lvm --path /mnt/shared/disks --content images --shared 1";
    pve.run("pve1", storage).await;
    add_template(&pve, "pve1", 9000).await;
    let commands = manuals_preparation(version);
    let local_isos = "--path /var/lib/capi-iso";
    assert!(commands.contains(local_isos), "{commands}");
    let commands = commands.replace(local_isos, "--path /mnt/shared/isos --shared 1");
    pve.run("pve1", &commands).await;

    assert_passes(&pve, "pve1").await;
}

/// The template has what a clone must not keep: protection, a balloon above the machine's memory,
/// and Proxmox's own cloud-init drive.
async fn add_template(pve: &ProxmoxVe, node: &str, id: u32) {
    let create = create_template(id, "local-lvm:10");
    let options = "--tags capi --protection 1 --balloon 2048 --ide2 local-lvm:cloudinit";
    pve.run(node, &format!("{create} {options}")).await;
}

/// `cloning_node` is the node whose template must be used.
async fn assert_passes(pve: &ProxmoxVe, cloning_node: &str) {
    let inventory = || {
        let list = |node| {
            let script = format!("mkdir -p /var/lib/disks /var/lib/capi-iso{INVENTORY}");
            let output = pve.shell(node, &script).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            let lines = String::from_utf8(output.stdout).unwrap();
            Vec::from_iter(lines.lines().map(|line| format!("{node}: {line}")))
        };
        ["pve1", "pve2"].map(list).concat()
    };
    let credentials = json!(pve.secret_of(MANUALS_TOKEN).await);
    let objects = include_str!("objects.yaml");
    assert_passes_with("proxmox", "Proxmox", objects, credentials, inventory).await;

    let tasks = pve.run(cloning_node, "ls -R /var/log/pve/tasks").await;
    assert!(tasks.contains(":qmclone:"), "{tasks}");
}
