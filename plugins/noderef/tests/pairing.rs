//! Which Node a Machine is paired with, tested on the SDK's fake host.

use capwasm_sdk::plugin::Verb;
use capwasm_sdk::testing::{FakeHost, Outcome, Report};
use serde_json::{Value, json};

/// Returns a host with a Cluster, a Machine with `provider_id`, and a Node `n0`, `n1`… for each of
/// `nodes`.
fn host_with(settings: Value, provider_id: &str, nodes: &[&str]) -> FakeHost {
    let mut host = FakeHost::new(capwasm_noderef::plugin, settings).unwrap();
    host.management().insert(json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster",
        "metadata": {"namespace": "ns", "name": "c"},
    }));
    host.management().insert(json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine",
        "metadata": {"namespace": "ns", "name": "m", "labels": {"cluster.x-k8s.io/cluster-name": "c"}},
        "spec": {"providerID": provider_id},
    }));
    for (index, id) in nodes.iter().enumerate() {
        add_node(&mut host, &format!("n{index}"), id);
    }
    host
}

fn add_node(host: &mut FakeHost, name: &str, provider_id: &str) {
    let spec = json!({"providerID": provider_id});
    host.workload().insert(
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}),
    );
}

/// Runs a pass, and returns the name of the Machine's Node after it.
fn pair(host: &mut FakeHost) -> (Report, Option<String>) {
    let pass = host.reconcile("Machine", "ns/m");
    let name = &host.management().get("Machine", "ns/m")["status"]["nodeRef"]["name"];
    (pass, name.as_str().map(Into::into))
}

#[test]
fn provider_ids_are_compared_as_the_setting_says() {
    for (node, exact, by_last_segment) in [
        ("x:///a/1", true, true),
        ("x:///b/1", false, true),
        ("x://a/1", false, true),
        ("X:///a/1", false, false),
        ("y:///a/1", false, false),
        ("x:///a/11", false, false),
        ("x:///a/1/", false, false),
        ("1", false, false),
        ("", false, false),
    ] {
        for (settings, expected) in [
            (json!({}), exact),
            (
                json!({"comparison": "scheme-and-last-segment"}),
                by_last_segment,
            ),
        ] {
            let (pass, paired) = pair(&mut host_with(settings.clone(), "x:///a/1", &[node]));
            assert_eq!(
                (pass.outcome, paired.is_some()),
                (Outcome::Done, expected),
                "{node:?} {settings}"
            );
        }
    }
}

#[test]
fn only_the_older_comparison_demands_a_scheme() {
    assert_eq!(
        pair(&mut host_with(json!({}), "plain", &["plain"]))
            .1
            .as_deref(),
        Some("n0")
    );
    let settings = json!({"comparison": "scheme-and-last-segment"});
    let (pass, paired) = pair(&mut host_with(settings, "plain", &["plain"]));
    assert_eq!((pass.reason(), paired), (Some("FailedSetNodeRef"), None));
    assert!(pass.message().contains("\"plain\""));
}

#[test]
fn a_waiting_machine_is_silent_and_woken_by_its_own_node_alone() {
    let mut host = host_with(json!({}), "x://1", &[]);
    let (pass, _) = pair(&mut host);
    assert!(pass.events.is_empty() && pass.writes.is_empty() && pass.requeue_after.is_none());
    add_node(&mut host, "other", "x://2");
    assert!(!host.wakes(&pass));
    add_node(&mut host, "ours", "x://1");
    assert!(host.wakes(&pass));
}

#[test]
fn a_machine_that_changes_during_the_pass_is_paired_in_the_next_pass() {
    let mut host = host_with(json!({}), "x://1", &["x://1", "x://2"]);
    host.management()
        .before_next(Verb::Patch, "Machine", |cluster| {
            cluster.patch("Machine", "ns/m", json!({"spec": {"providerID": "x://2"}}));
        });
    let (pass, paired) = pair(&mut host);
    assert_eq!(
        (pass.outcome, paired, pass.events.len()),
        (Outcome::Done, None, 0)
    );
    assert_eq!(pair(&mut host).1.as_deref(), Some("n1"));
}

#[test]
fn an_unknown_comparison_is_refused_with_the_known_ones() {
    let error = FakeHost::new(capwasm_noderef::plugin, json!({"comparison": "loose"}))
        .err()
        .unwrap();
    assert!(
        error.to_string().contains("scheme-and-last-segment"),
        "{error}"
    );
}

#[test]
fn a_node_that_was_replaced_after_the_list_is_not_recorded() {
    let mut host = host_with(json!({}), "x://1", &["x://1"]);
    host.workload().before_next(Verb::Get, "Node", |cluster| {
        let spec = json!({"providerID": "x://2"});
        cluster.insert(
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n0"}, "spec": spec}),
        );
    });
    let (pass, paired) = pair(&mut host);
    assert_eq!((pass.outcome, paired), (Outcome::Done, None));
}
