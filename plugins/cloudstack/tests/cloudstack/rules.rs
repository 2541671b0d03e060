//! Tests of load balancer rules and firewall rules.

use crate::world::*;

/// Adds [`NETWORK`] with an address, as someone would by hand, and returns that address's IP.
fn add_network_by_hand(w: &World) -> String {
    w.sim.edit(|cloud| {
        cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ISOLATED_OFFERING);
        let id = cloud.add_address(NETWORK);
        cloud.address(&id).unwrap().ip.to_string()
    })
}

fn add_cluster_on_port(w: &World, name: &str, host: &str, port: u16, domain: Value) {
    let mut body = cloudstack_cluster(host, [domain]);
    body["spec"]["controlPlaneEndpoint"]["port"] = port.into();
    w.create_cluster(CS_CLUSTER, name, body);
    w.wait_provisioned(name);
}

fn routed_domain(w: &World, subnet: Value) -> Value {
    w.domain_on(FD1, merged(json!({"offering": ROUTED_OFFERING}), subnet))
}

fn incoming_ports(w: &World) -> Vec<Option<(u16, u16)>> {
    let rules = w.sim.cloud().firewall_rules.into_iter();
    let rules = rules.filter(|rule| rule.traffic_type == "Ingress");
    rules.map(|rule| rule.ports).collect()
}

#[test]
fn the_rules_on_a_network_that_stays_go_with_the_last_cluster_that_needs_them() {
    let w = World::empty();
    let host = add_network_by_hand(&w);
    let before = w.sim.cloud().holdings();
    for (name, port) in [("first", 6443), (MAIN, 7443)] {
        add_cluster_on_port(&w, name, &host, port, w.isolated_domain(FD1));
    }
    w.add_machine_to(MAIN, "control-0", json!({}), control_plane());
    w.wait_ready("control-0");

    w.remove_cluster("first");
    let cloud = w.sim.cloud();
    assert_eq!(only(&cloud.balancer_rules).public_port, 7443);
    assert_egress_is_open(&cloud, false);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn egress_stays_open_for_a_cluster_that_has_not_tagged_the_rules() {
    let w = World::empty();
    add_network_by_hand(&w);
    let before = w.sim.cloud().holdings();
    w.provision("first", [w.isolated_domain(FD1)]);
    let untagging = w.provision(MAIN, [w.isolated_domain(FD1)]);
    w.sim.edit(|cloud| {
        let is_its_tag = |tag: &Tag| tag.key.ends_with(untagging.uid());
        cloud
            .tags
            .retain(|tag| tag.resource_type != "FirewallRule" || !is_its_tag(tag));
    });

    w.remove_cluster("first");
    assert_egress_is_open(&w.sim.cloud(), false);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_rule_is_deleted_although_its_cluster_went_before_it_was_tagged() {
    let w = World::empty();
    add_network_by_hand(&w);
    let before = w.sim.cloud().holdings();
    w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]);
    let tagging = Calls::to("createTags").with("resourcetype", "FirewallRule");
    let failure = w.sim.inject(tagging, Effect::FailJob(530));
    w.wait_hits(&failure, 1);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_balancer_rule_that_was_made_by_hand_is_used_and_left() {
    let w = World::empty();
    let host = add_network_by_hand(&w);
    w.sim.edit(|cloud| {
        cloud.balancer_rules.push(BalancerRule {
            id: "00000000-0000-4000-8000-000000000001".into(),
            name: "api".into(),
            address: cloud.address(&host).unwrap().id.clone(),
            network: cloud.network(NETWORK).unwrap().id.clone(),
            algorithm: "source".into(),
            protocol: "tcp".into(),
            public_port: 6443,
            private_port: 6443,
            members: Vec::new(),
        });
    });
    let before = w.sim.cloud().holdings();
    w.add_cluster_at(MAIN, &host, [w.isolated_domain(FD1)]);
    w.add_machine_to(MAIN, "control-0", json!({}), control_plane());
    w.wait_balanced(&["control-0"]);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_control_plane_vm_leaves_the_balancer_first_and_is_destroyed_even_if_that_fails() {
    const LEAVE: &str = "removeFromLoadBalancerRule";
    let w = World::empty();
    w.provision(MAIN, [w.isolated_domain(FD1)]);
    let mut members = Vec::new();
    for name in ["a", "b"] {
        w.add_machine_to(MAIN, name, json!({}), control_plane());
        members.push(name);
        w.wait_balanced(&members);
    }

    let destruction = w.sim.inject(Calls::to(DESTROY), Effect::HoldJob);
    w.delete(MACHINE, "a");
    w.wait_hits(&destruction, 1);
    assert_eq!(only(w.sim.cloud().balancer_rules).members, [w.vm("b").id]);
    destruction.lift();

    let failure = w.sim.inject(Calls::to(LEAVE), Effect::FailJob(530));
    w.remove_machine("b");
    assert_eq!(failure.hits(), 1);
}

#[test]
fn the_balancer_forwards_to_the_clusters_api_server_port() {
    let w = World::empty();
    w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]);
    w.patch(
        CLUSTER,
        MAIN,
        json!({"spec": {"clusterNetwork": {"apiServerPort": 443}}}),
    );
    w.wait_provisioned(MAIN);
    let rule = only(w.sim.cloud().balancer_rules);
    assert_eq!((rule.public_port, rule.private_port), (6443, 443));
}

#[test]
fn an_egress_rule_for_some_addresses_does_not_pass_for_open_egress() {
    let w = World::empty();
    add_network_by_hand(&w);
    w.sim.edit(|cloud| {
        cloud.add_egress_rule(NETWORK, "all").destinations = vec!["192.0.2.0/24".parse().unwrap()];
        cloud.add_egress_rule(NETWORK, "tcp").sources = vec!["10.1.1.7/32".parse().unwrap()];
        cloud.add_egress_rule(NETWORK, "udp");
    });
    let before = w.sim.cloud().holdings();
    w.provision(MAIN, [w.isolated_domain(FD1)]);
    let made = w.sim.cloud().firewall_rules.split_off(3);
    assert_eq!(
        Vec::from_iter(made.iter().map(|rule| &rule.protocol)),
        ["tcp", "icmp"]
    );
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_new_routed_network_is_open_on_the_endpoint_port_of_each_of_its_clusters() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    for (name, port) in [("first", 6443), (MAIN, 7443)] {
        add_cluster_on_port(&w, name, "192.0.2.1", port, routed_domain(&w, json!({})));
    }
    assert_eq!(incoming_ports(&w), [Some((6443, 6443)), Some((7443, 7443))]);
    w.remove_cluster("first");
    assert_eq!(incoming_ports(&w), [Some((7443, 7443))]);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_routed_network_that_was_made_by_hand_is_not_opened_to_the_outside() {
    let w = World::empty();
    w.sim
        .edit(|cloud| cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ROUTED_OFFERING));
    let before = w.sim.cloud().holdings();
    w.add_cluster(MAIN, [w.isolated_domain(FD1)]);
    w.wait_provisioned(MAIN);
    assert_egress_is_open(&w.sim.cloud(), true);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_routed_network_gets_a_root_administrators_gateway_or_else_a_subnet_of_the_wanted_size() {
    let gateway = json!({"gateway": "10.50.0.1", "netmask": "255.255.255.128"});
    for (user, subnet, cidr) in [
        (ADMIN, gateway.clone(), "10.50.0.0/25"),
        (
            ALICE,
            json!({"netmask": "255.255.255.192"}),
            "172.30.0.0/26",
        ),
        (ALICE, json!({}), "172.30.0.0/24"),
    ] {
        let w = World::of_user();
        w.write_secret(CREDENTIALS, w.sim.secret_of(user));
        w.add_cluster(MAIN, [routed_domain(&w, subnet)]);
        w.wait_provisioned(MAIN);
        assert_eq!(
            only(isolated_networks(&w.sim.cloud())).cidr.to_string(),
            cidr
        );
    }

    for (subnet, words) in [
        (gateway, "Only root admin"),
        (json!({"netmask": "24"}), "netmask \"24\""),
    ] {
        let w = World::of_user();
        w.add_cluster(MAIN, [routed_domain(&w, subnet)]);
        w.wait_outcome(ISOLATED_NETWORK, MAIN_NETWORK, &[words]);
    }
}

#[test]
fn egress_stays_open_for_a_vm_that_no_object_names() {
    let w = World::empty();
    add_network_by_hand(&w);
    let before = w.sim.cloud().holdings();
    w.provision(MAIN, [w.isolated_domain(FD1)]);
    w.sim.edit(|cloud| cloud.add_vm(ADMIN, NETWORK, "theirs"));
    w.remove_cluster(MAIN);
    assert_egress_is_open(&w.sim.cloud(), false);

    w.sim.edit(|cloud| cloud.remove_vm("theirs"));
    w.provision("later", [w.isolated_domain(FD1)]);
    w.assert_leaves_nothing("later", &before);
}

#[test]
fn a_narrowed_firewall_is_not_opened_again_when_the_status_is_lost() {
    const OPENED: &str = "cloudstack.capwasm.cluster.x-k8s.io/firewall-opened";
    for is_taken_over in [false, true] {
        let w = World::empty();
        w.provision(MAIN, [w.isolated_domain(FD1)]);
        w.sim.edit(|cloud| cloud.firewall_rules.truncate(1));
        let changes = w.changes();
        if is_taken_over {
            w.annotate(ISOLATED_NETWORK, MAIN_NETWORK, OPENED, None);
            w.run_pass(ISOLATED_NETWORK, MAIN_NETWORK);
        }

        let lost = json!({"ready": false, "firewallRulesOpened": null});
        w.patch_status(ISOLATED_NETWORK, MAIN_NETWORK, lost);
        w.run_pass(ISOLATED_NETWORK, MAIN_NETWORK);
        let network = w.wait(ISOLATED_NETWORK, MAIN_NETWORK, is_ready);
        assert!(network.is("/status/firewallRulesOpened"));
        assert_eq!(w.changes(), changes);
    }
}

#[test]
fn a_rule_that_is_made_by_hand_after_a_failed_creation_stays() {
    for turns_ready in [true, false] {
        let w = World::empty();
        add_network_by_hand(&w);
        let failure = w
            .sim
            .inject(Calls::to("createEgressFirewallRule"), Effect::FailJob(530));
        w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]);
        w.wait_hits(&failure, 1);
        let rule = w
            .sim
            .edit(|cloud| cloud.add_egress_rule(NETWORK, "tcp").clone());
        failure.lift();
        if turns_ready {
            w.wait_provisioned(MAIN);
        }
        w.remove_cluster(MAIN);
        let cloud = w.sim.cloud();
        assert_eq!(cloud.tags_of(&rule.id), [].into());
        assert_eq!(cloud.firewall_rules, [rule]);
    }
}

#[test]
fn a_rule_whose_creation_got_no_reply_goes_with_its_cluster() {
    let w = World::empty();
    add_network_by_hand(&w);
    let before = w.sim.cloud().holdings();
    let lost = w.sim.inject(
        Calls::to("createEgressFirewallRule").once(),
        Effect::LoseReply,
    );
    w.provision(MAIN, [w.isolated_domain(FD1)]);
    assert_eq!(lost.hits(), 1);
    w.assert_leaves_nothing(MAIN, &before);
}
