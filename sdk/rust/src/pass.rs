//! The running pass: its settings, and the conditions and contract results of its subject.
//!
//! What is set here is staged. The host writes it when the pass returns, in the fields
//! that the installed CRD has for it, and only where it differs from what is stored.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::capi::{Address, FailureDomain};
use crate::host::{self, Change};
use crate::kube::Condition;
use crate::{Code, Mark, Reader, Result};

/// The plugin's settings, with Secret references resolved.
///
/// Since `--set` gives strings, `"false"` and `"8080"` read as a boolean and a number,
/// the reverse holds too, and a string of JSON reads as a list, map or struct. A key
/// that the struct lacks is an error. `#[serde(flatten)]` and `untagged` bypass all this.
pub fn settings<S: DeserializeOwned>() -> Result<S> {
    crate::plugin::read_settings(&host::with(|host| host.settings()))
}

/// The lowest number that no other running pass of this controller has. An allocator
/// starts at this candidate, so that a lone pass takes the first and concurrent passes
/// do not collide.
pub fn lane() -> usize {
    host::with(|host| host.lane()) as usize
}

/// The subject's mark, which is stored by the time this returns.
pub fn mark() -> Result<Mark> {
    host::with(|host| host.mark())
}

/// Succeeds if something that was found in the backend is the subject's to adopt, change or
/// destroy. That is so if `mark`, which is what it carries, is the subject's in either form,
/// or if it carries none and the subject already has its `provider_id`.
///
/// Otherwise the error says whose it is. `what` names it there, as in `the VM web-1`.
pub fn check_owner(what: &str, mark: Option<&str>, provider_id: Option<&str>) -> Result<()> {
    host::with(|host| host.check_owner(what, mark, provider_id))
}

/// Like [`check_owner`], for a deletion, which leaves another's resource alone and goes on.
/// The host then says so in an event.
pub fn owns(what: &str, mark: Option<&str>, provider_id: Option<&str>) -> Result<bool> {
    match check_owner(what, mark, provider_id) {
        Err(error) if error.code() == Some(Code::NotOwner) => Ok(false),
        checked => checked.map(|()| true),
    }
}

/// Records which installation of the backend holds the subject's resources, by something
/// that the backend says of itself. Call it before making the first resource, and on finding
/// one that is the subject's.
pub fn set_backend(id: &str) -> Result<()> {
    stage(Change::Backend(id.to_owned()))
}

/// Fails if the subject records another installation than `id`, and otherwise says whether
/// it records any. Call it before concluding that something is gone.
pub fn check_backend(id: &str) -> Result<bool> {
    host::with(|host| host.check_backend(id))
}

/// Says that the pass is about to fail because the backend cannot be asked. A provisioned
/// machine then keeps its last known state, and the failure shows on its infrastructure
/// cluster. The host sees for itself when requests get no answer or are all refused.
pub fn report_backend_unavailable() {
    host::with(|host| host.report_backend_unavailable());
}

/// Gives the subject its one reader, in place of any earlier one, or with `None` takes the right
/// back. The right also ends with the subject, and when the plugin is uninstalled. The user must
/// be among the plugin's [`readers`](crate::plugin::Permissions::readers).
pub fn set_reader(reader: Option<Reader>) -> Result<()> {
    host::with(|host| host.set_reader(reader))
}

/// Sets a condition. Where the CRD has none, a change shows as an event. Setting
/// `Ready` overrides the one that the host derives from the outcome.
pub fn set_condition(condition: Condition) -> Result<()> {
    stage(Change::Condition(condition))
}

/// Removes the condition of this type, if there is one.
pub fn remove_condition(type_: &str) {
    host::with(|host| host.remove_condition(type_));
}

/// Marks the subject provisioned, for good. A machine needs a provider ID first.
pub fn set_provisioned() -> Result<()> {
    stage(Change::Provisioned)
}

/// Sets exactly the provider ID that the machine's Node will carry.
pub fn set_provider_id(id: impl Into<String>) -> Result<()> {
    stage(Change::ProviderId(id.into()))
}

/// Replaces a machine's addresses.
pub fn set_addresses(addresses: impl IntoIterator<Item = Address>) -> Result<()> {
    stage(Change::Addresses(addresses.into_iter().collect()))
}

/// Says where a machine really is.
pub fn set_failure_domain(name: impl Into<String>) -> Result<()> {
    stage(Change::FailureDomain(name.into()))
}

/// Says where a cluster's API server is reached.
pub fn set_control_plane_endpoint(host: impl Into<String>, port: u16) -> Result<()> {
    stage(Change::ControlPlaneEndpoint {
        host: host.into(),
        port,
    })
}

/// Says where a cluster's machines can go.
pub fn set_failure_domains(domains: impl IntoIterator<Item = FailureDomain>) -> Result<()> {
    stage(Change::FailureDomains(domains.into_iter().collect()))
}

/// Sets `failureReason` and `failureMessage`, which older Cluster API releases copy and
/// never clear. Return an error as well, for the condition.
pub fn set_terminal_failure(reason: impl Into<String>, message: impl Into<String>) -> Result<()> {
    stage(Change::TerminalFailure {
        reason: reason.into(),
        message: message.into(),
    })
}

/// Makes `clusterctl move` wait while work cannot stop promptly.
pub fn block_move(blocked: bool) {
    host::with(|host| host.block_move(blocked));
}

/// Asks for another pass after this long at the latest, whatever the outcome.
pub fn requeue_after(delay: Duration) {
    host::with(|host| host.requeue_after(delay));
}

fn stage(change: Change) -> Result<()> {
    host::with(|host| host.stage(change))
}
