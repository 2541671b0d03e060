//! Marks, copies and handovers, which the host handles without the plugin's help.

use super::{core_objects::*, world::*};

const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
const HANDOVERS: &str = "capwasm-handovers";
const ID: &str = "probe://1";

/// Returns a world, a second namespace that also has a Cluster, and the machine `m`, which holds
/// [`ID`].
async fn start() -> (World, Api, Object) {
    let w = World::start(ungated_provider()).await;
    let other = w.add_namespace(&format!("{}-copy", w.namespace())).await;
    w.add_cluster(MAIN).await;
    w.add_cluster_in(&other, MAIN).await;
    w.add_probe_machine(&w, "m", json!({"spec": script(&w, "owner")}))
        .await;
    let owner = w.wait(PROBE_MACHINE, "m", |it| it.holds("Ready")).await;
    (w, other, owner)
}

/// A spec that adopts the machine [`ID`], and destroys it without checking who owns it.
fn script(w: &World, name: &str) -> Value {
    json!({
        "steps": ["mark", {"providerId": ID}, "provisioned", w.web.post_results(&format!("/run/{name}"))],
        "onDelete": [w.web.post_results(&format!("/destroy/{name}"))],
    })
}

fn with_id(spec: Value) -> Value {
    merged(spec, json!({"providerID": ID}))
}

#[tokio::test]
async fn a_mark_is_stored_before_the_first_effect_and_is_the_proof_of_ownership() {
    let (w, _, owner) = start().await;
    let mark = owner.annotation(MARK).unwrap();
    assert!(mark.starts_with(&format!("{}/m/", w.namespace())), "{mark}");
    let posted = w.web.visits("/run/owner")[0].posted_results();
    assert_eq!(posted[0]["ok"][0], mark);

    let foreign = "elsewhere/m/0123456789abcdef";
    let cases = [
        (json!({"checkOwner": [mark, null]}), "ok"),
        (json!({"checkOwner": [posted[0]["ok"][1], null]}), "ok"),
        (json!({"checkOwner": [null, ID]}), "ok"),
        (json!({"checkOwner": [null, "probe://2"]}), "NotOwner"),
        (json!({"checkOwner": [foreign, ID]}), "NotOwner"),
    ];
    let steps = cases.iter().map(|(step, _)| step.clone()).collect();
    w.set_steps(PROBE_MACHINE, "m", steps).await;
    let has_run = |it: &Object| report(it)[4].is_object();
    let results = report(&w.wait(PROBE_MACHINE, "m", has_run).await);
    assert_step_results(&cases, results.as_array().unwrap());

    let spec = json!({"onDelete": [cases[4].0]});
    w.patch(PROBE_MACHINE, "m", json!({"spec": spec})).await;
    w.delete(PROBE_MACHINE, "m").await;
    let event = w.wait_event(PROBE_MACHINE, "m", "NotOwner").await;
    assert_mentions(
        event.text("/message"),
        &["the VM belongs to another namespace", "left as it is"],
    );
}

#[tokio::test]
async fn a_plain_subject_gets_a_mark_when_it_asks_and_a_copy_of_it_gets_no_pass() {
    let w = World::start(probe_with(json!({"kind": "Probe", "finalizer": FINALIZER}))).await;
    let spec = json!({"steps": ["mark"], "onDelete": [w.web.post_results("/destroy")]});
    w.create(PROBE, "p", json!({"spec": spec})).await;
    let owner = w.wait(PROBE, "p", |it| it.holds("Ready")).await;
    assert_eq!(report(&owner)[0]["ok"][0], owner.annotation(MARK).unwrap());

    let metadata =
        json!({"annotations": owner["metadata"]["annotations"], "finalizers": [FINALIZER]});
    w.create(PROBE, "copy", json!({"metadata": metadata, "spec": spec}))
        .await;
    assert!(report(&w.wait_reason(PROBE, "copy", "NotOwner").await).is_null());
    w.delete(PROBE, "copy").await;
    w.wait_gone(PROBE, "copy").await;
    assert!(w.web.visits("/destroy").is_empty());
}

#[tokio::test]
async fn no_kind_of_copy_touches_a_machine_and_each_can_be_deleted() {
    let (w, other, owner) = start().await;
    let spec = || script(&w, "copy");
    // This copy has had passes of its own before it gets the ID.
    let idle = json!({"spec": {"onDelete": spec()["onDelete"]}});
    w.add_probe_machine(&other, "edited", idle).await;
    other
        .wait_reason(PROBE_MACHINE, "edited", "NotProvisioned")
        .await;
    other
        .patch(PROBE_MACHINE, "edited", json!({"spec": with_id(spec())}))
        .await;

    let metadata =
        json!({"annotations": owner["metadata"]["annotations"], "finalizers": [FINALIZER]});
    let staging = json!({"steps": [{"edit": {"spec": {"providerID": ID}}}, "provisioned"]});
    let copies = [
        (
            "whole",
            json!({"metadata": metadata, "spec": with_id(spec())}),
        ),
        ("spec", json!({"spec": with_id(spec())})),
        ("adopting", json!({"spec": spec()})),
        ("staging", json!({"spec": merged(spec(), staging)})),
    ];
    for (name, body) in copies {
        w.add_probe_machine(&other, name, body).await;
    }
    let names = ["edited", "whole", "spec", "adopting", "staging"];
    for name in names {
        let copy = other.wait_reason(PROBE_MACHINE, name, "NotOwner").await;
        // Only the copy that came with the owner's mark may name it.
        let owner = format!("{}/m", w.namespace());
        assert_eq!(copy.json.to_string().contains(&owner), name == "whole");
        let whose = format!("{ID} belongs to");
        assert_mentions(copy.message("Ready"), &[&whose, "capwasm-handovers"]);
        assert!(!copy.is("/status/ready"), "{copy:?}");
    }
    w.host.run_pass(PROBE_MACHINE, "m").await;
    assert!(w.get(PROBE_MACHINE, "m").await.holds("Ready"));

    // As in a move, the owner goes and its machine stays.
    w.destroy(PROBE_MACHINE, "m").await;
    for name in names {
        other.delete(PROBE_MACHINE, name).await;
        other.wait_gone(PROBE_MACHINE, name).await;
    }
    for path in ["/run/copy", "/destroy/copy"] {
        assert!(w.web.visits(path).is_empty(), "{path}");
    }
}

#[tokio::test]
async fn an_older_object_cannot_take_a_provider_id_by_claiming_to_hold_it() {
    let (w, other, _) = start().await;
    // Of two objects that were made in the same second, this one's key comes first.
    let older = &*w;
    let holder = &other;
    let id = json!({"steps": [{"providerId": "probe://contested"}, "provisioned"]});
    w.add_probe_machine(older, "a", json!({})).await;
    let forger = older.wait_reason(PROBE_MACHINE, "a", "NotProvisioned");
    let record = format!(
        "{} probe://contested",
        forger.await.annotation(MARK).unwrap()
    );
    w.add_probe_machine(holder, "b", json!({"spec": id})).await;
    holder
        .wait(PROBE_MACHINE, "b", |it| it.holds("Ready"))
        .await;

    let annotations = json!({"capwasm.cluster.x-k8s.io/provider-id-holder": record});
    let forged = json!({
        "metadata": {"annotations": annotations},
        "spec": {"providerID": "probe://contested"},
    });
    older
        .patch_status(PROBE_MACHINE, "a", json!({"ready": true}))
        .await;
    older.patch(PROBE_MACHINE, "a", forged).await;
    older.wait_reason(PROBE_MACHINE, "a", "NotOwner").await;
    assert!(holder.get(PROBE_MACHINE, "b").await.holds("Ready"));
}

#[tokio::test]
async fn a_provider_id_is_free_again_once_its_holder_has_been_deleted() {
    let (w, other, _) = start().await;
    let draining = json!({"onDelete": [{"wait": ["Draining", ""]}]});
    w.patch(PROBE_MACHINE, "m", json!({"spec": draining})).await;
    w.delete(PROBE_MACHINE, "m").await;
    w.wait_reason(PROBE_MACHINE, "m", "Draining").await;

    w.add_probe_machine(&other, "next", json!({"spec": script(&w, "next")}))
        .await;
    let next = other.wait_reason(PROBE_MACHINE, "next", "NotOwner").await;
    assert_mentions(next.message("Ready"), &["is being deleted"]);

    w.patch(PROBE_MACHINE, "m", json!({"spec": {"onDelete": []}}))
        .await;
    other
        .wait(PROBE_MACHINE, "next", |it| it.holds("Ready"))
        .await;
}

#[tokio::test]
async fn an_administrator_hands_a_machine_to_a_copy() {
    let (w, other, owner) = start().await;
    w.add_probe_machine(
        &other,
        "m",
        json!({"spec": with_id(script(&w, "successor"))}),
    )
    .await;
    other.wait_reason(PROBE_MACHINE, "m", "NotOwner").await;

    w.set_paused(MAIN, true).await;
    let data = json!({other.namespace(): w.namespace()});
    w.system()
        .create(CONFIG_MAP, HANDOVERS, json!({"data": data}))
        .await;
    let successor = other.wait(PROBE_MACHINE, "m", |it| it.holds("Ready")).await;
    assert_eq!(successor.annotation(MARK), owner.annotation(MARK));
    assert_eq!(report(&successor)[0], report(&owner)[0]);
    let has_handed_over = |it: &Object| {
        it.annotation("capwasm.cluster.x-k8s.io/handed-over-to")
            .is_some()
    };
    w.wait(PROBE_MACHINE, "m", has_handed_over).await;

    // A second handover counts only once it has replaced the first.
    let third = w.add_namespace(&format!("{}-third", w.namespace())).await;
    w.add_cluster_in(&third, MAIN).await;
    let list = async |data| {
        w.system()
            .patch(CONFIG_MAP, HANDOVERS, json!({"data": data}))
            .await
    };
    list(json!({third.namespace(): w.namespace()})).await;
    let metadata = json!({"annotations": successor["metadata"]["annotations"]});
    let body = json!({"metadata": metadata, "spec": with_id(script(&w, "third"))});
    w.add_probe_machine(&third, "m", body).await;
    for api in [&other, &third] {
        let is_undecided = |it: &Object| it.message("Ready").contains("remove one of the two");
        api.wait(PROBE_MACHINE, "m", is_undecided).await;
    }
    list(json!({other.namespace(): null})).await;
    third.wait(PROBE_MACHINE, "m", |it| it.holds("Ready")).await;

    third.delete(PROBE_MACHINE, "m").await;
    third.wait_gone(PROBE_MACHINE, "m").await;
    w.system().delete(CONFIG_MAP, HANDOVERS).await;
    w.set_paused(MAIN, false).await;
    for api in [&*w, &other] {
        api.delete(PROBE_MACHINE, "m").await;
        api.wait_gone(PROBE_MACHINE, "m").await;
    }
    let destroyed = w.web.visits("/destroy").into_iter().map(|visit| visit.path);
    assert_eq!(Vec::from_iter(destroyed), ["/destroy/third"]);
}

#[tokio::test]
async fn two_installations_may_give_out_the_same_provider_id() {
    let w = World::start(ungated_provider()).await;
    w.add_cluster(MAIN).await;
    for name in ["north", "south"] {
        let steps = json!([{"setBackend": name}, {"providerId": ID}, "provisioned"]);
        w.add_probe_machine(&w, name, json!({"spec": {"steps": steps}}))
            .await;
        w.wait(PROBE_MACHINE, name, |it| it.holds("Ready")).await;
    }
}
