//! Whether the CloudStack that answers is the one that holds an object's resources.
//!
//! An object records the account and the ID of its domain, or the ID of the project. IDs differ
//! between installations, and the keys of another account may not see what this one made.

use capwasm_sdk::kube::Metadata;
use capwasm_sdk::{Error, Result, pass};

use crate::cloud::items::Zone;
use crate::cloud::{Cloud, failure};
use crate::settings;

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
    // What another provider made has no record, but its failure domain has the zone's ID.
    let zone = cloud.zone_id();
    if was_recorded(object) || zone.is_empty() || cloud.get::<Zone>(zone)?.is_some() {
        return Ok(());
    }
    let message = format!(
        "the credentials lead to a CloudStack without the failure domain's zone {zone}; \
         restore them, or remove the finalizer if that zone is gone permanently"
    );
    Err(Error::new(failure::WRONG_BACKEND, message))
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
