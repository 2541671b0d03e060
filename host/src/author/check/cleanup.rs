//! Deletes what a run that ended early has made, and finds out what is left.

use capwasm_testenv::{Client, Object};
use serde::Serialize;

use super::failure::Failure;
use super::run::Run;
use super::setup::Check;
use super::snapshot::{Snapshot, describe_provider_id};
use super::stage::Stage;
use crate::kube::metadata::has_finalizer;

#[derive(Serialize)]
pub struct Leftovers {
    /// The objects whose deletion the plugin has not finished.
    pub objects: Vec<String>,
    /// How the inventory differs from the one before the run.
    pub backend: Vec<String>,
}

impl Check {
    /// Lets the plugin delete every cluster, with the backend up and the Secrets back in place.
    pub async fn clean_up(&self) -> anyhow::Result<()> {
        let mut run = Run::new(self, None);
        run.stage = Stage::Delete;
        run.is_interruptible = false;
        // A twin that shares a provider ID may have made a machine of its own anyway.
        run.guards_provider_ids = false;
        let all = self.objects.all().await?;
        for secret in self.manifests.secrets() {
            let is_made_from_it = |it: &&Object| self.manifests.source_of(it) == Some(secret);
            match all.iter().find(is_made_from_it) {
                Some(object) if !object.is_terminating() => continue,
                Some(object) => self.objects.destroy(object).await?,
                None => {}
            }
            self.objects.create(secret.clone()).await?;
        }
        self.set_paused(false).await?;
        self.delete_clusters().await?;
        match run.settle_for(&|object| object.is_terminating()).await {
            // The leftovers list what was not deleted.
            Err(error) if error.is::<Failure>() => Ok(()),
            result => result,
        }
    }

    pub async fn leftovers(&self) -> anyhow::Result<Leftovers> {
        let is_clean = |snapshot: &Snapshot| snapshot.backend_changes().is_empty();
        let snapshot = self.wait_for_snapshot(is_clean).await?;
        let is_held = |object: &Object| {
            self.configs.iter().any(|config| {
                let spec = &config.binding.spec;
                let finalizer = spec.finalizer.as_deref();
                // An object of another role can be meant to outlive the clusters.
                (spec.role.is_infrastructure() || object.is_terminating())
                    && finalizer.is_some_and(|name| has_finalizer(object, name))
            })
        };
        let describe =
            |object: &Object| describe_provider_id(object).unwrap_or_else(|| object.display_name());
        Ok(Leftovers {
            objects: snapshot.lines(|object| is_held(object).then(|| describe(object))),
            backend: snapshot.backend_changes(),
        })
    }
}

/// Returns the lines that tell the user what the cleanup has left. `None` means that is unknown.
pub fn describe_leftovers(left: Option<&Leftovers>, has_inventory: bool) -> Vec<String> {
    let Some(Leftovers { objects, backend }) = left else {
        return vec!["The backend may still hold what this run made.".into()];
    };
    if objects.is_empty() && backend.is_empty() {
        let line = if has_inventory {
            "The clusters are deleted, and the backend is as it was."
        } else {
            "The clusters are deleted, but the backend may hold what the plugin lost."
        };
        return vec![line.into()];
    }
    let mut lines = Vec::new();
    if !objects.is_empty() {
        lines.push("The plugin has not finished deleting:".into());
        lines.extend(objects.iter().map(|entry| format!("  {entry}")));
    }
    if !backend.is_empty() {
        lines.push("Left in the backend (+ is new since this run began):".into());
        lines.extend(backend.iter().map(|entry| format!("  {entry}")));
    }
    lines
}
