//! What an agent does about its ByoHost, as the host reconciler of v0.5.0 does it.
//!
//! A reconcile looks at the host once, works on the computer, and reports only at its end. What
//! happens to the host meanwhile waits for the next reconcile.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    BOOTSTRAPPED, BYO_HOST, INSTALLED, MACHINE_NAME, NEEDS_RESET, State, Step, UNREGISTERING,
};
use crate::{
    Api, ApiError, Object, kinds,
    standin::{
        capi::{CLUSTER_NAME, PAUSED},
        conditions::set_conditions,
        driver::Result,
        kubelets::ready,
    },
};

const ENDPOINT: &str = "byoh.infrastructure.cluster.x-k8s.io/endpointip";
/// The annotations that a cleanup removes.
const CLAIM_ANNOTATIONS: [&str; 4] = [
    UNREGISTERING,
    "byoh.infrastructure.cluster.x-k8s.io/bundle-registry",
    ENDPOINT,
    "byoh.infrastructure.cluster.x-k8s.io/k8sversion",
];
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// The script that the manual asks a host's owner to run.
const UNINSTALL: &str = include_str!("../../../../plugins/byoh/scripts/uninstall.sh");

/// A remaining part of a reconcile.
#[derive(Clone)]
pub(super) enum Task {
    /// Waits until the test allows the step.
    Await(Step),
    /// Runs bootstrap data, and then reports the conditions with its outcome.
    Join {
        secret: String,
        data: String,
        conditions: Vec<Value>,
    },
    RegisterNode(Api),
    SetConditions(Vec<Value>),
    /// Sends a patch without a precondition, as the real agent does, so it can erase what the next
    /// claim wrote.
    Patch(Value),
}

impl State {
    pub(super) async fn pass(self: Arc<Self>) {
        if let Some(host) = self.reflector.get(self.api.namespace(), &self.name) {
            self.driver.finish(vec![self.advance(&host)]).await;
        }
    }

    async fn advance(&self, host: &Object) -> Result {
        if !self.pace.allows(Step::Notice, host) {
            return Ok(());
        }
        let is_resumed = !self.tasks.lock().is_empty();
        if !is_resumed {
            let tasks = self.begin_reconcile(host).await?;
            self.tasks.lock().extend(tasks);
        }
        loop {
            let Some(task) = self.tasks.lock().front().cloned() else {
                // The host may have changed while the reconcile was held.
                if is_resumed {
                    self.driver.wake();
                }
                return Ok(());
            };
            let Some(following) = self.perform(task, host).await? else {
                return Ok(());
            };
            let mut tasks = self.tasks.lock();
            tasks.pop_front();
            for task in following.into_iter().rev() {
                tasks.push_front(task);
            }
        }
    }

    async fn begin_reconcile(&self, host: &Object) -> Result<Vec<Task>> {
        if !self.has_reported.load(Ordering::Relaxed) {
            self.report(host).await?;
        } else if host.annotation(PAUSED).is_some() {
            // It ignores a paused host.
        } else if host.annotation(UNREGISTERING).is_some() {
            return self.clean_up(host).await;
        } else if let Some(owner) = &self.automatic_owner
            && host
                .annotation(NEEDS_RESET)
                .is_some_and(|it| !it.is_empty())
        {
            self.put_back(owner, host).await?;
        } else if host.pointer("/status/machineRef").is_none() {
            self.wait(host, BOOTSTRAPPED, "WaitingForMachineRefToBeAssigned")
                .await?;
        } else if host.pointer("/spec/bootstrapSecret").is_none() {
            self.wait(host, BOOTSTRAPPED, "BootstrapDataSecretUnavailable")
                .await?;
        } else if !host.holds(BOOTSTRAPPED) {
            return self.bootstrap(host).await;
        }
        Ok(Vec::new())
    }

    /// Performs a task, and returns the tasks that follow from it, or `None` while it is held.
    async fn perform(&self, task: Task, host: &Object) -> Result<Option<Vec<Task>>> {
        match task {
            Task::Await(step) if !self.pace.allows(step, host) => return Ok(None),
            Task::Await(step) => self.pace.rearm(step, host),
            Task::Join {
                secret,
                data,
                conditions,
            } => return Ok(Some(self.join(&secret, &data, conditions).await)),
            Task::RegisterNode(workload) => {
                let node = ready(json!({}));
                match workload.try_create(kinds::NODE, &self.name, node).await {
                    Ok(_) | Err(ApiError { code: 409, .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            Task::SetConditions(conditions) => {
                if let Some(latest) = self.api.try_get(BYO_HOST, &self.name).await? {
                    set_conditions(&self.api, &latest, conditions).await?;
                }
            }
            Task::Patch(patch) => {
                let mut path = self.name.clone();
                if patch.get("status").is_some() {
                    path += "/status";
                }
                match self.api.try_patch(BYO_HOST, &path, patch).await {
                    Ok(_) | Err(ApiError { code: 404, .. }) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(Some(Vec::new()))
    }

    /// Reports the host's system. The agent does this once after it has started, and does not
    /// repeat it if the report is lost.
    async fn report(&self, host: &Object) -> Result {
        if self.pace.allows(Step::Report, host) {
            let status = self.computer.describe().await;
            self.api.try_amend(host, json!({"status": status})).await?;
            self.has_reported.store(true, Ordering::Relaxed);
            self.driver.wake();
        }
        Ok(())
    }

    async fn bootstrap(&self, host: &Object) -> Result<Vec<Task>> {
        let Some((secret, [data])) = self.read(host, "bootstrapSecret", ["value"]).await? else {
            return Ok(Vec::new());
        };
        let join = |conditions| Task::Join {
            secret,
            data,
            conditions,
        };
        if !self.installs || host.holds(INSTALLED) {
            if !self.is_current(host).await? {
                return Ok(Vec::new());
            }
            return Ok(vec![Task::Await(Step::Join), join(Vec::new())]);
        }
        if host.pointer("/spec/installationSecret").is_none() {
            self.wait(host, INSTALLED, "K8sInstallationSecretUnavailable")
                .await?;
            return Ok(Vec::new());
        }
        let scripts = self.read(host, "installationSecret", ["install", "uninstall"]);
        let Some((_, [install, uninstall])) = scripts.await? else {
            return Ok(Vec::new());
        };
        if !self.is_current(host).await? {
            return Ok(Vec::new());
        }

        let keep_script = Task::Patch(json!({"spec": {"uninstallationScript": uninstall}}));
        if !self.computer.install(&install).await {
            let failed = failure(INSTALLED, "K8sComponentsInstallationFailed", "Info");
            return Ok(vec![Task::SetConditions(vec![failed]), keep_script]);
        }
        Ok(vec![
            Task::Await(Step::Install),
            Task::Await(Step::Join),
            join(vec![success(INSTALLED)]),
            keep_script,
        ])
    }

    async fn join(&self, secret: &str, data: &str, mut conditions: Vec<Value>) -> Vec<Task> {
        if self.computer.bootstrap(secret, data).await {
            conditions.push(success(BOOTSTRAPPED));
            let mut tasks = Vec::from_iter(self.workload.clone().map(Task::RegisterNode));
            tasks.extend([
                Task::Await(Step::ReportJoin),
                Task::SetConditions(conditions),
            ]);
            return tasks;
        }
        if self.computer.reset().await && self.retries_join {
            self.driver.wake_after(RETRY_DELAY);
        }
        conditions.push(failure(BOOTSTRAPPED, "CloudInitExecutionFailed", "Error"));
        vec![Task::SetConditions(conditions)]
    }

    /// Cleans up the computer. The agent resets and uninstalls only if the host shows a finished
    /// installation, which an agent that skips installation never reports. It frees the host in any
    /// case.
    async fn clean_up(&self, host: &Object) -> Result<Vec<Task>> {
        if !self.pace.allows(Step::Reset, host) || !self.is_current(host).await? {
            return Ok(Vec::new());
        }
        self.pace.rearm(Step::Reset, host);
        let mut conditions = vec![failure(BOOTSTRAPPED, "K8sNodeAbsent", "Info")];
        if host.holds(INSTALLED) {
            if !self.computer.reset().await {
                return Ok(Vec::new());
            }
            if self.installs {
                if host.pointer("/spec/uninstallationScript").is_none() {
                    let violation = format!("{} has no uninstallationScript", self.name);
                    self.driver.report_violation(violation);
                    return Ok(Vec::new());
                }
                let script = host.text("/spec/uninstallationScript");
                if !self.computer.uninstall(script).await {
                    return Ok(Vec::new());
                }
            }
            conditions.push(failure(INSTALLED, "K8sNodeAbsent", "Info"));
        }
        if !self.computer.leave(host.annotation(ENDPOINT)).await {
            return Ok(vec![Task::SetConditions(conditions)]);
        }

        let annotations = Value::from_iter(CLAIM_ANNOTATIONS.map(|key| (key, Value::Null)));
        let unlabel = json!({
            "metadata": {"labels": {CLUSTER_NAME: null, MACHINE_NAME: null}, "annotations": annotations},
            "spec": {"bootstrapSecret": null, "installationSecret": null, "uninstallationScript": null},
        });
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

    /// The original reads its host from the API server at the start of each reconcile. If this
    /// version is not the latest, the watch is about to bring that.
    async fn is_current(&self, host: &Object) -> Result<bool> {
        let latest = self.api.try_get(BYO_HOST, &self.name).await?;
        Ok(latest.is_some_and(|latest| latest.resource_version() == host.resource_version()))
    }

    async fn wait(&self, host: &Object, condition: &str, reason: &str) -> Result {
        let waiting = failure(condition, reason, "Info");
        set_conditions(&self.api, host, vec![waiting])
            .await
            .map(drop)
    }

    /// Returns the `namespace/name` of the Secret that a field of the host's spec refers to, and
    /// these of its keys.
    async fn read<const N: usize>(
        &self,
        host: &Object,
        field: &str,
        keys: [&str; N],
    ) -> Result<Option<(String, [String; N])>> {
        let [namespace, name] =
            ["namespace", "name"].map(|part| host.text(&format!("/spec/{field}/{part}")));
        if namespace.is_empty() || name.is_empty() {
            self.driver.report_violation(format!(
                "the {field} of {} lacks a namespace or name",
                self.name
            ));
            return Ok(None);
        }
        let secret = match self
            .api
            .within(namespace)
            .try_get(kinds::SECRET, name)
            .await
        {
            Ok(Some(secret)) => secret,
            // The original tries again after any error, since it may not watch Secrets.
            Ok(None) | Err(ApiError { code: 403, .. }) => {
                self.driver.wake_after(RETRY_DELAY);
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let values = keys.map(|key| secret.decoded(key));
        if values.iter().any(String::is_empty) {
            self.driver
                .report_violation(format!("the Secret {name} lacks one of {keys:?}"));
            return Ok(None);
        }
        Ok(Some((format!("{namespace}/{name}"), values)))
    }
}

fn success(condition: &str) -> Value {
    json!({"type": condition, "status": "True"})
}

fn failure(condition: &str, reason: &str, severity: &str) -> Value {
    json!({"type": condition, "status": "False", "reason": reason, "severity": severity})
}
