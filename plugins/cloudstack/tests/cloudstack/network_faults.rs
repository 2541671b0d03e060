//! Tests of failed jobs and failed lookups that affect networks and affinity groups.

use capwasm_sim::Fault;

use crate::world::*;

#[test]
fn a_failed_job_is_shown_and_nothing_that_needs_it_turns_ready() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    let fail = |command| w.sim.inject(Calls::to(command), Effect::FailJob(533));
    let assert_blocked = |cluster: &str, command: &str, failure: Fault| {
        let network = format!("{cluster}-{NETWORK}");
        w.wait_reported(ISOLATED_NETWORK, &network, &[command, "533"]);
        // It is tried again, and fails again.
        w.wait_hits(&failure, 2);
        for kind in [ISOLATED_NETWORK, FAILURE_DOMAIN, CS_CLUSTER] {
            assert!(!is_ready(&only(w.list(kind))), "{command}");
        }
    };

    let failure = fail("createVPC");
    w.add_cluster_at("tiered", "", [w.vpc_domain(FD1)]);
    assert_blocked("tiered", "createVPC", failure);
    w.assert_leaves_nothing("tiered", &before);

    let steps = [
        "createTags",
        "associateIpAddress",
        "createLoadBalancerRule",
        "createEgressFirewallRule",
    ];
    let failures = steps.map(fail);
    w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]);
    for (command, failure) in steps.into_iter().zip(failures) {
        assert_blocked(MAIN, command, failure);
    }
    let cluster = w.wait_provisioned(MAIN);
    let cloud = w.sim.cloud();
    let address = &only(&cloud.balancer_rules).address;
    for id in [&only(isolated_networks(&cloud)).id, address] {
        assert_eq!(cloud.tags_of(id), tags_for(&[&cluster]));
    }

    let control = w.add_control_plane(1);
    let [grouping, balancing] = ["createAffinityGroup", "assignToLoadBalancerRule"].map(fail);
    w.add_replica(&control, "control-0", FD1, json!({"affinity": "anti"}));
    w.wait_hits(&grouping, 1);
    let group = only(w.names(AFFINITY_GROUP));
    w.wait_reported(AFFINITY_GROUP, &group, &["createAffinityGroup", "533"]);
    assert!(!is_ready(&w.get(AFFINITY_GROUP, &group)));
    assert_eq!(w.sim.calls_to("deployVirtualMachine"), []);
    grouping.lift();
    let words = ["assignToLoadBalancerRule", "533"];
    w.wait_reported(CS_MACHINE, "control-0", &words);
    balancing.lift();
    w.wait_balanced(&["control-0"]);

    let deleting = fail("deleteNetwork");
    w.delete(CLUSTER, MAIN);
    w.wait_reported(ISOLATED_NETWORK, MAIN_NETWORK, &["deleteNetwork", "533"]);
    deleting.lift();
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_failed_lookup_creates_nothing_and_drops_no_finalizer() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    // Throttles the next call, and fails all that follow.
    let fail_lookups = |command| {
        let throttle = w.sim.inject(Calls::to(command).once(), Effect::Throttle);
        let failure = w.sim.inject(Calls::to(command), Effect::Fail(530));
        (failure, throttle)
    };
    let assert_blocked = |(failure, _throttle): (Fault, Fault), forbidden: &str| {
        w.wait_hits(&failure, 2);
        assert_eq!(w.sim.calls_to(forbidden), []);
    };

    let networks = fail_lookups("listNetworks");
    let vpcs = fail_lookups("listVPCs");
    let groups = fail_lookups("listAffinityGroups");
    w.add_cluster_at(MAIN, "", [w.vpc_domain(FD1)]);
    assert_blocked(vpcs, "createVPC");
    assert_blocked(networks, "createNetwork");
    w.wait_provisioned(MAIN);
    let workers = w.add_machine_set("workers", 1);
    w.add_replica(&workers, "web", FD1, json!({"affinity": "anti"}));
    assert_blocked(groups, "createAffinityGroup");
    w.wait_ready("web");
    w.remove_machine("web");

    // While no lookup works, neither the group nor the network is taken for gone.
    let group = only(w.names(AFFINITY_GROUP));
    let held = w.sim.cloud().holdings();
    let outage = w.sim.inject(Calls::changing(), Effect::Fail(530));
    let lookups = ["listNetworks", "listVPCs", "listAffinityGroups", "listTags"].map(fail_lookups);
    w.delete(CLUSTER, MAIN);
    for (kind, name) in [(ISOLATED_NETWORK, MAIN_NETWORK), (AFFINITY_GROUP, &group)] {
        w.wait(kind, name, Object::is_terminating);
        w.run_pass(kind, name);
        assert_eq!(w.get(kind, name).finalizers().len(), 1);
    }
    assert_eq!(w.sim.cloud().holdings(), held);

    // Nor when only the lookups fail.
    outage.lift();
    w.run_pass(ISOLATED_NETWORK, MAIN_NETWORK);
    let network = w.get(ISOLATED_NETWORK, MAIN_NETWORK);
    assert_eq!(network.finalizers().len(), 1);
    drop(lookups);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_free_address_that_is_refused_is_followed_by_another() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    // As when an address is dedicated to another account, or was just taken.
    let refused = [("198.51.100.10", 531), ("198.51.100.11", 533)];
    let refusals = refused.map(|(ip, code)| {
        let calls = Calls::to("associateIpAddress").with("ipaddress", ip);
        w.sim.inject(calls, Effect::Fail(code))
    });
    let cluster = w.provision(MAIN, [w.isolated_domain(FD1)]);

    assert!(refusals[0].hits() > 0);
    let address = only(w.sim.cloud().holdings().addresses);
    assert_eq!(endpoint_host(&cluster), address.ip.to_string());
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_new_network_is_deleted_although_the_pass_that_learnt_of_it_failed() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]);
    w.wait_cloud("a network", |cloud| isolated_networks(cloud).count() == 1);
    // The first of these calls comes before the pass reads its operation, and the second after.
    let second = Calls::to("listUsers").nth(2);
    let failure = w.sim.inject(second, Effect::Fail(530));
    w.delete(ISOLATED_NETWORK, MAIN_NETWORK);
    w.delete(CLUSTER, MAIN);
    w.wait_hits(&failure, 1);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_new_network_is_deleted_although_its_first_lookup_failed() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]);
    w.wait_cloud("a network", |cloud| isolated_networks(cloud).count() == 1);
    let id = isolated_networks(&w.sim.cloud())
        .next()
        .unwrap()
        .id
        .to_string();
    let failure = w.sim.inject(
        Calls::to("listNetworks").with("id", &id).once(),
        Effect::Fail(530),
    );
    w.wait_hits(&failure, 1);
    w.assert_leaves_nothing(MAIN, &before);
}
