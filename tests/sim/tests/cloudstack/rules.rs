//! Load balancer and firewall rules.

use crate::client::*;

const BALANCE: &str = "createLoadBalancerRule";
const EGRESS: &str = "createEgressFirewallRule";
const ROUTING: &str = "createRoutingFirewallRule";

fn rule_on(address: &str) -> Value {
    json!({
        "name": "api", "algorithm": "roundrobin",
        "publicipid": address, "publicport": 443, "privateport": 6443,
    })
}

#[tokio::test]
async fn a_balancer_takes_a_port_once_and_each_vm_of_its_network_once() {
    let sim = Sim::start().await;
    let (alice, network) = (sim.client("alice"), sim.add_network("alice", "net"));
    let (inside, address) = sim.edit(|cloud| {
        (
            cloud.add_vm("alice", &network, "a"),
            cloud.add_address(&network),
        )
    });
    let free = sim.cloud().address("198.51.100.29").unwrap().id.clone();
    assert_refused(
        alice.call(BALANCE, rule_on(&free)).await,
        431,
        "not associated",
    );
    let rule = &alice.job(BALANCE, rule_on(&address)).await.unwrap()["loadbalancer"];
    assert_eq!(rule["publicport"], "443");
    assert_refused(
        alice.call(BALANCE, rule_on(&address)).await,
        537,
        "conflicts with",
    );

    let assign = async |vm: &str| {
        alice
            .job(
                "assignToLoadBalancerRule",
                json!({"id": rule["id"], "virtualmachineids": vm}),
            )
            .await
    };
    assign(&inside).await.unwrap();
    assert_refused(assign(&inside).await, 431, "already mapped");
    assert_refused(
        assign(&sim.add_vm("alice", "b")).await,
        431,
        "not in the network",
    );
    assert_eq!(
        alice
            .names("listLoadBalancerRuleInstances", json!({"id": rule["id"]}))
            .await,
        ["a"]
    );
}

#[tokio::test]
async fn an_address_of_a_vpc_serves_one_tier_at_a_time() {
    let sim = Sim::start().await;
    let (source_nat, address, first, second) = sim.edit(|cloud| {
        cloud.add_vpc("alice", ZONES[0], "vpc", "10.0.0.0/16");
        let source_nat = cloud.holdings().addresses.remove(0).id;
        let first = cloud.add_vpc_network("vpc", "first", "10.0.1.0/24");
        let second = cloud.add_vpc_network("vpc", "second", "10.0.2.0/24");
        (source_nat, cloud.add_address(&first), first, second)
    });
    let alice = sim.client("alice");
    let on = |address, tier| changed(rule_on(address), json!({"networkid": tier}));
    assert_refused(
        alice.call(BALANCE, rule_on(&address)).await,
        431,
        "networkid",
    );
    assert_refused(
        alice.call(BALANCE, on(&source_nat, &first)).await,
        431,
        "source nat",
    );
    let rule = &alice.job(BALANCE, on(&address, &first)).await.unwrap()["loadbalancer"];
    assert_refused(
        alice.call(BALANCE, on(&address, &second)).await,
        431,
        "another network",
    );
    alice
        .job("deleteLoadBalancerRule", json!({"id": rule["id"]}))
        .await
        .unwrap();
    assert!(alice.job(BALANCE, on(&address, &second)).await.is_ok());
}

#[tokio::test]
async fn each_kind_of_duplicate_firewall_rule_has_its_own_refusal() {
    let sim = Sim::start().await;
    let (alice, network) = (sim.client("alice"), sim.add_network("alice", "net"));
    for (rule, code, words) in [
        (json!({"protocol": "tcp"}), 537, "There is already"),
        (
            json!({"protocol": "udp", "startport": 53}),
            537,
            "conflicts with",
        ),
        (
            json!({"protocol": "icmp", "icmptype": -1, "icmpcode": -1}),
            431,
            "conflicts with",
        ),
    ] {
        let rule = changed(rule, json!({"networkid": network}));
        alice.job(EGRESS, rule.clone()).await.unwrap();
        assert_refused(alice.call(EGRESS, rule).await, code, words);
    }
    assert_eq!(
        alice
            .list("listEgressFirewallRules", json!({"networkid": network}))
            .await
            .len(),
        3
    );
}

#[tokio::test]
async fn a_routed_network_takes_routing_rules_which_default_to_ingress() {
    let sim = Sim::start().await;
    let routed =
        sim.edit(|cloud| cloud.add_isolated_network("alice", ZONES[0], "r", ROUTED_OFFERING));
    let (alice, plain) = (sim.client("alice"), sim.add_network("alice", "net"));
    let on = |network| json!({"networkid": network, "protocol": "tcp"});
    assert_refused(
        alice.call(EGRESS, on(&routed)).await,
        431,
        "does not support",
    );
    assert_refused(
        alice.call(ROUTING, on(&plain)).await,
        431,
        "does not support",
    );
    assert_refused(
        alice.call("associateIpAddress", on(&routed)).await,
        431,
        "no public addresses",
    );

    let outwards = json!({"traffictype": "Egress"});
    alice.job(ROUTING, on(&routed)).await.unwrap();
    assert!(
        alice
            .list("listRoutingFirewallRules", outwards.clone())
            .await
            .is_empty()
    );
    alice
        .job(ROUTING, changed(on(&routed), outwards.clone()))
        .await
        .unwrap();
    assert_eq!(
        alice.list("listRoutingFirewallRules", outwards).await.len(),
        1
    );

    sim.make_old();
    assert_refused(alice.call(ROUTING, on(&routed)).await, 401, "");
}
