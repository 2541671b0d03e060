//! Brings each plugin to the revision that its ConfigMaps ask for, or says why not.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Handle;
use tracing::Instrument;

use super::claims::Claims;
use super::loader::Loader;
use super::plugin::Plugin;
use super::shelf::Shelf;
use super::status::{self, Status};
use super::{binding, claims, last_good};
use crate::cache::{Change, Observer};
use crate::clients::resource::Resource;
use crate::contract::metadata::label;
use crate::controller::{
    Capacity, Next, Priority, Queue, Reconciler, Shared, Turn, backoff, dispatch,
};
use crate::load::compiler::Compiler;
use crate::load::{Reason, Refusal, Retry};
use crate::model::error::CallResult;
use crate::model::manifest::{MANIFEST_KEY, Manifest, SITE_KEY};
use crate::model::names::{LAST_GOOD_LABEL, PLUGIN_LABEL, is_dns_label};

/// A ClusterRole applied with its plugin is aggregated within moments.
const FIRST_POLL: Duration = Duration::from_millis(100);
const LAST_POLL: Duration = Duration::from_secs(5);
const SELDOM: Duration = Duration::from_secs(60);
const CONCURRENCY: usize = 16;

pub struct Registry {
    shared: Arc<Shared>,
    loader: Loader,
    /// The only namespace that the host watches, if it is so confined.
    home: Option<String>,
    claims: Claims,
}

impl Registry {
    pub fn new(
        shared: Shared,
        compiler: Compiler,
        capacity: Arc<Capacity>,
        home: Option<String>,
    ) -> Self {
        Self {
            shared: Arc::new(shared),
            loader: Loader { compiler, capacity },
            home,
            claims: Claims::default(),
        }
    }

    /// Runs the plugins of `namespace` until the host stops, and then lets their passes end.
    pub async fn run(self, namespace: &str) {
        let queue = Queue::new(None);
        let traces = Arc::new(Traces(Arc::clone(&queue)));
        for resource in [Resource::config_maps(), status::resource()] {
            let store = self
                .shared
                .clusters
                .management
                .store(&resource, Some(&namespace.into()));
            store.observe(&traces);
        }
        let stop = self.shared.stop.clone();
        let plugins = dispatch(queue, Arc::new(self), Handle::current(), stop).await;
        futures::future::join_all(plugins.into_iter().map(Plugin::stop)).await;
    }

    async fn converge(
        &self,
        shelf: &mut Shelf<'_>,
        plugin: &mut Plugin,
        waker: &Waker,
    ) -> CallResult<Next> {
        let head = shelf.config_map(&shelf.plugin.name).await?;
        let Some(head) = head.filter(|head| label(head, PLUGIN_LABEL).is_some()) else {
            return self.remove(shelf, plugin).await;
        };
        let site = shelf
            .config_map(&format!("{}-site", shelf.plugin.name))
            .await?;
        let manifest = read_manifest(&head, site.as_ref(), plugin);
        let wanted = manifest
            .as_ref()
            .ok()
            .map(|manifest| manifest.digest.clone());

        let mut refusal = self.advance(shelf, plugin, manifest, waker).await.err();
        let mut retry = refusal
            .as_ref()
            .map_or(Retry::Never, |refusal| refusal.retry);
        if refusal.is_some()
            && let Err(trouble) = self.fall_back(shelf, plugin, waker).await
        {
            tracing::debug!(%trouble, "the last good revision cannot run in full");
            retry = retry.max(trouble.retry);
        }
        if let Some(running) = &plugin.running
            && let Err(error) = last_good::keep(shelf, running, plugin.ceiling.get()).await
        {
            retry = Retry::Soon;
            refusal.get_or_insert(error.during("keeping a copy of the revision").into());
        }
        if refusal != plugin.refusal {
            (plugin.refusal, plugin.polls) = (refusal.clone(), 0);
            refusal
                .iter()
                .for_each(|refusal| tracing::warn!("not ready: {}", refusal.cause()));
        }

        let status = Status {
            wanted: wanted.as_ref(),
            refusal: refusal.as_ref(),
            running: plugin.running.as_ref().map(|running| &*running.revision),
            controllers: plugin.controllers(),
        };
        status.publish(shelf).await?;
        let after = match retry {
            Retry::Never => None,
            Retry::Seldom => Some(SELDOM),
            Retry::Soon => Some(backoff(FIRST_POLL, LAST_POLL, plugin.polls)),
        };
        plugin.polls = after.map_or(0, |_| plugin.polls.saturating_add(1));
        Ok(Next {
            after,
            ..Next::IDLE
        })
    }

    /// Swaps in the wanted revision once everything about it has been checked.
    async fn advance(
        &self,
        shelf: &mut Shelf<'_>,
        plugin: &mut Plugin,
        manifest: Result<Manifest, Refusal>,
        waker: &Waker,
    ) -> Result<(), Refusal> {
        let manifest = manifest.inspect_err(|_| plugin.pull.cancel())?;
        let supply = plugin.supply(shelf, &manifest, waker).await?;
        let loading = self.loader.load(
            shelf,
            manifest,
            supply,
            &plugin.ceiling,
            &mut plugin.attempt,
        );
        let loaded = loading.await?;
        let revision = &loaded.revision;
        let mut bindings = Vec::new();
        for spec in &revision.description.controllers {
            bindings.push(binding::bind(shelf, spec).await?);
        }
        if !plugin.is_running(revision) || !plugin.is_rbac_verified() {
            binding::check_rbac(shelf.cache, revision, self.home.as_deref()).await?;
        }
        let mut held = match &plugin.running {
            Some(running) => claims::of_description(&running.revision.description),
            None => last_good::read(shelf)
                .await?
                .map(|record| record.claims)
                .unwrap_or_default(),
        };
        claims::check_finalizers(shelf, &held, &revision.description).await?;

        // What the revision drops stays claimed until its last passes have ended.
        let wanted = claims::of_description(&revision.description);
        held.retain(|claim| plugin.running.is_some() && !claim.is_among(&wanted));
        self.claims
            .set(shelf, [wanted.clone(), held].concat())
            .await?;
        plugin.set_rbac_verified();
        plugin.serve(&self.shared, loaded, bindings, waker).await;
        self.claims.set(shelf, wanted).await
    }

    /// Keeps the last good revision serving whichever of its kinds the cluster has.
    async fn fall_back(
        &self,
        shelf: &mut Shelf<'_>,
        plugin: &mut Plugin,
        waker: &Waker,
    ) -> Result<(), Refusal> {
        let loaded = match plugin.running.clone() {
            Some(running) => running,
            None => {
                let Some(record) = last_good::read(shelf).await? else {
                    return Ok(());
                };
                if let (None, Some(ceiling)) = (plugin.ceiling.get(), &record.ceiling) {
                    plugin.limit_to(ceiling.clone());
                }
                let supply = record.supply()?;
                self.loader
                    .load(shelf, record.manifest, supply, &plugin.ceiling, &mut None)
                    .await?
            }
        };
        self.claims
            .set(shelf, claims::of_description(&loaded.revision.description))
            .await?;
        let (mut bindings, mut result) = (Vec::new(), Ok(()));
        for spec in &loaded.revision.description.controllers {
            match binding::bind(shelf, spec).await {
                Ok(binding) => bindings.push(binding),
                Err(missing) if missing.reason == Reason::MissingCrd => result = Err(missing),
                // Not knowing is no reason to stop a controller.
                Err(unknown) => return Err(unknown),
            }
        }
        plugin.serve(&self.shared, loaded, bindings, waker).await;
        result
    }

    /// The claims go last, to keep others off until every pass has ended.
    async fn remove(&self, shelf: &mut Shelf<'_>, plugin: &mut Plugin) -> CallResult<Next> {
        if plugin.running.is_some() {
            tracing::info!("the plugin was removed; its objects and finalizers stay");
        }
        std::mem::take(plugin).stop().await;
        last_good::remove(shelf).await?;
        self.claims.release(shelf.plugin).await;
        status::remove(shelf).await?;
        Ok(Next::GONE)
    }
}

/// Also applies the files' grants, which does not wait for the rest to be in order.
fn read_manifest(
    head: &Value,
    site: Option<&Value>,
    plugin: &mut Plugin,
) -> Result<Manifest, Refusal> {
    fn file<'a>(config_map: &'a Value, key: &str) -> Result<&'a str, Refusal> {
        let name = config_map["metadata"]["name"].as_str().unwrap_or_default();
        let missing = || {
            Reason::InvalidManifest.because(format!(
                "ConfigMap {name} has no UTF-8 text under the key {key}"
            ))
        };
        config_map["data"][key].as_str().ok_or_else(missing)
    }
    if !head["metadata"]["name"].as_str().is_some_and(is_dns_label) {
        return Err(Reason::InvalidManifest
            .because("a plugin's name has at most 63 characters, and no dots"));
    }
    let text = file(head, MANIFEST_KEY)?;
    let site = site.map(|site| file(site, SITE_KEY)).transpose();
    let site_grants = site
        .as_ref()
        .ok()
        .and_then(|site| Manifest::grants_in(site.unwrap_or_default()));
    plugin.site_grants = site_grants.or(plugin.site_grants.take());
    let own_grants = Manifest::read(text, None)
        .map_or_else(|_| Manifest::grants_in(text), |own| Some(own.grants));
    if let (Some(mut grants), Some(site_grants)) = (own_grants, plugin.site_grants.clone()) {
        grants.add(site_grants);
        plugin.limit_to(grants);
    }
    Manifest::read(text, site?).map_err(|error| Reason::InvalidManifest.because(error))
}

impl Reconciler for Registry {
    type Memory = Plugin;

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn reconcile(&self, turn: Turn<'_, Plugin>) -> Next {
        let Turn {
            key,
            tracker,
            memory,
            waker,
            ..
        } = turn;
        let mut shelf = Shelf {
            cache: &self.shared.clusters.management,
            tracker,
            plugin: key,
        };
        let pass =
            async {
                self.converge(&mut shelf, memory, waker).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "the plugin's ConfigMaps or status are out of reach");
                Next { after: Some(LAST_POLL), ..Next::RETRY }
            })
            };
        pass.instrument(tracing::error_span!("registry", plugin = %key.name))
            .await
    }
}

/// Queues a plugin for anything that is there because of it, so that what a plugin
/// left behind while no host was running is cleaned up too.
struct Traces(Arc<Queue>);

impl Observer for Traces {
    fn observe(&self, change: &Change, _: bool) {
        let Some(object) = change.new.as_ref().map(|object| object.value()) else {
            return;
        };
        let is_new = change.old.is_none();
        let name = match label(&object, LAST_GOOD_LABEL) {
            Some(plugin) if is_new && is_dns_label(plugin) => plugin,
            _ if label(&object, PLUGIN_LABEL).is_some() => &change.key.name,
            _ if is_new && object["kind"] == status::resource().kind => &change.key.name,
            _ => return,
        };
        self.0.push(&change.key.sibling(name), Priority::Change);
    }
}
