//! Finds the plugins, and knows when each of those that were there at the start has an outcome.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::kube::cache::{Change, Read};
use crate::kube::metadata::label;
use crate::kube::names::{LAST_GOOD_LABEL, PLUGIN_LABEL, is_dns_label};
use crate::kube::{Cache, Key, Observer, Projection, Resource, Selection, Tracker};
use crate::plugin::status::wasm_plugin;
use crate::reconcile::Queue;
use crate::reconcile::queue::Priority;

const LIST_RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// Queues a plugin for any object that belongs to it, so that what a plugin
/// left behind while no host was running is cleaned up too.
pub struct PluginInformer {
    pub queue: Arc<Queue>,
    /// The plugins that a list found, and that have neither run nor been refused since.
    pending: watch::Sender<BTreeSet<Key>>,
}

impl PluginInformer {
    pub fn new(cache: &Cache, namespace: &Arc<str>) -> Arc<Self> {
        let informer = Arc::new(Self {
            queue: Queue::new(None, Arc::default()),
            pending: watch::Sender::default(),
        });
        for resource in [Resource::config_maps(), wasm_plugin::resource()] {
            cache.store(&resource, Some(namespace)).observe(&informer);
        }
        informer
    }

    pub fn note_outcome(&self, plugin: &Key) {
        self.pending
            .send_if_modified(|pending| pending.remove(plugin));
    }

    /// Returns once every plugin that was there at the start has been loaded or refused.
    pub async fn wait_for_first_outcomes(&self, cache: &Arc<Cache>, namespace: &Arc<str>) {
        let selection = Selection::all(Some(Arc::clone(namespace)), Projection::metadata(&["uid"]));
        let config_maps = Resource::config_maps();
        let mut tracker = Tracker::default();
        let read = || Read::of(selection.clone());
        while tracker.list(cache, &config_maps, read()).await.is_err() {
            tokio::time::sleep(LIST_RETRY_INTERVAL).await;
        }
        _ = self.pending.subscribe().wait_for(BTreeSet::is_empty).await;
    }
}

impl Observer for PluginInformer {
    fn observe(&self, change: &Change, listed: bool) {
        let Some(object) = change.new.as_ref().map(|object| object.value()) else {
            return;
        };
        let is_new = change.old.is_none();
        let name = match label(&object, LAST_GOOD_LABEL) {
            Some(plugin) if is_new && is_dns_label(plugin) => plugin,
            _ if label(&object, PLUGIN_LABEL).is_some() => &change.key.name,
            _ if is_new && object["kind"] == wasm_plugin::resource().kind => {
                wasm_plugin::plugin_of(&object)
            }
            _ => return,
        };
        let plugin = change.key.sibling(name);
        if listed {
            self.pending
                .send_modify(|pending| _ = pending.insert(plugin.clone()));
        }
        self.queue.push(&plugin, Priority::Change);
    }
}
