//! Which kinds have a controller. Only that tells a misspelt `--<kind>-concurrency`.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::watch;

use crate::kube::selection::Key;

/// The kinds of each plugin, in lower case.
#[derive(Default)]
pub struct ActiveKinds(watch::Sender<BTreeMap<Key, Vec<String>>>);

impl ActiveKinds {
    pub fn note(&self, plugin: &Key, kinds: Vec<String>) {
        self.0.send_if_modified(|all| match kinds.is_empty() {
            true => all.remove(plugin).is_some(),
            false => all.insert(plugin.clone(), kinds.clone()) != Some(kinds),
        });
    }

    /// Warns now, and again whenever the controllers change, forever.
    pub async fn warn_of_idle_flags(&self, concurrency: &BTreeMap<String, usize>) {
        let mut changes = self.0.subscribe();
        loop {
            let kinds: BTreeSet<_> = (changes.borrow_and_update().values().flatten())
                .cloned()
                .collect();
            let known = match kinds.is_empty() {
                true => "none runs yet".into(),
                false => format!("those that run are for {}", itemise(&kinds)),
            };
            for kind in concurrency.keys().filter(|kind| !kinds.contains(*kind)) {
                tracing::warn!(
                    "--{kind}-concurrency matches no controller and has no effect; {known}"
                );
            }
            _ = changes.changed().await;
        }
    }
}

fn itemise(kinds: &BTreeSet<String>) -> String {
    Vec::from_iter(kinds.iter().map(String::as_str)).join(", ")
}
