//! Tests of which subjects a change triggers, and which it does not.

use std::sync::Arc;

use serde_json::json;

use super::server::{Server, having, key};
use crate::kube::cache::read_set::ReadSet;
use crate::kube::cache::store::Subscription;
use crate::kube::{Code, Projection, Selection, TriggerFlag, Window};

fn free_hosts() -> Selection {
    having(&["state"], "free")
}

fn wait_for_hosts(server: &Server, window: Window) -> (TriggerFlag, Vec<Subscription>) {
    let mut reads = ReadSet::default();
    _ = reads.read(&server.store, free_hosts(), window);
    sleep(reads)
}

fn sleep(reads: ReadSet) -> (TriggerFlag, Vec<Subscription>) {
    let flag = TriggerFlag::default();
    let subscriptions = reads.arm(Vec::new(), &flag.trigger());
    (flag, subscriptions)
}

#[test]
fn a_pass_is_not_woken_by_its_own_write_but_by_one_that_came_just_before() {
    for (theirs, expected) in [(json!({}), false), (json!({"theirs": 1}), true)] {
        let mut server = Server::new();
        server.put(&key("a"), json!({}), false);
        server.catch_up();
        let selection = Selection::one(&key("a"), Projection::default());
        let mut reads = ReadSet::default();
        _ = reads.read(&server.store, selection, Window::default());
        server.put(&key("a"), theirs, false);
        let reply = server.put(&key("a"), json!({"ours": 1}), false);
        server.acknowledge(reply, &mut reads);
        let (flag, _subscriptions) = sleep(reads);
        server.catch_up();
        assert_eq!(flag.take(), expected);
    }
}

#[test]
fn a_change_beyond_the_page_wakes_nobody() {
    let mut server = Server::new();
    server.put(&key("b"), json!({"state": "free"}), false);
    server.catch_up();
    let (flag, _subscriptions) = wait_for_hosts(&server, Window::FIRST);
    for (name, expected) in [("c", false), ("a", true)] {
        server.put(&key(name), json!({"state": "free"}), false);
        server.catch_up();
        assert_eq!(flag.take(), expected, "{name}");
    }
}

#[test]
fn hosts_freed_one_by_one_cost_one_pass_each_however_many_wait() {
    let mut server = Server::new();
    let wait = |server: &Server| wait_for_hosts(server, Window::FIRST);
    let mut waiting: Vec<_> = (0..500).map(|_| wait(&server)).collect();
    let mut passes = 0;
    for host in 0..100 {
        server.put(&key(host), json!({"state": "free"}), false);
        server.catch_up();
        let mut is_free = true;
        while let Some(woken) = waiting.iter().position(|(flag, _)| flag.take()) {
            passes += 1;
            if std::mem::take(&mut is_free) {
                let claim = server.put(&key(host), json!({"state": "taken"}), true);
                server.acknowledge(claim, &mut ReadSet::default());
                waiting.remove(woken);
            } else {
                waiting[woken] = wait(&server);
            }
        }
    }
    assert_eq!((waiting.len(), passes), (400, 100));
}

#[test]
fn a_change_for_many_waiters_triggers_them_one_by_one_and_then_ever_faster() {
    let mut server = Server::new();
    let wait = |server: &Server| wait_for_hosts(server, Window::default());
    let mut waiting: Vec<_> = (0..80).map(|_| wait(&server)).collect();
    server.put(&key("a"), json!({"state": "free"}), false);
    server.catch_up();
    let waves = [(); 23].map(|()| {
        let woken = Vec::from_iter((0..waiting.len()).filter(|&it| waiting[it].0.take()));
        woken.iter().for_each(|&it| waiting[it] = wait(&server));
        woken.len()
    });
    assert_eq!(waves[..17], [1; 17]);
    assert_eq!(waves[17..], [2, 4, 8, 16, 33, 0]);
}

#[test]
fn waiters_behind_passes_that_never_end_are_still_released() {
    let mut server = Server::new();
    let waiting = [(); 10].map(|()| wait_for_hosts(&server, Window::default()));
    server.put(&key("a"), json!({"state": "free"}), false);
    server.catch_up();
    let woken = [(); 4].map(|()| {
        let count = waiting.iter().filter(|(flag, _)| flag.take()).count();
        server.store.release_backlog();
        count
    });
    assert_eq!(woken, [1, 4, 4, 1]);
}

#[test]
fn recovery_wakes_those_whose_read_failed_and_not_those_who_saw_the_same() {
    let mut server = Server::new();
    let (earlier, _kept) = wait_for_hosts(&server, Window::default());
    let down = Code::NotSent.because("down");
    server.store.interrupted(Some(down));
    let (later, _also_kept) = wait_for_hosts(&server, Window::default());
    assert_eq!((earlier.take(), later.take()), (false, false));
    server.relist(0);
    assert_eq!((earlier.take(), later.take()), (false, true));
}

#[test]
fn a_list_from_a_restored_backup_replaces_everything() {
    let mut server = Server::new();
    server.put(&key("a"), json!({"state": "free"}), false);
    server.put(&key("a"), json!({"state": "taken"}), false);
    server.put(&key("b"), json!({"state": "free"}), false);
    server.catch_up();
    server.relist(1);
    let found = ReadSet::default().read(&server.store, free_hosts(), Window::default());
    assert_eq!(found.unwrap(), [Arc::clone(&server.log[0].object)]);
}

#[test]
fn a_list_beats_the_cache_although_a_restore_has_bumped_the_revision() {
    let mut server = Server::new();
    for name in ["changed", "deleted", "deleted by us"] {
        server.put(&key(name), json!({"state": "free"}), false);
    }
    server.put(&key("changed"), json!({"state": "taken"}), false);
    server.put(&key("later"), json!({"state": "free"}), false);
    server.delete(&key("deleted"));
    server.catch_up();
    let reply = server.delete(&key("deleted by us")).unwrap();
    server.acknowledge(reply, &mut ReadSet::default());
    let (flag, _kept) = wait_for_hosts(&server, Window::default());

    server.restore(3);
    let found = ReadSet::default().read(&server.store, free_hosts(), Window::default());
    let restored = server.log[..3].iter().map(|it| Arc::clone(&it.object));
    assert_eq!(found.unwrap(), Vec::from_iter(restored));
    assert!(flag.take());
}

#[test]
fn only_a_reply_from_a_restored_backup_contradicts_the_cache() {
    let mut server = Server::new();
    let changed = key("changed");
    let deleted = key("deleted");
    server.put(&changed, json!({"state": "free"}), false);
    server.put(&deleted, json!({"state": "free"}), false);
    let restored = [&changed, &deleted, &key("later")].map(|key| server.look_up(key));
    server.put(&changed, json!({"state": "taken"}), false);
    server.put(&key("later"), json!({}), false);
    server.delete(&deleted);
    server.catch_up();
    for fact in restored {
        let known_version = server.store.known_version(fact.key()).unwrap();
        assert!(known_version.is_contradicted_by(&fact), "{fact:?}");
        assert!(!known_version.is_contradicted_by(&server.look_up(fact.key())));
        server.put(fact.key(), json!({"state": "newer"}), false);
        assert!(!known_version.is_contradicted_by(&server.look_up(fact.key())));
    }
}
