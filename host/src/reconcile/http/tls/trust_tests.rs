//! Compares which servers the host trusts with what curl and kubectl make of the same files.

use std::fs;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints, date_time_ymd,
};
use rustls::version::{TLS12, TLS13};
use tokio::process::Command;

use super::tests::{Server, pair};
use crate::kube::client::api::Request;
use crate::kube::{Api, Fence};

type Issued = CertifiedIssuer<'static, KeyPair>;
type Edit = fn(&mut CertificateParams);

const CA: Edit = |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
const EXPIRED: Edit = |it| it.not_after = date_time_ymd(2020, 1, 1);
const EARLY: Edit = |it| it.not_before = date_time_ymd(2200, 1, 1);
const MISNAMED: Edit = |it| it.subject_alt_names.truncate(1);
const FOR_CLIENTS: Edit = |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
const NOT_SIGNING: Edit = |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature];
const FOR_ELSEWHERE: Edit = |it| {
    it.name_constraints = Some(NameConstraints {
        permitted_subtrees: vec![GeneralSubtree::DnsName("elsewhere.test".into())],
        excluded_subtrees: Vec::new(),
    });
};

/// Returns a certificate for loopback with a P-521 key. Without an issuer it is self-signed.
fn issue(name: &str, issuer: Option<&Issued>, edits: &[Edit]) -> Issued {
    let mut parameters = CertificateParams::new(["a.test", "127.0.0.1"].map(Into::into)).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    edits.iter().for_each(|edit| edit(&mut parameters));
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    match issuer {
        Some(issuer) => Issued::signed_by(parameters, key, issuer).unwrap(),
        None => Issued::self_signed(parameters, key).unwrap(),
    }
}

async fn succeeds(line: &str) -> bool {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).output().await;
    output.expect(line).status.success()
}

async fn api_client_trusts(server: &Server, edit: impl FnOnce(&mut kube::Config)) -> bool {
    let mut config = kube::Config::new(server.url.parse().unwrap());
    edit(&mut config);
    let api = Api::management(config, Fence::open()).unwrap();
    api.send(Request::get("/")).await.is_ok()
}

/// The server presents `chain`, and each client has `trusted` as its file of authorities.
async fn assert_trust(case: &str, chain: &[&Issued], trusted: &Issued, expected: bool) {
    let presented: String = chain.iter().map(|it| it.pem()).collect();
    let own = pair(&presented, &chain[0].key().serialize_pem());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, trusted.pem()).unwrap();
    let path = file.path().display();
    for version in [&TLS12, &TLS13] {
        let server = Server::with(version, own.clone(), &[]).await;
        let url = &server.url;
        let curl = format!("curl --disable --noproxy * --cacert {path} {url}");
        let kubectl = format!(
            "kubectl --kubeconfig=/dev/null --token=t --certificate-authority={path} \
             --server={url} get --raw=/"
        );
        let both = succeeds(&curl).await && succeeds(&kubectl).await;
        let of_plugin = server.get(|request| {
            request.pinned_certificate = None;
            request.ca_pem = Some(trusted.pem());
        });
        let root = Some(vec![trusted.der().to_vec()]);
        let of_api = api_client_trusts(&server, |config| config.root_cert = root);
        let verdicts = [both, of_plugin.await.is_ok(), of_api.await];
        assert_eq!(verdicts, [expected; 3], "{case}");
    }
}

#[tokio::test]
async fn a_certificate_in_the_file_proves_itself_within_its_names_dates_and_purpose() {
    let ca = issue("ca", None, &[CA]);
    for (case, issuer, edits, expected) in [
        ("as `openssl req -x509` makes it", None, &[CA][..], true),
        ("without the mark of a CA", None, &[], true),
        ("from a CA that is not in the file", Some(&ca), &[], true),
        ("expired", None, &[CA, EXPIRED], false),
        ("not valid yet", None, &[CA, EARLY], false),
        ("for another name", None, &[CA, MISNAMED], false),
        ("for clients", None, &[CA, FOR_CLIENTS], false),
    ] {
        let own = issue("server", issuer, edits);
        assert_trust(case, &[&own], &own, expected).await;
    }
}

#[tokio::test]
async fn only_a_current_ca_vouches_for_others_and_they_may_have_its_mark() {
    for (case, of_ca, of_server, expected) in [
        ("a plain certificate", &[CA][..], &[][..], true),
        ("one with the mark of a CA", &[CA], &[CA], true),
        ("expired", &[CA], &[CA, EXPIRED], false),
        ("for another name", &[CA], &[CA, MISNAMED], false),
        ("for clients", &[CA], &[CA, FOR_CLIENTS], false),
        ("beyond the CA's names", &[CA, FOR_ELSEWHERE], &[CA], false),
        ("from an expired CA", &[CA, EXPIRED], &[], false),
        ("from a CA for clients", &[CA, FOR_CLIENTS], &[], false),
        (
            "from a CA that may not sign",
            &[CA, NOT_SIGNING],
            &[],
            false,
        ),
        ("from a server", &[], &[], false),
    ] {
        let ca = issue("ca", None, of_ca);
        let own = issue("server", Some(&ca), of_server);
        assert_trust(case, &[&own], &ca, expected).await;
    }
}

#[tokio::test]
async fn a_chain_must_lead_to_the_key_in_the_file() {
    let root = issue("root", None, &[CA]);
    let middle = issue("middle", Some(&root), &[CA]);
    let own = issue("server", Some(&middle), &[CA]);
    assert_trust("whole", &[&own, &middle], &root, true).await;
    assert_trust("to the intermediate", &[&own], &middle, true).await;
    assert_trust("with a gap", &[&own], &root, false).await;
    let namesake = issue("middle", None, &[CA]);
    assert_trust("to a namesake", &[&own], &namesake, false).await;
}

#[tokio::test]
async fn a_pods_authorities_are_read_again_for_each_connection() {
    let [old, new] = ["old", "new"].map(|name| issue(name, None, &[CA]));
    let server = Server::with(&TLS13, pair(&new.pem(), &new.key().serialize_pem()), &[]).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, old.pem()).unwrap();
    let mut config = kube::Config::new(server.url.parse().unwrap());
    config.root_cert = Some(vec![old.der().to_vec()]);
    config.root_cert_file = Some(file.path().into());
    let api = Api::management(config, Fence::open()).unwrap();
    api.send(Request::get("/")).await.unwrap_err();
    fs::write(&file, new.pem()).unwrap();
    api.send(Request::get("/")).await.unwrap();
}

#[tokio::test]
async fn an_expired_ca_is_named_as_the_cause() {
    let ca = issue("ca", None, &[CA, EXPIRED]);
    let own = issue("server", Some(&ca), &[]);
    let server = Server::with(&TLS13, pair(&own.pem(), &own.key().serialize_pem()), &[]).await;
    let sent = server.get(|it| (it.pinned_certificate, it.ca_pem) = (None, Some(ca.pem())));
    let error = sent.await.unwrap_err();
    assert!(error.message.contains("its CA has expired"), "{error}");
}
