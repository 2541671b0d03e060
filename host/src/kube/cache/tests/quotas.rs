//! What becomes of objects, views and subscriptions that a quota has no room for.

use std::sync::Arc;

use serde_json::json;

use super::server::{having, store_of};
use crate::kube::cache::accounting::{Payer, Reserved};
use crate::kube::cache::latest_objects::Fact;
use crate::kube::cache::read_set::ReadSet;
use crate::kube::cache::{Object, Store};
use crate::kube::{
    CallResult, Code, Key, Projection, Quota, Resource, Selection, TriggerFlag, Window,
};

/// A namespace has room for two large objects, and not for three.
const LIMIT: usize = 4 * 30_000;
const LARGE: usize = 10_000;

fn limited() -> Payer {
    Payer::Namespaces(Quota::new("--size", LIMIT))
}

fn things(payer: Payer) -> Arc<Store> {
    store_of(Resource::new("a.io/v1", "Thing", "things", true), payer)
}

fn object(store: &Store, key: &str, version: usize, size: usize) -> Arc<Object> {
    let Key { namespace, name } = Key::parse(key);
    let version = version.to_string();
    let metadata =
        json!({"namespace": namespace, "name": name, "uid": key, "resourceVersion": version});
    let text = json!({"metadata": metadata, "spec": "x".repeat(size)}).to_string();
    Object::parse(text.as_bytes(), &store.resource).unwrap()
}

fn watch(store: &Store, key: &str, version: usize, size: usize) {
    let object = store.admit(object(store, key, version, size), &mut Reserved::default());
    store.advance(|table| table.watched(object.unwrap()));
}

fn reader(quota: &Arc<Quota>, namespace: &str) -> ReadSet {
    let mut reads = ReadSet::default();
    reads.account = quota.account(&namespace.into());
    reads
}

fn read(store: &Arc<Store>, reads: &mut ReadSet, selection: Selection) -> CallResult<Vec<String>> {
    let found = reads.read(store, selection, Window::default())?;
    Ok(found.iter().map(|object| object.key.to_string()).collect())
}

fn one(key: &str) -> Selection {
    Selection::one(&Key::parse(key), Projection::default())
}

#[test]
fn a_namespace_with_too_many_objects_stops_only_its_own_reads_and_never_reads_absence() {
    let store = things(limited());
    for (version, key) in ["loud/1", "loud/2", "loud/3", "quiet/1"].iter().enumerate() {
        watch(&store, key, version + 1, LARGE);
    }
    let [mut loud, mut quiet] = ["loud", "quiet"].map(|it| reader(&Quota::unlimited(), it));
    let all = read(&store, &mut quiet, Selection::default());
    assert_eq!(all.unwrap(), ["loud/1", "loud/2", "quiet/1"]);
    assert_eq!(read(&store, &mut loud, one("loud/2")).unwrap(), ["loud/2"]);
    for selection in [one("loud/3"), Selection::default()] {
        let error = read(&store, &mut loud, selection).unwrap_err();
        assert_eq!(error.code, Code::TooLarge);
        assert!(error.message.contains("--size"), "{error}");
    }
    let flag = TriggerFlag::default();
    let _waiting = loud.arm(Vec::new(), &flag.trigger());
    assert!(!flag.take());
    assert_eq!(store.restorable(8), []);

    store.advance(|table| table.watched_deletion(&object(&store, "loud/1", 5, 0)));
    assert_eq!(store.restorable(8), [Key::parse("loud/3")]);
    flag.take();
    store.learn(Fact::Present(object(&store, "loud/3", 3, LARGE)), "v1");
    assert!(flag.take());
    let mut loud = reader(&Quota::unlimited(), "loud");
    let all = read(&store, &mut loud, Selection::default());
    assert_eq!(all.unwrap(), ["loud/2", "loud/3", "quiet/1"]);
}

#[test]
fn a_left_out_object_is_not_absent_for_those_who_name_it_or_want_its_provider_id() {
    let store = things(limited());
    let mut huge = object(&store, "pool/huge", 1, 0).value();
    huge["spec"] = json!({"providerID": "acme://1", "ballast": "x".repeat(LIMIT)});
    let huge = Object::parse(huge.to_string().as_bytes(), &store.resource).unwrap();
    let kept = store.admit(Arc::clone(&huge), &mut Reserved::default());
    store.advance(|table| table.watched(kept.unwrap()));
    let fails = |field, value| {
        let selection = having(&["metadata", field], value);
        read(&store, &mut reader(&Quota::unlimited(), "team"), selection).is_err()
    };
    assert!(fails("name", "huge") && fails("namespace", "pool"));
    assert!(!fails("name", "other") && !fails("namespace", "team"));
    let holders = || store.left_out_with_provider_id("acme://1");
    assert_eq!(holders(), [Key::parse("pool/huge")]);

    store.advance(|table| table.watched_deletion(&object(&store, "pool/huge", 2, 0)));
    assert!(!fails("name", "huge") && !fails("namespace", "pool") && holders().is_empty());
}

#[test]
fn a_full_namespace_keeps_its_objects_through_a_new_list() {
    let quota = Quota::new("--size", LIMIT);
    let store = things(Payer::Namespaces(Arc::clone(&quota)));
    watch(&store, "a/2", 1, LARGE);
    watch(&store, "a/3", 2, LARGE);
    let mut reserved = Reserved::default();
    let listed = [("a/1", 3), ("a/2", 1), ("a/3", 4)].map(|(key, version)| {
        let object = object(&store, key, version, LARGE);
        store.admit(object, &mut reserved).unwrap()
    });
    drop(reserved);
    store.listed(4, listed.into());
    assert_eq!(store.keys(), ["a/2", "a/3"].map(Key::parse));

    store.charge_to(Payer::Namespaces(Quota::unlimited()));
    assert!(quota.account(&"a".into()).has_room(LIMIT / 4));
    assert_eq!(store.restorable(8), [Key::parse("a/1")]);
}

#[test]
fn anothers_secret_that_is_left_out_looks_like_one_that_does_not_exist() {
    let store = store_of(Resource::secrets(), limited());
    watch(&store, "a/huge", 1, LIMIT);
    let seen_by = |namespace| {
        let mut reads = reader(&Quota::unlimited(), namespace);
        read(&store, &mut reads, one("a/huge"))
    };
    assert_eq!(seen_by("b"), Ok(Vec::new()));
    assert!(seen_by("a").is_err());
}

#[test]
fn the_workload_clusters_of_a_namespace_share_its_room() {
    let quota = Quota::new("--size", LIMIT);
    let [first, second, others] =
        ["a", "a", "b"].map(|namespace| things(Payer::Tenant(quota.account(&namespace.into()))));
    watch(&first, "x/1", 1, LARGE);
    watch(&first, "y/1", 2, LARGE);
    let admits = |store: &Store| {
        let object = object(store, "z/1", 3, LARGE);
        store.admit(object, &mut Reserved::default()).is_ok()
    };
    assert_eq!([admits(&second), admits(&others)], [false, true]);
    first.discard();
    assert!(admits(&second));
}

#[test]
fn subscriptions_are_refused_to_the_namespace_that_has_too_many() {
    let store = things(Payer::Namespaces(Quota::unlimited()));
    let quota = Quota::new("limit", LIMIT);
    let mut loud = reader(&quota, "loud");
    let reads = (0..100).map(|name| read(&store, &mut loud, one(&format!("loud/{name}"))));
    let refusal = reads.filter_map(Result::err).next().unwrap();
    assert_eq!((refusal.code, loud.lacked_room), (Code::TooLarge, true));
    assert!(read(&store, &mut reader(&quota, "quiet"), one("quiet/1")).is_ok());
    drop(loud);
    assert!(quota.account(&"loud".into()).has_room(LIMIT / 4));
}

#[test]
fn a_view_that_outgrows_its_first_readers_room_wakes_the_others_who_then_get_their_own() {
    let store = things(Payer::Namespaces(Quota::unlimited()));
    let small = Quota::new("limit", 4 * 4000);
    let large = Quota::unlimited();
    let selection = having(&["spec"], "x");
    // No new object enters this window, so only the end of the view wakes its reader.
    let window = Window {
        after: Some(Key::parse("z/z")),
        limit: None,
    };
    let mut first = reader(&small, "a");
    let mut second = reader(&large, "b");
    read(&store, &mut first, selection.clone()).unwrap();
    second.read(&store, selection.clone(), window).unwrap();
    let flag = TriggerFlag::default();
    let waiting = second.arm(Vec::new(), &flag.trigger());
    for version in 1..=100 {
        watch(&store, &format!("c/{version}"), version, 1);
    }
    assert!(flag.take());
    assert!(read(&store, &mut reader(&small, "a"), selection.clone()).is_err());

    let mut again = reader(&large, "b");
    assert_eq!(read(&store, &mut again, selection).unwrap().len(), 100);
    drop((first, waiting));
    let _waiting = again.arm(Vec::new(), &flag.trigger());
    watch(&store, "c/last", 101, 1);
    assert!(flag.take());
}
