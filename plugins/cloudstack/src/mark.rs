//! An object's mark, and where CloudStack has room for it.

use capwasm_sdk::kube::{Api, Metadata, Object};
use capwasm_sdk::{Error, Result, pass};
use serde::de::DeserializeOwned;

/// The key among a VM's details. Any user may give one when deploying, and every list shows it.
pub const VM_DETAIL: &str = "capwasm.mark";
/// The reason with which the host refuses what is another object's.
pub const NOT_OWNER: &str = "NotOwner";

const ANNOTATION: &str = "capwasm.cluster.x-k8s.io/mark";
/// Begins with the mark of a machine that has taken over by its provider ID.
const HOLDER_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/provider-id-holder";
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

/// Which namespace a thing was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whose {
    Ours,
    Anothers,
    /// It has no mark, or only the short form, which names no namespace.
    Unmarked,
}

/// Reads a description for a subject in `namespace`.
pub fn whose(description: &str, namespace: &str) -> Result<Whose> {
    let Some(owner) = namespace_in(description) else {
        return Ok(Whose::Unmarked);
    };
    // After a handover, the subject's mark names the namespace that it came from.
    if owner == namespace || namespace_in(&pass::mark()?.text) == Some(owner) {
        Ok(Whose::Ours)
    } else {
        Ok(Whose::Anothers)
    }
}

fn namespace_in(mark: &str) -> Option<&str> {
    let [namespace, _, random] = Vec::from_iter(mark.split('/'))[..] else {
        return None;
    };
    let is_random = random.len() == 16 && random.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_random.then_some(namespace)
}

/// Whether a machine other than the subject has this mark.
pub fn is_on(machine: &Metadata, mark: &str) -> bool {
    let records = [ANNOTATION, HOLDER_ANNOTATION].map(|key| machine.annotations.get(key));
    let mut records = records.into_iter().flatten();
    records.any(|record| record.split(' ').next() == Some(mark))
}

/// Those of the objects that are not being deleted, from all namespaces and as the API server has
/// them. The subject is left out, and so are its copies and whatever it was handed over from.
pub fn strangers<T: DeserializeOwned>(objects: Api<T>) -> Result<Vec<Object<T>>> {
    with_other_marks(objects.not_deleting().live())
}

/// Like [`strangers`], from the cache and with those that are being deleted.
pub fn with_other_marks<T: DeserializeOwned>(objects: Api<T>) -> Result<Vec<Object<T>>> {
    let own = pass::mark()?.text;
    let mut objects = objects.all_namespaces().list()?;
    objects.retain(|object| object.metadata.annotations.get(ANNOTATION) != Some(&own));
    Ok(objects)
}

pub fn is_refusal(error: &Error) -> bool {
    error.reason() == NOT_OWNER
}
