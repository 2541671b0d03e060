//! The cached objects of one resource in one namespace scope, and the subscriptions to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout_at;

use super::accounting::{Accounting, Payer, Reserved};
use super::index::ViewId;
use super::latest_objects::{Change, Fact, KnownVersion, Table};
use super::object::Object;
use super::selection_views::Views;
use super::waiters::{Seen, WaiterId};
use crate::kube::{
    Account, CallError, CallResult, Charge, Code, Key, Resource, Selection, Trigger, Window, tenant,
};

/// When many subjects wait for a view, a change triggers only this many. More would race for one
/// freed host.
const RELEASED_PER_CHANGE: usize = 1;
/// Each triggered subject triggers one more outdated subject when its pass ends, which gives the
/// first the time to take the host. After this many passes each triggers two, so that a change
/// which affects them all soon reaches them all.
const PASSES_BEFORE_DOUBLING: usize = 16;
/// This many waiters are triggered each time that the backlog's timer fires.
const RELEASED_FROM_BACKLOG: usize = 4;
/// The bytes that a subscription takes in addition to its view and its cursor.
const SUBSCRIPTION_OVERHEAD: usize = 320;

/// Sees every change of a store. It is called under the store's lock.
pub trait Observer: Send + Sync {
    /// `listed` is set if the change comes from a list, and not from a watch event or a reply.
    fn observe(&self, change: &Change, listed: bool);

    fn note_watch_state(&self, _: WatchState<'_>) {}
}

/// Whether changes reach a store as they happen.
#[derive(Clone, Copy)]
pub enum WatchState<'a> {
    Open,
    /// No watch is open. This holds the cause if the last one failed.
    Closed(Option<&'a CallError>),
}

/// An object in a read's result, with its fingerprint.
pub type Found = (Arc<Object>, u64);

pub struct Store {
    pub resource: Arc<Resource>,
    pub namespace: Option<Arc<str>>,
    pub(super) is_of_workload_cluster: bool,
    state: Mutex<State>,
    progressed: Notify,
    /// Tells the watch to list again.
    pub(super) relist_requested: Notify,
}

enum Health {
    /// A list has been in flight since this instant.
    Listing(Instant),
    Current,
    Failed(CallError),
}

struct State {
    resource: Arc<Resource>,
    table: Table,
    accounting: Accounting,
    views: Views,
    health: Health,
    /// The resource version of a write that was made in another API version, and whose reply this
    /// store therefore could not use. Reads wait until the watch has delivered it.
    awaited_version: u64,
    /// The views that still have outdated waiters, each with the number of waiters that have
    /// finished a pass.
    backlog: HashMap<ViewId, usize>,
    observers: Vec<Weak<dyn Observer>>,
    last_waiter: u64,
    is_retired: bool,
}

impl Store {
    pub(super) fn new(
        resource: Arc<Resource>,
        namespace: Option<Arc<str>>,
        payer: Payer,
    ) -> Arc<Self> {
        let is_of_workload_cluster = matches!(payer, Payer::Tenant(_));
        let state = State {
            resource: Arc::clone(&resource),
            table: Table::default(),
            accounting: Accounting::new(payer),
            views: Views::default(),
            health: Health::Listing(Instant::now()),
            awaited_version: 0,
            backlog: HashMap::new(),
            observers: Vec::new(),
            last_waiter: 0,
            is_retired: false,
        };
        Arc::new(Self {
            resource,
            namespace,
            is_of_workload_cluster,
            state: Mutex::new(state),
            progressed: Notify::new(),
            relist_requested: Notify::new(),
        })
    }

    /// Shows `observer` every object now, and every change for as long as it lives.
    pub fn observe(&self, observer: &Arc<impl Observer + 'static>) {
        let mut state = self.state.lock();
        for (key, object) in state.table.visible() {
            let key = key.clone();
            let old = None;
            let new = Some(Arc::clone(object));
            observer.observe(&Change { key, old, new }, true);
        }
        state.observers.push(Arc::downgrade(observer) as _);
    }

    pub fn keys(&self) -> Vec<Key> {
        let state = self.state.lock();
        state.table.visible().map(|(key, _)| key.clone()).collect()
    }

    pub(super) fn charge_to(&self, payer: Payer) {
        self.state.lock().accounting.move_to(payer);
    }

    /// See [`Accounting::admit`].
    pub(super) fn admit(
        &self,
        object: Arc<Object>,
        reserved: &mut Reserved,
    ) -> CallResult<Arc<Object>> {
        let state = self.state.lock();
        let known = state.table.objects().get(&object.key);
        state.accounting.admit(object, known, reserved)
    }

    pub fn check_not_left_out(&self, key: &Key) -> CallResult<()> {
        let state = self.state.lock();
        state.accounting.check_complete(&key.namespace, Some(key))
    }

    /// Returns the left-out objects that have this provider ID.
    pub fn left_out_with_provider_id(&self, id: &str) -> Vec<Key> {
        self.state.lock().accounting.left_out.with_provider_id(id)
    }

    /// See [`Accounting::restorable`].
    pub(super) fn restorable(&self, count: usize) -> Vec<Key> {
        self.state.lock().accounting.restorable(count)
    }

    pub(super) fn covers(&self, resource: &Resource, key: &Key) -> bool {
        self.resource.is_same_kind(resource) && self.namespace.iter().all(|it| *it == key.namespace)
    }

    pub(super) fn peek(&self, key: &Key) -> Option<Arc<Object>> {
        self.state.lock().table.get_visible(key).cloned()
    }

    /// Waits until a read would give its objects, or the error of the watch. For a list, `timeout`
    /// counts from its start, so that a slow list holds up only its first few readers.
    pub(super) async fn wait_until_synced(&self, timeout: Duration) {
        let deadline = match self.state.lock().health {
            Health::Listing(since) => since + timeout,
            _ => Instant::now() + timeout,
        };
        loop {
            let progressed = self.progressed.notified();
            if !self.state.lock().is_catching_up()
                || timeout_at(deadline.into(), progressed).await.is_err()
            {
                return;
            }
        }
    }

    /// Reading and subscribing are one step, so no change can fall between them.
    /// There is no subscription if `reader` has no room for one.
    pub(super) fn read(
        self: &Arc<Self>,
        selection: Selection,
        window: Window,
        reader: &Account,
    ) -> CallResult<(Subscription, CallResult<BTreeMap<Key, Found>>)> {
        let after = window.after.as_ref();
        let cursor = after.map_or(0, |key| key.namespace.len() + key.name.len());
        let charge = reader.charge(SUBSCRIPTION_OVERHEAD + cursor)?;
        let state = &mut *self.state.lock();
        let usable = match &state.health {
            Health::Failed(error) => Err(error.clone()),
            _ if state.is_catching_up() => {
                Err(Code::NotSent.because(format!("{} are still being listed", self.resource)))
            }
            _ => Ok(()),
        };
        let is_usable = usable.is_ok();
        let complete = usable.and_then(|()| state.check_complete(&selection, &reader.namespace));
        let (id, view) = state.views.open(selection, &state.table, reader)?;
        let found = complete.map(|()| {
            let objects = state.table.objects();
            let found = |(key, &hash): (&Key, _)| (key.clone(), (Arc::clone(&objects[key]), hash));
            window.over(&view.members).map(found).collect()
        });
        let subscription = Subscription {
            store: Arc::clone(self),
            view: id,
            selection: Arc::clone(&view.selection),
            found: found.as_ref().ok().map(BTreeMap::len),
            seen: is_usable.then(|| view.digest(&window)),
            window,
            waiter: None,
            _charge: charge,
        };
        Ok((subscription, found))
    }

    /// Returns `None` until the store has a current list.
    pub(super) fn known_version(&self, key: &Key) -> Option<KnownVersion> {
        let state = self.state.lock();
        matches!(state.health, Health::Current).then(|| state.table.known_version(key))
    }

    /// Makes reads wait for a new list.
    pub(super) fn request_relist(&self) {
        self.interrupted(None);
        self.relist_requested.notify_one();
    }

    pub(super) fn begin_list(&self) {
        self.state.lock().table.begin_list();
    }

    pub(super) fn listed(&self, version: u64, objects: Vec<Arc<Object>>) {
        let mut state = self.state.lock();
        // Nobody is woken for half of a list.
        state.health = Health::Listing(Instant::now());
        if version < state.table.position() {
            state.awaited_version = 0;
        }
        for change in state.table.listed(version, objects) {
            state.publish(&change, true);
        }
        state.health = Health::Current;
        for view in state.views.ids() {
            state.release(view, RELEASED_PER_CHANGE);
        }
        self.progressed.notify_waiters();
    }

    /// Drops all objects and frees their quota, after the watch has failed for lack of quota.
    pub(super) fn discard(&self) {
        let mut state = self.state.lock();
        state.table.begin_list();
        for change in state.table.listed(0, Vec::new()) {
            state.publish(&change, true);
        }
    }

    /// Applies a step of the watch.
    pub(super) fn advance(&self, step: impl FnOnce(&mut Table) -> Option<Change>) {
        let mut state = self.state.lock();
        if let Some(change) = step(&mut state.table) {
            state.publish(&change, false);
        }
        self.progressed.notify_waiters();
    }

    /// Applies a reply about an object in `api_version`.
    pub(super) fn learn(&self, fact: Fact, api_version: &str) {
        match fact {
            Fact::Present(object) if api_version != self.resource.version => {
                let mut state = self.state.lock();
                state.awaited_version = state.awaited_version.max(object.version);
            }
            Fact::Present(object) => match self.admit(object, &mut Reserved::default()) {
                Ok(object) => self.advance(|table| table.learn(Fact::Present(object))),
                // Without this reply, the next read would be stale.
                Err(_) => self.request_relist(),
            },
            fact => self.advance(|table| table.learn(fact)),
        }
    }

    pub(super) fn report(&self, watch_state: WatchState<'_>) {
        let state = self.state.lock();
        for observer in state.observers.iter().filter_map(Weak::upgrade) {
            observer.note_watch_state(watch_state);
        }
    }

    /// Makes reads fail, or with `None` wait for the next list. Nobody is woken by
    /// this: what they saw is still the last thing known.
    pub(super) fn interrupted(&self, error: Option<CallError>) {
        self.report(WatchState::Closed(error.as_ref()));
        let listing = Health::Listing(Instant::now());
        self.state.lock().health = error.map_or(listing, Health::Failed);
        self.progressed.notify_waiters();
    }

    /// Triggers a few more outdated waiters. Normally the waiters before them do that sooner, but
    /// those may be stuck in a slow pass or a long queue.
    pub(super) fn release_backlog(&self) {
        let mut state = self.state.lock();
        for view in Vec::from_iter(state.backlog.keys().copied()) {
            state.release(view, RELEASED_FROM_BACKLOG);
        }
    }

    /// Notes that the watch has ended permanently, so the store will trigger nobody again.
    pub(super) fn retire(&self) {
        self.state.lock().is_retired = true;
    }

    pub(super) fn is_retired(&self) -> bool {
        self.state.lock().is_retired
    }

    /// Frees unused indexes and observers, and says whether the whole store is unused.
    pub(super) fn drop_unused(&self) -> bool {
        let mut state = self.state.lock();
        state.views.drop_unused();
        state.observers.retain(|it| it.strong_count() > 0);
        state.views.is_empty() && state.observers.is_empty()
    }
}

impl State {
    fn is_catching_up(&self) -> bool {
        match self.health {
            Health::Listing(_) => true,
            Health::Current => self.table.position() < self.awaited_version,
            Health::Failed(_) => false,
        }
    }

    /// Fails if `selection` would miss an object that is left out. A list across namespaces
    /// fails only for the reader's own and for what it names, or else one namespace could stop
    /// all others.
    fn check_complete(&self, selection: &Selection, reader: &Arc<str>) -> CallResult<()> {
        let no_namespace = Arc::default();
        let namespace = match &selection.namespace {
            Some(namespace) => namespace,
            None if self.resource.namespaced => reader,
            None => &no_namespace,
        };
        // The error would tell a tenant that another's Secret exists.
        if self.resource.is_secrets() && !reader.is_empty() && namespace != reader {
            return Ok(());
        }
        let key = selection.key();
        let complete = self.accounting.check_complete(namespace, key.as_ref());
        complete.map_err(|error| error.during(format!("caching {}", self.resource)))?;
        if selection.namespace.is_none()
            && !self.resource.is_secrets()
            && self.accounting.left_out.has_one_named_by(selection)
        {
            return Err(no_room_for(&self.resource));
        }
        Ok(())
    }

    fn publish(&mut self, change: &Change, listed: bool) {
        if let Some(account) = self.accounting.apply(change) {
            let resource = &self.resource;
            let object = &change.key;
            let error = account.refusal();
            tracing::warn!(%resource, %object, %error, "objects are left out of the cache");
        }
        let Some(change) = &change.visible() else {
            return;
        };
        for view in self.views.apply(change) {
            self.release(view, RELEASED_PER_CHANGE);
        }
        for observer in self.observers.iter().filter_map(Weak::upgrade) {
            observer.observe(change, listed);
        }
    }

    fn release(&mut self, id: ViewId, count: usize) {
        if matches!(self.health, Health::Current)
            && self.views.get(id).is_some_and(|view| view.release(count))
        {
            self.backlog.entry(id).or_default();
        } else {
            self.backlog.remove(&id);
        }
    }

    fn finish(&mut self, id: ViewId, waiter: &WaiterId) {
        let view = self.views.get(id);
        let was_released = view.is_some_and(|view| view.waiters.finish(waiter));
        if was_released && let Some(passes) = self.backlog.get_mut(&id) {
            *passes += 1;
            let doubles = *passes > PASSES_BEFORE_DOUBLING;
            self.release(id, if doubles { 2 } else { 1 });
        }
    }
}

/// Returns the error for a reader that needs a left-out object. The object may be in another
/// namespace, so the error does not name it.
pub fn no_room_for(resource: &Resource) -> CallError {
    Code::TooLarge.because(format!(
        "the host's cache has no room for one of the {resource} that are needed; its log names \
         the quota, which an administrator can raise"
    ))
}

/// A subscription to the result of one read. It keeps its view up to date for as long as it lives.
pub struct Subscription {
    pub(super) store: Arc<Store>,
    pub(super) selection: Arc<Selection>,
    pub(super) window: Window,
    pub(super) seen: Seen,
    /// The number of objects found, or `None` if the read failed.
    pub(super) found: Option<usize>,
    view: ViewId,
    waiter: Option<WaiterId>,
    _charge: Charge,
}

/// Subscriptions to the same result have the same topic.
pub type Topic = (usize, ViewId, Window);

impl Subscription {
    pub(super) fn topic(&self) -> Topic {
        let store = Arc::as_ptr(&self.store).addr();
        (store, self.view, self.window.clone())
    }

    /// Fires `trigger` when the result differs from what was read, and at once if it already does.
    pub(super) fn arm(&mut self, trigger: &Trigger) {
        let mut state = self.store.state.lock();
        state.last_waiter += 1;
        let id = WaiterId {
            namespace: tenant::current(),
            number: state.last_waiter,
        };
        let is_outdated = state.views.get(self.view).is_some_and(|view| {
            view.waiters
                .join(&id, &self.window, self.seen, trigger.clone());
            self.seen != Some(view.digest(&self.window))
        });
        if let Some(previous) = self.waiter.replace(id) {
            state.finish(self.view, &previous);
        }
        if is_outdated {
            state.release(self.view, RELEASED_PER_CHANGE);
        }
    }

    /// Stops waiting when a pass starts, because that pass will see every change so far.
    pub(super) fn suspend(&mut self) {
        let mut state = self.store.state.lock();
        let is_current = matches!(state.health, Health::Current);
        if let (Some(view), Some(waiter)) = (state.views.get(self.view), &self.waiter) {
            view.waiters.leave(waiter);
            if is_current {
                self.seen = Some(view.digest(&self.window));
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.store.state.lock();
        if let Some(waiter) = &self.waiter {
            state.finish(self.view, waiter);
        }
        state.views.close(self.view);
    }
}
