//! Tests of draining the machines of a deleted failure domain.

use capwasm_testbed::{Audit, Shape};

use super::topology::*;

scenarios!(
    a_failure_domain_keeps_its_machines_while_their_cluster_or_owner_is_unhealthy,
    failure_domains_removed_together_drain_one_after_the_other,
    a_removed_failure_domain_deletes_its_own_machines_in_turn_and_then_its_network,
    a_cluster_that_never_became_ready_can_be_deleted,
    nothing_holds_back_the_failure_domains_of_a_deleted_cluster,
);

async fn set_cluster_ready(w: &World, status: &str) {
    let kind = w.bed.flavour.shape.pick("Ready", "Available");
    let ready = json!({
        "type": kind, "status": status, "reason": "Testing", "message": "Set by a test",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    });
    w.patch_status(w.clusters(), MAIN, json!({"conditions": [ready]}))
        .await;
}

/// The Machines that the host has asked to delete, as `namespace/name`.
fn deleted(w: &World, audit: &Audit) -> Vec<String> {
    let requests = audit.matching("delete", w.machines()).into_iter();
    let mut names = Vec::from_iter(requests.map(|r| format!("{}/{}", r.namespace, r.name)));
    names.dedup();
    names
}

async fn a_removed_failure_domain_deletes_its_own_machines_in_turn_and_then_its_network(
    flavour: Flavour,
) {
    let w = World::empty(flavour).await;
    let kept = w.shared_domain(FD1, 0);
    let domains = [kept.clone(), w.domain(FD2, ZONES[1], NETWORK)];
    w.add_cluster(MAIN, domains).await;
    w.wait_provisioned(MAIN).await;

    // A cluster of the same name in another namespace has a machine that would sort first.
    let elsewhere = w.add_namespace("elsewhere").await;
    share_secret(&w, CREDENTIALS).await;
    let body = cloudstack_cluster(ENDPOINT, [w.shared_domain(FD2, 1)]);
    elsewhere.create(CS_CLUSTER, MAIN, body).await;
    w.capi.add_cluster(&elsewhere, MAIN, CS_CLUSTER).await;
    let body = json!({"spec": machine_spec(json!({}))});
    elsewhere.create(CS_MACHINE, "alien", body).await;
    w.capi
        .add_machine_with(&elsewhere, MAIN, "alien", CS_MACHINE, placed_in(FD2))
        .await;

    let workers = w.add_machine_set("workers", 3).await;
    let anti = json!({"affinity": "anti"});
    w.add_replica(&workers, "web-c", FD1, json!({})).await;
    for name in ["web-b", "web-a"] {
        w.add_replica(&workers, name, FD2, anti.clone()).await;
    }
    for name in ["web-a", "web-b", "web-c"] {
        w.join(name).await;
    }
    elsewhere.wait(CS_MACHINE, "alien", is_ready).await;

    let audit = w.bed.audit();
    let drain = w.capi.pace().hold(capi::Step::Drain);
    let [a, b] = ["web-a", "web-b"].map(|name| format!("{}/{name}", w.namespace()));
    w.set_domains(MAIN, [kept]).await;
    let domain = w.wait_domain(MAIN, FD2, Object::is_terminating).await;
    w.wait(w.machines(), "web-a", Object::is_terminating).await;
    w.host.run_pass(FAILURE_DOMAIN, domain.name()).await;
    w.host.run_pass(CS_MACHINE, "web-b").await;
    assert_eq!(deleted(&w, &audit), [&*a]);
    for kind in [ISOLATED_NETWORK, AFFINITY_GROUP] {
        assert!(!only(w.list(kind).await).is_terminating());
    }

    let deletion = w.sim.inject(Calls::to("deleteNetwork"), Effect::HoldJob);
    drop(drain);
    deletion.wait_hits(1).await;
    w.host.run_pass(FAILURE_DOMAIN, domain.name()).await;
    assert!(w.find(FAILURE_DOMAIN, domain.name()).await.is_some());
    deletion.lift();
    w.wait_gone(FAILURE_DOMAIN, domain.name()).await;

    assert_eq!(deleted(&w, &audit), [a, b]);
    let cloud = w.sim.cloud();
    let vms = sorted(cloud.vms.iter().map(|vm| &*vm.name));
    assert_eq!(vms, ["alien", "web-c"]);
    assert!(cloud.network(NETWORK).is_none() && cloud.groups.is_empty());
    for kind in [ISOLATED_NETWORK, AFFINITY_GROUP] {
        assert_eq!(w.list(kind).await, []);
    }
}

async fn a_failure_domain_keeps_its_machines_while_their_cluster_or_owner_is_unhealthy(
    flavour: Flavour,
) {
    let w = World::empty(flavour).await;
    let kept = w.shared_domain(FD1, 0);
    w.add_cluster(MAIN, [kept.clone(), w.shared_domain(FD2, 1)])
        .await;
    w.wait_provisioned(MAIN).await;
    let control = w.add_control_plane(3).await;
    let workers = w.add_machine_set("workers", 2).await;
    w.add_replica(&control, "control-0", FD2, json!({})).await;
    w.add_replica(&workers, "web", FD2, json!({})).await;
    for name in ["control-0", "web"] {
        w.join(name).await;
    }

    let audit = w.bed.audit();
    set_cluster_ready(&w, "False").await;
    w.set_domains(MAIN, [kept]).await;
    let domain = w.wait_domain(MAIN, FD2, Object::is_terminating).await;
    let assert_held = async |why: &str| {
        w.host.run_pass(FAILURE_DOMAIN, domain.name()).await;
        assert_eq!(deleted(&w, &audit), [""; 0], "{why}");
    };
    assert_held("the Cluster is not ready").await;

    let resize = async |owner: &Object, desired: u32, current: u32, ready: u32| {
        let spec = json!({"spec": {"replicas": desired}});
        w.patch(owner.kind, owner.name(), spec).await;
        let status = json!({"replicas": current, "readyReplicas": ready});
        w.patch_status(owner.kind, owner.name(), status).await;
    };
    let unhealthy_counts = [
        (&workers, [1, 1, 1]),
        (&workers, [3, 2, 2]),
        (&workers, [2, 2, 1]),
        (&control, [1, 1, 1]),
        (&control, [3, 3, 2]),
    ];
    // The Cluster is unready during each change, so that no healthy moment lies between.
    for (owner, counts @ [desired, current, ready]) in unhealthy_counts {
        resize(owner, desired, current, ready).await;
        assert_held("both are unhealthy").await;
        set_cluster_ready(&w, "True").await;
        assert_held(&format!("{} has {counts:?}", owner.name())).await;
        set_cluster_ready(&w, "False").await;
        assert_held("both are unhealthy").await;
        resize(owner, 3, 3, 3).await;
    }

    // Only the older shape has this field.
    if flavour.shape == Shape::V1Beta1 {
        let set_ready = |ready| w.patch_status(control.kind, "control", json!({"ready": ready}));
        set_ready(false).await;
        assert_held("both are unhealthy").await;
        set_cluster_ready(&w, "True").await;
        assert_held("the control plane is not ready").await;
        set_ready(true).await;
    }
    set_cluster_ready(&w, "True").await;
    w.wait_gone(FAILURE_DOMAIN, domain.name()).await;
    w.wait_list(w.machines(), <[_]>::is_empty).await;
    assert_eq!(w.sim.cloud().vms, []);
}

async fn failure_domains_removed_together_drain_one_after_the_other(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let domains = ["fd3", FD2, FD1].map(|name| w.shared_domain(name, 0));
    w.add_cluster(MAIN, domains.clone()).await;
    let control = w.add_control_plane(3).await;
    let places = [("early", FD2), ("late", "fd3")];
    for (name, domain) in places {
        w.add_replica(&control, name, domain, json!({})).await;
        w.join(name).await;
    }

    let audit = w.bed.audit();
    let drain = w.capi.pace().hold(capi::Step::Drain);
    let [early, late] = places.map(|(name, _)| format!("{}/{name}", w.namespace()));
    w.set_domains(MAIN, [domains[2].clone()]).await;
    w.wait(w.machines(), "early", Object::is_terminating).await;
    let waiting = w.wait_domain(MAIN, "fd3", Object::is_terminating).await;
    w.host.run_pass(FAILURE_DOMAIN, waiting.name()).await;
    assert_eq!(deleted(&w, &audit), [&*early]);

    drop(drain);
    w.wait_gone(FAILURE_DOMAIN, waiting.name()).await;
    assert_eq!(deleted(&w, &audit), [early, late]);
}

async fn a_cluster_that_never_became_ready_can_be_deleted(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let rule = Calls::to("createLoadBalancerRule");
    let refusal = w.sim.inject(rule, Effect::Fail(530));
    let domains = [w.isolated_domain(FD1), w.domain(FD2, "atlantis", NETWORK)];
    w.add_cluster_at(MAIN, "", domains).await;
    w.add_machine("web", json!({})).await;
    refusal.wait_hits(1).await;
    w.wait_event_with(CS_CLUSTER, MAIN, &["atlantis"]).await;
    for kind in [CS_CLUSTER, FAILURE_DOMAIN, ISOLATED_NETWORK] {
        for object in w.list(kind).await {
            let is_guarded = object.finalizers().len() == 1;
            assert!(is_guarded && !is_ready(&object), "{object:?}");
        }
    }

    w.assert_leaves_nothing(MAIN, &before).await;
    for kind in [CS_MACHINE, FAILURE_DOMAIN, ISOLATED_NETWORK] {
        assert_eq!(w.list(kind).await, []);
    }
}

async fn nothing_holds_back_the_failure_domains_of_a_deleted_cluster(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    w.provision(MAIN, [w.isolated_domain(FD1), w.shared_domain(FD2, 1)])
        .await;
    let control = w.add_control_plane(1).await;
    let workers = w.add_machine_set("workers", 1).await;
    w.add_replica(&control, "control-0", FD1, json!({})).await;
    w.add_replica(&workers, "web", FD2, json!({})).await;
    w.wait_ready("control-0").await;
    w.join("web").await;
    set_cluster_ready(&w, "False").await;

    // Cluster API gets no further than the worker, so the failure domain must delete
    // the control plane's machine itself.
    let drain = w.capi.pace().hold(capi::Step::Drain);
    w.delete(w.clusters(), MAIN).await;
    w.wait(w.machines(), "web", Object::is_terminating).await;
    w.delete(CS_CLUSTER, MAIN).await;
    w.wait_removed("control-0").await;
    w.wait_gone(ISOLATED_NETWORK, MAIN_NETWORK).await;
    w.host.run_pass(CS_CLUSTER, MAIN).await;
    assert_eq!(only(w.list(CS_CLUSTER).await).finalizers().len(), 1);

    drop(drain);
    w.assert_leaves_nothing(MAIN, &before).await;
}
