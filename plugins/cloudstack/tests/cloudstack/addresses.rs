//! Tests of public addresses that are reserved, or that an earlier holder has tagged.

use crate::world::*;

const IP: &str = "198.51.100.10";

/// Leaves the tags of a cluster of `holder` on the first address, and frees it.
fn leave_tags(w: &World, holder: &str) {
    w.sim.edit(|cloud| {
        cloud.reserve_address(holder, IP);
        let id = cloud.address(IP).unwrap().id.clone();
        for key in [CREATED_TAG, "CAPC_cluster_earlier"] {
            cloud.add_tag(&id, key, "1");
        }
        cloud.addresses[0].owner = None;
        cloud.addresses[0].reserved = false;
    });
}

#[track_caller]
fn assert_reserved_for_alice(w: &World) {
    let cloud = w.sim.cloud();
    let address = cloud.address(IP).unwrap();
    assert!(address.reserved, "{address:?}");
    assert_eq!(
        address.owner.as_ref(),
        Some(&cloud.account(ALICE).unwrap().id)
    );
}

#[test]
fn an_address_with_an_earlier_holders_tags_is_used_and_released() {
    // Alice sees only her own tags. In a VPC, the address does not go with the network.
    for (holder, tags_left) in [(ADMIN, 2), (ALICE, 0)] {
        let w = World::of_user();
        w.sim.configure(|options| options.release = Release::Old);
        leave_tags(&w, holder);
        w.sim.edit(|cloud| {
            cloud.addresses.swap(0, 1);
            cloud.add_vpc(ALICE, ZONES[0], "campus", "10.20.0.0/16");
        });
        let before = w.sim.cloud().holdings();

        let cluster = w.provision(MAIN, [w.vpc_domain(FD1)]);
        assert_eq!(endpoint_host(&cluster), IP);
        w.remove_cluster(MAIN);
        let after = w.sim.cloud().holdings();
        assert_eq!(after.addresses, before.addresses, "{holder}");
        assert_eq!(after.tags, before.tags[..tags_left], "{holder}");
    }
}

#[test]
fn a_reserved_address_serves_as_the_endpoint_and_is_reserved_again_afterwards() {
    for domain in [World::isolated_domain, World::vpc_domain] {
        let w = World::of_user();
        w.sim.edit(|cloud| cloud.reserve_address(ALICE, IP));
        w.add_cluster_at(MAIN, IP, [domain(&w, FD1)]);
        let cluster = w.wait_provisioned(MAIN);
        let cloud = w.sim.cloud();
        assert_eq!(
            only(&cloud.balancer_rules).address,
            endpoint_address(&cloud, &cluster).id
        );

        w.remove_cluster(MAIN);
        only(w.sim.cloud().holdings().addresses);
        assert_reserved_for_alice(&w);
    }
}

#[test]
fn a_released_address_is_reserved_again_while_a_destroyed_vm_holds_its_network() {
    let w = World::of_user();
    w.sim.edit(|cloud| cloud.reserve_address(ALICE, IP));
    w.add_cluster_at(MAIN, IP, [w.vpc_domain(FD1)]);
    w.add_machine("web", json!({}));
    w.wait_ready("web");

    w.delete(CLUSTER, MAIN);
    w.wait_reported(ISOLATED_NETWORK, MAIN_NETWORK, &["expunge.delay"]);
    assert_reserved_for_alice(&w);
    w.sim.edit(Cloud::clean_up);
    w.wait_gone(CLUSTER, MAIN);
    assert_reserved_for_alice(&w);
}

#[test]
fn the_last_cluster_that_shares_a_reserved_address_reserves_it_again() {
    for domain in [World::isolated_domain, World::vpc_domain] {
        let w = World::of_user();
        w.sim.edit(|cloud| cloud.reserve_address(ALICE, IP));
        for (name, port) in [("first", 6443), (MAIN, 7443)] {
            let mut body = cloudstack_cluster(IP, [domain(&w, FD1)]);
            body["spec"]["controlPlaneEndpoint"]["port"] = port.into();
            w.create_cluster(CS_CLUSTER, name, body);
            w.wait_provisioned(name);
        }
        w.remove_cluster("first");
        w.remove_cluster(MAIN);
        assert_reserved_for_alice(&w);
    }
}

#[test]
fn a_reserved_address_is_taken_neither_unasked_nor_from_another_account() {
    const THEIRS: &str = "198.51.100.11";
    let w = World::empty();
    w.sim.edit(|cloud| {
        cloud.add_tenant("ROOT", ALICE);
        cloud.reserve_address(ADMIN, IP);
        cloud.reserve_address(ALICE, THEIRS);
    });
    let cluster = w.provision("unasked", [w.isolated_domain(FD1)]);
    assert_eq!(endpoint_host(&cluster), "198.51.100.12");

    w.add_cluster_at(MAIN, THEIRS, [w.isolated_domain(FD1)]);
    w.wait_outcome(
        ISOLATED_NETWORK,
        MAIN_NETWORK,
        &["AddressUnavailable:", THEIRS],
    );
}
