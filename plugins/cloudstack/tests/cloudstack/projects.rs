//! Tests of a cluster in a project.

use crate::world::*;

#[test]
fn a_project_holds_all_that_is_made_for_its_cluster() {
    let w = World::of_user();
    let project = w.sim.edit(|cloud| {
        // Her own network of that name is not the project's.
        cloud.add_isolated_network("alice", ZONES[0], NETWORK, ISOLATED_OFFERING);
        cloud.add_project("alice", "apollo")
    });
    let before = w.sim.cloud().holdings();
    let in_project = |domain| merged(domain, json!({"project": "apollo"}));
    let tier = merged(w.vpc_domain(FD1), json!({"zone": {"name": ZONES[1]}}));

    for domain in [w.isolated_domain(FD1), tier] {
        let cluster = w.provision(MAIN, [in_project(domain)]);
        let control = w.add_control_plane(1);
        w.add_replica(&control, "control-0", FD1, json!({"affinity": "anti"}));
        w.wait_balanced(&["control-0"]);

        let cloud = w.sim.cloud();
        let network = cloud.network(&only(w.vm("control-0").nics).network);
        let network = network.unwrap();
        let address = endpoint_address(&cloud, &cluster);
        let mut owners = vec![&only(&cloud.groups).owner, &only(&cloud.vms).owner];
        owners.extend([&network.owner, &address.owner].map(|id| id.as_ref().unwrap()));
        owners.extend(cloud.vpcs.iter().map(|vpc| &vpc.owner));
        assert!(owners.iter().all(|owner| **owner == project), "{cloud:#?}");
        for id in [&network.id, &address.id] {
            assert_eq!(cloud.tags_of(id), tags_for(&[&cluster]));
        }
        w.remove_cluster_and_clean_up(MAIN);
        assert_eq!(w.sim.cloud().holdings(), before);
        w.wait_gone(control.kind, control.name());
    }
}
