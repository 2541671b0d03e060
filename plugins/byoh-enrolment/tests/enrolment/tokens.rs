//! A BootstrapKubeconfig gets one token, whatever happens.

use std::time::Duration;

use super::*;

const KIND: &str = "BootstrapKubeconfig";
const KEY: &str = "default/rack";
const PENDING: &str = "byoh.infrastructure.cluster.x-k8s.io/pending-token";
const PEM: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

fn add_bootstrap_kubeconfig(host: &mut FakeHost, name: &str) {
    host.management().insert(json!({
        "apiVersion": INFRASTRUCTURE,
        "kind": KIND,
        "metadata": {"namespace": "default", "name": name},
        "spec": {"apiserver": "https://api.example:6443", "certificate-authority-data": base64(PEM)},
    }));
}

fn host_with_object(changes: Value) -> FakeHost {
    let mut host = host_with(json!({}));
    add_bootstrap_kubeconfig(&mut host, "rack");
    host.management().patch(KIND, KEY, changes);
    host
}

fn kubeconfig(host: &mut FakeHost, key: &str) -> Value {
    let text = host.management().get(KIND, key)["status"]["bootstrapKubeconfigData"].as_str();
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

fn token(host: &mut FakeHost, key: &str) -> (String, String) {
    let kubeconfig = kubeconfig(host, key);
    let token = kubeconfig["users"][0]["user"]["token"].as_str().unwrap();
    let (id, secret) = token.split_once('.').unwrap();
    (id.into(), secret.into())
}

/// Checks that there is one Secret, that the kubeconfig holds its token, and that no copy is left.
fn assert_one_token(host: &mut FakeHost) {
    let (id, secret) = token(host, KEY);
    let key = format!("kube-system/bootstrap-token-{id}");
    let cluster = host.management();
    assert_eq!(cluster.keys("Secret"), [key.as_str()]);
    assert_eq!(
        cluster.get("Secret", &key)["data"]["token-secret"],
        base64(&secret)
    );
    assert!(cluster.get(KIND, KEY)["metadata"]["annotations"][PENDING].is_null());
}

#[test]
fn the_token_authenticates_in_our_group_for_thirty_minutes() {
    let mut host = host_with_object(json!({}));
    assert_eq!(host.reconcile(KIND, KEY).outcome, Outcome::Done);
    assert_one_token(&mut host);

    let (id, secret) = token(&mut host, KEY);
    assert_eq!((id.len(), secret.len()), (6, 16));
    let key = format!("kube-system/bootstrap-token-{id}");
    let stored = host.management().get("Secret", &key);
    assert_eq!(stored["type"], "bootstrap.kubernetes.io/token");
    assert_eq!(
        stored["data"],
        json!({
            "token-id": base64(&id),
            "token-secret": base64(&secret),
            "expiration": base64("2026-01-01T00:30:00Z"),
            "usage-bootstrap-authentication": base64("true"),
            "auth-extra-groups": base64("system:bootstrappers:byoh,system:bootstrappers:byoh:default"),
            "description": base64("For BootstrapKubeconfig default/rack"),
        })
    );
    assert_eq!(
        kubeconfig(&mut host, KEY)["clusters"][0]["cluster"],
        json!({"server": "https://api.example:6443", "certificate-authority-data": base64(PEM)})
    );
}

#[test]
fn two_objects_share_neither_half_of_a_token() {
    let mut host = host_with_object(json!({}));
    add_bootstrap_kubeconfig(&mut host, "other");
    let [first, second] = [KEY, "default/other"].map(|key| {
        host.reconcile(KIND, key);
        token(&mut host, key)
    });
    assert!(first.0 != second.0 && first.1 != second.1);
}

#[test]
fn a_token_that_is_gone_is_not_replaced_even_after_an_edit() {
    let mut host = host_with_object(json!({}));
    host.reconcile(KIND, KEY);
    let secret = host.management().keys("Secret").remove(0);
    host.management().delete("Secret", &secret);
    let edit = json!({"spec": {"apiserver": "https://other.example:443"}});
    host.management().patch(KIND, KEY, edit);
    host.advance(Duration::from_secs(3600));

    let pass = host.reconcile(KIND, KEY);
    assert_eq!((pass.outcome, pass.writes), (Outcome::Done, vec![]));
}

#[test]
fn a_failure_at_any_write_still_ends_with_one_token() {
    for fault in [Fault::Unreachable, Fault::ReplyLost] {
        // The object is patched three times: to note the token, to publish it, to forget it.
        for (verb, kind, skipped) in [
            (Verb::Patch, KIND, 0),
            (Verb::Create, "Secret", 0),
            (Verb::Patch, KIND, 1),
            (Verb::Patch, KIND, 2),
        ] {
            let mut host = host_with_object(json!({}));
            for _ in 0..skipped {
                host.management().before_next(verb, kind, |_| {});
            }
            host.management().fail_next(verb, kind, fault);
            let case = format!("{fault:?} at {verb:?} {kind} after {skipped}");
            assert_ne!(host.reconcile(KIND, KEY).outcome, Outcome::Done, "{case}");
            assert_eq!(host.reconcile(KIND, KEY).outcome, Outcome::Done, "{case}");
            assert_one_token(&mut host);
        }
    }
}

#[test]
fn no_kubeconfig_appears_before_its_token_is_valid() {
    let mut host = host_with_object(json!({}));
    let refusal = Fault::Refused(403, "Forbidden");
    host.management().fail_next(Verb::Create, "Secret", refusal);
    assert_eq!(host.reconcile(KIND, KEY).reason(), Some("Forbidden"));
    assert!(kubeconfig(&mut host, KEY).is_null());
}

#[test]
fn erasing_the_status_yields_no_second_token_beside_the_first() {
    let mut host = host_with_object(json!({}));
    host.reconcile(KIND, KEY);
    host.management().patch(KIND, KEY, json!({"status": null}));
    for _ in 0..2 {
        assert_eq!(host.reconcile(KIND, KEY).reason(), Some("TokenExists"));
    }
    assert_eq!(host.management().keys("Secret").len(), 1);
    assert!(kubeconfig(&mut host, KEY).is_null());
}

#[test]
fn a_malformed_pending_token_is_replaced() {
    let mut host = host_with_object(json!({"metadata": {"annotations": {PENDING: "a\"b"}}}));
    host.reconcile(KIND, KEY);
    assert_one_token(&mut host);
    assert_eq!(token(&mut host, KEY).1.len(), 16);
}

#[test]
fn skipping_verification_leaves_the_authority_out() {
    let mut host = host_with_object(json!({"spec": {"insecure-skip-tls-verify": true}}));
    host.reconcile(KIND, KEY);
    assert_eq!(
        kubeconfig(&mut host, KEY)["clusters"][0]["cluster"],
        json!({"server": "https://api.example:6443", "insecure-skip-tls-verify": true})
    );
}

#[test]
fn only_a_valid_spec_gets_a_token() {
    let server = |url: &str| json!({"apiserver": url});
    let authority = |data: String| json!({"certificate-authority-data": data});
    let mut wrapped = base64(PEM);
    wrapped.insert(40, '\n');
    for (spec, is_valid) in [
        (server("https://[2001:db8::1]:6443"), true),
        (server("https://proxy.example:443/clusters/a"), true),
        (server("http://api.example:6443"), false),
        (server("https://api.example"), false),
        (server("https://:6443"), false),
        (server("https://api.example:0"), false),
        (server("https://api.example:+1"), false),
        (server("https://api.example:65536"), false),
        (server("https://user@api.example:6443"), false),
        (server("https://a:1/\n    proxy-url: https://b:1"), false),
        (server("https://a:1/\", \"proxy-url\": \"b"), false),
        (authority(wrapped), true),
        (authority(base64(&format!("# Ours\n{PEM}{PEM}"))), true),
        (authority(PEM.into()), false),
        (authority(base64("no certificate")), false),
        (authority(base64(&PEM[..40])), false),
        (authority(format!("{}\nusers: []", base64(PEM))), false),
        (Value::Null, false),
    ] {
        let mut host = host_with_object(json!({"spec": spec}));
        let pass = host.reconcile(KIND, KEY);
        let expected = (!is_valid).then_some("InvalidSpec");
        assert_eq!(pass.reason(), expected, "{spec}");
        assert_eq!(pass.writes.is_empty(), !is_valid, "{spec}");
    }
}
