//! The ByoHost controller. It decides whether a host may go to the next machine, and whether it
//! may be deleted. It also reserves the host's name, keeps its uninstall script in a Secret, and lets
//! its agent read both the host and that Secret.
//!
//! A host whose machine has vanished is never released, because after a move or before a restore
//! its computer is still a working Node. It only gets an annotation that allows its deletion. The
//! admission policy needs that, since it protects a host with a `machineRef` and cannot look the
//! machine up.

use capwasm_sdk::capi::CLUSTER_NAME_LABEL;
use capwasm_sdk::kube::{Api, Object, ObjectReference, Resource};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Progress, Result, Subject, pass, secs};

use crate::kinds::{ByoHost, ByoMachine};
use crate::{
    Settings, agent_access, heartbeat, keys, lost_hosts, name_reservation, provider_id, reset,
    uninstall_secret,
};

impl Controller for ByoHost {
    /// Writes the ByoHost only if it is unchanged. The host process would apply an edit of the
    /// subject to a newer ByoHost too, which a machine may have claimed since.
    fn reconcile(subject: &mut Subject<Self>) -> Result<Progress> {
        let mut host = Object::clone(subject);
        let has_lost_machine = update_machine_gone_annotation(&mut host)?;
        heartbeat::track(&mut host)?;
        let labels = &host.metadata.labels;
        let is_claimed =
            labels.contains_key(keys::MACHINE_NAME) || labels.contains_key(CLUSTER_NAME_LABEL);
        if reset::is_released(&host) {
            // A person or an earlier version of the plugin may have released the host without the
            // steps that a ByoMachine's deletion takes.
            if reset::has_run_bootstrap_data(&host) && !reset::is_uninstalling(&host) {
                reset::enable(&mut host);
            }
            if is_claimed && !reset::is_reported(&host) {
                reset::require_if_used(&mut host);
            }
        } else if !is_claimed {
            update_unclaimed_host(&mut host)?;
        } else if has_lost_machine {
            reset::require(&mut host);
        }

        let saved = Api::<Self>::new().if_unchanged().update(&mut host);
        let saved = saved.map_err(|error| error.context("cannot update the ByoHost"));
        let reconciled = saved.and_then(|()| {
            warn_if_reset_message_changed(subject, &host);
            heartbeat::warn_if_newly_stopped(subject, &host);
            uninstall_secret::reconcile(&mut host)
        });
        let reconciled = match reconciled {
            // The change wakes the host at once, unless it has been undone again.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                pass::requeue_after(secs(1));
                Ok(())
            }
            reconciled => reconciled,
        };
        // The agent gets access to its host even if another step fails.
        let reserved = name_reservation::reserve_name(subject);
        let allowed = agent_access::allow_host(&host);
        reconciled.and(allowed).and(reserved).map(Done)
    }

    /// A move leaves its hosts behind paused. They can be reconciled as usual, because nothing
    /// that this controller writes makes an agent act.
    fn paused(host: &mut Subject<Self>) -> Result<Progress> {
        Self::reconcile(host)
    }
}

/// Removes the last machine's mark and script, and sets or removes [`keys::NEEDS_RESET`].
fn update_unclaimed_host(host: &mut Object<ByoHost>) -> Result<()> {
    if !reset::was_freed_without_cleanup(host) {
        uninstall_secret::remove(host)?;
    }
    let message = reset_message(host)?;
    let annotations = &mut host.metadata.annotations;
    annotations.remove(keys::MACHINE_MARK);
    match message {
        Some(text) => annotations.insert(keys::NEEDS_RESET.to_owned(), text),
        None => annotations.remove(keys::NEEDS_RESET),
    };
    Ok(())
}

/// Says why no machine may claim this unclaimed host, and what its owner can do about it. Returns
/// `None` if the host is free to be claimed.
fn reset_message(host: &Object<ByoHost>) -> Result<Option<String>> {
    if reset::is_done(host) {
        return Ok(None);
    }
    let by_hand = format!(
        "run kubeadm reset on it, and remove the annotation {}",
        keys::NEEDS_RESET
    );
    let cause_and_remedy = if reset::was_freed_without_cleanup(host) {
        format!(
            "it was freed without a reset; to have its agent reset it, add the annotation {}",
            keys::UNREGISTERING
        )
    } else if lost_hosts::is_named_by_machine(host)? {
        // This must be noted on the host, since the machine can be deleted without resetting it.
        format!("a ByoMachine's provider ID names it; delete that Machine, then {by_hand}")
    } else if !host.metadata.annotations.contains_key(keys::NEEDS_RESET) {
        return Ok(None);
    } else if reset::has_failed_to_install(host) {
        format!(
            "its installation failed, and may not have been undone; repair the computer, {by_hand}"
        )
    } else {
        format!(
            "its agent reported no reset, so it may still have a cluster's kubelet and credentials; {by_hand}"
        )
    };
    Ok(Some(format!(
        "no machine gets this host, because {cause_and_remedy}"
    )))
}

fn warn_if_reset_message_changed(before: &Object<ByoHost>, after: &Object<ByoHost>) {
    let [before, after] =
        [before, after].map(|host| host.metadata.annotations.get(keys::NEEDS_RESET));
    if let Some(text) = after.filter(|text| !text.is_empty() && after != before) {
        runtime::event(EventType::Warning, "NeedsReset", text);
    }
}

/// Keeps [`keys::MACHINE_GONE`] up to date, and says whether the host has it.
fn update_machine_gone_annotation(host: &mut Object<ByoHost>) -> Result<bool> {
    let vanished = match &host.status.machine_ref {
        Some(machine) if has_vanished(machine, host)? => Some(machine.uid.clone()),
        _ => None,
    };
    let annotations = &mut host.metadata.annotations;
    match vanished {
        Some(uid) => annotations.insert(keys::MACHINE_GONE.to_owned(), uid),
        None => annotations.remove(keys::MACHINE_GONE),
    };
    Ok(annotations.contains_key(keys::MACHINE_GONE))
}

fn has_vanished(machine: &ObjectReference, host: &Object<ByoHost>) -> Result<bool> {
    // The admission policy allows the deletion of a released host without the annotation.
    if reset::is_released(host) || !ByoMachine::KIND.is(&machine.api_version, &machine.kind) {
        return Ok(false);
    }
    // A restored machine has a new UID, and is recognised by its provider ID. The host's owner can
    // write any `machineRef`, and must not learn whether an unrelated machine exists.
    let is_claimed = host.metadata.labels.contains_key(keys::MACHINE_NAME);
    let cross_namespace = pass::settings::<Settings>()?.cross_namespace;
    let is_holder = |found: Object<ByoMachine>| {
        let host_namespace = &host.metadata.namespace;
        let annotations = &found.metadata.annotations;
        let is_related = cross_namespace
            || found.metadata.namespace == *host_namespace
            || annotations.get(keys::HOST_NAMESPACE) == Some(host_namespace);
        let has_id = provider_id::names_host(&found.spec.provider_id, &host.metadata.name);
        found.metadata.uid == machine.uid || (is_claimed && is_related && has_id)
    };
    let is_missing = |machines: Api<ByoMachine>| -> Result<bool> {
        Ok(!machines.get(&machine.name)?.is_some_and(is_holder))
    };
    let machines = Api::new().namespace(&machine.namespace).fields([
        "spec.providerID",
        &keys::annotation_path(keys::HOST_NAMESPACE),
    ]);
    Ok(is_missing(machines.clone())? && is_missing(machines.live())?)
}
