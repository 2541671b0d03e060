//! Pairing a machine with its Node.

use super::*;

fn id_of_node(fixture: &mut Fixture, name: &str) -> Value {
    fixture.host.workload().get("Node", name)["spec"]["providerID"].clone()
}

fn id_of_machine(fixture: &mut Fixture) -> Value {
    fixture.get("ByoMachine", "web")["spec"]["providerID"].clone()
}

#[test]
fn a_new_node_wakes_the_machine_and_both_get_one_provider_id() {
    let mut fixture = Fixture::joined();
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, "WaitingForNode");
    assert_eq!(events(&waiting), NONE);
    fixture.add_node("h1", None);
    assert!(fixture.host.wakes(&waiting));

    assert_eq!(
        events(&fixture.reconcile_web()),
        ["ByoMachine NodeProvisionedSucceeded"]
    );
    let id = id_of_node(&mut fixture, "h1");
    let suffix = id.as_str().unwrap().strip_prefix("byoh://h1/").unwrap();
    assert_eq!(suffix.len(), 6);
    assert!(suffix.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9')));
    assert_eq!(id_of_machine(&mut fixture), id);
    assert_eq!(fixture.host_ready()["status"], "True");
}

#[test]
fn a_nodes_own_id_is_adopted_only_if_it_names_exactly_this_host() {
    for (id, is_adopted) in [
        ("byoh://a.b/Earlier-1", true),
        ("byoh://axb/1", false),
        ("xbyoh://a.b/1", false),
        ("byoh://a.bc/1", false),
        ("byoh://a.b/", false),
        ("other:///1", false),
    ] {
        let mut fixture = Fixture::with(&["a.b"], json!({}));
        fixture.reconcile_web();
        fixture.report("a.b", BOOTSTRAPPED, TRUE);
        fixture.add_node("a.b", Some(id));
        let pass = fixture.reconcile_web();
        assert_eq!(id_of_machine(&mut fixture) == id, is_adopted, "{id}");
        assert_eq!(id_of_node(&mut fixture, "a.b"), id);
        assert!(pass.writes.iter().all(|write| write.kind != "Node"));
        if is_adopted {
            assert_eq!(pass.outcome, Outcome::Done);
        } else {
            assert_fails(&pass, "SetNodeProviderFailed", id);
            fixture.assert_unprovisioned();
            fixture.add_node("a.b", Some("byoh://a.b/1"));
            assert!(fixture.host.wakes(&pass));
            assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
        }
    }
}

#[test]
fn a_node_that_registers_again_gets_the_machines_id_back() {
    let mut fixture = Fixture::provisioned();
    let id = id_of_machine(&mut fixture);
    fixture.host.workload().delete("Node", "h1");
    let waiting = fixture.reconcile_web();
    assert_eq!(events(&waiting), ["ByoMachine SetNodeProviderFailed"]);
    assert_eq!(waiting.events[0].type_, EventType::Warning);
    fixture.add_node("h1", None);
    fixture.reconcile_web();
    assert_eq!(id_of_node(&mut fixture, "h1"), id);

    fixture.add_node("h1", Some("byoh://h1/other"));
    assert_fails(
        &fixture.reconcile_web(),
        "SetNodeProviderFailed",
        "byoh://h1/other",
    );
    assert_eq!(id_of_machine(&mut fixture), id);
}

#[test]
fn an_unreachable_cluster_is_awaited_and_a_refusal_is_tried_again() {
    let mut fixture = Fixture::joined();
    fixture.add_node("h1", None);
    fixture.host.workload().set_reachable(false);
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, "WaitingForNode");
    fixture.host.workload().set_reachable(true);
    assert!(fixture.host.wakes(&waiting));

    let refusal = Fault::Refused(403, "Forbidden");
    fixture
        .host
        .workload()
        .fail_next(Verb::Patch, "Node", refusal);
    assert!(matches!(
        fixture.reconcile_web().outcome,
        Outcome::Failure { retry: true, .. }
    ));
    assert!(id_of_machine(&mut fixture).is_null());
}

#[test]
fn an_outage_is_the_backends_and_leaves_a_provisioned_machine_as_it_is() {
    let mut fixture = Fixture::provisioned();
    let refusal = Fault::Refused(401, "Unauthorized");
    fixture
        .host
        .workload()
        .fail_next(Verb::Get, "Node", refusal);
    let refused = fixture.reconcile_web();
    fixture.host.workload().set_reachable(false);
    for pass in [refused, fixture.reconcile_web()] {
        assert_fails(&pass, "WorkloadClusterUnavailable", "Node h1");
        assert!(pass.backend_unavailable && pass.writes.is_empty());
    }

    fixture.patch("ByoMachine", "web", json!({"status": null}));
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
    assert_eq!(fixture.get("ByoMachine", "web")["status"]["ready"], true);
}

#[test]
fn a_node_of_the_hosts_name_is_neither_changed_nor_adopted_before_the_agent_has_joined() {
    for id in [None, Some("byoh://h1/former")] {
        let mut fixture = Fixture::attached(json!({}));
        fixture.add_node("h1", id);
        let waiting = fixture.reconcile_web();
        assert_waits_without_timer(&waiting, "WaitingForNode");
        assert_eq!(waiting.writes, []);
        fixture.assert_unprovisioned();
        fixture.report("h1", BOOTSTRAPPED, TRUE);
        assert!(fixture.host.wakes(&waiting));
        assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
    }
}

#[test]
fn a_nodes_id_is_not_adopted_while_another_machine_holds_it() {
    let mut fixture = Fixture::joined();
    fixture.add_node("h1", Some("byoh://h1/former"));
    fixture.add_machine("former", json!({"providerID": "byoh://h1/former"}));
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, "WaitingForNode");
    fixture.delete("ByoMachine", "former");
    assert!(fixture.host.wakes(&waiting));
    fixture.reconcile_web();
    assert_eq!(id_of_machine(&mut fixture), "byoh://h1/former");
}
