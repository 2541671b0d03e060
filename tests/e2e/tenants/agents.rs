//! What a tenant gains from root on one of its hosts, or from a bootstrap token.

use base64::prelude::*;
use capwasm_testbed::{
    Api, ApiError, Flavour, Plugin, assert_mentions, eventually,
    kinds::{EVENT, NAMESPACE, SECRET, SIGNING_REQUEST},
    standin::byoh::*,
};
use serde_json::json;

use super::world::{Provider, World};

/// The names of the tenant's Secrets that this client can get.
async fn readable(w: &World, agent: &Api, tenant: &Api) -> Vec<String> {
    let mut readable = Vec::new();
    let mut secrets = w.admin.list(SECRET).await;
    secrets.retain(|secret| secret.namespace() == tenant.namespace());
    assert!(
        secrets
            .iter()
            .any(|secret| secret.name().ends_with("-kubeconfig"))
    );
    for name in secrets.iter().map(|secret| secret.name().to_owned()) {
        match agent
            .within(tenant.namespace())
            .try_get(SECRET, &name)
            .await
        {
            Ok(_) => readable.push(name),
            Err(refusal) => assert_eq!(refusal.code, 403, "{refusal}"),
        }
    }
    readable
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, ApiError>, words: &str) {
    assert_mentions(&result.unwrap_err().message, &[words]);
}

/// Waits until the agent of this host cannot register it in the tenant's namespace.
async fn wait_name_unavailable(w: &World, host: &str, tenant: &Api) {
    let agent = w
        .fleet
        .bed
        .api_as(&user_of(host), HOSTS)
        .within(tenant.namespace());
    eventually("the name to be reserved", async || {
        match agent.try_create(BYO_HOST, host, json!({})).await {
            Err(refusal) if refusal.message.contains("name is not available") => Ok(()),
            Err(error) => Err(error.message),
            Ok(_) => {
                tenant.delete(BYO_HOST, host).await;
                Err("a host of the same name was registered".into())
            }
        }
    })
    .await;
}

#[tokio::test]
async fn an_agent_reads_its_own_secrets_while_attached_and_reaches_nothing_of_another_team() {
    let w = World::start_real(&[Provider::Byo]).await;
    let spec = json!({"bundleRepo": "registry.example/bundles", "bundleType": "k8s"});
    let installer = json!({
        "apiVersion": INSTALLER_TEMPLATE.api_version, "kind": INSTALLER_TEMPLATE.kind, "name": "scripts",
    });
    for (tenant, name) in [(&w.a, "a1"), (&w.b, "b1")] {
        let template = json!({"spec": {"template": {"spec": spec}}});
        tenant.create(INSTALLER_TEMPLATE, "scripts", template).await;
        w.add_cluster(tenant, Provider::Byo).await;
        w.add_host(tenant, name).await;
        let machine = json!({"spec": {"installerRef": installer}});
        w.add_machine_with(tenant, Provider::Byo, name, machine)
            .await;
    }
    w.wait_ready(&w.a, Provider::Byo, "a1").await;
    w.wait_ready(&w.b, Provider::Byo, "b1").await;

    let agent = w
        .fleet
        .bed
        .api_as(&user_of("a1"), HOSTS)
        .within(w.a.namespace());
    let host = w.a.get(BYO_HOST, "a1").await;
    let mut own = [
        "bootstrapSecret",
        "installationSecret",
        "uninstallationSecret",
    ]
    .map(|field| host.text(&format!("/spec/{field}/name")));
    own.sort_unstable();
    // The host's own pass adds the last of them.
    eventually("the agent to get its Secrets", async || {
        let found = readable(&w, &agent, &w.a).await;
        (found == own).then_some(()).ok_or(format!("{found:?}"))
    })
    .await;
    assert_eq!(readable(&w, &agent, &w.b).await, [""; 0]);

    let abroad = agent.within(w.b.namespace());
    assert_refused(abroad.try_list(BYO_HOST).await, "cannot list");
    wait_name_unavailable(&w, "a1", &w.b).await;
    let event = |api: &Api, host: &str| json!({"involvedObject": {"kind": "ByoHost", "namespace": api.namespace(), "name": host}});
    agent.create(EVENT, "own", event(&agent, "a1")).await;
    agent.patch(EVENT, "own", json!({"count": 2})).await;
    for (api, host) in [(&agent, "b1"), (&abroad, "b1"), (&abroad, "a1")] {
        assert_refused(
            api.try_create(EVENT, "other", event(api, host)).await,
            "only on its own ByoHost",
        );
    }

    // A ByoHost that a tenant makes by hand takes the name from nobody.
    w.a.create(
        BYO_HOST,
        "b2",
        json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}),
    )
    .await;
    let network = json!({"status": {"network": [{"macAddr": "02:00:00:00:00:01"}]}});
    assert_refused(
        w.a.try_patch(BYO_HOST, "b2/status", network).await,
        "status.network",
    );
    w.add_host(&w.b, "b2").await;

    // The machine lingers, so that its Secrets are still there after the release.
    let machine = w.a.get(BYO_MACHINE, "a1").await;
    w.a.try_set_finalizer(&machine, "example.com/slow", true)
        .await
        .unwrap();
    w.a.delete(Flavour::DEFAULT.shape.machine(), "a1").await;
    w.a.wait(BYO_HOST, "a1", |host| {
        host.reason(INSTALLED) == "K8sNodeAbsent"
    })
    .await;
    eventually("the agent to lose its Secrets", async || {
        let left = readable(&w, &agent, &w.a).await;
        left.is_empty().then_some(()).ok_or(format!("{left:?}"))
    })
    .await;
    w.a.get(SECRET, host.text("/spec/installationSecret/name"))
        .await;
}

async fn order_kubeconfig(w: &World, tenant: &Api) -> String {
    const DATA: &str = "/status/bootstrapKubeconfigData";
    let authority = BASE64_STANDARD.encode(w.fleet.bed.authority());
    let spec = json!({"apiserver": w.fleet.bed.url(), "certificate-authority-data": authority});
    tenant
        .create(BOOTSTRAP_KUBECONFIG, "rack", json!({"spec": spec}))
        .await;
    let issued = tenant.wait(BOOTSTRAP_KUBECONFIG, "rack", |order| {
        !order.text(DATA).is_empty()
    });
    issued.await.text(DATA).to_owned()
}

#[tokio::test]
async fn a_token_enrols_hosts_only_for_its_namespace_and_those_that_agree() {
    let w = World::start_real(&[Provider::Byo]).await;
    w.install(&Plugin::built("byoh-enrolment")).await;
    let of_a = order_kubeconfig(&w, &w.a).await;
    let of_b = order_kubeconfig(&w, &w.b).await;
    let agent = async |name: &str, namespace: &str| {
        NewAgent::on(&w.fleet.bed, name).await.within(namespace)
    };
    let pool = w.admin.add_namespace("host-pool").await;
    let agreement =
        json!({"metadata": {"labels": {"hosts-of.byoh.capwasm.cluster.x-k8s.io/team-a": ""}}});
    w.admin.patch(NAMESPACE, pool.namespace(), agreement).await;

    let (own, _lent, stray) = tokio::join!(
        agent("own", w.a.namespace()).await.enrol(&of_a),
        agent("lent", pool.namespace()).await.enrol(&of_a),
        agent("stray", w.b.namespace()).await.try_enrol(&of_a),
    );
    let refusal = format!(
        "{:#}",
        stray.err().expect("it registered with another team")
    );
    assert_mentions(&refusal, &["name is not available"]);
    w.a.wait(BYO_HOST, "own", |host| {
        host["status"]["hostinfo"].is_object()
    })
    .await;
    assert_refused(own.api().try_list(SIGNING_REQUEST).await, "cannot list");

    // The first team still has the certificate, so the second must not get the same identity.
    w.admin.delete(SIGNING_REQUEST, "byoh-csr-stray").await;
    let same_name = agent("stray", w.b.namespace()).await;
    let events = w.admin.within("default");
    tokio::select! {
        _ = same_name.try_enrol(&of_b) => panic!("the request was decided"),
        _ = events.wait_event(SIGNING_REQUEST, "byoh-csr-stray", "NameReserved") => {}
    }

    // A certificate from elsewhere registers as before.
    w.add_host(&w.b, "issued").await;
    wait_name_unavailable(&w, "issued", &w.a).await;
}
