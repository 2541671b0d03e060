//! Destroys a VM, and expunges it if the user may.

use capwasm_sdk::prelude::*;

use crate::cloud::{Call, Cloud, Role, failure};
use crate::jobs::{self, Last};

const EXPUNGE: &str = "destroy and expunge the VM";
const DESTROY: &str = "destroy the VM";

pub fn has_begun(last: &Last) -> bool {
    last.of(EXPUNGE).or(last.of(DESTROY)).is_some()
}

pub fn has_succeeded(last: &Last) -> bool {
    last.succeeded(EXPUNGE) || last.succeeded(DESTROY)
}

/// Destroys the VM with a data disk, whose ID may be empty, and ends the pass.
pub fn destroy<T>(id: &str, disk: &str, cloud: &Cloud, last: &Last) -> Result<Progress<T>> {
    ready!(expunge(id, disk, cloud, last)?);
    jobs::start_repeatable(cloud, DESTROY, &call(id, disk))
}

/// Destroys and expunges the VM, and ends the pass. It is done at once if the user may not expunge.
pub fn expunge(id: &str, disk: &str, cloud: &Cloud, last: &Last) -> Result<Progress> {
    // Newer servers also check the user's role, which no call reveals beforehand.
    let was_refused = last.of(DESTROY).is_some_and(|it| !it.expired)
        || last
            .failure(EXPUNGE)
            .is_some_and(|it| forbids_expunging(&it));
    if was_refused || !may_expunge(cloud)? {
        return Ok(Done(()));
    }
    match jobs::start_repeatable(cloud, EXPUNGE, &call(id, disk).with("expunge", true)) {
        Err(error) if forbids_expunging(&error) => Ok(Done(())),
        result => result,
    }
}

fn call(id: &str, disk: &str) -> Call {
    Call::new("destroyVirtualMachine")
        .with("id", id)
        .with_non_empty("volumeids", disk)
}

fn forbids_expunging(error: &Error) -> bool {
    // The step's own name is in the message too.
    let message = error.to_string().replace(EXPUNGE, "").to_lowercase();
    message.contains("expung") && (error.status() == Some(530) || failure::is_refusal(error))
}

/// Whether expunging is worth a try, which it is if the user may not ask.
fn may_expunge(cloud: &Cloud) -> Result<bool> {
    if cloud.identity.secret_role != Role::User {
        return Ok(true);
    }
    match cloud.session.read(&Call::new("listCapabilities")) {
        Err(error) if failure::is_not_allowed(&error) => Ok(true),
        reply => Ok(reply?["capability"]["allowuserexpungerecovervm"] == true),
    }
}
