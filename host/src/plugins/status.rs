//! How a plugin is doing, for its `WasmPlugin` and the metrics.

use std::sync::Arc;

use serde_json::{Value, json};

use super::plugin::Plugin;
use super::shelf::Shelf;
use super::wasm_plugin::{CANARY, SERVING, denied, stopped, write};
use crate::contract::conditions::READY;
use crate::controller::Revision;
use crate::load::Refusal;
use crate::metrics::Standing;
use crate::model::call::Condition;
use crate::model::digest::Digest;
use crate::model::error::CallResult;
use crate::model::text::{MESSAGE_BYTES, shorten};

pub struct Status<'a> {
    pub wanted: Option<&'a Digest>,
    /// What keeps it idle, whatever else is wrong.
    pub rival: Option<&'a Refusal>,
    pub plugin: &'a Plugin,
}

impl Status<'_> {
    pub async fn publish(&self, shelf: &mut Shelf<'_>) -> CallResult<()> {
        self.export();
        let running = self.plugin.stable.revision();
        let mut status = revisions(self.wanted, running);
        status["controllers"] = json!(self.plugin.controllers());
        status["shard"] = json!(shelf.shard.id().map(|_| shelf.shard.to_string()));
        status["canary"] = json!(self.plugin.canary.as_ref().map(|canary| {
            let serving = canary
                .beside(running.map(|stable| &**stable))
                .ok()
                .flatten();
            let mut status = revisions(canary.wanted.as_ref(), serving.map(|(own, _)| own));
            status["clusterSelector"] = json!(canary.selector.as_ref().map(ToString::to_string));
            status
        }));
        let conditions = [
            (READY, Some(self.ready())),
            (SERVING, Some(self.serving())),
            (CANARY, self.canary()),
        ];
        write(shelf, status, &conditions).await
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
        match &self.plugin.refusal {
            None => Condition::new(READY, true, "Running", ""),
            Some(refusal) => denied(READY, refusal),
        }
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

fn revisions(wanted: Option<&Digest>, running: Option<&Arc<Revision>>) -> Value {
    json!({
        "wantedDigest": wanted,
        "digest": running.map(|revision| &revision.manifest.digest),
        "revision": running.map(|revision| revision.manifest.digest.short()),
        "version": running.map(|revision| &revision.description.version),
    })
}
