//! Chooses a machine's failure domain, and waits until the domain and its network are usable.

use capwasm_sdk::kube::Object;
use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime::{self, EventType};

use super::{Owner, delete_machine, edit};
use crate::cluster_objects::{self, Clusters};
use crate::domain::isolated_network;
use crate::kinds::{CloudStackCluster, FailureDomain, IsolatedNetwork, MachineSpec};
use crate::names::{self, DOMAIN_LABEL};
use crate::settings;

const WAITING: &str = "WaitingForFailureDomain";

pub struct Placement {
    pub clusters: Clusters,
    pub domain: Object<FailureDomain>,
    /// The failure domain's isolated network, or `None` on a shared network.
    pub network: Option<Object<IsolatedNetwork>>,
}

/// Chooses the failure domain once, and waits until it can be used. If the cluster no longer lists
/// that domain and is not draining it, this deletes the Machine.
pub fn resolve(
    spec: &MachineSpec,
    machine: &Metadata,
    owner: &Owner,
) -> Result<Progress<Placement>> {
    let clusters = ready!(Clusters::read()?);
    let cluster = &clusters.infra;
    if !cluster.status.ready && !cluster.metadata.is_deleting() {
        let message = format!("CloudStackCluster {} is not ready", cluster.metadata.name);
        return Ok(wait("WaitingForClusterInfrastructure").because(message));
    }
    let wanted = owner.spec.failure_domain.as_deref();
    let wanted = wanted.filter(|name| !name.is_empty());
    let name = match &*spec.failure_domain_name {
        "" => wanted.map_or_else(|| random_domain(cluster), Ok)?,
        chosen => chosen,
    };
    let hash = names::failure_domain(name, &clusters.core.metadata.name);
    if spec.failure_domain_name != name || machine.labels.get(DOMAIN_LABEL) != Some(&hash) {
        edit(|machine| {
            name.clone_into(&mut machine.spec.failure_domain_name);
            machine.metadata.labels.insert(DOMAIN_LABEL.into(), hash);
            // Either a draining domain sees the label, or this pass sees that it is draining.
            machine.save()
        })?;
    }

    let domain = cluster_objects::find_domain(machine, name)?;
    let has_vm = !spec.vm_id().is_empty();
    let unlisted = [Some(name), wanted]
        .into_iter()
        .flatten()
        .find(|name| !cluster.spec.lists(name));
    // A machine with a VM is left to its domain, which deletes one at a time.
    let is_draining = has_vm && domain.is_some() && unlisted == Some(name);
    if let Some(unlisted) = unlisted.filter(|_| !is_draining) {
        if !cluster_objects::is_unlisted(&cluster.metadata, unlisted)? {
            let message = format!("failure domain {unlisted} has just been listed");
            return Ok(poll(WAITING, settings::poll_period()?).because(message));
        }
        let message =
            format!("the cluster lists no failure domain {unlisted}, so the Machine is deleted");
        runtime::event(EventType::Warning, "FailureDomainRemoved", &message);
        return delete_machine(owner, "FailureDomainRemoved", message);
    }

    let title = format!("failure domain {name}");
    let Some(domain) = domain else {
        return Ok(wait(WAITING).because(format!("{title} has no object yet")));
    };
    if !has_vm && (!domain.status.ready || domain.metadata.is_deleting()) {
        return Ok(cluster_objects::wait_for(WAITING, &title, &domain));
    }
    let mut network = None;
    if domain.spec.zone.network.is_isolated() {
        network = isolated_network::of(&domain)?;
        match &network {
            None => {
                return Ok(wait("WaitingForNetwork")
                    .because(format!("{title} has no CloudStackIsolatedNetwork")));
            }
            Some(network) if !has_vm => ready!(isolated_network::wait_until_ready(network)),
            Some(_) => {}
        }
    }
    Ok(Done(Placement {
        clusters,
        domain,
        network,
    }))
}

fn random_domain(cluster: &CloudStackCluster) -> Result<&str> {
    let domains = Vec::from_iter(cluster.spec.domains());
    let bytes = runtime::random(3).into_iter();
    let random = bytes.fold(0, |random, byte| random << 8 | usize::from(byte));
    let Some(index) = random.checked_rem(domains.len()) else {
        let message = "the CloudStackCluster lists no failure domain";
        return Err(Error::no_retry("NoFailureDomains", message));
    };
    Ok(&domains[index].name)
}
