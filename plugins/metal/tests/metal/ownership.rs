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
        site.pass("MetalMachine", "web");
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
                (
                    Some("ServerTaken"),
                    "Server s1 is bound to MetalMachine original/web"
                )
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

#[test]
fn a_server_taken_on_a_provider_id_alone_is_not_wiped_while_another_machine_claims_it() {
    let deleted =
        json!({"finalizers": ["example.com/hold"], "deletionTimestamp": "2026-01-01T00:00:00Z"});
    for (other, is_released) in [
        (json!({}), false),
        (json!({"annotations": {MARK: "original/web/0"}}), false),
        (json!({"annotations": {MARK: OURS}}), true),
        (deleted, true),
    ] {
        let mut site = Site::with_servers(&[]);
        let arrived = json!({"spec": {"accepted": false}, "status": null});
        site.add_server("s1", arrived);
        site.add_machine("web", running_on("s1"));
        let mark = json!({"metadata": {"annotations": {MARK: OURS}}});
        site.patch("MetalMachine", "web", mark);
        site.pass("MetalMachine", "web");
        assert_eq!(site.bindings(), ["s1"]);

        site.add_foreign_machine("original/web", "s1", other);
        let deletion = site.delete_machine("web");
        assert_eq!(deletion.outcome, Outcome::Done);
        assert_eq!(site.bindings().is_empty(), is_released);
        if !is_released {
            let warning = &deletion.events[0];
            assert_eq!(warning.reason, "ServerNotReleased");
            assert!(warning.message.contains("original/web"), "{warning:?}");
        }
    }
}

#[test]
fn a_copy_does_not_keep_the_original_from_releasing_its_server() {
    let mut site = Site::with_bound_machine();
    site.add_foreign_machine("copy/web", "s1", json!({}));
    site.delete_machine("web");
    assert_eq!(site.bindings(), NONE);
}
