//! The controllers, permissions and CRD that the plugin declares.

use super::*;

/// Returns each rule as `verbs resources [namespaces or names]`.
fn management_rules(description: &Value) -> Vec<String> {
    let words = |rule: &Value| {
        let lists = ["verbs", "resources", "namespaces", "resourceNames"].map(|key| &rule[key]);
        let words = lists.into_iter().filter_map(Value::as_array).flatten();
        let words: Vec<_> = words.filter_map(Value::as_str).collect();
        words.join(" ")
    };
    let rules = description["permissions"]["management"].as_array().unwrap();
    rules.iter().map(words).collect()
}

#[test]
fn the_plugin_reads_no_secret_and_approves_for_one_signer() {
    let description = host_with(json!({})).plugin().description();
    assert_eq!(description["controllers"][1]["readOnly"], true);
    assert_eq!(
        management_rules(&description),
        [
            "create secrets kube-system",
            "list byohosts",
            "get create validatingadmissionpolicybindings",
            "patch certificatesigningrequests/approval",
            "approve signers kubernetes.io/kube-apiserver-client",
        ]
    );
}

#[test]
fn with_manual_approval_the_plugin_cannot_approve() {
    let host = host_with(json!({"manualApproval": "true"}));
    let rules = management_rules(&host.plugin().description());
    assert!(
        !rules.is_empty() && !rules.iter().any(|rule| rule.contains("approv")),
        "{rules:?}"
    );
}

#[test]
fn the_crd_requires_a_server_and_an_authority() {
    let description = host_with(json!({})).plugin().description();
    let spec = &description["kinds"][0]["schema"]["properties"]["spec"];
    assert_eq!(
        spec["required"],
        json!(["apiserver", "certificate-authority-data"])
    );
    assert_eq!(
        spec["properties"]["insecure-skip-tls-verify"]["type"],
        "boolean"
    );
}
