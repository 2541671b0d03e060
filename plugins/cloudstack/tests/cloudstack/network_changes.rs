//! Tests of changing the failure domains of a cluster that has isolated networks.

use crate::world::*;

#[test]
fn each_tier_of_a_vpc_has_its_own_address_and_can_go_alone() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    let front = w.vpc_domain(FD1);
    let tier = json!({"name": "back", "gateway": "10.20.2.1"});
    let back = merged(w.vpc_domain(FD2), json!({"zone": {"network": tier}}));
    let cluster = w.provision(MAIN, [front.clone()]);
    let with_one_tier = w.sim.cloud().holdings();

    w.set_domains(MAIN, [front.clone(), back.clone()]);
    let domain = w.wait_domain(MAIN, FD2, is_ready);
    let cloud = w.sim.cloud();
    let [first, second] = &cloud.balancer_rules[..] else {
        panic!("{:#?}", cloud.balancer_rules);
    };
    assert_eq!(first.address, endpoint_address(&cloud, &cluster).id);
    assert_ne!(second.address, first.address);
    assert_eq!(second.network, cloud.network("back").unwrap().id);

    w.set_domains(MAIN, [front.clone()]);
    w.wait_gone(FAILURE_DOMAIN, domain.name());
    assert_eq!(w.sim.cloud().holdings(), with_one_tier);
    w.assert_leaves_nothing(MAIN, &before);

    // The same when both tiers come and go at once.
    w.provision("both", [front, back]);
    let cloud = w.sim.cloud();
    only(&cloud.vpcs);
    let rules = &cloud.balancer_rules;
    assert!(rules.len() == 2 && rules[0].address != rules[1].address);
    w.assert_leaves_nothing("both", &before);
}

#[test]
fn the_network_with_the_endpoint_keeps_a_failure_domain() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    let shared = w.shared_domain(FD2, 1);
    w.provision(MAIN, [w.isolated_domain(FD1), shared.clone()]);
    let provisioned = w.sim.cloud().holdings();
    let remove = |name| {
        w.set_domains(MAIN, [shared.clone()]);
        let domain = w.wait_domain(MAIN, name, Object::is_terminating);
        w.wait_outcome(FAILURE_DOMAIN, domain.name(), &["HoldsEndpoint"]);
        assert_eq!(w.sim.cloud().holdings(), provisioned);
        domain
    };

    let held = remove(FD1);
    w.set_domains(MAIN, [shared.clone(), w.isolated_domain("heir")]);
    w.wait_gone(FAILURE_DOMAIN, held.name());
    let successor = w.wait_domain(MAIN, "heir", is_ready);
    let network = w.get(ISOLATED_NETWORK, MAIN_NETWORK);
    assert_controlled_by(&network, &successor);
    assert_eq!(network.text("/spec/failureDomainName"), "heir");

    remove("heir");
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_failure_domain_added_while_its_network_is_being_deleted_gets_a_new_one() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    let shared = w.shared_domain(FD1, 0);
    w.add_cluster(MAIN, [shared.clone(), w.isolated_domain("old")]);
    w.wait_provisioned(MAIN);
    let old = only(isolated_networks(&w.sim.cloud())).id.clone();

    let deletion = w.sim.inject(Calls::to("deleteNetwork"), Effect::HoldJob);
    w.set_domains(MAIN, [shared.clone()]);
    w.wait_hits(&deletion, 1);
    w.set_domains(MAIN, [shared, w.isolated_domain("new")]);
    let domain = w.wait_domain(MAIN, "new", |_| true);
    w.run_pass(FAILURE_DOMAIN, domain.name());
    assert!(!is_ready(&w.get(FAILURE_DOMAIN, domain.name())));
    deletion.lift();

    let domain = w.wait_domain(MAIN, "new", is_ready);
    let new = only(isolated_networks(&w.sim.cloud())).id.clone();
    assert_ne!(new, old);
    assert_eq!(domain.text("/spec/zone/network/id"), new);
    w.assert_leaves_nothing(MAIN, &before);
}
