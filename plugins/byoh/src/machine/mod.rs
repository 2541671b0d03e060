//! The ByoMachine controller. It claims a host, has Kubernetes installed on it, pairs the machine
//! with its Node, and releases the host when the machine is deleted.

mod addresses;
mod attachment;
mod claim;
mod context;
mod identity;
mod installation;
mod node;
mod release;
mod selection;
mod sharing;
mod uninstallation;

use capwasm_sdk::kube::{Condition, Object, Severity};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, capi, pass, secs, wait};

use self::context::Context;
use self::identity::Identity;
use self::installation::Installation;
use crate::kinds::{ByoHost, ByoMachine};
use crate::{agent_access, keys, provider_id, reset};

impl Controller for ByoMachine {
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        let identity = Identity::of(machine)?;
        let mut host = attachment::find(machine, &identity)?;
        if let Some(host) = &host {
            sharing::record_namespace(machine, &host.metadata.namespace);
        }
        if !machine.spec.provider_id.is_empty() {
            return reconcile_provisioned(machine, &identity, host);
        }
        for label in [keys::HOST_NAME, keys::HOST_LOST] {
            machine.metadata.labels.remove(label);
        }
        if let Some(host) = &mut host {
            let has_joined = !identity.is_recorded_on(host)
                && !reset::has_joined(host)
                && node::has_joined_unrecorded(&identity, host)?;
            attachment::resume(&identity, host, has_joined)?;
        } else {
            agent_access::revoke_secrets()?;
            pass::set_addresses([])?;
        }
        Context::read(machine)?.and_then(|context| provision(machine, &identity, &context, host))
    }

    fn delete(machine: &mut Subject<Self>) -> Result<Progress<Gone>> {
        agent_access::revoke_secrets()?;
        release::release_all(machine, &Identity::of(machine)?)?;
        Ok(Done(Gone))
    }

    fn paused(machine: &mut Subject<Self>) -> Result<Progress> {
        // Such a machine has claimed nothing, and asking for its mark would write to it.
        if machine.metadata.finalizers.is_empty() && capi::machine(&[])?.is_none() {
            return Ok(Done(()));
        }
        let identity = Identity::of(machine)?;
        if let Some(mut host) = attachment::find(machine, &identity)? {
            attachment::pause(&identity, &mut host)?;
        }
        report_unready("ClusterOrResourcePaused", "this or its Cluster is paused").map(Done)
    }
}

/// Brings a machine without a provider ID as far as it can go: installer config, host, and Node.
fn provision(
    machine: &mut Subject<ByoMachine>,
    identity: &Identity,
    context: &Context,
    host: Option<Object<ByoHost>>,
) -> Result<Progress> {
    let installation = installation::prepare(machine, identity, context)?;
    if !context.is_infrastructure_ready {
        let message = "the Cluster's infrastructure is not provisioned yet";
        return wait_unready("WaitingForClusterInfrastructure", message);
    }
    let Some(bootstrap_secret) = &context.bootstrap_secret else {
        let message = "the Machine has no spec.bootstrap.dataSecretName yet";
        return wait_unready("WaitingForBootstrapDataSecret", message);
    };
    let host = match host {
        Some(mut host) => {
            agent_access::allow_secrets(
                &host,
                machine,
                Some(&bootstrap_secret.name),
                installation.secret(),
            )?;
            // After a handover, the host still names the Secret of the old namespace.
            attachment::edit(identity, &mut host, |host| {
                host.spec.bootstrap_secret = Some(bootstrap_secret.clone());
            })?;
            Done(host)
        }
        None => {
            claim::claim_free_host(machine, identity, context, bootstrap_secret, &installation)?
        }
    };
    host.and_then(|host| install_and_pair(machine, identity, host, installation))
}

/// Gives the attached host its scripts. Once its Node exists, marks the machine as provisioned.
fn install_and_pair(
    machine: &mut Object<ByoMachine>,
    identity: &Identity,
    mut host: Object<ByoHost>,
    installation: Installation,
) -> Result<Progress> {
    describe_host(machine, &host)?;
    // Installers wait for this reason, so every pass sets it, and not only the claiming one.
    let name = host.metadata.name.clone();
    let message = format!("ByoHost {name} is attached, and has not become a Node yet");
    report_unready(keys::AWAITING_INSTALLATION, &message)?;

    // This comes first, so that no agent installs what it could not uninstall.
    if installation.is_rendered() && host.spec.installation_secret.is_none() {
        uninstallation::supply(machine, identity, &mut host)?;
    }
    installation
        .deliver(identity, &mut host)?
        .and_then(|()| node::pair(identity, &host))?
        .and_then(|provider_id| {
            pass::set_provider_id(provider_id)?;
            set_host_label(machine, &name);
            pass::set_provisioned()?;
            let message = format!("Node {name} is provisioned");
            runtime::event(EventType::Normal, "NodeProvisionedSucceeded", &message);
            pass::set_condition(sharing::ready_condition(machine, &host)?).map(Done)
        })
}

/// Reconciles a machine that has a provider ID, and so never claims another host. The ID is all
/// that a move or a restore keeps of a machine's progress, so the status is derived from it.
fn reconcile_provisioned(
    machine: &mut Subject<ByoMachine>,
    identity: &Identity,
    host: Option<Object<ByoHost>>,
) -> Result<Progress> {
    let name = provider_id::host_name(&machine.spec.provider_id)?.to_owned();
    pass::set_provisioned()?;
    let Some(mut host) = host else {
        let labels = &mut machine.metadata.labels;
        labels.insert(keys::HOST_LOST.to_owned(), keys::label_value(&name));
        // The label is saved first. After a move, it is all that keeps the host from other
        // machines.
        machine.save()?;
        agent_access::revoke_secrets()?;
        // The Node may be running well, so `Ready` stays true.
        let message = format!(
            "ByoHost {name} is gone, released or another machine's, and no other will be claimed"
        );
        return report_unready("ByoHostNotFound", &message).map(Done);
    };
    attachment::resume(identity, &mut host, true)?;
    // The agent has already used both Secrets, so a failure here must not make the machine
    // unready.
    if let Err(error) = keep_secrets_readable(machine, &host) {
        runtime::log(Level::Warn, &error.to_string());
        pass::requeue_after(secs(60));
    }
    set_host_label(machine, &name);
    describe_host(machine, &host)?;
    pass::set_condition(sharing::ready_condition(machine, &host)?)?;
    node::restore_provider_id(machine, &host)
}

fn set_host_label(machine: &mut Object<ByoMachine>, name: &str) {
    let labels = &mut machine.metadata.labels;
    labels.insert(keys::HOST_NAME.to_owned(), keys::label_value(name));
    labels.remove(keys::HOST_LOST);
}

fn keep_secrets_readable(machine: &Object<ByoMachine>, host: &Object<ByoHost>) -> Result<()> {
    let owner = capi::machine(&[])?;
    let bootstrap_secret = owner
        .as_ref()
        .and_then(|owner| owner.spec.bootstrap.data_secret_name.as_deref());
    let bootstrap_secret = bootstrap_secret.filter(|name| !name.is_empty());
    let scripts = installation::rendered_secret(machine)?;
    agent_access::allow_secrets(host, machine, bootstrap_secret, scripts.as_ref())
}

/// Shows the host's system and addresses on the machine.
fn describe_host(machine: &mut ByoMachine, host: &Object<ByoHost>) -> Result<()> {
    if machine.status.hostinfo.is_empty() {
        machine.status.hostinfo = host.status.hostinfo.clone();
    }
    addresses::report(host)
}

fn report_unready(reason: &str, message: &str) -> Result<()> {
    let condition = Condition::new(keys::HOST_READY, false).because(reason, message);
    pass::set_condition(condition.severity(Severity::Info))
}

fn wait_unready<T>(reason: &str, message: &str) -> Result<Progress<T>> {
    report_unready(reason, message)?;
    Ok(wait(reason).because(message))
}

/// Records a Warning unless `Ready` already shows the message, so that a resync or a restart does
/// not repeat the event.
fn warn_once(machine: &Object<ByoMachine>, reason: &str, message: &str) {
    let shown = machine.condition("Ready");
    if shown.is_none_or(|shown| shown.message != message) {
        runtime::event(EventType::Warning, reason, message);
    }
}
