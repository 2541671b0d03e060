//! Runs each language's provider with asynchronous jobs and static addresses.

use std::time::Duration;

use capwasm_sim::vms::Vms;
use capwasm_testbed::standin::capi::Capi;
use capwasm_testbed::standin::ipam::{Ipam, POOL};

use super::support::*;
use crate::debugging::capwasm;

in_every_language!(a_vm_is_made_once_with_its_address_whatever_is_lost);

const VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha1";
const MACHINE: Kind = Kind::namespaced(VERSION, "JobsMachine", "jobsmachines");
const CLUSTER: Kind = Kind::namespaced(VERSION, "JobsCluster", "jobsclusters");
const OPERATION: &str = "capwasm.cluster.x-k8s.io/operation";

#[test]
fn the_provider_is_under_150_lines_in_every_language() {
    for file in [
        "rust/src/lib.rs",
        "go/main.go",
        "python/plugin.py",
        "typescript/plugin.ts",
    ] {
        let source = std::fs::read_to_string(tools::source("plugins/examples/jobs").join(file));
        assert!(source.unwrap().lines().count() < 150, "{file}");
    }
}

async fn a_vm_is_made_once_with_its_address_whatever_is_lost(language: &str) {
    let plugin = Plugin::built(&format!("jobs-{language}")).named("jobs");
    let plugin = plugin.allow_http("http://127.0.0.1:*");
    let crds = plugin.crds().await.unwrap();
    let expected = Plugin::built("jobs-rust").crds().await.unwrap();
    assert_eq!(without_descriptions(&crds), without_descriptions(&expected));

    let bed = Bed::lease(Flavour::DEFAULT, &[JOBS]).await;
    let (api, shape) = (&bed.api, bed.flavour.shape);
    let digest = bed.install(&plugin).await;
    let _host = bed.host().start().await;
    bed.wait_running("jobs", &digest).await;
    let capi = Capi::start(&bed).await;
    let _ipam = Ipam::start(api, shape).await;
    let vms = Vms::start(([127, 0, 0, 1], 0).into(), Duration::from_millis(500));
    let vms = vms.await.unwrap();
    api.create(kinds::SECRET, MAIN, json!({"stringData": vms.secret()}))
        .await;
    let endpoint = json!({"controlPlaneEndpoint": {"host": "10.9.0.2", "port": 6443}});
    api.create(CLUSTER, MAIN, json!({"spec": endpoint})).await;
    capi.add_cluster(api, MAIN, CLUSTER).await;
    let add_machine = async |name: &str, image: &str| {
        let spec = json!({"image": image, "pool": {"name": "ips"}, "credentials": {"name": MAIN}});
        api.create(MACHINE, name, json!({"spec": spec})).await;
        capi.add_machine_with(api, MAIN, name, MACHINE, json!({}))
            .await;
    };

    let creation = || Calls::to("/jobs").with("action", "create").once();

    // The reply is lost, and the VM is not listed until its job has ended.
    let loss = vms.inject(creation(), Effect::LoseReply);
    add_machine("lost", "debian-13").await;
    api.wait_reason(MACHINE, "lost", "WaitingForAddress").await;
    let pool = json!({"addresses": ["10.9.0.10-10.9.0.99"], "prefix": 24, "gateway": "10.9.0.1"});
    api.create(POOL, "ips", json!({"spec": pool})).await;
    let machine = api.wait_reason(MACHINE, "lost", "Ready").await;
    assert_eq!((loss.hits(), vms.history("vms").len()), (1, 1));
    assert_eq!(machine["status"]["addresses"][0]["address"], "10.9.0.10");
    assert_eq!(machine.annotation(OPERATION), None);
    let (address, gateway) = vms.holdings("vms")[0].network.unwrap();
    assert_eq!(
        format!("{address} {}", gateway.unwrap()),
        "10.9.0.10/24 10.9.0.1"
    );

    // The request is stored before it is sent, and `explain` shows it.
    let hold = vms.inject(creation(), Effect::HoldRequest);
    add_machine("held", "nothing").await;
    hold.wait_hits(1).await;
    let arguments = ["explain", "machine/held", "-n", api.namespace()];
    let explained = capwasm(&bed.kubeconfig(), &arguments).await.stdout;
    assert_mentions(&explained, &["Operation  create the VM", "got no answer"]);
    drop(hold);
    let failed = api.wait_reason(MACHINE, "held", "JobFailed").await;
    assert_mentions(
        failed.message("Ready"),
        &["cannot create the VM", "no image nothing"],
    );
    api.patch(MACHINE, "held", json!({"spec": {"image": "debian-13"}}))
        .await;
    api.wait_reason(MACHINE, "held", "Ready").await;

    // A restore has lost the status and the claim, but the VM still uses its address.
    let has_id = |it: &Object| it["spec"]["providerID"].is_string();
    api.wait(shape.machine(), "lost", has_id).await;
    capi.set_paused(MAIN, true).await;
    api.wait(MACHINE, "lost", |it| it.holds("Paused")).await;
    api.patch_status(
        MACHINE,
        "lost",
        json!({"ready": null, "initialization": null}),
    )
    .await;
    api.destroy(shape.claim(), "lost").await;
    capi.set_paused(MAIN, false).await;
    let waiting = api.wait_reason(MACHINE, "lost", "WaitingForAddress").await;
    assert_mentions(waiting.message("Ready"), &["would get another address"]);

    // A machine is deleted while nobody knows of its job.
    let hold = vms.inject(creation(), Effect::LoseReply);
    add_machine("brief", "debian-13").await;
    hold.wait_hits(1).await;
    api.delete(shape.machine(), "brief").await;
    api.wait_gone(MACHINE, "brief").await;
    assert_eq!(
        (vms.history("vms").len(), vms.holdings("vms").len()),
        (3, 2)
    );

    api.delete(shape.cluster(), MAIN).await;
    for kind in [MACHINE, CLUSTER, shape.claim()] {
        api.wait_list(kind, <[_]>::is_empty).await;
    }
    assert!(vms.holdings("vms").is_empty());
}
