//! Tests of calls that an earlier release recorded in its own annotation, and did not finish.

use capwasm_sdk::secs;

use crate::world::*;

const LAST_CALL: &str = "cloudstack.capwasm.cluster.x-k8s.io/last-call";
const OPERATION: &str = "capwasm.cluster.x-k8s.io/operation";
const CLAIM: &str = "cloudstack.capwasm.cluster.x-k8s.io/untagged";
const CREATE_GROUP: &str = "createAffinityGroup";
/// The values of `marks` in the annotation. The releases without ownership marks left it out.
const RELEASES: [Option<bool>; 2] = [None, Some(true)];

/// Waits until an object has sent `command`, and leaves the object and the cloud as an earlier
/// release would have. Returns the annotation.
fn downgrade(w: &World, kind: Kind, name: &str, command: &str, marks: Option<bool>) -> Value {
    w.wait_until(command, || !w.sim.calls_to(command).is_empty());
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let operation = parse(w.get(kind, name).annotation(OPERATION).unwrap());
    let note = parse(operation["data"].as_str().unwrap_or("{}"));
    let step = match command {
        DEPLOY => format!("deploy VM {name}"),
        DESTROY => "destroy and expunge the VM".to_owned(),
        CREATE_GROUP => format!("create affinity group {name}"),
        _ => format!("create network {NETWORK}"),
    };
    let call = merged(
        json!({"step": step, "command": command, "sent": operation["startedMs"]}),
        json!({"job": operation["job"], "id": note["id"], "marks": marks}),
    );
    w.annotate(kind, name, OPERATION, None);
    w.annotate(kind, name, LAST_CALL, Some(&call.to_string()));
    if marks.is_none() {
        remove_marks(w);
    }
    call
}

fn remove_marks(w: &World) {
    w.sim.edit(|cloud| {
        for vm in &mut cloud.vms {
            vm.details.remove("capwasm.mark");
        }
        for network in &mut cloud.networks {
            network.display_text.clone_from(&network.name);
        }
        for group in &mut cloud.groups {
            group.description = None;
        }
    });
}

fn add_grouped_machine(w: &World) {
    let grouped = json!({"affinity": "anti", "cloudstackAffinityRef": {"name": GROUP}});
    w.add_machine("web", grouped);
}

#[track_caller]
fn assert_records_no_call(object: &Object) {
    let records = [LAST_CALL, OPERATION].map(|key| object.annotation(key));
    assert_eq!(records, [None, None]);
}

#[test]
fn a_running_job_is_followed_and_not_started_again() {
    for marks in RELEASES {
        let w = World::start();
        let before = w.sim.cloud().holdings();
        let [start, stop] =
            [DEPLOY, DESTROY].map(|it| w.sim.inject(Calls::to(it), Effect::HoldJob));
        let assert_followed = |command| {
            let call = downgrade(&w, CS_MACHINE, "web", command, marks);
            w.wait_passes(CS_MACHINE, "web", 3);
            assert_eq!(w.get(CS_MACHINE, "web").annotation(LAST_CALL), None);
            let query = w.sim.calls_to("queryAsyncJobResult").pop().unwrap();
            assert_eq!(query.param("jobid"), call["job"].as_str());
        };

        w.add_machine("web", json!({}));
        assert_followed(DEPLOY);
        drop(start);
        assert_records_no_call(&w.wait_ready("web"));

        w.delete(MACHINE, "web");
        assert_followed(DESTROY);
        drop(stop);
        w.wait_removed("web");
        assert_eq!(w.sim.changes().len(), 2);
        assert_eq!(w.sim.cloud().holdings(), before);
    }
}

#[test]
fn the_vm_of_an_unanswered_deploy_is_adopted_or_destroyed() {
    for marks in RELEASES {
        for is_deleted in [false, true] {
            let w = World::start();
            let _lost = w.sim.inject(Calls::to(DEPLOY), Effect::LoseReply);
            w.add_machine("web", json!({}));
            let call = downgrade(&w, CS_MACHINE, "web", DEPLOY, marks);
            assert!(call["job"].is_null() && call["id"].is_null(), "{call}");

            if is_deleted {
                w.delete(CS_MACHINE, "web");
                w.wait_gone(CS_MACHINE, "web");
                assert_eq!(w.vm_names(), [""; 0]);
            } else {
                let machine = w.wait_ready("web");
                assert_eq!(instance_id(&machine), w.vm("web").id);
                assert_records_no_call(&machine);
            }
            assert_eq!(w.deploys_of("web").len(), 1);
        }
    }
}

#[test]
fn an_unanswered_deploy_that_set_a_mark_proves_no_vm_without_one() {
    let w = World::start();
    let _lost = w.sim.inject(Calls::to(DEPLOY), Effect::LoseReply);
    w.add_machine("web", json!({}));
    downgrade(&w, CS_MACHINE, "web", DEPLOY, Some(true));
    remove_marks(&w);
    w.wait_outcome(CS_MACHINE, "web", &["NotOwner:"]);
    w.remove_machine("web");
    assert_eq!(w.vm_names(), ["web"]);
}

#[test]
fn an_unanswered_deploy_without_an_effect_is_repeated_only_after_its_hold() {
    for marks in RELEASES {
        let w = World::start();
        let _failure = w.sim.inject(Calls::to(DEPLOY).once(), Effect::Fail(530));
        w.add_machine("web", json!({}));
        downgrade(&w, CS_MACHINE, "web", DEPLOY, marks);
        let sent = w.elapsed();
        w.wait_outcome(CS_MACHINE, "web", &["UnknownOutcome:"]);
        w.wait_until("another deploy", || w.deploys_of("web").len() == 2);
        assert!(w.elapsed() - sent >= secs(60));
        w.wait_ready("web");
    }
}

#[test]
fn the_id_that_a_call_created_tells_its_network_from_a_namesake() {
    for marks in RELEASES {
        let w = World::empty();
        w.add_cluster_at(MAIN, "", [w.isolated_domain(FD1)]);
        let call = downgrade(&w, ISOLATED_NETWORK, MAIN_NETWORK, "createNetwork", marks);
        if marks.is_none() {
            let claim = format!("Network {NETWORK}");
            w.annotate(ISOLATED_NETWORK, MAIN_NETWORK, CLAIM, Some(&claim));
        }
        let namesake = w
            .sim
            .edit(|cloud| cloud.add_isolated_network(ADMIN, ZONES[0], NETWORK, ISOLATED_OFFERING));

        let cluster = w.wait_provisioned(MAIN);
        let object = w.get(ISOLATED_NETWORK, MAIN_NETWORK);
        assert_eq!(object["spec"]["id"], call["id"]);
        assert_records_no_call(&object);
        let tags = w.sim.cloud().tags_of(object.text("/spec/id"));
        assert_eq!(tags, tags_for(&[&cluster]));
        w.remove_cluster(MAIN);
        assert_eq!(only(isolated_networks(&w.sim.cloud())).id, namesake);
    }
}

#[test]
fn the_group_that_a_call_created_goes_with_its_cluster() {
    for marks in RELEASES {
        let w = World::start();
        let before = w.sim.cloud().holdings();
        add_grouped_machine(&w);
        let call = downgrade(&w, AFFINITY_GROUP, GROUP, CREATE_GROUP, marks);
        w.wait_ready("web");
        assert_eq!(w.get(AFFINITY_GROUP, GROUP)["spec"]["id"], call["id"]);
        w.assert_leaves_nothing(MAIN, &before);
    }
}

#[test]
fn a_failed_job_is_shown_and_tried_again_after_its_hold() {
    for marks in RELEASES {
        let w = World::start();
        let first = Calls::to(CREATE_GROUP).once();
        let _failure = w.sim.inject(first, Effect::FailJob(533));
        add_grouped_machine(&w);
        downgrade(&w, AFFINITY_GROUP, GROUP, CREATE_GROUP, marks);
        let words = ["InsufficientCapacity:", CREATE_GROUP, "533"];
        w.wait_outcome(AFFINITY_GROUP, GROUP, &words);
        let failed = w.elapsed();

        assert_records_no_call(&w.wait(AFFINITY_GROUP, GROUP, is_ready));
        assert!(w.elapsed() - failed >= secs(60));
        assert_eq!(w.sim.calls_to(CREATE_GROUP).len(), 2);
    }
}

#[test]
fn a_damaged_record_of_a_call_is_kept_and_stops_the_deploy() {
    let w = World::start();
    w.add_machine("web", json!({}));
    w.annotate(CS_MACHINE, "web", LAST_CALL, Some("{"));
    w.wait_outcome(CS_MACHINE, "web", &["InvalidAnnotation:", LAST_CALL]);
    assert_eq!(w.get(CS_MACHINE, "web").annotation(LAST_CALL), Some("{"));
    assert_eq!(w.sim.changes(), []);
}
