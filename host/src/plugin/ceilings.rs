//! Applies the grants that a plugin's ConfigMaps hold, as soon as they change.
//!
//! A plugin's turn in the registry can take minutes, while it compiles or waits for passes to
//! end. So a task of its own follows the ConfigMaps too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use super::in_force;
use super::manifest::{FileGrants, MANIFEST_KEY, SITE_KEY};
use super::store::{Files, PluginStore};
use super::track::file;
use crate::kube::cache::{Subscriptions, Tracker};
use crate::kube::error::CallResult;
use crate::kube::selection::Key;
use crate::kube::trigger::Trigger;
use crate::reconcile::calls::authority::Ceiling;
use crate::reconcile::shared::Shared;
use crate::sandbox::grants::Grants;

/// After this long a failed read is repeated, and a turn that has not shown a change is busy.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ceilings {
    pub stable: Arc<Ceiling>,
    pub canary: Arc<Ceiling>,
    /// It is locked from reading the files to applying them, so that an older reading cannot
    /// replace a newer one.
    legible: Mutex<Legible>,
    have_changed: AtomicBool,
}

/// The last legible grants of each file, so that a typo in one cannot hold up a narrowing in
/// another. They are stored with the last good revision, for the next host.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Legible {
    stable: Option<FileGrants>,
    canary: Option<FileGrants>,
    site: Option<FileGrants>,
}

impl Ceilings {
    pub fn of(files: &Files, mut legible: Legible) -> Self {
        let ceilings = Self::default();
        ceilings.apply(&mut legible, Some(files));
        Self {
            legible: legible.into(),
            ..ceilings
        }
    }

    /// Reads the plugin's files and applies their grants, whatever else is wrong with them.
    pub async fn read_files(&self, store: &mut PluginStore<'_>) -> CallResult<Option<Files>> {
        let mut legible = self.legible.lock().await;
        let files = store.files().await?;
        self.apply(&mut legible, files.as_ref());
        Ok(files)
    }

    pub async fn legible(&self) -> Legible {
        self.legible.lock().await.clone()
    }

    /// Says so once, when the subjects are due for a pass under the new grants.
    pub fn have_just_changed(&self) -> bool {
        self.have_changed.swap(false, Relaxed)
    }

    /// Follows the files, until it is dropped.
    pub async fn follow(self: Arc<Self>, shared: Arc<Shared>, plugin: Key) {
        let changed = Arc::new(Notify::new());
        let notify = Arc::clone(&changed);
        let trigger = Trigger::new(move || notify.notify_one());
        let mut subscriptions = Subscriptions::default();
        loop {
            subscriptions.suspend();
            let mut tracker = Tracker::default();
            let mut store = PluginStore::new(&shared, &mut tracker, &plugin);
            let has_failed = self.read_files(&mut store).await.is_err();
            subscriptions.renew(tracker, has_failed, &trigger);
            if timeout(PAUSE, changed.notified()).await.is_ok() || has_failed {
                continue;
            }
            let mut aside = Tracker::default();
            let mut store = PluginStore::new(&shared, &mut aside, &plugin);
            let showing = async {
                if let Err(error) = in_force::narrow_status(&mut store, &self).await {
                    tracing::debug!(%error, "the status does not show the narrowed grants yet");
                }
                std::future::pending().await
            };
            tokio::select! {
                () = changed.notified() => {}
                () = showing => {}
            }
        }
    }

    /// A ConfigMap that was deleted grants nothing.
    fn apply(&self, legible: &mut Legible, files: Option<&Files>) {
        let grants_in = |config_map: &Value, key| FileGrants::read(file(config_map, key).ok()?);
        legible.site = match files.and_then(|files| files.site.as_ref()) {
            Some(site) => grants_in(site, SITE_KEY).or(legible.site.take()),
            None => Some(FileGrants::default()),
        };
        let stable = files.map(|files| &files.head);
        let canary = files.and_then(|files| files.canary.as_ref());
        for (head, own, ceiling) in [
            (stable, &mut legible.stable, &self.stable),
            (canary, &mut legible.canary, &self.canary),
        ] {
            *own = head.and_then(|head| grants_in(head, MANIFEST_KEY).or(own.take()));
            let grants = match (head, &*own, &legible.site) {
                (None, ..) => Grants::default(),
                (_, Some(own), Some(site)) => own.with_site(site),
                _ => continue,
            };
            if ceiling.get().as_ref() != Some(&grants) {
                ceiling.set(grants);
                self.have_changed.store(true, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::util::digest::Digest;
    use crate::util::yaml;

    const ORIGIN: &str = "grants: {http: ['https://a.example']}";
    const OPEN: &str = "settings: {crossNamespace: true}";
    const TYPO: &str = "grants: [";

    fn files(own: &str, site: &str, canary: Option<&str>) -> Files {
        let head = |text: &str| json!({"data": {MANIFEST_KEY: format!("digest: {}\n{text}", Digest::of(b""))}});
        Files {
            head: head(own),
            site: Some(json!({"data": {SITE_KEY: site}})),
            canary: canary.map(head),
        }
    }

    /// The ceilings of the plugin and its canary, after each of `edits` was seen in turn.
    fn after(edits: &[Files]) -> [Option<Grants>; 2] {
        let (ceilings, mut legible) = (Ceilings::default(), Legible::default());
        for files in edits {
            ceilings.apply(&mut legible, Some(files));
        }
        [ceilings.stable.get(), ceilings.canary.get()]
    }

    fn grants(text: &str) -> Option<Grants> {
        Some(yaml::read(text).unwrap())
    }

    #[test]
    fn a_typo_in_one_file_holds_up_no_narrowing_in_the_other() {
        let both = || files(ORIGIN, OPEN, None);
        assert_eq!(
            after(&[both(), files("", TYPO, None)])[0],
            grants("crossNamespace: true")
        );
        assert_eq!(
            after(&[both(), files(TYPO, "", None)])[0],
            grants("http: ['https://a.example']")
        );
    }

    #[test]
    fn a_new_host_narrows_beside_a_file_that_it_has_never_been_able_to_read() {
        let first = Ceilings::of(&files(ORIGIN, OPEN, None), Legible::default());
        let stored = yaml::write(&first.legible.into_inner());
        let second = Ceilings::of(&files("", TYPO, None), yaml::read(&stored).unwrap());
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
