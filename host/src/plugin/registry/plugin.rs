//! One reconcile of a plugin: observe, plan and apply, and then report.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::Registry;
use super::controllers::Controllers;
use super::grant_limits::GrantLimits;
use super::observe::observe;
use crate::capi::Cause;
use crate::kube::{CallResult, Trigger};
use crate::plugin::error::LoadError;
use crate::plugin::load::Load;
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::rivals::RivalWatcher;
use crate::plugin::rollout::{Observed, Role, Rollout};
use crate::plugin::source::config_maps::PluginConfigMaps;
use crate::plugin::source::last_good;
use crate::plugin::status::{self, PluginMetrics, ignored_site_files, wasm_plugin};
use crate::reconcile::queue::{Next, backoff};
use crate::util::clock::since_epoch;
use crate::util::vital;

/// This is short, since a ClusterRole that is applied with its plugin is aggregated in moments.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
pub const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// What the host holds for one plugin between its reconciles.
pub struct Plugin {
    pub rollout: Rollout,
    pub loads: BTreeMap<Role, Load>,
    /// Whether the last reconcile left a load running.
    pub is_loading: bool,
    pub controllers: Controllers,
    pub grant_limits: Arc<GrantLimits>,
    pub rivals: RivalWatcher,
    /// Asks for the plugin to be reconciled again.
    pub trigger: Trigger,
    /// Why the plugin was not ready when it last had no load running.
    error: Option<LoadError>,
    /// How often the plugin has been polled since `error` changed.
    polls: u32,
    /// The warnings that have been sent as events, and that still hold.
    warnings: Vec<Cause>,
    metrics: Arc<PluginMetrics>,
    _watching_grants: AbortOnDropHandle<()>,
}

impl Plugin {
    /// Returns a plugin that runs nothing yet, with the history that the last host has stored.
    pub async fn restore(
        registry: &Registry,
        store: &mut PluginStore<'_>,
        config_maps: &PluginConfigMaps,
        trigger: &Trigger,
    ) -> CallResult<Self> {
        let record = last_good::read(store).await?;
        let (history, by_file, narrowed) = record
            .map(|it| (it.history, it.grants_by_file, it.narrowed_grants))
            .unwrap_or_default();
        let grant_limits = Arc::new(GrantLimits::new(config_maps, by_file));
        if let Some(narrowed) = narrowed {
            grant_limits.stable.set_if_unknown(narrowed);
        }
        let shared = Arc::clone(&registry.shared);
        let watching = Arc::clone(&grant_limits).watch(shared, store.plugin.clone());
        let rivals = RivalWatcher::new(store.cache, trigger);
        Ok(Self {
            rollout: Rollout::new(history),
            loads: BTreeMap::new(),
            is_loading: false,
            controllers: Controllers::new(rivals.active.clone(), trigger),
            grant_limits,
            rivals,
            trigger: trigger.clone(),
            error: None,
            polls: 0,
            warnings: Vec::new(),
            metrics: PluginMetrics::of(&store.plugin.name),
            _watching_grants: AbortOnDropHandle::new(tokio::spawn(vital::watch(
                "the check of grants",
                watching,
            ))),
        })
    }

    /// Takes the rollout as far as it can go without waiting for a load or a pull.
    pub async fn reconcile(
        &mut self,
        registry: &Registry,
        store: &mut PluginStore<'_>,
        config_maps: &PluginConfigMaps,
    ) -> CallResult<Next> {
        let mut observed = observe(store, config_maps, &self.rollout).await?;
        loop {
            self.update_controllers();
            let actions = self.rollout.plan(&observed);
            if actions.is_empty() {
                break;
            }
            for action in actions {
                self.apply(action, registry, store, &mut observed).await;
            }
            observed.now = Instant::now();
            observed.unix_time = since_epoch();
        }
        self.is_loading = observed.is_any_loading();
        self.cancel_unused_loads(&observed);

        let error = self.rollout.error(&observed);
        if !self.is_loading && error != self.error {
            if let Some(error) = &error {
                tracing::warn!("not ready: {}", error.cause());
            }
            self.error = error;
            self.polls = 0;
        }
        if !observed.is_status_pending() {
            self.report(registry, store, config_maps, &observed).await?;
        }
        let timers = [
            self.next_poll(&observed),
            self.rollout.next_deadline(&observed),
            self.rivals.next_expiry()?,
        ];
        Ok(Next::IDLE.after(timers.into_iter().flatten().min()))
    }

    fn update_controllers(&mut self) {
        self.controllers.configure(&self.rollout);
        // A call that was refused may be allowed now, and the reverse should show too.
        if self.rivals.active.take_all_gone() | self.grant_limits.take_changed() {
            self.controllers.resync();
        }
    }

    fn cancel_unused_loads(&mut self, observed: &Observed) {
        for (role, load) in &mut self.loads {
            let is_used = observed.progress.keys().any(|it| load_role(*it) == *role);
            // Each retry of the wanted revision would otherwise start this load from the beginning.
            let may_be_needed = *role == Role::LastGood && self.is_loading;
            if !is_used && !may_be_needed {
                load.cancel();
            }
        }
    }

    async fn report(
        &mut self,
        registry: &Registry,
        store: &mut PluginStore<'_>,
        config_maps: &PluginConfigMaps,
        observed: &Observed,
    ) -> CallResult<()> {
        let mut warnings = self.rollout.warnings();
        warnings.extend(ignored_site_files::find(store, config_maps).await?);
        let was_ready = self.error.is_none();
        let conditions = self.rollout.conditions(observed, &warnings, was_ready);
        // The metrics skip the reason `Compiling`.
        if !self.is_loading {
            self.metrics.set(&self.rollout, &conditions);
        }
        let site = config_maps.site.as_ref();
        status::write(store, &self.rollout, observed, &conditions, site).await?;
        for warning in warnings.iter().filter(|it| !self.warnings.contains(it)) {
            wasm_plugin::warn(store, &registry.shared.recorder, warning).await?;
        }
        self.warnings = warnings;
        Ok(())
    }

    fn next_poll(&mut self, observed: &Observed) -> Option<Duration> {
        if !self.rollout.needs_polling(observed) {
            self.polls = 0;
            return None;
        }
        let delay = backoff(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL, self.polls);
        self.polls = self.polls.saturating_add(1);
        Some(delay)
    }

    /// Ends the loads, starts no more passes, and waits for those under way.
    pub async fn stop(mut self) {
        self.loads.clear();
        self.controllers.stop_all_but(&[]).await;
    }
}

/// The key in [`Plugin::loads`]. A rollback takes the previous revision as it is already loaded.
pub fn load_role(role: Role) -> Role {
    match role {
        Role::Rollback => Role::Previous,
        other => other,
    }
}
