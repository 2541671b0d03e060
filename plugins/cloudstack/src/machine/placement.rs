//! Chooses a machine's failure domain, and waits until the domain and its network are usable.

use capwasm_sdk::kube::Object;
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Done, Error, Progress, Result, Subject, pass, poll, ready, wait};

use super::{Owner, delete_machine};
use crate::cluster_objects::{self, Clusters};
use crate::domain::isolated_network;
use crate::kinds::{CloudStackCluster, CloudStackMachine, FailureDomain, IsolatedNetwork};
use crate::{names, settings};

pub struct Placement {
    pub clusters: Clusters,
    pub domain: Object<FailureDomain>,
    /// The failure domain's isolated network, or `None` on a shared network.
    pub network: Option<Object<IsolatedNetwork>>,
}

/// Chooses the failure domain once, and waits until it can be used. If the cluster no longer lists
/// that domain and is not draining it, this deletes the Machine.
pub fn resolve(
    machine: &mut Subject<CloudStackMachine>,
    owner: &Owner,
) -> Result<Progress<Placement>> {
    let clusters = ready!(Clusters::read()?);
    let cluster = &clusters.infra;
    if !cluster.status.ready && !cluster.metadata.is_deleting() {
        let message = format!("CloudStackCluster {} is not ready", cluster.metadata.name);
        return Ok(wait("WaitingForClusterInfrastructure").because(message));
    }
    if machine.spec.failure_domain_name.is_empty() {
        machine.spec.failure_domain_name = choose(owner, cluster)?;
    }
    let name = machine.spec.failure_domain_name.clone();
    let hash = names::failure_domain(&name, &clusters.core.metadata.name);
    let before = machine
        .metadata
        .labels
        .insert(names::DOMAIN_LABEL.to_owned(), hash.clone());
    if before != Some(hash) {
        // Either a draining domain sees the label, or this pass sees that it is draining.
        machine.save()?;
    }
    pass::set_failure_domain(&name)?;

    let domain = cluster_objects::find_domain(&machine.metadata, &name)?;
    let has_vm = !machine.spec.instance_id.is_empty();
    let wanted = owner
        .spec
        .failure_domain
        .as_deref()
        .filter(|name| !name.is_empty());
    let unlisted = [Some(&*name), wanted]
        .into_iter()
        .flatten()
        .find(|name| !cluster.spec.lists(name));
    // A machine with a VM is left to its domain, which deletes one at a time.
    let is_draining = has_vm && domain.is_some() && unlisted == Some(&name);
    if let Some(unlisted) = unlisted.filter(|_| !is_draining) {
        if !cluster_objects::is_unlisted(&cluster.metadata, unlisted)? {
            let message = format!("failure domain {unlisted} has just been listed");
            return Ok(poll("WaitingForFailureDomain", settings::poll_period()?).because(message));
        }
        let message =
            format!("the cluster lists no failure domain {unlisted}, so the Machine is deleted");
        runtime::event(EventType::Warning, "FailureDomainRemoved", &message);
        return delete_machine(owner, "FailureDomainRemoved", message);
    }

    let title = format!("failure domain {name}");
    let Some(domain) = domain else {
        return Ok(wait("WaitingForFailureDomain").because(format!("{title} has no object yet")));
    };
    if !has_vm && (!domain.status.ready || domain.metadata.is_deleting()) {
        return Ok(cluster_objects::wait_for(
            "WaitingForFailureDomain",
            &title,
            &domain,
        ));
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

fn choose(owner: &Owner, cluster: &CloudStackCluster) -> Result<String> {
    if let Some(name) = owner
        .spec
        .failure_domain
        .clone()
        .filter(|name| !name.is_empty())
    {
        return Ok(name);
    }
    let domains = Vec::from_iter(cluster.spec.domains());
    let random = runtime::random(3)
        .iter()
        .fold(0, |random, &byte| random << 8 | usize::from(byte));
    match random.checked_rem(domains.len()) {
        Some(index) => Ok(domains[index].name.clone()),
        None => Err(Error::no_retry(
            "NoFailureDomains",
            "the CloudStackCluster lists no failure domain",
        )),
    }
}
