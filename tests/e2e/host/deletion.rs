//! Finalizers, and the cases in which a delete pass must not run.

use super::{core_objects::*, world::*};

const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
const OTHER_FINALIZER: &str = "other.test/theirs";

fn probe_with_finalizer(kind: Kind) -> Plugin {
    probe_with(json!({"kind": kind.kind, "finalizer": FINALIZER}))
}

/// A subject that has had its first pass, and whose delete pass posts to `/delete/NAME`.
async fn add_reconciled(w: &World, kind: Kind, name: &str, metadata: Value) {
    let spec = json!({"onDelete": [w.web.post_results(&format!("/delete/{name}"))]});
    w.create(kind, name, json!({"metadata": metadata, "spec": spec}))
        .await;
    w.wait(kind, name, |subject| !report(subject).is_null())
        .await;
}

#[tokio::test]
async fn the_finalizer_is_added_before_the_first_pass_and_only_it_is_removed_after_deletion() {
    let w = World::start(probe_with_finalizer(PROBE)).await;
    let held = w.proxy.inject(
        Calls::to(PROBE).verb("patch").named("p"),
        Effect::HoldRequest,
    );
    let spec = json!({"steps": [w.web.post_results("/first")], "onDelete": [{"wait": ["Draining", "not yet"]}]});
    w.create(PROBE, "p", json!({"spec": spec})).await;
    held.wait_hits(1).await;
    w.patch(
        PROBE,
        "p",
        json!({"metadata": {"finalizers": [OTHER_FINALIZER]}}),
    )
    .await;
    assert!(w.web.visits("/first").is_empty());
    drop(held);
    w.web.wait_visits("/first", 1).await;
    assert_eq!(
        w.get(PROBE, "p").await.finalizers(),
        [OTHER_FINALIZER, FINALIZER]
    );

    w.delete(PROBE, "p").await;
    w.wait_reason(PROBE, "p", "Draining").await;
    for (step, reason) in [
        (json!({"fail": ["Stuck", "no"]}), "Stuck"),
        (json!({"panic": "no"}), "PluginTrapped"),
    ] {
        w.patch(PROBE, "p", json!({"spec": {"onDelete": [step]}}))
            .await;
        assert_eq!(
            w.wait_reason(PROBE, "p", reason).await.finalizers(),
            [OTHER_FINALIZER, FINALIZER]
        );
    }
    w.patch(
        PROBE,
        "p",
        json!({"spec": {"onDelete": [w.web.post_results("/delete")]}}),
    )
    .await;
    w.wait(PROBE, "p", |probe| probe.finalizers() == [OTHER_FINALIZER])
        .await;

    // Without our finalizer it gets no further pass, and the finalizer is not added again.
    w.annotate(PROBE, "p", "nudge", Some("1")).await;
    w.ask(json!([])).await;
    assert_eq!(w.get(PROBE, "p").await.finalizers(), [OTHER_FINALIZER]);
    assert_eq!(w.web.visits("/delete").len(), 1);
}

#[tokio::test]
async fn nothing_is_torn_down_while_paused_or_moving() {
    let w = World::start(probe_with_finalizer(PROBE)).await;
    w.add_cluster(MAIN).await;
    for name in ["by-cluster", "unseen"] {
        add_reconciled(&w, PROBE, name, member_of(MAIN)).await;
    }
    for name in ["by-annotation", "moved"] {
        add_reconciled(&w, PROBE, name, json!({})).await;
    }
    w.annotate(PROBE, "by-annotation", PAUSED, Some("false"))
        .await;
    w.annotate(
        PROBE,
        "moved",
        "clusterctl.cluster.x-k8s.io/delete-for-move",
        Some(""),
    )
    .await;

    // The host sees the deletion before the watch event for the pause.
    let lag = w
        .proxy
        .inject(Calls::to(w.shape().cluster()), Effect::HoldEvents);
    w.set_paused(MAIN, true).await;
    w.delete(PROBE, "unseen").await;
    w.wait(PROBE, "unseen", |probe| probe.holds("Paused")).await;
    drop(lag);
    for name in ["moved", "by-cluster", "by-annotation"] {
        w.delete(PROBE, name).await;
    }
    for name in ["by-cluster", "by-annotation"] {
        assert_eq!(
            w.wait(PROBE, name, |probe| probe.holds("Paused"))
                .await
                .reason("Paused"),
            "Paused"
        );
    }
    w.ask(json!([])).await;
    assert!(w.web.visits("/delete").is_empty());

    w.set_paused(MAIN, false).await;
    w.annotate(PROBE, "by-annotation", PAUSED, None).await;
    for name in ["by-cluster", "unseen", "by-annotation"] {
        w.wait_gone(PROBE, name).await;
    }
    assert_eq!(w.web.visits("/delete").len(), 3);
    assert_eq!(w.get(PROBE, "moved").await.finalizers(), [FINALIZER]);
}

#[tokio::test]
async fn a_move_is_blocked_until_the_work_has_stopped() {
    let controllers = json!([
        {"kind": "Probe", "finalizer": FINALIZER},
        {"kind": "SecondProbe", "finalizer": FINALIZER, "whilePaused": true},
    ]);
    let w = World::start(probe(json!({"controllers": controllers}))).await;
    w.add_cluster(MAIN).await;
    let is_blocking = |subject: &Object| subject.annotation(BLOCK_MOVE).is_some();
    let spec =
        json!({"steps": [{"blockMove": true}], "whilePaused": [{"wait": ["Stopping", "soon"]}]});
    for kind in [PROBE, SECOND_PROBE] {
        w.create(
            kind,
            "p",
            json!({"metadata": member_of(MAIN), "spec": spec}),
        )
        .await;
        w.wait(kind, "p", is_blocking).await;
    }

    w.set_paused(MAIN, true).await;
    w.wait(PROBE, "p", |probe| {
        probe.holds("Paused") && !is_blocking(probe)
    })
    .await;
    w.wait_event(SECOND_PROBE, "p", "Stopping").await;
    assert!(is_blocking(&w.get(SECOND_PROBE, "p").await));
    w.patch(SECOND_PROBE, "p", json!({"spec": {"whilePaused": []}}))
        .await;
    w.wait(SECOND_PROBE, "p", |probe| !is_blocking(probe)).await;

    // A paused pass neither adds a finalizer nor releases one.
    w.create(SECOND_PROBE, "new", json!({"metadata": member_of(MAIN)}))
        .await;
    w.delete(SECOND_PROBE, "p").await;
    for (name, finalizers) in [("new", vec![]), ("p", vec![FINALIZER])] {
        w.host.run_pass(SECOND_PROBE, name).await;
        assert_eq!(w.get(SECOND_PROBE, name).await.finalizers(), finalizers);
    }
}

#[tokio::test]
async fn a_machine_whose_owners_are_gone_is_still_torn_down() {
    let controller = json!({"kind": "ProbeMachine", "role": "infra-machine", "gates": [], "finalizer": FINALIZER});
    let w = World::start(probe_with(controller)).await;
    w.add_cluster(MAIN).await;
    let on_delete = json!([{"machine": []}, {"cluster": []}, w.web.post_results("/delete")]);
    let metadata = w.add_machine("m", None).await;
    w.create(
        PROBE_MACHINE,
        "m",
        json!({"metadata": metadata, "spec": {"onDelete": on_delete}}),
    )
    .await;
    w.wait_reason(PROBE_MACHINE, "m", "NotProvisioned").await;

    w.delete(w.shape().cluster(), MAIN).await;
    w.delete(w.shape().machine(), "m").await;
    w.delete(PROBE_MACHINE, "m").await;
    w.wait_gone(PROBE_MACHINE, "m").await;
    assert_eq!(
        w.web.visits("/delete")[0].posted_results(),
        json!([{"ok": null}, {"ok": null}])
    );
}

#[tokio::test]
async fn deleting_a_crd_tears_nothing_down() {
    let bed = lease(Shape::V1Beta2).await;
    bed.add_crds(&gadget_crd()).await;
    let w = World::on(bed, probe_with_finalizer(GADGET), &[]).await;
    add_reconciled(&w, GADGET, "g", json!({})).await;

    // The host sees the object's deletion before the watch event for its CRD.
    let lag = w.proxy.inject(Calls::to(CRD), Effect::HoldEvents);
    w.delete(CRD, "gadgets.probe.capwasm.test").await;
    let gadget = w.wait_reason(GADGET, "g", "CRDBeingDeleted").await;
    drop(lag);
    assert_eq!(gadget.finalizers(), [FINALIZER]);
    assert!(w.web.visits("/delete").is_empty());
}

#[tokio::test]
async fn a_subject_that_is_gone_before_its_finalizer_is_released_is_no_failure() {
    let w = World::start(probe_with_finalizer(PROBE)).await;
    w.add_probe("p", json!([])).await;
    w.wait_report("p", Value::is_array).await;
    let is_release = Calls::to(PROBE).verb("patch").named("p");
    let held = w.proxy.inject(is_release, Effect::HoldRequest);
    w.delete(PROBE, "p").await;
    held.wait_hits(1).await;
    w.destroy(PROBE, "p").await;
    let passes = w.passes(PROBE, "p");
    drop(held);
    w.wait_passes(PROBE, "p", passes + 1).await;
    assert!(!w.host.log().contains("SaveFailed"), "{}", w.host.log());
}
