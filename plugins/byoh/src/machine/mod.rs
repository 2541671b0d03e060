//! A ByoMachine claims a host, has it installed, pairs with its Node, and gives it back.

mod attachment;
mod claim;
mod context;
mod installation;
mod node;

use capwasm_sdk::kube::{Condition, Object, Severity};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, capi, pass, wait};

use self::context::Context;
use self::installation::Installation;
use crate::keys;
use crate::kinds::{ByoHost, ByoMachine};

impl Controller for ByoMachine {
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        let mut host = attachment::find(machine)?;
        if let Some(host) = &mut host {
            attachment::resume(machine, host)?;
        }
        match machine.spec.provider_id.is_empty() {
            true => Context::read(machine)?.and_then(|context| provision(machine, &context, host)),
            false => keep_running(machine, host),
        }
    }

    fn delete(machine: &mut Subject<Self>) -> Result<Progress<Gone>> {
        attachment::release_all(machine)?;
        Ok(Done(Gone))
    }

    fn paused(machine: &mut Subject<Self>) -> Result<Progress> {
        if let Some(mut host) = attachment::find(machine)? {
            attachment::pause(machine, &mut host)?;
        } else if capi::machine(&[])?.is_none() {
            return Ok(Done(()));
        }
        report_unready("ClusterOrResourcePaused", "this or its Cluster is paused").map(Done)
    }
}

fn provision(
    machine: &mut Subject<ByoMachine>,
    context: &Context,
    host: Option<Object<ByoHost>>,
) -> Result<Progress> {
    let installation = installation::prepare(machine, context)?;
    if !context.is_infrastructure_ready {
        let message = "the Cluster's infrastructure is not provisioned yet";
        return wait_unready("WaitingForClusterInfrastructure", message);
    }
    let Some(bootstrap_secret) = &context.bootstrap_secret else {
        let message = "the Machine has no spec.bootstrap.dataSecretName yet";
        return wait_unready("WaitingForBootstrapDataSecret", message);
    };
    let host = match host {
        Some(host) => Done(host),
        None => claim::free_host(machine, context, bootstrap_secret, &installation)?,
    };
    host.and_then(|host| bring_up(machine, host, installation))
}

fn bring_up(
    machine: &mut Object<ByoMachine>,
    mut host: Object<ByoHost>,
    installation: Installation,
) -> Result<Progress> {
    copy_host_info(machine, &host);
    // Installers wait for this reason, so every pass sets it, and not only the claiming one.
    let name = host.metadata.name.clone();
    let message = format!("ByoHost {name} is attached, and has not become a Node yet");
    report_unready(keys::AWAITING_INSTALLATION, &message)?;

    installation
        .deliver(machine, &mut host)?
        .and_then(|()| node::pair(machine, &name))?
        .and_then(|provider_id| {
            pass::set_provider_id(provider_id)?;
            pass::set_provisioned()?;
            let message = format!("Node {name} is provisioned");
            runtime::event(EventType::Normal, "NodeProvisionedSucceeded", &message);
            pass::set_condition(Condition::new(keys::HOST_READY, true)).map(Done)
        })
}

/// A provider ID is for good. It is also all that a move or a restore keeps of a machine's
/// progress, so the status is derived from it.
fn keep_running(
    machine: &mut Object<ByoMachine>,
    host: Option<Object<ByoHost>>,
) -> Result<Progress> {
    let provider_id = machine.spec.provider_id.clone();
    let name = node::named_by(&provider_id)?;
    pass::set_provisioned()?;
    let Some(host) = host else {
        // With its status, the machine would know of a host that was released here.
        if machine.status.hostinfo.is_empty() {
            machine
                .metadata
                .labels
                .entry(keys::HOST_LOST.to_owned())
                .or_default();
        }
        // The Node may be running well, so `Ready` stays true.
        let message = format!("ByoHost {name} is gone or released, and no other will be claimed");
        return report_unready("ByoHostNotFound", &message).map(Done);
    };
    machine.metadata.labels.remove(keys::HOST_LOST);
    copy_host_info(machine, &host);
    pass::set_condition(Condition::new(keys::HOST_READY, true))?;
    node::pair(machine, name)?.and_then(|_| Ok(Done(())))
}

fn copy_host_info(machine: &mut ByoMachine, host: &ByoHost) {
    if machine.status.hostinfo.is_empty() {
        machine.status.hostinfo = host.status.hostinfo.clone();
    }
}

fn report_unready(reason: &str, message: &str) -> Result<()> {
    let condition = Condition::new(keys::HOST_READY, false).because(reason, message);
    pass::set_condition(condition.severity(Severity::Info))
}

fn wait_unready<T>(reason: &str, message: &str) -> Result<Progress<T>> {
    report_unready(reason, message)?;
    Ok(wait(reason).because(message))
}

/// Announces a wait when it begins. Once `Ready` shows it, a resync or a restart is silent.
fn warn_once(machine: &Object<ByoMachine>, reason: &str, message: &str) {
    let shown = machine.condition("Ready");
    if shown.is_none_or(|shown| shown.message != message) {
        runtime::event(EventType::Warning, reason, message);
    }
}
