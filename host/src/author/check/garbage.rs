//! What Kubernetes' garbage collector does, in the background way.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::objects::{Item, Objects};
use crate::kube::error::CallResult;

pub async fn step(objects: &Objects) -> CallResult<()> {
    let all = objects.all().await?;
    let uids = HashSet::<_>::from_iter(all.iter().map(Item::uid));
    let exists = |owner: &&Value| owner["uid"].as_str().is_some_and(|uid| uids.contains(uid));
    for item in &all {
        let left = Vec::from_iter(item.owners().iter().filter(exists));
        if left.len() == item.owners().len() {
            continue;
        }
        let patch = json!({"metadata": {"ownerReferences": left}});
        match left.is_empty() {
            true => objects.delete(&mut item.clone()).await?,
            false => objects.amend(&mut item.clone(), patch).await?,
        }
    }
    Ok(())
}
