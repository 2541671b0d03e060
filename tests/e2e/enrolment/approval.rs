//! Approving signing requests, with the real admission policy, RBAC and signer.

use base64::prelude::*;
use capwasm_testbed::PLUGIN_NAMESPACE;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

use super::world::*;

scenarios!(
    an_agent_enrols_and_renews_and_nobody_else_gets_its_name,
    a_request_with_another_signer_or_name_is_refused_and_never_approved,
    manual_approval_leaves_every_request_to_a_person,
    nothing_is_approved_for_a_signer_that_the_grants_leave_out,
);

const SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const KUBELET_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";

fn subject(user: &str, group: &str) -> CertificateParams {
    let mut subject = CertificateParams::default();
    subject.distinguished_name = DistinguishedName::new();
    subject
        .distinguished_name
        .push(DnType::OrganizationName, group);
    subject.distinguished_name.push(DnType::CommonName, user);
    subject
}

fn request_with(host: &str, subject: &CertificateParams) -> Value {
    let request = subject.serialize_request(&KeyPair::generate().unwrap());
    json!({
        "apiVersion": SIGNING_REQUEST.api_version,
        "kind": SIGNING_REQUEST.kind,
        "metadata": {"name": name_for(host)},
        "spec": {
            "request": BASE64_STANDARD.encode(request.unwrap().pem().unwrap()),
            "signerName": SIGNER,
            "usages": ["client auth"],
        },
    })
}

/// Returns the request that the agent of this host sends.
fn request_for(host: &str) -> Value {
    request_with(host, &subject(&user_of(host), HOSTS))
}

fn changed(mut request: Value, pointer: &str, value: impl Into<Value>) -> Value {
    *request.pointer_mut(pointer).unwrap() = value.into();
    request
}

fn name_for(host: &str) -> String {
    format!("byoh-csr-{host}")
}

async fn send(
    holder: &TokenHolder<'_>,
    request: &Value,
    options: &[&str],
) -> Result<String, String> {
    let arguments = [&["create", "--validate=false", "-f", "-"], options].concat();
    holder.kubectl(&arguments, &request.to_string()).await
}

async fn wait_signed(w: &World, host: &str) -> Object {
    let is_signed = |request: &Object| !request.text("/status/certificate").is_empty();
    w.wait(SIGNING_REQUEST, &name_for(host), is_signed).await
}

/// Waits for the plugin's event, and checks that the request is still undecided.
async fn expect_pending(w: &World, host: &str, reason: &str, problem: &str) {
    let name = name_for(host);
    let event = w.wait_event(SIGNING_REQUEST, &name, reason).await;
    assert!(event.text("/message").contains(problem), "{event:?}");
    assert_eq!(w.get(SIGNING_REQUEST, &name).await["status"], json!({}));
}

async fn an_agent_enrols_and_renews_and_nobody_else_gets_its_name(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.bed.install(&Plugin::built("byoh")).await;
    let holder = w.new_holder("rack").await;
    let agent = NewAgent::on(&w.bed, "node1").await;
    let agent = agent.enrol(&holder.kubeconfig).await;
    let has_reported = |host: &Object| host.text("/status/hostinfo/osname") == "linux";
    w.wait(BYO_HOST, "node1", has_reported).await;
    let signed = wait_signed(&w, "node1").await;
    assert_eq!(signed.reason("Approved"), "HostEnrolled");

    // Kubernetes removes a request an hour after it was signed, which frees its name.
    let name = name_for("node1");
    w.delete(SIGNING_REQUEST, &name).await;
    agent
        .api()
        .create(SIGNING_REQUEST, &name, request_for("node1"))
        .await;
    let signed = wait_signed(&w, "node1").await;
    assert_eq!(signed.reason("Approved"), "HostRenewed");

    let other = name_for("node10");
    let request = agent
        .api()
        .try_create(SIGNING_REQUEST, &other, request_for("node10"));
    let refusal = request.await.unwrap_err().message;
    assert!(refusal.contains("only for its own host"), "{refusal}");

    w.delete(SIGNING_REQUEST, &name).await;
    send(&holder, &request_for("node1"), &[]).await.unwrap();
    expect_pending(&w, "node1", "HostExists", "delete the ByoHost").await;
    drop(agent);
    w.delete(BYO_HOST, "node1").await;
    wait_signed(&w, "node1").await;
}

async fn a_request_with_another_signer_or_name_is_refused_and_never_approved(flavour: Flavour) {
    let w = World::start(flavour).await;
    let holder = w.new_holder("rack").await;
    let audit = w.bed.audit();

    // The policy stops these two. Without it, the plugin does not approve them either.
    let other_signer = changed(
        request_for("signer"),
        "/spec/signerName",
        "example.com/other",
    );
    let other_name = changed(request_for("name"), "/metadata/name", "node-csr-name");
    let for_a_kubelet = changed(
        request_with("kubelet", &subject("system:node:a", "system:nodes")),
        "/spec/signerName",
        KUBELET_SIGNER,
    );
    for request in [&other_signer, &other_name, &for_a_kubelet] {
        let refusal = eventually("the policy to be in force", async || {
            match send(&holder, request, &["--dry-run=server"]).await {
                Ok(output) => Err(output),
                Err(refusal) => Ok(refusal),
            }
        })
        .await;
        assert!(refusal.contains("an agent"), "{refusal}");
    }
    let policy = "capwasm-byoh-enrolment-requests";
    w.delete(kinds::ADMISSION_POLICY_BINDING, policy).await;
    for request in [&other_signer, &other_name] {
        eventually("the policy to go", async || {
            send(&holder, request, &[]).await
        })
        .await;
    }
    expect_pending(&w, "signer", "NotApproved", "signer").await;
    w.host.run_pass(SIGNING_REQUEST, "node-csr-name").await;
    assert_eq!(audit.count("patch", SIGNING_REQUEST), 0);

    send(&holder, &request_for("node1"), &[]).await.unwrap();
    wait_signed(&w, "node1").await;
    w.host.run_pass(SIGNING_REQUEST, &name_for("node1")).await;
    assert_eq!(audit.count("patch", SIGNING_REQUEST), 1);
}

async fn manual_approval_leaves_every_request_to_a_person(flavour: Flavour) {
    let w = World::running(flavour, &plugin().set("manualApproval", "true")).await;
    let holder = w.new_holder("rack").await;
    for host in ["approved", "denied", "waiting"] {
        send(&holder, &request_for(host), &[]).await.unwrap();
    }
    let own = ["certificate", "approve", "byoh-csr-waiting"];
    let refusal = holder.kubectl(&own, "").await.unwrap_err();
    assert!(refusal.contains("Forbidden"), "{refusal}");
    w.bed
        .kubectl(&["certificate", "approve", "byoh-csr-approved"], "")
        .await;
    w.bed
        .kubectl(&["certificate", "deny", "byoh-csr-denied"], "")
        .await;
    let signed = wait_signed(&w, "approved").await;
    assert_eq!(signed.reason("Approved"), "KubectlApprove");
    let waiting = w.get(SIGNING_REQUEST, &name_for("waiting")).await;
    assert_eq!(waiting["status"], json!({}));

    // Turning it off approves what waits, and respects what was decided.
    let audit = w.bed.audit();
    w.bed.install(&plugin()).await;
    wait_signed(&w, "waiting").await;
    w.host.run_pass(SIGNING_REQUEST, &name_for("denied")).await;
    assert_eq!(audit.count("patch", SIGNING_REQUEST), 1);
}

async fn nothing_is_approved_for_a_signer_that_the_grants_leave_out(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    let plugins = w.within(PLUGIN_NAMESPACE);
    let set_manifest = async |text: &str| {
        let patch = json!({"data": {"plugin.yaml": text}});
        plugins
            .patch(kinds::CONFIG_MAP, "byoh-enrolment", patch)
            .await;
    };
    let packed = plugins.get(kinds::CONFIG_MAP, "byoh-enrolment").await;
    let packed = packed.text("/data/plugin.yaml");
    // The host's RBAC still covers the signer, so only the grant stands in the way.
    w.host.kill();
    set_manifest(&packed.replace(SIGNER, "example.com/other")).await;
    w.host.restart();

    let audit = w.bed.audit();
    let holder = w.new_holder("rack").await;
    send(&holder, &request_for("node1"), &[]).await.unwrap();
    expect_pending(&w, "node1", "NotGranted", SIGNER).await;
    assert_eq!(audit.count("patch", SIGNING_REQUEST), 0);

    set_manifest(packed).await;
    wait_signed(&w, "node1").await;
}
