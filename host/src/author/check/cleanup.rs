//! Deletes what a run that ended early has made, and finds out what is left.

use capwasm_testenv::{Client, Object};
use serde::Serialize;

use super::differences::differences;
use super::failure::Failure;
use super::run::Run;
use super::setup::Check;
use super::snapshot::{Snapshot, describe_provider_id};
use super::stage::Stage;
use crate::kube::metadata::has_finalizer;

#[derive(Debug, Default, Serialize)]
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
            match all
                .iter()
                .find(|object| self.manifests.source_of(object) == Some(secret))
            {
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
        let changes = |snapshot: &Snapshot| differences(&snapshot.backend, &snapshot.baseline);
        let snapshot = self
            .wait_for_snapshot(|snapshot| changes(snapshot).is_empty())
            .await?;
        let is_held = |object: &Object| {
            self.configs.iter().any(|config| {
                let spec = &config.binding.spec;
                // An object of another role can be meant to outlive the clusters.
                (spec.role.is_infrastructure() || object.is_terminating())
                    && spec
                        .finalizer
                        .as_deref()
                        .is_some_and(|name| has_finalizer(object, name))
            })
        };
        let describe =
            |object: &Object| describe_provider_id(object).unwrap_or_else(|| object.display_name());
        Ok(Leftovers {
            objects: snapshot.lines(|object| is_held(object).then(|| describe(object))),
            backend: changes(&snapshot),
        })
    }
}

/// Returns the lines that tell the user what the cleanup has left. `None` means that is unknown.
pub fn describe_leftovers(left: Option<&Leftovers>, has_inventory: bool) -> Vec<String> {
    let Some(Leftovers { objects, backend }) = left else {
        return vec!["The backend may still hold what this run made.".into()];
    };
    let mut lines = Vec::new();
    for (heading, entries) in [
        ("The plugin has not finished deleting:", objects),
        (
            "Left in the backend (+ is new since this run began):",
            backend,
        ),
    ] {
        if !entries.is_empty() {
            lines.push(heading.into());
            lines.extend(entries.iter().map(|entry| format!("  {entry}")));
        }
    }
    if lines.is_empty() && has_inventory {
        lines.push("The clusters are deleted, and the backend is as it was.".into());
    } else if lines.is_empty() {
        lines.push(
            "The clusters are deleted, but the backend may hold what the plugin lost.".into(),
        );
    }
    lines
}
