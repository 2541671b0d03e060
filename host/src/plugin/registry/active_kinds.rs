//! Tracks which kinds have a controller, to warn of a misspelt `--<kind>-concurrency`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::watch;

use crate::capi::Binding;
use crate::kube::Key;

/// The kinds of each plugin, in lower case.
#[derive(Default)]
pub struct ActiveKinds(watch::Sender<BTreeMap<Key, Vec<String>>>);

impl ActiveKinds {
    pub fn set(&self, plugin: &Key, kinds: &[Arc<Binding>]) {
        let kinds = Vec::from_iter(kinds.iter().map(|it| it.spec.kind.to_ascii_lowercase()));
        self.0.send_if_modified(|all| {
            let old = all.remove(plugin).unwrap_or_default();
            if !kinds.is_empty() {
                all.insert(plugin.clone(), kinds.clone());
            }
            old != kinds
        });
    }

    /// Warns now, and again whenever the controllers change. It never returns.
    pub async fn warn_of_unused_flags(&self, concurrency: &BTreeMap<String, usize>) {
        let mut changes = self.0.subscribe();
        loop {
            let kinds =
                BTreeSet::from_iter(changes.borrow_and_update().values().flatten().cloned());
            let known = match Vec::from_iter(kinds.iter().map(String::as_str)).as_slice() {
                [] => "none runs yet".into(),
                kinds => format!("those that run are for {}", kinds.join(", ")),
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
