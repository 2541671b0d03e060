//! One ConfigMap with a `plugin.yaml`, and the revision that came of it. A plugin has one,
//! and another while it has a canary.

use std::sync::Arc;
use std::task::Waker;

use serde_json::Value;

use super::loader::{Attempt, Loaded, Loader, Supply};
use super::notice::Notice;
use super::pull::Pull;
use super::shelf::Shelf;
use crate::calls::Ceiling;
use crate::controller::Revision;
use crate::load::{Reason, Refusal, chunks};
use crate::model::grants::Grants;
use crate::model::manifest::{MANIFEST_KEY, Manifest, SITE_KEY, Setting};
use crate::model::names::{before_kustomize, check_plugin_name};
use crate::model::source::Source;

#[derive(Default)]
pub struct Track {
    pub running: Option<Loaded>,
    pub ceiling: Arc<Ceiling>,
    /// The ceiling has changed since the subjects were last given a pass for that.
    pub has_new_ceiling: bool,
    attempt: Option<Attempt>,
    reloading: Option<Attempt>,
    pull: Pull,
    /// The last legible ones, so that a typo in `site.yaml` cannot hold up a narrowing.
    site_grants: Option<Grants>,
}

impl Track {
    pub fn revision(&self) -> Option<&Arc<Revision>> {
        self.running.as_ref().map(|running| &running.revision)
    }

    pub fn is_running(&self, revision: &Revision) -> bool {
        self.revision()
            .is_some_and(|running| running.is_same(revision))
    }

    pub fn limit_to(&mut self, grants: Grants) {
        if self.ceiling.get().as_ref() != Some(&grants) {
            self.ceiling.set(grants);
            self.has_new_ceiling = true;
        }
    }

    /// Also applies the files' grants, which does not wait for the rest to be in order.
    pub fn read(&mut self, head: &Value, site: Option<&Value>) -> Result<Manifest, Refusal> {
        self.read_files(head, site)
            .inspect_err(|_| self.pull.cancel())
    }

    fn read_files(&mut self, head: &Value, site: Option<&Value>) -> Result<Manifest, Refusal> {
        let text = file(head, MANIFEST_KEY)?;
        let site = site.map(|site| file(site, SITE_KEY)).transpose();
        let site_grants = site
            .as_ref()
            .ok()
            .and_then(|site| Manifest::grants_in(site.unwrap_or_default()));
        self.site_grants = site_grants.or(self.site_grants.take());
        let own_grants = Manifest::read(text, None)
            .map_or_else(|_| Manifest::grants_in(text), |own| Some(own.grants));
        let manifest = site.and_then(|site| {
            Manifest::read(text, site).map_err(|error| Reason::InvalidManifest.because(error))
        });
        if let Ok(manifest) = &manifest {
            self.limit_to(manifest.grants.clone());
        } else if let Some((mut grants, site_grants)) = own_grants.zip(self.site_grants.clone()) {
            grants.add(site_grants);
            self.limit_to(grants);
        }
        manifest
    }

    /// The running revision, with what the Secrets of its settings hold now if that loads.
    pub async fn reload(&mut self, loader: &Loader, shelf: &mut Shelf<'_>) -> Option<Loaded> {
        let running = self.running.clone()?;
        let manifest = running.revision.manifest.clone();
        if !(manifest.settings.values()).any(|setting| matches!(setting, Setting::Secret { .. })) {
            return Some(running);
        }
        let supply = Supply::Held(Arc::clone(&running.chunks));
        let loading = loader.load(
            shelf,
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
        shelf: &mut Shelf<'_>,
        (head, manifest): (&str, Manifest),
        waker: &Waker,
        notice: Option<Notice>,
    ) -> Result<Loaded, Refusal> {
        check_plugin_name(&shelf.plugin.name)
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
                Supply::Held(self.pull.poll(shelf, digest, source, waker).await?)
            }
        };
        (loader.load(
            shelf,
            manifest,
            supply,
            &self.ceiling,
            &mut self.attempt,
            notice,
        ))
        .await
    }
}

pub fn file<'a>(config_map: &'a Value, key: &str) -> Result<&'a str, Refusal> {
    let name = config_map["metadata"]["name"].as_str().unwrap_or_default();
    if let Some(given) = before_kustomize(name) {
        return Err(Reason::InvalidManifest.because(format!(
            "Kustomize has renamed ConfigMap {given} to {name}; set disableNameSuffixHash"
        )));
    }
    let missing = || {
        Reason::InvalidManifest.because(format!(
            "ConfigMap {name} has no UTF-8 text under the key {key}"
        ))
    };
    config_map["data"][key].as_str().ok_or_else(missing)
}
