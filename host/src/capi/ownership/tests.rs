//! Tests of copies, provider IDs and proofs of ownership.

use jiff::Timestamp;

use super::*;
use crate::util::merge_patch;

const ID: &str = "acme://1";
const SEAL_KEY: &str = "key";

/// A machine in `namespace` with the provider ID. Earlier namespaces are older.
fn machine(namespace: &str, changes: Value) -> OwnershipClaim {
    let mut object = json!({
        "metadata": {
            "namespace": namespace,
            "name": "m",
            "uid": namespace,
            "creationTimestamp": namespace,
        },
        "spec": {"providerID": ID},
    });
    merge_patch::apply(&mut object, &changes);
    OwnershipClaim::of(&object, Some("ours"))
}

fn mark_of(namespace: &str) -> Mark {
    machine(namespace, json!({})).mark
}

fn annotated(key: &str, value: impl ToString) -> Value {
    json!({"metadata": {"annotations": {key: value.to_string()}}})
}

fn held_by(namespace: &str) -> Value {
    annotated(PROVIDER_ID_HOLDER, format!("{} {ID}", mark_of(namespace)))
}

#[test]
fn the_first_to_hold_a_provider_id_keeps_it() {
    let none = || json!({});
    let deleting = |held| json!({"metadata": {"deletionTimestamp": "now", "finalizers": held}});
    let backend = |name| annotated(BACKEND, name);
    let held_another_id = annotated(PROVIDER_ID_HOLDER, format!("{} acme://2", mark_of("a")));
    let mut moved = annotated(DELETE_FOR_MOVE, "");
    merge_patch::apply(&mut moved, &deleting(json!([])));
    for (older, younger, holders) in [
        (none(), none(), "a"),
        (none(), held_by("b"), "b"),
        (held_another_id, held_by("b"), "b"),
        (none(), json!({"status": {"ready": true}}), "b"),
        (annotated(MARK, mark_of("b")), none(), "b"),
        (none(), held_by("a"), "a"),
        (deleting(json!(["ours"])), none(), "a"),
        (deleting(json!(["theirs"])), none(), "ab"),
        (moved, none(), "a"),
        (backend("north"), none(), "a"),
        (backend("north"), backend("south"), "ab"),
    ] {
        let all = [machine("a", older.clone()), machine("b", younger.clone())];
        let handovers = Handovers::default();
        let holds = |it: &&OwnershipClaim| {
            !it.is_copy(&handovers, None)
                && it.outranked_by(&all, &handovers, Some(SEAL_KEY)).is_none()
        };
        let found = String::from_iter(all.iter().filter(holds).map(|it| &*it.key.namespace));
        assert_eq!(found, holders, "{older} and {younger}");
    }
}

#[test]
fn a_holder_that_the_host_has_sealed_beats_an_older_object_with_any_annotations() {
    let sealed = |namespace: &str, key: &str, backend: Option<&str>, second| {
        let mut changes = held_by(namespace);
        changes["metadata"]["annotations"][BACKEND] = backend.into();
        let time = Timestamp::from_second(second).unwrap();
        let seal = machine(namespace, changes.clone()).seal(key, &mark_of(namespace), time);
        changes["metadata"]["annotations"][PROVIDER_ID_SEAL] = seal.into();
        changes["metadata"]["annotations"][BACKEND] = "north".into();
        changes
    };
    for backend in [None, Some("north")] {
        let holder = machine("b", sealed("b", SEAL_KEY, backend, 2));
        for forged in [
            held_by("a"),
            sealed("a", "a guess", None, 3),
            sealed("a", SEAL_KEY, None, 1),
            sealed("a", SEAL_KEY, Some("south"), 3),
        ] {
            let all = [machine("a", forged), holder.clone()];
            let first =
                |it: &OwnershipClaim| it.outranked_by(&all, &Handovers::default(), Some(SEAL_KEY));
            assert_eq!(first(&all[0]).map(|it| &it.key), Some(&holder.key));
            assert!(first(&holder).is_none());
        }
    }
}

#[test]
fn an_object_stops_being_a_copy_when_it_drops_the_provider_id_or_gets_a_handover() {
    let owner = machine("a", held_by("a"));
    let copy = machine("b", held_by("a"));
    assert!(copy.is_copy(&Handovers::default(), None));

    let mut cleared = held_by("a");
    cleared["spec"] = json!({"providerID": null});
    assert!(!machine("b", cleared).is_copy(&Handovers::default(), None));

    let handovers = Handovers::of(json!({"data": {"b": "a"}}));
    assert!(!copy.is_copy(&handovers, None));
    assert_eq!(copy.mark, owner.mark);
    assert!(copy.outranked_by(&[owner], &handovers, None).is_none());
}

#[test]
fn an_owner_whose_successor_holds_the_id_has_handed_over_and_is_not_a_copy() {
    let sealed = |namespace: &str, second| {
        let mut changes = held_by("a");
        let time = Timestamp::from_second(second).unwrap();
        let seal = machine(namespace, changes.clone()).seal(SEAL_KEY, &mark_of("a"), time);
        changes["metadata"]["annotations"][PROVIDER_ID_SEAL] = seal.into();
        machine(namespace, changes)
    };
    let handovers = Handovers::of(json!({"data": {"b": "a", "c": "a"}}));
    let owner = [sealed("a", 1)];
    let successor = [sealed("b", 2)];
    for earlier in [&owner[0], &sealed("c", 1)] {
        let id_holder = earlier.id_holder(&successor, &handovers, Some(SEAL_KEY));
        assert!(matches!(id_holder, IdHolder::Successor(it) if it.key == successor[0].key));
    }
    let seen_by = |claim: &OwnershipClaim| claim.id_holder(&owner, &handovers, Some(SEAL_KEY));
    let [newcomer, unrelated] = ["b", "d"].map(|namespace| machine(namespace, json!({})));
    assert!(matches!(seen_by(&successor[0]), IdHolder::This));
    assert!(matches!(seen_by(&newcomer), IdHolder::Predecessor(_)));
    assert!(matches!(seen_by(&unrelated), IdHolder::Unrelated(_)));
}

#[test]
fn a_copy_with_a_hidden_owner_needs_a_handover_from_that_owner() {
    let record = machine("b", json!({})).hidden_record(&Key::new("alpha", "m"), Some(SEAL_KEY));
    assert!(!record.as_ref().unwrap().contains("alpha"));
    let copy = machine("b", annotated(PROVIDER_ID_HOLDER, record.unwrap()));
    for (entries, is_copy) in [
        (json!({}), true),
        (json!({"b": "gamma"}), true),
        (json!({"b": "alpha"}), false),
        (json!({"b.m": "alpha/m"}), false),
    ] {
        let handovers = Handovers::of(json!({"data": entries}));
        let found = copy.is_copy(&handovers, Some(SEAL_KEY));
        assert_eq!(found, is_copy, "{entries}");
    }
}

#[test]
fn proof_is_the_mark_or_else_a_provider_id_that_the_object_has() {
    let claim = machine("a", json!({}));
    let [ours, theirs] = ["a", "b"].map(|namespace| mark_of(namespace).to_string());
    let earlier = Mark::derive(claim.key.clone(), "another").to_string();
    for (found, id, expected) in [
        (Some(&*ours), None, ""),
        (Some(&*claim.mark.name()), Some("acme://2"), ""),
        (None, Some(ID), ""),
        (Some(""), Some(ID), ""),
        (None, Some("acme://2"), "it has no mark"),
        (None, None, "it has no mark"),
        (Some(&*theirs), Some(ID), "it belongs to another namespace"),
        (Some(&*earlier), Some(ID), "it belongs to an earlier a/m"),
        (Some("x"), Some(ID), "it has another object's mark"),
    ] {
        let refusal = claim.check_proof("it", found, id).err();
        let message = refusal.map(|error| error.message).unwrap_or_default();
        assert!(message.starts_with(expected), "{found:?} {id:?}: {message}");
        assert_eq!(message.is_empty(), expected.is_empty(), "{message}");
    }
    let unnamed = machine("a", json!({"spec": {"providerID": ""}}));
    assert!(unnamed.check_proof("it", None, Some("")).is_err());
}
