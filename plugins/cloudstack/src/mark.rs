//! An object's mark, and where CloudStack has room for it.

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Error, Result, pass};
use serde::de::DeserializeOwned;

/// The key among a VM's details. Any user may give one when deploying, and every list shows it.
pub const VM_DETAIL: &str = "capwasm.mark";
/// The reason with which the host refuses what is another object's.
pub const NOT_OWNER: &str = "NotOwner";

const ANNOTATION: &str = "capwasm.cluster.x-k8s.io/mark";
/// The API's limit on a description or a display text.
const LONGEST_DESCRIPTION: usize = 255;

/// The subject's mark as the description of a network, a VPC or an affinity group.
pub fn description() -> Result<String> {
    let mark = pass::mark()?;
    if mark.text.len() <= LONGEST_DESCRIPTION {
        Ok(mark.text)
    } else {
        Ok(mark.name)
    }
}

/// Those of the objects that are not being deleted, from all namespaces and as the API server has
/// them. The subject is left out, and so are its copies and whatever it was handed over from.
pub fn strangers<T: DeserializeOwned>(objects: Api<T>) -> Result<Vec<Object<T>>> {
    let own = pass::mark()?.text;
    let mut objects = objects.all_namespaces().not_deleting().live().list()?;
    objects.retain(|object| object.metadata.annotations.get(ANNOTATION) != Some(&own));
    Ok(objects)
}

pub fn is_refusal(error: &Error) -> bool {
    error.reason() == NOT_OWNER
}
