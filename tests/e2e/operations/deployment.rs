//! The API server accepts the manifests in `deploy/`.

use capwasm_testbed::tools;

use crate::host::world::*;

#[tokio::test]
async fn the_pod_passes_the_restricted_level_that_its_namespace_enforces() {
    let bed = lease_real().await;
    let deploy = tools::source("deploy");
    let all = bed
        .kubectl(&["kustomize", deploy.to_str().unwrap()], "")
        .await;
    let apply = [
        "apply",
        "--dry-run=server",
        "--warnings-as-errors",
        "-f",
        "-",
    ];
    bed.kubectl(&apply, &all).await;

    let objects: Vec<Value> = serde_saphyr::from_multiple(&all).unwrap();
    let deployment = objects
        .iter()
        .find(|object| object["kind"] == "Deployment")
        .unwrap();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "host", "namespace": PLUGIN_NAMESPACE}});
    let mut pod = merged(pod, deployment["spec"]["template"].clone());
    bed.kubectl(&apply, &pod.to_string()).await;
    pod["spec"]["securityContext"] = json!({});
    let refusal = bed.try_kubectl(&apply, &pod.to_string()).await.unwrap_err();
    assert_mentions(&refusal.to_string(), &["violates PodSecurity \"restricted"]);
}
