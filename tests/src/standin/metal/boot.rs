//! Boots a bound Server, installs Talos on it and registers its Node.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::{BINDING, BootOutcome, METAL_MACHINE, SERVER_CLASS, SERVER_UUID, State, Step};
use crate::{
    ApiError, Kind, Object, kinds,
    standin::{conditions::set_conditions, driver::Result, kubelets::ready},
};

const INSTALLED: &str = "TalosInstalled";
const IN_PROGRESS: &str = "TalosInstallationInProgress";

impl State {
    /// Takes the next step, according to the binding's conditions.
    pub(super) async fn boot(&self, binding: &Object) -> Result {
        // The metal manager leaves the power of an unaccepted Server alone.
        let server = self.servers.get("", binding.name());
        if !server.is_some_and(|server| server.is("/spec/accepted")) {
            return Ok(());
        }
        let outcome = self
            .boot_outcome_by_server
            .lock()
            .get(binding.name())
            .copied()
            .unwrap_or(BootOutcome::Nodes(1));
        if binding.condition(INSTALLED).is_null() {
            if self.pace.allows(Step::Boot, binding) {
                self.begin_installation(binding).await?;
            }
        } else if binding.reason(INSTALLED) == IN_PROGRESS {
            if self.pace.allows(Step::Install, binding) {
                let conditions = match outcome {
                    BootOutcome::Nodes(_) => {
                        ["TalosConfigLoaded", "TalosConfigValidated", INSTALLED]
                            .map(|name| json!({"type": name, "status": "True"}))
                            .into()
                    }
                    BootOutcome::Fails { condition, reason } => {
                        vec![false_condition(condition, reason, "Error")]
                    }
                };
                set_conditions(&self.api, binding, conditions).await?;
            }
        } else if let BootOutcome::Nodes(count) = outcome
            && binding.holds(INSTALLED)
            && !self.joined_bindings.lock().contains(binding.uid())
            && self.pace.allows(Step::Join, binding)
        {
            self.join(binding, count).await?;
        }
        Ok(())
    }

    async fn begin_installation(&self, binding: &Object) -> Result {
        if let Some(target) = self.broken_reference(binding).await? {
            // A binding that has been deleted meanwhile may have broken references.
            let live = self.api.try_get(BINDING, binding.name()).await?;
            if live.is_some_and(|live| live.uid() == binding.uid()) {
                self.driver.report_violation(format!(
                    "the binding {} leads to no {target}",
                    binding.name()
                ));
            }
            return Ok(());
        }
        let displaced = self.rack.displaced_by(binding).await?;
        self.report_harm("installed", binding.name(), displaced);
        let mut binding = binding.clone();
        if binding.items("/spec/addresses").is_empty() {
            let [high, low] = self
                .next_address
                .fetch_add(1, Ordering::Relaxed)
                .to_be_bytes();
            // Not in sorted order, so that a test can tell whether the order is kept.
            let addresses = [format!("10.2.{high}.{low}"), format!("10.1.{high}.{low}")];
            let spec =
                json!({"addresses": addresses, "hostname": format!("talos-{}", binding.name())});
            binding = self.api.try_amend(&binding, json!({"spec": spec})).await?;
        }
        let installing = false_condition(INSTALLED, IN_PROGRESS, "Info");
        set_conditions(&self.api, &binding, vec![installing])
            .await
            .map(drop)
    }

    /// Follows the references that the metadata service does to find a Server's
    /// configuration, and names the first thing that is not there.
    async fn broken_reference(&self, binding: &Object) -> Result<Option<&'static str>> {
        let api = self
            .api
            .within(binding.text("/spec/metalMachineRef/namespace"));
        let find = |kind: Kind, name: &str| {
            let api = &api;
            let name = name.to_owned();
            async move {
                let is_addressable = !name.is_empty() && !api.namespace().is_empty();
                if is_addressable {
                    api.try_get(kind, &name).await
                } else {
                    Ok(None)
                }
            }
        };
        let Some(metal_machine) =
            find(METAL_MACHINE, binding.text("/spec/metalMachineRef/name")).await?
        else {
            return Ok(Some("MetalMachine"));
        };
        if metal_machine.is_terminating() {
            return Ok(None);
        }
        let Some(machine) = find(
            self.machine,
            metal_machine.owner("Machine").unwrap_or_default(),
        )
        .await?
        else {
            return Ok(Some("Machine"));
        };
        let secret = find(
            kinds::SECRET,
            machine.text("/spec/bootstrap/dataSecretName"),
        )
        .await?;
        if secret.is_none_or(|secret| secret.text("/data/value").is_empty()) {
            return Ok(Some("bootstrap data"));
        }
        let has_class = binding["spec"]["serverClassRef"].is_object();
        if has_class
            && find(SERVER_CLASS, binding.text("/spec/serverClassRef/name"))
                .await?
                .is_none()
        {
            return Ok(Some("ServerClass"));
        }
        Ok(None)
    }

    async fn join(&self, binding: &Object, count: usize) -> Result {
        for index in 0..count {
            let name = binding.text("/spec/hostname").to_owned() + &"-again".repeat(index);
            let node = ready(json!({"metadata": {"labels": {SERVER_UUID: binding.name()}}}));
            match self.workload.try_create(kinds::NODE, &name, node).await {
                Ok(_) | Err(ApiError { code: 409, .. }) => {}
                Err(error) => return Err(error),
            }
        }
        self.joined_bindings.lock().insert(binding.uid().into());
        Ok(())
    }
}

fn false_condition(name: &str, reason: &str, severity: &str) -> Value {
    json!({"type": name, "status": "False", "reason": reason, "severity": severity, "message": "reported by Talos"})
}
