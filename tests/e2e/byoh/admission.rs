//! What an agent may do, and who may change or delete a host.

use capwasm_testbed::{ApiError, PLUGIN_NAMESPACE};

use super::world::*;

scenarios!(
    an_agent_may_write_its_own_host_and_no_other,
    a_host_cannot_be_deleted_while_its_machine_exists,
    the_operator_may_run_under_another_service_account,
);

/// An admission policy takes a moment to come into force.
async fn wait_policy(bed: &Bed) {
    let agent = bed.api_as(&user_of("probe"), HOSTS);
    eventually("the admission policy to be in force", async || match agent
        .try_create(BYO_HOST, "not-its-own", json!({}))
        .await
    {
        Err(refusal) if refusal.message.contains("ValidatingAdmissionPolicy") => Ok(()),
        Err(error) => Err(error.message),
        Ok(host) => {
            bed.api.delete(BYO_HOST, host.name()).await;
            Err("a stranger's host was created".into())
        }
    })
    .await;
}

/// A policy that refuses because it cannot be evaluated does not count.
#[track_caller]
fn assert_denied<T: std::fmt::Debug>(result: Result<T, ApiError>) {
    let refusal = result.unwrap_err();
    assert_mentions(&refusal.message, &["ValidatingAdmissionPolicy", "denied"]);
    assert!(!refusal.message.contains("resulted in error"), "{refusal}");
}

#[track_caller]
fn assert_lacks_rights<T: std::fmt::Debug>(result: Result<T, ApiError>) {
    assert_mentions(&result.unwrap_err().message, &["forbidden", "cannot"]);
}

async fn an_agent_may_write_its_own_host_and_no_other(flavour: Flavour) {
    let bed = Bed::lease(flavour, &[BYOH]).await;
    bed.install(&Plugin::built("byoh")).await;
    wait_policy(&bed).await;
    let [node1, node10] = ["node1", "node10"].map(|name| bed.api_as(&user_of(name), HOSTS));
    let label = json!({"metadata": {"labels": {"rack": "7"}}});
    let report = json!({"status": {"hostinfo": {"osname": "linux"}}});
    assert_denied(node1.try_create(BYO_HOST, "node10", json!({})).await);
    for (agent, name) in [(&node1, "node1"), (&node10, "node10")] {
        agent.create(BYO_HOST, name, json!({})).await;
    }

    let strangers = [
        "byoh:node1",
        "node1",
        "byoh:host:node1:x",
        "other:host:node1",
    ];
    let strangers = strangers.map(|user| (bed.api_as(user, HOSTS), "node1"));
    for (agent, name) in strangers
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
    node1.patch(BYO_HOST, "node1", label).await;
    node1.patch(BYO_HOST, "node1/status", report).await;

    let about = json!({"kind": "ByoHost", "namespace": "tenant", "name": "node1"});
    node1
        .create(
            EVENT,
            "started",
            json!({"involvedObject": about, "reason": "Started"}),
        )
        .await;
    node1.patch(EVENT, "started", json!({"count": 2})).await;
    let secret = bed
        .api
        .create(SECRET, "data", json!({"stringData": {"value": "x"}}))
        .await;
    assert_eq!(node1.get(SECRET, "data").await, secret);
    assert_lacks_rights(node1.try_list(SECRET).await);
    assert_lacks_rights(node1.try_delete(&secret).await);
    assert_lacks_rights(node1.try_list(BYO_MACHINE).await);
}

async fn a_host_cannot_be_deleted_while_its_machine_exists(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    wait_policy(&w.bed).await;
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

    // This machine goes behind the plugin's back.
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
    let mut w = World::start(flavour).await;
    wait_policy(&w.bed).await;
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
