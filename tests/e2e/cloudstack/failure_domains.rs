//! Tests of a CloudStackCluster's list of failure domains, and of their objects.

use super::topology::*;

scenarios!(both_shapes: failure_domains_are_published_and_resolved_and_follow_the_list);
scenarios!(
    a_cluster_gets_no_pass_until_its_spec_changes_or_it_is_unpaused,
    a_machine_in_a_failure_domain_that_is_not_listed_is_deleted_and_never_deployed,
);

const CLUSTER_FINALIZER: &str = "cloudstackcluster.infrastructure.cluster.x-k8s.io";
const DOMAIN_FINALIZER: &str = "cloudstackfailuredomain.infrastructure.cluster.x-k8s.io";

async fn failure_domains_are_published_and_resolved_and_follow_the_list(flavour: Flavour) {
    /// The MD5 of `fd1demo`.
    const HASH: &str = "6ad6ac47eed7ba4196ff18581fb3066f";
    let w = World::empty(flavour).await;
    let cloud = w.sim.cloud();
    let zone = &cloud.zone(ZONES[0]).unwrap().id;
    let network = &cloud.network(SHARED_NETWORKS[0]).unwrap().id;
    let by_id = json!({"zone": {"id": zone, "name": null}});
    let first = merged(w.shared_domain(FD1, 0), by_id);
    let second = w.domain(FD2, ZONES[1], NETWORK);

    // The CloudStackCluster is not named like its Cluster.
    let creation = w.sim.inject(Calls::to("createNetwork"), Effect::HoldReply);
    let body = cloudstack_cluster(ENDPOINT, [first.clone(), second]);
    w.create(CS_CLUSTER, "infra", body).await;
    let reference = flavour.shape.reference(CS_CLUSTER, "infra");
    let spec = json!({"spec": {"infrastructureRef": reference}});
    w.capi.add_cluster_with(&w, "demo", CS_CLUSTER, spec).await;
    let domain = w.wait(FAILURE_DOMAIN, HASH, is_ready).await;
    creation.wait_hits(1).await;
    w.host.run_pass(CS_CLUSTER, "infra").await;
    assert!(!is_ready(&w.get(CS_CLUSTER, "infra").await));
    let other = w.wait_domain("demo", FD2, |_| true).await;
    assert!(!is_ready(&other));
    creation.lift();

    let cluster = w.wait(CS_CLUSTER, "infra", is_ready).await;
    let published = |hash| json!({"controlPlane": true, "attributes": {"MetaHashName": hash}});
    assert_eq!(
        cluster["status"]["failureDomains"],
        json!({FD1: published(HASH), FD2: published(other.name())})
    );
    assert_eq!(cluster.finalizers(), [CLUSTER_FINALIZER]);
    assert_eq!(domain.finalizers(), [DOMAIN_FINALIZER]);
    assert_eq!(domain.label(CLUSTER_NAME), Some("demo"));
    assert_controlled_by(&domain, &cluster);
    let resolved = ["id", "name", "network/id", "network/name", "network/type"]
        .map(|field| domain.text(&format!("/spec/zone/{field}")));
    assert_eq!(
        resolved,
        [zone, ZONES[0], network, SHARED_NETWORKS[0], "Shared"]
    );
    assert_eq!(w.names(ISOLATED_NETWORK).await, ["infra-nodes"]);

    w.add_machine_to("demo", "web", json!({}), placed_in(FD1))
        .await;
    assert_eq!(w.wait_ready("web").await.label(DOMAIN_LABEL), Some(HASH));

    w.set_domains("infra", [first, w.shared_domain("fd3", 1)])
        .await;
    w.wait_gone(FAILURE_DOMAIN, other.name()).await;
    let third = w.wait_domain("demo", "fd3", is_ready).await;
    let expected = json!({FD1: published(HASH), "fd3": published(third.name())});
    w.wait(CS_CLUSTER, "infra", |cluster| {
        cluster["status"]["failureDomains"] == expected && is_ready(cluster)
    })
    .await;

    w.assert_leaves_nothing("demo", &cloud.holdings()).await;
    for kind in [CS_CLUSTER, FAILURE_DOMAIN, ISOLATED_NETWORK] {
        assert_eq!(w.list(kind).await, []);
    }
}

async fn a_cluster_gets_no_pass_until_its_spec_changes_or_it_is_unpaused(flavour: Flavour) {
    let w = World::start(flavour).await;
    let passes = || w.host.passes_of(CS_CLUSTER, MAIN).len();
    let domain = w.wait_domain(MAIN, FD1, is_ready).await;
    w.host.run_pass(CS_CLUSTER, MAIN).await;
    // The failure domain's periodic passes serve as a clock.
    w.wait_passes(FAILURE_DOMAIN, domain.name(), 1).await;
    let before = passes();
    let audit = w.bed.audit();
    w.wait_passes(FAILURE_DOMAIN, domain.name(), 2).await;
    assert_eq!(passes(), before);

    // Another writer's status brings about a pass, which has nothing to write.
    w.patch_status(CS_CLUSTER, MAIN, json!({"cloudStackClusterId": "1"}))
        .await;
    w.host.run_pass(CS_CLUSTER, MAIN).await;
    let mut writes = audit.writes();
    writes.retain(|write| write.concerns(CS_CLUSTER) || write.concerns(FAILURE_DOMAIN));
    assert!(writes.is_empty(), "{writes:#?}");

    w.capi.set_paused(MAIN, true).await;
    if flavour.origin == Origin::Ours {
        w.wait(CS_CLUSTER, MAIN, |cluster| cluster.holds("Paused"))
            .await;
    } else {
        w.wait_event_with(CS_CLUSTER, MAIN, &["paused"]).await;
    }
    w.set_domains(MAIN, [w.shared_domain(FD1, 0), w.shared_domain(FD2, 1)])
        .await;
    // Another cluster, made later, is handled meanwhile.
    w.add_cluster("other", [w.shared_domain(FD1, 0)]).await;
    w.wait_provisioned("other").await;
    assert_eq!(w.list(FAILURE_DOMAIN).await.len(), 2);

    w.capi.set_paused(MAIN, false).await;
    w.wait_domain(MAIN, FD2, is_ready).await;
}

async fn a_machine_in_a_failure_domain_that_is_not_listed_is_deleted_and_never_deployed(
    flavour: Flavour,
) {
    let w = World::empty(flavour).await;
    let kept = w.shared_domain(FD1, 0);
    w.add_cluster(MAIN, [kept.clone(), w.shared_domain(FD2, 1)])
        .await;
    w.wait_provisioned(MAIN).await;
    w.add_machine_to(MAIN, "stray", json!({}), placed_in("nowhere"))
        .await;
    w.wait_removed("stray").await;

    // This one's failure domain goes while it waits for its bootstrap data.
    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    w.add_machine_to(MAIN, "late", json!({}), placed_in(FD2))
        .await;
    w.wait_event_with(CS_MACHINE, "late", &["bootstrap"]).await;
    let removed = w.wait_domain(MAIN, FD2, is_ready).await;
    w.set_domains(MAIN, [kept]).await;
    w.wait_gone(FAILURE_DOMAIN, removed.name()).await;
    drop(bootstrap);
    w.wait_removed("late").await;

    // Only upstream's CRDs, without their webhook, let the list become empty.
    if flavour.origin == Origin::Upstream {
        w.set_domains(MAIN, []).await;
        w.wait_list(FAILURE_DOMAIN, <[_]>::is_empty).await;
        w.add_machine("homeless", json!({})).await;
        w.wait_shown(CS_MACHINE, "homeless", &["failure domain"])
            .await;
        w.remove_machine("homeless").await;
    }
    assert_eq!(w.sim.changes(), []);
    assert!(!w.host.log().contains("PluginTrapped"));
}

#[tokio::test]
async fn a_failure_domain_that_only_the_cache_lacks_costs_no_machine() {
    let w = World::start(Flavour::DEFAULT).await;
    let lag = KubeCalls::to(CS_CLUSTER);
    let lag = w.proxy.inject(lag, KubeEffect::HoldEvents);
    w.set_domains(MAIN, [w.shared_domain(FD1, 0), w.shared_domain(FD2, 1)])
        .await;
    w.add_machine_to(MAIN, "web", json!({}), placed_in(FD2))
        .await;
    w.wait(CS_MACHINE, "web", |it| it.label(DOMAIN_LABEL).is_some())
        .await;
    w.host.run_pass(CS_MACHINE, "web").await;
    assert!(!w.get(w.machines(), "web").await.is_terminating());
    drop(lag);
    w.wait_ready("web").await;
}
