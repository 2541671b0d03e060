//! `capwasm explain`, `diff`, `replay` and `check`.

pub mod check;
mod diff;
mod explain;
pub mod replay;

use capwasm_testbed::{process::Ended, tools};

use crate::host::world::*;

const RECORD: &str = "capwasm.cluster.x-k8s.io/record";

/// Runs a command as the user of this kubeconfig.
pub async fn capwasm(kubeconfig: &str, arguments: &[&str]) -> Ended {
    let folder = process::scratch("user");
    let file = folder.path().join("kubeconfig");
    std::fs::write(&file, kubeconfig).unwrap();
    let mut command = tools::capwasm().unwrap();
    command.args(arguments).env("KUBECONFIG", file);
    process::run(command, "").await.unwrap()
}

/// Returns the kubeconfig of a ServiceAccount that has only this ClusterRole, in the test's namespace.
async fn kubeconfig_with(w: &World, role: &str) -> String {
    w.create(SERVICE_ACCOUNT, role, json!({})).await;
    let binding = json!({
        "roleRef": {"apiGroup": CLUSTER_ROLE.group(), "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": role, "namespace": w.namespace()}],
    });
    w.create(ROLE_BINDING, role, binding).await;
    let token = w.bed.token_of(w.namespace(), role).await.unwrap();
    let mut kubeconfig: Value = serde_saphyr::from_str(&w.bed.kubeconfig()).unwrap();
    kubeconfig["users"][0]["user"]["token"] = token.into();
    kubeconfig.to_string()
}

#[track_caller]
pub fn json_of(ended: &Ended, code: i32) -> Value {
    assert_eq!(ended.code, Some(code), "{ended:#?}");
    serde_json::from_str(&ended.stdout).unwrap()
}
