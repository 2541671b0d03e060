//! What the simulator asks of a hypervisor that runs real guests.

use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::client::*;

/// Records changes. Its guests repeat a command's words, and the foreign VM has no guest.
#[derive(Default)]
struct Recorder(Mutex<Vec<(u32, Change)>>);

impl Hypervisor for Recorder {
    fn apply(self: Arc<Self>, vm: u32, change: Change) -> Pending<Result<()>> {
        Box::pin(async move {
            ensure!(vm != FOREIGN_VM, "there is no such guest");
            self.0.lock().push((vm, change));
            Ok(())
        })
    }

    fn run(self: Arc<Self>, vm: u32, command: Vec<String>) -> Pending<Result<Exit>> {
        Box::pin(async move {
            ensure!(vm != FOREIGN_VM, "there is no such guest");
            let output = command.join(" ");
            Ok(Exit { code: 3, output })
        })
    }
}

async fn start() -> (Sim, Arc<Recorder>) {
    let sim = Sim::with_vm().await;
    let recorder = Arc::<Recorder>::default();
    sim.set_hypervisor(recorder.clone());
    (sim, recorder)
}

#[tokio::test]
async fn a_guest_follows_the_power_and_the_drive_of_its_vm() {
    let (sim, recorder) = start().await;
    sim.edit(|dc| dc.add_iso("pve1", ISO_STORAGE, "a.iso", b"seed").volume());
    let configure = format!("PUT {VM}/config");
    let insert = "ide0=local:iso/a.iso,media=cdrom";
    sim.call(&configure, insert).await.data();
    assert_eq!(sim.run(&format!("POST {VM}/status/start"), "").await, "OK");
    sim.call(&configure, "tags=web").await.data();
    sim.call(&configure, "ide0=none,media=cdrom").await.data();
    assert_ne!(sim.run(&format!("POST {VM}/status/start"), "").await, "OK");
    assert_eq!(sim.run(&format!("POST {VM}/status/stop"), "").await, "OK");
    let macs = vec![sim.guest(200).mac("net0").unwrap().into()];
    assert_eq!(sim.run(&format!("DELETE {VM}"), "").await, "OK");

    let iso = Some("seed".into());
    let changes = [
        Change::Start { macs, iso },
        Change::SwapIso(None),
        Change::Stop,
        Change::Destroy,
    ];
    assert_eq!(*recorder.0.lock(), changes.map(|change| (200, change)));
}

#[tokio::test]
async fn the_guest_answers_for_the_agent() {
    let (sim, _) = start().await;
    sim.edit_vm(|vm| vm.power = Power::Running);
    let exec = format!("POST {VM}/agent/exec");
    let started = sim.call(&exec, "command=uname&command=-r").await.data();
    let status = format!("{VM}/agent/exec-status?pid={}", started["pid"]);
    let exit = loop {
        let exit = sim.get(&status).await.data();
        if exit["exited"] == 1 {
            break exit;
        }
    };
    let expected = json!({"exited": 1, "exitcode": 3, "out-data": "uname -r", "out-truncated": 0});
    assert_eq!(exit, expected);
}

#[tokio::test]
async fn a_failure_of_the_hypervisor_reaches_the_caller() {
    let (sim, _) = start().await;
    let vm = format!("/nodes/pve2/qemu/{FOREIGN_VM}");
    let ping = sim.get(&format!("{vm}/agent/get-osinfo")).await;
    assert_eq!(ping.line, "500 QEMU guest agent is not running");
    let exit = sim.run(&format!("POST {vm}/status/stop"), "").await;
    assert_eq!(exit, "there is no such guest");
}
