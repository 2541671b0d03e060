//! Machine templates, and the cluster template that Sidero publishes.

use std::fs;

use capwasm_testbed::{Origin, Shape, eventually, template, upstream};

use super::world::*;

scenarios!(the_spec_of_a_machine_template_cannot_change);

async fn the_spec_of_a_machine_template_cannot_change(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[METAL]).await;
    bed.install(&Plugin::built("metal")).await;
    let with_class = |class: &str| json!({"spec": {"template": {"spec": from_class(class)}}});
    bed.api
        .create(MACHINE_TEMPLATE, "workers", with_class("any"))
        .await;

    // An admission policy takes a moment to come into force.
    let refusal = eventually("a change to be refused", async || {
        let change = with_class(&format!("class-{}", fastrand::u32(..)));
        match bed.api.try_patch(MACHINE_TEMPLATE, "workers", change).await {
            Ok(changed) => Err(format!("{changed:?}")),
            Err(refusal) => Ok(refusal),
        }
    })
    .await;
    assert_mentions(&refusal.message, &["immutable"]);
    bed.api
        .annotate(
            MACHINE_TEMPLATE,
            "workers",
            "note",
            Some("metadata may change"),
        )
        .await;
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
    let variables = [
        ("CLUSTER_NAME", MAIN),
        ("CONTROL_PLANE_ENDPOINT", "10.0.0.1"),
        ("CONTROL_PLANE_PORT", "6443"),
        ("CONTROL_PLANE_SERVERCLASS", "any"),
        ("CONTROL_PLANE_MACHINE_COUNT", "1"),
        ("WORKER_SERVERCLASS", "any"),
        ("WORKER_MACHINE_COUNT", "1"),
        ("KUBERNETES_VERSION", "v1.34.3"),
        ("TALOS_VERSION", "v1.11"),
    ];
    let text =
        fs::read_to_string(upstream("templates/metal/cluster-template.yaml").unwrap()).unwrap();
    let mut objects = template::render(&text, &variables).unwrap();
    objects.retain(|object| object["apiVersion"] == METAL_CLUSTER.api_version);
    assert_eq!(objects.len(), 3);

    let w = World::empty(flavour).await;
    for object in objects {
        assert_eq!(w.apply(object.clone()).await["spec"], object["spec"]);
    }
    w.add_servers(&["s1", "s2"]).await;
    w.capi.add_cluster(&w, MAIN, METAL_CLUSTER).await;
    for template in w.list(MACHINE_TEMPLATE).await {
        w.add_machine(
            template.name(),
            template["spec"]["template"]["spec"].clone(),
        )
        .await;
        w.wait_running(template.name()).await;
    }
    assert_eq!(w.names(BINDING).await, ["s1", "s2"]);
}
