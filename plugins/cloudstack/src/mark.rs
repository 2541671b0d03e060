//! Reads and writes ownership marks in the fields that CloudStack has for free text.

use capwasm_sdk::kube::{Api, Metadata, Object};
use capwasm_sdk::{Error, Result, pass};
use serde::de::DeserializeOwned;

use crate::names;

/// The key of the mark in a VM's details. Any user may set details, and every list shows them.
pub const VM_DETAIL: &str = "capwasm.mark";
/// The reason with which the host refuses a resource that belongs to another object.
pub const NOT_OWNER: &str = "NotOwner";

const ANNOTATION: &str = "capwasm.cluster.x-k8s.io/mark";
/// This annotation starts with the mark of a machine that has adopted a VM by its provider ID.
const HOLDER_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/provider-id-holder";
/// The number of hexadecimal digits in the last part of a mark.
const RANDOM_DIGITS: usize = 16;
/// The API's limit on a description or a display text.
const MAX_DESCRIPTION_LENGTH: usize = 255;

/// Returns the subject's mark as the description of a network, a VPC or an affinity group.
pub fn description() -> Result<String> {
    let mark = pass::mark()?;
    if mark.text.len() <= MAX_DESCRIPTION_LENGTH {
        Ok(mark.text)
    } else {
        Ok(mark.name)
    }
}

/// Gives a new object a mark that depends only on its name and its Cluster's UID.
///
/// The host would derive one from the object's own UID. But a restore of etcd may forget an object
/// that the plugin has created, and the one that replaces it must own what the first has made.
pub fn derive_from_cluster(object: &mut Metadata, cluster: &Metadata) {
    let random = &names::digest(&cluster.uid)[..RANDOM_DIGITS];
    let mark = format!("{}/{}/{random}", cluster.namespace, object.name);
    object.annotations.insert(ANNOTATION.to_owned(), mark);
}

/// The namespace that a resource was created for, according to its mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkOwner {
    ThisNamespace,
    OtherNamespace,
    /// The resource has no mark, or only the short form, which names no namespace.
    Unmarked,
}

/// Compares the mark in a resource's description with `namespace`, which is the subject's.
pub fn owner_of(description: &str, namespace: &str) -> Result<MarkOwner> {
    let Some(owner) = namespace_in(description) else {
        return Ok(MarkOwner::Unmarked);
    };
    // After a handover, the subject's mark names the namespace that it came from.
    if owner == namespace || namespace_in(&pass::mark()?.text) == Some(owner) {
        Ok(MarkOwner::ThisNamespace)
    } else {
        Ok(MarkOwner::OtherNamespace)
    }
}

fn namespace_in(mark: &str) -> Option<&str> {
    let [namespace, _, random] = Vec::from_iter(mark.split('/'))[..] else {
        return None;
    };
    let is_random =
        random.len() == RANDOM_DIGITS && random.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_random.then_some(namespace)
}

/// Whether `machine`, which is not the subject, has this mark.
pub fn is_on(machine: &Metadata, mark: &str) -> bool {
    let records = [ANNOTATION, HOLDER_ANNOTATION].map(|key| machine.annotations.get(key));
    let mut records = records.into_iter().flatten();
    records.any(|record| record.split(' ').next() == Some(mark))
}

/// Lists the objects in all namespaces, live from the API server, except those being deleted and
/// those with the subject's mark: the subject, its copies, and the source of its handover.
pub fn live_with_other_marks<T: DeserializeOwned>(objects: Api<T>) -> Result<Vec<Object<T>>> {
    with_other_marks(objects.not_deleting().live())
}

/// Lists the objects in all namespaces that do not have the subject's mark.
pub fn with_other_marks<T: DeserializeOwned>(objects: Api<T>) -> Result<Vec<Object<T>>> {
    let own = pass::mark()?.text;
    let mut objects = objects.all_namespaces().list()?;
    objects.retain(|object| object.metadata.annotations.get(ANNOTATION) != Some(&own));
    Ok(objects)
}

pub fn is_refusal(error: &Error) -> bool {
    error.reason() == NOT_OWNER
}
