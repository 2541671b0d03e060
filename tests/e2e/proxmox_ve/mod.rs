//! The Proxmox plugin and the Proxmox simulator, against Proxmox VE's own API server.

mod check;
mod conformance;

use capwasm_testbed::manual;

/// The commands under these headings of the plugin's manual.
fn manuals_commands(headings: &[&str]) -> String {
    let blocks = headings.iter().flat_map(|heading| {
        let page = "operating/providers/proxmox.md";
        manual::blocks(page, &format!("### {heading}"), "sh")
    });
    blocks.collect()
}

/// The commands with which the manual prepares this version of Proxmox VE.
fn manuals_preparation(version: u8) -> String {
    manuals_commands(&["Every version", &format!("Proxmox VE {version}")])
}

/// The command that makes a template with the options of the simulator's. `disk` is such as
/// `local-lvm:10`.
fn create_template(id: u32, disk: &str) -> String {
    format!(
        "qm create {id} --template 1 --name template --agent 1 --cores 2 --memory 2048 \
         --net0 virtio,bridge=vmbr0 --scsihw virtio-scsi-pci --scsi0 {disk} --boot order=scsi0"
    )
}

/// Turns an `async fn(u8)` into a test for each major version.
macro_rules! for_each_version {
    ($scenario:ident) => {
        mod $scenario {
            $crate::proxmox_ve::for_each_version!($scenario: version_8 8, version_9 9);
        }
    };
    ($scenario:ident: $($test:ident $version:literal),+) => {$(
        #[tokio::test]
        #[ignore = "make test-originals runs it"]
        async fn $test() {
            super::$scenario($version).await;
        }
    )+};
}
use for_each_version;
