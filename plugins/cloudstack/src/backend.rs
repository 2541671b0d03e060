//! Whether the CloudStack that answers is the one that holds an object's resources.
//!
//! An object records the account and the ID of its domain, or the ID of the project. IDs differ
//! between installations, and the keys of another account may not see what this one made.
//!
//! A failure domain's record says where new things are made. It also stands in for the record of
//! an object that another provider made, until that object has seen its own resource.

use capwasm_sdk::kube::{Metadata, Object};
use capwasm_sdk::{Error, Result, pass};

use crate::cloud::items::Zone;
use crate::cloud::{Cloud, failure};
use crate::kinds::FailureDomain;
use crate::{family, settings};

/// Where the host keeps what [`pass::set_backend`] was given.
const RECORD: &str = "capwasm.cluster.x-k8s.io/backend";
/// Tells a record that an administrator has removed from one that was never made.
const WAS_RECORDED: &str = "cloudstack.capwasm.cluster.x-k8s.io/backend-recorded";
/// Where earlier releases kept the same record, on machines only.
const EARLIER_RECORD: &str = "cloudstack.capwasm.cluster.x-k8s.io/vm-owner";

/// Records that the subject has something in `cloud`, or is about to.
pub fn record(subject: &mut Metadata, cloud: &Cloud) -> Result<()> {
    let annotations = &mut subject.annotations;
    annotations.remove(EARLIER_RECORD);
    annotations.insert(WAS_RECORDED.to_owned(), "true".to_owned());
    pass::set_backend(&cloud.identity.owner())
}

/// Like [`record`], before a call that makes something. It fails if that would end up in another
/// account than the failure domain's.
pub fn record_for_creation(subject: &mut Metadata, cloud: &Cloud) -> Result<()> {
    // A failure domain has no record until its network is ready.
    if !was_recorded(subject) || recorded(&cloud.domain_metadata).is_some() {
        confirm_by_domain(&cloud.identity.owner(), cloud)?;
    }
    record(subject, cloud)
}

/// Like [`record`], for a failure domain. Anybody sees a public zone and a shared network, so
/// finding those does not replace the record while something depends on it.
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

/// Succeeds if what `cloud` does not list can be taken to be gone. CloudStack is asked anew who
/// the caller is, which also fails while it answers every list with nothing.
pub fn confirm(subject: &Metadata, cloud: &Cloud) -> Result<()> {
    let owner = cloud.current_owner()?;
    if pass::check_backend(&owner)? {
        return Ok(());
    }
    confirm_with(subject, &owner, cloud)
}

/// Like [`confirm`], for an object other than the subject.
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
    let doubt = match recorded(domain) {
        Some(recorded) => format!("and no longer to {recorded}"),
        None => "where nothing of the failure domain's has been seen".to_owned(),
    };
    let message = format!(
        "the credentials lead to {owner}, {doubt}; correct them, or if they are right, set the \
         annotation {RECORD} of CloudStackFailureDomain {} to \"{owner}\"",
        domain.name
    );
    Err(Error::new(failure::WRONG_BACKEND, message))
}

/// Whether the failure domain's resources are `owner`'s, by its record or else by their objects'.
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
    family::resource_holders(&cloud.domain_metadata, &cloud.domain)
}

/// Fails if the object records another owner.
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

/// Has the failure of this pass shown on the CloudStackCluster, and looks again after a period,
/// since backoff alone would keep it there long after CloudStack is back.
pub fn report_unavailable() -> Result<()> {
    pass::report_backend_unavailable();
    pass::requeue_after(settings::period()?);
    Ok(())
}
