//! Publishes how a plugin is doing: in its `WasmPlugin`, in events and in metrics.

pub mod effective;
pub mod ignored_site_files;
mod metrics;
pub mod wasm_plugin;

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

pub use self::metrics::PluginMetrics;
use self::metrics::TrackMetrics;
use super::error::LoadError;
use super::manifest::Manifest;
use super::revision::Revision;
use super::rollout::history::PartialRollback;
use super::rollout::status::{CANARY, Conditions, SERVING, rolled_back_in};
use super::rollout::{Observed, Rollout};
use super::store::PluginStore;
use crate::capi::conditions::READY;
use crate::kube::error::CallResult;

pub struct Status<'a> {
    pub rollout: &'a Rollout,
    pub observed: &'a Observed,
    pub conditions: Conditions,
    /// The ConfigMap that `site.yaml` was read from.
    pub site: Option<&'a ConfigMap>,
}

impl Status<'_> {
    /// Patches the `WasmPlugin` if its status differs.
    pub async fn write(&self, store: &mut PluginStore<'_>) -> CallResult<()> {
        let Self {
            rollout,
            observed,
            conditions,
            ..
        } = self;
        let history = &rollout.history;
        let mut status = revision_fields(
            &observed.wanted,
            rollout.stable_revision(),
            &history.partial,
        );
        status["site"] = json!(self.site.map(ResourceExt::name_any));
        let controllers = rollout.kinds().iter().map(|kind| kind.spec.name());
        status["controllers"] = json!(BTreeSet::from_iter(controllers));
        status["shard"] = json!(store.shard.id().map(|_| store.shard.to_string()));
        if let Some((spec, canary)) = observed.canary.as_ref().zip(rollout.canary.as_ref()) {
            let mut fields = revision_fields(
                &spec.manifest,
                self.serving_canary(),
                &history.partial_canary,
            );
            fields["clusterSelector"] = json!(canary.selector.as_ref().map(ToString::to_string));
            status["canary"] = fields;
        }
        let conditions = [
            (READY, Some(&conditions.ready)),
            (SERVING, Some(&conditions.serving)),
            (CANARY, conditions.canary.as_ref()),
        ];
        wasm_plugin::set_status(store, &status, &conditions).await
    }

    pub fn export(&self, metrics: &PluginMetrics) {
        let Conditions { ready, canary, .. } = &self.conditions;
        let stable = TrackMetrics::new("stable", ready, self.rollout.stable_revision());
        let canary = canary
            .as_ref()
            .map(|it| TrackMetrics::new("canary", it, self.serving_canary()));
        metrics.set([stable].into_iter().chain(canary).collect());
    }

    fn serving_canary(&self) -> Option<&Arc<Revision>> {
        let (canary, _) = self.rollout.serving_canary().ok()??;
        Some(&canary.revision)
    }
}

/// The fields that `status` and `status.canary` have in common.
fn revision_fields(
    wanted: &Result<Manifest, LoadError>,
    running: Option<&Arc<Revision>>,
    partial: &Option<PartialRollback>,
) -> Value {
    json!({
        "settings": running.map(|it| effective::settings(it)),
        "grants": running.map(|it| effective::grants(it)),
        "rolledBackIn": running.and_then(|it| rolled_back_in(it, partial)),
        "wantedDigest": wanted.as_ref().ok().map(|it| &it.digest),
        "digest": running.map(|it| &it.manifest.digest),
        "revision": running.map(|it| it.manifest.digest.short()),
        "version": running.map(|it| &it.description.version),
    })
}
