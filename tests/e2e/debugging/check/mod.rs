//! The plugins in this repository pass `capwasm check`.

mod flaws;

use std::{env, fs, os::unix::process::CommandExt, process::Command, time::Duration};

use capwasm_sim::{
    Calls,
    cloudstack::{self, CloudStack},
    proxmox::{self, Proxmox},
    vms::{self, Vms},
};
use capwasm_testbed::{process::Process, seed};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{io::AsyncWriteExt, net::TcpListener};

use super::*;

/// Runs `check`, with an inventory command that asks `inventory`.
async fn check(
    plugin: &str,
    manifests: &str,
    options: &[&str],
    inventory: impl Fn() -> Vec<String>,
) -> Ended {
    let run = async |command| process::run(command, "").await.unwrap();
    check_with(plugin, manifests, options, inventory, run).await
}

/// Prepares the command as [`check`] does, and lets `run` run it.
async fn check_with<T>(
    plugin: &str,
    manifests: &str,
    options: &[&str],
    inventory: impl Fn() -> Vec<String>,
    run: impl AsyncFnOnce(Command) -> T,
) -> T {
    let folder = process::scratch("check");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let file = folder.path().join("manifests.yaml");
    fs::write(&file, manifests).unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut command = tools::capwasm().unwrap();
    command
        .arg("check")
        .arg(Plugin::built(plugin).file())
        .arg("--manifests")
        .arg(file);
    command.arg(format!(
        "--inventory=bash -c 'cat </dev/tcp/127.0.0.1/{port}'"
    ));
    command.args([
        "--allow-http=http://127.0.0.1:*",
        "--allow-http=https://127.0.0.1:*",
    ]);
    command.args(options).env("TMPDIR", folder.path());
    let serve = async {
        while let Ok((mut socket, _)) = listener.accept().await {
            socket
                .write_all(inventory().join("\n").as_bytes())
                .await
                .unwrap();
        }
    };
    let ended = tokio::select! {
        ended = run(command) => ended,
        () = serve => panic!("the inventory is no longer served"),
    };
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "files were left");
    ended
}

/// Checks a plugin with the manifests of its kinds' `prefix`.
async fn assert_passes(
    plugin: &str,
    prefix: &str,
    credentials: Value,
    inventory: impl Fn() -> Vec<String>,
) {
    let read = |name| {
        fs::read_to_string(tools::source(format!(
            "tests/e2e/debugging/manifests/{name}.yaml"
        )))
    };
    let manifests = [read("cluster").unwrap(), read(prefix).unwrap()].join("---\n");
    let manifests = manifests
        .replace("PREFIX", prefix)
        .replace("CREDENTIALS", &credentials.to_string());
    assert_passes_with(plugin, &manifests, inventory).await;
}

/// Checks a plugin at a few crash points that the seed chooses, or with `CAPWASM_ALL_POINTS` at all.
pub async fn assert_passes_with(
    plugin: &str,
    manifests: &str,
    inventory: impl Fn() -> Vec<String>,
) {
    let seed = format!("--seed={}", seed());
    let mut options = vec!["-ojson", "--timeout=240s"];
    if ["cloudstack", "proxmox"].contains(&plugin) {
        options.push("--set=pollPeriod=100ms");
    }
    if env::var_os("CAPWASM_ALL_POINTS").is_none() {
        options.extend(["--sample=3", &seed]);
    }
    let ended = check(plugin, manifests, &options, inventory).await;
    println!("{}", ended.stderr);
    let report = json_of(&ended, 0);
    println!(
        "{plugin}: {} of {} points; missed: {}",
        report["survived"], report["points"], report["missed"]
    );
    assert!(report["survived"].as_u64() > Some(0), "{report:#}");
    let accidents = if ["metal", "byoh"].contains(&plugin) {
        json!(["twin", "copy", "delete-credentials-first"])
    } else {
        json!([
            "create-in-outage",
            "twin",
            "copy",
            "outage",
            "delete-in-outage",
            "delete-credentials-first"
        ])
    };
    assert_eq!(report["accidents"], accidents);
}

async fn assert_example_passes(example: &str, language: &str) {
    let vms = Vms::start(([127, 0, 0, 1], 0).into(), Duration::from_millis(50));
    let vms = vms.await.unwrap();
    let inventory = || {
        let held = ["vms", "balancers"].map(|collection| vms.holdings(collection));
        Vec::from_iter(
            held.concat()
                .iter()
                .map(|it| format!("{} {}", it.name, it.id)),
        )
    };
    assert_passes(
        &format!("{}-{language}", example.to_lowercase()),
        example,
        json!(vms.secret()),
        inventory,
    )
    .await;
}

#[tokio::test]
async fn the_rust_example_passes() {
    assert_example_passes("Example", "rust").await;
}

#[tokio::test]
async fn the_rust_provider_with_jobs_passes() {
    assert_example_passes("Jobs", "rust").await;
}

#[tokio::test]
async fn the_go_example_passes() {
    assert_example_passes("Example", "go").await;
}

#[tokio::test]
async fn the_go_provider_with_jobs_passes() {
    assert_example_passes("Jobs", "go").await;
}

#[tokio::test]
async fn the_python_example_passes() {
    assert_example_passes("Example", "python").await;
}

#[tokio::test]
async fn the_python_provider_with_jobs_passes() {
    assert_example_passes("Jobs", "python").await;
}

#[tokio::test]
async fn the_typescript_example_passes() {
    assert_example_passes("Example", "typescript").await;
}

#[tokio::test]
async fn the_typescript_provider_with_jobs_passes() {
    assert_example_passes("Jobs", "typescript").await;
}

#[tokio::test]
async fn metal_passes() {
    assert_passes("metal", "Metal", json!({}), Vec::new).await;
}

#[tokio::test]
async fn byoh_passes() {
    assert_passes("byoh", "Byo", json!({}), Vec::new).await;
}

#[tokio::test]
async fn cloudstack_passes() {
    let sim = CloudStack::start(cloudstack::Options::default())
        .await
        .unwrap();
    let inventory = || {
        let held = sim.cloud().holdings();
        let counts = [
            ("volume", held.volumes.len()),
            ("network", held.networks.len()),
            ("address", held.addresses.len()),
            ("balancer rule", held.balancer_rules.len()),
            (
                "balanced VM",
                held.balancer_rules
                    .iter()
                    .map(|rule| rule.members.len())
                    .sum(),
            ),
            ("firewall rule", held.firewall_rules.len()),
            ("tag", held.tags.len()),
        ];
        let rest = counts
            .into_iter()
            .flat_map(|(what, count)| vec![what.to_owned(); count]);
        Vec::from_iter(
            held.vms
                .iter()
                .map(|vm| format!("VM {} {}", vm.name, vm.id))
                .chain(rest),
        )
    };
    assert_passes("cloudstack", "CloudStack", json!(sim.secret()), inventory).await;
}

#[tokio::test]
async fn proxmox_passes() {
    let options = proxmox::Options {
        resources_lag: Duration::from_millis(100),
        ..Default::default()
    };
    let sim = Proxmox::start(options).await.unwrap();
    let inventory = || {
        let held = sim.datacenter().holdings();
        let vms = held
            .guests
            .values()
            .map(|vm| format!("VM {} {:?} {:?}", vm.id, vm.name(), vm.power));
        Vec::from_iter(vms.chain(held.isos.iter().map(|_| "ISO".into())))
    };
    assert_passes("proxmox", "Proxmox", json!(sim.secret()), inventory).await;
}
