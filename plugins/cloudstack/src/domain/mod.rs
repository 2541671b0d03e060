//! The controller of CloudStackFailureDomains, which resolves zone and network names to IDs.
//!
//! A failure domain is removed only after its machines, affinity groups and network.

mod drain;
pub mod isolated_network;

use capwasm_sdk::kube::{Api, Resource};
use capwasm_sdk::{Controller, Done, Error, Gone, Progress, Result, Subject, pass, ready};

use crate::cloud::Cloud;
use crate::cloud::lookup::{NOT_FOUND, not_found};
use crate::cloud::response_types::{Network, Vpc, Zone};
use crate::cluster_objects::{self, Clusters};
use crate::kinds::{AffinityGroup, FailureDomain, FailureDomainSpec, NetworkSpec, Reference};
use crate::{account_check, settings};

impl Controller for FailureDomain {
    fn reconcile(domain: &mut Subject<Self>) -> Result<Progress> {
        pass::requeue_after(settings::long_period()?);
        // The host detects copies of this object by its mark.
        pass::mark()?;
        let result = provision(domain);
        let title = format!("failure domain {}", domain.spec.name);
        cluster_objects::report_on_cluster(&title, domain.status.ready, result)
    }

    fn delete(domain: &mut Subject<Self>) -> Result<Progress<Gone>> {
        ready!(drain::wait_while_serving_endpoint(domain)?);
        ready!(drain::machines(domain)?);
        let groups: Api<AffinityGroup> = cluster_objects::in_same_cluster(&domain.metadata)
            .field("spec.failureDomainName", &*domain.spec.name);
        let remaining = groups.list()?;
        for group in &remaining {
            cluster_objects::delete(AffinityGroup::KIND, &group.metadata)?;
        }
        ready!(isolated_network::leave(domain)?);
        Ok(remaining.first().map_or(Done(Gone), |group| {
            let title = format!("affinity group {}", group.spec.name);
            cluster_objects::wait_for("WaitingForAffinityGroup", &title, group)
        }))
    }
}

fn provision(domain: &mut Subject<FailureDomain>) -> Result<Progress> {
    let clusters = ready!(Clusters::read()?);
    let mut cloud = Cloud::of(domain)?;
    let result = resolve(domain, &clusters, &mut cloud);
    match &result {
        Ok(Done(())) => account_check::record_on_domain(domain, &cloud)?,
        Err(error) if domain.status.ready && error.reason() == NOT_FOUND => {
            account_check::confirm(&domain.metadata, &cloud)?;
        }
        _ => {}
    }
    result
}

fn resolve(
    domain: &mut Subject<FailureDomain>,
    clusters: &Clusters,
    cloud: &mut Cloud,
) -> Result<Progress> {
    resolve_zone(cloud, &mut domain.spec)?;
    cloud.domain = domain.spec.clone();

    // Read the objects before the cloud, so that any network they record is also found there.
    let objects = isolated_network::ClusterNetworks::read(domain)?;
    if let Some(own) = objects.serving(domain) {
        ready!(isolated_network::wait_until_ready(own));
        domain.spec.zone.network.id.clone_from(&own.spec.id);
    }
    let network = find_network(cloud, &domain.spec)?;
    if let Some(network) = &network {
        ready!(objects.wait_for_removal(network));
        record(&mut domain.spec.zone.network, network);
    }
    let is_isolated = network.is_none() || domain.spec.zone.network.is_isolated();
    if is_isolated && objects.serving(domain).is_none() {
        // The network's own pass needs the zone's ID.
        domain.save()?;
        ready!(objects.join(domain, clusters, network.as_ref())?);
    }
    domain.status.ready = true;
    Ok(Done(()))
}

/// Fills in the zone's ID and name. The ID takes precedence, so renaming a zone breaks nothing.
fn resolve_zone(cloud: &Cloud, spec: &mut FailureDomainSpec) -> Result<()> {
    let given = &mut spec.zone;
    let mut wanted = Reference::default();
    match &*given.id {
        "" => wanted.name.clone_from(&given.name),
        id => id.clone_into(&mut wanted.id),
    }
    let zone: Zone = cloud.resolve(cloud.query::<Zone>(), &wanted, |_| true)?;
    given.id = zone.id;
    given.name = zone.name;
    Ok(())
}

/// Returns the failure domain's network, or `None` if it has to be created.
fn find_network(cloud: &Cloud, spec: &FailureDomainSpec) -> Result<Option<Network>> {
    let zone = &spec.zone;
    let wanted = &spec.zone.network;
    let vpc = wanted.vpc.as_ref().filter(|vpc| vpc.is_given());
    let vpc_id = match vpc.filter(|_| wanted.id.is_empty()) {
        None => String::new(),
        Some(vpc) => match cloud.vpc(&vpc.id, &vpc.name)? {
            Some(Vpc { id, .. }) => id,
            None => return Ok(None),
        },
    };
    match cloud.network(&vpc_id, &wanted.id, &wanted.name)? {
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
