//! The host under the limits of its Pods.

use capwasm_real::{Management, wait_for};
use capwasm_testbed::{Object, PLUGIN_NAMESPACE, Plugin, assert_mentions, kinds};
use serde_json::json;

const MEMORY_LIMIT: &str = "/spec/containers/0/resources/limits/memory";

#[tokio::test]
async fn compiling_the_python_plugin_never_gets_a_pod_killed_and_one_that_cannot_replaces_none() {
    let management = Management::shared().await;
    let system = management.api.within(PLUGIN_NAMESPACE);
    let deployment = system.get(kinds::DEPLOYMENT, "capwasm").await;
    let shipped = deployment.text("/spec/template/spec/containers/0/resources/limits/memory");
    let python = Plugin::built("example-python");

    let before = restarts(&management).await;
    management.install(&python).await;
    assert_eq!(restarts(&management).await, before);

    // A new Pod has an empty cache, and is ready only once it has compiled what the leader runs.
    set_limit(&management, "512Mi").await;
    let (name, log) = wait_for("a Pod that lacks the plugin", async || {
        let pods = management.host_pods().await;
        let is_new = |pod: &&Object| {
            pod.text(MEMORY_LIMIT) == "512Mi" && pod["status"]["phase"] == "Running"
        };
        let name = pods.iter().find(is_new).ok_or("none runs")?.name();
        let log = management
            .kubectl(&["logs", "-n", PLUGIN_NAMESPACE, name], "")
            .await;
        if log.contains("which the leader runs") {
            Ok((name.to_owned(), log))
        } else {
            Err(log)
        }
    })
    .await;
    assert_mentions(&log, &["256Mi", "memory limit"]);
    assert!(!system.get(kinds::POD, &name).await.holds("Ready"));
    let during = restarts(&management).await;
    assert_eq!(
        (during.len(), during.iter().sum::<u64>()),
        (3, before.iter().sum())
    );
    management.load(&python).await;

    // The manual asks for this much.
    limit_memory(&management, "1Gi").await;
    management.load(&python).await;
    assert_eq!(restarts(&management).await, [0, 0]);

    let manifests = python.pack().await.unwrap();
    management
        .kubectl(&["delete", "--filename=-"], &manifests)
        .await;
    limit_memory(&management, shipped).await;
}

async fn set_limit(management: &Management, limit: &str) {
    let container = json!({"name": "manager", "resources": {"limits": {"memory": limit}}});
    let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}}).to_string();
    let arguments = [
        "patch",
        "deployment/capwasm",
        "-n",
        PLUGIN_NAMESPACE,
        "--patch",
        &patch,
    ];
    management.kubectl(&arguments, "").await;
}

/// Replaces the host's Pods with ones that have this limit, and sees that the kernel enforces it.
async fn limit_memory(management: &Management, limit: &str) {
    set_limit(management, limit).await;
    management.wait_for_deployments().await;
    let in_the_pods = r#"for pid in $(pgrep --full '^capwasm run'); do
        cat /proc/$pid/root/sys/fs/cgroup/memory.max /proc/$pid/root/sys/fs/cgroup/memory/memory.limit_in_bytes || true
    done | numfmt --to=iec-i --format=%.0f"#;
    management
        .api
        .wait_list(kinds::POD, |pods| {
            pods.iter().all(|pod| !pod.is_terminating())
        })
        .await;
    let enforced = Management::guest().exec(in_the_pods).await;
    assert_eq!(Vec::from_iter(enforced.lines()), [limit; 2]);
}

async fn restarts(management: &Management) -> Vec<u64> {
    let pods = management.host_pods().await;
    let count = |pod: &Object| pod["status"]["containerStatuses"][0]["restartCount"].as_u64();
    pods.iter().filter_map(count).collect()
}
