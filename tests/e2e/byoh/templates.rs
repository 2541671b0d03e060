//! Templates, and the cluster template that the original provider publishes.

use std::fs;

use capwasm_testbed::{Origin, Shape, template, upstream};

use super::world::*;

scenarios!(a_cluster_template_keeps_its_metadata_and_spec);

async fn a_cluster_template_keeps_its_metadata_and_spec(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[BYOH]).await;
    let mut template = byo_cluster(6443);
    template["metadata"] = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}});
    let stored = bed
        .api
        .create(
            BYO_CLUSTER_TEMPLATE,
            MAIN,
            json!({"spec": {"template": template}}),
        )
        .await;
    assert_eq!(stored["spec"]["template"], template);
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_our_crds() {
    published_objects_work(Flavour::DEFAULT).await;
}

#[tokio::test]
async fn upstream_objects_work_unchanged_on_their_own_crds() {
    published_objects_work(Flavour::new(Origin::Upstream, Shape::V1Beta1)).await;
}

async fn published_objects_work(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let variables = [
        ("CLUSTER_NAME", MAIN),
        ("NAMESPACE", w.namespace()),
        ("CONTROL_PLANE_ENDPOINT_IP", ENDPOINT),
        ("CONTROL_PLANE_MACHINE_COUNT", "1"),
        ("WORKER_MACHINE_COUNT", "1"),
        ("KUBERNETES_VERSION", VERSION),
    ];
    let text =
        fs::read_to_string(upstream("templates/byoh/cluster-template.yaml").unwrap()).unwrap();
    let mut objects = template::render(&text, &variables).unwrap();
    objects.retain(|object| object["apiVersion"] == BYO_CLUSTER.api_version);
    assert_eq!(objects.len(), 5);
    for object in objects {
        assert_eq!(w.apply(object.clone()).await["spec"], object["spec"]);
    }

    w.capi.add_cluster(&w, MAIN, BYO_CLUSTER).await;
    let _agents = (
        w.agent("h1").await.start().await,
        w.agent("h2").await.start().await,
    );
    for template in w.list(BYO_MACHINE_TEMPLATE).await {
        w.add_machine(
            template.name(),
            template["spec"]["template"]["spec"].clone(),
        )
        .await;
        w.wait_running(template.name()).await;
    }
    assert_eq!(w.claimed().await, ["h1", "h2"]);
}
