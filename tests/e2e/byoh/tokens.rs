//! Agents that share a bearer token, as Platform9's do, and so have no host's name.

use super::admission::{assert_denied, assert_lacks_rights, wait_for_policies};
use super::world::*;

/// Binds a ClusterRole to the ServiceAccount `agents`.
async fn bind(api: &Api, kind: Kind, role: &str) {
    let binding = json!({
        "roleRef": {"apiGroup": CLUSTER_ROLE.group(), "kind": CLUSTER_ROLE.kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": api.namespace(), "name": "agents"}],
    });
    api.create(kind, &format!("agents-{role}"), binding).await;
}

#[tokio::test]
async fn an_agent_with_a_token_serves_one_namespace_once_an_administrator_has_admitted_it() {
    let w = World::start(Flavour::DEFAULT.on_real_server()).await;
    wait_for_policies(&w.bed).await;
    w.create(SERVICE_ACCOUNT, "agents", json!({})).await;
    let request = ["create", "token", "agents", "--namespace", w.namespace()];
    let token = w.bed.kubectl(&request, "").await;
    let client = w.bed.api_with_token(token.trim());

    // A tenant could make these two bindings itself, and they are not enough.
    for role in [
        "capwasm-byoh-token-agent",
        "capwasm-byoh-token-agent-namespace",
    ] {
        bind(&w, ROLE_BINDING, role).await;
    }
    eventually("the bindings to be in force", async || {
        client
            .try_get(SECRET, "any")
            .await
            .map_err(|refusal| refusal.message)
    })
    .await;
    assert_denied(client.try_create(BYO_HOST, "box", json!({})).await);

    bind(&w, CLUSTER_ROLE_BINDING, "capwasm-byoh-token-agent").await;
    let agent = eventually("the agent to be admitted", async || {
        let agent = w.agent("box").await.edition(Edition::Platform9);
        let started = agent.try_start_with_token(token.trim()).await;
        started.map_err(|refusal| refusal.to_string())
    })
    .await;
    w.add_machine("web", with_installer(on_any_host())).await;
    w.wait_running("web").await;

    let sharing = json!({"capwasm.cluster.x-k8s.io/allowed-namespaces": "*"});
    let shared = json!({"metadata": {"annotations": sharing}});
    assert_denied(client.try_patch(BYO_HOST, "box", shared).await);
    let other_team = client.within(w.add_namespace("pool").await.namespace());
    assert_lacks_rights(other_team.try_create(BYO_HOST, "stray", json!({})).await);
    assert_lacks_rights(other_team.try_get(SECRET, "any").await);

    w.delete(w.machines(), "web").await;
    w.wait_free("box").await;
    assert!(agent.computer().is_clean(), "{:?}", agent.computer());
}
