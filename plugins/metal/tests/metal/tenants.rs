//! Servers that are confined to some namespaces, and the isolation between namespaces.

use super::*;

const ALLOWED: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";

pub fn confined_to(namespaces: &str) -> Value {
    json!({"metadata": {"annotations": {ALLOWED: namespaces}}})
}

/// Puts `s1` in the class `gpu`, and confines the named Server or class to the namespace `other`.
fn closed(kind: &str, name: &str) -> Fixture {
    let mut fixture = Fixture::with_servers(&["s1"]);
    let labels = json!({"gpu": "yes"});
    fixture.patch("Server", "s1", json!({"metadata": {"labels": labels}}));
    fixture.add_class("gpu", json!({"selector": {"matchLabels": labels}}));
    fixture.patch(kind, name, confined_to("other"));
    fixture
}

const CONFINED: [(&str, &str); 2] = [("Server", "s1"), ("ServerClass", "gpu")];

#[test]
fn a_confined_server_cannot_be_taken_in_any_way_until_it_is_opened() {
    for (kind, name) in CONFINED {
        for spec in [
            from_class("any"),
            from_class("gpu"),
            on_server("s1"),
            json!({"providerID": "sidero://s1"}),
        ] {
            let mut fixture = closed(kind, name);
            fixture.add_machine("web", spec.clone());
            let refused = fixture.pass("MetalMachine", "web");
            assert_eq!(fixture.bindings(), NONE, "{kind} {spec}");

            fixture.patch(kind, name, confined_to("other, default"));
            assert!(fixture.host.wakes(&refused), "{kind} {spec}");
            fixture.pass("MetalMachine", "web");
            assert_eq!(fixture.bindings(), ["s1"], "{kind} {spec}");
        }
    }
}

#[test]
fn a_class_offers_its_open_members_behind_the_confined_ones() {
    for (kind, name) in CONFINED {
        let mut fixture = closed(kind, name);
        fixture.add_server("s2", json!({}));
        fixture.pass("ServerClass", "any");
        fixture.add_machine("web", from_class("any"));
        fixture.pass("MetalMachine", "web");
        assert_eq!(fixture.bindings(), ["s2"]);
    }
}

#[test]
fn a_confined_server_reads_like_a_missing_one_whatever_its_state() {
    let outcome = |mut fixture: Fixture| {
        fixture.add_machine("web", running_on("s1"));
        fixture.pass("MetalMachine", "web").outcome
    };
    let missing = outcome(Fixture::with_servers(&[]));
    for (kind, name) in CONFINED {
        let [free, mut bound, mut cordoned] = [(); 3].map(|()| closed(kind, name));
        bound.bind("s1", "other/db");
        cordoned.patch("Server", "s1", json!({"spec": {"cordoned": true}}));
        for fixture in [free, bound, cordoned] {
            assert_eq!(outcome(fixture), missing);
        }
    }
}

#[test]
fn a_mistake_in_a_confined_class_opens_no_server() {
    let mut fixture = closed("ServerClass", "gpu");
    let selector = json!({"matchLabels": {"a b": ""}});
    fixture.patch(
        "ServerClass",
        "gpu",
        json!({"spec": {"selector": selector}}),
    );
    fixture.add_machine("web", on_server("s1"));
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.bindings(), NONE);
}

#[test]
fn a_server_that_is_confined_after_it_was_taken_keeps_its_machine() {
    for (kind, name) in [("Server", "s1"), ("ServerClass", "any")] {
        let mut fixture = Fixture::with_bound_machine();
        fixture.add_node("n1", "s1", None);
        fixture.patch(kind, name, confined_to("other"));
        assert_eq!(fixture.pass("MetalMachine", "web").outcome, Outcome::Done);
        fixture.delete_machine("web");
        assert_eq!(fixture.bindings(), NONE);
    }
}

#[test]
fn a_provider_id_in_another_namespace_keeps_nobody_from_a_free_server() {
    for spec in [from_class("any"), on_server("s1")] {
        let mut fixture = Fixture::with_servers(&["s1"]);
        fixture.add_machine_with_provider_id("other/squatter", "s1", json!({}));
        fixture.add_machine("web", spec);
        fixture.pass("MetalMachine", "web");
        assert_eq!(fixture.server_of("web"), "s1");
    }
}

#[test]
fn the_holder_of_a_server_is_named_only_within_its_namespace() {
    for (holder, words) in [
        ("default/db", "MetalMachine default/db"),
        ("other/db", "another machine"),
    ] {
        let mut fixture = Fixture::with_servers(&["s1"]);
        fixture.bind("s1", holder);
        fixture.add_machine("web", running_on("s1"));
        let refused = fixture.pass("MetalMachine", "web");
        assert_eq!(refused.message(), format!("Server s1 is bound to {words}"));
        assert_eq!(fixture.delete_machine("web").events, []);
        assert_eq!(fixture.bindings(), ["s1"]);
    }
}
