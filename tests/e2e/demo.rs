//! Runs `make demo` as a newcomer would, and checks its output and its cleanup.

use std::{fs, process::Command};

use capwasm_testbed::{
    eventually,
    process::{self, Process, Signal},
    tools,
};
use tempfile::TempDir;

/// The demo, or another command that starts a cluster and must clean up after itself.
pub struct Demo {
    pub process: Process,
    /// The demo's `TMPDIR`.
    files: TempDir,
    _log: TempDir,
}

impl Demo {
    pub fn start(arguments: &[&str]) -> Self {
        let mut command = process::command(env!("CARGO_BIN_EXE_capwasm-demo"));
        command.args(arguments);
        Self::spawn(command)
    }

    pub fn spawn(mut command: Command) -> Self {
        let files = process::scratch("demo");
        let log = process::scratch("demo-log");
        command.env("TMPDIR", files.path());
        let process = Process::spawn(&mut command, &log.path().join("output")).unwrap();
        Self {
            process,
            files,
            _log: log,
        }
    }

    /// Waits for each text in turn, and returns the rest of the last one's line.
    pub async fn wait_for(&mut self, texts: &[&str]) -> String {
        let mut rest = String::new();
        for text in texts {
            rest = eventually(&format!("the demo to print {text:?}"), async || {
                let has_ended = self.process.status().is_some();
                let output = self.process.log();
                let rest = output
                    .split_once(text)
                    .and_then(|(_, rest)| rest.split_once('\n'));
                assert!(
                    rest.is_some() || !has_ended,
                    "the demo ended without {text:?}:\n{output}"
                );
                rest.map(|(rest, _)| rest.to_owned()).ok_or(output)
            })
            .await;
        }
        rest
    }

    pub async fn children(&self) -> Vec<String> {
        let parent = self.process.id().to_string();
        let children = living_processes()
            .await
            .into_iter()
            .filter(|(_, of)| *of == parent);
        children.map(|(id, _)| id).collect()
    }

    /// Lists what is left of these processes and of the demo's files.
    pub async fn leftovers(&self, children: &[String]) -> Vec<String> {
        let living = living_processes()
            .await
            .into_iter()
            .map(|(id, _)| id)
            .filter(|id| children.contains(id));
        let files = fs::read_dir(&self.files)
            .unwrap()
            .map(|file| format!("{:?}", file.unwrap().path()));
        living.chain(files).collect()
    }
}

/// Returns the ID of each running process, with its parent's.
async fn living_processes() -> Vec<(String, String)> {
    let mut ps = process::command("ps");
    ps.args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="]);
    let table = process::output(ps, "").await.unwrap();
    let rows = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| !row[2].starts_with('Z'))
        .map(|row| (row[0].into(), row[1].into()))
        .collect()
}

const UNTIL_THE_SWAP: [&str; 14] = [
    "✓ The management cluster",
    "The simulated cloud",
    "The simulated Proxmox VE",
    "✓ The host",
    "✓ The metal plugin is running",
    "✓ The byoh plugin is running",
    "✓ The byoh-enrolment plugin is running",
    "✓ The cloudstack plugin is running",
    "✓ The proxmox plugin is running",
    "✓ Each BYO host has traded a bootstrap token",
    "$ capwasm explain machine/metal-control",
    "waits: WaitingForServer",
    "✓ Every machine has a server",
    "✓ Swapped",
];

#[tokio::test]
async fn it_enrols_provisions_swaps_deletes_and_cleans_up() {
    let mut demo = Demo::start(&[]);
    demo.wait_for(&UNTIL_THE_SWAP).await;
    let children = demo.children().await;
    let status = demo.process.exit().await;

    let output = demo.process.log();
    assert!(status.success(), "{output}");
    let rows = [
        ["metal-control", "sidero://", "talos-", "Running"],
        ["metal-worker-1", "sidero://", "talos-", "Running"],
        ["metal-worker-2", "sidero://", "talos-", "Running"],
        ["metal-worker-3", "sidero://", "talos-", "Running"],
        ["byo-control", "byoh://", " edge-", "Running"],
        ["byo-worker-1", "byoh://", " edge-", "Running"],
        ["byo-worker-2", "byoh://", " edge-", "Running"],
        ["cloud-control", " zone1 ", "cloudstack:///", "Running"],
        ["cloud-worker-1", " zone1 ", "cloudstack:///", "Running"],
        ["cloud-worker-2", " zone1 ", "cloudstack:///", "Running"],
        ["pve-control", " pve", "proxmox://", "Running"],
        ["pve-worker-1", " pve", "proxmox://", "Running"],
        ["pve-worker-2", " pve", "proxmox://", "Running"],
        ["In Proxmox", "VE:", "VMs: 3", "ISOs: 3"],
        ["In Proxmox", "VE:", "VMs: 0", "ISOs: 0"],
        ["VMs: 3", "networks: 1", "balancer rules: 1", "groups: 1"],
        ["VMs: 0", "networks: 0", "addresses: 0", "groups: 0"],
        ["byoh-csr-", "edge-a", "system:bootstrap:", "Approved"],
        ["byoh-csr-", "edge-b", "system:bootstrap:", "Approved"],
        ["byoh-csr-", "edge-c", "system:bootstrap:", "Approved"],
    ];
    for cells in rows {
        let is_row = |line: &str| cells.iter().all(|cell| line.contains(cell));
        assert!(output.lines().any(is_row), "{cells:?} is not in {output}");
    }
    assert!(
        output.contains("saw 0 lists and 0 writes") && output.contains("✓ The clusters are gone"),
        "{output}"
    );
    assert!(
        !output.contains('\x1b'),
        "piped output has escape codes: {output:?}"
    );
    assert_eq!(demo.leftovers(&children).await, [""; 0]);
}

#[tokio::test]
async fn a_kept_cluster_can_be_explored_until_ctrl_c_cleans_up() {
    let mut demo = Demo::start(&["--keep"]);
    demo.wait_for(&UNTIL_THE_SWAP).await;
    let kubeconfig = demo.wait_for(&["export KUBECONFIG="]).await;
    let mut kubectl = tools::kubernetes("kubectl").unwrap();
    kubectl.args([
        "get",
        "machines,metalmachines,servers,serverbindings,byomachines,byohosts,bootstrapkubeconfigs,csr,\
         cloudstackmachines,cloudstackfailuredomains,cloudstackisolatednetworks,\
         proxmoxmachines,inclusterippools,ipaddresses.ipam",
        "-o",
        "name",
    ]);
    let cache = process::scratch("kubectl");
    kubectl
        .env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", cache.path());
    assert_eq!(
        process::output(kubectl, "").await.unwrap().lines().count(),
        13 + 4 + 4 + 4 + 3 + 3 + 1 + 3 + 3 + 1 + 1 + 3 + 1 + 3
    );

    let children = demo.children().await;
    assert!(
        children.len() >= 6,
        "two etcds, two API servers, a controller manager, the host: {children:?}"
    );
    demo.process.signal(Signal::INT);
    assert!(demo.process.exit().await.success());
    assert_eq!(demo.leftovers(&children).await, [""; 0]);
}

/// Returns a demo that is in the middle of starting etcd and the API server, with its children.
async fn starting() -> (Demo, Vec<String>) {
    let demo = Demo::start(&[]);
    let children = eventually("the demo to start its servers", async || {
        let children = demo.children().await;
        if children.len() >= 3 {
            Ok(children)
        } else {
            Err(demo.process.log())
        }
    })
    .await;
    (demo, children)
}

#[tokio::test]
async fn ctrl_c_in_the_middle_cleans_up() {
    let (mut demo, children) = starting().await;
    demo.process.signal(Signal::INT);
    assert_eq!(demo.process.exit().await.code(), Some(130));
    assert_eq!(demo.leftovers(&children).await, [""; 0]);
}

#[tokio::test]
async fn nothing_outlives_it_even_when_it_is_killed() {
    let (mut demo, children) = starting().await;
    demo.process.kill();
    eventually("its processes and files to go", async || {
        let leftovers = demo.leftovers(&children).await;
        if leftovers.is_empty() {
            Ok(())
        } else {
            Err(format!("{leftovers:?}"))
        }
    })
    .await;
}
