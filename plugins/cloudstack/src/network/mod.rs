//! A CloudStackIsolatedNetwork finds or makes a network, its VPC, and the way in and out.

mod address;
mod claims;
mod egress;
mod endpoint;
mod making;
mod tags;
mod teardown;
mod users;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, pass, ready, wait};

pub use self::tags::{set_cluster_tag, with_cluster_tag};
use crate::cloud::Cloud;
use crate::family::{self, Clusters};
use crate::journal::{self, Journal};
use crate::kinds::{FailureDomain, IsolatedNetwork};
use crate::{backend, settings};

/// What the steps of one pass share.
struct Work<'a> {
    object: &'a mut Subject<IsolatedNetwork>,
    cloud: &'a Cloud,
    journal: Journal<'a>,
    domain: &'a Object<FailureDomain>,
    zone_id: &'a str,
}

impl Work<'_> {
    /// The cluster's other isolated networks.
    fn siblings(&self) -> Result<Vec<Object<IsolatedNetwork>>> {
        let own = &self.object.metadata;
        let mut networks = family::relatives(own).list()?;
        networks.retain(|network| network.metadata.uid != own.uid);
        Ok(networks)
    }
}

impl Controller for IsolatedNetwork {
    fn reconcile(object: &mut Subject<Self>) -> Result<Progress> {
        pass::requeue_after(settings::long_period()?);
        // By the mark, the host knows a copy of this object.
        pass::mark()?;
        let result = provide(object);
        family::tell_cluster(&title(object), object.status.readiness.ready, result)
    }

    fn delete(object: &mut Subject<Self>) -> Result<Progress<Gone>> {
        pass::requeue_after(settings::long_period()?);
        if teardown::is_untouched(object) {
            return Ok(Done(Gone));
        }
        let result = domain(object).and_then(|domain| {
            ready!(users::wait_for_machines(object, &domain)?);
            work(object, &domain, |work| work.tear_down())
        });
        family::tell_cluster(&title(object), false, result)
    }
}

fn provide(object: &mut Subject<IsolatedNetwork>) -> Result<Progress> {
    let mut clusters = ready!(Clusters::read()?);
    let domain = domain(object)?;
    if domain.spec.zone.id.is_empty() {
        return Ok(wait("WaitingForZone").because("the failure domain has not found its zone"));
    }
    work(object, &domain, |work| {
        let network = ready!(work.network()?);
        work.object
            .status
            .routing_mode
            .clone_from(&network.ip4routing);
        if network.ip4routing.is_empty() {
            ready!(work.endpoint(&network, &mut clusters.own)?);
        }
        ready!(work.open_egress(&network)?);
        work.object.status.readiness.ready = true;
        Ok(Done(()))
    })
}

/// Runs `steps` once the last call's job has ended.
fn work<T>(
    object: &mut Subject<IsolatedNetwork>,
    domain: &Object<FailureDomain>,
    steps: impl FnOnce(&mut Work) -> Result<Progress<T>>,
) -> Result<Progress<T>> {
    let cloud = Cloud::of(domain)?;
    if object.spec.id.is_empty() && journal::has_entry(object) {
        // Elsewhere the last call would seem to have made nothing, and be forgotten.
        backend::confirm(&object.metadata, &cloud)?;
    }
    let journal = Journal::open(object, &cloud)?;
    ready!(journal.idle()?);
    steps(&mut Work {
        object,
        cloud: &cloud,
        journal,
        domain,
        zone_id: &domain.spec.zone.id,
    })
}

fn domain(object: &Object<IsolatedNetwork>) -> Result<Object<FailureDomain>> {
    family::domain(&object.metadata, &object.spec.failure_domain_name)
}

fn title(object: &IsolatedNetwork) -> String {
    format!("network {}", object.spec.name)
}
