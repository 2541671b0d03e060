//! The controller whose objects are the plugins themselves.

mod active_kinds;
mod apply;
mod controllers;
mod grant_limits;
mod informer;
mod observe;
mod plugin;
mod standby;

use std::sync::Arc;

use tokio::runtime::Handle;
use tracing::Instrument;

use self::active_kinds::ActiveKinds;
use self::informer::PluginInformer;
use self::plugin::{MAX_POLL_INTERVAL, Plugin};
pub use self::standby::Standby;
use super::checks::kind_claims::Claims;
use super::load::Loader;
use super::plugin_store::PluginStore;
use super::source::config_maps::PluginConfigMaps;
use super::source::last_good;
use super::status::wasm_plugin;
use crate::kube::{CallResult, Trigger};
use crate::reconcile::dispatch::dispatch;
use crate::reconcile::process_state::Shared;
use crate::reconcile::queue::Next;
use crate::reconcile::{HeldSecrets, ReconcileRequest, Reconciler};

/// How many plugins are reconciled at once.
const CONCURRENCY: usize = 16;

pub struct Registry {
    shared: Arc<Shared>,
    loader: Arc<Loader>,
    claims: Claims,
    active_kinds: ActiveKinds,
    informer: Arc<PluginInformer>,
}

impl Registry {
    /// Runs the plugins of `namespace` until the host stops, and then waits for their passes.
    /// It calls `on_ready` once each plugin that was there at the start runs or has been refused.
    pub async fn run(
        shared: Arc<Shared>,
        loader: Arc<Loader>,
        namespace: &Arc<str>,
        on_ready: impl FnOnce(),
    ) {
        let cache = Arc::clone(&shared.clusters.management);
        let stop = shared.stop.clone();
        let informer = PluginInformer::new(&cache, namespace);
        let registry = Arc::new(Self {
            shared,
            claims: Claims::default(),
            active_kinds: ActiveKinds::default(),
            informer: Arc::clone(&informer),
            loader,
        });
        let ready = stop.run_until_cancelled(async {
            informer.wait_for_first_outcomes(&cache, namespace).await;
            on_ready();
            let flags = &registry.shared.concurrency;
            registry.active_kinds.warn_of_unused_flags(flags).await;
        });
        let queue = Arc::clone(&informer.queue);
        let reconciles = dispatch(queue, registry.clone(), Handle::current(), stop.clone());
        let (plugins, ..) = tokio::join!(reconciles, ready, HeldSecrets::run(&registry.shared));
        futures::future::join_all(plugins.into_iter().flatten().map(Plugin::stop)).await;
    }

    async fn reconcile_plugin(
        &self,
        store: &mut PluginStore<'_>,
        plugin: &mut Option<Plugin>,
        trigger: &Trigger,
    ) -> CallResult<Next> {
        let config_maps = match plugin {
            Some(plugin) => plugin.grant_limits.read_config_maps(store).await?,
            None => PluginConfigMaps::read(store).await?,
        };
        let Some(config_maps) = config_maps else {
            return self.remove(store, plugin.take()).await;
        };
        let plugin = match plugin {
            Some(plugin) => plugin,
            None => {
                wasm_plugin::take_over(store).await?;
                plugin.insert(Plugin::restore(self, store, &config_maps, trigger).await?)
            }
        };
        plugin.reconcile(self, store, &config_maps).await
    }

    /// The claims are released last, to keep other plugins off until every pass has ended.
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

impl Reconciler for Registry {
    type ObjectState = Option<Plugin>;

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn reconcile(&self, request: ReconcileRequest<'_, Option<Plugin>>) -> Next {
        let mut store = PluginStore::new(&self.shared, request.tracker, request.key);
        let span = tracing::error_span!("registry", plugin = %request.key.name);
        let next = self.reconcile_plugin(&mut store, request.state, request.trigger);
        let next = next.instrument(span.clone()).await;
        let plugin = request.state.as_ref();
        self.active_kinds
            .set(request.key, plugin.map_or(&[], |it| it.rollout.kinds()));
        if !plugin.is_some_and(|plugin| plugin.is_loading) {
            self.informer.note_outcome(request.key);
        }
        next.unwrap_or_else(|error| {
            tracing::warn!(parent: &span, %error, "the plugin's ConfigMaps or status are out of reach");
            Next::RETRY.after(Some(MAX_POLL_INTERVAL))
        })
    }
}
