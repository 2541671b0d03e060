//! Tests of failed jobs, failed lookups and crashes that affect networks and affinity groups.

use capwasm_sim::Fault;

use super::topology::*;

scenarios!(
    a_failed_job_is_shown_and_nothing_that_needs_it_turns_ready,
    a_failed_lookup_creates_nothing_and_drops_no_finalizer,
    what_was_made_just_before_a_crash_is_reused_and_tagged,
    a_free_address_that_is_refused_is_followed_by_another,
);

async fn a_failed_job_is_shown_and_nothing_that_needs_it_turns_ready(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let fail = |command| w.sim.inject(Calls::to(command), Effect::FailJob(533));
    let assert_blocked = async |cluster: &str, command: &str, failure: Fault| {
        let network = format!("{cluster}-{NETWORK}");
        w.wait_event_with(ISOLATED_NETWORK, &network, &[command, "533"])
            .await;
        // It is tried again, and fails again.
        failure.wait_hits(2).await;
        for kind in [ISOLATED_NETWORK, FAILURE_DOMAIN, CS_CLUSTER] {
            assert!(!is_ready(&only(w.list(kind).await)), "{command}");
        }
    };

    let failure = fail("createVPC");
    w.add_cluster_at("tiered", "", [w.vpc_domain(FD1)]).await;
    assert_blocked("tiered", "createVPC", failure).await;
    w.assert_leaves_nothing("tiered", &before).await;

    let steps = [
        "createTags",
        "associateIpAddress",
        "createLoadBalancerRule",
        "createEgressFirewallRule",
    ];
    let failures = steps.map(fail);
    w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]).await;
    for (command, failure) in steps.into_iter().zip(failures) {
        assert_blocked(MAIN, command, failure).await;
    }
    let cluster = w.wait_provisioned(MAIN).await;
    let cloud = w.sim.cloud();
    let address = &only(&cloud.balancer_rules).address;
    for id in [&only(isolated_networks(&cloud)).id, address] {
        assert_eq!(cloud.tags_of(id), tags_for(&[&cluster]));
    }

    let control = w.add_control_plane(1).await;
    let [grouping, balancing] = ["createAffinityGroup", "assignToLoadBalancerRule"].map(fail);
    w.add_replica(&control, "control-0", FD1, json!({"affinity": "anti"}))
        .await;
    grouping.wait_hits(1).await;
    let group = only(w.names(AFFINITY_GROUP).await);
    w.wait_event_with(AFFINITY_GROUP, &group, &["createAffinityGroup", "533"])
        .await;
    assert!(!is_ready(&w.get(AFFINITY_GROUP, &group).await));
    assert_eq!(w.sim.calls_to("deployVirtualMachine"), []);
    grouping.lift();
    let words = ["assignToLoadBalancerRule", "533"];
    w.wait_event_with(CS_MACHINE, "control-0", &words).await;
    balancing.lift();
    w.wait_balanced(&["control-0"]).await;

    let deleting = fail("deleteNetwork");
    w.delete(w.clusters(), MAIN).await;
    w.wait_event_with(ISOLATED_NETWORK, MAIN_NETWORK, &["deleteNetwork", "533"])
        .await;
    deleting.lift();
    w.assert_leaves_nothing(MAIN, &before).await;
}

async fn a_failed_lookup_creates_nothing_and_drops_no_finalizer(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    // Throttles the next call, and fails all that follow.
    let fail_lookups = |command| {
        let throttle = w.sim.inject(Calls::to(command).once(), Effect::Throttle);
        let failure = w.sim.inject(Calls::to(command), Effect::Fail(530));
        (failure, throttle)
    };
    let assert_blocked = async |(failure, _throttle): (Fault, Fault), forbidden: &str| {
        failure.wait_hits(2).await;
        assert_eq!(w.sim.calls_to(forbidden), []);
    };

    let networks = fail_lookups("listNetworks");
    let vpcs = fail_lookups("listVPCs");
    let groups = fail_lookups("listAffinityGroups");
    w.add_cluster_at(MAIN, "", [w.vpc_domain(FD1)]).await;
    assert_blocked(vpcs, "createVPC").await;
    assert_blocked(networks, "createNetwork").await;
    w.wait_provisioned(MAIN).await;
    let workers = w.add_machine_set("workers", 1).await;
    w.add_replica(&workers, "web", FD1, json!({"affinity": "anti"}))
        .await;
    assert_blocked(groups, "createAffinityGroup").await;
    w.wait_ready("web").await;
    w.remove_machine("web").await;

    // While no lookup works, neither the group nor the network is taken for gone.
    let group = only(w.names(AFFINITY_GROUP).await);
    let held = w.sim.cloud().holdings();
    let outage = w.sim.inject(Calls::changing(), Effect::Fail(530));
    let lookups = ["listNetworks", "listVPCs", "listAffinityGroups", "listTags"].map(fail_lookups);
    w.delete(w.clusters(), MAIN).await;
    for (kind, name) in [(ISOLATED_NETWORK, MAIN_NETWORK), (AFFINITY_GROUP, &group)] {
        w.wait(kind, name, Object::is_terminating).await;
        w.host.run_pass(kind, name).await;
        assert_eq!(w.get(kind, name).await.finalizers().len(), 1);
    }
    assert_eq!(w.sim.cloud().holdings(), held);

    // Nor when only the lookups fail.
    outage.lift();
    w.host.run_pass(ISOLATED_NETWORK, MAIN_NETWORK).await;
    let network = w.get(ISOLATED_NETWORK, MAIN_NETWORK).await;
    assert_eq!(network.finalizers().len(), 1);
    drop(lookups);
    w.assert_leaves_nothing(MAIN, &before).await;
}

async fn what_was_made_just_before_a_crash_is_reused_and_tagged(flavour: Flavour) {
    const CREATIONS: [&str; 3] = ["createVPC", "createNetwork", "associateIpAddress"];
    let mut w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let replies = CREATIONS.map(|command| w.sim.inject(Calls::to(command), Effect::HoldReply));
    w.add_cluster_at(MAIN, "", [w.vpc_domain(FD1)]).await;
    for reply in replies {
        reply.wait_hits(1).await;
        w.host.restart();
    }
    let cluster = w.wait_provisioned(MAIN).await;

    for command in CREATIONS {
        only(w.sim.calls_to(command));
    }
    let cloud = w.sim.cloud();
    let vpc = only(&cloud.vpcs);
    let network = only(isolated_networks(&cloud));
    for id in [&vpc.id, &network.id, &endpoint_address(&cloud, &cluster).id] {
        assert_eq!(cloud.tags_of(id), tags_for(&[&cluster]));
    }
    w.assert_leaves_nothing(MAIN, &before).await;

    // Here the cluster is deleted before the plugin has learnt what it made.
    for command in CREATIONS {
        let name = command.to_lowercase();
        let reply = w.sim.inject(Calls::to(command), Effect::HoldReply);
        w.add_cluster_at(&name, "", [w.vpc_domain(FD1)]).await;
        reply.wait_hits(1).await;
        w.host.kill();
        reply.lift();
        w.delete(w.clusters(), &name).await;
        w.wait(CS_CLUSTER, &name, Object::is_terminating).await;
        w.delete(ISOLATED_NETWORK, &format!("{name}-{NETWORK}"))
            .await;
        w.host.restart();
        w.assert_leaves_nothing(&name, &before).await;
    }
}

async fn a_free_address_that_is_refused_is_followed_by_another(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    // As when an address is dedicated to another account, or was just taken.
    let refused = [("198.51.100.10", 531), ("198.51.100.11", 533)];
    let refusals = refused.map(|(ip, code)| {
        let calls = Calls::to("associateIpAddress").with("ipaddress", ip);
        w.sim.inject(calls, Effect::Fail(code))
    });
    let cluster = w.provision(MAIN, [w.isolated_domain(FD1)]).await;

    assert!(refusals[0].hits() > 0);
    let address = only(w.sim.cloud().holdings().addresses);
    assert_eq!(endpoint_host(&cluster), address.ip.to_string());
    w.assert_leaves_nothing(MAIN, &before).await;
}
