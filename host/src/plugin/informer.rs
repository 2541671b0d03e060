//! Which plugins there are, and whether each has had its first turn.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::wasm_plugin;
use crate::kube::cache::{Cache, Change, Observer, Read, Tracker};
use crate::kube::client::resource::Resource;
use crate::kube::field_path::Projection;
use crate::kube::metadata::label;
use crate::kube::names::{LAST_GOOD_LABEL, PLUGIN_LABEL, is_dns_label};
use crate::kube::selection::{Key, Selection};
use crate::reconcile::queue::{Priority, Queue};

/// Queues a plugin for anything that is there because of it, so that what a plugin
/// left behind while no host was running is cleaned up too.
pub struct PluginInformer {
    pub queue: Arc<Queue>,
    /// Those that a list found, and that have had no turn since.
    awaited: watch::Sender<BTreeSet<Key>>,
}

impl PluginInformer {
    pub fn new(cache: &Cache, namespace: &Arc<str>) -> Arc<Self> {
        let roll = Arc::new(Self {
            queue: Queue::new(None, Arc::default()),
            awaited: watch::Sender::default(),
        });
        for resource in [Resource::config_maps(), wasm_plugin::resource()] {
            cache.store(&resource, Some(namespace)).observe(&roll);
        }
        roll
    }

    pub fn had_turn(&self, plugin: &Key) {
        self.awaited
            .send_if_modified(|awaited| awaited.remove(plugin));
    }

    /// Returns once every plugin that was there at the start has been loaded or refused.
    pub async fn called(&self, cache: &Arc<Cache>, namespace: &Arc<str>) {
        let selection = Selection {
            namespace: Some(Arc::clone(namespace)),
            fields: Projection::metadata(&["uid"]),
            ..Selection::default()
        };
        let (config_maps, mut tracker) = (Resource::config_maps(), Tracker::default());
        while (tracker
            .list(cache, &config_maps, Read::of(selection.clone()))
            .await)
            .is_err()
        {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        _ = self.awaited.subscribe().wait_for(BTreeSet::is_empty).await;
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
            self.awaited
                .send_modify(|awaited| _ = awaited.insert(plugin.clone()));
        }
        self.queue.push(&plugin, Priority::Change);
    }
}
