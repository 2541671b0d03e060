//! The `WasmPlugin` object, which each shard keeps for each plugin.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::capi::Cause;
use crate::kube::events::{Event, Notice, Reference, Repeat};
use crate::kube::metadata::{annotation, label};
use crate::kube::names::{GROUP, PLUGIN_LABEL, SHARD_LABEL};
use crate::kube::{CallError, CallResult, EventRecorder, Projection, Resource};
use crate::plugin::plugin_store::{PluginStore, name_of};
use crate::util::text::{MESSAGE_BYTES, shorten};

pub fn resource() -> Resource {
    let api_version = format!("{GROUP}/v1alpha1");
    Resource::new(&api_version, "WasmPlugin", "wasmplugins", true)
}

/// Patches the status with what `change` does to it, after creating the object if need be.
pub async fn update(
    store: &mut PluginStore<'_>,
    change: impl FnOnce(&mut Value),
) -> CallResult<()> {
    let stored = get_or_create(store).await?;
    let mut wanted = stored.clone();
    change(&mut wanted);
    patch_status(store, &stored, &wanted).await
}

pub async fn patch_status(store: &mut PluginStore<'_>, from: &Value, to: &Value) -> CallResult<()> {
    store.update(&resource(), from, to, Some("status")).await
}

/// Sends a Warning event about this shard's `WasmPlugin`, and logs it.
pub async fn warn(
    store: &mut PluginStore<'_>,
    recorder: &EventRecorder,
    cause: &Cause,
) -> CallResult<()> {
    tracing::warn!("{cause}");
    let resource = Arc::new(resource());
    let name = name(store).await?;
    if let Some(object) = store.cache.peek(&resource, &store.plugin.sibling(&name)) {
        let event = Event {
            warning: true,
            reason: cause.reason.clone(),
            message: shorten(cause.message.clone(), MESSAGE_BYTES),
        };
        let about = Reference::to(&resource, &object);
        let notice = Notice { about, event };
        recorder.record(notice, &"capwasm".into(), Repeat::Occurrence);
    }
    Ok(())
}

/// Returns this shard's `WasmPlugin`, if it exists.
pub async fn find(store: &mut PluginStore<'_>) -> CallResult<Option<Value>> {
    let name = name(store).await?;
    store.get(&resource(), &name).await
}

/// The first shard's `WasmPlugin` has the plugin's name, and each other is named `PLUGIN.SHARD`.
async fn name(store: &mut PluginStore<'_>) -> CallResult<String> {
    let plugin = &*store.plugin.name;
    Ok(match store.get(&resource(), plugin).await? {
        Some(first) if !store.is_ours(&first) => name_with_shard(store),
        _ => plugin.into(),
    })
}

fn name_with_shard(store: &PluginStore<'_>) -> String {
    let shard = store.shard.id().unwrap_or_else(|| "all".into());
    format!("{}.{shard}", store.plugin.name)
}

async fn get_or_create(store: &mut PluginStore<'_>) -> CallResult<Value> {
    let resource = resource();
    let plugin = &*store.plugin.name;
    let name = &*name(store).await?;
    let with_shard = name_with_shard(store);
    if store.get(&resource, name).await?.is_none() {
        let metadata = json!({"name": name, "annotations": {PLUGIN_LABEL: plugin}});
        let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata});
        store.create(&resource, object).await?;
    }
    if name == plugin && store.get(&resource, &with_shard).await?.is_some() {
        store.delete(&resource, &with_shard).await?;
    }
    let found = store.get(&resource, name).await?;
    found.ok_or_else(|| CallError::not_found("the WasmPlugin was deleted"))
}

pub fn plugin_of(wasm_plugin: &Value) -> &str {
    annotation(wasm_plugin, PLUGIN_LABEL).unwrap_or_else(|| name_of(wasm_plugin))
}

/// Frees the plugin's own name if hosts have just been split into shards or joined, since an
/// unsharded host cannot run beside a shard. Each host does this once, so that none fight over it.
pub async fn take_over(store: &mut PluginStore<'_>) -> CallResult<()> {
    let first = store.get(&resource(), &store.plugin.name).await?;
    let is_sharded = store.shard.id().is_some();
    if first.is_some_and(|first| label(&first, SHARD_LABEL).is_some() != is_sharded) {
        store.delete(&resource(), &store.plugin.name).await?;
    }
    Ok(())
}

/// Deletes the `WasmPlugin` of every shard, since some may have no host any more.
pub async fn remove(store: &mut PluginStore<'_>) -> CallResult<()> {
    let fields = Projection::metadata(&["annotations"]);
    for found in store.list(&resource(), None, fields).await? {
        if *plugin_of(&found.value()) == *store.plugin.name {
            store.delete(&resource(), &found.key.name).await?;
        }
    }
    Ok(())
}
