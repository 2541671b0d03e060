//! How a plugin is doing, for its `WasmPlugin` and the metrics.

use std::sync::Arc;

use serde_json::{Value, json};

use super::error::LoadError;
use super::history::PartialRollback;
use super::in_force;
use super::metrics::Standing;
use super::state::Plugin;
use super::store::PluginStore;
use super::wasm_plugin::{CANARY, SERVING, denied, stopped, write};
use crate::capi::conditions::{Condition, READY};
use crate::capi::outcome::Cause;
use crate::kube::error::CallResult;
use crate::plugin::loader::Revision;
use crate::util::digest::Digest;
use crate::util::text::{MESSAGE_BYTES, shorten};

pub struct Status<'a> {
    pub wanted: Option<&'a Digest>,
    /// What keeps it idle, whatever else is wrong.
    pub rival: Option<&'a LoadError>,
    pub plugin: &'a Plugin,
    /// The ConfigMap that was taken for its `site.yaml`.
    pub site: Option<&'a Value>,
    /// What an administrator should know, though it leaves the plugin ready.
    pub warnings: &'a [Cause],
}

impl Status<'_> {
    pub async fn publish(&self, store: &mut PluginStore<'_>) -> CallResult<()> {
        self.export();
        let running = self.plugin.stable.revision();
        let history = &self.plugin.history;
        let mut status = revisions(self.wanted, running, &history.partial);
        status["site"] = json!(self.site.map(|site| &site["metadata"]["name"]));
        status["controllers"] = json!(self.plugin.controllers());
        status["shard"] = json!(store.shard.id().map(|_| store.shard.to_string()));
        status["canary"] = json!(self.plugin.canary.as_ref().map(|canary| {
            let serving = canary
                .beside(running.map(|stable| &**stable))
                .ok()
                .flatten();
            let own = serving.map(|(own, _)| own);
            let mut status = revisions(canary.wanted.as_ref(), own, &history.partial_canary);
            status["clusterSelector"] = json!(canary.selector.as_ref().map(ToString::to_string));
            status
        }));
        let conditions = [
            (READY, Some(self.ready())),
            (SERVING, Some(self.serving())),
            (CANARY, self.canary()),
        ];
        // Merging alone would keep the settings and grants that are gone.
        let cleared = json!({"settings": null, "grants": null, "canary": null});
        write(store, &[cleared, status], &conditions).await
    }

    fn export(&self) {
        let standing = |track, condition: Condition, revision: Option<&Arc<Revision>>| Standing {
            track,
            is_ready: condition.status == "True",
            reason: condition.reason,
            revision: revision.map(|revision| {
                let version = revision.description.version.clone();
                (revision.manifest.digest.short().to_string(), version)
            }),
        };
        let running = self.plugin.stable.revision();
        let beside = (self.plugin.canary.as_ref())
            .and_then(|canary| canary.beside(running.map(|stable| &**stable)).ok()?);
        let mut tracks = vec![standing("stable", self.ready(), running)];
        let own = beside.map(|(own, _)| own);
        tracks.extend(self.canary().map(|state| standing("canary", state, own)));
        self.plugin.metrics.set(tracks);
    }

    fn ready(&self) -> Condition {
        let mut ready = match &self.plugin.refusal {
            None => Condition::new(READY, true, "Running", ""),
            Some(refusal) => denied(READY, refusal),
        };
        let parts = self.warnings.iter().map(|warning| &*warning.message);
        let parts = [&*ready.message].into_iter().chain(parts);
        let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
        ready.message = shorten(parts.join("; "), MESSAGE_BYTES);
        ready
    }

    fn serving(&self) -> Condition {
        match (
            self.plugin.stable.revision(),
            &self.plugin.refusal,
            self.rival,
        ) {
            (_, _, Some(rival)) => denied(SERVING, rival),
            (Some(_), None, _) => Condition::new(SERVING, true, "Running", ""),
            (Some(revision), Some(_), _) if !self.plugin.controllers().is_empty() => {
                let message = format!("{revision} goes on, within the grants of plugin.yaml");
                Condition::new(SERVING, true, "LastGood", &message)
            }
            _ => stopped(),
        }
    }

    fn canary(&self) -> Option<Condition> {
        let canary = self.plugin.canary.as_ref()?;
        let serving = canary.beside(self.plugin.stable.revision().map(|stable| &**stable));
        Some(match canary.refusal.clone().map_or(serving, Err) {
            Ok(serving) => {
                let (revision, selector) = serving?;
                let message = format!("{revision} serves the Clusters with {selector}");
                Condition::new(CANARY, true, "Running", &shorten(message, MESSAGE_BYTES))
            }
            Err(mut refusal) => {
                if canary.patience_left().is_some() {
                    refusal.message += "; its Clusters wait for it";
                }
                denied(CANARY, &refusal)
            }
        })
    }
}

/// A warning for each revision that some namespaces have gone back from.
pub fn partial_rollbacks(plugin: &Plugin) -> Vec<Cause> {
    let canary = plugin.canary.as_ref().and_then(|it| it.track.revision());
    let obstacle = plugin.earlier.obstacle(&plugin.bindings());
    let tracks = [
        (plugin.stable.revision(), &plugin.history.partial, obstacle),
        (canary, &plugin.history.partial_canary, None),
    ];
    let warnings = tracks
        .into_iter()
        .filter_map(|(revision, partial, obstacle)| {
            let revision = revision?;
            let partial = PartialRollback::of(partial, revision)?;
            let (places, last) = (places(partial).join(", "), &partial.last_strike);
            let outcome = match obstacle {
                None => "the revision before it serves there".into(),
                Some(obstacle) => format!("the revision before it cannot take over, as {obstacle}"),
            };
            let message = format!(
                "{revision} kept failing in {places}, and {outcome}; it last failed on {last}"
            );
            Some(Cause::new("PartlyRolledBack", message))
        });
    warnings.collect()
}

/// A warning if the running revision has faulted, and there is nothing to compare it with.
pub fn missing_fallback(plugin: &Plugin) -> Option<Cause> {
    let (revision, refusal) = (plugin.stable.revision()?, plugin.earlier.refusal()?);
    let message = format!(
        "{revision} has trapped or exceeded a limit, and cannot be rolled back, as the revision \
         before it does not load: {refusal}"
    );
    let is_news = plugin.history.partial.is_none();
    is_news.then(|| Cause::new("NoRollback", message))
}

fn places(partial: &PartialRollback) -> Vec<&str> {
    let names = partial.namespaces.iter();
    (names.map(|name| {
        if name.is_empty() {
            "(cluster scope)"
        } else {
            name
        }
    }))
    .collect()
}

fn revisions(
    wanted: Option<&Digest>,
    running: Option<&Arc<Revision>>,
    partial: &Option<PartialRollback>,
) -> Value {
    let partial = running.and_then(|revision| PartialRollback::of(partial, revision));
    json!({
        "settings": running.map(|revision| in_force::settings(revision)),
        "grants": running.map(|revision| in_force::grants(revision)),
        "rolledBackIn": partial.map(places),
        "wantedDigest": wanted,
        "digest": running.map(|revision| &revision.manifest.digest),
        "revision": running.map(|revision| revision.manifest.digest.short()),
        "version": running.map(|revision| &revision.description.version),
    })
}
