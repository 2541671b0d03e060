//! Tests of networks that are routed or in a VPC.

use super::topology::*;

scenarios!(
    the_offering_decides_on_the_address_and_the_egress_rules,
    a_vpc_is_made_unless_it_exists_and_only_then_deleted,
);

async fn the_offering_decides_on_the_address_and_the_egress_rules(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let routed = w.domain_on(FD1, json!({"offering": ROUTED_OFFERING}));
    w.add_cluster(MAIN, [routed]).await;
    assert_eq!(endpoint_host(&w.wait_provisioned(MAIN).await), ENDPOINT);
    w.add_machine_to(MAIN, "control-0", json!({}), control_plane())
        .await;
    w.wait_ready("control-0").await;

    let mut cloud = w.sim.cloud();
    assert!(only(isolated_networks(&cloud)).routed);
    let incoming = cloud.firewall_rules.pop().unwrap();
    assert_eq!(
        (&*incoming.traffic_type, incoming.ports),
        ("Ingress", Some((6443, 6443)))
    );
    assert_egress_is_open(&cloud, true);
    assert_eq!(cloud.holdings().addresses, []);
    assert_eq!(cloud.balancer_rules, []);
    let object = w.get(ISOLATED_NETWORK, MAIN_NETWORK).await;
    assert_eq!(object.text("/status/routingMode"), "Static");
    w.assert_leaves_nothing(MAIN, &before).await;

    let open = w.domain_on(FD1, json!({"offering": EGRESS_OFFERING}));
    w.provision("open", [open]).await;
    only(w.sim.cloud().balancer_rules);
    assert_eq!(w.sim.calls_to("createEgressFirewallRule"), []);
    w.assert_leaves_nothing("open", &before).await;
}

async fn a_vpc_is_made_unless_it_exists_and_only_then_deleted(flavour: Flavour) {
    let w = World::empty(flavour).await;
    // A search by name finds these too.
    w.sim.edit(|cloud| {
        cloud.add_vpc(ADMIN, ZONES[0], "campus-2", "10.21.0.0/16");
        cloud.add_vpc(ADMIN, ZONES[1], VPC, "10.22.0.0/16");
    });
    let before = w.sim.cloud().holdings();
    let cluster = w.provision(MAIN, [w.vpc_domain(FD1)]).await;
    w.add_machine_to(MAIN, "control-0", json!({}), control_plane())
        .await;
    w.wait_balanced(&["control-0"]).await;

    let cloud = w.sim.cloud();
    let vpc = only(&cloud.vpcs[2..]);
    let tier = only(isolated_networks(&cloud));
    assert_eq!([&vpc.name, &vpc.cidr.to_string()], [VPC, "10.20.0.0/16"]);
    assert_eq!(tier.cidr.to_string(), "10.20.1.0/24");
    let offering = cloud.network_offering(VPC_NETWORK_OFFERING).unwrap();
    assert_eq!(tier.offering.as_ref(), Some(&offering.id));
    let address = endpoint_address(&cloud, &cluster);
    for holder in [&tier.vpc, &address.vpc] {
        assert_eq!(holder.as_ref(), Some(&vpc.id));
    }
    for id in [&vpc.id, &tier.id, &address.id] {
        assert_eq!(cloud.tags_of(id), tags_for(&[&cluster]));
    }
    assert_eq!(cloud.firewall_rules, []);
    let object = w.get(ISOLATED_NETWORK, MAIN_NETWORK).await;
    assert_eq!(object.text("/spec/vpc/id"), vpc.id);

    w.assert_leaves_nothing(MAIN, &before).await;
    let releases = ["disassociateIpAddress", "deleteNetwork", "deleteVPC"];
    let mut commands = Vec::from_iter(w.sim.changes().into_iter().map(|call| call.command));
    commands.retain(|command| releases.contains(&&**command));
    assert_eq!(commands, releases);

    let existing = w
        .sim
        .edit(|cloud| cloud.add_vpc(ADMIN, ZONES[0], VPC, "10.20.0.0/16"));
    let before = w.sim.cloud().holdings();
    w.provision("guest", [w.vpc_domain(FD1)]).await;
    let cloud = w.sim.cloud();
    assert_eq!(cloud.tags_of(&existing), [].into());
    assert_eq!(only(isolated_networks(&cloud)).vpc, Some(existing));
    w.assert_leaves_nothing("guest", &before).await;
}
