//! Which bindings a machine may use and delete.

use super::*;

const OWN_MARK: &str = "default/web/0123456789abcdef";

/// Gives the machine `web` the mark `mark`, and binds `s1` to `holder` under a UID that `web` does
/// not have.
fn fixture_with(spec: Value, mark: &str, holder: &str, bindings_mark: Option<&str>) -> Fixture {
    let mut fixture = Fixture::with_servers(&["s1", "s2"]);
    fixture.bind("s1", holder);
    let annotation = |key: &str, mark| json!({"metadata": {"annotations": {key: mark}}});
    fixture.patch(
        "ServerBinding",
        "s1",
        annotation(MACHINE_MARK, bindings_mark),
    );
    fixture.add_machine("web", spec);
    fixture.patch("MetalMachine", "web", annotation(MARK, Some(mark)));
    fixture
}

#[track_caller]
fn assert_keeps_and_releases_s1(fixture: &mut Fixture) {
    let pass = fixture.pass("MetalMachine", "web");
    assert_eq!(pass.reason(), Some("WaitingForNode"), "{}", pass.message());
    assert_eq!(fixture.bindings(), ["s1"]);
    assert_eq!(fixture.server_of("web"), "s1");
    assert_eq!(fixture.delete_machine("web").outcome, Outcome::Done);
    assert_eq!(fixture.bindings(), NONE);
}

#[test]
fn a_restored_machine_knows_its_binding_by_the_mark() {
    for spec in [from_class("missing"), on_server("s1"), running_on("s1")] {
        let mut fixture = fixture_with(spec, OWN_MARK, "default/web", Some(OWN_MARK));
        assert_keeps_and_releases_s1(&mut fixture);
    }
}

#[test]
fn a_binding_without_a_mark_is_known_by_the_provider_id_or_the_uid() {
    let only_id = json!({"providerID": "sidero://s1", "serverClassRef": {"name": "any"}});
    for spec in [running_on("s1"), only_id] {
        let mut fixture = fixture_with(spec, OWN_MARK, "default/web", None);
        let before = fixture.get("ServerBinding", "s1");
        let pass = fixture.pass("MetalMachine", "web");
        assert_eq!(count(&pass, Verb::Create), 0);
        assert_eq!(fixture.get("ServerBinding", "s1"), before);
        assert_keeps_and_releases_s1(&mut fixture);
    }

    // These machines were interrupted between creating the binding and recording it.
    for spec in [from_class("any"), on_server("s1")] {
        let mut fixture = fixture_with(spec, OWN_MARK, "default/web", None);
        fixture.bind_by_uid("s1", "web");
        assert_keeps_and_releases_s1(&mut fixture);
    }
}

#[test]
fn a_copy_in_another_namespace_touches_nothing_and_can_be_deleted() {
    for spec in [on_server("s1"), running_on("s1")] {
        for mark in [None, Some("original/web/0123456789abcdef")] {
            let mut fixture = fixture_with(spec.clone(), OWN_MARK, "original/web", mark);
            let before = fixture.get("ServerBinding", "s1");
            let pass = fixture.pass("MetalMachine", "web");
            assert_eq!(
                (pass.reason(), pass.message()),
                (Some("ServerTaken"), "Server s1 is bound to another machine")
            );
            assert_eq!(fixture.delete_machine("web").outcome, Outcome::Done);
            assert_eq!(fixture.get("ServerBinding", "s1"), before);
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
        let mut fixture = fixture_with(spec.clone(), OWN_MARK, "default/web", mark);
        let before = fixture.get("ServerBinding", "s1");
        let pass = fixture.pass("MetalMachine", "web");
        assert_eq!(pass.reason(), Some("NotOwner"));
        let deletion = fixture.delete_machine("web");
        assert_eq!(deletion.outcome, Outcome::Done);
        assert_eq!(deletion.events[0].reason, "NotOwner");
        assert_eq!(fixture.bindings(), ["s1"]);
        assert_eq!(fixture.get("ServerBinding", "s1"), before);

        let mut fixture = fixture_with(spec, OWN_MARK, "default/web", mark);
        let refusal = fixture.pass("MetalMachine", "web");
        let (_, advice) = refusal.message().split_once(".uid to ").unwrap();
        let (uid, _) = advice.split_once(',').unwrap();
        let claim = json!({"spec": {"metalMachineRef": {"uid": uid}}});
        fixture.patch("ServerBinding", "s1", claim);
        assert!(fixture.host.wakes(&refusal));
        fixture.pass("MetalMachine", "web");
        assert_eq!(
            fixture.get("ServerBinding", "s1")["metadata"]["annotations"][MACHINE_MARK],
            json!(mark.and(Some(OWN_MARK)))
        );
        assert_keeps_and_releases_s1(&mut fixture);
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
        let mut fixture = fixture_with(spec.clone(), former, "former/old", mark);
        fixture.pass("MetalMachine", "web");
        let uid = fixture.get("MetalMachine", "web")["metadata"]["uid"].take();
        let binding = fixture.get("ServerBinding", "s1");
        assert_eq!(
            binding["spec"]["metalMachineRef"],
            json!({"kind": "MetalMachine", "namespace": "default", "name": "web", "uid": uid})
        );
        assert_eq!(binding["metadata"]["annotations"][MACHINE_MARK], former);
        assert_keeps_and_releases_s1(&mut fixture);

        // It can also be deleted before it has had another pass.
        let mut fixture = fixture_with(spec, former, "former/old", mark);
        let finalizer = json!({"metadata": {"finalizers": [MACHINE_FINALIZER]}});
        fixture.patch("MetalMachine", "web", finalizer);
        fixture.delete_machine("web");
        assert_eq!(fixture.bindings(), NONE);
    }
}

#[test]
fn a_machine_can_be_handed_over_twice() {
    let first = "first/old/0123456789abcdef";
    let mut fixture = fixture_with(running_on("s1"), first, "first/old", None);
    fixture.pass("MetalMachine", "web");
    fixture.add_machine("third", running_on("s1"));
    let mark = json!({"metadata": {"annotations": {MARK: first}}});
    fixture.patch("MetalMachine", "third", mark);
    fixture.pass("MetalMachine", "third");
    let binding = fixture.get("ServerBinding", "s1");
    assert_eq!(binding["spec"]["metalMachineRef"]["name"], "third");
}

/// Returns a fixture in which `web` runs on `s1`. That Server is no longer accepted, is confined
/// to another namespace, and has lost its binding.
fn with_lost_binding() -> Fixture {
    let mut fixture = Fixture::with_bound_machine();
    fixture.pass("Server", "s1");
    let mut unaccepted = tenants::confined_to("other");
    unaccepted["spec"] = json!({"accepted": false, "cordoned": true});
    fixture.patch("Server", "s1", unaccepted);
    fixture.delete("ServerBinding", "s1");
    fixture.pass("Server", "s1");
    fixture
}

fn held_by(fixture: &mut Fixture) -> Value {
    fixture.get("Server", "s1")["metadata"]["annotations"][HELD_BY].take()
}

#[test]
fn a_machine_binds_its_server_again_in_any_state_until_it_has_released_it() {
    let mut fixture = with_lost_binding();
    fixture.add_machine_with_provider_id("other/impostor", "s1", json!({}));
    let refused = fixture.host.reconcile("MetalMachine", "other/impostor");
    assert_waits_without_timer(&refused, "WaitingForServer");
    assert!(!refused.message().contains("default"), "{refused:?}");
    assert_keeps_and_releases_s1(&mut fixture);

    fixture.pass("Server", "s1");
    assert_eq!(held_by(&mut fixture), Value::Null);
    fixture.add_machine("web", running_on("s1"));
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.bindings(), NONE);
}

#[test]
fn a_wiped_server_no_longer_records_a_machine() {
    let mut fixture = with_lost_binding();
    let wiped = json!({"spec": {"accepted": true}, "status": {"isClean": true}});
    fixture.patch("Server", "s1", wiped);
    fixture.pass("Server", "s1");
    assert_eq!(held_by(&mut fixture), Value::Null);
}

#[test]
fn a_moved_server_waits_for_its_machine_even_if_the_binding_never_arrives() {
    let annotations = json!({HELD_BY: held_by(&mut with_lost_binding())});
    let mut fixture = Fixture::with_servers(&["earlier"]);
    let copy = json!({"metadata": {"annotations": annotations}, "spec": {"accepted": false}});
    fixture.add(POOL, "Server", "s1", copy);
    fixture.pass("Server", "s1");
    fixture.add_machine("web", running_on("s1"));
    assert_keeps_and_releases_s1(&mut fixture);
}

#[test]
fn a_machine_whose_server_has_no_record_says_what_an_administrator_can_write() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.add(POOL, "Server", "s1", json!({"spec": {"accepted": false}}));
    fixture.add_machine("web", running_on("s1"));
    let waiting = fixture.pass("MetalMachine", "web");
    let (_, advice) = waiting.message().rsplit_once(' ').unwrap();
    let (key, value) = advice.split_once('=').unwrap();
    let annotated = json!({"metadata": {"annotations": {key: value}}});
    fixture.patch("Server", "s1", annotated);
    fixture.pass("Server", "s1");
    assert!(fixture.host.wakes(&waiting));
    assert_keeps_and_releases_s1(&mut fixture);
}

#[test]
fn a_copy_does_not_keep_the_original_from_releasing_its_server() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.add_machine_with_provider_id("copy/web", "s1", json!({}));
    fixture.delete_machine("web");
    assert_eq!(fixture.bindings(), NONE);
}

#[test]
fn a_restored_machine_ignores_the_binding_of_a_machine_with_its_name_in_another_namespace() {
    let spec = json!({"providerID": "sidero://s1", "serverClassRef": {"name": "any"}});
    let mut fixture = fixture_with(spec, OWN_MARK, "default/web", None);
    fixture.bind("s0", "elsewhere/web");
    fixture.pass("MetalMachine", "web");
    let machine = fixture.get("MetalMachine", "web");
    assert_eq!(
        machine["spec"]["serverRef"],
        json!({"kind": "Server", "name": "s1"})
    );
    assert_eq!(machine["status"]["ready"], true);

    fixture.delete_machine("web");
    assert_eq!(fixture.bindings(), ["s0"]);
}
