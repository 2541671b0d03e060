//! Tests of when a deleted failure domain may delete its machines.

use capwasm_sdk::plugin::Verb;

use crate::world::*;

/// Sets the Cluster's only condition.
fn set_cluster_condition(w: &World, type_: &str, status: &str) {
    let conditions = json!([{"type": type_, "status": status}]);
    w.patch_status(CLUSTER, MAIN, json!({"conditions": conditions}));
}

#[test]
fn a_failure_domain_keeps_its_machines_while_their_cluster_or_owner_is_unhealthy() {
    // Older Clusters have the first condition, and newer ones the second.
    for condition in ["Ready", "Available"] {
        assert_drains_only_when_healthy(condition);
    }
}

fn assert_drains_only_when_healthy(condition: &str) {
    let w = World::empty();
    let kept = w.shared_domain(FD1, 0);
    w.add_cluster(MAIN, [kept.clone(), w.shared_domain(FD2, 1)]);
    w.wait_provisioned(MAIN);
    let control = w.add_control_plane(3);
    let workers = w.add_machine_set("workers", 2);
    w.add_replica(&control, "control-0", FD2, json!({}));
    w.add_replica(&workers, "web", FD2, json!({}));
    for name in ["control-0", "web"] {
        w.join(name);
    }

    let set_cluster_ready = |status| set_cluster_condition(&w, condition, status);
    set_cluster_ready("False");
    w.set_domains(MAIN, [kept]);
    let domain = w.wait_domain(MAIN, FD2, Object::is_terminating);
    let assert_held = |why: &str| {
        w.run_pass(FAILURE_DOMAIN, domain.name());
        for pass in w.passes() {
            let mut writes = pass.report.writes.iter();
            assert!(
                !writes.any(|it| it.verb == Verb::Delete && it.kind == MACHINE.kind),
                "{why}"
            );
        }
    };
    assert_held("the Cluster is not ready");

    let resize = |owner: &Object, desired: u32, current: u32, ready: u32| {
        let spec = json!({"spec": {"replicas": desired}});
        w.patch(owner.kind, owner.name(), spec);
        let status = json!({"replicas": current, "readyReplicas": ready});
        w.patch_status(owner.kind, owner.name(), status);
    };
    let unhealthy_counts = [
        (&workers, [1, 1, 1]),
        (&workers, [3, 2, 2]),
        (&workers, [2, 2, 1]),
        (&control, [1, 1, 1]),
        (&control, [3, 3, 2]),
    ];
    // The Cluster is unready during each change, so that no healthy moment lies between.
    for (owner, counts @ [desired, current, ready]) in unhealthy_counts {
        resize(owner, desired, current, ready);
        assert_held("both are unhealthy");
        set_cluster_ready("True");
        assert_held(&format!("{} has {counts:?}", owner.name()));
        set_cluster_ready("False");
        assert_held("both are unhealthy");
        resize(owner, 3, 3, 3);
    }

    // Only the older shape has this field.
    if condition == "Ready" {
        let set_ready = |ready| w.patch_status(control.kind, "control", json!({"ready": ready}));
        set_ready(false);
        assert_held("both are unhealthy");
        set_cluster_ready("True");
        assert_held("the control plane is not ready");
        set_ready(true);
    }
    set_cluster_ready("True");
    w.wait_gone(FAILURE_DOMAIN, domain.name());
    w.wait_list(MACHINE, <[_]>::is_empty);
    assert_eq!(w.sim.cloud().vms, []);
}

#[test]
fn a_cluster_that_never_became_ready_can_be_deleted() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    let rule = Calls::to("createLoadBalancerRule");
    let refusal = w.sim.inject(rule, Effect::Fail(530));
    let domains = [w.isolated_domain(FD1), w.domain(FD2, "atlantis", NETWORK)];
    w.add_cluster_at(MAIN, "", domains);
    w.add_machine("web", json!({}));
    w.wait_hits(&refusal, 1);
    w.wait_event(CS_CLUSTER, MAIN, &["atlantis"]);
    for kind in [CS_CLUSTER, FAILURE_DOMAIN, ISOLATED_NETWORK] {
        for object in w.list(kind) {
            let is_guarded = object.finalizers().len() == 1;
            assert!(is_guarded && !is_ready(&object), "{object:?}");
        }
    }

    w.assert_leaves_nothing(MAIN, &before);
    for kind in [CS_MACHINE, FAILURE_DOMAIN, ISOLATED_NETWORK] {
        assert_eq!(w.list(kind), []);
    }
}

#[test]
fn nothing_holds_back_the_failure_domains_of_a_deleted_cluster() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    w.provision(MAIN, [w.isolated_domain(FD1), w.shared_domain(FD2, 1)]);
    let control = w.add_control_plane(1);
    let workers = w.add_machine_set("workers", 1);
    w.add_replica(&control, "control-0", FD1, json!({}));
    w.add_replica(&workers, "web", FD2, json!({}));
    w.wait_ready("control-0");
    w.join("web");
    set_cluster_condition(&w, "Available", "False");

    // Cluster API gets no further than the worker, so the failure domain must delete
    // the control plane's machine itself.
    w.hold_drain(true);
    w.delete(CLUSTER, MAIN);
    w.wait(MACHINE, "web", Object::is_terminating);
    w.delete(CS_CLUSTER, MAIN);
    w.wait_removed("control-0");
    w.wait_gone(ISOLATED_NETWORK, MAIN_NETWORK);
    w.run_pass(CS_CLUSTER, MAIN);
    assert_eq!(only(w.list(CS_CLUSTER)).finalizers().len(), 1);

    w.hold_drain(false);
    w.assert_leaves_nothing(MAIN, &before);
}

#[test]
fn a_failure_domain_that_holds_the_endpoint_keeps_no_other_from_draining() {
    let w = World::empty();
    let kept = w.shared_domain("kept", 0);
    w.provision(
        MAIN,
        [
            w.isolated_domain(FD1),
            w.shared_domain(FD2, 1),
            kept.clone(),
        ],
    );
    let workers = w.add_machine_set("workers", 2);
    for (name, domain) in [("held", FD1), ("drained", FD2)] {
        w.add_replica(&workers, name, domain, json!({}));
        w.join(name);
    }

    w.set_domains(MAIN, [kept]);
    w.wait_removed("drained");
    let holder = w.wait_domain(MAIN, FD1, Object::is_terminating);
    w.wait_outcome(FAILURE_DOMAIN, holder.name(), &["HoldsEndpoint"]);
    assert_eq!(w.vm_names(), ["held"]);
}
