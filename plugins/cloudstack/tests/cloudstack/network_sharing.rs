//! Tests of networks and addresses that other clusters use too, or that existed before.

use crate::world::*;

#[test]
fn the_last_cluster_to_leave_a_network_deletes_it() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    let first = w.provision("first", [w.vpc_domain(FD1)]);
    let second = w.provision("second", [w.vpc_domain(FD1)]);
    assert_ne!(endpoint_host(&first), endpoint_host(&second));
    let cloud = w.sim.cloud();
    let shared = [&only(isolated_networks(&cloud)).id, &only(&cloud.vpcs).id];
    for id in shared {
        assert_eq!(cloud.tags_of(id), tags_for(&[&first, &second]));
    }

    w.remove_cluster("first");
    let cloud = w.sim.cloud();
    for id in shared {
        assert_eq!(cloud.tags_of(id), tags_for(&[&second]));
    }
    assert_eq!(endpoint_address(&cloud, &first).owner, None);
    assert_eq!(
        only(&cloud.balancer_rules).address,
        endpoint_address(&cloud, &second).id
    );

    w.assert_leaves_nothing("second", &before);
}

#[test]
fn an_address_without_a_clusters_tag_gets_none_and_goes_with_its_last_cluster() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    let first = w.provision(MAIN, [w.vpc_domain(FD1)]);
    let id = endpoint_address(&w.sim.cloud(), &first).id.clone();
    w.sim.edit(|cloud| {
        cloud
            .tags
            .retain(|tag| tag.resource != id || tag.key == CREATED_TAG)
    });
    let changes = w.sim.changes().len();
    w.run_pass(ISOLATED_NETWORK, MAIN_NETWORK);
    assert_eq!(w.sim.changes().len(), changes);

    let second = cloudstack_cluster(endpoint_host(&first), [w.vpc_domain(FD1)]);
    let other_port = json!({"spec": {"controlPlaneEndpoint": {"port": 7443}}});
    w.create_cluster(CS_CLUSTER, "second", merged(second, other_port));
    w.wait_provisioned("second");
    w.remove_cluster("second");
    assert!(endpoint_address(&w.sim.cloud(), &first).owner.is_some());

    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_network_that_was_there_before_is_used_and_left() {
    const HOST: &str = "198.51.100.20";
    let w = World::empty();
    let network = w.sim.edit(|cloud| {
        let network = cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ISOLATED_OFFERING);
        cloud.add_address(NETWORK);
        cloud.add_egress_rule(NETWORK, "udp");
        network
    });
    let before = w.sim.cloud().holdings();

    // Someone else adds a rule between the plugin's list and its create call.
    let sim = w.sim.clone();
    let tcp = FirewallRule {
        id: "00000000-0000-4000-8000-000000000002".into(),
        protocol: "tcp".into(),
        ..before.firewall_rules[0].clone()
    };
    w.before_request("createEgressFirewallRule", move || {
        sim.edit(|cloud| cloud.firewall_rules.push(tcp))
    });
    let mut body = cloudstack_cluster(HOST, [w.isolated_domain(FD1)]);
    body["spec"]["controlPlaneEndpoint"]["port"] = 8443.into();
    w.create_cluster(CS_CLUSTER, MAIN, body);
    let cluster = w.wait_provisioned(MAIN);

    let cloud = w.sim.cloud();
    assert_eq!(cloud.networks, before.networks);
    assert_eq!(cloud.tags_of(&network), [].into());
    assert_eq!(endpoint_host(&cluster), HOST);
    let address = endpoint_address(&cloud, &cluster);
    assert_eq!(address.network.as_ref(), Some(&network));
    assert_eq!(cloud.tags_of(&address.id), tags_for(&[&cluster]));
    let rule = only(&cloud.balancer_rules);
    assert_eq!((rule.public_port, rule.private_port), (8443, 6443));
    assert_egress_is_open(&cloud, false);
    for pass in w.passes_of(ISOLATED_NETWORK, MAIN_NETWORK) {
        assert!(
            matches!(pass.report.reason(), None | Some("WaitingForJob")),
            "{}",
            pass.summary()
        );
        assert_eq!(pass.report.events, []);
    }

    // Of the three egress rules, the plugin has made only the last.
    let expected = Holdings {
        firewall_rules: cloud.firewall_rules[..2].to_vec(),
        ..before
    };
    w.assert_leaves_nothing(MAIN, &expected);
    let commands = w.changes();
    assert_eq!(
        commands[commands.len() - 4..][..2],
        ["deleteTags", "disassociateIpAddress"]
    );
}

#[test]
fn an_address_of_the_network_is_reused_and_a_source_nat_one_is_never_released() {
    let w = World::empty();
    w.sim
        .edit(|cloud| cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ISOLATED_OFFERING));
    let first = w.provision("first", [w.isolated_domain(FD1)]);
    let source_nat = endpoint_address(&w.sim.cloud(), &first).clone();
    assert!(source_nat.source_nat);
    w.remove_cluster("first");
    assert_eq!(w.sim.cloud().tags, []);

    let reserved = w.sim.edit(|cloud| {
        let id = cloud.add_address(NETWORK);
        cloud.address(&id).unwrap().clone()
    });
    let host = reserved.ip.to_string();
    w.add_cluster_at("second", &host, [w.isolated_domain(FD1)]);
    w.wait_provisioned("second");
    let cloud = w.sim.cloud();
    assert!(
        cloud
            .balancer_rules
            .iter()
            .any(|r| r.address == reserved.id)
    );
    assert_eq!(cloud.tags_of(&reserved.id), [].into());
    w.remove_cluster("second");

    assert_eq!(w.sim.cloud().holdings().addresses, [source_nat, reserved]);
    only(w.sim.calls_to("associateIpAddress"));
    assert_eq!(w.sim.calls_to("disassociateIpAddress"), []);
}
