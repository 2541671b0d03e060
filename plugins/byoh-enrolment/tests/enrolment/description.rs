//! What the plugin asks of the host.

use super::*;

/// Each rule as `verbs resources [namespaces or names]`.
fn wanted(description: &Value) -> Vec<String> {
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
fn it_reads_no_secret_and_approves_for_one_signer() {
    let description = host_with(json!({})).plugin().description();
    assert_eq!(description["controllers"][1]["readOnly"], true);
    assert_eq!(
        wanted(&description),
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
fn with_manual_approval_it_cannot_approve() {
    let host = host_with(json!({"manualApproval": "true"}));
    let wanted = wanted(&host.plugin().description());
    assert!(
        !wanted.is_empty() && !wanted.iter().any(|rule| rule.contains("approv")),
        "{wanted:?}"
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
