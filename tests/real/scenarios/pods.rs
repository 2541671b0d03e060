//! The host under the limits of its Pods.

use capwasm_real::Management;
use capwasm_testbed::{Object, PLUGIN_NAMESPACE, Plugin, assert_mentions, kinds};
use serde_json::{Value, json};

#[tokio::test]
async fn compiling_the_python_plugin_never_gets_a_pod_killed() {
    let management = Management::shared().await;
    let system = management.api.within(PLUGIN_NAMESPACE);
    let deployment = system.get(kinds::DEPLOYMENT, "capwasm").await;
    let shipped = deployment.text("/spec/template/spec/containers/0/resources/limits/memory");
    let python = Plugin::built("example-python");

    let before = restarts(&management).await;
    management.install(&python).await;
    assert_eq!(restarts(&management).await, before);

    // New Pods have empty caches, and are ready only once they have compiled or refused each plugin.
    limit_memory(&management, "512Mi").await;
    let refused = management.load_until(&python, |it| it.reason("Ready") == "CompilationFailed");
    assert_mentions(refused.await.message("Ready"), &["256Mi", "memory limit"]);
    assert_eq!(restarts(&management).await, [0, 0]);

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

/// Replaces the host's Pods with ones that have this limit, and sees that the kernel enforces it.
async fn limit_memory(management: &Management, limit: &str) {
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

async fn restarts(management: &Management) -> Vec<Value> {
    let pods = management.host_pods().await;
    let count = |pod: &Object| pod["status"]["containerStatuses"][0]["restartCount"].clone();
    pods.iter().map(count).collect()
}
