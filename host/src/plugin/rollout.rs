//! Which revisions of a plugin run: the wanted one, the last good one, the one before, a canary.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::access::check_rbac;
use super::canary::Canary;
use super::claims::{self, Claims};
use super::earlier::Earlier;
use super::error::{LoadError, Reason};
use super::history::{PartialRollback, Rejection};
use super::loader::{Loaded, Loader};
use super::manifest::Manifest;
use super::notice::{Notice, Purpose};
use super::state::Plugin;
use super::store::PluginStore;
use super::stored::Stored;
use super::{audience, binding, last_good};
use crate::capi::subject::Binding;
use crate::kube::names::canary_name;
use crate::plugin::loader::Revision;
use crate::reconcile::shared::Shared;

/// One plugin's turn.
pub struct Rollout<'a, 's> {
    pub shared: &'a Arc<Shared>,
    pub loader: &'a Loader,
    pub claims: &'a Claims,
    pub store: &'a mut PluginStore<'s>,
    pub plugin: &'a mut Plugin,
}

impl Rollout<'_, '_> {
    /// Swaps in the wanted revision once everything about it has been checked.
    pub async fn advance(&mut self, manifest: Manifest) -> Result<(), LoadError> {
        let notice = self.notice(Purpose::Wanted);
        let Plugin {
            stable,
            history,
            trigger,
            ..
        } = &mut *self.plugin;
        Rejection::check(&mut history.rejected, &manifest)?;
        let head = Arc::clone(&self.store.plugin.name);
        let loaded = stable
            .load(self.loader, self.store, (&head, manifest), trigger, notice)
            .await?;
        self.swap(loaded).await
    }

    async fn swap(&mut self, loaded: Loaded) -> Result<(), LoadError> {
        let revision = &loaded.revision;
        let bindings = self.bind(revision).await?;
        let (store, plugin) = (&mut *self.store, &mut *self.plugin);
        if !plugin.stable.is_running(revision) || !plugin.is_rbac_verified() {
            check_rbac(store, revision).await?;
        }
        let mut held = match plugin.stable.revision() {
            Some(running) => claims::of_description(&running.description),
            None => last_good::read(store)
                .await?
                .map(|record| record.claims)
                .unwrap_or_default(),
        };
        claims::check_finalizers(store, &held, &revision.description).await?;

        // What the revision drops stays claimed until its last passes have ended.
        let wanted = claims::of_description(&revision.description);
        held.retain(|claim| plugin.stable.running.is_some() && !claim.is_among(&wanted));
        self.claims
            .set(store, [wanted.clone(), held].concat())
            .await?;
        plugin.set_rbac_verified();
        plugin.serve(self.shared, loaded, bindings).await?;
        self.claims.set(store, wanted).await
    }

    /// Keeps the last good revision serving whichever of its kinds the cluster has.
    pub async fn fall_back(&mut self) -> Result<(), LoadError> {
        let loaded = match self.plugin.stable.reload(self.loader, self.store).await {
            Some(running) => running,
            None => {
                let Some(record) = last_good::read(self.store).await? else {
                    return Ok(());
                };
                if let Some(ceiling) = record.ceiling {
                    self.plugin.stable.ceiling.set_if_unknown(ceiling);
                }
                self.restore(&record.stored).await?
            }
        };
        let description = &loaded.revision.description;
        (self
            .claims
            .set(self.store, claims::of_description(description)))
        .await?;
        let (mut bindings, mut result) = (Vec::new(), Ok(()));
        for spec in &description.controllers {
            match binding::bind(self.store, spec).await {
                Ok(binding) => bindings.push(binding),
                Err(missing) if missing.reason == Reason::MissingCrd => result = Err(missing),
                // Not knowing is no reason to stop a controller.
                Err(unknown) => return Err(unknown),
            }
        }
        self.plugin.serve(self.shared, loaded, bindings).await?;
        result
    }

    /// Takes a new revision from each namespace in which it has had all its strikes. If that
    /// leaves it none, the plugin goes back as any swap would.
    pub async fn roll_back(&mut self) -> Result<(), LoadError> {
        let bindings = self.plugin.bindings();
        let Plugin {
            stable, history, ..
        } = &mut *self.plugin;
        let Some(running) = stable.revision().cloned() else {
            return Ok(());
        };
        let previous = history
            .probation_left(&running.manifest)
            .and(history.previous.clone());
        let Some(previous) = previous else {
            return Ok(());
        };
        PartialRollback::extend(&mut history.partial, &running);
        let partial = PartialRollback::of(&history.partial, &running).cloned();
        let mut struck = BTreeSet::from_iter(running.strikes.at_least(1).into_keys());
        struck.extend(partial.iter().flat_map(|it| it.namespaces.clone()));
        if !audience::is_within(self.store, &bindings, None, &struck).await {
            return Ok(());
        }
        history.note_suspect(&running);
        let Some(partial) = partial else {
            return Ok(());
        };
        if !audience::is_within(self.store, &bindings, None, &partial.namespaces).await {
            return Ok(());
        }
        let rejection = partial.rejection();
        let result = async {
            let loaded = self.restore(&previous).await?;
            self.swap(loaded).await
        };
        let result = result.await;
        if self.plugin.stable.is_running(&running) {
            return result.map_err(|obstacle| rejection.without_way_back(obstacle));
        }
        self.plugin.history.rejected = Some(rejection);
        Ok(())
    }

    /// Has the revision before the running one loaded for as long as it is needed.
    pub async fn tend_earlier(&mut self) -> Result<(), LoadError> {
        let Plugin {
            stable,
            history,
            earlier,
            ..
        } = &mut *self.plugin;
        let is_needed = (stable.revision())
            .is_some_and(|running| running.strikes.has_faulted() || history.partial.is_some());
        let Some(stored) = history.previous.clone().filter(|_| is_needed) else {
            *earlier = Earlier::default();
            return Ok(());
        };
        (earlier.load(self.loader, self.store, stored, &stable.ceiling)).await
    }

    /// Brings the canary to what its ConfigMap `head` asks for.
    pub async fn tend_canary(&mut self, head: Option<&Value>, site: Option<&Value>) {
        let Some(head) = head else {
            self.plugin.canary = None;
            self.plugin.history.rejected_canary = None;
            self.plugin.history.partial_canary = None;
            return;
        };
        let mut canary = self.plugin.canary.take().unwrap_or_else(|| {
            let is_awaited = self.plugin.stable.running.is_none();
            Canary::new(&self.plugin.ceilings.canary, is_awaited)
        });
        self.roll_back_canary(&mut canary).await;
        let refusal = self.advance_canary(&mut canary, head, site).await.err();
        canary.conclude(refusal);
        self.plugin.canary = Some(canary);
        self.plugin.refresh();
    }

    /// Takes a canary from each namespace in which it has had all its strikes, and ends it if
    /// that leaves it none.
    async fn roll_back_canary(&mut self, canary: &mut Canary) {
        let (history, selector) = (&mut self.plugin.history, canary.selector.as_ref());
        let Some(own) = canary.track.revision() else {
            return;
        };
        (history.partial_canary).take_if(|partial| !partial.is_of(&own.manifest));
        PartialRollback::extend(&mut history.partial_canary, own);
        if let Some(partial) = &history.partial_canary
            && audience::is_within(self.store, &canary.bindings, selector, &partial.namespaces)
                .await
        {
            history.rejected_canary = Some(partial.rejection());
            history.partial_canary = None;
            canary.track.running = None;
        }
    }

    /// Ends a canary that the plugin's own revision has caught up with.
    pub fn retire_canary(&mut self) {
        let Plugin {
            stable,
            canary,
            history,
            ..
        } = &mut *self.plugin;
        if let Some((stable, canary)) = stable.revision().zip(canary.as_mut())
            && let Some(own) = canary
                .track
                .running
                .take_if(|own| own.revision.does_the_same_as(stable))
        {
            let rejection = history
                .rejected_canary
                .insert(Rejection::of_promoted(&own.revision));
            canary.refusal = Some(rejection.refusal());
        }
    }

    async fn advance_canary(
        &mut self,
        canary: &mut Canary,
        head: &Value,
        site: Option<&Value>,
    ) -> Result<(), LoadError> {
        let manifest = canary.track.read(head, site);
        canary.wanted = manifest
            .as_ref()
            .ok()
            .map(|manifest| manifest.digest.clone());
        canary.select(head)?;
        let (head, manifest) = (canary_name(&self.store.plugin.name), manifest?);
        Rejection::check(&mut self.plugin.history.rejected_canary, &manifest)?;
        let notice = self.notice(Purpose::Canary);
        let loading = canary.track.load(
            self.loader,
            self.store,
            (&head, manifest),
            &self.plugin.trigger,
            notice,
        );
        let loaded = loading.await?;
        let bindings = self.bind(&loaded.revision).await?;
        if !canary.track.is_running(&loaded.revision) {
            check_rbac(self.store, &loaded.revision).await?;
            (self
                .plugin
                .rivalry
                .watch(self.store.cache, &loaded.revision))
            .await?;
            tracing::info!("the canary is {}", loaded.revision);
            canary.track.running = Some(loaded);
        }
        canary.bindings = bindings;
        Ok(())
    }

    async fn restore(&mut self, stored: &Stored) -> Result<Loaded, LoadError> {
        let notice = self.notice(Purpose::Fallback);
        let (manifest, ceiling) = (stored.manifest.clone(), &self.plugin.stable.ceiling);
        (self.loader.load(
            self.store,
            manifest,
            stored.supply()?,
            ceiling,
            &mut None,
            notice,
        ))
        .await
    }

    fn notice(&self, purpose: Purpose) -> Option<Notice> {
        let is_stopped = self.plugin.controllers().is_empty();
        Some(Notice {
            purpose,
            is_stopped,
        })
    }

    async fn bind(&mut self, revision: &Revision) -> Result<Vec<Arc<Binding>>, LoadError> {
        let mut bindings = Vec::new();
        for spec in &revision.description.controllers {
            bindings.push(binding::bind(self.store, spec).await?);
        }
        Ok(bindings)
    }
}
