//! Tests of servers with different releases and settings, which also have other users' VMs.

use crate::world::*;

#[test]
fn an_old_server_with_small_pages_yields_only_our_vms() {
    let options = Options {
        release: Release::Old,
        page_size: 2,
        ..Options::default()
    };
    run_among_similar_names(options);
}

#[test]
fn a_new_server_that_enforces_post_yields_only_our_vms() {
    let options = Options {
        enforce_post: true,
        page_size: 3,
        ..Options::default()
    };
    run_among_similar_names(options);
}

/// Runs a cluster in a cloud where each lookup has several pages of similar names before its match.
fn run_among_similar_names(options: Options) {
    let w = World::empty_with(options);
    w.sim.edit(|cloud| {
        let size = cloud.service_offering(SMALL).unwrap().size;
        for (index, suffix) in ["0", "1", "2", "3", "4", ""].iter().enumerate() {
            let cidr = format!("10.40.{index}.0/24");
            cloud.add_shared_network(ZONES[0], &format!("lan{suffix}"), &cidr);
            cloud.add_service_offering(&format!("node{suffix}"), None, size);
            cloud.add_template(&format!("image{suffix}"), None, None);
        }
        for suffix in 0..5 {
            for name in ["web-1", "db-1", "unmade-1"] {
                cloud.add_vm(ADMIN, "lan", &format!("{name}{suffix}"));
            }
        }
        for name in ["web-1", "unmade-1"] {
            cloud.add_vm(ADMIN, "lan0", name);
        }
    });
    let before = w.sim.cloud().holdings();
    let existing = w.sim.edit(|cloud| cloud.add_vm(ADMIN, "lan", "db-1"));
    w.add_cluster(MAIN, [w.domain(FD1, ZONES[0], "lan")]);
    let spec = json!({"offering": {"name": "node"}, "template": {"name": "image"}});
    w.add_machine("web-1", spec);
    w.add_machine("db-1", json!({"instanceID": existing}));
    w.add_machine("unmade-1", json!({"offering": {"name": "nod"}}));

    let web = w.join("web-1");
    let db = w.join("db-1");
    assert_eq!(instance_id(&db), existing);
    let vm = w.vm(instance_id(&web));
    let cloud = w.sim.cloud();
    assert_eq!(vm.name, "web-1");
    assert!(vm.is_on(&cloud.network("lan").unwrap().id));
    assert_eq!(vm.offering, cloud.service_offering("node").unwrap().id);
    assert_eq!(vm.template, cloud.template("image").unwrap().id);
    w.wait_outcome(CS_MACHINE, "unmade-1", &["offering", "nod"]);
    assert_eq!(w.sim.changes().len(), 1);
    w.wait(CHECKER, &vm.id, |checker| checker.is("/status/ready"));

    w.sim
        .edit(|cloud| cloud.set_vm_state(&existing, VmState::Stopped));
    w.wait_outcome(CS_MACHINE, "db-1", &["Stopped"]);
    w.remove_cluster(MAIN);
    assert_eq!(w.sim.cloud().holdings(), before);
    let mut refused = w.sim.calls();
    refused.retain(|call| call.outcome != Outcome::Done && call.outcome != Outcome::Pending);
    assert_eq!(refused, []);
}
