//! Choosing a machine's host.
//!
//! Hundreds of machines may wait for one pool. Those with the same selector ask the same
//! question, whose answer holds only free hosts, and only the first few. So it changes only
//! when there is something to take, and a pass costs the same however large the pool is.

use capwasm_sdk::capi::{CLUSTER_NAME_LABEL, PAUSED_ANNOTATION};
use capwasm_sdk::kube::{Api, Object, ObjectReference, Operator};
use capwasm_sdk::{Done, Progress, Result, Subject, pass, poll, secs};
use serde_json::Value;

use super::attachment::{self, hosts, is_leaving};
use super::context::Context;
use super::identity::Identity;
use super::installation::Installation;
use super::selection::Selection;
use super::sharing::record_namespace;
use super::{wait_unready, warn_once};
use crate::kinds::{ByoHost, ByoMachine, HostInfo};
use crate::{agent, keys, lost, reset};

/// More than the ten passes that run at once, so that each has a candidate of its own.
const CANDIDATES: u32 = 16;

/// How many races a pass may lose before it makes way. The number is a guess.
const ATTEMPTS: usize = 8;

const UNAVAILABLE: &str = "BYOHostsUnavailable";

/// Attaches a free host to the machine, from its own namespace if that has one.
pub fn free_host(
    machine: &mut Subject<ByoMachine>,
    identity: &Identity,
    context: &Context,
    bootstrap_secret: &ObjectReference,
    installation: &Installation,
) -> Result<Progress<Object<ByoHost>>> {
    // Scripts are rendered once. If that was for a host that has since gone, they fit only
    // its like. Otherwise what is known of that host must not shape them.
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
    let home = machine.metadata.namespace.clone();
    record_namespace(machine, &home);

    // The UIDs of hosts that another machine was faster to take, and the hosts that one names.
    let mut taken: Vec<String> = Vec::new();
    let mut withheld: Vec<Object<ByoHost>> = Vec::new();
    while taken.len() < ATTEMPTS {
        let mut candidates = free(&pools, &withheld)?;
        if candidates.is_empty() {
            return none_free(
                machine,
                &selection,
                pools,
                system.as_ref(),
                withheld.first(),
            );
        }
        candidates.retain(|host| !taken.contains(&host.metadata.uid));
        let Some(place) = pass::lane().checked_rem(candidates.len()) else {
            break;
        };
        let mut host = candidates.swap_remove(place);
        if lost::is_named_by_machine(&host)? {
            withheld.push(host);
            continue;
        }
        // The claim must be found again, even if the selector or the settings change first.
        if record_namespace(machine, &host.metadata.namespace) {
            machine.save()?;
        }
        if claim.take(&mut host)? {
            attachment::announce(machine, &host, "ByoHostAttachSucceeded", "Attached to")?;
            // The agent starts reading as soon as it sees `machineRef`.
            agent::allow_secrets(
                &host,
                machine,
                Some(&bootstrap_secret.name),
                installation.secret(),
            )?;
            attachment::resume(identity, &mut host, false)?;
            return Ok(Done(host));
        }
        taken.push(host.metadata.uid.clone());
    }
    Ok(poll(UNAVAILABLE, secs(1)).because("other machines were faster; choosing again"))
}

fn unclaimed(system: Option<&HostInfo>) -> Api<ByoHost> {
    let mut pool = hosts()
        .where_label(CLUSTER_NAME_LABEL, Operator::DoesNotExist, &[])
        .where_label(keys::MACHINE, Operator::DoesNotExist, &[])
        .without_annotation(keys::UNREGISTERING)
        .without_annotation(PAUSED_ANNOTATION)
        .not_deleting()
        .limit(CANDIDATES);
    if let Some(system) = system {
        pool = pool
            .field("status.hostinfo.osimage", system.osimage.as_str())
            .field("status.hostinfo.architecture", system.architecture.as_str());
    }
    pool
}

/// The free hosts of the first pool that has any.
fn free(pools: &[Api<ByoHost>], withheld: &[Object<ByoHost>]) -> Result<Vec<Object<ByoHost>>> {
    let withheld = Vec::from_iter(withheld.iter().map(|host| Value::from(&*host.metadata.uid)));
    for pool in pools {
        let mut pool = pool.clone().without_annotation(keys::NEEDS_RESET);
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

fn none_free<T>(
    machine: &Object<ByoMachine>,
    selection: &Selection,
    pools: Vec<Api<ByoHost>>,
    system: Option<&HostInfo>,
    named: Option<&Object<ByoHost>>,
) -> Result<Progress<T>> {
    let mut message = "no free ByoHost matches the selector".to_owned();
    if let Some(system) = system {
        message += &format!(
            " and runs {} on {}, for which the scripts were rendered",
            system.osimage, system.architecture
        );
    }
    if let Some(host) = named {
        message += &format!(
            "; ByoHost {} is not free until the ByoMachine whose provider ID names it is gone",
            host.metadata.key()
        );
    }
    // The annotation is empty on a host whose reset has yet to be confirmed.
    let path = keys::annotation_path(keys::NEEDS_RESET);
    for pool in pools {
        let used = pool.with_annotation(keys::NEEDS_RESET).limit(1);
        let withheld = used.where_field(&path, Operator::NotIn, &["".into()]);
        if let Some(host) = withheld.list()?.first() {
            message += &format!(
                "; ByoHost {} would, but needs a reset, as its annotation {} explains",
                host.metadata.key(),
                keys::NEEDS_RESET
            );
            break;
        }
    }
    if selection.stays_at_home() {
        message += &format!(
            "; another namespace's host counts only if it is shared, and spec.selector names \
             that namespace under the key {}",
            keys::NAMESPACE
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

struct Claim<'a> {
    has_installer: bool,
    identity: &'a Identity,
    context: &'a Context,
    version: &'a str,
    bootstrap_secret: &'a ObjectReference,
}

impl Claim<'_> {
    /// Makes the one write that decides who has the host, and says whether we do.
    ///
    /// After an error the write may have happened all the same, so the caller must not go
    /// on to another host. The next pass finds out.
    fn take(&self, host: &mut Object<ByoHost>) -> Result<bool> {
        let name = host.metadata.key();
        // The same labels mean that it is still unclaimed, and still matches the selector.
        let labels = host.metadata.labels.clone();
        let taken = hosts().only_shared().modify(host, |host| {
            let is_free = host.metadata.labels == labels
                && !host.metadata.annotations.contains_key(PAUSED_ANNOTATION)
                && !host.metadata.annotations.contains_key(keys::NEEDS_RESET)
                && !reset::was_bypassed(host)
                && !is_leaving(host);
            is_free.then(|| self.write_on(host)).is_some()
        });
        taken.map_err(|error| error.context(format_args!("cannot claim ByoHost {name}")))
    }

    fn write_on(&self, host: &mut Object<ByoHost>) {
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let labels = [
            (CLUSTER_NAME_LABEL, &*self.context.cluster_name),
            (keys::MACHINE, &self.identity.label),
        ];
        let annotations = [
            (keys::ENDPOINT, &*self.context.endpoint_host),
            (keys::VERSION, self.version),
            (keys::REGISTRY, &self.context.bundle_registry),
        ];
        host.metadata.labels.extend(labels.map(owned));
        host.metadata.annotations.extend(annotations.map(owned));
        attachment::put_mark(self.identity, host);
        // A host that was freed by hand may still name its last machine's scripts.
        if self.has_installer {
            host.spec.installation_secret = None;
        }
        host.spec.bootstrap_secret = Some(self.bootstrap_secret.clone());
    }
}
