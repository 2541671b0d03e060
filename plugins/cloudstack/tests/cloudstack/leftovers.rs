//! Tests of what a deleted cluster could leave behind after a restore, or when all its objects are
//! deleted at once.

use crate::world::*;

const CLUSTER_TAG: &str = "cloudstack.capwasm.cluster.x-k8s.io/cluster-tag";

fn in_group() -> Value {
    json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}})
}

/// Has a machine of [`MAIN`] create a group, and then drops the group's object as a restore of an
/// earlier backup does.
fn create_and_forget_group(w: &World, set: &Object, spec: Value) {
    w.add_replica(set, "lost", FD1, spec);
    w.wait_ready("lost");
    w.remove_machine("lost");
    let name = only(w.names(AFFINITY_GROUP));
    w.delete(AFFINITY_GROUP, &name);
    let release = json!({"metadata": {"finalizers": null}});
    w.patch(AFFINITY_GROUP, &name, release);
    only(w.sim.cloud().groups);
}

/// Pauses a machine, and takes it back to a backup from before it recorded its VM.
fn pause_and_forget_vm(w: &World, name: &str) {
    w.annotate(CS_MACHINE, name, PAUSED, Some(""));
    let blank = json!({"spec": {"instanceID": null, "providerID": null}, "status": null});
    w.patch(CS_MACHINE, name, blank);
}

/// Deletes [`MAIN`] as the deletion of its namespace does, with this object ahead of the paused
/// machine `web`.
fn remove_cluster_starting_with(w: &World, kind: Kind, name: &str) {
    w.delete(kind, name);
    w.delete(FAILURE_DOMAIN, &only(w.names(FAILURE_DOMAIN)));
    w.delete(CLUSTER, MAIN);
    w.wait_outcome(kind, name, &["WaitingForMachines", "web"]);
    w.annotate(CS_MACHINE, "web", PAUSED, None);
    w.wait_gone(CLUSTER, MAIN);
}

#[test]
fn a_group_whose_object_a_restore_forgot_goes_with_its_cluster() {
    for spec in [json!({"affinity": "anti"}), in_group()] {
        let w = World::start();
        let workers = w.add_machine_set("workers", 1);
        create_and_forget_group(&w, &workers, spec.clone());

        w.add_replica(&workers, "web", FD1, spec);
        w.wait_ready("web");
        w.remove_cluster(MAIN);
        assert_eq!(w.sim.cloud().groups, []);
    }
}

#[test]
fn a_group_that_another_cluster_made_under_the_same_object_name_stays() {
    let w = World::start();
    create_and_forget_group(&w, &w.add_machine_set("workers", 1), in_group());
    let before = w.sim.cloud().holdings();

    w.add_cluster("other", [w.shared_domain(FD1, 0)]);
    w.add_machine_to("other", "web", in_group(), json!({}));
    w.wait_ready("web");
    w.assert_leaves_nothing("other", &before);
}

#[test]
fn a_group_waits_for_the_clusters_machines_that_do_not_name_its_object() {
    for has_recorded_vm in [true, false] {
        let w = World::start();
        w.add_machine("first", in_group());
        w.wait_ready("first");
        let id = only(w.sim.cloud().groups).id;
        w.add_machine("web", json!({"affinityGroupIDs": [id]}));
        w.wait_ready("web");
        w.remove_machine("first");
        if has_recorded_vm {
            w.annotate(CS_MACHINE, "web", PAUSED, Some(""));
        } else {
            pause_and_forget_vm(&w, "web");
        }

        remove_cluster_starting_with(&w, AFFINITY_GROUP, GROUP);
        assert_eq!(w.sim.cloud().groups, []);
    }
}

#[test]
fn a_group_waits_for_another_clusters_machine_only_if_that_is_being_deleted() {
    for is_deleted in [true, false] {
        let w = World::start();
        w.add_machine("first", in_group());
        w.wait_ready("first");
        let id = only(w.sim.cloud().groups).id;
        w.add_cluster("other", [w.shared_domain(FD1, 0)]);
        w.add_machine_to("other", "web", json!({"affinityGroupIDs": [id]}), json!({}));
        w.wait_ready("web");

        if is_deleted {
            let refusal = w.sim.inject(
                Calls::to(DESTROY).with("id", &w.vm("web").id),
                Effect::Fail(530),
            );
            w.delete(MACHINE, "web");
            w.delete(CLUSTER, MAIN);
            w.wait_outcome(AFFINITY_GROUP, GROUP, &["WaitingForMachines", "web"]);
            refusal.lift();
            w.wait_gone(CLUSTER, MAIN);
            assert_eq!(w.sim.cloud().groups, []);
        } else {
            w.remove_cluster(MAIN);
            w.wait_event(AFFINITY_GROUP, GROUP, &["LeftAlone", "others still use it"]);
            assert_eq!(w.vm("web").groups, [id]);
        }
    }
}

#[test]
fn a_restored_network_does_not_take_an_unrecorded_vm_of_its_cluster_for_a_copys() {
    let w = World::empty();
    let before = w.sim.cloud().holdings();
    w.provision(MAIN, [w.isolated_domain(FD1)]);
    w.add_machine("web", json!({}));
    w.wait_ready("web");
    pause_and_forget_vm(&w, "web");
    // The tag is from before the restore, which has given the cluster another UID.
    let old_tag = "CAPC_cluster_earlier";
    w.annotate(ISOLATED_NETWORK, MAIN_NETWORK, CLUSTER_TAG, Some(old_tag));
    w.sim.edit(|cloud| {
        for tag in cloud.tags.iter_mut().filter(|tag| tag.key != CREATED_TAG) {
            tag.key = old_tag.into();
        }
    });

    remove_cluster_starting_with(&w, ISOLATED_NETWORK, MAIN_NETWORK);
    assert_eq!(w.sim.cloud().holdings(), before);
}

#[test]
fn an_address_does_not_take_an_unrecorded_vm_of_its_cluster_for_another_clusters() {
    let w = World::empty();
    w.sim.edit(|cloud| {
        cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ISOLATED_OFFERING);
        cloud.add_address(NETWORK);
    });
    let before = w.sim.cloud().holdings();
    w.provision(MAIN, [w.isolated_domain(FD1)]);
    w.add_machine_to(MAIN, "web", json!({}), control_plane());
    w.wait_ready("web");
    w.wait_balanced(&["web"]);
    pause_and_forget_vm(&w, "web");

    remove_cluster_starting_with(&w, ISOLATED_NETWORK, MAIN_NETWORK);
    assert_eq!(w.sim.cloud().holdings().addresses, before.addresses);
}
