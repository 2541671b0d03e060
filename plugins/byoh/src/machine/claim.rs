//! Chooses a free host for a machine, and claims it.
//!
//! Hundreds of machines may wait for one pool. Those with the same selector share one query, which
//! returns only the first few free hosts. Its result changes only when a host becomes free, and a
//! pass costs the same however large the pool is.

use capwasm_sdk::capi::{CLUSTER_NAME_LABEL, PAUSED_ANNOTATION};
use capwasm_sdk::kube::{Api, Object, ObjectReference, Operator};
use capwasm_sdk::{Done, Progress, Result, Subject, pass, poll, secs};
use serde_json::Value;

use super::attachment::{self, hosts, is_released_or_deleting};
use super::context::Context;
use super::identity::Identity;
use super::installation::Installation;
use super::selection::Selection;
use super::sharing::record_namespace;
use super::{wait_unready, warn_once};
use crate::kinds::{ByoHost, ByoMachine, HostInfo};
use crate::{agent_access, heartbeat, keys, lost_hosts, reset};

/// The number of free hosts that a pass lists. It exceeds the ten passes that run at once, so that
/// each has a candidate of its own.
const MAX_CANDIDATES: u32 = 16;

/// The number of races that a pass may lose before it ends and is requeued. It is a guess.
const MAX_ATTEMPTS: usize = 8;

const UNAVAILABLE: &str = "BYOHostsUnavailable";

/// Attaches a free host to the machine, and prefers one in the machine's own namespace. If there
/// is none, the machine waits without a timer.
pub fn claim_free_host(
    machine: &mut Subject<ByoMachine>,
    identity: &Identity,
    context: &Context,
    bootstrap_secret: &ObjectReference,
    installation: &Installation,
) -> Result<Progress<Object<ByoHost>>> {
    // Scripts are rendered once. If they were rendered for a host that has since gone, the next
    // host must run the same system. Otherwise the former host's system must not influence them.
    if !installation.is_rendered() && !machine.status.hostinfo.is_empty() {
        machine.status.hostinfo = HostInfo::default();
        machine.save()?;
    }
    let system = Some(machine.status.hostinfo.clone()).filter(|system| !system.is_empty());
    let claim = Claim {
        has_installer: machine.spec.installer_ref.is_some(),
        identity,
        context,
        version: context.version()?,
        bootstrap_secret,
    };
    let selection = Selection::of(machine)?;
    let pools = selection.pools(unclaimed(system.as_ref()))?;
    let own_namespace = machine.metadata.namespace.clone();
    record_namespace(machine, &own_namespace);

    // The UIDs of the hosts that another machine claimed first.
    let mut lost_races: Vec<String> = Vec::new();
    // The hosts that are not free, although their own passes have yet to annotate them.
    let mut withheld: Vec<Object<ByoHost>> = Vec::new();
    let mut named_by_machine = None;
    while lost_races.len() < MAX_ATTEMPTS {
        let mut candidates = list_free(&pools, &withheld)?;
        if candidates.is_empty() {
            return wait_for_free_host(
                machine,
                &selection,
                &pools,
                system.as_ref(),
                named_by_machine.as_deref(),
            );
        }
        candidates.retain(|host| !lost_races.contains(&host.metadata.uid));
        let Some(index) = pass::lane().checked_rem(candidates.len()) else {
            break;
        };
        let mut host = candidates.swap_remove(index);
        if heartbeat::is_overdue(&host)? {
            withheld.push(host);
            continue;
        }
        if lost_hosts::is_named_by_machine(&host)? {
            named_by_machine.get_or_insert(host.metadata.key());
            withheld.push(host);
            continue;
        }
        // The claim must be found again, even if the selector or the settings change first.
        if record_namespace(machine, &host.metadata.namespace) {
            machine.save()?;
        }
        if claim.take(&mut host)? {
            attachment::record_events(machine, &host, "ByoHostAttachSucceeded", "Attached to")?;
            // The agent starts reading as soon as it sees `machineRef`.
            agent_access::allow_secrets(
                &host,
                machine,
                Some(&bootstrap_secret.name),
                installation.secret(),
            )?;
            attachment::resume(identity, &mut host, false)?;
            return Ok(Done(host));
        }
        lost_races.push(host.metadata.uid.clone());
    }
    Ok(poll(UNAVAILABLE, secs(1)).because("other machines were faster; choosing again"))
}

fn unclaimed(system: Option<&HostInfo>) -> Api<ByoHost> {
    let mut pool = hosts()
        .where_label(CLUSTER_NAME_LABEL, Operator::DoesNotExist, &[])
        .where_label(keys::MACHINE_NAME, Operator::DoesNotExist, &[])
        .without_annotation(keys::UNREGISTERING)
        .without_annotation(PAUSED_ANNOTATION)
        .not_deleting()
        .limit(MAX_CANDIDATES);
    if let Some(system) = system {
        pool = pool
            .field("status.hostinfo.osimage", system.osimage.as_str())
            .field("status.hostinfo.architecture", system.architecture.as_str());
    }
    pool
}

/// Returns the free hosts of the first pool that has any.
fn list_free(pools: &[Api<ByoHost>], withheld: &[Object<ByoHost>]) -> Result<Vec<Object<ByoHost>>> {
    let withheld = Vec::from_iter(withheld.iter().map(|host| Value::from(&*host.metadata.uid)));
    for pool in pools {
        let mut pool = pool
            .clone()
            .without_annotation(keys::NEEDS_RESET)
            .without_annotation(keys::HEARTBEAT_STOPPED)
            .fields(["status.lastHeartbeatTime"]);
        if !withheld.is_empty() {
            pool = pool.where_field("metadata.uid", Operator::NotIn, &withheld);
        }
        let hosts = pool.list()?;
        if !hosts.is_empty() {
            return Ok(hosts);
        }
    }
    Ok(Vec::new())
}

/// Reports that no host is free, with what a user could do about it.
fn wait_for_free_host<T>(
    machine: &Object<ByoMachine>,
    selection: &Selection,
    pools: &[Api<ByoHost>],
    system: Option<&HostInfo>,
    named_by_machine: Option<&str>,
) -> Result<Progress<T>> {
    let mut message = "no free ByoHost matches the selector".to_owned();
    if let Some(system) = system {
        message += &format!(
            " and runs {} on {}, for which the scripts were rendered",
            system.osimage, system.architecture
        );
    }
    if let Some(host) = named_by_machine {
        message += &format!(
            "; ByoHost {host} is not free until the ByoMachine whose provider ID names it is gone"
        );
    }
    // The annotation is empty on a host whose reset has yet to be confirmed.
    if let Some(host) = first_annotated(pools, keys::NEEDS_RESET)? {
        message += &format!(
            "; ByoHost {host} would, but needs a reset, as its annotation {} explains",
            keys::NEEDS_RESET
        );
    }
    if let Some(host) = first_annotated(pools, keys::HEARTBEAT_STOPPED)? {
        message += &format!("; ByoHost {host} would, but its agent's heartbeat has stopped");
    }
    if selection.is_own_namespace_only() {
        message += &format!(
            "; another namespace's host counts only if it is shared, and spec.selector names \
             that namespace under the key {}",
            keys::SELECTOR_NAMESPACE
        );
    } else if selection.namespaces.is_some() {
        message += &format!(
            "; another namespace's host counts only if its owner adds {} to its annotation {}",
            machine.metadata.namespace,
            keys::ALLOWED_NAMESPACES
        );
    }
    warn_once(machine, "ByoHostSelectionFailed", &message);
    wait_unready(UNAVAILABLE, &message)
}

/// Returns the `namespace/name` of a host in the pools whose annotation has a value.
fn first_annotated(pools: &[Api<ByoHost>], annotation: &str) -> Result<Option<String>> {
    let path = keys::annotation_path(annotation);
    for pool in pools {
        let annotated = pool.clone().with_annotation(annotation).limit(1);
        let with_value = annotated.where_field(&path, Operator::NotIn, &["".into()]);
        if let Some(host) = with_value.list()?.first() {
            return Ok(Some(host.metadata.key()));
        }
    }
    Ok(None)
}

/// The values that a machine writes on the host that it claims.
struct Claim<'a> {
    has_installer: bool,
    identity: &'a Identity,
    context: &'a Context,
    version: &'a str,
    bootstrap_secret: &'a ObjectReference,
}

impl Claim<'_> {
    /// Makes the one write that decides who has the host, and returns whether this machine won.
    ///
    /// After an error the write may have happened all the same, so the caller must not go
    /// on to another host. The next pass finds out.
    fn take(&self, host: &mut Object<ByoHost>) -> Result<bool> {
        let name = host.metadata.key();
        // The same labels mean that it is still unclaimed, and still matches the selector.
        let labels = host.metadata.labels.clone();
        let claimed = hosts().only_shared().modify(host, |host| {
            let is_free = host.metadata.labels == labels
                && !host.metadata.annotations.contains_key(PAUSED_ANNOTATION)
                && !host.metadata.annotations.contains_key(keys::NEEDS_RESET)
                && !host
                    .metadata
                    .annotations
                    .contains_key(keys::HEARTBEAT_STOPPED)
                && host.spec.uninstallation_secret.is_none()
                && !reset::was_freed_without_cleanup(host)
                && !is_released_or_deleting(host);
            if is_free {
                self.apply_to(host);
            }
            is_free
        });
        claimed.map_err(|error| error.context(format_args!("cannot claim ByoHost {name}")))
    }

    fn apply_to(&self, host: &mut Object<ByoHost>) {
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let labels = [
            (CLUSTER_NAME_LABEL, &*self.context.cluster_name),
            (keys::MACHINE_NAME, &self.identity.label()),
        ];
        let annotations = [
            (keys::ENDPOINT_IP, &*self.context.endpoint_host),
            (keys::KUBERNETES_VERSION, self.version),
            (keys::BUNDLE_REGISTRY, &self.context.bundle_registry),
        ];
        host.metadata.labels.extend(labels.map(owned));
        host.metadata.annotations.extend(annotations.map(owned));
        attachment::set_mark(self.identity, host);
        // A host that was freed by hand may still name its last machine's scripts.
        if self.has_installer {
            host.spec.installation_secret = None;
        }
        host.spec.bootstrap_secret = Some(self.bootstrap_secret.clone());
    }
}
