//! Tests of affinity groups.

use super::topology::*;

scenarios!(the_machines_of_one_owner_and_failure_domain_share_a_group);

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
