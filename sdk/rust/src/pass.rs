//! The running pass: its settings, and the conditions and contract results of its subject.
//!
//! What is set here is staged. The host writes it when the pass returns, in the fields
//! that the installed CRD has for it, and only where it differs from what is stored.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::capi::{Address, FailureDomain};
use crate::host::{self, Change};
use crate::kube::Condition;
use crate::rules::node::NodeSelector;
use crate::{Code, Error, Mark, Progress, Reader, Result, Subject};

/// Returns the plugin's settings, with Secret references resolved.
///
/// Values are converted to the type of their field, because `--set` gives only strings. `"false"`
/// and `"8080"` can be read as a boolean and a number, a boolean or a number as a string, and a
/// string of JSON as a list, map or struct. A key that the struct lacks is an error.
/// `#[serde(flatten)]` and `untagged` bypass both the conversion and that check.
pub fn settings<S: DeserializeOwned>() -> Result<S> {
    crate::plugin::read_settings(&host::with(|host| host.settings()))
}

/// Returns the lowest number that no other running pass of this controller has. A pass that picks
/// from a list of free resources can start at this index, so that concurrent passes do not pick the
/// same one.
pub fn lane() -> usize {
    host::with(|host| host.lane()) as usize
}

/// Returns the subject's ownership mark. The host has stored the mark by the time this returns.
pub fn mark() -> Result<Mark> {
    host::with(|host| host.mark())
}

/// Checks that the subject owns a backend resource, and so may adopt, change or destroy it.
///
/// `mark` is the mark found on the resource. The check succeeds if that is the subject's mark in
/// either form, or if the resource has no mark and the subject already has its provider ID. `what`
/// names the resource in the error message, as in `the VM web-1`.
///
/// Otherwise the error has the code [`Code::NotOwner`], and its message names the owner.
pub fn check_owner(what: &str, mark: Option<&str>, provider_id: Option<&str>) -> Result<()> {
    host::with(|host| host.check_owner(what, mark, provider_id))
}

/// Reports whether the subject owns a backend resource. Use it during deletion, which must skip a
/// resource that another object owns. The host records an event for each resource that a deletion
/// skips. The rules and arguments are those of [`check_owner`].
pub fn owns(what: &str, mark: Option<&str>, provider_id: Option<&str>) -> Result<bool> {
    match check_owner(what, mark, provider_id) {
        Err(error) if error.code() == Some(Code::NotOwner) => Ok(false),
        checked => checked.map(|()| true),
    }
}

/// Records which installation of the backend holds the subject's resources. Pass an ID that the
/// backend reports about itself, not its URL. Call this before creating the first resource, and
/// whenever you find a resource that the subject owns.
pub fn set_backend(id: &str) -> Result<()> {
    stage(Change::Backend(id.to_owned()))
}

/// Checks that the subject's resources are in this installation of the backend. It returns true if
/// the subject records this installation and false if it records none, and fails with the reason
/// `WrongBackend` if it records another. Call it before concluding that a resource is gone.
pub fn check_backend(id: &str) -> Result<bool> {
    host::with(|host| host.check_backend(id))
}

/// Tells the host that the pass is about to fail because the backend is unavailable. A provisioned
/// machine then keeps its last known state, and the failure shows on its infrastructure cluster.
/// The host detects this by itself when requests get no response or are all refused.
pub fn report_backend_unavailable() {
    host::with(|host| host.report_backend_unavailable());
}

/// Gives one user read access to the subject or to some of its namespace's Secrets. The call
/// replaces any earlier reader, and passing no reader revokes the access. The access also ends when
/// the subject is deleted or the plugin is uninstalled. The user must be among the plugin's
/// [`readers`](crate::plugin::Permissions::readers).
pub fn set_reader(reader: Option<Reader>) -> Result<()> {
    host::with(|host| host.set_reader(reader))
}

/// Returns the plugin's own state of the subject, which is an empty object at first.
pub fn state<S: DeserializeOwned>() -> Result<S> {
    serde_json::from_value(host::with(|host| host.state())?).map_err(|error| {
        let message = format!("cannot decode the provider's state: {error}");
        Error::no_retry("InvalidState", message)
    })
}

/// Replaces the state with a struct or a map of up to 16 KiB. It survives a move and a restore,
/// and is stored before the next HTTP request other than a `GET` or a `HEAD`. Users see it in
/// `status.providerState`, so put no secret in it.
pub fn set_state(state: &impl Serialize) -> Result<()> {
    stage(Change::State(serde_json::to_value(state)?))
}

/// Runs `edit` on the subject as it is stored, and stages its changes even if it fails. A provider
/// needs this only to write fields that its CRD prescribes. `T` is as in
/// [`Controller`](crate::Controller).
pub fn edit<T: Serialize + DeserializeOwned, R>(
    edit: impl FnOnce(&mut Subject<T>) -> Result<R>,
) -> Result<R> {
    Subject::edit(edit)
}

/// Gives the workload cluster's Node of this name its provider ID, and waits until there is such a
/// Node. It fails with [`Code::NotOwner`] if the Node has another ID. It needs
/// [`Permissions::nodes`](crate::plugin::Permissions::nodes).
pub fn set_node_provider_id(node: &str, id: &str) -> Result<Progress> {
    identify_node(&NodeSelector::Name(node.to_owned()), id)
}

/// Works like [`set_node_provider_id`], for the one Node that has this label.
pub fn set_node_provider_id_by_label(key: &str, value: &str, id: &str) -> Result<Progress> {
    let labels = [(key.to_owned(), value.to_owned())];
    identify_node(&NodeSelector::Labels(labels.into()), id)
}

fn identify_node(node: &NodeSelector, id: &str) -> Result<Progress> {
    Progress::of(host::with(|host| host.set_node_provider_id(node, id)))
}

/// Sets a condition on the subject. If the CRD has no conditions, the host reports each change as
/// an event. Setting `Ready` overrides the condition that the host derives from the outcome of the
/// pass.
pub fn set_condition(condition: Condition) -> Result<()> {
    stage(Change::Condition(condition))
}

/// Removes the condition of this type, if there is one.
pub fn remove_condition(type_: &str) {
    host::with(|host| host.remove_condition(type_));
}

/// Marks the subject as provisioned, permanently. For a machine, set the provider ID first.
pub fn set_provisioned() -> Result<()> {
    stage(Change::Provisioned)
}

/// Sets the machine's provider ID, which must equal that of its Node. It fails with the reason
/// `NotOwner` if another object has this ID.
pub fn set_provider_id(id: impl Into<String>) -> Result<()> {
    stage(Change::ProviderId(id.into()))
}

/// Replaces a machine's addresses.
pub fn set_addresses(addresses: impl IntoIterator<Item = Address>) -> Result<()> {
    stage(Change::Addresses(addresses.into_iter().collect()))
}

/// Reports the failure domain in which the machine was placed.
pub fn set_failure_domain(name: impl Into<String>) -> Result<()> {
    stage(Change::FailureDomain(name.into()))
}

/// Reports the address of the cluster's API server.
pub fn set_control_plane_endpoint(host: impl Into<String>, port: u16) -> Result<()> {
    stage(Change::ControlPlaneEndpoint {
        host: host.into(),
        port,
    })
}

/// Replaces the list of failure domains in which the cluster's machines can be placed.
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

/// Blocks or unblocks `clusterctl move`. Block it while the plugin has work in progress that it
/// cannot stop promptly.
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
