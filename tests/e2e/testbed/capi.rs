//! Tests the Cluster API stand-in on the parts of the contract that the metal plugin does not use.
//! The test itself plays the provider.

use capwasm_testbed::{
    Bed, Flavour, Kind, Object, eventually, kinds::NODE, scenarios, standin::capi::Capi,
};
use serde_json::json;

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const CLUSTER: Kind = Kind::namespaced(
    "infrastructure.cluster.x-k8s.io/v1",
    "ToyCluster",
    "toyclusters",
);
const MACHINE: Kind = Kind::namespaced(
    "infrastructure.cluster.x-k8s.io/v1",
    "ToyMachine",
    "toymachines",
);

scenarios!(core_reads_the_newest_contract_that_a_crd_is_labelled_with);

fn crd(kind: Kind) -> String {
    let labels = json!({"cluster.x-k8s.io/v1beta1": "v1", "cluster.x-k8s.io/v1beta2": "v1"});
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{GROUP}", kind.plural), "labels": labels},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    crd.to_string()
}

async fn core_reads_the_newest_contract_that_a_crd_is_labelled_with(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[]).await;
    let api = &bed.api;
    let shape = flavour.shape;
    bed.add_crds(&(crd(CLUSTER) + &crd(MACHINE))).await;
    let capi = Capi::start_without_node_refs(&bed).await;

    let map = json!({"a": {"controlPlane": true}, "b": {}});
    let list = json!([{"name": "b"}, {"name": "a", "controlPlane": true}]);
    let mut status = shape.pick(
        json!({"ready": true}),
        json!({"initialization": {"provisioned": true}}),
    );
    let mut wrong = status.clone();
    wrong["failureDomains"] = shape.pick(&list, &map).clone();
    api.create(CLUSTER, "toy", json!({"status": wrong})).await;
    capi.add_cluster(api, "toy", CLUSTER).await;
    let violation = eventually("a violation", async || {
        capi.take_violations().pop().ok_or("none".into())
    })
    .await;
    assert!(violation.contains("failure domains"), "{violation}");

    let domains = shape.pick(&map, &list);
    api.patch(
        CLUSTER,
        "toy",
        json!({"status": {"failureDomains": domains}}),
    )
    .await;
    let cluster = api
        .wait(shape.cluster(), "toy", |c| {
            c.text("/status/phase") == "Provisioned"
        })
        .await;
    assert_eq!(
        cluster["status"]["failureDomains"],
        shape.pick(map, json!([list[1], list[0]]))
    );
    capi.take_violations();

    let node = json!({"spec": {"providerID": "toy://1"}});
    bed.workload().await.api.create(NODE, "node", node).await;
    status["failureDomain"] = "new".into();
    let spec = json!({"providerID": "toy://1", "failureDomain": "old"});
    api.create(MACHINE, "toy", json!({"spec": spec, "status": status}))
        .await;
    capi.add_machine(api, "toy", "toy", MACHINE, json!({}))
        .await;
    let is_provisioned = |machine: &Object| machine.text("/status/phase") == "Provisioned";
    let machine = api.wait(shape.machine(), "toy", is_provisioned).await;
    let (pointer, domain) = shape.pick(
        ("/spec/failureDomain", "old"),
        ("/status/failureDomain", "new"),
    );
    assert_eq!(machine.text(pointer), domain);
    assert!(
        machine.finalizers().is_empty() && machine["status"]["nodeRef"].is_null(),
        "{machine:?}"
    );
}
