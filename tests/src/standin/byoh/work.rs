//! What an agent does about its ByoHost. It never runs a script.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use serde_json::{Value, json};

use super::{BOOTSTRAPPED, BYO_HOST, INSTALLED, MACHINE_NAME, State, Step, UNREGISTERING};
use crate::{
    ApiError, Object, kinds,
    standin::{
        capi::{CLUSTER_NAME, PAUSED},
        conditions::set_conditions,
        driver::Result,
        kubelets::ready,
    },
};

const PROVIDER_KEYS: &str = "byoh.infrastructure.cluster.x-k8s.io/";

impl State {
    pub(super) async fn pass(self: Arc<Self>) {
        if let Some(host) = self.view.get(self.api.namespace(), &self.name) {
            self.driver.finish(vec![self.advance(&host)]).await;
        }
    }

    /// Takes the next step. Its write comes back through the watch, for the one after.
    async fn advance(&self, host: &Object) -> Result {
        if !self.pace.allows(Step::Notice, host) {
            return Ok(());
        }
        if self.owes_detach.load(Ordering::Relaxed) {
            return self.detach(host).await;
        }
        if host.annotation(PAUSED).is_some() {
            return Ok(());
        }
        if host["status"]["hostinfo"] != self.hostinfo {
            return self.report(host).await;
        }
        if host.annotation(UNREGISTERING).is_some() {
            return self.clean_up(host).await;
        }
        let lacks = |pointer| host.pointer(pointer).is_none();
        if lacks("/status/machineRef") {
            self.mark(
                host,
                waiting(BOOTSTRAPPED, "WaitingForMachineRefToBeAssigned"),
            )
            .await
        } else if lacks("/spec/bootstrapSecret") {
            self.mark(
                host,
                waiting(BOOTSTRAPPED, "BootstrapDataSecretUnavailable"),
            )
            .await
        } else if host.holds(BOOTSTRAPPED) {
            Ok(())
        } else if !self.installs || host.holds(INSTALLED) {
            self.join(host).await
        } else if lacks("/spec/installationSecret") {
            self.mark(host, waiting(INSTALLED, "K8sInstallationSecretUnavailable"))
                .await
        } else {
            self.install(host).await
        }
    }

    async fn report(&self, host: &Object) -> Result {
        if self.pace.allows(Step::Report, host) {
            let network = json!([{
                "networkInterfaceName": "eth0", "macAddr": "02:00:00:00:00:01",
                "ipAddrs": ["192.0.2.10/24"], "connected": true, "isDefault": true,
            }]);
            let status = json!({"hostinfo": self.hostinfo, "network": network});
            self.api.try_amend(host, json!({"status": status})).await?;
        }
        Ok(())
    }

    async fn install(&self, host: &Object) -> Result {
        if !self.pace.allows(Step::Install, host) {
            return Ok(());
        }
        let Some([_, uninstall]) = self
            .read(host, "installationSecret", ["install", "uninstall"])
            .await?
        else {
            return Ok(());
        };
        let script = json!({"spec": {"uninstallationScript": uninstall}});
        let host = self.api.try_amend(host, script).await?;
        self.mark(&host, json!({"type": INSTALLED, "status": "True"}))
            .await
    }

    async fn join(&self, host: &Object) -> Result {
        if !self.pace.allows(Step::Join, host)
            || self
                .read(host, "bootstrapSecret", ["value"])
                .await?
                .is_none()
        {
            return Ok(());
        }
        if self.fails {
            let mut failure = waiting(BOOTSTRAPPED, "CloudInitExecutionFailed");
            failure["severity"] = "Error".into();
            return self.mark(host, failure).await;
        }
        match self
            .workload
            .try_create(kinds::NODE, &self.name, ready(json!({})))
            .await
        {
            Ok(_) | Err(ApiError { code: 409, .. }) => {}
            Err(error) => return Err(error),
        }
        self.mark(host, json!({"type": BOOTSTRAPPED, "status": "True"}))
            .await
    }

    async fn clean_up(&self, host: &Object) -> Result {
        if !self.pace.allows(Step::Reset, host) {
            return Ok(());
        }
        let absent = [INSTALLED, BOOTSTRAPPED].map(|name| waiting(name, "K8sNodeAbsent"));
        let host = set_conditions(&self.api, host, absent.into()).await?;
        if !self.pace.allows(Step::Unlabel, &host) {
            return Ok(());
        }
        let annotations = host["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        let annotations: Value = annotations
            .filter(|(key, _)| key.starts_with(PROVIDER_KEYS))
            .map(|(key, _)| (key, Value::Null))
            .collect();
        let patch = json!({
            "metadata": {"labels": {CLUSTER_NAME: null, MACHINE_NAME: null}, "annotations": annotations},
            "spec": {"bootstrapSecret": null, "installationSecret": null, "uninstallationScript": null},
        });
        self.api.try_amend(&host, patch).await?;
        self.owes_detach.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn detach(&self, host: &Object) -> Result {
        if !self.pace.allows(Step::Detach, host) {
            return Ok(());
        }
        // Unconditional, as the original's is, so it can erase the next claim's reference.
        let patch = json!({"status": {"machineRef": null}});
        self.api
            .try_patch(BYO_HOST, &format!("{}/status", self.name), patch)
            .await?;
        self.owes_detach.store(false, Ordering::Relaxed);
        for step in [
            Step::Install,
            Step::Join,
            Step::Reset,
            Step::Unlabel,
            Step::Detach,
        ] {
            self.pace.rearm(step, host);
        }
        self.driver.wake();
        Ok(())
    }

    async fn mark(&self, host: &Object, condition: Value) -> Result {
        set_conditions(&self.api, host, vec![condition])
            .await
            .map(drop)
    }

    /// These keys of the Secret that a field of the host's spec refers to.
    async fn read<const N: usize>(
        &self,
        host: &Object,
        field: &str,
        keys: [&str; N],
    ) -> Result<Option<[String; N]>> {
        let [namespace, name] =
            ["namespace", "name"].map(|part| host.text(&format!("/spec/{field}/{part}")));
        if namespace.is_empty() || name.is_empty() {
            self.driver.complain(format!(
                "the {field} of {} lacks a namespace or name",
                self.name
            ));
            return Ok(None);
        }
        let Some(secret) = self
            .api
            .within(namespace)
            .try_get(kinds::SECRET, name)
            .await?
        else {
            // An agent may not watch Secrets.
            self.driver.wake_after(Duration::from_millis(200));
            return Ok(None);
        };
        let values = keys.map(|key| secret.decoded(key));
        if values.iter().any(String::is_empty) {
            self.driver
                .complain(format!("the Secret {name} lacks one of {keys:?}"));
            return Ok(None);
        }
        Ok(Some(values))
    }
}

fn waiting(name: &str, reason: &str) -> Value {
    json!({"type": name, "status": "False", "reason": reason, "severity": "Info"})
}
