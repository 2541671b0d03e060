//! One ConfigMap with a `plugin.yaml`, and the revision that came of it. A plugin has one,
//! and another while it has a canary.

use std::sync::Arc;

use serde_json::Value;

use super::chunks;
use super::error::{LoadError, Reason};
use super::loader::{Attempt, Loaded, Loader, Supply};
use super::manifest::{MANIFEST_KEY, Manifest, SITE_KEY, Setting};
use super::notice::Notice;
use super::oci::pull::Pull;
use super::source::Source;
use super::store::PluginStore;
use crate::kube::names::{before_kustomize, check_plugin_name};
use crate::kube::trigger::Trigger;
use crate::plugin::loader::Revision;
use crate::reconcile::calls::authority::Ceiling;

#[derive(Default)]
pub struct Track {
    pub running: Option<Loaded>,
    pub ceiling: Arc<Ceiling>,
    attempt: Option<Attempt>,
    reloading: Option<Attempt>,
    pull: Pull,
}

impl Track {
    pub fn within(ceiling: &Arc<Ceiling>) -> Self {
        Self {
            ceiling: Arc::clone(ceiling),
            ..Self::default()
        }
    }

    pub fn revision(&self) -> Option<&Arc<Revision>> {
        self.running.as_ref().map(|running| &running.revision)
    }

    pub fn is_running(&self, revision: &Revision) -> bool {
        self.revision()
            .is_some_and(|running| running.is_same(revision))
    }

    pub fn read(&mut self, head: &Value, site: Option<&Value>) -> Result<Manifest, LoadError> {
        let read = || {
            let text = file(head, MANIFEST_KEY)?;
            let site = site.map(|site| file(site, SITE_KEY)).transpose()?;
            Manifest::read(text, site).map_err(|error| Reason::InvalidManifest.because(error))
        };
        read().inspect_err(|_| self.pull.cancel())
    }

    /// The running revision, with what the Secrets of its settings hold now if that loads.
    pub async fn reload(&mut self, loader: &Loader, store: &mut PluginStore<'_>) -> Option<Loaded> {
        let running = self.running.clone()?;
        let manifest = running.revision.manifest.clone();
        if !(manifest.settings.values()).any(|setting| matches!(setting, Setting::Secret { .. })) {
            return Some(running);
        }
        let supply = Supply::Held(Arc::clone(&running.chunks));
        let loading = loader.load(
            store,
            manifest,
            supply,
            &self.ceiling,
            &mut self.reloading,
            None,
        );
        Some(loading.await.unwrap_or(running))
    }

    /// `head` names the ConfigMap that `manifest` is from.
    pub async fn load(
        &mut self,
        loader: &Loader,
        store: &mut PluginStore<'_>,
        (head, manifest): (&str, Manifest),
        trigger: &Trigger,
        notice: Option<Notice>,
    ) -> Result<Loaded, LoadError> {
        check_plugin_name(&store.plugin.name)
            .map_err(|rule| Reason::InvalidManifest.because(rule))?;
        let digest = &manifest.digest;
        let running =
            (self.running.as_ref()).filter(|running| running.revision.manifest.digest == *digest);
        let supply = match (&manifest.source, running) {
            (Source::Chunks(count), _) => {
                self.pull = Pull::Idle;
                Supply::shelved(count.0, |index| chunks::config_map_name(head, index))?
            }
            (Source::Oci(_), Some(running)) => {
                self.pull = Pull::Idle;
                Supply::Held(Arc::clone(&running.chunks))
            }
            (Source::Oci(source), None) => {
                Supply::Held(self.pull.poll(store, digest, source, trigger).await?)
            }
        };
        (loader.load(
            store,
            manifest,
            supply,
            &self.ceiling,
            &mut self.attempt,
            notice,
        ))
        .await
    }
}

pub fn file<'a>(config_map: &'a Value, key: &str) -> Result<&'a str, LoadError> {
    let name = config_map["metadata"]["name"].as_str().unwrap_or_default();
    if let Some(given) = before_kustomize(name) {
        return Err(Reason::InvalidManifest.because(format!(
            "Kustomize has renamed ConfigMap {given} to {name}; set disableNameSuffixHash"
        )));
    }
    let missing = || {
        let keys = config_map["data"].as_object().into_iter().flatten();
        let keys = Vec::from_iter(keys.map(|(key, _)| key.as_str()));
        let mut message = format!("ConfigMap {name} has no UTF-8 text under the key {key}");
        if !keys.is_empty() {
            message += &format!(", only under {}", keys.join(", "));
        }
        Reason::InvalidManifest.because(message)
    };
    config_map["data"][key].as_str().ok_or_else(missing)
}
