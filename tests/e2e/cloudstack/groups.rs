//! Tests of affinity groups.

use super::topology::*;

scenarios!(
    the_machines_of_one_owner_and_failure_domain_share_a_group,
    a_machine_without_such_an_owner_must_name_its_group,
    a_group_is_released_once_it_is_gone_from_the_cloud,
    a_group_that_is_deleted_before_its_id_is_known_is_not_leaked,
);

const ANTI: &str = "host anti-affinity";
const PRO: &str = "host affinity";

async fn group_of(w: &World, machine: &str) -> Object {
    let machine = w.wait_ready(machine).await;
    let reference = &machine["spec"]["cloudstackAffinityRef"];
    let name = reference["name"].as_str().unwrap();
    let group = w.get(AFFINITY_GROUP, name).await;
    assert_eq!(
        ["kind", "namespace", "uid"].map(|field| &reference[field]),
        [AFFINITY_GROUP.kind, w.namespace(), group.uid()]
    );
    assert!(is_ready(&group), "{group:?}");
    assert_eq!(w.vm(machine.name()).groups, [group.text("/spec/id")]);
    group
}

/// Adds a CloudStackAffinityGroup directly, without a machine.
async fn add_group(w: &World, name: &str, kind: &str) {
    let spec = json!({"name": name, "type": kind, "failureDomainName": FD1});
    let body = json!({"metadata": {"labels": {CLUSTER_NAME: MAIN}}, "spec": spec});
    w.create(AFFINITY_GROUP, name, body).await;
}

async fn the_machines_of_one_owner_and_failure_domain_share_a_group(flavour: Flavour) {
    let w = World::start(flavour).await;
    let before = w.sim.cloud().holdings();
    let control = w.add_control_plane(1).await;
    let workers = w.add_machine_set("workers", 4).await;

    let creation = Calls::to("createAffinityGroup");
    let creation = w.sim.inject(creation, Effect::HoldJob);
    for (name, affinity) in [("web-0", "anti"), ("web-1", "Anti")] {
        w.add_replica(&workers, name, FD1, json!({"affinity": affinity}))
            .await;
    }
    w.add_replica(&control, "control-0", FD1, json!({"affinity": "pro"}))
        .await;
    creation.wait_hits(2).await;
    for (name, affinity) in [("loose-0", "no"), ("loose-1", "")] {
        w.add_replica(&workers, name, FD1, json!({"affinity": affinity}))
            .await;
        w.wait_ready(name).await;
        assert_eq!(w.vm(name).groups, [""; 0]);
    }
    assert_eq!(
        w.sim.cloud().vms.len(),
        2,
        "the others wait for their groups"
    );
    creation.lift();

    let cluster = w.get(w.clusters(), MAIN).await;
    let domain = w.wait_domain(MAIN, FD1, is_ready).await;
    let of_workers = format!("AntiAffinity-workers-{}", workers.uid());
    let cases = [
        ("web-0", &*of_workers, ANTI),
        ("web-1", &*of_workers, ANTI),
        ("control-0", "ProAffinity-KubeadmControlPlane", PRO),
    ];
    for (machine, middle, kind) in cases {
        let group = group_of(&w, machine).await;
        let name = format!("{MAIN}-{}-{middle}-{FD1}", cluster.uid());
        assert_eq!(group.name(), name.to_lowercase());
        assert_eq!(
            ["name", "type", "failureDomainName"].map(|field| &group["spec"][field]),
            [&*name, kind, FD1]
        );
        assert_eq!(group.label(CLUSTER_NAME), Some(MAIN));
        assert_eq!(
            group.finalizers(),
            ["affinitygroup.infrastructure.cluster.x-k8s.io"]
        );
        assert_eq!(group.owner(FAILURE_DOMAIN.kind), Some(domain.name()));
        let made = w.sim.cloud().group(&name).unwrap().clone();
        assert_eq!([&made.id, &made.kind], [group.text("/spec/id"), kind]);
    }
    assert_eq!(w.sim.cloud().groups.len(), 2);
    let group = group_of(&w, "control-0").await;
    assert_eq!(group.owner(control.kind.kind), Some(control.name()));
    assert_eq!(group.owner(CS_MACHINE.kind), None);

    w.assert_leaves_nothing(MAIN, &before).await;
    assert_eq!(w.list(AFFINITY_GROUP).await, []);
}

async fn a_machine_without_such_an_owner_must_name_its_group(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("orphan", json!({"affinity": "anti"})).await;
    w.wait_shown(CS_MACHINE, "orphan", &["owner"]).await;
    assert_eq!(w.list(AFFINITY_GROUP).await, []);
    assert_eq!(w.sim.changes(), []);

    // The cloud has one of the two groups already.
    let existing = w.sim.edit(|cloud| cloud.add_group(ADMIN, "rack", ANTI));
    add_group(&w, "rack", ANTI).await;
    for (machine, group) in [("web", "rack"), ("db", "row")] {
        let spec = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": group}});
        w.add_machine(machine, spec).await;
        assert_eq!(group_of(&w, machine).await.name(), group);
    }
    assert_eq!(w.vm("web").groups, [existing]);
    only(w.sim.calls_to("createAffinityGroup"));
}

async fn a_group_is_released_once_it_is_gone_from_the_cloud(flavour: Flavour) {
    let w = World::start(flavour).await;
    for name in ["plain", "vanished", "muddled"] {
        add_group(&w, name, ANTI).await;
        w.wait(AFFINITY_GROUP, name, is_ready).await;
    }

    // A resync brings back one that is still wanted.
    w.sim.edit(|cloud| cloud.remove_group("plain"));
    w.wait(AFFINITY_GROUP, "plain", |object| {
        let cloud = w.sim.cloud();
        cloud.group("plain").map(|group| &*group.id) == Some(object.text("/spec/id"))
    })
    .await;
    w.delete(AFFINITY_GROUP, "plain").await;
    w.wait_gone(AFFINITY_GROUP, "plain").await;

    let deletions = || Calls::to("deleteAffinityGroup");
    let refusal = w.sim.inject(deletions(), Effect::Fail(530));
    w.delete(AFFINITY_GROUP, "vanished").await;
    refusal.wait_hits(1).await;
    w.sim.edit(|cloud| cloud.remove_group("vanished"));
    refusal.lift();
    w.wait_gone(AFFINITY_GROUP, "vanished").await;

    let false_failure = w.sim.inject(deletions(), Effect::FailJobAfter(530));
    w.delete(AFFINITY_GROUP, "muddled").await;
    w.wait_gone(AFFINITY_GROUP, "muddled").await;
    assert_eq!(false_failure.hits(), 1);
    assert_eq!(w.sim.cloud().groups, []);
}

async fn a_group_that_is_deleted_before_its_id_is_known_is_not_leaked(flavour: Flavour) {
    let w = World::start(flavour).await;
    let creation = Calls::to("createAffinityGroup");
    let creation = w.sim.inject(creation, Effect::HoldJob);
    add_group(&w, "rack", ANTI).await;
    creation.wait_hits(1).await;
    let lookups = Calls::to("listAffinityGroups");
    let lookups = w.sim.inject(lookups, Effect::Fail(530));
    creation.lift();
    lookups.wait_hits(2).await;
    only(w.sim.cloud().groups);

    w.delete(AFFINITY_GROUP, "rack").await;
    w.host.run_pass(AFFINITY_GROUP, "rack").await;
    lookups.lift();
    w.wait_gone(AFFINITY_GROUP, "rack").await;
    assert_eq!(w.sim.cloud().groups, []);
}
