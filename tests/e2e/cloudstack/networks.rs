//! Tests of an isolated network with its address, balancer rule and egress rules.

use super::topology::*;

scenarios!(
    a_missing_network_is_made_with_an_endpoint_and_goes_with_its_cluster,
    a_machine_waits_for_its_network_and_only_the_control_plane_is_balanced,
);

const NETWORK_FINALIZER: &str = "cloudstackisolatednetwork.infrastructure.cluster.x-k8s.io";

async fn a_missing_network_is_made_with_an_endpoint_and_goes_with_its_cluster(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let wanted = json!({"name": "Team A_net!", "gateway": "10.9.0.1", "netmask": "255.255.0.0"});
    let mut body = cloudstack_cluster("", [w.domain_on(FD1, wanted)]);
    body["spec"]["controlPlaneEndpoint"]["port"] = 0.into();
    w.create(CS_CLUSTER, MAIN, body).await;
    w.capi.add_cluster(&w, MAIN, CS_CLUSTER).await;
    let cluster = w.wait_provisioned(MAIN).await;

    let cloud = w.sim.cloud();
    let network = only(isolated_networks(&cloud));
    let offering = cloud.network_offering(ISOLATED_OFFERING).unwrap();
    assert_eq!(network.name, "team a_net!");
    assert_eq!(network.offering.as_ref(), Some(&offering.id));
    assert_eq!(network.cidr.to_string(), "10.9.0.0/16");
    let address = endpoint_address(&cloud, &cluster);
    assert_eq!(address.ip.to_string(), "198.51.100.10");
    assert_eq!(address.network.as_ref(), Some(&network.id));
    for id in [&network.id, &address.id] {
        assert_eq!(cloud.tags_of(id), tags_for(&[&cluster]));
    }
    let rule = only(&cloud.balancer_rules);
    assert_eq!(
        [&rule.name, &rule.protocol, &rule.algorithm, &rule.address],
        ["Kubernetes_API_Server", "tcp", "roundrobin", &address.id]
    );
    assert_eq!((rule.public_port, rule.private_port), (6443, 6443));
    assert_egress_is_open(&cloud, false);

    let object = w.get(ISOLATED_NETWORK, "main-team-a-net").await;
    let domain = w.wait_domain(MAIN, FD1, is_ready).await;
    assert_controlled_by(&object, &domain);
    assert_eq!(object.label(CLUSTER_NAME), Some(MAIN));
    assert_eq!(object.finalizers(), [NETWORK_FINALIZER]);
    assert!(is_ready(&object) && object.is("/status/firewallRulesOpened"));
    let recorded = [
        ("/spec/name", &*network.name),
        ("/spec/id", &network.id),
        ("/spec/failureDomainName", FD1),
        ("/status/publicIPID", &address.id),
        ("/status/loadBalancerRuleID", &rule.id),
    ];
    for (pointer, value) in recorded {
        assert_eq!(object.text(pointer), value, "{pointer}");
    }
    let endpoint = json!({"host": "198.51.100.10", "port": 6443});
    for holder in [&object, &cluster, &w.get(w.clusters(), MAIN).await] {
        assert_eq!(holder["spec"]["controlPlaneEndpoint"], endpoint);
    }
    assert_eq!(domain.text("/spec/zone/network/id"), network.id);
    assert_eq!(domain.text("/spec/zone/network/type"), "Isolated");

    // Resyncs change nothing, unless something has gone missing.
    let changes = w.sim.changes().len();
    w.wait_passes(ISOLATED_NETWORK, object.name(), 2).await;
    assert_eq!(w.sim.changes().len(), changes);
    w.sim.edit(|cloud| cloud.balancer_rules.clear());
    w.wait_balanced(&[]).await;

    w.assert_leaves_nothing(MAIN, &before).await;
}

async fn a_machine_waits_for_its_network_and_only_the_control_plane_is_balanced(flavour: Flavour) {
    let w = World::empty(flavour).await;
    w.provision(MAIN, [w.isolated_domain(FD1)]).await;
    w.add_machine("web", json!({})).await;
    w.add_machine_to(MAIN, "control-0", json!({}), control_plane())
        .await;
    for name in ["web", "control-0"] {
        w.wait_ready(name).await;
        w.host.run_pass(CS_MACHINE, name).await;
    }
    w.wait_balanced(&["control-0"]).await;
    only(w.sim.calls_to("assignToLoadBalancerRule"));

    // The network's object is lost, and cannot be made again for a while.
    let original = w.get(ISOLATED_NETWORK, MAIN_NETWORK).await;
    let creations = KubeCalls::to(ISOLATED_NETWORK).verb("create");
    let refusal = w.proxy.inject(creations, KubeEffect::Fail(429));
    w.annotate(ISOLATED_NETWORK, MAIN_NETWORK, PAUSED, Some(""))
        .await;
    w.destroy(ISOLATED_NETWORK, MAIN_NETWORK).await;
    refusal.wait_hits(1).await;
    w.add_machine_to(MAIN, "control-1", json!({}), control_plane())
        .await;
    w.wait_shown(CS_MACHINE, "control-1", &["network"]).await;
    assert!(w.sim.cloud().vm("control-1").is_none());

    // It comes back without a name, and stays so while it is paused.
    let mut nameless = json!({"metadata": {"annotations": {PAUSED: ""}}, "spec": original["spec"]});
    for field in ["labels", "ownerReferences"] {
        nameless["metadata"][field] = original["metadata"][field].clone();
    }
    let nameless = merged(nameless, json!({"spec": {"name": null}}));
    w.create(ISOLATED_NETWORK, MAIN_NETWORK, nameless).await;
    drop(refusal);
    w.host.run_pass(CS_MACHINE, "control-1").await;
    only(w.sim.calls_to("assignToLoadBalancerRule"));

    let named = json!({"metadata": {"annotations": {PAUSED: null}}, "spec": {"name": NETWORK}});
    w.patch(ISOLATED_NETWORK, MAIN_NETWORK, named).await;
    w.wait_balanced(&["control-0", "control-1"]).await;
    only(w.sim.calls_to("createNetwork"));
}
