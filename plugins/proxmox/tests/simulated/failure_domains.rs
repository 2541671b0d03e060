//! Tests of a cluster whose nodes are grouped into failure domains.

use crate::world::*;

const ZONED: &str = "zoned";

fn add_zoned_cluster(w: &World) {
    w.sim.edit(|dc| dc.add_node("edge", NODE_MEMORY_MIB));
    let zones = json!([
        {"name": "east", "nodes": [NODES[0], NODES[1]]},
        {"name": "west", "nodes": [NODES[2]]},
        {"name": "far", "nodes": ["edge"], "controlPlane": false},
    ]);
    w.add_cluster(ZONED, json!({"availabilityZones": zones}));
}

fn in_domain(name: &str) -> Value {
    json!({"spec": {"failureDomain": name}})
}

fn domain_of(w: &World, name: &str, owner: Value) -> String {
    w.add_machine_to(ZONED, name, json!({}), owner);
    w.wait_ready(name).text("/status/failureDomain").to_owned()
}

#[test]
fn a_machine_goes_to_the_failure_domain_that_its_machine_names() {
    for w in &World::both_versions() {
        add_zoned_cluster(w);
        for name in ["a", "b"] {
            assert_eq!(domain_of(w, name, in_domain("west")), "west");
            assert_eq!(w.vm(name).node, NODES[2]);
        }
        w.add_machine_to(ZONED, "lost", json!({}), in_domain("north"));
        w.wait_blocked("lost", "UnknownFailureDomain");
        let elsewhere = json!({"allowedNodes": [NODES[0]]});
        w.add_machine_to(ZONED, "torn", elsewhere, in_domain("west"));
        w.wait_blocked("torn", "InvalidSpec");
    }
}

#[test]
fn a_control_plane_that_names_none_is_spread_over_the_domains_that_are_open_to_it() {
    for w in &World::both_versions() {
        add_zoned_cluster(w);
        let domains = ["a", "b", "c", "d"].map(|name| domain_of(w, name, control_plane()));
        assert_eq!(sorted(&domains[..2]), ["east", "west"]);
        assert_eq!(sorted(domains), ["east", "east", "west", "west"]);
    }
}

#[test]
fn a_cluster_without_zones_ignores_a_machines_failure_domain() {
    let w = World::start(Version::V1Alpha2);
    w.add_machine_to(MAIN, "web", json!({}), in_domain("north"));
    assert_eq!(w.wait_ready("web").text("/status/failureDomain"), "");
}
