//! Gives the VMs of the Proxmox simulator real guests.
//!
//! A container cannot mount an ISO. So a guest's drive is a read-only folder at cloud-init's seed
//! path, which holds the ISO's files while the ISO is in the VM, and nothing otherwise.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use capwasm_sim::proxmox::{Change, Exit, Hypervisor, Options, Pending, Proxmox};
use capwasm_testbed::{process, seed_iso};

use crate::{
    Guest,
    site::{self, BRIDGE, or_panic},
};

/// Where a guest finds the files of the ISO in its drive.
pub const DRIVE: &str = "/var/lib/cloud/seed/nocloud";

/// Many VM templates name their data source. cloud-init then runs at each boot, even without an
/// ISO, which is the harder case.
const DATA_SOURCES: &str = "datasource_list: [NoCloud, None]\n";

/// Starts a simulator that the management cluster's Pods can reach, and whose VMs really boot.
pub async fn start() -> Proxmox {
    let options = Options {
        listen: (site::ADDRESS, 0).into(),
        lock_timeout: Duration::from_secs(10),
        ..Options::default()
    };
    let sim = or_panic(Proxmox::start(options).await);
    sim.set_hypervisor(Arc::new(Guests));
    sim
}

/// The guest of the VM with this ID. It exists from the VM's first start.
pub fn guest(vm: u32) -> Guest {
    Guest::named(&format!("proxmox-{vm}"))
}

struct Guests;

impl Hypervisor for Guests {
    fn apply(self: Arc<Self>, vm: u32, change: Change) -> Pending<Result<()>> {
        // In a task of its own, a helper's panic becomes the error of the simulator's task.
        Box::pin(async move { tokio::spawn(apply(guest(vm), change)).await? })
    }

    fn run(self: Arc<Self>, vm: u32, command: Vec<String>) -> Pending<Result<Exit>> {
        Box::pin(async move {
            let guest = guest(vm);
            // systemd starts the real agent after this target.
            guest.try_exec("systemctl is-active basic.target").await?;
            let mut lxc = process::command(site::path("bin/lxc"));
            lxc.args(["exec", guest.name(), "--"]).args(command);
            let ended = process::run(lxc, "").await?;
            Ok(Exit {
                code: ended.code.context("lxc was killed")?,
                output: ended.stdout,
            })
        })
    }
}

async fn apply(guest: Guest, change: Change) -> Result<()> {
    match change {
        Change::Start { macs, iso } => {
            if !exists(&guest).await {
                create(&guest, &macs).await?;
            }
            fill_drive(&guest, iso.as_deref()).await?;
            guest.start().await;
        }
        Change::SwapIso(iso) => fill_drive(&guest, iso.as_deref()).await?,
        Change::Stop => guest.kill().await,
        Change::Destroy => {
            if exists(&guest).await {
                guest.destroy().await;
                fs::remove_dir_all(drive_folder(&guest))?;
            }
        }
    }
    Ok(())
}

async fn exists(guest: &Guest) -> bool {
    Guest::all().await.contains(guest)
}

async fn create(guest: &Guest, macs: &[String]) -> Result<()> {
    Guest::create(guest.name()).await;
    guest.set("security.devlxd", "false").await;
    for (index, mac) in macs.iter().enumerate() {
        let name = format!("eth{index}");
        let network = format!("network={BRIDGE}");
        let settings = [&*network, &format!("name={name}"), &format!("hwaddr={mac}")];
        guest.add_device(&name, "nic", &settings).await;
    }
    let folder = drive_folder(guest);
    fs::create_dir_all(&folder)?;
    let source = format!("source={}", folder.display());
    let settings = [&*source, &format!("path={DRIVE}"), "readonly=true"];
    guest.add_device("drive", "disk", &settings).await;
    let path = "/etc/cloud/cloud.cfg.d/90-data-sources.cfg";
    guest.write(path, "0644", DATA_SOURCES).await;
    Ok(())
}

fn drive_folder(guest: &Guest) -> PathBuf {
    site::path(&format!("{}.drive", guest.name()))
}

async fn fill_drive(guest: &Guest, iso: Option<&[u8]>) -> Result<()> {
    let folder = drive_folder(guest);
    for entry in fs::read_dir(&folder)? {
        fs::remove_file(entry?.path())?;
    }
    if let Some(iso) = iso {
        for (name, text) in seed_iso::read(iso).await? {
            fs::write(folder.join(name), text)?;
        }
    }
    Ok(())
}
