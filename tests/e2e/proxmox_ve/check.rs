//! The plugin passes `capwasm check` with only the privileges that its manual grants.
//!
//! The machine belongs on `pve2` while the plugin talks to `pve1`, so that Proxmox has to pass
//! requests from node to node.

use std::fs;

use capwasm_testbed::{assert_mentions, originals::ProxmoxVe, tools};
use serde_json::json;

use super::{create_template, for_each_version, manuals_commands, manuals_preparation};
use crate::debugging::check::assert_passes_with;

/// The token that the manual's commands create.
const TOKEN: &str = "capi@pve!capwasm";

/// Lists the guests, HA's entries, and the folder of each file in the storages, as a node sees them.
const INVENTORY: &str = r"
    grep -r ^name: /etc/pve/nodes --include '*.conf'
    find /etc/pve/ha -name '*.cfg' -exec sed -n 's/^\(\S*\):.*/HA \1/p' {} +
    find /run/qemu-server -name '*.pid' -printf 'running %f\n'
    find /var/lib /mnt/shared -type f \( -path '*/images/*' -o -name '*.iso' \) -printf '%h\n'";

for_each_version!(the_plugin_passes_with_local_storage);
async fn the_plugin_passes_with_local_storage(version: u8) {
    let pve = ProxmoxVe::start(version, 2).await.unwrap();
    let storage = "pvesm add dir local-lvm --path /var/lib/disks --content images";
    pve.run("pve1", storage).await;
    add_template(&pve, "pve1", 9000, "pc").await;
    add_template(&pve, "pve2", 9001, "pc").await;
    let commands = manuals_preparation(version);
    pve.run("pve1", &commands).await;
    let for_template = commands.lines().find(|line| line.contains("/vms/9000"));
    let for_second_template = for_template.unwrap().replace("9000", "9001");
    pve.run("pve1", &for_second_template).await;

    let requests = assert_passes(&pve, false).await;

    let own_copy = "POST /api2/json/nodes/pve2/qemu/9001/clone";
    let upload = "POST /api2/json/nodes/pve2/storage/capi-iso/upload";
    assert_mentions(&requests, &[own_copy, upload]);
}

for_each_version!(the_plugin_passes_with_shared_storage_and_ha);
async fn the_plugin_passes_with_shared_storage_and_ha(version: u8) {
    let pve = ProxmoxVe::start(version, 2).await.unwrap();
    let storage = "pvesm add dir local-lvm --path /mnt/shared/disks --content images --shared 1";
    pve.run("pve1", storage).await;
    add_template(&pve, "pve1", 9000, "q35").await;
    let commands = manuals_preparation(version) + &manuals_commands(&["Only for HA"]);
    let local_isos = "--path /var/lib/capi-iso";
    assert_mentions(&commands, &[local_isos]);
    let commands = commands.replace(local_isos, "--path /mnt/shared/isos --shared 1");
    pve.run("pve1", &commands).await;

    let requests = assert_passes(&pve, true).await;

    let upload = "POST /api2/json/nodes/localhost/storage/capi-iso/upload";
    let affinity = match version {
        8 => "POST /api2/json/cluster/ha/groups",
        _ => "POST /api2/json/cluster/ha/rules",
    };
    let registration = "POST /api2/json/cluster/ha/resources";
    assert_mentions(&requests, &[upload, affinity, registration]);
}

/// The template has what a clone must not keep: protection, a balloon above the machine's memory,
/// and Proxmox's own cloud-init drive.
async fn add_template(pve: &ProxmoxVe, node: &str, id: u32, machine: &str) {
    let create = create_template(id, "local-lvm:10");
    let options = "--tags capi --protection 1 --balloon 2048 --ide2 local-lvm:cloudinit";
    let command = format!("{create} {options} --machine {machine}");
    pve.run(node, &command).await;
}

/// Returns the changes that Proxmox has accepted, each as a method and a path on a line.
async fn assert_passes(pve: &ProxmoxVe, is_in_ha: bool) -> String {
    let inventory = || {
        let list = |node| {
            let output = pve.shell(node, INVENTORY).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            let lines = String::from_utf8(output.stdout).unwrap();
            Vec::from_iter(lines.lines().map(|line| format!("{node}: {line}")))
        };
        ["pve1", "pve2"].map(list).concat()
    };
    let credentials = json!(pve.secret_of(TOKEN).await);
    let manifests = fs::read_to_string(tools::source("tests/e2e/proxmox_ve/manifests.yaml"))
        .unwrap()
        .replace("CREDENTIALS", &credentials.to_string())
        .replace("IS_IN_HA", &is_in_ha.to_string());
    assert_passes_with("proxmox", &manifests, inventory).await;

    let log = pve.run("pve1", "cat /var/log/pveproxy/access.log").await;
    // The plugin only warns of some refusals, so passing does not show that the privileges suffice.
    let refused = Vec::from_iter(log.lines().filter(|line| line.contains("\" 403 ")));
    assert_eq!(refused, [""; 0]);
    let lines = log.lines();
    let accepted = lines.filter(|line| line.contains("\" 200 ") && !line.contains("\"GET "));
    Vec::from_iter(accepted.filter_map(|line| line.split('"').nth(1))).join("\n")
}
