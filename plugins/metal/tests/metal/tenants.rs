//! What the administrator keeps from a namespace, and what one namespace cannot do to another.

use super::*;

const ALLOWED: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";

pub fn confined_to(namespaces: &str) -> Value {
    json!({"metadata": {"annotations": {ALLOWED: namespaces}}})
}

/// `s1` is in the class `gpu`, and either it or that class is confined to the namespace `other`.
fn closed(kind: &str, name: &str) -> Site {
    let mut site = Site::with_servers(&["s1"]);
    let labels = json!({"gpu": "yes"});
    site.patch("Server", "s1", json!({"metadata": {"labels": labels}}));
    site.add_class("gpu", json!({"selector": {"matchLabels": labels}}));
    site.patch(kind, name, confined_to("other"));
    site
}

const CONFINED: [(&str, &str); 2] = [("Server", "s1"), ("ServerClass", "gpu")];

#[test]
fn a_confined_server_is_had_in_no_way_until_it_is_opened() {
    for (kind, name) in CONFINED {
        for spec in [
            from_class("any"),
            from_class("gpu"),
            on_server("s1"),
            json!({"providerID": "sidero://s1"}),
        ] {
            let mut site = closed(kind, name);
            site.add_machine("web", spec.clone());
            let refused = site.pass("MetalMachine", "web");
            assert_eq!(site.bindings(), NONE, "{kind} {spec}");

            site.patch(kind, name, confined_to("other, default"));
            assert!(site.host.wakes(&refused), "{kind} {spec}");
            site.pass("MetalMachine", "web");
            assert_eq!(site.bindings(), ["s1"], "{kind} {spec}");
        }
    }
}

#[test]
fn a_class_offers_its_open_members_behind_the_confined_ones() {
    for (kind, name) in CONFINED {
        let mut site = closed(kind, name);
        site.add_server("s2", json!({}));
        site.pass("ServerClass", "any");
        site.add_machine("web", from_class("any"));
        site.pass("MetalMachine", "web");
        assert_eq!(site.bindings(), ["s2"]);
    }
}

#[test]
fn a_confined_server_reads_like_a_missing_one_whatever_its_state() {
    let outcome = |mut site: Site| {
        site.add_machine("web", running_on("s1"));
        site.pass("MetalMachine", "web").outcome
    };
    let missing = outcome(Site::with_servers(&[]));
    for (kind, name) in CONFINED {
        let [free, mut bound, mut cordoned] = [(); 3].map(|()| closed(kind, name));
        bound.bind("s1", "other/db");
        cordoned.patch("Server", "s1", json!({"spec": {"cordoned": true}}));
        for site in [free, bound, cordoned] {
            assert_eq!(outcome(site), missing);
        }
    }
}

#[test]
fn a_mistake_in_a_confined_class_opens_no_server() {
    let mut site = closed("ServerClass", "gpu");
    let selector = json!({"matchLabels": {"a b": ""}});
    site.patch(
        "ServerClass",
        "gpu",
        json!({"spec": {"selector": selector}}),
    );
    site.add_machine("web", on_server("s1"));
    site.pass("MetalMachine", "web");
    assert_eq!(site.bindings(), NONE);
}

#[test]
fn a_server_that_is_confined_after_it_was_taken_keeps_its_machine() {
    for (kind, name) in [("Server", "s1"), ("ServerClass", "any")] {
        let mut site = Site::with_bound_machine();
        site.add_node("n1", "s1", None);
        site.patch(kind, name, confined_to("other"));
        assert_eq!(site.pass("MetalMachine", "web").outcome, Outcome::Done);
        site.delete_machine("web");
        assert_eq!(site.bindings(), NONE);
    }
}

#[test]
fn a_provider_id_in_another_namespace_keeps_nobody_from_a_free_server() {
    for spec in [from_class("any"), on_server("s1")] {
        let mut site = Site::with_servers(&["s1"]);
        site.add_claimant("other/squatter", "s1", json!({}));
        site.add_machine("web", spec);
        site.pass("MetalMachine", "web");
        assert_eq!(site.server_of("web"), "s1");
    }
}

#[test]
fn the_holder_of_a_server_is_named_only_within_its_namespace() {
    for (holder, words) in [
        ("default/db", "MetalMachine default/db"),
        ("other/db", "another machine"),
    ] {
        let mut site = Site::with_servers(&["s1"]);
        site.bind("s1", holder);
        site.add_machine("web", running_on("s1"));
        let refused = site.pass("MetalMachine", "web");
        assert_eq!(refused.message(), format!("Server s1 is bound to {words}"));
        assert_eq!(site.delete_machine("web").events, []);
        assert_eq!(site.bindings(), ["s1"]);
    }
}
