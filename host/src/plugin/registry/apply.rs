//! Carries out the actions of a rollout's plan.

use std::sync::Arc;

use super::Registry;
use super::plugin::{Plugin, load_role};
use crate::kube::names::canary_name;
use crate::plugin::checks::{kind_claims, kinds, rbac};
use crate::plugin::error::LoadResult;
use crate::plugin::load::{Load, Polled};
use crate::plugin::loaded_revision::Revision;
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::rollout::{
    Action, Canary, Checked, Failures, Observed, Origin, Previous, Progress, Role,
};
use crate::plugin::source::last_good;

impl Plugin {
    /// Applies one action, and records its result in `observed`.
    pub async fn apply(
        &mut self,
        action: Action,
        registry: &Registry,
        store: &mut PluginStore<'_>,
        observed: &mut Observed,
    ) {
        let rollout = &mut self.rollout;
        match (action, rollout.canary.as_mut()) {
            (Action::Prepare(role, origin), _) => {
                let result = self.prepare(registry, store, role, origin).await;
                record(observed, role, result);
            }
            (Action::Activate(role, checked), _) => {
                let activation = self.activate(registry, store, role, checked, observed);
                let result = activation.await;
                record(observed, role, result);
            }
            (Action::RollBack(previous, rejection), _) => {
                let revision = Arc::clone(&previous.revision);
                let activation = self.activate(registry, store, Role::Rollback, previous, observed);
                let result = activation.await;
                record(observed, Role::Rollback, result);
                // The swap may have happened although a later step failed.
                if is_running(self.rollout.stable_revision(), &revision) {
                    self.rollout.history.rejected = Some(rejection);
                }
            }
            (Action::SetPrevious(previous), _) => rollout.previous = previous,
            (Action::SetHistory(history), _) => rollout.history = *history,
            (Action::AddCanary(wait_until), _) => {
                rollout.canary = Some(Canary {
                    running: None,
                    selector: None,
                    wait_until,
                });
            }
            (Action::SelectClusters(selector), Some(canary)) => {
                canary.running = None;
                canary.selector = selector;
            }
            (Action::StartCanary(mut checked), Some(canary)) => {
                match &canary.running {
                    Some(old) if old.revision.is_same(&checked.revision) => {
                        checked.revision = Arc::clone(&old.revision);
                    }
                    _ => {
                        if let Err(error) = self.rivals.watch(&checked.revision).await {
                            return record(observed, Role::Canary, Err(error.into()));
                        }
                        tracing::info!("the canary is {}", checked.revision);
                        observed.canary_failures = Failures::default();
                    }
                }
                canary.running = Some(checked);
                record(observed, Role::Canary, Ok(Progress::Active));
            }
            (Action::StopWaitingForCanary, Some(canary)) => canary.wait_until = None,
            (Action::RejectCanary(rejection), Some(canary)) => {
                canary.running = None;
                if !rejection.promoted {
                    rollout.history.partial_canary = None;
                }
                rollout.history.rejected_canary = Some(rejection);
            }
            (Action::RemoveCanary, _) => {
                rollout.canary = None;
                self.loads.remove(&Role::Canary);
            }
            (Action::CheckRivals, _) => {
                let running = [rollout.stable_revision(), rollout.canary_revision()];
                let running = running.into_iter().flatten();
                let wanted = Vec::from_iter(running.flat_map(|it| it.rivals()).cloned());
                observed.rivals = Some(self.rivals.check(&wanted).await);
            }
            (Action::SaveLastGood(history), _) => {
                rollout.history = *history;
                observed.saved = Some(self.save_last_good(store).await);
            }
            (_, None) => unreachable!("the plan adds a canary before it changes one"),
        }
    }

    async fn prepare(
        &mut self,
        registry: &Registry,
        store: &mut PluginStore<'_>,
        role: Role,
        origin: Origin,
    ) -> LoadResult<Progress> {
        let is_canary = role == Role::Canary;
        let (running, grant_limit) = if is_canary {
            (self.rollout.canary_revision(), &self.grant_limits.canary)
        } else {
            (self.rollout.stable_revision(), &self.grant_limits.stable)
        };
        let new_load = || Load::new(&registry.loader, grant_limit, &self.trigger);
        let load = self.loads.entry(load_role(role)).or_insert_with(new_load);
        let polled = match origin {
            Origin::Manifest(manifest) => {
                let plugin = &*store.plugin.name;
                let canary = canary_name(plugin);
                let name = if is_canary { &canary } else { plugin };
                load.poll_manifest(store, name, *manifest, running).await?
            }
            Origin::Stored(stored) => load.poll_stored(store, *stored).await?,
            Origin::Stable => {
                let stable = running.expect("the plan reloads only a revision that runs");
                load.poll_running(store, stable).await
            }
        };
        let revision = match polled {
            Polled::Pending { compiling } => return Ok(Progress::Loading { compiling }),
            Polled::Loaded(revision) => revision,
        };

        let description = &revision.description;
        // A revision that only stands in serves whichever of its kinds the cluster has.
        if matches!(role, Role::LastGood | Role::Previous) {
            let kinds = kinds::resolve_installed(store, description).await?;
            return Ok(Progress::Checked(Checked { revision, kinds }));
        }
        let kinds = kinds::resolve_all(store, description).await?;
        if !is_running(running, &revision) || !(is_canary || self.controllers.is_rbac_verified()) {
            rbac::check(store, &revision).await?;
        }
        if !is_canary {
            let held = match running {
                Some(running) => Some(kind_claims::of_description(&running.description)),
                None => last_good::read(store).await?.map(|it| it.claims),
            };
            kind_claims::check_finalizers(store, &held.unwrap_or_default(), description).await?;
        }
        Ok(Progress::Checked(Checked { revision, kinds }))
    }

    /// Has `new` serve exactly its kinds. A controller that stays keeps its queue and watches.
    /// If a claim is refused or a rival cannot be watched, the old revision goes on unchanged.
    async fn activate(
        &mut self,
        registry: &Registry,
        store: &mut PluginStore<'_>,
        role: Role,
        mut new: Checked,
        observed: &mut Observed,
    ) -> LoadResult<Progress> {
        let wanted = kind_claims::of_description(&new.revision.description);
        // A kind that the new revision drops stays claimed until its last passes have ended.
        let old = self.rollout.stable_revision().into_iter();
        let held = old.flat_map(|old| kind_claims::of_description(&old.description));
        let dropped = held.filter(|claim| !claim.is_among(&wanted));
        let both = wanted.iter().cloned().chain(dropped).collect();
        registry.claims.set(store, both).await?;
        if role != Role::LastGood {
            self.controllers.set_rbac_verified();
        }
        self.rivals.watch(&new.revision).await?;
        self.controllers.stop_all_but(&new.kinds).await;

        match self.rollout.stable_revision() {
            // The one that runs keeps its memo and its count of failures.
            Some(old) if old.is_same(&new.revision) => new.revision = Arc::clone(old),
            _ => {
                tracing::info!("running {}", new.revision);
                self.rollout.previous = Previous::NotLoaded;
                observed.stable_failures = Failures::default();
            }
        }
        self.rollout.stable = Some(new);
        self.controllers.start(&registry.shared, &self.rollout);
        registry.claims.set(store, wanted).await?;
        Ok(Progress::Active)
    }

    async fn save_last_good(&self, store: &mut PluginStore<'_>) -> LoadResult<()> {
        let Some(stable) = self.rollout.stable_revision() else {
            return Ok(());
        };
        let by_file = self.grant_limits.by_file().await;
        let limit = self.grant_limits.stable.get();
        let saved = last_good::save(store, stable, &self.rollout.history, limit, &by_file).await;
        saved.map_err(|error| error.during("keeping a copy of the revision").into())
    }
}

fn is_running(running: Option<&Arc<Revision>>, revision: &Revision) -> bool {
    running.is_some_and(|running| running.is_same(revision))
}

fn record(observed: &mut Observed, role: Role, result: LoadResult<Progress>) {
    if let Err(error) = &result {
        tracing::debug!(?role, %error, "the revision cannot run");
    }
    let progress = result.unwrap_or_else(Progress::Failed);
    observed.progress.insert(role, progress);
}
