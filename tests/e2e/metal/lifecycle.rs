//! The whole life of a cluster and its machine, and how a MetalCluster becomes ready.

use capwasm_testbed::Origin;

use super::world::*;

scenarios!(both_shapes: a_machine_gets_a_server_and_a_node_and_gives_them_back);
scenarios!(
    a_metal_cluster_waits_for_its_owner,
    a_failed_save_of_a_metal_cluster_is_reported_and_retried
);

async fn a_machine_gets_a_server_and_a_node_and_gives_them_back(flavour: Flavour) {
    let bed = Bed::lease(flavour.on_real_server(), &[METAL]).await;
    let audit = bed.audit();
    let w = World::on(bed, Plugin::built("metal")).await;
    w.add_cluster(MAIN).await;
    w.add_servers(&["s1", "s2"]).await;
    let labelled = json!({"metadata": {"labels": {"team": "blue"}}, "spec": from_class("any")});
    w.create(METAL_MACHINE, "web", labelled).await;
    w.capi
        .add_machine(&w, MAIN, "web", METAL_MACHINE, json!({}))
        .await;

    let machine = w.wait_running("web").await;
    assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
    assert_eq!(
        machine["spec"]["serverRef"],
        json!({"kind": "Server", "name": "s1"})
    );
    assert_eq!(machine.text("/spec/providerID"), "sidero://s1");
    assert!(machine.is("/status/ready"));
    let node = w.workload().await.get(NODE, "talos-s1").await;
    assert_eq!(node.text("/spec/providerID"), "sidero://s1");

    let binding = w.get(BINDING, "s1").await;
    let reference = json!({"kind": "MetalMachine", "namespace": w.namespace(), "name": "web", "uid": machine.uid()});
    assert_eq!(binding["spec"]["metalMachineRef"], reference);
    assert_eq!(binding.text("/spec/serverClassRef/name"), "any");
    assert_eq!(
        (binding.label("team"), binding.label(capi::CLUSTER_NAME)),
        (Some("blue"), Some(MAIN))
    );
    assert!(
        binding.items("/metadata/ownerReferences").is_empty(),
        "{binding:?}"
    );
    let event = w.wait_event(SERVER, "s1", "Server Allocation").await;
    assert_eq!(
        (event.namespace(), event.text("/type")),
        ("default", "Normal")
    );
    assert_mentions(event.text("/message"), &["any", "web"]);

    w.wait(w.machines(), "web", |owner| {
        owner.holds("InfrastructureReady") && owner.items("/status/addresses").len() == 3
    })
    .await;
    assert_eq!(
        w.get(w.clusters(), MAIN)
            .await
            .text("/spec/controlPlaneEndpoint/host"),
        "10.0.0.1"
    );

    w.delete(w.clusters(), MAIN).await;
    w.wait_gone(w.clusters(), MAIN).await;
    for kind in [METAL_MACHINE, METAL_CLUSTER, BINDING] {
        assert_eq!(w.list(kind).await, []);
    }
    w.wait(SERVER, "s1", |server| {
        server.is("/status/isClean") && !server.is("/status/inUse")
    })
    .await;

    let requests = audit.requests();
    assert!(
        requests
            .iter()
            .all(|r| r.user == "system:serviceaccount:capwasm-system:capwasm")
    );
    let forbidden: Vec<_> = requests
        .iter()
        .filter(|request| request.code == Some(403))
        .collect();
    assert!(forbidden.is_empty(), "{forbidden:#?}");
    for kind in [
        METAL_CLUSTER,
        METAL_MACHINE,
        BINDING,
        SERVER,
        SERVER_CLASS,
        w.clusters(),
        w.machines(),
    ] {
        assert_eq!(audit.count("watch", kind), 1, "watches on {}", kind.plural);
    }
}

async fn a_metal_cluster_waits_for_its_owner(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let _adoption = w.capi.pace().hold(capi::Step::Adoption);
    w.add_cluster(MAIN).await;
    w.wait_event(METAL_CLUSTER, MAIN, "WaitingForOwner").await;
    let orphan = w.get(METAL_CLUSTER, MAIN).await;
    assert!(
        orphan.finalizers().is_empty() && !orphan.is("/status/ready"),
        "{orphan:?}"
    );

    // Paused while it is adopted, so that only a change to the Cluster can wake it.
    w.capi.set_paused(MAIN, true).await;
    let owner = w.get(w.clusters(), MAIN).await;
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": "Cluster", "name": MAIN, "uid": owner.uid()});
    w.patch(
        METAL_CLUSTER,
        MAIN,
        json!({"metadata": {"ownerReferences": [reference]}}),
    )
    .await;
    match flavour.origin {
        Origin::Ours => {
            w.wait(METAL_CLUSTER, MAIN, |cluster| cluster.holds("Paused"))
                .await
        }
        Origin::Upstream => w.wait_event(METAL_CLUSTER, MAIN, "Paused").await,
    };
    assert!(w.get(METAL_CLUSTER, MAIN).await.finalizers().is_empty());
    w.capi.set_paused(MAIN, false).await;

    let ready = w
        .wait(METAL_CLUSTER, MAIN, |cluster| cluster.is("/status/ready"))
        .await;
    assert_eq!(ready.finalizers(), [CLUSTER_FINALIZER]);
}

async fn a_failed_save_of_a_metal_cluster_is_reported_and_retried(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let outage = w
        .proxy
        .inject(Calls::to(METAL_CLUSTER).verb("patch"), Effect::Fail(503));
    w.add_cluster(MAIN).await;
    let event = w.wait_event(METAL_CLUSTER, MAIN, "SaveFailed").await;
    assert_eq!(event["type"], "Warning");
    outage.wait_hits(2).await;
    assert!(!w.get(METAL_CLUSTER, MAIN).await.is("/status/ready"));

    drop(outage);
    w.wait(METAL_CLUSTER, MAIN, |cluster| cluster.is("/status/ready"))
        .await;
}
