//! Deletes what a life that ended early has made, and finds out what is left.

use serde::Serialize;

use super::differences::differences;
use super::failure::Failure;
use super::objects::Item;
use super::run::Run;
use super::setup::Check;
use super::stage::Stage;
use super::state::{State, provider_id};
use crate::kube::metadata::{has_finalizer, is_terminating};

#[derive(Debug, Default, Serialize)]
pub struct Leftovers {
    /// The objects whose deletion the plugin has not finished.
    pub objects: Vec<String>,
    /// How the inventory differs from the one before the life.
    pub backend: Vec<String>,
}

impl Check {
    /// Has the plugin delete every cluster, with the backend up and the Secrets back in place.
    pub async fn clean_up(&self) -> anyhow::Result<()> {
        let mut run = Run::new(self, None);
        run.stage = Stage::Delete;
        run.is_interruptible = false;
        // A twin that shares a provider ID may have made a machine of its own all the same.
        run.guards_provider_ids = false;
        let all = self.objects.all().await?;
        for secret in self.manifests.secrets() {
            match (all.iter()).find(|item| self.manifests.source_of(item) == Some(secret)) {
                Some(item) if !is_terminating(item) => continue,
                Some(item) => self.objects.destroy(&mut item.clone()).await?,
                None => {}
            }
            self.objects.create(secret).await?;
        }
        self.set_paused(false).await?;
        self.delete_clusters().await?;
        match run.settle_for(&|item| is_terminating(item)).await {
            // The leftovers say what did not go.
            Err(error) if error.is::<Failure>() => Ok(()),
            result => result,
        }
    }

    pub async fn leftovers(&self) -> anyhow::Result<Leftovers> {
        let changes = |state: &State| differences(&state.backend, &state.baseline);
        let state = self.state_once(|state| changes(state).is_empty()).await?;
        let is_held = |item: &Item| {
            self.configs.iter().any(|config| {
                let spec = &config.binding.spec;
                // An object of another role can be meant to outlast the clusters.
                (spec.role.is_infrastructure() || is_terminating(item))
                    && (spec.finalizer.as_deref()).is_some_and(|name| has_finalizer(item, name))
            })
        };
        let describe = |item: &Item| provider_id(item).unwrap_or_else(|| item.name());
        Ok(Leftovers {
            objects: state.lines(|item| is_held(item).then(|| describe(item))),
            backend: changes(&state),
        })
    }
}
