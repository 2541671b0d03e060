//! A CloudStackFailureDomain turns names into IDs, and outlasts whatever runs in it.

mod drain;
pub mod isolation;

use capwasm_sdk::kube::Api;
use capwasm_sdk::{Controller, Done, Error, Gone, Progress, Result, Subject, pass, ready};

use crate::cloud::Cloud;
use crate::cloud::items::{Network, Vpc, Zone};
use crate::cloud::lookup::{NOT_FOUND, not_found};
use crate::family::{self, Clusters};
use crate::kinds::{AffinityGroup, FailureDomain, FailureDomainSpec, NetworkSpec, Reference};
use crate::{backend, settings};

impl Controller for FailureDomain {
    fn reconcile(domain: &mut Subject<Self>) -> Result<Progress> {
        pass::requeue_after(settings::long_period()?);
        // By the mark, the host knows a copy of this object.
        pass::mark()?;
        let result = provide(domain);
        let title = format!("failure domain {}", domain.spec.name);
        family::tell_cluster(&title, domain.status.ready, result)
    }

    fn delete(domain: &mut Subject<Self>) -> Result<Progress<Gone>> {
        ready!(drain::spare_endpoint(domain)?);
        ready!(drain::machines(domain)?);
        let groups: Api<AffinityGroup> =
            family::relatives(&domain.metadata).field("spec.failureDomainName", &*domain.spec.name);
        let remaining = groups.list()?;
        for group in remaining
            .iter()
            .filter(|group| !group.metadata.is_deleting())
        {
            groups.delete(&group.metadata)?;
        }
        ready!(isolation::leave(domain)?);
        Ok(remaining.first().map_or(Done(Gone), |group| {
            let title = format!("affinity group {}", group.spec.name);
            family::wait_for("WaitingForAffinityGroup", &title, group)
        }))
    }
}

fn provide(domain: &mut Subject<FailureDomain>) -> Result<Progress> {
    let clusters = ready!(Clusters::read()?);
    let cloud = Cloud::of(domain)?;
    let result = resolve(domain, &clusters, &cloud);
    match &result {
        Ok(Done(())) => backend::record_on_domain(domain, &cloud)?,
        Err(error) if domain.status.ready && error.reason() == NOT_FOUND => {
            backend::confirm(&domain.metadata, &cloud)?;
        }
        _ => {}
    }
    result
}

fn resolve(
    domain: &mut Subject<FailureDomain>,
    clusters: &Clusters,
    cloud: &Cloud,
) -> Result<Progress> {
    resolve_zone(cloud, &mut domain.spec)?;

    // Read before the cloud is, so that a network that they record is also found there.
    let objects = isolation::Objects::read(domain)?;
    if let Some(own) = objects.own(domain) {
        ready!(isolation::wait_until_ready(own));
        domain.spec.zone.network.id.clone_from(&own.spec.id);
    }
    let network = find_network(cloud, &domain.spec)?;
    if let Some(network) = &network {
        ready!(objects.outwait_removal(network));
        record(&mut domain.spec.zone.network, network);
    }
    let is_isolated = network.is_none() || domain.spec.zone.network.is_isolated();
    if is_isolated && objects.own(domain).is_none() {
        // The network's own pass needs the zone's ID.
        domain.save()?;
        ready!(objects.join(domain, clusters, network.as_ref())?);
    }
    domain.status.ready = true;
    Ok(Done(()))
}

/// An ID goes before a name, so that renaming a zone or a network breaks nothing.
fn resolve_zone(cloud: &Cloud, spec: &mut FailureDomainSpec) -> Result<()> {
    let given = &mut spec.zone;
    let mut wanted = Reference::default();
    match &*given.id {
        "" => wanted.name.clone_from(&given.name),
        id => id.clone_into(&mut wanted.id),
    }
    let zone: Zone = cloud.resolve(cloud.query::<Zone>(), &wanted, |_| true)?;
    (given.id, given.name) = (zone.id, zone.name);
    Ok(())
}

/// None if there is one to make.
fn find_network(cloud: &Cloud, spec: &FailureDomainSpec) -> Result<Option<Network>> {
    let (zone, wanted) = (&spec.zone, &spec.zone.network);
    let vpc = wanted.vpc.as_ref().filter(|vpc| vpc.is_given());
    let vpc_id = match vpc.filter(|_| wanted.id.is_empty()) {
        None => String::new(),
        Some(vpc) => match cloud.vpc(&zone.id, &vpc.id, &vpc.name)? {
            Some(Vpc { id, .. }) => id,
            None => return Ok(None),
        },
    };
    match cloud.network(&zone.id, &vpc_id, &wanted.id, &wanted.name)? {
        None if !wanted.id.is_empty() => Err(not_found::<Network>(&wanted.id)),
        Some(network) if !network.zoneid.is_empty() && network.zoneid != zone.id => {
            let message = format!("network {} is not in zone {}", network.id, zone.name);
            Err(Error::new("InvalidSpec", message))
        }
        network => Ok(network),
    }
}

fn record(spec: &mut NetworkSpec, network: &Network) {
    spec.id.clone_from(&network.id);
    spec.name.clone_from(&network.name);
    spec.type_.clone_from(&network.r#type);
    spec.routing_mode.clone_from(&network.ip4routing);
    if !network.vpcid.is_empty() {
        let vpc = spec.vpc.get_or_insert_default();
        vpc.id.clone_from(&network.vpcid);
    }
}
