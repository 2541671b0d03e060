//! What an agent does when its host is released, and what the host's owner does if that is not enough.

use serde_json::{Value, json};

use super::{
    BOOTSTRAPPED, Edition, INSTALLED, MACHINE_NAME, NEEDS_RESET, State, Step, UNREGISTERING,
    reconcile::{Task, failure},
};
use crate::{
    Api, Object,
    standin::{capi::CLUSTER_NAME, driver::Result},
};

const ENDPOINT: &str = "byoh.infrastructure.cluster.x-k8s.io/endpointip";
/// The annotations that a cleanup removes.
const CLAIM_ANNOTATIONS: [&str; 4] = [
    UNREGISTERING,
    "byoh.infrastructure.cluster.x-k8s.io/bundle-registry",
    ENDPOINT,
    "byoh.infrastructure.cluster.x-k8s.io/k8sversion",
];
/// The script that the manual asks a host's owner to run.
const UNINSTALL: &str = include_str!("../../../../plugins/byoh/scripts/uninstall.sh");

impl State {
    /// Cleans up the computer. The agent resets it only if the host shows a finished installation,
    /// which an agent that skips installation never reports. It frees the host in any case.
    pub(super) async fn clean_up(&self, host: &Object) -> Result<Vec<Task>> {
        if !self.pace.allows(Step::Reset, host) || !self.is_current(host).await? {
            return Ok(Vec::new());
        }
        self.pace.rearm(Step::Reset, host);
        let is_installed = host.holds(INSTALLED);
        if is_installed && !self.computer.reset().await {
            return Ok(Vec::new());
        }
        let absent = |condition| failure(condition, "K8sNodeAbsent", "Info");
        let mut conditions = Vec::from_iter(is_installed.then(|| absent(INSTALLED)));

        // The newest agent reports the reset by itself, and uninstalls whenever it has a Secret.
        let has_separate_steps = self.edition == Edition::Platform9;
        let uninstalls = if has_separate_steps {
            host.pointer("/spec/uninstallationSecret").is_some()
        } else {
            is_installed
        };
        if self.installs && uninstalls && !self.uninstall(host).await? {
            let report = has_separate_steps.then_some(Task::SetConditions(conditions));
            return Ok(Vec::from_iter(report));
        }
        conditions.push(absent(BOOTSTRAPPED));
        if !self.computer.leave(host.annotation(ENDPOINT)).await {
            return Ok(vec![Task::SetConditions(conditions)]);
        }

        let annotations = Value::from_iter(CLAIM_ANNOTATIONS.map(|key| (key, Value::Null)));
        let mut unlabel = json!({
            "metadata": {"labels": {CLUSTER_NAME: null, MACHINE_NAME: null}, "annotations": annotations},
            "spec": {"bootstrapSecret": null, "installationSecret": null},
        });
        if self.edition == Edition::Vmware {
            unlabel["spec"]["uninstallationScript"] = Value::Null;
        }
        let mut tasks = vec![
            Task::SetConditions(conditions),
            Task::Await(Step::Unlabel),
            Task::Patch(unlabel),
        ];
        if host.pointer("/status/machineRef").is_some() {
            let detach = json!({"status": {"machineRef": null}});
            tasks.extend([Task::Await(Step::Detach), Task::Patch(detach)]);
        }
        Ok(tasks)
    }

    /// Runs the uninstall script, and says whether that has worked.
    async fn uninstall(&self, host: &Object) -> Result<bool> {
        let field = if self.edition == Edition::Vmware {
            "uninstallationScript"
        } else {
            "uninstallationSecret"
        };
        let Some(value) = host["spec"].get(field) else {
            let violation = format!("{} has no {field}", self.name);
            self.driver.report_violation(violation);
            return Ok(false);
        };
        if let Some(script) = value.as_str() {
            return Ok(self.computer.uninstall(script).await);
        }
        match self.read(host, field, ["uninstall"]).await? {
            Some((_, [script])) => Ok(self.computer.uninstall(&script).await),
            None => Ok(false),
        }
    }

    /// Does what the manual asks of the owner of a host that needs a reset.
    pub(super) async fn put_back(&self, owner: &Api, host: &Object) -> Result {
        if !self.is_current(host).await? {
            return Ok(());
        }
        let mut annotations = json!({NEEDS_RESET: null});
        if host.holds(INSTALLED) || host.pointer("/spec/bootstrapSecret").is_some() {
            annotations = json!({UNREGISTERING: ""});
        } else {
            self.computer.reset().await;
            if self.installs {
                self.computer.uninstall(UNINSTALL).await;
            }
        }
        let patch = json!({"metadata": {"annotations": annotations}});
        owner.try_amend(host, patch).await.map(drop)
    }
}
