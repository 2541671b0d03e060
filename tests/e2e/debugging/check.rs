//! Our plugins pass `check`, and those that are broken on purpose do not.

use std::{env, fs, time::Duration};

use capwasm_sim::{
    cloudstack::{self, CloudStack},
    proxmox::{self, Proxmox},
    vms::Vms,
};
use capwasm_testbed::seed;
use tokio::{io::AsyncWriteExt, net::TcpListener};

use super::*;

/// Runs `check`, with an inventory command that asks `inventory`.
async fn check(
    plugin: &str,
    manifests: &str,
    options: &[&str],
    inventory: impl Fn() -> Vec<String>,
) -> Ended {
    let (folder, listener) = (
        process::scratch("check"),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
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
        ended = process::run(command, "") => ended.unwrap(),
        () = serve => panic!("the inventory is no longer served"),
    };
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "files were left");
    ended
}

/// At a seeded few of its points, or with `CAPWASM_ALL_POINTS` at all.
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
    let seed = format!("--seed={}", seed());
    let mut options = vec!["-ojson", "--timeout=90s"];
    if ["cloudstack", "proxmox"].contains(&plugin) {
        options.push("--set=pollPeriod=100ms");
    }
    if env::var_os("CAPWASM_ALL_POINTS").is_none() {
        options.extend(["--sample=3", &seed]);
    }
    let report = json_of(&check(plugin, &manifests, &options, inventory).await, 0);
    println!(
        "{plugin}: {} of {} points; missed: {}",
        report["survived"], report["points"], report["missed"]
    );
    assert!(report["survived"].as_u64() > Some(0), "{report:#}");
}

async fn example(language: &str) {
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
        &format!("example-{language}"),
        "Example",
        json!(vms.secret()),
        inventory,
    )
    .await;
}

#[tokio::test]
async fn the_rust_example_passes() {
    example("rust").await;
}

#[tokio::test]
async fn the_go_example_passes() {
    example("go").await;
}

#[tokio::test]
async fn the_python_example_passes() {
    example("python").await;
}

#[tokio::test]
async fn the_typescript_example_passes() {
    example("typescript").await;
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

/// Checks a machine with the script that `spec` makes of the steps to create and destroy a VM.
async fn failure_of(spec: impl Fn(Value, Value) -> Value, options: &[&str]) -> String {
    let web = Web::start().await;
    let [create, destroy] = ["/create", "/destroy"]
        .map(|path| json!({"http": {"method": "POST", "url": web.url(path)}}));
    let core = |kind, spec| json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let reference = Shape::V1Beta2.reference(PROBE_MACHINE, "a");
    let manifests = [
        core("Cluster", json!({})),
        core(
            "Machine",
            json!({"clusterName": "a", "infrastructureRef": reference}),
        ),
        merged(
            core(PROBE_MACHINE.kind, spec(create, destroy)),
            json!({"apiVersion": VERSION}),
        ),
    ];
    let inventory = || {
        let visits = web.visits("/");
        let since_destroyed = visits
            .iter()
            .rev()
            .take_while(|visit| visit.path == "/create");
        since_destroyed.map(|_| "a VM".into()).collect()
    };
    let controller =
        json!({"kind": "ProbeMachine", "role": "infra-machine", "finalizer": FINALIZER});
    let setting = format!(
        "--set=description={}",
        json!({"controllers": [controller], "likes": {"management": [rule(GROUP, &["widgets"], &["create"])]}})
    );
    let manifests = manifests.map(|it| it.to_string()).join("\n---\n");
    let ended = check(
        "probe",
        &manifests,
        &[&[&*setting], options].concat(),
        inventory,
    )
    .await;
    assert_eq!(ended.code, Some(3), "{ended:#?}");
    ended.stdout.replace(&web.origin(), "")
}

/// It creates a VM, and then notes in its spec that it need not do so again.
fn remembering(create: Value) -> Value {
    let done = json!([{"providerId": "probe://a"}, "provisioned"]);
    json!([create, {"edit": {"spec": {"steps": done}}}, done[0], done[1]])
}

#[tokio::test]
async fn a_second_vm_after_a_crash_is_traced_to_the_request_that_made_the_first() {
    let spec = |create, destroy| json!({"steps": remembering(create), "onDelete": [destroy]});
    assert_mentions(
        &failure_of(spec, &[]).await,
        &[
            "a crash after `POST /create`, by ProbeMachine default/a while creating",
            "\n  + a VM\n",
        ],
    );
}

#[tokio::test]
async fn a_leak_on_delete_is_caught() {
    let text = failure_of(|create, _| json!({"steps": remembering(create)}), &[]).await;
    assert_mentions(
        &text,
        &[
            "without any crash",
            "When deleting, the backend is not as",
            "+ a VM",
        ],
    );
}

#[tokio::test]
async fn a_plugin_that_never_settles_is_caught() {
    let spec = |_, _| json!({"steps": [{"poll": ["Dithering", 10]}]});
    let text = failure_of(spec, &["--timeout=3s"]).await;
    assert_mentions(
        &text,
        &["When creating, it did not settle", "waits: Dithering"],
    );
}

#[tokio::test]
async fn an_object_that_outlasts_its_cluster_is_caught() {
    let litter = call("create", WIDGET, "litter", json!({"body": {}}));
    let spec =
        |_, _| json!({"steps": [{"providerId": "probe://a"}, "provisioned"], "onDelete": [litter]});
    assert_mentions(
        &failure_of(spec, &[]).await,
        &["objects are left", "Widget default/litter"],
    );
}

#[tokio::test]
async fn a_vm_that_is_forgotten_after_a_move_is_caught() {
    // `once` goes by the status.
    let spec = |create, destroy| {
        let steps = json!([create, {"providerId": "probe://a"}, "provisioned"]);
        json!({"steps": steps, "once": true, "onDelete": [destroy]})
    };
    assert_mentions(
        &failure_of(spec, &[]).await,
        &["When moving, the backend changed", "+ a VM"],
    );
}
