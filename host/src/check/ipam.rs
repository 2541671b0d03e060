//! What the in-cluster IPAM provider does: it answers claims on an `InClusterIPPool`.

use std::net::IpAddr;

use serde_json::json;

use super::crds;
use super::objects::{Item, Objects};
use crate::contract::metadata::is_terminating;
use crate::model::error::CallResult;

pub async fn step(objects: &Objects) -> CallResult<()> {
    for mut claim in objects.list(&crds::claims()).await? {
        let pool = objects.follow(&claim, &claim["spec"]["poolRef"]).await?;
        let Some(pool) = pool.filter(|_| !is_terminating(&claim)) else {
            continue;
        };
        let taken = objects.list(&crds::addresses()).await?;
        if !taken.iter().any(|address| address.key == claim.key) {
            let Some(address) = first_free(&pool, &taken) else {
                continue;
            };
            let kind = crds::addresses();
            let metadata = json!({
                "name": claim.key.name, "namespace": claim.key.namespace,
                "ownerReferences": [claim.reference()],
            });
            let spec = json!({
                "address": address, "prefix": pool["spec"]["prefix"], "gateway": pool["spec"]["gateway"],
                "claimRef": {"name": claim.key.name}, "poolRef": claim["spec"]["poolRef"],
            });
            let object = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": spec});
            objects.create(&object).await?;
        }
        let status = json!({"addressRef": {"name": claim.key.name}});
        objects.amend(&mut claim, json!({"status": status})).await?;
    }
    Ok(())
}

/// Counting up from the start of the pool's first range. A check needs only a few.
fn first_free(pool: &Item, taken: &[Item]) -> Option<String> {
    let range = pool.text("/spec/addresses/0");
    let start: IpAddr = range.split(['-', '/']).next()?.trim().parse().ok()?;
    let at = |offset: u8| match start {
        IpAddr::V4(start) => IpAddr::V4(start.to_bits().wrapping_add(offset.into()).into()),
        IpAddr::V6(start) => IpAddr::V6(start.to_bits().wrapping_add(offset.into()).into()),
    };
    let is_free = |address: &String| {
        address != pool.text("/spec/gateway")
            && taken.iter().all(|it| it.text("/spec/address") != address)
    };
    // A network's own address is none to give.
    let offsets = u8::from(range.contains('/'))..=u8::MAX;
    offsets.map(|offset| at(offset).to_string()).find(is_free)
}
