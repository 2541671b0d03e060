//! Tracks whether a host needs a reset, because its computer may still have a cluster's kubelet
//! and credentials.
//!
//! The agent always frees a released host. It runs `kubeadm reset` first only if its
//! installation condition is true, which is never the case with `--skip-installation`. After a
//! reset it gives that condition the reason `K8sNodeAbsent`. So a used host carries
//! [`keys::NEEDS_RESET`] until that reason appears, and no machine claims it meanwhile.

use capwasm_sdk::kube::{Condition, Object};

use crate::keys;
use crate::kinds::ByoHost;

const INSTALLED: &str = "K8sComponentsInstallationSucceeded";
const BOOTSTRAPPED: &str = "K8sNodeBootstrapSucceeded";

const WAS_RESET: &str = "K8sNodeAbsent";
const AWAITS_SCRIPTS: &str = "K8sInstallationSecretUnavailable";
const INSTALLATION_FAILED: &str = "K8sComponentsInstallationFailed";
const JOIN_FAILED: &str = "CloudInitExecutionFailed";

/// Whether the host's agent has been asked to clean up, and has not finished.
pub fn is_released(host: &Object<ByoHost>) -> bool {
    host.metadata.annotations.contains_key(keys::UNREGISTERING)
}

pub fn has_joined(host: &ByoHost) -> bool {
    is_true(host, BOOTSTRAPPED)
}

pub fn has_run_bootstrap_data(host: &ByoHost) -> bool {
    has_joined(host) || has_reason(host, BOOTSTRAPPED, JOIN_FAILED)
}

pub fn has_failed_to_install(host: &ByoHost) -> bool {
    has_reason(host, INSTALLED, INSTALLATION_FAILED)
}

/// Whether the agent has reported a reset, and has had nothing to run since.
pub fn is_done(host: &ByoHost) -> bool {
    is_reported(host) && host.spec.bootstrap_secret.is_none()
}

pub fn is_reported(host: &ByoHost) -> bool {
    has_reason(host, INSTALLED, WAS_RESET)
}

/// Whether Platform9's agent has reset a released host, and is left with the uninstall script. That
/// may have removed kubeadm already, so another reset could never succeed.
pub fn is_uninstalling(host: &ByoHost) -> bool {
    is_reported(host) && host.spec.uninstallation_secret.is_some()
}

/// Whether an unclaimed host shows that its agent has not cleaned up. This happens when a person
/// removes the host's labels.
pub fn was_freed_without_cleanup(host: &ByoHost) -> bool {
    is_true(host, INSTALLED) || host.spec.bootstrap_secret.is_some()
}

/// Keeps the host from the next machine until it has been reset.
pub fn require(host: &mut Object<ByoHost>) {
    let annotations = &mut host.metadata.annotations;
    annotations.entry(keys::NEEDS_RESET.to_owned()).or_default();
}

/// Requires a reset of a host that is being released, unless its agent has run nothing. The
/// absence of a report does not prove that, since an agent reports only after it has both
/// installed and joined.
pub fn require_if_used(host: &mut Object<ByoHost>) {
    let is_unused = has_reason(host, INSTALLED, AWAITS_SCRIPTS)
        && host.spec.installation_secret.is_none()
        && !has_run_bootstrap_data(host);
    if is_unused {
        host.metadata.annotations.remove(keys::NEEDS_RESET);
    } else {
        require(host);
    }
}

/// Sets the condition that makes the agent reset the computer when it frees the host. The computer
/// must have kubeadm, or the agent would retry the reset forever.
pub fn enable(host: &mut ByoHost) {
    if !is_true(host, INSTALLED) {
        set_true(host, INSTALLED);
    }
}

/// Tells the agent that its computer has joined. Otherwise it would run the bootstrap data
/// again, which fails on a running Node, and then reset the computer.
///
/// The condition is written even if it is true, because the agent may be about to turn it
/// false, and drops its change of a condition that another writer has changed.
pub fn mark_as_joined(host: &mut ByoHost) {
    enable(host);
    set_true(host, BOOTSTRAPPED);
}

/// Removes the report of a reset from before the host's present use, so that it is not mistaken
/// for a reset after that use.
pub fn clear_reset_report(host: &mut ByoHost) {
    if is_reported(host) {
        host.status.remove_condition(INSTALLED);
    }
}

/// Removes the report of a reset, or of a wait for scripts, when a new machine claims the host.
/// Both are about an earlier machine.
pub fn clear_reports_of_earlier_machines(host: &mut ByoHost) {
    if is_reported(host) || has_reason(host, INSTALLED, AWAITS_SCRIPTS) {
        host.status.remove_condition(INSTALLED);
    }
}

fn is_true(host: &ByoHost, type_: &str) -> bool {
    host.status.condition(type_).is_some_and(Condition::is_true)
}

fn has_reason(host: &ByoHost, type_: &str, reason: &str) -> bool {
    let condition = host.status.condition(type_);
    condition.is_some_and(|condition| condition.reason == reason)
}

fn set_true(host: &mut ByoHost, type_: &str) {
    let message = "the byoh plugin set this, because the computer has run its bootstrap data";
    let condition = Condition::new(type_, true).because("BootstrapDataWasRun", message);
    host.status.set_condition(condition);
}
