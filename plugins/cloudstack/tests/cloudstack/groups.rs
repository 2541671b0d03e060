//! Tests of affinity groups that a machine names, or that are deleted.

use crate::world::*;

const ANTI: &str = "host anti-affinity";

/// Adds a CloudStackAffinityGroup directly, without a machine.
fn add_group(w: &World, name: &str, kind: &str) {
    let spec = json!({"name": name, "type": kind, "failureDomainName": FD1});
    let body = json!({"metadata": {"labels": {CLUSTER_NAME: MAIN}}, "spec": spec});
    w.create(AFFINITY_GROUP, name, body);
}

#[test]
fn a_machine_without_such_an_owner_must_name_its_group() {
    let w = World::start();
    w.add_machine("orphan", json!({"affinity": "anti"}));
    w.wait_outcome(CS_MACHINE, "orphan", &["owner"]);
    assert_eq!(w.list(AFFINITY_GROUP), []);
    assert_eq!(w.sim.changes(), []);

    // The cloud has one of the two groups already.
    let existing = w.sim.edit(|cloud| cloud.add_group(ADMIN, "rack", ANTI));
    add_group(&w, "rack", ANTI);
    for (machine, group) in [("web", "rack"), ("db", "row")] {
        let spec = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": group}});
        w.add_machine(machine, spec);
        assert_eq!(group_of(&w, machine).name(), group);
    }
    assert_eq!(w.vm("web").groups, [existing]);
    only(w.sim.calls_to("createAffinityGroup"));
}

#[test]
fn a_group_is_released_once_it_is_gone_from_the_cloud() {
    let w = World::start();
    for name in ["plain", "vanished", "muddled"] {
        add_group(&w, name, ANTI);
        w.wait(AFFINITY_GROUP, name, is_ready);
    }

    // A resync brings back one that is still wanted.
    w.sim.edit(|cloud| cloud.remove_group("plain"));
    w.wait(AFFINITY_GROUP, "plain", |object| {
        let cloud = w.sim.cloud();
        cloud.group("plain").map(|group| &*group.id) == Some(object.text("/spec/id"))
    });
    w.delete(AFFINITY_GROUP, "plain");
    w.wait_gone(AFFINITY_GROUP, "plain");

    let deletions = || Calls::to("deleteAffinityGroup");
    let refusal = w.sim.inject(deletions(), Effect::Fail(530));
    w.delete(AFFINITY_GROUP, "vanished");
    w.wait_hits(&refusal, 1);
    w.sim.edit(|cloud| cloud.remove_group("vanished"));
    refusal.lift();
    w.wait_gone(AFFINITY_GROUP, "vanished");

    let false_failure = w.sim.inject(deletions(), Effect::FailJobAfter(530));
    w.delete(AFFINITY_GROUP, "muddled");
    w.wait_gone(AFFINITY_GROUP, "muddled");
    assert_eq!(false_failure.hits(), 1);
    assert_eq!(w.sim.cloud().groups, []);
}

#[test]
fn a_group_that_is_deleted_before_its_id_is_known_is_not_leaked() {
    let w = World::start();
    let creation = Calls::to("createAffinityGroup");
    let creation = w.sim.inject(creation, Effect::HoldJob);
    add_group(&w, "rack", ANTI);
    w.wait_hits(&creation, 1);
    let lookups = Calls::to("listAffinityGroups");
    let lookups = w.sim.inject(lookups, Effect::Fail(530));
    creation.lift();
    w.wait_hits(&lookups, 2);
    only(w.sim.cloud().groups);

    w.delete(AFFINITY_GROUP, "rack");
    w.run_pass(AFFINITY_GROUP, "rack");
    lookups.lift();
    w.wait_gone(AFFINITY_GROUP, "rack");
    assert_eq!(w.sim.cloud().groups, []);
}

fn group_of(w: &World, machine: &str) -> Object {
    let machine = w.wait_ready(machine);
    let reference = &machine["spec"]["cloudstackAffinityRef"];
    let name = reference["name"].as_str().unwrap();
    let group = w.get(AFFINITY_GROUP, name);
    assert_eq!(
        ["kind", "namespace", "uid"].map(|field| &reference[field]),
        [AFFINITY_GROUP.kind, NAMESPACE, group.uid()]
    );
    assert!(is_ready(&group), "{group:?}");
    assert_eq!(w.vm(machine.name()).groups, [group.text("/spec/id")]);
    group
}
