//! Creates, shares and deletes the CloudStackIsolatedNetwork of a failure domain.
//!
//! Failure domains on the same network share one object, because their cluster has one tag there.

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Progress, Result, ready, wait};

use crate::cloud::response_types::Network;
use crate::cluster_objects::{self, Clusters};
use crate::kinds::{FailureDomain, IsolatedNetwork, IsolatedNetworkSpec};
use crate::{names, network};

/// The CloudStackIsolatedNetworks of one cluster.
pub(super) struct ClusterNetworks(Vec<Object<IsolatedNetwork>>);

impl ClusterNetworks {
    pub fn read(domain: &Object<FailureDomain>) -> Result<Self> {
        cluster_objects::in_same_cluster(&domain.metadata)
            .list()
            .map(Self)
    }

    pub fn serving(&self, domain: &Object<FailureDomain>) -> Option<&Object<IsolatedNetwork>> {
        self.0.iter().find(|object| serves(object, domain))
    }

    /// Waits while the cluster's object for `network` is being deleted, as the network may go too.
    pub fn wait_for_removal(&self, network: &Network) -> Progress {
        let mut leaving = self.0.iter().filter(|object| object.metadata.is_deleting());
        leaving
            .find(|object| object.spec.id == network.id)
            .map_or(Done(()), wait_for)
    }

    /// Joins the existing object for `network` or creates one, and waits until it is ready.
    pub fn join(
        mut self,
        domain: &Object<FailureDomain>,
        clusters: &Clusters,
        network: Option<&Network>,
    ) -> Result<Progress> {
        let mut objects = self.0.iter_mut();
        if let Some(same) = objects.find(|object| network.is_some_and(|it| it.id == object.spec.id))
        {
            ready!(wait_until_ready(same));
            same.metadata.owner_references.push(domain.as_owner());
            return Api::new().update(same).map(Done);
        }
        let wanted = &domain.spec.zone.network;
        let mut name = names::isolated_network(&clusters.infra.metadata.name, &wanted.name);
        if let Some(existing) = self.0.iter().find(|object| object.metadata.name == name) {
            // Until that object has an ID, it may turn out to be for the same network.
            if existing.spec.id.is_empty() {
                return Ok(wait_for(existing));
            }
            name = names::qualified(&name, &domain.metadata.name);
        }
        match create(&name, domain, clusters) {
            // `a-b` and `c` give the same name as `a` and `b-c`, in another cluster.
            Err(error) if error.is_already_exists() && !is_in_same_cluster(&name, domain)? => {
                let name = names::qualified(&name, &domain.metadata.name);
                Ok(wait_for(&create(&name, domain, clusters)?))
            }
            // Another failure domain created it first, and that object triggers the next pass.
            Err(error) if error.is_already_exists() => Ok(wait("WaitingForNetwork")),
            created => Ok(wait_for(&created?)),
        }
    }
}

pub fn of(domain: &Object<FailureDomain>) -> Result<Option<Object<IsolatedNetwork>>> {
    let ClusterNetworks(objects) = ClusterNetworks::read(domain)?;
    Ok(objects.into_iter().find(|object| serves(object, domain)))
}

fn serves(object: &Object<IsolatedNetwork>, domain: &Object<FailureDomain>) -> bool {
    let mut owners = object.metadata.owner_references.iter();
    object.spec.failure_domain_name == domain.spec.name
        || owners.any(|owner| owner.uid == domain.metadata.uid)
}

fn is_in_same_cluster(name: &str, domain: &Object<FailureDomain>) -> Result<bool> {
    let object = Api::<IsolatedNetwork>::new().live().get(name)?;
    let cluster = cluster_objects::cluster_name(&domain.metadata);
    Ok(object.is_none_or(|object| cluster_objects::cluster_name(&object.metadata) == cluster))
}

fn create(
    name: &str,
    domain: &Object<FailureDomain>,
    clusters: &Clusters,
) -> Result<Object<IsolatedNetwork>> {
    let wanted = domain.spec.zone.network.clone();
    let spec = IsolatedNetworkSpec {
        name: wanted.name.to_lowercase(),
        id: wanted.id,
        failure_domain_name: domain.spec.name.clone(),
        control_plane_endpoint: clusters.infra.spec.control_plane_endpoint.clone(),
        gateway: wanted.gateway,
        netmask: wanted.netmask,
        offering: wanted.offering,
        vpc: wanted.vpc,
    };
    let mut object = Object::new(name, IsolatedNetwork::default());
    object.spec = spec;
    domain.adopt(&mut object.metadata);
    network::set_cluster_tag(
        &mut object.metadata,
        names::cluster_tag(&clusters.infra.metadata.uid),
    );
    Api::new().create(&object)
}

pub fn wait_until_ready(object: &Object<IsolatedNetwork>) -> Progress {
    if object.status.readiness.ready && !object.metadata.is_deleting() {
        Done(())
    } else {
        wait_for(object)
    }
}

fn wait_for<T>(object: &Object<IsolatedNetwork>) -> Progress<T> {
    let title = format!("network {}", object.spec.name);
    cluster_objects::wait_for("WaitingForNetwork", &title, object)
}

pub(super) fn other_users(
    object: &Object<IsolatedNetwork>,
    domain: &Object<FailureDomain>,
) -> Result<Vec<Object<FailureDomain>>> {
    let mut others = cluster_objects::in_same_cluster(&domain.metadata)
        .live()
        .list()?;
    others.retain(|other| other.metadata.uid != domain.metadata.uid && serves(object, other));
    Ok(others)
}

/// Hands the object to a failure domain that still needs it, or else deletes it.
pub(super) fn leave(domain: &Object<FailureDomain>) -> Result<Progress> {
    let Some(mut object) = of(domain)? else {
        return Ok(Done(()));
    };
    if object.metadata.is_deleting() {
        return Ok(wait_for(&object));
    }
    // A domain that is being deleted counts too: it may still have machines, and will leave later.
    let others = other_users(&object, domain)?;
    let networks = Api::<IsolatedNetwork>::new().if_unchanged();
    let Some(next_owner) = others.first() else {
        let is_gone = networks.delete(&object.metadata)?;
        return Ok(if is_gone { Done(()) } else { wait_for(&object) });
    };
    let owners = &mut object.metadata.owner_references;
    owners.retain(|owner| owner.uid != domain.metadata.uid);
    if object.spec.failure_domain_name == domain.spec.name {
        object
            .spec
            .failure_domain_name
            .clone_from(&next_owner.spec.name);
        next_owner.adopt(&mut object.metadata);
    }
    networks.update(&mut object).map(Done)
}
