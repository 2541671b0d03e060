//! The controller of CloudStackClusters, which keeps one object for each listed failure domain.

use capwasm_sdk::capi;
use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::{Controller, Done, Error, Gone, Progress, Result, Subject, pass, ready};

use crate::kinds::{CloudStackCluster, FailureDomain, FailureDomainSpec, Readiness};
use crate::{cluster_objects, mirror, names};

impl Controller for CloudStackCluster {
    fn reconcile(cluster: &mut Subject<Self>) -> Result<Progress> {
        let name = cluster_objects::cluster_name(&cluster.metadata);
        pass::set_failure_domains(cluster.spec.domains().map(|spec| published(spec, name)))?;

        let mut domains = domains(cluster)?;
        for domain in domains.extract_if(.., |domain| !cluster.spec.lists(&domain.spec.name)) {
            if cluster_objects::is_unlisted(&cluster.metadata, &domain.spec.name)? {
                cluster_objects::delete(FailureDomain::KIND, &domain.metadata)?;
            }
        }
        for domain in &mut domains {
            // A restore may have dropped the owner reference, from which a network derives its tag.
            if domain.metadata.owner(&Self::KIND).is_none() {
                cluster.adopt(&mut domain.metadata);
                Api::new().update(domain)?;
            }
        }
        if cluster.spec.failure_domains.is_empty() {
            return Err(Error::no_retry("InvalidSpec", "failureDomains is empty"));
        }
        for spec in cluster.spec.domains() {
            if !domains.iter().any(|domain| domain.spec.name == spec.name) {
                domains.push(create(cluster, spec)?);
            }
        }

        // A draining domain waits for a ready Cluster, so it must not make that unready.
        domains.retain(|domain| !(cluster.status.ready && domain.metadata.is_deleting()));
        let is_ready =
            |domain: &&Object<FailureDomain>| domain.status.ready && !domain.metadata.is_deleting();
        if let Some(domain) = domains.iter().find(|domain| !is_ready(domain)) {
            return Ok(wait_for(domain));
        }
        pass::set_provisioned()?;
        domains
            .first()
            .map_or(Ok(Done(())), |first| mirror::ensure(cluster, first))
    }

    fn delete(cluster: &mut Subject<Self>) -> Result<Progress<Gone>> {
        let finalizer = names::MIRROR_CLUSTER_FINALIZER;
        ready!(mirror::drop_finalizer(
            Self::KIND,
            &cluster.metadata,
            finalizer
        )?);
        let domains = domains(cluster)?;
        // The failure domains are gone already if their namespace is being deleted.
        let listed = cluster.spec.domains().min_by_key(|spec| &spec.name);
        let listed = listed.map(|spec| new_domain(cluster, spec));
        if let Some(first) = domains.first().or(listed.as_ref()) {
            ready!(mirror::delete(cluster, first)?);
        }
        for domain in &domains {
            cluster_objects::delete(FailureDomain::KIND, &domain.metadata)?;
        }
        Ok(domains.first().map_or(Done(Gone), wait_for))
    }
}

/// Lists the cluster's failure domains in the order in which they drain. Deleting them in this
/// order keeps a later one from starting first.
fn domains(cluster: &Object<CloudStackCluster>) -> Result<Vec<Object<FailureDomain>>> {
    let mut domains =
        cluster_objects::in_same_cluster::<FailureDomain>(&cluster.metadata).list()?;
    // A copy of the cluster under another name has the same label.
    domains.retain(|domain| {
        let owner = domain.metadata.owner(&CloudStackCluster::KIND);
        owner.is_none_or(|owner| owner.name == cluster.metadata.name)
    });
    domains.sort_by(|one, other| one.spec.name.cmp(&other.spec.name));
    Ok(domains)
}

fn published(spec: &FailureDomainSpec, cluster_name: &str) -> capi::FailureDomain {
    let object = names::failure_domain(&spec.name, cluster_name);
    capi::FailureDomain::new(&spec.name)
        .control_plane()
        .attribute("MetaHashName", object)
}

fn new_domain(
    cluster: &Object<CloudStackCluster>,
    spec: &FailureDomainSpec,
) -> Object<FailureDomain> {
    let cluster_name = cluster_objects::cluster_name(&cluster.metadata);
    let body = FailureDomain {
        spec: spec.clone(),
        status: Readiness::default(),
    };
    let mut domain = Object::new(names::failure_domain(&spec.name, cluster_name), body);
    domain
        .metadata
        .namespace
        .clone_from(&cluster.metadata.namespace);
    cluster.adopt(&mut domain.metadata);
    domain
}

fn create(
    cluster: &Object<CloudStackCluster>,
    spec: &FailureDomainSpec,
) -> Result<Object<FailureDomain>> {
    let created = Api::new().create(&new_domain(cluster, spec));
    created.map_err(|error| error.context(format_args!("failure domain {}", spec.name)))
}

fn wait_for<T>(domain: &Object<FailureDomain>) -> Progress<T> {
    let title = format!("failure domain {}", domain.spec.name);
    cluster_objects::wait_for("WaitingForFailureDomain", &title, domain)
}
