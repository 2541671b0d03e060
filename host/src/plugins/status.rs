//! The `WasmPlugin` object that tells people how a plugin is doing.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::claims::Claim;
use super::shelf::Shelf;
use crate::clients::resource::Resource;
use crate::contract::conditions::{self, READY, Stamp};
use crate::contract::schema::Shape;
use crate::controller::Revision;
use crate::load::Refusal;
use crate::model::call::Condition;
use crate::model::error::{CallError, CallResult};
use crate::model::manifest::Digest;
use crate::model::names::GROUP;
use crate::model::outcome::shorten;
use crate::model::patch;

const SERVING: &str = "Serving";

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
    pub refusal: Option<&'a Refusal>,
    pub running: Option<&'a Revision>,
    /// The kinds whose controllers run.
    pub controllers: Vec<String>,
}

impl Status<'_> {
    pub async fn publish(&self, shelf: &mut Shelf<'_>) -> CallResult<()> {
        let running = self.running;
        let fields = json!({"status": {
            "wantedDigest": self.wanted,
            "digest": running.map(|revision| &revision.manifest.digest),
            "revision": running.map(|revision| revision.manifest.digest.short()),
            "version": running.map(|revision| &revision.description.version),
            "controllers": self.controllers,
        }});
        let stamp = Stamp {
            now: &conditions::now(),
            generation: None,
        };
        update(shelf, |object| {
            patch::apply(object, &fields);
            for condition in [self.ready(), self.serving()] {
                conditions::set(object, &SHAPE, &condition.type_, Some(&condition), stamp);
            }
        })
        .await
    }

    fn ready(&self) -> Condition {
        match self.refusal.map(Refusal::cause) {
            None => Condition::new(READY, true, "Running", ""),
            Some(cause) => {
                Condition::new(READY, false, &cause.reason, &shorten(cause.message, 2048))
            }
        }
    }

    fn serving(&self) -> Condition {
        match (self.running, self.refusal) {
            (Some(_), None) => Condition::new(SERVING, true, "Running", ""),
            (Some(revision), Some(_)) if !self.controllers.is_empty() => {
                let message = format!("{revision} goes on, within the grants of plugin.yaml");
                Condition::new(SERVING, true, "LastGood", &message)
            }
            _ => Condition::new(SERVING, false, "Stopped", "no controller is running"),
        }
    }
}

pub async fn claim(shelf: &mut Shelf<'_>, claims: &[Claim]) -> CallResult<()> {
    update(shelf, |object| object["status"]["claims"] = json!(claims)).await
}

async fn update(shelf: &mut Shelf<'_>, change: impl FnOnce(&mut Value)) -> CallResult<()> {
    let stored = get_or_create(shelf).await?;
    let mut wanted = stored.clone();
    change(&mut wanted);
    shelf
        .update(&resource(), &stored, &wanted, Some("status"))
        .await
}

async fn get_or_create(shelf: &mut Shelf<'_>) -> CallResult<Value> {
    let (resource, name) = (resource(), &*shelf.plugin.name);
    if shelf.get(&resource, name).await?.is_none() {
        let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": name}});
        shelf.create(&resource, object).await?;
    }
    (shelf.get(&resource, name).await?)
        .ok_or_else(|| CallError::not_found("the WasmPlugin was deleted"))
}

pub async fn remove(shelf: &mut Shelf<'_>) -> CallResult<()> {
    match shelf.get(&resource(), &shelf.plugin.name).await? {
        Some(_) => shelf.delete(&resource(), &shelf.plugin.name).await,
        None => Ok(()),
    }
}
