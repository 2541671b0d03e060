//! Which Leases of a rival's name count: those where a provider is installed, and those that
//! are named with their namespace. Any other costs the plugin no pass and no turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};

use super::installation::{ReconciledKind, has_provider};
use super::leases::{Rivals, is_long_over};
use crate::kube::cache::Cache;
use crate::kube::selection::Key;
use crate::plugin::loader::Revision;
use crate::sandbox::rival::Rival;

/// How often a namespace with a live Lease is checked again, since RBAC and labels change.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

pub struct LeaseFilter {
    cache: Arc<Cache>,
    rivals: Arc<Rivals>,
    state: Mutex<State>,
    /// A Lease has appeared in a namespace that was not checked yet.
    has_unchecked: Notify,
}

#[derive(Default)]
struct State {
    leases: BTreeMap<Key, Value>,
    named: BTreeSet<Key>,
    kinds: BTreeSet<ReconciledKind>,
    has_provider_by_namespace: BTreeMap<Arc<str>, bool>,
}

impl State {
    fn counts(&self, key: &Key) -> bool {
        self.named.contains(key)
            || self.has_provider_by_namespace.get(&key.namespace) == Some(&true)
    }

    fn is_checked(&self, key: &Key) -> bool {
        self.named.contains(key) || self.has_provider_by_namespace.contains_key(&key.namespace)
    }

    fn counting(&self) -> BTreeSet<Key> {
        let keys = self.leases.keys();
        keys.filter(|key| self.counts(key)).cloned().collect()
    }
}

impl LeaseFilter {
    pub fn new(cache: &Arc<Cache>, rivals: &Arc<Rivals>) -> Self {
        Self {
            cache: Arc::clone(cache),
            rivals: Arc::clone(rivals),
            state: Mutex::default(),
            has_unchecked: Notify::new(),
        }
    }

    /// Takes in a Lease as it is now, which is null if it is gone.
    pub fn see(&self, key: &Key, lease: Value, is_first_sight: bool) {
        let mut state = self.state.lock();
        if state.counts(key) {
            self.rivals.see(key, &lease, is_first_sight);
        } else if !state.is_checked(key) {
            self.has_unchecked.notify_one();
        }
        if lease.is_null() {
            state.leases.remove(key);
        } else {
            state.leases.insert(key.clone(), lease);
        }
    }

    /// Adds what a revision names and reconciles.
    pub fn add(&self, revision: &Revision) {
        let controllers = revision.description.controllers.iter();
        self.change(|state| {
            (state.named).extend(revision.rivals().iter().filter_map(Rival::key));
            state.kinds.extend(controllers.map(|spec| ReconciledKind {
                group: spec.group.clone(),
                resource: spec.resource.clone(),
            }));
        });
    }

    /// Forgets every Lease that none of `wanted` stands for.
    pub fn retain(&self, wanted: &[Rival]) {
        self.change(|state| {
            state.named = wanted.iter().filter_map(Rival::key).collect();
            (state.leases).retain(|key, _| wanted.iter().any(|rival| rival.covers(key)));
        });
    }

    /// Keeps the checks current, until it is dropped.
    pub async fn run(self: Arc<Self>) {
        let mut ticks = interval(RECHECK_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.has_unchecked.notified() => self.check_new().await,
                _ = ticks.tick() => self.check_again().await,
            }
        }
    }

    pub async fn check_new(&self) {
        self.check(|state, key, _| !state.is_checked(key)).await;
    }

    async fn check_again(&self) {
        self.change(|state| {
            let leases = &state.leases;
            (state.has_provider_by_namespace)
                .retain(|namespace, _| leases.keys().any(|key| key.namespace == *namespace));
        });
        self.check(|state, key, lease| {
            !state.is_checked(key) || !(state.named.contains(key) || is_long_over(lease))
        })
        .await;
    }

    async fn check(&self, is_due: impl Fn(&State, &Key, &Value) -> bool) {
        let (namespaces, kinds) = {
            let state = self.state.lock();
            let due = (state.leases.iter()).filter(|(key, lease)| is_due(&state, key, lease));
            let namespaces = BTreeSet::from_iter(due.map(|(key, _)| Arc::clone(&key.namespace)));
            (namespaces, state.kinds.clone())
        };
        for namespace in namespaces {
            let answer = has_provider(&self.cache, &namespace, &kinds).await;
            self.change(|state| match answer {
                Ok(answer) => _ = state.has_provider_by_namespace.insert(namespace, answer),
                Err(error) => {
                    tracing::warn!(%error, "it is not known whether {namespace} has a provider");
                    // Two controllers on one machine do more harm than a wait.
                    (state.has_provider_by_namespace.entry(namespace)).or_insert(true);
                }
            });
        }
    }

    /// Tells `rivals` of the Leases that `edit` makes count, or no longer count.
    fn change(&self, edit: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        let before = state.counting();
        edit(&mut state);
        let after = state.counting();
        for key in after.difference(&before) {
            self.rivals.see(key, &state.leases[key], true);
        }
        for key in before.difference(&after) {
            self.rivals.see(key, &Value::Null, false);
        }
    }
}
