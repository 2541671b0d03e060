//! Tests of a ProxmoxCluster's gates, pools and deletion.

use capwasm_testbed::{Calls as KubeCalls, Effect as KubeEffect};

use super::network_helpers::*;

scenarios!(both_shapes: a_cluster_gets_its_pools_once_every_gate_is_open);
scenarios!(upstream_shapes: a_deleted_cluster_waits_for_its_owner_and_its_machines);

const GRACE_PERIOD_FIELD: &str = "addressReuseGracePeriodSeconds";
const FINALIZER: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io";
const FAMILY: &str = "ipam.capmox.cluster.x-k8s.io/ip-family";

async fn assert_left_alone(w: &World, name: &str) {
    let cluster = w.get(w.px_clusters(), name).await;
    assert!(cluster.finalizers().is_empty(), "{cluster:?}");
    assert!(!w.is_ready(&cluster), "{cluster:?}");
    assert_eq!(w.find(POOL, &format!("{name}-v4-icip")).await, None);
}

async fn a_cluster_gets_its_pools_once_every_gate_is_open(flavour: Flavour) {
    let mut w = World::empty_with(flavour, Options::default(), never_polling()).await;
    let kind = w.px_clusters();
    let marked = |key: &str| json!({"metadata": {"annotations": {key: ""}}, "spec": cluster_spec(json!({}))});
    let spec = json!({"spec": cluster_spec(dual_stack())});
    w.create(kind, MAIN, spec.clone()).await;
    w.create(kind, "asleep", spec).await;
    w.create(kind, "noted", marked(PAUSED)).await;
    w.create(kind, "foreign", marked("cluster.x-k8s.io/managed-by"))
        .await;
    let adoption = w.capi.pace().hold(capi::Step::Adoption);
    w.capi.add_cluster(&w, "asleep", kind).await;
    w.capi.set_paused("asleep", true).await;
    drop(adoption);
    for name in ["noted", "foreign"] {
        w.capi.add_cluster(&w, name, kind).await;
        w.wait(kind, name, |cluster| cluster.owner("Cluster").is_some())
            .await;
    }
    // Cluster API adopts nothing for a paused Cluster, so the test does.
    let owner = w.get(w.clusters(), "asleep").await;
    w.patch(kind, "asleep", capi::controlled_by(&owner)).await;

    let external =
        |endpoint| json!({"externalManagedControlPlane": true, "controlPlaneEndpoint": endpoint});
    w.add_cluster("hosted", external(Value::Null)).await;
    let hosted = w
        .wait_cluster_shown("hosted", "MissingControlPlaneEndpoint")
        .await;
    assert_eq!(hosted["spec"]["controlPlaneEndpoint"]["port"], Value::Null);
    let endpoint = json!({"host": "api.example.com", "port": 443});
    w.patch(kind, "hosted", json!({"spec": external(endpoint)}))
        .await;
    w.wait_provisioned("hosted").await;
    for name in [MAIN, "asleep", "noted", "foreign"] {
        assert_left_alone(&w, name).await;
    }
    w.capi.set_paused("asleep", false).await;
    w.annotate(kind, "noted", PAUSED, None).await;
    w.wait_provisioned("asleep").await;
    w.wait_provisioned("noted").await;

    // A pass that fails half way keeps what it has done.
    let proxy = w.bed.proxy();
    let refusal = proxy.inject(KubeCalls::to(POOL).verb("create"), KubeEffect::Fail(503));
    w.host.kill();
    w.host = w.bed.host().via(&proxy).start().await;
    w.capi.add_cluster(&w, MAIN, kind).await;
    refusal.wait_hits(1).await;
    let has_failed = |cluster: &Object| cluster.condition("Ready")["status"] == "False";
    let cluster = w.wait(kind, MAIN, has_failed).await;
    assert_eq!(cluster.finalizers(), [FINALIZER]);
    assert!(!w.is_ready(&cluster), "{cluster:?}");
    drop(refusal);

    let cluster = w.wait_provisioned(MAIN).await;
    assert!(cluster.holds(w.cluster_condition()) && cluster.holds("Ready"));
    let listed = w.pick("inClusterIpPoolRef", "inClusterIPPoolRef");
    let both = json!([{"name": "main-v4-icip"}, {"name": "main-v6-icip"}]);
    assert_eq!(cluster["status"][listed], both);
    for (name, family) in [("main-v4-icip", "ipv4"), ("main-v6-icip", "ipv6")] {
        let pool = w.get(POOL, name).await;
        assert_controlled_by(&pool, &cluster);
        let config = cluster["spec"][format!("{family}Config")].clone();
        let grace = w.pick(None, Some(60));
        let difference = json!({"metric": null, GRACE_PERIOD_FIELD: grace});
        assert_eq!(pool["spec"], merged(config, difference));
        assert_eq!(pool.annotation("metric"), Some("100"));
        assert_eq!(pool.annotation(GATEWAY_METRIC), w.pick(None, Some("100")));
        assert_eq!(pool.annotation(FAMILY), w.pick(None, Some(family)));
    }

    w.annotate(POOL, "main-v4-icip", "note", Some("kept")).await;
    let edit = subnet("10.0.0.128/26", 23, Some("10.0.1.1"));
    let config = merged(edit.clone(), json!({"metric": 7}));
    w.patch(kind, MAIN, json!({"spec": {"ipv4Config": config}}))
        .await;
    let is_edited = |pool: &Object| {
        merged(pool["spec"].clone(), edit.clone()) == pool["spec"]
            && pool.annotation("metric") == Some("7")
    };
    let pool = w.wait(POOL, "main-v4-icip", is_edited).await;
    assert_eq!(pool.annotation("note"), Some("kept"));

    // A change to a pool wakes its owner.
    w.patch(POOL, "main-v4-icip", json!({"spec": {"prefix": 22}}))
        .await;
    w.wait(POOL, "main-v4-icip", is_edited).await;
    let lost = w.get(POOL, "main-v6-icip").await;
    w.delete(POOL, lost.name()).await;
    w.wait(POOL, lost.name(), |pool| pool.uid() != lost.uid())
        .await;
    let cluster = w.wait(kind, MAIN, |cluster| cluster.holds("Ready")).await;
    assert_eq!(cluster["status"][listed], both);
    assert_left_alone(&w, "foreign").await;
    w.assert_only_probed();
}

#[tokio::test]
async fn pools_go_without_a_grace_period_where_ipam_is_too_old_for_one() {
    let w = World::empty(Flavour::DEFAULT).await;
    let name = "inclusterippools.ipam.cluster.x-k8s.io";
    let mut versions = w.get(CRD, name).await.items("/spec/versions").to_vec();
    for version in &mut versions {
        let spec = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        spec["properties"]
            .as_object_mut()
            .unwrap()
            .remove(GRACE_PERIOD_FIELD);
    }
    w.patch(CRD, name, json!({"spec": {"versions": versions}}))
        .await;

    w.add_cluster(MAIN, json!({})).await;
    w.wait_provisioned(MAIN).await;
    assert_eq!(
        w.get(POOL, "main-v4-icip").await["spec"].get(GRACE_PERIOD_FIELD),
        None
    );
}

async fn a_deleted_cluster_waits_for_its_owner_and_its_machines(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let kind = w.px_clusters();
    let reference = flavour.shape.reference(kind, "infra");
    w.create(kind, "infra", json!({"spec": cluster_spec(json!({}))}))
        .await;
    let renamed = json!({"spec": {"infrastructureRef": reference}});
    w.capi.add_cluster_with(&w, MAIN, kind, renamed).await;
    w.add_cluster("early", json!({})).await;
    w.wait_provisioned("early").await;
    w.wait(kind, "infra", |cluster| w.is_ready(cluster)).await;

    w.delete(kind, "early").await;
    w.host.assert_waits_without_timer(kind, "early").await;
    assert_eq!(w.get(kind, "early").await.finalizers(), [FINALIZER]);
    w.remove_cluster("early").await;
    w.wait_gone(kind, "early").await;

    // Only the first counts: it has the Cluster's name, and is in its namespace.
    let elsewhere = w.add_namespace("elsewhere").await;
    let strays = [(&*w, MAIN), (&*w, "infra"), (&elsewhere, MAIN)];
    for (api, cluster) in strays {
        let metadata = json!({"labels": {CLUSTER_NAME: cluster}});
        let machine = json!({"metadata": metadata, "spec": w.machine_spec(json!({}))});
        api.create(w.px_machines(), &format!("of-{cluster}"), machine)
            .await;
    }
    w.delete(w.clusters(), MAIN).await;
    w.wait(kind, "infra", Object::is_terminating).await;
    w.host.run_pass(kind, "infra").await;
    assert_eq!(w.get(kind, "infra").await.finalizers(), [FINALIZER]);

    w.annotate(kind, "infra", PAUSED, Some("")).await;
    w.add_cluster("later", json!({})).await;
    w.wait_provisioned("later").await;
    w.delete(w.px_machines(), "of-main").await;
    w.remove_cluster("later").await;
    assert_eq!(w.get(kind, "infra").await.finalizers(), [FINALIZER]);
    w.annotate(kind, "infra", PAUSED, None).await;
    w.wait_gone(w.clusters(), MAIN).await;
    w.wait_list(POOL, <[_]>::is_empty).await;
    w.assert_only_probed();
}
