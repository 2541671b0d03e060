//! A stand-in for Kubernetes' garbage collector, with background deletion only.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{Client, Object};

/// Deletes each object whose owners are all gone, and removes other references to missing owners.
/// An owner counts as gone unless it is in `all`, so that list must be complete and current.
pub async fn collect<C: Client>(client: &C, all: &[Object]) -> Result<(), C::Error> {
    let uids = HashSet::<_>::from_iter(all.iter().map(Object::uid));
    let exists = |owner: &&Value| owner["uid"].as_str().is_some_and(|uid| uids.contains(uid));
    for object in all {
        let owners = Vec::from_iter(object.owners().iter().filter(exists));
        if owners.len() == object.owners().len() {
            continue;
        }
        if owners.is_empty() {
            client.delete(object).await?;
        } else {
            let patch = json!({"metadata": {"ownerReferences": owners}});
            client.patch(object, patch).await?;
        }
    }
    Ok(())
}
