//! Which bindings are a machine's to use and to delete.

use super::*;

const OURS: &str = "default/web/0123456789abcdef";

/// `web` has the mark `mark`, and `s1` is bound to `holder` under another UID than `web` has.
fn site_with(spec: Value, mark: &str, holder: &str, bindings_mark: Option<&str>) -> Site {
    let mut site = Site::with_servers(&["s1", "s2"]);
    site.bind("s1", holder);
    let annotation = |key: &str, mark| json!({"metadata": {"annotations": {key: mark}}});
    site.patch(
        "ServerBinding",
        "s1",
        annotation(MACHINE_MARK, bindings_mark),
    );
    site.add_machine("web", spec);
    site.patch("MetalMachine", "web", annotation(MARK, Some(mark)));
    site
}

#[track_caller]
fn assert_keeps_and_releases_s1(site: &mut Site) {
    let pass = site.pass("MetalMachine", "web");
    assert_eq!(pass.reason(), Some("WaitingForNode"), "{}", pass.message());
    assert_eq!(site.bindings(), ["s1"]);
    assert_eq!(site.server_of("web"), "s1");
    assert_eq!(site.delete_machine("web").outcome, Outcome::Done);
    assert_eq!(site.bindings(), NONE);
}

#[test]
fn a_restored_machine_knows_its_binding_by_the_mark() {
    for spec in [from_class("missing"), on_server("s1"), running_on("s1")] {
        let mut site = site_with(spec, OURS, "default/web", Some(OURS));
        assert_keeps_and_releases_s1(&mut site);
    }
}

#[test]
fn a_binding_without_a_mark_is_known_by_the_provider_id_or_the_uid() {
    let only_id = json!({"providerID": "sidero://s1", "serverClassRef": {"name": "any"}});
    for spec in [running_on("s1"), only_id] {
        let mut site = site_with(spec, OURS, "default/web", None);
        let before = site.get("ServerBinding", "s1");
        let pass = site.pass("MetalMachine", "web");
        assert_eq!(count(&pass, Verb::Create), 0);
        assert_eq!(site.get("ServerBinding", "s1"), before);
        assert_keeps_and_releases_s1(&mut site);
    }

    // These were caught between making the binding and recording it.
    for spec in [from_class("any"), on_server("s1")] {
        let mut site = site_with(spec, OURS, "default/web", None);
        site.bind_to_stored("s1", "web");
        assert_keeps_and_releases_s1(&mut site);
    }
}

#[test]
fn a_copy_in_another_namespace_touches_nothing_and_can_be_deleted() {
    for spec in [on_server("s1"), running_on("s1")] {
        for mark in [None, Some("original/web/0123456789abcdef")] {
            let mut site = site_with(spec.clone(), OURS, "original/web", mark);
            let before = site.get("ServerBinding", "s1");
            let pass = site.pass("MetalMachine", "web");
            assert_eq!(
                (pass.reason(), pass.message()),
                (Some("ServerTaken"), "Server s1 is bound to another machine")
            );
            assert_eq!(site.delete_machine("web").outcome, Outcome::Done);
            assert_eq!(site.get("ServerBinding", "s1"), before);
        }
    }
}

#[test]
fn a_later_machine_of_the_same_name_leaves_the_binding_alone_and_says_how_to_claim_it() {
    let earlier = Some("default/web/ffffffffffffffff");
    for (spec, mark) in [
        (from_class("any"), None),
        (on_server("s1"), None),
        (from_class("any"), earlier),
        (running_on("s1"), earlier),
    ] {
        let mut site = site_with(spec.clone(), OURS, "default/web", mark);
        let before = site.get("ServerBinding", "s1");
        let pass = site.pass("MetalMachine", "web");
        assert_eq!(pass.reason(), Some("NotOwner"));
        let deletion = site.delete_machine("web");
        assert_eq!(deletion.outcome, Outcome::Done);
        assert_eq!(deletion.events[0].reason, "NotOwner");
        assert_eq!(site.bindings(), ["s1"]);
        assert_eq!(site.get("ServerBinding", "s1"), before);

        let mut site = site_with(spec, OURS, "default/web", mark);
        let refusal = site.pass("MetalMachine", "web");
        let (_, advice) = refusal.message().split_once(".uid to ").unwrap();
        let (uid, _) = advice.split_once(',').unwrap();
        let claim = json!({"spec": {"metalMachineRef": {"uid": uid}}});
        site.patch("ServerBinding", "s1", claim);
        assert!(site.host.wakes(&refusal));
        site.pass("MetalMachine", "web");
        assert_eq!(
            site.get("ServerBinding", "s1")["metadata"]["annotations"][MACHINE_MARK],
            json!(mark.and(Some(OURS)))
        );
        assert_keeps_and_releases_s1(&mut site);
    }
}

#[test]
fn a_handover_points_the_binding_at_the_new_machine() {
    let former = "former/old/0123456789abcdef";
    for (spec, mark) in [
        (running_on("s1"), Some(former)),
        (running_on("s1"), None),
        (from_class("any"), Some(former)),
    ] {
        let mut site = site_with(spec.clone(), former, "former/old", mark);
        site.pass("MetalMachine", "web");
        let uid = site.get("MetalMachine", "web")["metadata"]["uid"].take();
        let binding = site.get("ServerBinding", "s1");
        assert_eq!(
            binding["spec"]["metalMachineRef"],
            json!({"kind": "MetalMachine", "namespace": "default", "name": "web", "uid": uid})
        );
        assert_eq!(binding["metadata"]["annotations"][MACHINE_MARK], former);
        assert_keeps_and_releases_s1(&mut site);

        // It can also be deleted before it has had another pass.
        let mut site = site_with(spec, former, "former/old", mark);
        let finalizer = json!({"metadata": {"finalizers": [MACHINE_FINALIZER]}});
        site.patch("MetalMachine", "web", finalizer);
        site.delete_machine("web");
        assert_eq!(site.bindings(), NONE);
    }
}

#[test]
fn a_machine_can_be_handed_over_twice() {
    let first = "first/old/0123456789abcdef";
    let mut site = site_with(running_on("s1"), first, "first/old", None);
    site.pass("MetalMachine", "web");
    site.add_machine("heir", running_on("s1"));
    let mark = json!({"metadata": {"annotations": {MARK: first}}});
    site.patch("MetalMachine", "heir", mark);
    site.pass("MetalMachine", "heir");
    let binding = site.get("ServerBinding", "s1");
    assert_eq!(binding["spec"]["metalMachineRef"]["name"], "heir");
}

/// `web` runs on `s1`, which has then been withdrawn and confined to others, and has lost its binding.
fn with_lost_binding() -> Site {
    let mut site = Site::with_bound_machine();
    site.pass("Server", "s1");
    let mut withdrawn = tenants::confined_to("other");
    withdrawn["spec"] = json!({"accepted": false, "cordoned": true});
    site.patch("Server", "s1", withdrawn);
    site.delete("ServerBinding", "s1");
    site.pass("Server", "s1");
    site
}

fn record(site: &mut Site) -> Value {
    site.get("Server", "s1")["metadata"]["annotations"][HELD_BY].take()
}

#[test]
fn a_machine_binds_its_server_again_in_any_state_until_it_has_released_it() {
    let mut site = with_lost_binding();
    site.add_claimant("other/thief", "s1", json!({}));
    let refused = site.host.reconcile("MetalMachine", "other/thief");
    assert_waits_without_timer(&refused, "WaitingForServer");
    assert!(!refused.message().contains("default"), "{refused:?}");
    assert_keeps_and_releases_s1(&mut site);

    site.pass("Server", "s1");
    assert_eq!(record(&mut site), Value::Null);
    site.add_machine("web", running_on("s1"));
    site.pass("MetalMachine", "web");
    assert_eq!(site.bindings(), NONE);
}

#[test]
fn a_wiped_server_no_longer_records_a_machine() {
    let mut site = with_lost_binding();
    let wiped = json!({"spec": {"accepted": true}, "status": {"isClean": true}});
    site.patch("Server", "s1", wiped);
    site.pass("Server", "s1");
    assert_eq!(record(&mut site), Value::Null);
}

#[test]
fn a_moved_server_waits_for_its_machine_even_if_the_binding_never_arrives() {
    let annotations = json!({HELD_BY: record(&mut with_lost_binding())});
    let mut site = Site::with_servers(&["earlier"]);
    let copy = json!({"metadata": {"annotations": annotations}, "spec": {"accepted": false}});
    site.add(POOL, "Server", "s1", copy);
    site.pass("Server", "s1");
    site.add_machine("web", running_on("s1"));
    assert_keeps_and_releases_s1(&mut site);
}

#[test]
fn a_machine_whose_server_has_no_record_says_what_an_administrator_can_write() {
    let mut site = Site::with_servers(&[]);
    site.add(POOL, "Server", "s1", json!({"spec": {"accepted": false}}));
    site.add_machine("web", running_on("s1"));
    let waiting = site.pass("MetalMachine", "web");
    let (_, advice) = waiting.message().rsplit_once(' ').unwrap();
    let (key, value) = advice.split_once('=').unwrap();
    let annotated = json!({"metadata": {"annotations": {key: value}}});
    site.patch("Server", "s1", annotated);
    site.pass("Server", "s1");
    assert!(site.host.wakes(&waiting));
    assert_keeps_and_releases_s1(&mut site);
}

#[test]
fn a_copy_does_not_keep_the_original_from_releasing_its_server() {
    let mut site = Site::with_bound_machine();
    site.add_claimant("copy/web", "s1", json!({}));
    site.delete_machine("web");
    assert_eq!(site.bindings(), NONE);
}

#[test]
fn a_restored_machine_ignores_the_binding_of_a_machine_with_its_name_in_another_namespace() {
    let spec = json!({"providerID": "sidero://s1", "serverClassRef": {"name": "any"}});
    let mut site = site_with(spec, OURS, "default/web", None);
    site.bind("s0", "elsewhere/web");
    site.pass("MetalMachine", "web");
    let machine = site.get("MetalMachine", "web");
    assert_eq!(
        machine["spec"]["serverRef"],
        json!({"kind": "Server", "name": "s1"})
    );
    assert_eq!(machine["status"]["ready"], true);

    site.delete_machine("web");
    assert_eq!(site.bindings(), ["s0"]);
}
