//! Keeps every revision compiled that this host would need as the leader. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::CONCURRENCY;
use super::informer::PluginInformer;
use crate::kube::{Cache, CallResult, Key, Shard, Trigger};
use crate::plugin::error::{LoadError, LoadResult};
use crate::plugin::load::{Load, Loader, Polled};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::rollout::Role;
use crate::plugin::source::config_maps::PluginConfigMaps;
use crate::plugin::source::last_good;
use crate::plugin::status::wasm_plugin;
use crate::reconcile::dispatch::dispatch;
use crate::reconcile::queue::Next;
use crate::reconcile::{ReconcileRequest, Reconciler};
use crate::util::Digest;

const RETRY_INTERVAL: Duration = Duration::from_secs(30);

pub struct Standby {
    cache: Arc<Cache>,
    loader: Arc<Loader>,
    shard: Shard,
    informer: Arc<PluginInformer>,
    lacking: Arc<Mutex<BTreeSet<Key>>>,
}

/// How far the load of a component has come, for each of a plugin's revisions.
type Results = Vec<(Digest, LoadResult<Polled>)>;

impl Standby {
    /// Runs until it is dropped. It calls `on_ready` once every revision that was there at the
    /// start has loaded or failed to, and keeps in `lacking` the plugins that only the leader can
    /// run.
    pub async fn run(
        cache: Arc<Cache>,
        loader: Arc<Loader>,
        shard: Shard,
        namespace: &Arc<str>,
        lacking: Arc<Mutex<BTreeSet<Key>>>,
        on_ready: impl FnOnce(),
    ) {
        let informer = PluginInformer::new(&cache, namespace);
        let standby = Arc::new(Self {
            cache: Arc::clone(&cache),
            informer: Arc::clone(&informer),
            loader,
            shard,
            lacking,
        });
        let queue = Arc::clone(&informer.queue);
        let ready = async {
            informer.wait_for_first_outcomes(&cache, namespace).await;
            on_ready();
        };
        let never = CancellationToken::new();
        tokio::join!(dispatch(queue, standby, Handle::current(), never), ready);
    }

    /// Polls the load of each of a plugin's revisions. Returns `None` if the plugin is gone.
    async fn poll_loads(
        &self,
        store: &mut PluginStore<'_>,
        loads: &mut BTreeMap<Role, Load>,
        trigger: &Trigger,
    ) -> CallResult<Option<Results>> {
        let Some(config_maps) = PluginConfigMaps::read(store).await? else {
            return Ok(None);
        };
        let record = last_good::read(store).await?;
        let (last_good, previous) = record.map(|it| (it.revision, it.history.previous)).unzip();
        let new_load = || Load::new(&self.loader, &Arc::default(), trigger);
        let mut results = Vec::new();
        for (role, config_map) in [
            (Role::Wanted, Some(&config_maps.main)),
            (Role::Canary, config_maps.canary.as_ref()),
        ] {
            let load = loads.entry(role).or_insert_with(new_load);
            match config_map.map(|it| (it.name_any(), config_maps.manifest(it))) {
                Some((name, Ok(manifest))) => {
                    let digest = manifest.digest.clone();
                    results.push((
                        digest,
                        load.poll_manifest(store, &name, manifest, None).await,
                    ));
                }
                _ => load.cancel(),
            }
        }
        for (role, stored) in [
            (Role::LastGood, last_good),
            (Role::Previous, previous.flatten()),
        ] {
            let load = loads.entry(role).or_insert_with(new_load);
            match stored {
                Some(stored) => {
                    let digest = stored.manifest.digest.clone();
                    results.push((digest, load.poll_stored(store, stored).await));
                }
                None => load.cancel(),
            }
        }
        self.compare_with_leader(store, &results).await?;
        Ok(Some(results))
    }

    /// Notes whether this host lacks a component that the leader runs.
    async fn compare_with_leader(
        &self,
        store: &mut PluginStore<'_>,
        results: &Results,
    ) -> CallResult<()> {
        let of_leader = wasm_plugin::find(store).await?.unwrap_or_default();
        let status = &of_leader["status"];
        let running = [&status["digest"], &status["canary"]["digest"]];
        let mut lacking = self.lacking.lock();
        let was_lacking = lacking.remove(store.plugin);
        for digest in running.iter().filter_map(|it| it.as_str()) {
            let loads = results.iter().filter(|(it, _)| it.to_string() == digest);
            let mut loads = loads.map(|(_, result)| result);
            let is_available = loads.clone().any(|result| match result {
                Ok(Polled::Loaded(_)) => true,
                // A first try is likely to succeed, and a second is not.
                Ok(Polled::Pending { .. }) => !was_lacking,
                Err(_) => false,
            });
            if !is_available && lacking.insert(store.plugin.clone()) && !was_lacking {
                let error = loads.find_map(|it| it.as_ref().err());
                let cause = error.map_or("it finds no manifest for it", |it| &it.message);
                tracing::warn!("this host cannot run {digest}, which the leader runs: {cause}");
            }
        }
        Ok(())
    }
}

impl Reconciler for Standby {
    type ObjectState = BTreeMap<Role, Load>;

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn reconcile(&self, request: ReconcileRequest<'_, Self::ObjectState>) -> Next {
        let mut store = PluginStore {
            cache: &self.cache,
            shard: &self.shard,
            tracker: request.tracker,
            plugin: request.key,
        };
        let span = tracing::error_span!("standby", plugin = %request.key.name);
        let polling = self.poll_loads(&mut store, request.state, request.trigger);
        let (results, mut next) = match polling.instrument(span).await {
            Ok(Some(results)) => (results, Next::IDLE),
            Ok(None) => {
                self.lacking.lock().remove(request.key);
                (Vec::new(), Next::GONE)
            }
            Err(_) => return Next::RETRY,
        };
        let is_pending = |(_, it): &(_, Result<_, _>)| matches!(it, Ok(Polled::Pending { .. }));
        if !results.iter().any(is_pending) {
            self.informer.note_outcome(request.key);
        }
        // The leader reports why a revision does not load.
        let mut errors = results.iter().filter_map(|(_, it)| it.as_ref().err());
        if errors.any(LoadError::is_transient) {
            next.after = Some(RETRY_INTERVAL);
        }
        next
    }
}
