//! The agents of Platform9's fork, with real admission, RBAC and pruning.

use super::admission::wait_for_policies;
use super::world::*;

const CONNECTED: &str = "AgentConnected";

async fn start() -> World {
    let w = World::start(Flavour::DEFAULT.on_real_server()).await;
    wait_for_policies(&w.bed).await;
    w
}

#[tokio::test]
async fn its_agents_uninstall_after_their_machines_and_secrets_have_gone() {
    let w = start().await;
    let pool = w.add_namespace("pool").await;
    let mut agents = Vec::new();
    for (name, edition, hosts) in [
        ("new", Edition::Platform9, &*w),
        ("old", Edition::Platform9Of2025, &*w),
        ("lent", Edition::Platform9, &pool),
    ] {
        let agent = w.agent(name).await.edition(edition);
        let agent = agent.within(hosts.namespace()).start().await;
        let sharing = "capwasm.cluster.x-k8s.io/allowed-namespaces";
        hosts
            .annotate(BYO_HOST, name, sharing, Some(w.namespace()))
            .await;
        let mut spec = with_installer(on_host(name));
        spec["selector"]["matchLabels"]["byoh.capwasm.cluster.x-k8s.io/namespace"] =
            hosts.namespace().into();
        w.add_machine(name, spec).await;
        agents.push((agent, hosts));
    }

    for (agent, hosts) in &agents {
        let name = agent.name();
        w.wait_running(name).await;
        let offline = agent.go_offline().await;
        w.delete(w.machines(), name).await;
        w.wait_gone(BYO_MACHINE, name).await;
        w.destroy(SECRET, name).await;
        let released = hosts.get(BYO_HOST, name).await;
        let secret = released.text("/spec/uninstallationSecret/name");
        assert!(!secret.is_empty(), "{released:?}");

        drop(offline);
        let is_free = |host: &Object| is_unclaimed(host) && host.annotation(NEEDS_RESET).is_none();
        assert_eq!(hosts.wait(BYO_HOST, name, is_free).await["spec"], json!({}));
        assert!(
            agent.computer().is_clean(),
            "{name}: {:?}",
            agent.computer()
        );
        hosts.wait_gone(SECRET, secret).await;
    }
}

#[tokio::test]
async fn a_machine_gets_a_host_only_while_its_heartbeat_goes_on() {
    let w = start().await;
    let agent = w.agent("box").await.edition(Edition::Platform9);
    let agent = agent.skip_installation().start().await;
    w.wait_free("box").await;
    let host = w.wait(BYO_HOST, "box", |host| host.holds(CONNECTED)).await;
    assert_eq!(
        host.label("byoh.infrastructure.cluster.x-k8s.io/os-family"),
        Some("debian")
    );
    for field in ["lastHeartbeatTime", "agentVersion", "machineID"] {
        assert!(host["status"][field].is_string(), "{field}");
    }

    let offline = agent.go_offline().await;
    let long_ago = json!({"lastHeartbeatTime": "2020-01-01T00:00:00Z"});
    w.patch_status(BYO_HOST, "box", long_ago).await;
    w.wait_event(BYO_HOST, "box", "AgentDisconnected").await;
    w.add_machine("web", on_any_host()).await;
    w.wait_problem("web", &["box", "heartbeat has stopped"])
        .await;
    assert_eq!(w.claimed().await, [""; 0]);

    drop(offline);
    w.wait_running("web").await;
}
