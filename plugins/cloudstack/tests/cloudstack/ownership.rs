//! Tests of resources that someone else created under the same name.

use crate::world::*;

#[test]
fn a_resource_of_the_same_name_made_by_hand_is_never_touched() {
    // An ordinary user can write the mark, and read it back.
    let w = World::of_user();
    w.sim.edit(|cloud| {
        for name in ["db", "web", "freed"] {
            cloud.add_vm("alice", SHARED_NETWORKS[0], name);
        }
        cloud.add_group("alice", GROUP, "host anti-affinity");
    });
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]);
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    for name in ["web", "freed"] {
        w.add_machine(name, grouped.clone());
    }
    let blank = json!({"spec": {"bootstrap": {"dataSecretName": "absent"}}});
    w.add_machine_to(MAIN, "db", json!({}), blank);
    w.wait_outcome(CS_MACHINE, "db", &["absent"]);
    for name in ["web", "freed"] {
        w.wait_outcome(CS_MACHINE, name, &["NotOwner:", &w.vm(name).id]);
        assert_eq!(instance_id(&w.get(CS_MACHINE, name)), "");
    }
    assert_eq!(w.sim.changes(), []);

    w.sim.edit(|cloud| cloud.remove_vm("freed"));
    w.wait_ready("freed");
    w.remove_cluster(MAIN);
    w.wait_event(CS_MACHINE, "db", &["NotOwner:"]);
    assert_eq!(w.changes(), [DEPLOY, DESTROY]);
    w.sim.edit(Cloud::clean_up);
    assert_eq!(w.vm_names(), ["db", "web"]);
}

#[test]
fn a_resource_that_appears_under_the_name_of_an_unanswered_call_is_not_adopted() {
    let w = World::start();
    let commands = [DEPLOY, "createNetwork", "createAffinityGroup"];
    let faults = commands.map(|command| w.sim.inject(Calls::to(command), Effect::Fail(530)));
    w.add_machine("web", json!({}));
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    w.add_machine("grouped", grouped);
    w.add_cluster(
        "other",
        [w.domain_on(FD1, json!({"offering": ROUTED_OFFERING}))],
    );
    for fault in &faults {
        w.wait_hits(fault, 1);
    }
    w.sim.edit(|cloud| {
        cloud.add_vm(ADMIN, SHARED_NETWORKS[0], "web");
        cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ROUTED_OFFERING);
        cloud.add_group(ADMIN, GROUP, "host anti-affinity");
    });
    let before = w.sim.cloud().holdings();
    w.wait_outcome(CS_MACHINE, "web", &["NotOwner:"]);
    w.wait(AFFINITY_GROUP, GROUP, is_ready);
    w.wait_provisioned("other");

    w.remove_cluster(MAIN);
    w.remove_cluster("other");
    let after = w.sim.cloud().holdings();
    assert_eq!(
        (after.vms, after.networks, after.groups, after.tags),
        (before.vms, before.networks, before.groups, before.tags)
    );
}

#[test]
fn an_administrator_does_not_adopt_a_neighbours_network_of_the_same_name() {
    for role in [Role::RootAdmin, Role::DomainAdmin] {
        let w = World::empty();
        let (boss, theirs) = w.sim.edit(|cloud| {
            let boss = cloud.add_account("ROOT", "boss", role);
            cloud.add_user("boss", "boss");
            cloud.add_tenant("ROOT", ALICE);
            (
                boss,
                cloud.add_isolated_network(ALICE, ZONES[0], NETWORK, ISOLATED_OFFERING),
            )
        });
        w.write_secret(CREDENTIALS, w.sim.secret_of("boss"));
        let before = w.sim.cloud().holdings();

        w.provision(MAIN, [w.isolated_domain(FD1)]);
        let cloud = w.sim.cloud();
        let network = cloud.network(&only(&cloud.balancer_rules).network).unwrap();
        assert_eq!(network.owner, Some(boss));
        assert!(
            cloud
                .firewall_rules
                .iter()
                .all(|rule| rule.network != theirs)
        );
        w.assert_leaves_nothing(MAIN, &before);
    }
}
