//! Checks that the credentials still lead to the CloudStack account that has an object's resources.
//!
//! Each object records its backend: the account and the ID of its domain, or the ID of the project.
//! IDs differ between installations, and another account's keys may not see the resources.
//!
//! New resources are created in the backend that the failure domain records. That record also
//! applies to an object from another provider, until the object has found its own resource.

use capwasm_sdk::kube::{Metadata, Object};
use capwasm_sdk::{Error, Result, pass};

use crate::cloud::response_types::Zone;
use crate::cloud::{Cloud, failure};
use crate::kinds::FailureDomain;
use crate::{cluster_objects, settings};

/// The annotation in which the host stores the value given to [`pass::set_backend`].
const RECORD: &str = "capwasm.cluster.x-k8s.io/backend";
/// This annotation distinguishes a record that an administrator removed from one that never
/// existed.
const WAS_RECORDED: &str = "cloudstack.capwasm.cluster.x-k8s.io/backend-recorded";
/// The annotation in which earlier releases stored the record, on machines only.
const EARLIER_RECORD: &str = "cloudstack.capwasm.cluster.x-k8s.io/vm-owner";

/// Records that the subject has a resource in `cloud`, or is about to create one.
pub fn record(subject: &mut Metadata, cloud: &Cloud) -> Result<()> {
    let annotations = &mut subject.annotations;
    annotations.remove(EARLIER_RECORD);
    annotations.insert(WAS_RECORDED.to_owned(), "true".to_owned());
    pass::set_backend(&cloud.identity.owner())
}

/// Records the backend before a call that creates a resource. It fails if the resource would be
/// created in an account other than the failure domain's.
pub fn record_for_creation(subject: &mut Metadata, cloud: &Cloud) -> Result<()> {
    // A failure domain has no record until its network is ready.
    if !was_recorded(subject) || recorded(&cloud.domain_metadata).is_some() {
        confirm_by_domain(&cloud.identity.owner(), cloud)?;
    }
    record(subject, cloud)
}

/// Records the backend on a failure domain, unless that would replace a record which other objects
/// depend on. Every account sees public zones and shared networks, so finding them proves nothing.
pub fn record_on_domain(domain: &mut Object<FailureDomain>, cloud: &Cloud) -> Result<()> {
    let owner = cloud.identity.owner();
    if domain_accepts(&owner, cloud)? || holders(cloud)?.is_empty() {
        record(&mut domain.metadata, cloud)?;
    }
    Ok(())
}

fn recorded(object: &Metadata) -> Option<&str> {
    let annotations = &object.annotations;
    let record = annotations.get(RECORD).or(annotations.get(EARLIER_RECORD));
    record.map(String::as_str)
}

pub fn was_recorded(object: &Metadata) -> bool {
    object.annotations.contains_key(WAS_RECORDED)
}

/// Succeeds if a resource that `cloud` does not list can be treated as deleted. It bypasses the
/// cache to ask CloudStack who the caller is, so it also fails while every list comes back empty.
pub fn confirm(subject: &Metadata, cloud: &Cloud) -> Result<()> {
    let owner = cloud.current_owner()?;
    if pass::check_backend(&owner)? {
        return Ok(());
    }
    confirm_with(subject, &owner, cloud)
}

/// Performs the check of [`confirm`] for an object other than the subject.
pub fn confirm_for(object: &Metadata, cloud: &Cloud) -> Result<()> {
    confirm_with(object, &cloud.current_owner()?, cloud)
}

fn confirm_with(object: &Metadata, owner: &str, cloud: &Cloud) -> Result<()> {
    compare(object, owner)?;
    if was_recorded(object) || recorded(object).is_some() {
        return Ok(());
    }
    confirm_by_domain(owner, cloud)
}

fn confirm_by_domain(owner: &str, cloud: &Cloud) -> Result<()> {
    if domain_accepts(owner, cloud)? {
        return Ok(());
    }
    let domain = &cloud.domain_metadata;
    let detail = match recorded(domain) {
        Some(recorded) => format!("and no longer to {recorded}"),
        None => "where nothing of the failure domain's has been seen".to_owned(),
    };
    let message = format!(
        "the credentials lead to {owner}, {detail}; correct them, or if they are right, set the \
         annotation {RECORD} of CloudStackFailureDomain {} to \"{owner}\"",
        domain.name
    );
    Err(Error::new(failure::WRONG_BACKEND, message))
}

/// Whether the failure domain's resources belong to `owner`. If the failure domain has no record,
/// the records of its machines, networks and groups decide.
fn domain_accepts(owner: &str, cloud: &Cloud) -> Result<bool> {
    if let Some(recorded) = recorded(&cloud.domain_metadata) {
        return Ok(recorded == owner);
    }
    if was_recorded(&cloud.domain_metadata) {
        return Ok(true);
    }
    let holders = holders(cloud)?;
    if holders.is_empty() {
        let zone = cloud.zone_id();
        return Ok(zone.is_empty() || cloud.get::<Zone>(zone)?.is_some());
    }
    Ok(holders.iter().any(|it| recorded(it) == Some(owner)))
}

fn holders(cloud: &Cloud) -> Result<Vec<Metadata>> {
    cluster_objects::resource_holders(&cloud.domain_metadata, &cloud.domain)
}

/// Fails if the object records a backend other than `owner`.
pub fn compare(object: &Metadata, owner: &str) -> Result<()> {
    for key in [RECORD, EARLIER_RECORD] {
        if let Some(recorded) = object.annotations.get(key).filter(|it| *it != owner) {
            let message = format!(
                "the credentials lead to {owner}, and no longer to {recorded}; \
                 restore them, or remove the annotation {key} if that is gone permanently"
            );
            return Err(Error::new(failure::WRONG_BACKEND, message));
        }
    }
    Ok(())
}

/// Reports this pass's failure on the CloudStackCluster, and requeues after one poll period. With
/// backoff alone, the failure would stay there long after CloudStack has recovered.
pub fn report_unavailable() -> Result<()> {
    pass::report_backend_unavailable();
    pass::requeue_after(settings::poll_period()?);
    Ok(())
}
