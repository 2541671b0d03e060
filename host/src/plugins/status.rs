//! The `WasmPlugin` object that tells people how a plugin is doing.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::claims::Claim;
use super::plugin::Plugin;
use super::shelf::Shelf;
use crate::clients::resource::Resource;
use crate::contract::conditions::{self, READY, Stamp};
use crate::contract::metadata::label;
use crate::contract::schema::Shape;
use crate::controller::Revision;
use crate::load::{Reason, Refusal};
use crate::metrics::Standing;
use crate::model::call::Condition;
use crate::model::error::{CallError, CallResult};
use crate::model::manifest::Digest;
use crate::model::names::{GROUP, PLUGIN_LABEL, SHARD_LABEL};
use crate::model::outcome::shorten;
use crate::model::patch;
use crate::model::path::Projection;

const SERVING: &str = "Serving";
const CANARY: &str = "Canary";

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
                let version = shorten(revision.description.version.clone(), 64);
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
                Condition::new(CANARY, true, "Running", &shorten(message, 2048))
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

/// Says that a component is being compiled, in the middle of a turn that ends with a [`Status`].
#[derive(Clone, Copy)]
pub struct Notice {
    pub purpose: Purpose,
    /// No controller runs meanwhile, whatever the last host has left in the status.
    pub is_stopped: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Wanted,
    Canary,
    Fallback,
}

impl Notice {
    /// The load does not depend on it, so a failure is only logged.
    pub async fn show(self, shelf: &mut Shelf<'_>, digest: &Digest) {
        let wanted = json!({"wantedDigest": digest});
        let (what, status) = match self.purpose {
            Purpose::Wanted => ("the wanted revision", wanted),
            Purpose::Canary => ("the canary", json!({"canary": wanted})),
            Purpose::Fallback => ("the last good revision", json!({})),
        };
        let compiling = Reason::Compiling.because(format!("compiling {what} ({})", digest.short()));
        tracing::info!("{compiling}");
        let mut conditions = Vec::new();
        if self.is_stopped || self.purpose != Purpose::Canary {
            conditions.push((READY, Some(denied(READY, &compiling))));
        }
        if self.is_stopped {
            conditions.push((SERVING, Some(stopped())));
        }
        if self.purpose == Purpose::Canary {
            conditions.push((CANARY, Some(denied(CANARY, &compiling))));
        }
        if let Err(error) = write(shelf, status, &conditions).await {
            tracing::debug!(%error, "the status does not show the compilation");
        }
    }
}

fn stopped() -> Condition {
    Condition::new(SERVING, false, "Stopped", "no controller is running")
}

fn revisions(wanted: Option<&Digest>, running: Option<&Arc<Revision>>) -> Value {
    json!({
        "wantedDigest": wanted,
        "digest": running.map(|revision| &revision.manifest.digest),
        "revision": running.map(|revision| revision.manifest.digest.short()),
        "version": running.map(|revision| &revision.description.version),
    })
}

fn denied(type_: &str, refusal: &Refusal) -> Condition {
    let cause = refusal.cause();
    Condition::new(type_, false, &cause.reason, &shorten(cause.message, 2048))
}

pub async fn claim(shelf: &mut Shelf<'_>, claims: &[Claim]) -> CallResult<()> {
    update(shelf, |object| object["status"]["claims"] = json!(claims)).await
}

/// Merges `status` in, and sets or removes these conditions.
async fn write(
    shelf: &mut Shelf<'_>,
    status: Value,
    conditions: &[(&str, Option<Condition>)],
) -> CallResult<()> {
    let stamp = Stamp {
        now: &conditions::now(),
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

async fn update(shelf: &mut Shelf<'_>, change: impl FnOnce(&mut Value)) -> CallResult<()> {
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
