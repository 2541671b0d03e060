//! Brings each plugin to the revision that its ConfigMaps ask for, or says why not.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tracing::Instrument;

use super::active_kinds::ActiveKinds;
use super::canary::Canary;
use super::ceilings::Ceilings;
use super::claims::Claims;
use super::error::{LoadError, Retry};
use super::informer::PluginInformer;
use super::loader::Loader;
use super::rollout::Rollout;
use super::state::Plugin;
use super::status::{self, Status};
use super::store::{Files, PluginStore};
use super::{last_good, stray_sites, wasm_plugin};
use crate::kube::error::CallResult;
use crate::kube::trigger::Trigger;
use crate::reconcile::dispatch::{Reconciler, Turn, dispatch};
use crate::reconcile::held_secrets::HeldSecrets;
use crate::reconcile::queue::{Next, backoff};
use crate::reconcile::shared::Shared;

/// A ClusterRole applied with its plugin is aggregated within moments.
const FIRST_POLL: Duration = Duration::from_millis(100);
const LAST_POLL: Duration = Duration::from_secs(5);
const SELDOM: Duration = Duration::from_secs(60);
pub const CONCURRENCY: usize = 16;

pub struct Registry {
    shared: Arc<Shared>,
    loader: Arc<Loader>,
    claims: Claims,
    active_kinds: ActiveKinds,
    roll: Arc<PluginInformer>,
}

impl Registry {
    /// Runs the plugins of `namespace` until the host stops, and then lets their passes end.
    /// It calls `on_ready` once each of those that were there runs, or has been refused.
    pub async fn run(
        shared: Arc<Shared>,
        loader: Arc<Loader>,
        namespace: &Arc<str>,
        on_ready: impl FnOnce(),
    ) {
        let (cache, stop) = (Arc::clone(&shared.clusters.management), shared.stop.clone());
        let roll = PluginInformer::new(&cache, namespace);
        let registry = Arc::new(Self {
            shared,
            claims: Claims::default(),
            active_kinds: ActiveKinds::default(),
            roll: Arc::clone(&roll),
            loader,
        });
        let ready = stop.run_until_cancelled(async {
            roll.called(&cache, namespace).await;
            on_ready();
            (registry.active_kinds)
                .warn_of_idle_flags(&registry.shared.concurrency)
                .await;
        });
        let turns = dispatch(
            Arc::clone(&roll.queue),
            Arc::clone(&registry),
            Handle::current(),
            stop.clone(),
        );
        let (plugins, ..) = tokio::join!(turns, ready, HeldSecrets::run(&registry.shared));
        futures::future::join_all(plugins.into_iter().flatten().map(Plugin::stop)).await;
    }

    async fn turn(
        &self,
        store: &mut PluginStore<'_>,
        plugin: &mut Option<Plugin>,
        trigger: &Trigger,
    ) -> CallResult<Next> {
        let files = match plugin {
            Some(plugin) => plugin.ceilings.read_files(store).await?,
            None => store.files().await?,
        };
        let Some(files) = files else {
            return self.remove(store, plugin.take()).await;
        };
        let plugin = match plugin {
            Some(plugin) => plugin,
            None => {
                wasm_plugin::take_over(store).await?;
                let record = last_good::read(store).await?;
                let (history, legible) = record
                    .map(|it| (it.history, it.legible))
                    .unwrap_or_default();
                plugin.insert(Plugin::new(
                    &self.shared,
                    store.plugin,
                    Ceilings::of(&files, legible),
                    history,
                    trigger,
                ))
            }
        };
        self.converge(store, plugin, files).await
    }

    async fn converge(
        &self,
        store: &mut PluginStore<'_>,
        plugin: &mut Plugin,
        files: Files,
    ) -> CallResult<Next> {
        let manifest = plugin.stable.read(&files.head, files.site.as_ref());
        let wanted = manifest
            .as_ref()
            .ok()
            .map(|manifest| manifest.digest.clone());
        plugin.refresh();
        let mut succession = self.succession(store, plugin);
        let stuck = succession.roll_back().await.err();
        // First, or a host that has just started would give its Clusters to the other revision.
        succession
            .tend_canary(files.canary.as_ref(), files.site.as_ref())
            .await;
        let before = succession.plugin.stable.revision().cloned();
        let mut refusal = async { succession.advance(manifest?).await }.await.err();
        let mut retry = stuck.as_ref().map_or(Retry::Never, |stuck| stuck.retry);
        if refusal.is_some()
            && let Err(trouble) = succession.fall_back().await
        {
            tracing::debug!(%trouble, "the last good revision cannot run in full");
            retry = retry.max(trouble.retry);
        }
        succession.retire_canary();
        if before.is_some_and(|before| plugin.stable.is_running(&before)) {
            refusal = refusal.or(stuck);
        }

        let rival_runs_out = plugin
            .rivalry
            .review(store.cache, &plugin.wanted_rivals())
            .await;
        plugin.refresh();
        let rival = plugin.rivalry.check().err();
        refusal = refusal.or(rival.clone());
        if let Some(running) = &plugin.stable.running
            && let Err(error) = last_good::keep(
                store,
                running,
                &plugin.ceilings,
                &mut plugin.history,
                rival.is_none(),
            )
            .await
        {
            retry = Retry::Soon;
            refusal.get_or_insert(error.during("keeping a copy of the revision").into());
        }
        if let Err(trouble) = self.succession(store, plugin).tend_earlier().await {
            tracing::debug!(%trouble, "the revision before the running one does not load");
            retry = retry.max(trouble.retry);
        }
        plugin.refresh();
        if refusal != plugin.refusal {
            (plugin.refusal, plugin.polls) = (refusal, 0);
            (plugin.refusal.iter())
                .for_each(|refusal| tracing::warn!("not ready: {}", refusal.cause()));
        }

        let mut warnings = status::partial_rollbacks(plugin);
        warnings.extend(status::missing_fallback(plugin));
        warnings.extend(stray_sites::find(store, &files).await?);
        let status = Status {
            site: files.site.as_ref(),
            warnings: &warnings,
            wanted: wanted.as_ref(),
            rival: rival.as_ref(),
            plugin,
        };
        status.publish(store).await?;
        for warning in warnings.iter().filter(|it| !plugin.warnings.contains(it)) {
            wasm_plugin::warn(store, &self.shared.recorder, warning).await?;
        }
        plugin.warnings = warnings;
        let running = plugin.stable.revision();
        let probation =
            running.and_then(|running| plugin.history.probation_left(&running.manifest));
        let patience = plugin.canary.as_ref().and_then(Canary::patience_left);
        let timers = [
            next_poll(plugin, retry),
            probation,
            patience,
            rival_runs_out?,
        ];
        Ok(Next {
            after: timers.into_iter().flatten().min(),
            ..Next::IDLE
        })
    }

    fn succession<'a, 's>(
        &'a self,
        store: &'a mut PluginStore<'s>,
        plugin: &'a mut Plugin,
    ) -> Rollout<'a, 's> {
        Rollout {
            shared: &self.shared,
            loader: &self.loader,
            claims: &self.claims,
            store,
            plugin,
        }
    }

    /// The claims go last, to keep others off until every pass has ended.
    async fn remove(
        &self,
        store: &mut PluginStore<'_>,
        plugin: Option<Plugin>,
    ) -> CallResult<Next> {
        if let Some(plugin) = plugin {
            tracing::info!("the plugin was removed; its objects and finalizers stay");
            plugin.stop().await;
        }
        last_good::remove(store).await?;
        self.claims.release(store.plugin).await;
        wasm_plugin::remove(store).await?;
        Ok(Next::GONE)
    }
}

/// When to look again for a cause that may end without an event, as that of `retry` may.
fn next_poll(plugin: &mut Plugin, retry: Retry) -> Option<Duration> {
    let of_canary = plugin
        .canary
        .as_ref()
        .and_then(|canary| canary.refusal.as_ref());
    let refusals = plugin.refusal.iter().chain(of_canary);
    let after = match refusals.fold(retry, |retry, refusal: &LoadError| retry.max(refusal.retry)) {
        Retry::Never => None,
        Retry::Seldom => Some(SELDOM),
        Retry::Soon => Some(backoff(FIRST_POLL, LAST_POLL, plugin.polls)),
    };
    plugin.polls = after.map_or(0, |_| plugin.polls.saturating_add(1));
    after
}

impl Reconciler for Registry {
    type ObjectState = Option<Plugin>;

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn reconcile(&self, turn: Turn<'_, Option<Plugin>>) -> Next {
        let mut store = PluginStore::new(&self.shared, turn.tracker, turn.key);
        let span = tracing::error_span!("registry", plugin = %turn.key.name);
        let next = self.turn(&mut store, turn.memory, turn.trigger);
        let next = next.instrument(span.clone()).await;
        let kinds = turn.memory.as_ref().map(Plugin::kinds);
        self.active_kinds.note(turn.key, kinds.unwrap_or_default());
        self.roll.had_turn(turn.key);
        next.unwrap_or_else(|error| {
            tracing::warn!(parent: &span, %error, "the plugin's ConfigMaps or status are out of reach");
            Next {
                after: Some(LAST_POLL),
                ..Next::RETRY
            }
        })
    }
}
