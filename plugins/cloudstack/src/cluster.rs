//! The controller of CloudStackClusters, which keeps one object for each listed failure domain.

use capwasm_sdk::capi;
use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Error, Gone, Progress, Result, Subject, pass};

use crate::kinds::{CloudStackCluster, FailureDomain, FailureDomainSpec, Readiness};
use crate::{cluster_objects, names};

impl Controller for CloudStackCluster {
    fn reconcile(cluster: &mut Subject<Self>) -> Result<Progress> {
        if cluster.spec.sync_with_acs {
            let message = "syncWithACS is ignored: the cluster is not mirrored in CloudStack";
            runtime::event(EventType::Warning, "Unsupported", message);
        }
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
        match domains.iter().find(|domain| !is_ready(domain)) {
            Some(domain) => Ok(wait_for(domain)),
            None => pass::set_provisioned().map(Done),
        }
    }

    fn delete(cluster: &mut Subject<Self>) -> Result<Progress<Gone>> {
        let domains = domains(cluster)?;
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

fn create(
    cluster: &Object<CloudStackCluster>,
    spec: &FailureDomainSpec,
) -> Result<Object<FailureDomain>> {
    let cluster_name = cluster_objects::cluster_name(&cluster.metadata);
    let body = FailureDomain {
        spec: spec.clone(),
        status: Readiness::default(),
    };
    let mut domain = Object::new(names::failure_domain(&spec.name, cluster_name), body);
    cluster.adopt(&mut domain.metadata);
    let created = Api::new().create(&domain);
    created.map_err(|error| error.context(format_args!("failure domain {}", spec.name)))
}

fn wait_for<T>(domain: &Object<FailureDomain>) -> Progress<T> {
    let title = format!("failure domain {}", domain.spec.name);
    cluster_objects::wait_for("WaitingForFailureDomain", &title, domain)
}
