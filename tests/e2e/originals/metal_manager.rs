//! The steps of `docs/operating/providers/metal.md`, with Sidero's real metal manager.

use capwasm_testbed::{
    assert_mentions, eventually,
    manual::{self, Shell},
    originals::{
        CORE, Clusterctl, Computer, METAL_MANAGER, Manager, TALOS_BOOTSTRAP, TALOS_CONTROL_PLANE,
    },
    standin::{
        capi::CLUSTER_NAME,
        metal::{BINDING, MACHINE_TEMPLATE, METAL_CLUSTER, METAL_MACHINE, SERVER, SERVER_UUID},
    },
};

use super::*;
use crate::{
    host::world::Web,
    metal::installing::{Steps, install_metal_manager},
};

const UUID: &str = "4c4c4544-0007-4a10-8052-b4c04f4d3732";
const ENVIRONMENT: Kind = Kind::global(SERVER.api_version, "Environment", "environments");
const TALOS_CONFIG: &str = "version: v1alpha1\nmachine: {type: worker, token: of-this-machine}\n";

#[tokio::test]
#[ignore = "make test-originals runs it"]
async fn a_computer_registers_is_wiped_and_gets_its_machines_configuration() {
    let bed = Bed::bare().await;
    let api = &bed.api;
    let providers = [CORE, TALOS_BOOTSTRAP, TALOS_CONTROL_PLANE, METAL_MANAGER];
    let clusterctl = Clusterctl::new(&providers).await.unwrap();
    let shell = Shell::on(&bed)
        .with_dist()
        .await
        .with_program("clusterctl", &clusterctl.script().unwrap())
        .set("ADDRESS", "127.0.0.1")
        .set("UUID", UUID);
    let steps = Steps::read();

    Clusterctl::pretend_cert_manager(&bed).await;
    shell.run(&steps.cluster_api).await;
    let _core = Manager::start(&bed, CORE).await.unwrap();
    shell.run(&steps.plugin).await;
    let _host = bed.host().start().await;
    bed.wait_plugin("metal", |it| it.holds("Ready")).await;
    install_metal_manager(&bed, &shell, &steps).await;
    // The metal manager would otherwise make one that names Talos's public downloads.
    let downloads = Web::start().await;
    let asset = json!({"url": downloads.url("/bytes/1")});
    let environment = json!({"spec": {"kernel": asset, "initrd": asset}});
    api.create(ENVIRONMENT, "default", environment).await;
    let _metal_manager = Manager::start(&bed, METAL_MANAGER).await.unwrap();

    let computer = Computer::new(UUID, 64);
    computer.wait_for("/ipxe", "agent-amd64").await;
    assert!(
        !computer.register().await.unwrap(),
        "it is not accepted yet"
    );
    tokio::join!(shell.run(&steps.accept), wipe(&computer));

    let rack = json!({"metadata": {"labels": {"rack": "7"}}});
    api.patch(SERVER, UUID, rack).await;
    add_cluster(&bed).await;
    let binding = api.wait(BINDING, UUID, |it| it.is("/status/ready")).await;
    assert_eq!(binding.text("/spec/serverClassRef/name"), "large");
    computer
        .wait_for("/ipxe", "talos.config=http://127.0.0.1:8081/configdata")
        .await;
    let config = computer.wait_for("/configdata", "of-this-machine").await;
    assert_mentions(&config, &[&format!("{SERVER_UUID}={UUID}")]);

    // Nothing here reports addresses to the metal manager, so the machine takes its Node's.
    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.20"}]);
    let node =
        json!({"metadata": {"labels": {SERVER_UUID: UUID}}, "status": {"addresses": addresses}});
    let workload = bed.workload().await;
    workload.api.create(kinds::NODE, "talos", node).await;
    let runs = |machine: &Object| {
        machine["status"]["phase"] == "Running" && machine["status"]["addresses"] == addresses
    };
    api.wait(MACHINE, "web", runs).await;

    api.delete(MACHINE, "web").await;
    api.wait_gone(BINDING, UUID).await;
    computer.wait_for("/ipxe", "agent-amd64").await;
    wipe(&computer).await;
    let is_free = |server: &Object| server.is("/status/isClean") && !server.is("/status/inUse");
    api.wait(SERVER, UUID, is_free).await;
}

/// Boots the agent until the metal manager orders a wipe, and reports that as done.
async fn wipe(computer: &Computer) {
    eventually("the order to wipe", async || {
        match computer.register().await {
            Ok(true) => Ok(()),
            other => Err(format!("{other:?}")),
        }
    })
    .await;
    computer.report_wipe().await.unwrap();
}

/// Applies the manual's example, and adds its Cluster and the Machine `web`. Talos's providers do
/// not run, so the Secrets that they would write are here too.
async fn add_cluster(bed: &Bed) {
    let api = &bed.api;
    let example = manual::blocks(
        "operating/providers/metal.md",
        "## Creating a cluster",
        "yaml",
    );
    bed.apply_yaml(&example.concat()).await;
    let kubeconfig = bed.workload().await.kubeconfig_with_certificate();
    for (name, value) in [("demo-kubeconfig", &*kubeconfig), ("web", TALOS_CONFIG)] {
        let secret = json!({
            "metadata": {"labels": {CLUSTER_NAME: "demo"}},
            "type": "cluster.x-k8s.io/secret",
            "stringData": {"value": value},
        });
        api.create(kinds::SECRET, name, secret).await;
    }
    let reference = |kind, name| Shape::V1Beta2.reference(kind, name);
    let cluster = json!({"spec": {"infrastructureRef": reference(METAL_CLUSTER, "demo")}});
    api.create(CLUSTER, "demo", cluster).await;
    let template = api.get(MACHINE_TEMPLATE, "demo-workers").await;
    let metal_machine = template["spec"]["template"].clone();
    api.create(METAL_MACHINE, "web", metal_machine).await;
    let machine = json!({
        "metadata": {"labels": {"cluster.x-k8s.io/control-plane": ""}},
        "spec": {
            "clusterName": "demo",
            "bootstrap": {"dataSecretName": "web"},
            "infrastructureRef": reference(METAL_MACHINE, "web"),
        },
    });
    api.create(MACHINE, "web", machine).await;
}
