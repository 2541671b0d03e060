//! The `WasmPlugin` object, which each shard keeps for each plugin.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::shelf::Shelf;
use crate::clients::resource::Resource;
use crate::contract::conditions::{self, Stamp};
use crate::contract::metadata::label;
use crate::contract::schema::Shape;
use crate::load::Refusal;
use crate::model::call::{Condition, Event};
use crate::model::clock::timestamp;
use crate::model::error::{CallError, CallResult};
use crate::model::names::{GROUP, PLUGIN_LABEL, SHARD_LABEL};
use crate::model::outcome::Cause;
use crate::model::patch;
use crate::model::path::Projection;
use crate::model::text::{MESSAGE_BYTES, shorten};
use crate::write::{Notice, Recorder, Reference, Repeat};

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

/// Merges each of `patches` into the status in turn, and sets or removes these conditions.
pub async fn write(
    shelf: &mut Shelf<'_>,
    patches: &[Value],
    conditions: &[(&str, Option<Condition>)],
) -> CallResult<()> {
    let stamp = Stamp {
        now: &timestamp(),
        generation: None,
    };
    update(shelf, |object| {
        for status in patches {
            patch::apply(object, &json!({"status": status}));
        }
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

/// Sends a Warning event about this shard's, and logs it.
pub async fn warn(shelf: &mut Shelf<'_>, recorder: &Recorder, cause: &Cause) -> CallResult<()> {
    tracing::warn!("{cause}");
    let (resource, name) = (Arc::new(resource()), name(shelf).await?);
    if let Some(object) = shelf.cache.peek(&resource, &shelf.plugin.sibling(&name)) {
        let event = Event {
            warning: true,
            reason: cause.reason.clone(),
            message: shorten(cause.message.clone(), MESSAGE_BYTES),
        };
        let about = Reference::to(&resource, &object);
        recorder.record(
            Notice { about, event },
            &"capwasm".into(),
            Repeat::Occurrence,
        );
    }
    Ok(())
}

/// This shard's, if it is there.
pub async fn find(shelf: &mut Shelf<'_>) -> CallResult<Option<Value>> {
    let name = name(shelf).await?;
    shelf.get(&resource(), &name).await
}

/// The first shard's is named after the plugin, and each other's `PLUGIN.SHARD`.
async fn name(shelf: &mut Shelf<'_>) -> CallResult<String> {
    let plugin = &*shelf.plugin.name;
    Ok(match shelf.get(&resource(), plugin).await? {
        Some(first) if !shelf.is_ours(&first) => second_name(shelf),
        _ => plugin.into(),
    })
}

fn second_name(shelf: &Shelf<'_>) -> String {
    let shard = shelf.shard.id();
    format!(
        "{}.{}",
        shelf.plugin.name,
        shard.as_deref().unwrap_or("all")
    )
}

async fn get_or_create(shelf: &mut Shelf<'_>) -> CallResult<Value> {
    let (resource, plugin) = (resource(), &*shelf.plugin.name);
    let (name, second) = (&*name(shelf).await?, second_name(shelf));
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
