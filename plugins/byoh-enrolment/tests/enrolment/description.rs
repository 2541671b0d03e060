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
            "patch certificatesigningrequests/approval",
            "approve signers kubernetes.io/kube-apiserver-client",
            "list byohosts",
        ]
    );
}

#[test]
fn with_manual_approval_it_has_nothing_to_do_with_signing_requests() {
    let host = host_with(json!({"manualApproval": "true"}));
    let description = host.plugin().description();
    assert_eq!(wanted(&description), ["create secrets kube-system"]);
    let controllers = description["controllers"].as_array().unwrap();
    let kinds: Vec<_> = controllers.iter().map(|spec| &spec["kind"]).collect();
    assert_eq!(kinds, ["BootstrapKubeconfig"]);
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
