//! Pairing a machine with its Node.

use super::*;

fn id_of_node(site: &mut Site, name: &str) -> Value {
    site.host.workload().get("Node", name)["spec"]["providerID"].clone()
}

fn id_of_machine(site: &mut Site) -> Value {
    site.get("ByoMachine", "web")["spec"]["providerID"].clone()
}

#[test]
fn a_new_node_wakes_the_machine_and_both_get_one_provider_id() {
    let mut site = Site::joined();
    let waiting = site.web();
    assert_waits_without_timer(&waiting, "WaitingForNode");
    assert_eq!(events(&waiting), ["ByoMachine SetNodeProviderFailed"]);
    assert_eq!(waiting.events[0].type_, EventType::Warning);
    site.add_node("h1", None);
    assert!(site.host.wakes(&waiting));

    assert_eq!(events(&site.web()), ["ByoMachine NodeProvisionedSucceeded"]);
    let id = id_of_node(&mut site, "h1");
    let suffix = id.as_str().unwrap().strip_prefix("byoh://h1/").unwrap();
    assert_eq!(suffix.len(), 6);
    assert!(suffix.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9')));
    assert_eq!(id_of_machine(&mut site), id);
    assert_eq!(site.condition()["status"], "True");
}

#[test]
fn a_nodes_own_id_is_adopted_only_if_it_names_the_host_to_the_letter() {
    for (id, is_adopted) in [
        ("byoh://a.b/Earlier-1", true),
        ("byoh://axb/1", false),
        ("xbyoh://a.b/1", false),
        ("byoh://a.bc/1", false),
        ("byoh://a.b/", false),
        ("other:///1", false),
    ] {
        let mut site = Site::with(&["a.b"], json!({}));
        site.web();
        site.report("a.b", BOOTSTRAPPED, TRUE);
        site.add_node("a.b", Some(id));
        let pass = site.web();
        assert_eq!(id_of_machine(&mut site) == id, is_adopted, "{id}");
        assert_eq!(id_of_node(&mut site, "a.b"), id);
        assert!(pass.writes.iter().all(|write| write.kind != "Node"));
        if is_adopted {
            assert_eq!(pass.outcome, Outcome::Done);
        } else {
            assert_fails(&pass, "SetNodeProviderFailed", id);
            site.assert_unprovisioned();
            site.add_node("a.b", Some("byoh://a.b/1"));
            assert!(site.host.wakes(&pass));
            assert_eq!(site.web().outcome, Outcome::Done);
        }
    }
}

#[test]
fn a_node_that_registers_again_gets_the_machines_id_back() {
    let mut site = Site::provisioned();
    let id = id_of_machine(&mut site);
    site.add_node("h1", None);
    site.web();
    assert_eq!(id_of_node(&mut site, "h1"), id);

    site.add_node("h1", Some("byoh://h1/other"));
    assert_fails(&site.web(), "SetNodeProviderFailed", "byoh://h1/other");
    assert_eq!(id_of_machine(&mut site), id);
}

#[test]
fn an_unreachable_cluster_is_awaited_and_a_refusal_is_tried_again() {
    let mut site = Site::joined();
    site.add_node("h1", None);
    site.host.workload().set_reachable(false);
    let waiting = site.web();
    assert_waits_without_timer(&waiting, "WaitingForNode");
    site.host.workload().set_reachable(true);
    assert!(site.host.wakes(&waiting));

    let refusal = Fault::Refused(403, "Forbidden");
    site.host.workload().fail_next(Verb::Patch, "Node", refusal);
    assert!(matches!(
        site.web().outcome,
        Outcome::Failure { retry: true, .. }
    ));
    assert!(id_of_machine(&mut site).is_null());
}

#[test]
fn an_outage_is_the_backends_and_leaves_a_provisioned_machine_as_it_is() {
    let mut site = Site::provisioned();
    let refusal = Fault::Refused(401, "Unauthorized");
    site.host.workload().fail_next(Verb::Get, "Node", refusal);
    let refused = site.web();
    site.host.workload().set_reachable(false);
    for pass in [refused, site.web()] {
        assert_fails(&pass, "WorkloadClusterUnavailable", "Node h1");
        assert!(pass.backend_unavailable && pass.writes.is_empty());
    }

    site.patch("ByoMachine", "web", json!({"status": null}));
    assert_eq!(site.web().outcome, Outcome::Done);
    assert_eq!(site.get("ByoMachine", "web")["status"]["ready"], true);
}

#[test]
fn a_node_of_the_hosts_name_is_neither_changed_nor_adopted_before_the_agent_has_joined() {
    for id in [None, Some("byoh://h1/former")] {
        let mut site = Site::attached(json!({}));
        site.add_node("h1", id);
        let waiting = site.web();
        assert_waits_without_timer(&waiting, "WaitingForNode");
        assert_eq!(waiting.writes, []);
        site.assert_unprovisioned();
        site.report("h1", BOOTSTRAPPED, TRUE);
        assert!(site.host.wakes(&waiting));
        assert_eq!(site.web().outcome, Outcome::Done);
    }
}

#[test]
fn a_nodes_id_is_not_adopted_while_another_machine_holds_it() {
    let mut site = Site::joined();
    site.add_node("h1", Some("byoh://h1/former"));
    site.add_machine("former", json!({"providerID": "byoh://h1/former"}));
    let waiting = site.web();
    assert_waits_without_timer(&waiting, "WaitingForNode");
    site.delete("ByoMachine", "former");
    assert!(site.host.wakes(&waiting));
    site.web();
    assert_eq!(id_of_machine(&mut site), "byoh://h1/former");
}
