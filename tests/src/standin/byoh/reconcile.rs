//! What an agent does about its ByoHost, as the host reconciler of its [`Edition`] does it.
//!
//! A reconcile looks at the host once, works on the computer, and reports only at its end. What
//! happens to the host meanwhile waits for the next reconcile.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{BOOTSTRAPPED, BYO_HOST, Edition, INSTALLED, NEEDS_RESET, State, Step, UNREGISTERING};
use crate::{
    Api, ApiError, Object, kinds,
    standin::{capi::PAUSED, conditions::set_conditions, driver::Result, kubelets::ready},
};

const RETRY_DELAY: Duration = Duration::from_millis(200);
const HEARTBEAT_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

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
            return Ok(Vec::new());
        }
        // A pause only hides changes from an agent, and the newest also has a timer.
        if host.annotation(PAUSED).is_some() && self.edition != Edition::Platform9 {
            return Ok(Vec::new());
        }
        if host.annotation(UNREGISTERING).is_some() {
            return self.clean_up(host).await;
        }
        if self.edition == Edition::Platform9 && is_heartbeat_due(host) {
            return Ok(vec![self.heartbeat()]);
        }
        if let Some(owner) = &self.automatic_owner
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
            let mut host = host.clone();
            if self.edition == Edition::Platform9 {
                let labels = json!({
                    "byoh.infrastructure.cluster.x-k8s.io/architecture": status["hostinfo"]["architecture"],
                    "byoh.infrastructure.cluster.x-k8s.io/os-family": "debian",
                });
                let patch = json!({"metadata": {"labels": labels}});
                host = self.api.try_amend(&host, patch).await?;
            }
            self.api.try_amend(&host, json!({"status": status})).await?;
            self.has_reported.store(true, Ordering::Relaxed);
            self.driver.wake();
        }
        Ok(())
    }

    /// Returns the write of a heartbeat, and sets the timer for the next.
    fn heartbeat(&self) -> Task {
        self.driver.wake_after(HEARTBEAT_INTERVAL.unsigned_abs());
        Task::Patch(json!({"status": {
            "lastHeartbeatTime": format!("{:.0}", Timestamp::now()),
            "agentVersion": "v0.0.0-stand-in",
            "machineID": "0123456789abcdef0123456789abcdef",
        }}))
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
        let Some((install, keep_script)) = self.read_scripts(host).await? else {
            return Ok(Vec::new());
        };
        if !self.is_current(host).await? {
            return Ok(Vec::new());
        }

        let mut tasks = if !self.computer.install(&install).await {
            let failed = failure(INSTALLED, "K8sComponentsInstallationFailed", "Info");
            vec![Task::SetConditions(vec![failed])]
        } else if self.edition == Edition::Platform9 {
            let report = Task::SetConditions(vec![success(INSTALLED)]);
            vec![Task::Await(Step::Install), report]
        } else {
            let join = join(vec![success(INSTALLED)]);
            vec![Task::Await(Step::Install), Task::Await(Step::Join), join]
        };
        tasks.extend(keep_script);
        Ok(tasks)
    }

    /// Returns the install script, and the write with which VMware's agent keeps the other script.
    async fn read_scripts(&self, host: &Object) -> Result<Option<(String, Option<Task>)>> {
        const FIELD: &str = "installationSecret";
        if self.edition != Edition::Vmware {
            let scripts = self.read(host, FIELD, ["install"]).await?;
            return Ok(scripts.map(|(_, [install])| (install, None)));
        }
        let scripts = self.read(host, FIELD, ["install", "uninstall"]).await?;
        Ok(scripts.map(|(_, [install, uninstall])| {
            let patch = json!({"spec": {"uninstallationScript": uninstall}});
            (install, Some(Task::Patch(patch)))
        }))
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

    /// The original reads its host from the API server at the start of each reconcile. If this
    /// version is not the latest, the watch is about to bring that.
    pub(super) async fn is_current(&self, host: &Object) -> Result<bool> {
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
    pub(super) async fn read<const N: usize>(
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

fn is_heartbeat_due(host: &Object) -> bool {
    let last = host.text("/status/lastHeartbeatTime").parse().ok();
    last.is_none_or(|last| Timestamp::now().duration_since(last) >= HEARTBEAT_INTERVAL)
}

fn success(condition: &str) -> Value {
    json!({"type": condition, "status": "True"})
}

pub(super) fn failure(condition: &str, reason: &str, severity: &str) -> Value {
    json!({"type": condition, "status": "False", "reason": reason, "severity": severity})
}
