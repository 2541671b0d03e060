//! What an agent may do, and who may change or delete a host.

use capwasm_testbed::{ApiError, Origin, PLUGIN_NAMESPACE};

use super::world::*;

scenarios!(
    an_agent_may_write_its_own_host_and_no_other,
    a_host_cannot_be_deleted_while_its_machine_exists,
    the_operator_may_run_under_another_service_account,
);

/// Waits until the admission policies are in force, which takes a moment after they are applied.
pub async fn wait_for_policies(bed: &Bed) {
    let agent = bed.api_as(&user_of("probe"), HOSTS);
    let annotated = json!({"metadata": {"annotations": {"a": "b"}}});
    for (name, host) in [("not-its-own", json!({})), ("probe", annotated)] {
        eventually(
            "the admission policies to be in force",
            async || match agent.try_create(BYO_HOST, name, host.clone()).await {
                Err(refusal) if refusal.message.contains("ValidatingAdmissionPolicy") => Ok(()),
                Err(error) => Err(error.message),
                Ok(_) => {
                    bed.api.delete(BYO_HOST, name).await;
                    Err(format!("the host {name} was created"))
                }
            },
        )
        .await;
    }
    // The policy for deletions is applied last.
    let api = &bed.api;
    eventually("the policy for deletions to be in force", async || {
        let host = api.create(BYO_HOST, "in-use", json!({})).await;
        let machine = json!({"machineRef": {"name": "any"}});
        api.patch_status(BYO_HOST, "in-use", machine).await;
        let refusal = api.try_delete(&host).await.err();
        refusal.map(drop).ok_or("a host in use was deleted".into())
    })
    .await;
    api.patch_status(BYO_HOST, "in-use", json!({"machineRef": null}))
        .await;
    api.delete(BYO_HOST, "in-use").await;
}

/// Checks that a policy denied the request. A refusal because a policy cannot be evaluated does
/// not count.
#[track_caller]
pub fn assert_denied<T: std::fmt::Debug>(result: Result<T, ApiError>) {
    let refusal = result.unwrap_err();
    assert_mentions(&refusal.message, &["ValidatingAdmissionPolicy", "denied"]);
    assert!(!refusal.message.contains("resulted in error"), "{refusal}");
}

#[track_caller]
pub fn assert_lacks_rights<T: std::fmt::Debug>(result: Result<T, ApiError>) {
    assert_mentions(&result.unwrap_err().message, &["forbidden", "cannot"]);
}

async fn an_agent_may_write_its_own_host_and_no_other(flavour: Flavour) {
    let bed = Bed::lease(flavour.on_real_server(), &[BYOH]).await;
    bed.install(&Plugin::built("byoh")).await;
    wait_for_policies(&bed).await;
    let [node1, node10] = ["node1", "node10"].map(|name| bed.api_as(&user_of(name), HOSTS));
    let label = json!({"metadata": {"labels": {"rack": "7"}}});
    let report = json!({"status": {"hostinfo": {"osname": "linux"}}});
    assert_denied(node1.try_create(BYO_HOST, "node10", json!({})).await);
    for (agent, name) in [(&node1, "node1"), (&node10, "node10")] {
        agent.create(BYO_HOST, name, json!({})).await;
    }

    let similar_users = [
        "byoh:node1",
        "node1",
        "byoh:host:node1:x",
        "other:host:node1",
    ];
    let similar_users = similar_users.map(|user| (bed.api_as(user, HOSTS), "node1"));
    for (agent, name) in similar_users
        .into_iter()
        .chain([(node1.clone(), "node10"), (node10, "node1")])
    {
        assert_denied(agent.try_patch(BYO_HOST, name, label.clone()).await);
        assert_denied(
            agent
                .try_patch(BYO_HOST, &format!("{name}/status"), report.clone())
                .await,
        );
        assert!(
            agent
                .try_delete(&bed.api.get(BYO_HOST, name).await)
                .await
                .is_err()
        );
    }
    node1.patch(BYO_HOST, "node1/status", report).await;

    assert_lacks_rights(node1.try_get(SECRET, "data").await);
    assert_lacks_rights(node1.try_list(BYO_HOST).await);
    assert_lacks_rights(node1.try_list(BYO_MACHINE).await);
    assert_writes_only_what_the_real_agent_does(&bed).await;
}

async fn assert_writes_only_what_the_real_agent_does(bed: &Bed) {
    const SHARED: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
    let agent = bed.api_as(&user_of("box"), HOSTS);
    let labels = |labels: Value| json!({"metadata": {"labels": labels}});
    let annotations = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    let secret = |field: &str, name: &str| json!({"spec": {field: {"name": name}}});
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "x", "uid": "x"});
    let mut always_denied = vec![
        labels(json!({MACHINE_NAME: "other.web"})),
        labels(json!({CLUSTER_NAME: "other"})),
        annotations(json!({SHARED: "*"})),
        annotations(json!({MACHINE_MARK: "other/web/0"})),
        secret("bootstrapSecret", "main-kubeconfig"),
        secret("installationSecret", "main-kubeconfig"),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
    ];
    // The original's CRD lacks this field.
    if bed.flavour.origin == Origin::Ours {
        always_denied.push(secret("uninstallationSecret", "byoh-uninstall-other"));
    }
    for host in &always_denied {
        assert_denied(agent.try_create(BYO_HOST, "box", host.clone()).await);
    }
    agent
        .create(BYO_HOST, "box", labels(json!({"rack": "7"})))
        .await;

    for claim in [
        labels(json!({MACHINE_NAME: "tenant.web", CLUSTER_NAME: MAIN})),
        annotations(json!({NEEDS_RESET: "", SHARED: "friends", ENDPOINT_IP: ENDPOINT})),
        secret("bootstrapSecret", "web"),
    ] {
        bed.api.patch(BYO_HOST, "box", claim).await;
    }
    let holder = |name: &str| json!({"status": {"machineRef": {"name": name}}});
    bed.api.patch(BYO_HOST, "box/status", holder("web")).await;
    assert_denied(
        agent
            .try_patch(BYO_HOST, "box/status", holder("other"))
            .await,
    );
    let only_when_released = [
        labels(json!({MACHINE_NAME: null, CLUSTER_NAME: null})),
        json!({"spec": {"bootstrapSecret": null}}),
        annotations(json!({ENDPOINT_IP: null, UNREGISTERING: null})),
    ];
    for patch in &only_when_released {
        assert_denied(agent.try_patch(BYO_HOST, "box", patch.clone()).await);
    }
    bed.api
        .annotate(BYO_HOST, "box", UNREGISTERING, Some(""))
        .await;
    for patch in always_denied.into_iter().chain([
        labels(json!({"rack": "8"})),
        labels(json!({"rack": null})),
        annotations(json!({NEEDS_RESET: null})),
        annotations(json!({SHARED: null})),
    ]) {
        assert_denied(agent.try_patch(BYO_HOST, "box", patch).await);
    }
    for patch in only_when_released {
        agent.patch(BYO_HOST, "box", patch).await;
    }
    agent
        .patch_status(BYO_HOST, "box", json!({"machineRef": null}))
        .await;
}

#[tokio::test]
async fn an_upgrade_revokes_access_to_all_secrets_and_an_installation_continues() {
    const OLD_SECRETS_ROLE: &str = "capwasm-byoh-agent-secrets";
    let mut w = World::start(Flavour::DEFAULT.on_real_server()).await;
    let agent = w.agent("box").await.start().await;
    w.wait_free("box").await;
    let offline = agent.go_offline().await;
    w.add_machine("web", with_installer(on_any_host())).await;
    w.wait(BYO_HOST, "box", |host| {
        host["spec"]["installationSecret"].is_object()
    })
    .await;

    // The cluster is put back to how release 0.1.0 left it.
    w.host.kill();
    for kind in [ROLE_BINDING, ROLE] {
        for name in w.names(kind).await {
            w.delete(kind, &name).await;
        }
    }
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]);
    w.patch(CLUSTER_ROLE, OLD_SECRETS_ROLE, json!({"rules": rules}))
        .await;
    let subjects = json!([{"kind": "Group", "name": HOSTS}]);
    w.patch(
        CLUSTER_ROLE_BINDING,
        OLD_SECRETS_ROLE,
        json!({"subjects": subjects}),
    )
    .await;
    let wait_kubeconfig_readable = async |expected: bool| {
        eventually("the agent's right to change", async || {
            let answer = agent.api().try_get(SECRET, "main-kubeconfig").await;
            (answer.is_ok() == expected)
                .then_some(())
                .ok_or(format!("readable: {}", !expected))
        })
        .await;
    };
    wait_kubeconfig_readable(true).await;

    w.bed.install(&Plugin::built("byoh")).await;
    wait_kubeconfig_readable(false).await;
    drop(offline);
    w.host.restart();
    w.wait_running("web").await;
}

async fn a_host_cannot_be_deleted_while_its_machine_exists(flavour: Flavour) {
    let mut w = World::start(flavour.on_real_server()).await;
    wait_for_policies(&w.bed).await;
    // The agents die at once, so neither will clear its host's reference.
    for name in ["released", "abandoned"] {
        let agent = w.add_running(name, name).await;
        let _offline = agent.go_offline().await;
        drop(agent);
        assert_denied(w.try_delete(&w.get(BYO_HOST, name).await).await);
    }

    w.delete(w.machines(), "released").await;
    w.wait_gone(BYO_MACHINE, "released").await;
    w.delete(BYO_HOST, "released").await;

    // This machine is removed while the plugin is not running.
    w.host.kill();
    w.destroy(BYO_MACHINE, "abandoned").await;
    w.host.restart();
    let host = w.get(BYO_HOST, "abandoned").await;
    assert!(
        machine_of(&host) == "abandoned" && !is_released(&host),
        "{host:?}"
    );
    eventually("the host's deletion to be allowed", async || {
        w.try_delete(&host).await.map_err(|refusal| refusal.message)
    })
    .await;
    assert_eq!(w.list(BYO_HOST).await, []);
}

async fn the_operator_may_run_under_another_service_account(flavour: Flavour) {
    let mut w = World::start(flavour.on_real_server()).await;
    wait_for_policies(&w.bed).await;
    w.host.kill();
    let system = w.within(PLUGIN_NAMESPACE);
    system.create(SERVICE_ACCOUNT, "renamed", json!({})).await;
    for kind in [CLUSTER_ROLE_BINDING, ROLE_BINDING] {
        let subject =
            json!({"kind": "ServiceAccount", "namespace": PLUGIN_NAMESPACE, "name": "renamed"});
        let role = &system.get(kind, "capwasm").await["roleRef"];
        system
            .create(
                kind,
                "renamed",
                json!({"roleRef": role, "subjects": [subject]}),
            )
            .await;
    }
    let audit = w.bed.audit();
    w.host = w.bed.host().account("renamed").start().await;

    let _agent = w.add_running("web", "box").await;
    let writes = audit.matching("patch", BYO_HOST);
    assert!(
        writes.iter().any(|write| write.user.ends_with(":renamed")),
        "{writes:#?}"
    );
}
