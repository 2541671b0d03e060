//! Tests of draining the machines of a deleted failure domain.

use capwasm_testbed::Audit;

use super::topology::*;

scenarios!(
    failure_domains_removed_together_drain_one_after_the_other,
    a_removed_failure_domain_deletes_its_own_machines_in_turn_and_then_its_network,
);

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
