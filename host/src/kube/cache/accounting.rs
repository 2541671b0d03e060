//! Charges a store's objects to a quota, and decides what becomes of those that do not fit.

use std::collections::HashMap;
use std::sync::Arc;

use super::latest_objects::Change;
use super::object::Object;
use super::over_quota::LeftOutIndex;
use crate::kube::{Account, CallResult, Charge, Key, Quota};

/// The bytes that an object takes in a store, in addition to its JSON and its key.
const OBJECT_OVERHEAD: usize = 256;
/// New objects must leave the quota divided by this free, so that cached objects can still grow.
const HEADROOM_DIVISOR: usize = 128;
/// The search for left-out objects that fit again holds the store's lock, so it examines at most
/// this many in each namespace.
const MAX_EXAMINED: usize = 1024;

/// The quota account that a store's objects are charged to.
#[derive(Clone)]
pub enum Payer {
    /// In the management cluster, each object is charged to its own namespace. An object that does
    /// not fit is left out, since a failed watch would stop every namespace.
    Namespaces(Arc<Quota>),
    /// In a workload cluster, all objects are charged to its Cluster's namespace. An object that
    /// does not fit fails the watch. It is not even remembered as left out, because the tenant's
    /// server could make up any number of objects.
    Tenant(Account),
}

impl Payer {
    fn account(&self, namespace: &Arc<str>) -> Account {
        match self {
            Self::Namespaces(quota) => quota.account(namespace),
            Self::Tenant(account) => account.clone(),
        }
    }
}

/// The quota that is set aside for objects which have been admitted but are not in the store yet.
#[derive(Default)]
pub struct Reserved(HashMap<Arc<str>, Charge>);

pub struct Accounting {
    payer: Payer,
    by_namespace: HashMap<Arc<str>, Charge>,
    pub left_out: LeftOutIndex,
}

impl Accounting {
    pub fn new(payer: Payer) -> Self {
        Self {
            payer,
            by_namespace: HashMap::new(),
            left_out: LeftOutIndex::default(),
        }
    }

    pub fn move_to(&mut self, payer: Payer) {
        for (namespace, charge) in &mut self.by_namespace {
            let amount = charge.amount();
            *charge = payer.account(namespace).empty_charge();
            charge.set(amount);
        }
        self.payer = payer;
    }

    /// Returns what the store should keep of `object`, which would replace `known`.
    pub fn admit(
        &self,
        object: Arc<Object>,
        known: Option<&Arc<Object>>,
        reserved: &mut Reserved,
    ) -> CallResult<Arc<Object>> {
        let namespace = &object.key.namespace;
        let account = self.payer.account(namespace);
        let reservation = reserved.0.entry(Arc::clone(&account.namespace));
        let reservation = reservation.or_insert_with(|| account.empty_charge());
        if matches!(self.payer, Payer::Tenant(_)) {
            return reservation.grow(cost(&object)).map(|()| object);
        }
        let fits = match known.filter(|known| !known.is_left_out()) {
            Some(known) if *known == object => return Ok(Arc::clone(known)),
            Some(known) => {
                let growth = cost(&object).saturating_sub(cost(known));
                reservation.grow(growth).is_ok()
            }
            None => {
                has_room_for_new(&account, object.size()) && reservation.grow(cost(&object)).is_ok()
            }
        };
        Ok(if fits { object } else { object.leave_out() })
    }

    /// Updates the charges for a change of the table. Returns the namespace's account if the change
    /// leaves out that namespace's first object.
    pub fn apply(&mut self, change: &Change) -> Option<Account> {
        let namespace = &change.key.namespace;
        let [old, new] = [&change.old, &change.new].map(|it| it.as_deref().map_or(0, cost));
        let charge = self.by_namespace.entry(Arc::clone(namespace));
        let charge = charge.or_insert_with(|| self.payer.account(namespace).empty_charge());
        charge.set(charge.amount() + new - old);
        if charge.amount() == 0 {
            self.by_namespace.remove(namespace);
        }

        let had_any = self.left_out.has(namespace, None);
        if let Some(old) = &change.old {
            self.left_out.remove(old);
        }
        if let Some(new) = &change.new {
            self.left_out.insert(new);
        }
        (!had_any && self.left_out.has(namespace, None)).then(|| self.payer.account(namespace))
    }

    /// Fails if the object with `key` is left out. Without a key, it fails if any object of
    /// `namespace` is.
    pub fn check_complete(&self, namespace: &Arc<str>, key: Option<&Key>) -> CallResult<()> {
        if self.left_out.has(namespace, key) {
            return Err(self.payer.account(namespace).refusal());
        }
        Ok(())
    }

    /// Returns up to `count` objects of each namespace that were left out and would fit now.
    pub fn restorable(&self, count: usize) -> Vec<Key> {
        let mut keys = Vec::new();
        for (namespace, sizes) in &self.left_out.sizes_by_namespace {
            let account = self.payer.account(namespace);
            let mut wanted = 0;
            let fitting = sizes.iter().take(MAX_EXAMINED).filter(|&(_, size)| {
                let fits = has_room_for_new(&account, wanted + size);
                if fits {
                    wanted += size + OBJECT_OVERHEAD;
                }
                fits
            });
            keys.extend(fitting.take(count).map(|(key, _)| key.clone()));
        }
        keys
    }
}

fn cost(object: &Object) -> usize {
    object.size() + OBJECT_OVERHEAD
}

fn has_room_for_new(account: &Account, size: usize) -> bool {
    account.has_room(size + OBJECT_OVERHEAD + account.quota.limit() / HEADROOM_DIVISOR)
}
