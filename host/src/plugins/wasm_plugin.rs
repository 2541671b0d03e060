//! The `WasmPlugin` object, which each shard keeps for each plugin.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::shelf::Shelf;
use crate::clients::resource::Resource;
use crate::contract::conditions::{self, Stamp};
use crate::contract::metadata::label;
use crate::contract::schema::Shape;
use crate::load::Refusal;
use crate::model::call::Condition;
use crate::model::clock::timestamp;
use crate::model::error::{CallError, CallResult};
use crate::model::names::{GROUP, PLUGIN_LABEL, SHARD_LABEL};
use crate::model::patch;
use crate::model::path::Projection;
use crate::model::text::{MESSAGE_BYTES, shorten};

pub const SERVING: &str = "Serving";
pub const CANARY: &str = "Canary";

/// As much of the CRD as the conditions need: they have Kubernetes' own format.
static SHAPE: LazyLock<Shape> = LazyLock::new(|| {
    let condition = json!({"required": ["message"], "x-kubernetes-preserve-unknown-fields": true});
    let status = json!({"properties": {"conditions": {"items": condition}}});
    let version = json!({"schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
    Shape::of_crd(&Value::Null, &version)
});

pub fn resource() -> Resource {
    Resource::new(
        &format!("{GROUP}/v1alpha1"),
        "WasmPlugin",
        "wasmplugins",
        true,
    )
}

pub fn stopped() -> Condition {
    Condition::new(SERVING, false, "Stopped", "no controller is running")
}

pub fn denied(type_: &str, refusal: &Refusal) -> Condition {
    let cause = refusal.cause();
    Condition::new(
        type_,
        false,
        &cause.reason,
        &shorten(cause.message, MESSAGE_BYTES),
    )
}

/// Merges `status` in, and sets or removes these conditions.
pub async fn write(
    shelf: &mut Shelf<'_>,
    status: Value,
    conditions: &[(&str, Option<Condition>)],
) -> CallResult<()> {
    let stamp = Stamp {
        now: &timestamp(),
        generation: None,
    };
    update(shelf, |object| {
        patch::apply(object, &json!({"status": status}));
        for (type_, condition) in conditions {
            conditions::set(object, &SHAPE, type_, condition.as_ref(), stamp);
        }
    })
    .await
}

pub async fn update(shelf: &mut Shelf<'_>, change: impl FnOnce(&mut Value)) -> CallResult<()> {
    let stored = get_or_create(shelf).await?;
    let mut wanted = stored.clone();
    change(&mut wanted);
    shelf
        .update(&resource(), &stored, &wanted, Some("status"))
        .await
}

/// The first shard's is named after the plugin, and each other's `PLUGIN.SHARD`.
async fn get_or_create(shelf: &mut Shelf<'_>) -> CallResult<Value> {
    let (resource, plugin) = (resource(), &*shelf.plugin.name);
    let second = format!("{plugin}.{}", shelf.shard.id().as_deref().unwrap_or("all"));
    let name = match shelf.get(&resource, plugin).await? {
        Some(first) if !shelf.is_ours(&first) => &second,
        _ => plugin,
    };
    if shelf.get(&resource, name).await?.is_none() {
        let metadata = json!({"name": name, "annotations": {PLUGIN_LABEL: plugin}});
        let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata});
        shelf.create(&resource, object).await?;
    }
    if name == plugin && shelf.get(&resource, &second).await?.is_some() {
        shelf.delete(&resource, &second).await?;
    }
    (shelf.get(&resource, name).await?)
        .ok_or_else(|| CallError::not_found("the WasmPlugin was deleted"))
}

pub fn plugin_of(wasm_plugin: &Value) -> &str {
    let metadata = &wasm_plugin["metadata"];
    let noted = metadata["annotations"][PLUGIN_LABEL].as_str();
    noted.or(metadata["name"].as_str()).unwrap_or_default()
}

/// Frees the plugin's own name if hosts have just been split or joined: one of everything
/// cannot run beside one of a part. Each host does this once, so that none fight over it.
pub async fn take_over(shelf: &mut Shelf<'_>) -> CallResult<()> {
    let first = shelf.get(&resource(), &shelf.plugin.name).await?;
    match first
        .is_some_and(|first| label(&first, SHARD_LABEL).is_some() != shelf.shard.id().is_some())
    {
        true => shelf.delete(&resource(), &shelf.plugin.name).await,
        false => Ok(()),
    }
}

/// Those of every shard, since some may have no host any more.
pub async fn remove(shelf: &mut Shelf<'_>) -> CallResult<()> {
    let fields = Projection::metadata(&["annotations"]);
    for found in shelf.list(&resource(), None, fields).await? {
        if *plugin_of(&found.value()) == *shelf.plugin.name {
            shelf.delete(&resource(), &found.key.name).await?;
        }
    }
    Ok(())
}
