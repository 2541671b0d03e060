//! Networks, VPCs, public addresses and tags.

use crate::client::*;

const ASSOCIATE: &str = "associateIpAddress";

fn tag(kind: &str, resource: &str, key: &str) -> Value {
    json!({"resourcetype": kind, "resourceids": resource, "tags[0].key": key, "tags[0].value": "1"})
}

#[tokio::test]
async fn a_network_must_suit_its_offering_and_its_vpc() {
    let sim = Sim::start().await;
    let vpc = sim.edit(|cloud| cloud.add_vpc("alice", ZONES[0], "vpc", "10.0.0.0/16"));
    let alice = sim.client("alice");
    let cloud = sim.cloud();
    let offering = |name| &cloud.network_offering(name).unwrap().id;
    let tier = json!({
        "name": "tier", "zoneid": sim.zone(), "vpcid": vpc,
        "networkofferingid": offering(VPC_NETWORK_OFFERING),
        "gateway": "10.0.1.1", "netmask": "255.255.255.0",
    });
    let create = async |changes| {
        alice
            .call("createNetwork", changed(tier.clone(), changes))
            .await
    };
    assert_eq!(
        create(json!({})).await.unwrap()["network"]["cidr"],
        "10.0.1.0/24"
    );
    for (changes, words) in [
        (json!({}), "overlaps"),
        (json!({"gateway": "10.1.0.1"}), "not within"),
        (json!({"netmask": null}), "together"),
        (json!({"netmask": "255.0.255.0"}), "netmask"),
        (json!({"gateway": null, "netmask": null}), "gateway"),
        (json!({"vpcid": null}), "outside a VPC"),
        (
            json!({"networkofferingid": offering(ISOLATED_OFFERING)}),
            "in a VPC",
        ),
    ] {
        assert_refused(create(changes).await, 431, words);
    }
    assert!(create(json!({"gateway": "10.0.2.1"})).await.is_ok());
    assert_eq!(
        alice.names("listNetworks", json!({"vpcid": vpc})).await,
        ["tier", "tier"]
    );
    sim.make_old();
    assert_refused(
        create(json!({"gateway": "10.0.3.1"})).await,
        431,
        "displaytext",
    );
}

#[tokio::test]
async fn an_address_is_on_no_network_until_its_job_ends() {
    let sim = Sim::start().await;
    let (alice, network) = (sim.client("alice"), sim.add_network("alice", "net"));
    let hold = sim.inject(Calls::to(ASSOCIATE), Effect::HoldJob);
    let wanted = json!({"networkid": network, "ipaddress": "198.51.100.12"});
    let accepted = alice.call(ASSOCIATE, wanted.clone()).await.unwrap();
    assert_refused(alice.call(ASSOCIATE, wanted).await, 533, "capacity");
    let list = async |params| alice.list("listPublicIpAddresses", params).await;
    assert_eq!(list(json!({})).await[0]["state"], "Allocating");
    assert!(
        list(json!({"associatednetworkid": network}))
            .await
            .is_empty()
    );

    hold.lift();
    alice.finish(&accepted).await.unwrap();
    assert_eq!(
        list(json!({"associatednetworkid": network})).await[0]["state"],
        "Allocated"
    );
    assert!(list(json!({"networkid": network})).await.is_empty());
}

#[tokio::test]
async fn the_first_address_is_source_nat_and_cannot_be_released() {
    let sim = Sim::start().await;
    let (alice, network) = (sim.client("alice"), sim.add_network("alice", "net"));
    for source_nat in [true, false] {
        let address = &alice
            .job(ASSOCIATE, json!({"networkid": network}))
            .await
            .unwrap()["ipaddress"];
        assert_eq!(address["issourcenat"], source_nat);
        let released = alice
            .job("disassociateIpAddress", json!({"id": address["id"]}))
            .await;
        assert_eq!(released.is_err(), source_nat);
    }
    assert_eq!(sim.cloud().holdings().addresses.len(), 1);
}

#[tokio::test]
async fn a_tier_takes_addresses_only_through_its_vpc() {
    let sim = Sim::start().await;
    let vpc = sim.edit(|cloud| cloud.add_vpc("alice", ZONES[0], "vpc", "10.0.0.0/16"));
    let tier = sim.edit(|cloud| cloud.add_vpc_network(&vpc, "tier", "10.0.1.0/24"));
    let alice = sim.client("alice");
    let before = sim.cloud().holdings();
    assert_refused(
        alice.job(ASSOCIATE, json!({"networkid": tier})).await,
        431,
        "vpcid",
    );
    assert_eq!(sim.cloud().holdings(), before);

    let result = alice
        .job(ASSOCIATE, json!({"networkid": tier, "vpcid": vpc}))
        .await
        .unwrap();
    assert_eq!(result["ipaddress"]["vpcid"], vpc);
    assert_eq!(result["ipaddress"].get("associatednetworkid"), None);
}

#[tokio::test]
async fn a_network_outlasts_its_vms_and_leaves_the_tags_of_its_addresses() {
    let sim = Sim::start().await;
    let (alice, network) = (sim.client("alice"), sim.add_network("alice", "net"));
    let address = sim.edit(|cloud| {
        cloud.add_vm("alice", &network, "web");
        cloud.set_vm_state("web", VmState::Destroyed);
        let address = cloud.add_address(&network);
        cloud.add_tag(&network, "a", "1");
        cloud.add_tag(&address, "b", "1");
        address
    });
    assert_refused(
        alice.job("deleteNetwork", json!({"id": network})).await,
        530,
        "network",
    );
    sim.edit(|cloud| cloud.remove_vm("web"));
    alice
        .job("deleteNetwork", json!({"id": network}))
        .await
        .unwrap();
    let left = sim.cloud().holdings();
    assert_eq!(left.addresses, []);
    assert_eq!(
        Vec::from_iter(left.tags.iter().map(|tag| &tag.resource)),
        [&address]
    );
}

#[tokio::test]
async fn a_vpc_that_cannot_be_deleted_loses_its_tags() {
    let sim = Sim::start().await;
    let vpc = sim.edit(|cloud| {
        let vpc = cloud.add_vpc("alice", ZONES[0], "vpc", "10.0.0.0/16");
        cloud.add_vpc_network(&vpc, "tier", "10.0.1.0/24");
        cloud.add_tag(&vpc, "a", "1");
        vpc
    });
    assert_refused(
        sim.client("alice")
            .job("deleteVPC", json!({"id": vpc}))
            .await,
        431,
        "used by",
    );
    assert_eq!((sim.cloud().vpcs.len(), sim.cloud().tags.len()), (1, 0));
}

#[tokio::test]
async fn a_tag_is_neither_added_nor_removed_twice() {
    let sim = Sim::start().await;
    let (alice, network) = (sim.client("alice"), sim.add_network("alice", "net"));
    let first = tag("Network", &network, "a");
    alice.job("createTags", first.clone()).await.unwrap();
    let both = changed(
        tag("Network", &network, "b"),
        json!({"tags[1].key": "a", "tags[1].value": "2"}),
    );
    assert_refused(alice.job("createTags", both).await, 530, "already");
    assert_refused(
        alice.job("createTags", tag("Vpc", &network, "b")).await,
        431,
        "Unable to find",
    );
    assert_refused(
        sim.client("bob").job("deleteTags", first.clone()).await,
        531,
        "permission",
    );
    assert_eq!(
        Vec::from_iter(sim.cloud().tags_of(&network).into_keys()),
        ["a"]
    );
    assert_eq!(alice.names("listNetworks", first.clone()).await, ["net"]);

    alice.job("deleteTags", first.clone()).await.unwrap();
    assert_refused(alice.job("deleteTags", first).await, 530, "none matches");
}
