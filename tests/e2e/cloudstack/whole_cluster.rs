//! Tests a realistic cluster from creation to deletion.

use super::topology::*;

scenarios!(both_shapes: a_cluster_over_two_failure_domains_comes_up_and_leaves_nothing);

async fn a_cluster_over_two_failure_domains_comes_up_and_leaves_nothing(flavour: Flavour) {
    const CONTROL: [&str; 3] = ["control-0", "control-1", "control-2"];
    const WORKERS: [&str; 4] = ["web-0", "web-1", "web-2", "web-3"];
    // A strict server, on which almost every list has several pages.
    let options = Options {
        enforce_post: true,
        page_size: 2,
        ..Options::default()
    };
    let w = World::empty_with(flavour.on_real_server(), options, plugin()).await;
    w.sim.edit(|cloud| {
        cloud.add_isolated_network(ADMIN, ZONES[0], "neighbours", ISOLATED_OFFERING);
        cloud.add_vm(ADMIN, "neighbours", "web-0");
        cloud.add_group(ADMIN, "neighbours", "host anti-affinity");
    });
    let before = w.sim.cloud().holdings();

    let domains = [FD1, FD2];
    let cluster = w
        .provision(MAIN, domains.map(|name| w.isolated_domain(name)))
        .await;
    let control = w.add_control_plane(3).await;
    let workers = w.add_machine_set("workers", 4).await;
    let disk = with_disk(json!({"name": FIXED_DISK}));
    let worker = merged(disk, json!({"affinity": "anti"}));
    for (name, domain) in CONTROL.iter().zip(domains.iter().cycle()) {
        w.add_replica(&control, name, domain, json!({})).await;
    }
    for (name, domain) in WORKERS.iter().zip(domains.iter().cycle()) {
        w.add_replica(&workers, name, domain, worker.clone()).await;
    }
    let mut vms = Vec::new();
    for name in CONTROL.iter().chain(&WORKERS) {
        vms.push(w.vm(instance_id(&w.join(name).await)));
    }

    w.wait_balanced(&CONTROL).await;
    let cloud = w.sim.cloud();
    let rule = only(&cloud.balancer_rules);
    assert_eq!(rule.address, endpoint_address(&cloud, &cluster).id);
    assert_eq!(cloud.network(&rule.network).unwrap().name, NETWORK);
    for vm in &vms {
        assert!(vm.state == VmState::Running && vm.is_on(&rule.network));
    }
    let groups = Vec::from_iter(vms[CONTROL.len()..].iter().map(|vm| only(&vm.groups)));
    assert!(groups[0] != groups[1] && groups[..2] == groups[2..]);
    for id in groups {
        assert_eq!(cloud.group(id).unwrap().kind, "host anti-affinity");
    }

    w.assert_leaves_nothing(MAIN, &before).await;
    for kind in [
        CS_CLUSTER,
        CS_MACHINE,
        FAILURE_DOMAIN,
        ISOLATED_NETWORK,
        AFFINITY_GROUP,
        CHECKER,
    ] {
        w.wait_list(kind, <[_]>::is_empty).await;
    }
    let mut refused = w.sim.changes();
    refused.retain(|call| call.outcome != Outcome::Done);
    assert_eq!(refused, []);
}
