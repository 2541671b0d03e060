//! The controller of CloudStackIsolatedNetworks, which manages a network, its VPC, its public
//! address, its load balancer rule and its firewall rules.

mod address;
mod claims;
mod creation;
mod endpoint;
mod firewall;
mod in_use;
mod reservation;
mod tags;
mod teardown;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, pass, ready, wait};

pub use self::tags::{has_recorded_tag, set_cluster_tag};
use crate::cloud::{Call, Cloud};
use crate::cluster_objects::{self, Clusters};
use crate::jobs::{self, Last};
use crate::kinds::{FailureDomain, IsolatedNetwork};
use crate::settings;

/// The state that the steps of one pass over an isolated network share.
struct NetworkPass<'a> {
    object: &'a mut Subject<IsolatedNetwork>,
    cloud: &'a Cloud,
    last: Last,
    domain: &'a Object<FailureDomain>,
}

impl NetworkPass<'_> {
    /// Saves the object, sends a call and ends the pass. The call is not repeated while it may
    /// still take effect: an address passes to others, and a late call would then act on theirs.
    fn start<T>(&mut self, step: &str, call: &Call) -> Result<Progress<T>> {
        self.object.stage()?;
        jobs::start(self.cloud, step, call)
    }

    /// Lists the cluster's other isolated networks.
    fn siblings(&self) -> Result<Vec<Object<IsolatedNetwork>>> {
        let own = &self.object.metadata;
        let mut networks = cluster_objects::in_same_cluster(own).list()?;
        networks.retain(|network| network.metadata.uid != own.uid);
        Ok(networks)
    }
}

impl Controller for IsolatedNetwork {
    fn reconcile(object: &mut Subject<Self>) -> Result<Progress> {
        pass::requeue_after(settings::long_period()?);
        // The host detects copies of this object by its mark.
        pass::mark()?;
        let result = provision(object);
        cluster_objects::report_on_cluster(&title(object), object.status.readiness.ready, result)
    }

    fn delete(object: &mut Subject<Self>) -> Result<Progress<Gone>> {
        pass::requeue_after(settings::long_period()?);
        if teardown::has_no_resources(object) {
            return Ok(Done(Gone));
        }
        let result = domain(object).and_then(|domain| {
            ready!(in_use::wait_for_machines(object, &domain)?);
            run_steps(object, &domain, |state| state.tear_down())
        });
        cluster_objects::report_on_cluster(&title(object), false, result)
    }
}

fn provision(object: &mut Subject<IsolatedNetwork>) -> Result<Progress> {
    let mut clusters = ready!(Clusters::read()?);
    let domain = domain(object)?;
    if domain.spec.zone.id.is_empty() {
        return Ok(wait("WaitingForZone").because("the failure domain has not found its zone"));
    }
    run_steps(object, &domain, |state| {
        let network = ready!(state.network()?);
        state.object.status.routing_mode = network.ip4routing.clone();
        if !network.is_routed() {
            ready!(state.endpoint(&network, &mut clusters)?);
        }
        ready!(state.open_firewall(&network, &clusters.infra)?);
        state.object.status.readiness.ready = true;
        Ok(Done(()))
    })
}

/// Calls `run` once the last call's job has ended.
fn run_steps<T>(
    object: &mut Subject<IsolatedNetwork>,
    domain: &Object<FailureDomain>,
    run: impl FnOnce(&mut NetworkPass) -> Result<Progress<T>>,
) -> Result<Progress<T>> {
    let cloud = Cloud::of(domain)?;
    let last = ready!(jobs::follow(&object.metadata, &object.spec.id, &cloud)?);
    let mut state = NetworkPass {
        object,
        cloud: &cloud,
        last,
        domain,
    };
    // Any step's call would replace the record of the failure.
    state.drop_claim_on_failed_rule();
    run(&mut state)
}

fn domain(object: &Object<IsolatedNetwork>) -> Result<Object<FailureDomain>> {
    cluster_objects::domain(&object.metadata, &object.spec.failure_domain_name)
}

fn title(object: &IsolatedNetwork) -> String {
    format!("network {}", object.spec.name)
}
