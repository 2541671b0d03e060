//! The K8sInstallerConfig controller. It renders the install and uninstall scripts once the
//! config's machine has a host.

mod bundles;
mod scripts;
mod secret;

use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::{Controller, Done, Error, Progress, Result, Subject, pass, wait};

pub use self::bundles::Bundles;
use crate::kinds::{ByoMachine, HostInfo, K8sInstallerConfig};
use crate::{Settings, keys};

impl Controller for K8sInstallerConfig {
    fn reconcile(config: &mut Subject<Self>) -> Result<Progress> {
        if config.status.ready {
            return Ok(Done(()));
        }
        let Some(owner) = config.metadata.owner(&ByoMachine::KIND) else {
            return Ok(wait("WaitingForOwner").because("no ByoMachine owns this"));
        };
        let machines = Api::<ByoMachine>::new().fields(["status.conditions", "status.hostinfo"]);
        let machine = machines.get(&owner.name)?;
        let Some(machine) = machine.filter(|m| m.metadata.uid == owner.uid && wants_scripts(m))
        else {
            // The machine's own conditions already say what it waits for.
            return Ok(Done(()));
        };
        if machine.status.hostinfo.is_empty() {
            let cause = "the agent has not reported its system, which it does only when it starts";
            return Ok(wait("WaitingForHostInfo").because(cause));
        }

        let bundle = bundle_for(config, &machine.status.hostinfo)?;
        config.status.installation_secret = Some(secret::store(config, scripts::render(&bundle))?);
        config.status.ready = true;
        Ok(Done(()))
    }
}

fn wants_scripts(machine: &Object<ByoMachine>) -> bool {
    let condition = machine.condition(keys::HOST_READY);
    condition.is_some_and(|condition| condition.reason == keys::AWAITING_INSTALLATION)
}

/// Returns the image reference of the bundle to install.
fn bundle_for(config: &Object<K8sInstallerConfig>, system: &HostInfo) -> Result<String> {
    let invalid = |message: String| Err(Error::no_retry("InvalidSpec", message));
    let name = pass::settings::<Settings>()?.bundles.name_for(system)?;
    let repository = config.spec.bundle_repo.trim_end_matches('/');
    if repository.is_empty() {
        return invalid("spec.bundleRepo is empty".to_owned());
    }
    match config.metadata.annotations.get(keys::KUBERNETES_VERSION) {
        Some(version) if !version.is_empty() => Ok(format!("{repository}/{name}:{version}")),
        _ => invalid(format!(
            "the annotation {} is missing",
            keys::KUBERNETES_VERSION
        )),
    }
}
