//! The status that a bound machine reports, and the provider ID that it gives its Node.

use super::*;

fn condition(fixture: &mut Fixture, type_: &str) -> Value {
    let machine = fixture.get("MetalMachine", "web");
    let conditions = machine["status"]["conditions"].as_array().unwrap();
    conditions
        .iter()
        .find(|condition| condition["type"] == type_)
        .cloned()
        .unwrap_or_default()
}

/// Runs a pass that must leave the machine provisioned, with `ProviderSet` false.
#[track_caller]
fn blocked_pass(fixture: &mut Fixture, words: &[&str]) -> Report {
    let pass = fixture.pass("MetalMachine", "web");
    assert_eq!(pass.reason(), Some("WaitingForNode"));
    assert!(
        words.iter().all(|word| pass.message().contains(word)),
        "{}",
        pass.message()
    );
    assert_eq!(
        condition(fixture, "ProviderSet"),
        json!({"type": "ProviderSet", "status": "False", "reason": "ProviderUpdateFailed", "severity": "Warning", "message": pass.message()})
    );
    assert_eq!(fixture.get("MetalMachine", "web")["status"]["ready"], true);
    pass
}

#[test]
fn a_machine_is_provisioned_without_a_node_and_woken_by_it() {
    let mut fixture = Fixture::with_bound_machine();
    let waiting = blocked_pass(&mut fixture, &["no Node", "s1"]);
    assert_waits_without_timer(&waiting, "WaitingForNode");
    fixture.add_node("unrelated", "s2", None);
    assert!(!fixture.host.wakes(&waiting));

    fixture.add_node("talos-1", "s1", None);
    assert!(fixture.host.wakes(&waiting));
    assert_eq!(fixture.pass("MetalMachine", "web").outcome, Outcome::Done);
    assert_eq!(
        fixture.host.workload().get("Node", "talos-1")["spec"]["providerID"],
        "sidero://s1"
    );
    assert_eq!(condition(&mut fixture, "ProviderSet")["status"], "True");
}

#[test]
fn addresses_and_conditions_follow_the_binding_from_the_first_pass_on() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    fixture.add_machine("web", from_class("any"));
    let foreign = json!({"type": "Inspected", "status": "True"});
    fixture.patch("MetalMachine", "web", json!({"status": {"conditions": [foreign], "addresses": [{"type": "ExternalIP", "address": "192.0.2.1"}]}}));
    let first = fixture.pass("MetalMachine", "web");

    let installing = json!({"type": "TalosInstalled", "status": "False", "reason": "TalosInstallationInProgress", "severity": "Info"});
    let conditions = json!([installing, {"type": "Terse", "status": "Unknown"}, {"type": "Ready", "status": "True"}]);
    let spec = json!({"addresses": ["10.0.0.2", "10.0.0.1"], "hostname": "talos-1"});
    fixture.patch(
        "ServerBinding",
        "s1",
        json!({"spec": spec, "status": {"conditions": conditions}}),
    );
    assert!(fixture.host.wakes(&first));
    fixture.pass("MetalMachine", "web");

    assert_eq!(
        fixture.get("MetalMachine", "web")["status"]["addresses"],
        json!([
            {"type": "InternalIP", "address": "10.0.0.2"},
            {"type": "InternalIP", "address": "10.0.0.1"},
            {"type": "Hostname", "address": "talos-1"},
        ])
    );
    assert_eq!(condition(&mut fixture, "TalosInstalled"), installing);
    assert_eq!(condition(&mut fixture, "Inspected"), foreign);
    assert_eq!(
        condition(&mut fixture, "Terse")["reason"],
        "NoReasonReported"
    );
    assert_eq!(condition(&mut fixture, "Ready"), Value::Null);
}

fn addresses(fixture: &mut Fixture) -> Value {
    fixture.get("MetalMachine", "web")["status"]["addresses"].take()
}

fn set_node_addresses(fixture: &mut Fixture, addresses: &Value) {
    let status = json!({"status": {"addresses": addresses}});
    fixture.host.workload().patch("Node", "talos-1", status);
}

#[test]
fn a_moved_machine_has_its_nodes_addresses_until_its_binding_reports_some() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    fixture.add_machine("web", running_on("s1"));
    fixture.add_node("talos-1", "s1", Some("sidero://s1"));
    let first = fixture.pass("MetalMachine", "web");

    let ip = json!({"type": "InternalIP", "address": "10.0.0.7"});
    let name = json!({"type": "Hostname", "address": "talos-1"});
    let unknown = json!({"type": "Infiniband", "address": "ib0"});
    set_node_addresses(&mut fixture, &json!([ip, unknown, name]));
    assert!(fixture.host.wakes(&first));
    assert_eq!(fixture.pass("MetalMachine", "web").outcome, Outcome::Done);
    assert_eq!(addresses(&mut fixture), json!([ip, name]));

    let spec = json!({"spec": {"addresses": ["10.0.0.8"]}});
    fixture.patch("ServerBinding", "s1", spec);
    fixture.pass("MetalMachine", "web");
    let reported = json!([{"type": "InternalIP", "address": "10.0.0.8"}]);
    assert_eq!(addresses(&mut fixture), reported);
}

#[test]
fn a_machine_keeps_its_nodes_addresses_while_the_workload_cluster_is_unreachable() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.add_node("talos-1", "s1", None);
    let known = json!([{"type": "InternalIP", "address": "10.0.0.7"}]);
    set_node_addresses(&mut fixture, &known);
    fixture.pass("MetalMachine", "web");

    fixture.host.workload().set_reachable(false);
    fixture.pass("MetalMachine", "web");
    assert_eq!(addresses(&mut fixture), known);
}

#[test]
fn a_machine_takes_no_address_from_another_providers_node_or_from_before_the_wipe() {
    let mut fixture = Fixture::with_bound_machine();
    let other = json!([{"type": "InternalIP", "address": "10.0.0.7"}]);
    fixture.patch("Server", "s1", json!({"status": {"addresses": other}}));
    fixture.add_node("talos-1", "s1", Some("other://s1"));
    set_node_addresses(&mut fixture, &other);
    fixture.pass("MetalMachine", "web");
    assert_eq!(addresses(&mut fixture), Value::Null);
}

#[test]
fn several_nodes_for_one_server_are_left_alone() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.add_node("old", "s1", None);
    fixture.add_node("new", "s1", None);
    let pass = blocked_pass(&mut fixture, &["new, old"]);
    assert!(pass.writes.iter().all(|write| write.kind != "Node"));

    fixture.host.workload().delete("Node", "old");
    assert!(fixture.host.wakes(&pass));
    assert_eq!(fixture.pass("MetalMachine", "web").outcome, Outcome::Done);
}

#[test]
fn a_node_with_another_provider_id_is_left_alone() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.add_node("talos-1", "s1", Some("other://s1"));
    let pass = blocked_pass(&mut fixture, &["other://s1", "sidero://s1"]);
    assert!(pass.writes.iter().all(|write| write.kind != "Node"));
}

#[test]
fn an_unreachable_workload_cluster_wakes_the_machine_when_it_recovers() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.add_node("talos-1", "s1", None);
    fixture.host.workload().set_reachable(false);
    let waiting = blocked_pass(&mut fixture, &["connection refused"]);
    assert_waits_without_timer(&waiting, "WaitingForNode");

    fixture.host.workload().set_reachable(true);
    assert!(fixture.host.wakes(&waiting));
    assert_eq!(fixture.pass("MetalMachine", "web").outcome, Outcome::Done);
}

#[test]
fn a_refusal_by_the_workload_cluster_is_tried_again_by_timer() {
    for verb in [Verb::List, Verb::Patch] {
        let mut fixture = Fixture::with_bound_machine();
        fixture.add_node("talos-1", "s1", None);
        fixture
            .host
            .workload()
            .fail_next(verb, "Node", Fault::Refused(403, "Forbidden"));
        let pass = blocked_pass(&mut fixture, &["Forbidden"]);
        assert!(
            matches!(pass.outcome, Outcome::Wait { delay: Some(delay), .. } if delay.as_secs() == 20)
        );
        assert_eq!(fixture.pass("MetalMachine", "web").outcome, Outcome::Done);
    }
}

#[test]
fn a_settled_system_makes_no_writes_and_no_events() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.add_node("talos-1", "s1", None);
    fixture.add_class("empty", json!({"selector": {"matchLabels": {"rack": "9"}}}));
    fixture.add_machine("waiting", from_class("empty"));
    fixture.add(INFRASTRUCTURE, "MetalCluster", "main", json!({}));
    let subjects = [
        ("MetalCluster", "main"),
        ("MetalMachine", "web"),
        ("MetalMachine", "waiting"),
        ("ServerBinding", "s1"),
        ("Server", "s1"),
        ("Server", "s2"),
        ("ServerClass", "any"),
        ("ServerClass", "empty"),
    ];
    for (kind, name) in subjects {
        fixture.pass(kind, name);
    }
    let passes = subjects.map(|(kind, name)| fixture.pass(kind, name));
    assert!(
        passes
            .iter()
            .all(|pass| pass.writes.is_empty() && pass.events.is_empty()),
        "{passes:#?}"
    );

    fixture.patch("Server", "s2", json!({"status": {"power": "off"}}));
    fixture
        .host
        .workload()
        .patch("Node", "talos-1", json!({"status": {"heartbeat": 2}}));
    let woken = subjects
        .iter()
        .zip(&passes)
        .filter(|(_, pass)| fixture.host.wakes(pass));
    assert_eq!(
        woken.map(|(subject, _)| *subject).collect::<Vec<_>>(),
        [("Server", "s2")]
    );
}
