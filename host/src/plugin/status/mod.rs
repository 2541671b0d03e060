//! Publishes how a plugin is doing: in its `WasmPlugin`, in events and in metrics.

pub mod effective_config;
pub mod ignored_site_files;
mod metrics;
pub mod wasm_plugin;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

pub use self::metrics::PluginMetrics;
use super::error::LoadResult;
use super::loaded_revision::Revision;
use super::manifest::Manifest;
use super::plugin_store::PluginStore;
use super::rollout::history::PartialRollback;
use super::rollout::status::{CANARY, Conditions, SERVING, rolled_back_in};
use super::rollout::{Observed, Rollout};
use crate::capi::conditions::{ObservedAt, READY};
use crate::capi::{ServedKind, conditions};
use crate::kube::CallResult;
use crate::util::clock::timestamp;
use crate::util::merge_patch;

/// As much of the CRD as the conditions need: they have Kubernetes' own format.
static SERVED_KIND: LazyLock<ServedKind> = LazyLock::new(|| {
    let condition = json!({"required": ["message"], "x-kubernetes-preserve-unknown-fields": true});
    let status = json!({"properties": {"conditions": {"items": condition}}});
    let version = json!({"schema": {"openAPIV3Schema": {"properties": {"status": status}}}});
    ServedKind::of_crd(&Value::Null, &version)
});

/// Patches the `WasmPlugin` if its status differs. `site` is the ConfigMap with `site.yaml`.
pub async fn write(
    store: &mut PluginStore<'_>,
    rollout: &Rollout,
    observed: &Observed,
    conditions: &Conditions,
    site: Option<&ConfigMap>,
) -> CallResult<()> {
    let history = &rollout.history;
    let stable = rollout.stable_revision();
    let mut status = revision_fields(&observed.wanted, stable, &history.partial);
    status["site"] = json!(site.map(ResourceExt::name_any));
    let controllers = rollout.kinds().iter().map(|kind| kind.spec.name());
    status["controllers"] = json!(BTreeSet::from_iter(controllers));
    status["shard"] = json!(store.shard.id().map(|_| store.shard.to_string()));
    if let Some((spec, canary)) = observed.canary.as_ref().zip(rollout.canary.as_ref()) {
        let serving = serving_canary(rollout);
        let mut fields = revision_fields(&spec.manifest, serving, &history.partial_canary);
        fields["clusterSelector"] = json!(canary.selector.as_ref().map(ToString::to_string));
        status["canary"] = fields;
    }
    let observed_at = ObservedAt {
        now: &timestamp(),
        generation: None,
    };
    let change = |object: &mut Value| {
        // Merging alone would keep the settings and grants that are gone.
        let cleared = json!({"settings": null, "grants": null, "canary": null});
        for status in [cleared, status] {
            merge_patch::apply(object, &json!({"status": status}));
        }
        for (type_, condition) in [
            (READY, Some(&conditions.ready)),
            (SERVING, Some(&conditions.serving)),
            (CANARY, conditions.canary.as_ref()),
        ] {
            conditions::set(object, &SERVED_KIND, type_, condition, observed_at);
        }
    };
    wasm_plugin::update(store, change).await
}

fn serving_canary(rollout: &Rollout) -> Option<&Arc<Revision>> {
    let (canary, _) = rollout.serving_canary().ok()??;
    Some(&canary.revision)
}

/// The fields that `status` and `status.canary` have in common.
fn revision_fields(
    wanted: &LoadResult<Manifest>,
    running: Option<&Arc<Revision>>,
    partial: &Option<PartialRollback>,
) -> Value {
    json!({
        "settings": running.map(|it| effective_config::settings(it)),
        "grants": running.map(|it| effective_config::grants(it)),
        "rolledBackIn": running.and_then(|it| rolled_back_in(it, partial)),
        "wantedDigest": wanted.as_ref().ok().map(|it| &it.digest),
        "digest": running.map(|it| &it.manifest.digest),
        "revision": running.map(|it| it.manifest.digest.short()),
        "version": running.map(|it| &it.description.version),
    })
}
