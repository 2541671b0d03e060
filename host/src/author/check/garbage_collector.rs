//! A stand-in for Kubernetes' garbage collector, with background deletion only.

use std::collections::HashSet;

use capwasm_testenv::{Client, Object};
use serde_json::{Value, json};

use super::objects::Objects;
use crate::kube::error::CallResult;

/// Deletes each object whose owners are all gone, and removes other references to missing owners.
pub async fn collect(objects: &Objects) -> CallResult<()> {
    let all = objects.all().await?;
    let uids = HashSet::<_>::from_iter(all.iter().map(Object::uid));
    let exists = |owner: &&Value| owner["uid"].as_str().is_some_and(|uid| uids.contains(uid));
    for object in &all {
        let owners = Vec::from_iter(object.owners().iter().filter(exists));
        if owners.len() == object.owners().len() {
            continue;
        }
        if owners.is_empty() {
            objects.delete(object).await?;
        } else {
            let patch = json!({"metadata": {"ownerReferences": owners}});
            objects.patch(object, patch).await?;
        }
    }
    Ok(())
}
