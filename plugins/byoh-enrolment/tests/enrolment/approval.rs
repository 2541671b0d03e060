//! Which signing requests are approved.

use x509_cert::attr::Attribute;
use x509_cert::der::EncodePem;
use x509_cert::der::asn1::{BitString, OctetString};
use x509_cert::der::oid::db::{rfc5280, rfc8410};
use x509_cert::der::pem::LineEnding;
use x509_cert::ext::Extension;
use x509_cert::request::{CertReq, CertReqInfo, ExtensionReq, Version};
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};

use capwasm_sdk::{Reader, secs};

use super::*;

const KIND: &str = "CertificateSigningRequest";
const NAME: &str = "byoh-csr-node1";
const KUBECONFIG: &str = "BootstrapKubeconfig";
const BINDING: &str = "ValidatingAdmissionPolicyBinding";
const RESERVATION: &str = "capwasm-byoh-reserved-names.node1";
const SUBJECT: &str = "CN=byoh:host:node1,O=byoh:hosts";

/// Returns a signing request with a blank key and signature. Only the API server checks those.
fn pem(subject: &str, extensions: Option<Vec<Extension>>) -> String {
    let algorithm = AlgorithmIdentifierOwned {
        oid: rfc8410::ID_ED_25519,
        parameters: None,
    };
    let blank = BitString::from_bytes(&[0; 32]).unwrap();
    let attributes = extensions.map(|list| Attribute::try_from(ExtensionReq(list)).unwrap());
    let info = CertReqInfo {
        version: Version::V1,
        subject: subject.parse().unwrap(),
        public_key: SubjectPublicKeyInfoOwned {
            algorithm: algorithm.clone(),
            subject_public_key: blank.clone(),
        },
        attributes: Vec::from_iter(attributes).try_into().unwrap(),
    };
    let request = CertReq {
        info,
        algorithm,
        signature: blank,
    };
    request.to_pem(LineEnding::LF).unwrap()
}

fn asking(pem: &str) -> Value {
    json!({"spec": {"request": base64(pem)}})
}

fn asking_for(subject: &str) -> Value {
    asking(&pem(subject, None))
}

fn from(username: &str, group: &str) -> Value {
    json!({"spec": {"username": username, "groups": [group, "system:authenticated"]}})
}

/// Returns a patch for a subject in which the group is a string of this ASN.1 type.
fn with_group_as(tag: u8) -> Value {
    let hex: String = "byoh:hosts".bytes().map(|b| format!("{b:02x}")).collect();
    asking_for(&format!("CN=byoh:host:node1,O=#{tag:02x}0a{hex}"))
}

/// Returns a host with a token holder's valid request for `node1`, with these changes merged in.
fn requested(name: &str, changes: Value) -> FakeHost {
    requested_with(json!({}), name, changes)
}

fn requested_with(settings: Value, name: &str, changes: Value) -> FakeHost {
    let mut host = host_with(settings);
    host.management().insert(json!({
        "apiVersion": "certificates.k8s.io/v1",
        "kind": KIND,
        "metadata": {"name": name},
        "spec": {"signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]},
    }));
    let token_holder = from("system:bootstrap:abcdef", "system:bootstrappers:byoh");
    for patch in [asking_for(SUBJECT), token_holder, changes] {
        host.management().patch(KIND, name, patch);
    }
    host
}

fn register(host: &mut FakeHost, name: &str) {
    let metadata = json!({"namespace": "racks", "name": name});
    let object = json!({"apiVersion": INFRASTRUCTURE, "kind": "ByoHost", "metadata": metadata});
    host.management().insert(object);
}

fn conditions(host: &mut FakeHost) -> Value {
    host.management().get(KIND, NAME)["status"]["conditions"].clone()
}

#[test]
fn a_proper_request_is_approved_once_through_the_subresource() {
    for changes in [
        json!({}),
        asking_for("O=byoh:hosts,CN=byoh:host:node1"),
        asking(&pem(SUBJECT, Some(vec![]))),
        with_group_as(0x13),
    ] {
        let mut host = requested(NAME, changes);
        let pass = host.reconcile(KIND, NAME);
        assert_eq!(pass.outcome, Outcome::Done);
        let subresources = pass.writes.iter().map(|write| write.subresource.as_deref());
        assert_eq!(Vec::from_iter(subresources), [Some("approval")]);
        assert_eq!(
            conditions(&mut host),
            json!([{
                "type": "Approved",
                "status": "True",
                "reason": "HostEnrolled",
                "message": "system:bootstrap:abcdef may act as host node1",
            }])
        );

        let again = host.reconcile(KIND, NAME);
        assert!(again.writes.is_empty() && again.events.is_empty());
    }
}

#[test]
fn a_request_that_is_wrong_in_one_respect_is_left_undecided() {
    let alternative_name = Extension {
        extn_id: rfc5280::ID_CE_SUBJECT_ALT_NAME,
        critical: false,
        extn_value: OctetString::new(*b"\x30\x03\x82\x01a").unwrap(),
    };
    let signer = |name: &str| json!({"spec": {"signerName": name}});
    let usages = |list: &[&str]| json!({"spec": {"usages": list}});
    let two_blocks = pem("CN=admin", None) + &pem(SUBJECT, None);
    for (changes, problem) in [
        (asking_for("CN=byoh:host:node10,O=byoh:hosts"), "subject"),
        (asking_for("CN=byoh:host:node1,O=admins"), "subject"),
        (asking_for("CN=byoh:host:node1"), "subject"),
        (asking_for("O=byoh:host:node1,CN=byoh:hosts"), "subject"),
        (asking_for(&format!("{SUBJECT},O=admins")), "subject"),
        (asking_for(&format!("{SUBJECT}+O=admins")), "subject"),
        (asking_for(&format!("CN=admin,{SUBJECT}")), "subject"),
        (asking_for(&format!("{SUBJECT},OU=racks")), "subject"),
        (with_group_as(0x1e), "subject"),
        (
            asking(&pem(SUBJECT, Some(vec![alternative_name]))),
            "alternative names",
        ),
        (asking(&two_blocks), "single"),
        (asking(&(pem(SUBJECT, None) + &two_blocks)), "single"),
        (asking(""), "single"),
        (signer("kubernetes.io/kubelet-serving"), "signer"),
        (usages(&["client auth", "server auth"]), "usage"),
        (usages(&[]), "usage"),
        (from("byoh:host:node10", "byoh:hosts"), "requester"),
        (from("byoh:host:node1", "developers"), "requester"),
        (
            from("system:bootstrap:abcdef", "system:bootstrappers"),
            "requester",
        ),
        (from("alice", "system:bootstrappers:byoh"), "requester"),
        (from("admin", "system:masters"), "requester"),
    ] {
        let pass = requested(NAME, changes.clone()).reconcile(KIND, NAME);
        assert_eq!(pass.reason(), Some("NotApproved"), "{changes}");
        assert!(pass.message().contains(problem), "{}", pass.message());
        assert_eq!(pass.writes, []);
    }
}

#[test]
fn only_a_name_that_a_host_can_have_is_approved() {
    for (name, is_approved) in [
        ("a-1.example", true),
        ("", false),
        ("node1:x", false),
        ("Node1", false),
        ("a..b", false),
        ("a-", false),
    ] {
        let request = format!("byoh-csr-{name}");
        let subject = asking_for(&format!("CN=byoh:host:{name},O=byoh:hosts"));
        let pass = requested(&request, subject).reconcile(KIND, &request);
        assert_eq!(pass.writes.len(), usize::from(is_approved), "{name}");
        if !is_approved {
            assert_eq!(pass.reason(), Some("NotApproved"), "{name}");
            assert!(pass.message().contains("a host's name"), "{name}");
        }
    }
}

#[test]
fn decided_requests_and_those_of_others_are_ignored_without_an_event() {
    let decided = |type_| json!({"status": {"conditions": [{"type": type_, "status": "True"}]}});
    for (name, changes) in [
        ("node-csr-node1", json!({})),
        (NAME, decided("Denied")),
        (NAME, decided("Failed")),
    ] {
        let pass = requested(name, changes).reconcile(KIND, name);
        assert_eq!(pass.outcome, Outcome::Done);
        assert!(pass.writes.is_empty() && pass.events.is_empty());
    }
}

#[test]
fn a_token_gets_a_registered_name_only_once_that_host_is_deleted() {
    let mut host = requested(NAME, json!({}));
    register(&mut host, "node1");
    register(&mut host, "node10");
    let pass = host.reconcile(KIND, NAME);
    assert_eq!((pass.reason(), pass.writes.len()), (Some("HostExists"), 0));

    host.management().delete("ByoHost", "racks/node1");
    assert!(host.wakes(&pass));
    host.reconcile(KIND, NAME);
    assert_eq!(conditions(&mut host)[0]["reason"], "HostEnrolled");
}

#[test]
fn a_waiting_request_does_not_outlive_its_token() {
    for (minutes, expected) in [(30, None), (31, Some("NotApproved"))] {
        let mut host = requested(NAME, json!({}));
        host.advance(secs(minutes * 60));
        let pass = host.reconcile(KIND, NAME);
        assert_eq!(
            (pass.reason(), pass.writes.is_empty()),
            (expected, expected.is_some())
        );
    }
}

#[test]
fn only_a_registered_host_renews_its_own_certificate() {
    let mut host = requested(NAME, from("byoh:host:node1", "byoh:hosts"));
    assert_eq!(host.reconcile(KIND, NAME).reason(), Some("NotApproved"));
    register(&mut host, "node1");
    host.reconcile(KIND, NAME);
    assert_eq!(conditions(&mut host)[0]["reason"], "HostRenewed");
}

#[test]
fn the_events_of_an_approval_say_what_a_renewal_needs() {
    let mut host = requested(NAME, json!({}));
    let enrolled = &host.reconcile(KIND, NAME).events[0].message;
    assert!(enrolled.contains("CERTIFICATE_ROTATION=true"), "{enrolled}");

    let mut host = requested(NAME, from("byoh:host:node1", "byoh:hosts"));
    register(&mut host, "node1");
    let renewed = &host.reconcile(KIND, NAME).events[0].message;
    assert!(renewed.contains("restart the agent"), "{renewed}");
}

#[test]
fn a_request_says_that_it_blocks_the_next_one_whether_it_is_approved_or_not() {
    const WARNING: &str = "blocks any other for the host, so delete it";
    let approved = requested(NAME, json!({})).reconcile(KIND, NAME);
    assert!(approved.events[0].message.contains(WARNING));

    let mut expired = requested(NAME, json!({}));
    expired.advance(secs(3600));
    let mut taken = requested(NAME, json!({}));
    register(&mut taken, "node1");
    let mut reserved = requested_by_team_a(json!({}));
    reserved.reconcile(KIND, NAME);
    use_token_of(&mut reserved, "team-b");
    for mut host in [expired, taken, reserved] {
        let pass = host.reconcile(KIND, NAME);
        assert!(pass.message().contains(WARNING), "{}", pass.message());
    }
}

#[test]
fn nothing_is_approved_while_the_hosts_cannot_be_listed() {
    let mut host = requested(NAME, json!({}));
    host.management()
        .fail_next(Verb::List, "ByoHost", Fault::Unreachable);
    let pass = host.reconcile(KIND, NAME);
    assert_eq!((pass.reason(), pass.writes.len()), (Some("Unreachable"), 0));
}

#[test]
fn an_approval_misses_a_request_that_was_swapped_meanwhile() {
    let mut host = requested(NAME, json!({}));
    host.management().before_next(Verb::Patch, KIND, |cluster| {
        cluster.insert(cluster.get(KIND, NAME).clone());
        cluster.patch(KIND, NAME, asking_for("CN=admin"));
    });
    assert_eq!(host.reconcile(KIND, NAME).reason(), Some("Conflict"));
    assert!(conditions(&mut host).is_null());
}

/// Makes the request come from the token of a new BootstrapKubeconfig `rack` in this namespace.
fn use_token_of(host: &mut FakeHost, namespace: &str) {
    let authority = base64("-----BEGIN CERTIFICATE-----\n-----END CERTIFICATE-----");
    host.management().insert(json!({
        "apiVersion": INFRASTRUCTURE,
        "kind": KUBECONFIG,
        "metadata": {"namespace": namespace, "name": "rack"},
        "spec": {"apiserver": "https://example.com:6443", "certificate-authority-data": authority},
    }));
    let pass = host.reconcile(KUBECONFIG, &format!("{namespace}/rack"));
    let token = pass
        .writes
        .iter()
        .find(|write| write.kind == "Secret")
        .unwrap();
    let [id, groups] = ["token-id", "auth-extra-groups"].map(|key| {
        let encoded = token.body["data"][key].as_str().unwrap();
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    });
    let groups = Vec::from_iter(groups.split(','));
    let spec = json!({"username": format!("system:bootstrap:{id}"), "groups": groups});
    host.management().patch(KIND, NAME, json!({"spec": spec}));
}

fn requested_by_team_a(settings: Value) -> FakeHost {
    let mut host = requested_with(settings, NAME, json!({}));
    use_token_of(&mut host, "team-a");
    host
}

fn reserved_for(host: &mut FakeHost) -> Value {
    let labels = &host.management().get(BINDING, RESERVATION)["metadata"]["labels"];
    labels["byoh.capwasm.cluster.x-k8s.io/reserved-for"].clone()
}

#[test]
fn a_name_is_approved_only_once_it_is_reserved_and_only_for_that_namespace() {
    let mut host = requested_by_team_a(json!({}));
    assert_eq!(host.reconcile(KIND, NAME).reason(), Some("ReservingName"));
    assert_eq!(reserved_for(&mut host), "team-a");
    assert!(conditions(&mut host).is_null());
    host.advance(secs(3));

    let assert_refused = |host: &mut FakeHost| {
        let pass = host.reconcile(KIND, NAME);
        assert_eq!(
            (pass.reason(), pass.writes.len()),
            (Some("NameReserved"), 0)
        );
        assert!(!pass.message().contains("team-a"), "{}", pass.message());
    };
    use_token_of(&mut host, "team-b");
    assert_refused(&mut host);
    let without_namespace = from("system:bootstrap:abcdef", "system:bootstrappers:byoh");
    host.management().patch(KIND, NAME, without_namespace);
    assert_refused(&mut host);

    use_token_of(&mut host, "team-a");
    host.reconcile(KIND, NAME);
    assert_eq!(conditions(&mut host)[0]["reason"], "HostEnrolled");
}

#[test]
fn deleting_a_bootstrap_kubeconfig_revokes_its_token() {
    let mut host = requested_by_team_a(json!({}));
    host.management().delete(KUBECONFIG, "team-a/rack");
    let pass = host.reconcile(KIND, NAME);
    assert_eq!((pass.reason(), pass.writes.len()), (Some("NotApproved"), 0));
}

#[test]
fn nothing_is_reserved_where_the_administrator_has_opened_all_namespaces() {
    let mut host = requested_by_team_a(json!({"crossNamespace": true}));
    host.reconcile(KIND, NAME);
    assert_eq!(conditions(&mut host)[0]["reason"], "HostEnrolled");
    assert!(reserved_for(&mut host).is_null());
}

#[test]
fn with_manual_approval_a_name_is_reserved_once_a_person_has_approved() {
    let in_service = json!({"network": [{"macAddr": "02:00:00:00:00:01"}]});
    for (existing_host, expected) in [
        (None, Some("team-a")),
        (Some(("team-a", json!({}))), Some("team-a")),
        (Some(("pool", json!({}))), Some("team-a")),
        (Some(("pool", in_service)), None),
    ] {
        let mut host = requested_by_team_a(json!({"manualApproval": true}));
        if let Some((namespace, status)) = &existing_host {
            host.management().insert(json!({
                "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1",
                "kind": "ByoHost",
                "metadata": {"namespace": namespace, "name": "node1"},
                "status": status,
            }));
        }
        assert_eq!(host.reconcile(KIND, NAME).writes, []);
        let approved = json!({"type": "Approved", "status": "True", "reason": "KubectlApprove"});
        host.management()
            .patch(KIND, NAME, json!({"status": {"conditions": [approved]}}));
        host.reconcile(KIND, NAME);
        assert_eq!(
            reserved_for(&mut host).as_str(),
            expected,
            "{existing_host:?}"
        );
    }
}

#[test]
fn an_agent_may_watch_its_own_request_and_other_requesters_gain_nothing() {
    for (user, group, may_watch) in [
        ("system:bootstrap:abcdef", "system:bootstrappers:byoh", true),
        ("byoh:host:node1", "byoh:hosts", true),
        ("system:bootstrap:abcdef", "system:bootstrappers", false),
        ("alice", "byoh:hosts", false),
    ] {
        let mut host = requested(NAME, from(user, group));
        host.reconcile(KIND, NAME);
        let expected = may_watch.then(|| Reader::new(user).subject());
        assert_eq!(
            host.reader(KIND, NAME),
            expected.as_ref(),
            "{user} in {group}"
        );
    }
}
