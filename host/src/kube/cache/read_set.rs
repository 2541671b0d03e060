//! What one pass read, with its own writes applied.
//!
//! The pass must run again if the cache differs from this. Versions cannot tell,
//! because the reply to a write also carries what others changed just before it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::object::Object;
use super::selection_views::{digest, fingerprint};
use super::store::{Found, Store, Subscription, Topic};
use crate::kube::{Account, CallError, CallResult, Charge, Key, Selection, Trigger, Window};
use crate::util::merge_patch;

/// The bytes that a pass holds for each object that it has read.
const FOUND_COST: usize = 64;

/// A write that the API server acknowledged.
pub struct Effect {
    pub key: Key,
    /// What the cache held just before.
    pub before: Option<Arc<Object>>,
    /// `None` if the object is gone.
    pub after: Option<Arc<Object>>,
    /// The part of `after` that the writer set, as a merge patch. It is `None` if the writer set
    /// the whole object.
    pub patch: Option<Value>,
    /// The version that the write was conditional on.
    pub precondition: Option<u64>,
}

struct Reading {
    subscription: Subscription,
    found: BTreeMap<Key, Found>,
    _charge: Charge,
}

pub struct ReadSet {
    /// Further reads are charged to this account.
    pub account: Account,
    /// A read was refused, because the account had no room for its subscription.
    pub lacked_room: bool,
    readings: HashMap<Topic, Reading>,
    /// Another writer changed something after the pass had read it, and the pass saw both states.
    /// It runs again even if that change is undone.
    saw_conflict: bool,
}

impl Default for ReadSet {
    fn default() -> Self {
        Self {
            account: Account::unlimited(),
            lacked_room: false,
            readings: HashMap::new(),
            saw_conflict: false,
        }
    }
}

impl ReadSet {
    pub fn len(&self) -> usize {
        self.readings.len()
    }

    pub fn read(
        &mut self,
        store: &Arc<Store>,
        selection: Selection,
        window: Window,
    ) -> CallResult<Vec<Arc<Object>>> {
        let mut refused = |error: CallError| {
            self.lacked_room = true;
            error.during(format!("reading {}", store.resource))
        };
        let read = store.read(selection, window, &self.account);
        let (subscription, result) = read.map_err(&mut refused)?;
        let cost = subscription.found.unwrap_or(0) * FOUND_COST;
        let charge = self.account.charge(cost).map_err(refused)?;
        let error = result.as_ref().err().cloned();
        let found = result.unwrap_or_default();
        let objects = Vec::from_iter(found.values().map(|(object, _)| Arc::clone(object)));
        let topic = subscription.topic();
        let seen = subscription.seen;
        let reading = Reading {
            subscription,
            found,
            _charge: charge,
        };
        if let Some(earlier) = self.readings.insert(topic, reading) {
            self.saw_conflict |= earlier.subscription.seen != seen;
        }
        error.map_or(Ok(objects), Err)
    }

    /// Adds a write to what was read from `stores`.
    pub fn wrote(&mut self, stores: &[Arc<Store>], effect: &Effect) {
        for reading in self.readings.values_mut() {
            let subscription = &reading.subscription;
            let name = subscription.selection.name.as_ref();
            if subscription.seen.is_some()
                && stores.iter().any(|it| Arc::ptr_eq(it, &subscription.store))
                && name.is_none_or(|name| *name == effect.key.name)
            {
                self.saw_conflict |= !reading.include(effect);
            }
        }
    }

    /// Has `trigger` fire when any of these reads becomes outdated, or any of the subscriptions
    /// `kept` from earlier passes. It fires at once if one is outdated already.
    pub fn arm(self, kept: Vec<Subscription>, trigger: &Trigger) -> Vec<Subscription> {
        let is_read_again = |old: &Subscription| self.readings.contains_key(&old.topic());
        let (superseded, mut armed): (Vec<_>, Vec<_>) = kept.into_iter().partition(is_read_again);
        armed.extend(self.readings.into_values().map(|it| it.subscription));
        for subscription in &mut armed {
            subscription.arm(trigger);
        }
        drop(superseded);
        if self.saw_conflict {
            trigger.fire();
        }
        armed
    }
}

impl Reading {
    /// Applies the pass's own write to the result. Returns false if the write shows that the
    /// reading was outdated.
    fn include(&mut self, effect: &Effect) -> bool {
        let selection = &self.subscription.selection;
        let window = &self.subscription.window;
        let key = &effect.key;
        let matching = |object: &Arc<Object>| fingerprint(selection, key, &object.value());
        let is_full = window.limit == Some(self.found.len());
        let is_before = window.after.as_ref().is_some_and(|after| key <= after);
        let last = self.found.keys().next_back();
        if is_before || (is_full && last.is_some_and(|last| key > last)) {
            return true;
        }
        let base = match (self.found.get(key), &effect.before) {
            (Some((seen, _)), _) => Some(seen),
            // It is not in the result, and the cache agreed with that.
            (None, Some(before)) if matching(before).is_none() => Some(before),
            (None, _) => None,
        };
        let expected = match (&effect.after, &effect.patch, base) {
            (None, ..) => None,
            (Some(after), None, _) => Some(Arc::clone(after)),
            // It changed nothing, whatever the API server made of the patch.
            (Some(after), _, Some(base)) if after.version == base.version => Some(Arc::clone(base)),
            (Some(after), _, Some(base)) if effect.precondition == Some(base.version) => {
                Some(Arc::clone(after))
            }
            (Some(_), Some(patch), Some(base)) => {
                let mut value = base.value();
                merge_patch::apply(&mut value, patch);
                Some(base.with_value(&value))
            }
            // If it is in the result, somebody else brought it there.
            (Some(after), Some(_), None) => return matching(after).is_none(),
        };
        match expected.and_then(|object| Some((matching(&object)?, object))) {
            Some((fingerprint, object)) => self.found.insert(key.clone(), (object, fingerprint)),
            None => self.found.remove(key),
        };
        if window.limit.is_some_and(|limit| self.found.len() > limit) {
            self.found.pop_last();
        }
        self.subscription.found = Some(self.found.len());
        self.subscription.seen = Some(digest(self.found.values().map(|found| found.1)));
        true
    }
}
