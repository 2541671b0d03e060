//! Which Leases of a rival's name count: those where a provider is installed, and those that
//! are named with their namespace. Any other Lease causes no pass and no reconcile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::LeaseSpec;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};

use super::active::{ActiveRivals, is_long_expired};
use super::installation::{ReconciledKind, has_provider};
use crate::kube::{Cache, Key};
use crate::plugin::loaded_revision::Revision;
use crate::sandbox::Rival;

/// How often a namespace with a live Lease is checked again, since RBAC and labels change.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

pub struct LeaseFilter {
    cache: Arc<Cache>,
    pub rivals: Arc<ActiveRivals>,
    state: Mutex<State>,
    /// A Lease has appeared in a namespace that was not checked yet.
    has_unchecked: Notify,
}

#[derive(Default)]
struct State {
    leases: BTreeMap<Key, LeaseSpec>,
    named: BTreeSet<Key>,
    kinds: BTreeSet<ReconciledKind>,
    /// The result of the last check of each namespace.
    has_provider: BTreeMap<Arc<str>, bool>,
}

impl State {
    fn counts(&self, key: &Key) -> bool {
        self.named.contains(key) || self.has_provider.get(&key.namespace) == Some(&true)
    }

    fn is_checked(&self, key: &Key) -> bool {
        self.named.contains(key) || self.has_provider.contains_key(&key.namespace)
    }

    fn counting(&self) -> BTreeSet<Key> {
        let keys = self.leases.keys();
        keys.filter(|key| self.counts(key)).cloned().collect()
    }
}

impl LeaseFilter {
    pub fn new(cache: &Arc<Cache>, rivals: &Arc<ActiveRivals>) -> Self {
        Self {
            cache: Arc::clone(cache),
            rivals: Arc::clone(rivals),
            state: Mutex::default(),
            has_unchecked: Notify::new(),
        }
    }

    /// Records the present state of a Lease, which is `None` if it was deleted.
    pub fn update(&self, key: &Key, lease: Option<LeaseSpec>, is_new: bool) {
        let mut state = self.state.lock();
        if state.counts(key) {
            self.rivals.update(key, lease.as_ref(), is_new);
        } else if !state.is_checked(key) {
            self.has_unchecked.notify_one();
        }
        match lease {
            Some(lease) => state.leases.insert(key.clone(), lease),
            None => state.leases.remove(key),
        };
    }

    /// Adds the Leases that a revision names, and the kinds that it reconciles.
    pub fn add(&self, revision: &Revision) {
        let named = revision.rivals().iter().filter_map(Rival::key);
        let controllers = revision.description.controllers.iter();
        self.change(|state| {
            state.named.extend(named);
            state.kinds.extend(controllers.map(|spec| ReconciledKind {
                group: spec.group.clone(),
                resource: spec.resource.clone(),
            }));
        });
    }

    /// Forgets every Lease that none of `wanted` matches.
    pub fn retain(&self, wanted: &[Rival]) {
        let is_wanted = |key: &Key| wanted.iter().any(|rival| rival.covers(key));
        self.change(|state| {
            state.named = wanted.iter().filter_map(Rival::key).collect();
            state.leases.retain(|key, _| is_wanted(key));
        });
    }

    /// Checks new namespaces at once, and the others periodically. It never returns.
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
            let used = BTreeSet::from_iter(state.leases.keys().map(|key| &key.namespace));
            state.has_provider.retain(|it, _| used.contains(it));
        });
        self.check(|state, key, lease| {
            !state.is_checked(key) || !(state.named.contains(key) || is_long_expired(lease))
        })
        .await;
    }

    async fn check(&self, is_due: impl Fn(&State, &Key, &LeaseSpec) -> bool) {
        let (namespaces, kinds) = {
            let state = self.state.lock();
            let leases = state.leases.iter();
            let due = leases.filter(|(key, lease)| is_due(&state, key, lease));
            let namespaces = BTreeSet::from_iter(due.map(|(key, _)| Arc::clone(&key.namespace)));
            (namespaces, state.kinds.clone())
        };
        for namespace in namespaces {
            let answer = has_provider(&self.cache, &namespace, &kinds).await;
            self.change(|state| match answer {
                Ok(answer) => _ = state.has_provider.insert(namespace, answer),
                Err(error) => {
                    tracing::warn!(%error, "it is not known whether {namespace} has a provider");
                    // Two controllers on one machine do more harm than a wait.
                    state.has_provider.entry(namespace).or_insert(true);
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
            self.rivals.update(key, state.leases.get(key), true);
        }
        for key in before.difference(&after) {
            self.rivals.update(key, None, false);
        }
    }
}
