//! Limits every revision of a plugin to the grants that its ConfigMaps hold now.
//!
//! A reconcile of the plugin can take minutes, while a swap waits for passes to end. So a task
//! watches the ConfigMaps too, and a grant ends as soon as it is removed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use crate::kube::{CallResult, Key, Subscriptions, Tracker, Trigger};
use crate::plugin::manifest::{FileGrants, GrantsByFile, MANIFEST_KEY, SITE_KEY};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::source::config_maps::{PluginConfigMaps, file};
use crate::plugin::status::effective_config;
use crate::reconcile::GrantLimit;
use crate::reconcile::process_state::Shared;
use crate::sandbox::Grants;

/// After this long, the task repeats a failed read, or narrows a status that no reconcile has.
const RECHECK_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct GrantLimits {
    pub stable: Arc<GrantLimit>,
    pub canary: Arc<GrantLimit>,
    /// This is locked from reading the ConfigMaps to applying them, so that older grants cannot
    /// replace newer ones.
    by_file: Mutex<GrantsByFile>,
    have_changed: AtomicBool,
}

impl GrantLimits {
    pub fn new(files: &PluginConfigMaps, mut by_file: GrantsByFile) -> Self {
        let limits = Self::default();
        limits.apply(&mut by_file, Some(files));
        Self {
            by_file: by_file.into(),
            ..limits
        }
    }

    /// Reads the plugin's ConfigMaps and applies their grants, whatever else is wrong with them.
    pub async fn read_config_maps(
        &self,
        store: &mut PluginStore<'_>,
    ) -> CallResult<Option<PluginConfigMaps>> {
        let mut by_file = self.by_file.lock().await;
        let files = PluginConfigMaps::read(store).await?;
        self.apply(&mut by_file, files.as_ref());
        Ok(files)
    }

    pub async fn by_file(&self) -> GrantsByFile {
        self.by_file.lock().await.clone()
    }

    /// Whether the grants have changed since the last call.
    pub fn take_changed(&self) -> bool {
        self.have_changed.swap(false, Relaxed)
    }

    /// Applies each change to the ConfigMaps. It never returns.
    pub async fn watch(self: Arc<Self>, shared: Arc<Shared>, plugin: Key) {
        let changed = Arc::new(Notify::new());
        let notify = Arc::clone(&changed);
        let trigger = Trigger::new(move || notify.notify_one());
        let mut subscriptions = Subscriptions::default();
        loop {
            subscriptions.suspend();
            let mut tracker = Tracker::default();
            let mut store = PluginStore::new(&shared, &mut tracker, &plugin);
            let has_failed = self.read_config_maps(&mut store).await.is_err();
            subscriptions.renew(tracker, has_failed, &trigger);
            if timeout(RECHECK_DELAY, changed.notified()).await.is_ok() || has_failed {
                continue;
            }
            let mut untracked = Tracker::default();
            let mut store = PluginStore::new(&shared, &mut untracked, &plugin);
            let narrowing = async {
                let narrowed =
                    effective_config::narrow_status(&mut store, &self.stable, &self.canary);
                if let Err(error) = narrowed.await {
                    tracing::debug!(%error, "the status does not show the narrowed grants yet");
                }
                std::future::pending().await
            };
            tokio::select! {
                () = changed.notified() => {}
                () = narrowing => {}
            }
        }
    }

    /// A ConfigMap that was deleted grants nothing.
    fn apply(&self, by_file: &mut GrantsByFile, files: Option<&PluginConfigMaps>) {
        let grants_in = |config_map: &ConfigMap, key| FileGrants::read(file(config_map, key).ok()?);
        by_file.site = match files.and_then(|files| files.site.as_ref()) {
            Some(site) => grants_in(site, SITE_KEY).or(by_file.site.take()),
            None => Some(FileGrants::default()),
        };
        let stable = files.map(|files| &files.main);
        let canary = files.and_then(|files| files.canary.as_ref());
        for (config_map, own, limit) in [
            (stable, &mut by_file.stable, &self.stable),
            (canary, &mut by_file.canary, &self.canary),
        ] {
            *own = config_map
                .and_then(|config_map| grants_in(config_map, MANIFEST_KEY).or(own.take()));
            let grants = match (config_map, &*own, &by_file.site) {
                (None, ..) => Grants::default(),
                (_, Some(own), Some(site)) => own.with_site(site),
                _ => continue,
            };
            if limit.get().as_ref() != Some(&grants) {
                limit.set(grants);
                self.have_changed.store(true, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::{Digest, yaml};

    const ORIGIN: &str = "grants: {http: ['https://a.example']}";
    const OPEN: &str = "settings: {crossNamespace: true}";
    const TYPO: &str = "grants: [";

    fn files(main: &str, site: &str, canary: Option<&str>) -> PluginConfigMaps {
        let config_map = |key: &str, text: String| ConfigMap {
            data: Some([(key.into(), text)].into()),
            ..ConfigMap::default()
        };
        let manifest =
            |text: &str| config_map(MANIFEST_KEY, format!("digest: {}\n{text}", Digest::of(b"")));
        PluginConfigMaps {
            main: manifest(main),
            site: Some(config_map(SITE_KEY, site.into())),
            canary: canary.map(manifest),
        }
    }

    /// The limits of the plugin and its canary, after `edits` were applied in order.
    fn after(edits: &[PluginConfigMaps]) -> [Option<Grants>; 2] {
        let limits = GrantLimits::default();
        let mut by_file = GrantsByFile::default();
        for files in edits {
            limits.apply(&mut by_file, Some(files));
        }
        [limits.stable.get(), limits.canary.get()]
    }

    fn grants(text: &str) -> Option<Grants> {
        Some(yaml::read(text).unwrap())
    }

    #[test]
    fn a_typo_in_one_file_delays_no_narrowing_in_the_other() {
        for (main, site, left) in [
            ("", TYPO, "crossNamespace: true"),
            (TYPO, "", "http: ['https://a.example']"),
        ] {
            let edits = [files(ORIGIN, OPEN, None), files(main, site, None)];
            assert_eq!(after(&edits)[0], grants(left));
        }
    }

    #[test]
    fn a_new_host_narrows_beside_a_file_that_it_has_never_been_able_to_read() {
        let first = GrantLimits::new(&files(ORIGIN, OPEN, None), GrantsByFile::default());
        let stored = yaml::write(&first.by_file.into_inner());
        let second = GrantLimits::new(&files("", TYPO, None), yaml::read(&stored).unwrap());
        assert_eq!(second.stable.get(), grants("crossNamespace: true"));
    }

    #[test]
    fn a_site_closes_other_namespaces_even_if_the_rest_of_it_is_wrong() {
        let closed = "settings: {crossNamespace: false}\ngrants: {}\nlimit: 1";
        let edits = [files(OPEN, "", Some(OPEN)), files(OPEN, closed, Some(OPEN))];
        assert_eq!(after(&edits), [grants("{}"), grants("{}")]);
    }

    #[test]
    fn a_deleted_canary_keeps_not_even_the_grants_of_the_site() {
        let edits = [files("", ORIGIN, Some(OPEN)), files("", ORIGIN, None)];
        assert_eq!(after(&edits)[1], grants("{}"));
    }
}
