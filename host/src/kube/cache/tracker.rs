//! Tracks what one pass reads and writes, and subscribes its subject to changes of that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::cluster::Cache;
use super::object::Object;
use super::read_set::ReadSet;
use super::store::{Store, Subscription};
use super::subscription_summary::Interest;
use super::write_through::{Stored, Write};
use crate::kube::{
    Account, CallResult, Code, Key, Projection, Registration, Resource, Selection, Trigger, Window,
    tenant,
};
use crate::util::vital;

/// How long a read waits for a workload cluster's first list. The list goes on in
/// the background, and queues the reader when it is done.
const WORKLOAD_LIST_TIMEOUT: Duration = Duration::from_secs(2);

/// Failed passes add to their subject's subscriptions, up to this many.
const MAX_KEPT_SUBSCRIPTIONS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Cached,
    Live,
}

impl Freshness {
    pub fn live_if(is_live: bool) -> Self {
        if is_live { Self::Live } else { Self::Cached }
    }
}

pub struct Read<'a> {
    pub selection: Selection,
    pub window: Window,
    pub freshness: Freshness,
    /// Filters the result. For a kind that is watched by its metadata, it sees only the metadata.
    pub is_visible: &'a (dyn Fn(&Object) -> bool + Sync),
}

impl Read<'_> {
    /// Reads all of `selection` from the cache.
    pub fn of(selection: Selection) -> Self {
        Self {
            selection,
            window: Window::default(),
            freshness: Freshness::Cached,
            is_visible: &|_| true,
        }
    }
}

/// Stands between a [`Tracker`] and the cluster, and can refuse its reads or take over its writes.
#[async_trait::async_trait]
pub trait Interceptor: Send + Sync {
    /// An error is returned in place of the read.
    fn before_read(&self, _: &Cache, _: &Resource, _: &Selection) -> CallResult<()> {
        Ok(())
    }

    /// Handles a write. [`Tracker::send`] passes it on to the API server.
    async fn write(
        &self,
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        write: Write,
    ) -> CallResult<Stored>;
}

/// What a pass has missed and no watch shows: a silent server, or a lock.
pub trait Awaited: Send + Sync {
    /// Has `trigger` fired when it is available again, for as long as `self` is kept.
    fn fire_when_available(&mut self, trigger: &Trigger);
}

/// Makes the reads and writes of one pass, and remembers them for [`Subscriptions::renew`].
#[derive(Default)]
pub struct Tracker {
    reads: ReadSet,
    /// The account of the plugin that is reading. It is `None` while the host reads.
    plugin: Option<Account>,
    /// The workload cluster that was used, and whether it failed to answer.
    workload: Option<(Arc<Cache>, bool)>,
    awaited: Vec<Box<dyn Awaited>>,
    writes: Vec<JoinHandle<()>>,
    interceptor: Option<Arc<dyn Interceptor>>,
}

impl Tracker {
    /// Sends all later reads and writes through `interceptor`.
    pub fn intercept(&mut self, interceptor: Arc<dyn Interceptor>) {
        self.interceptor = Some(interceptor);
    }

    /// Has the subject queued again when `awaited` is available.
    pub fn wait_for(&mut self, awaited: impl Awaited + 'static) {
        self.awaited.push(Box::new(awaited));
    }

    /// Charges later reads to a plugin's quota, or with `None` to the host, which has no limit.
    pub fn charge_to(&mut self, plugin: Option<Account>) {
        self.reads.account = plugin.clone().unwrap_or_else(Account::unlimited);
        self.plugin = plugin;
    }

    /// Returns a tracker with the same quota, whose reads do not subscribe the subject.
    pub fn unsubscribed(&self) -> Self {
        let mut other = Self::default();
        other.charge_to(self.plugin.clone());
        other
    }

    pub fn distinct_reads(&self) -> usize {
        self.reads.len()
    }

    /// Reads one object, and subscribes to its `fields`. The result may hold more fields.
    pub async fn get(
        &mut self,
        cache: &Arc<Cache>,
        resource: &Resource,
        key: &Key,
        fields: Projection,
        freshness: Freshness,
    ) -> CallResult<Option<Arc<Object>>> {
        let mut read = Read::of(Selection::one(key, fields));
        read.freshness = freshness;
        Ok(self.list(cache, resource, read).await?.pop())
    }

    /// Reads a whole object from the cache, as JSON, and subscribes to all of it.
    pub async fn value(
        &mut self,
        cache: &Arc<Cache>,
        resource: &Resource,
        key: &Key,
    ) -> CallResult<Option<Value>> {
        let whole = Projection::default();
        let found = self.get(cache, resource, key, whole, Freshness::Cached);
        Ok(found.await?.map(|object| object.value()))
    }

    /// Reads a selection in the order of its keys, and subscribes to it. The result is never older
    /// than this host's own writes.
    pub async fn list(
        &mut self,
        cache: &Arc<Cache>,
        resource: &Resource,
        mut read: Read<'_>,
    ) -> CallResult<Vec<Arc<Object>>> {
        self.note_call(cache, cache.api.check().await)?;
        self.before_read(cache, resource, &read.selection)?;
        let namespace = read.selection.namespace.as_ref();
        let store = match &self.plugin {
            Some(plugin) => cache.store_for(plugin, resource, namespace)?,
            None => cache.store(resource, namespace),
        };
        let timeout = match cache.api.breaker() {
            Some(_) => WORKLOAD_LIST_TIMEOUT,
            None => cache.api.deadline(),
        };
        // If this times out, the read below fails, but still subscribes.
        store.wait_until_synced(timeout).await;
        match (read.freshness, read.selection.key()) {
            (Freshness::Cached, _) => {}
            (Freshness::Live, Some(key)) => {
                self.note_call(cache, cache.refresh(resource, &key).await)?
            }
            (Freshness::Live, None) => {
                let account = &self.reads.account;
                let fetch = cache.fetch_all(&store, &read.selection, read.is_visible, account);
                let fetched = fetch.await;
                self.note_call(cache, fetched)?;
            }
        }
        if read.freshness == Freshness::Live {
            // If the reply contradicted the cache, the store is listing again.
            store.wait_until_synced(timeout).await;
        }
        if !resource.is_watched_by_metadata() || read.selection.fields.is_within_metadata() {
            return self.fill_window(&store, &read);
        }
        // The watch does not see the body, so any new version may have changed it.
        read.selection.fields = Projection::metadata(&["resourceVersion"]);
        let mut bodies = Vec::new();
        let mut charge = self.reads.account.empty_charge();
        loop {
            let page = self.fill_window(&store, &read)?;
            let found = bodies.len();
            for metadata in &page {
                let body = self.note_call(cache, cache.body(resource, metadata).await)?;
                let charged = charge.grow(body.as_deref().map_or(0, Object::size));
                charged.map_err(|error| error.during(format!("reading {resource}")))?;
                bodies.extend(body);
            }
            // Others take the place of those that have gone since the watch saw them.
            let gone = page.len() - (bodies.len() - found);
            if gone == 0 || read.window.limit != Some(page.len()) {
                return Ok(bodies);
            }
            read.window = Window {
                after: page.last().map(|object| object.key.clone()),
                limit: Some(gone),
            };
        }
    }

    /// Asks the interceptor about a read. A caller that reads `cache` directly must call this.
    pub fn before_read(
        &self,
        cache: &Cache,
        resource: &Resource,
        selection: &Selection,
    ) -> CallResult<()> {
        match &self.interceptor {
            Some(interceptor) => interceptor.before_read(cache, resource, selection),
            None => Ok(()),
        }
    }

    /// Reads further to make up for hidden objects, so that a short page always means the end.
    fn fill_window(&mut self, store: &Arc<Store>, read: &Read<'_>) -> CallResult<Vec<Arc<Object>>> {
        let selection = &read.selection;
        let is_visible = read.is_visible;
        let mut window = read.window.clone();
        let wanted = window.limit.unwrap_or(usize::MAX);
        let mut found = Vec::new();
        loop {
            let page = self.reads.read(store, selection.clone(), window.clone())?;
            let is_last = window.limit != Some(page.len());
            window = Window {
                after: page.last().map(|object| object.key.clone()),
                limit: Some(page.len() * 2),
            };
            found.extend(page.into_iter().filter(|object| is_visible(object)));
            if is_last || found.len() >= wanted {
                found.truncate(wanted);
                return Ok(found);
            }
        }
    }

    /// Makes a write, whose reply is in the cache when this returns. Once it has been sent, the
    /// write goes on and enters the cache even if this future is dropped.
    pub async fn write(&mut self, cache: &Arc<Cache>, write: Write) -> CallResult<Stored> {
        match self.interceptor.clone() {
            Some(interceptor) => interceptor.write(self, cache, write).await,
            None => self.send(cache, write).await,
        }
    }

    /// Makes a write without the interceptor. Only an [`Interceptor`] should call this.
    pub async fn send(&mut self, cache: &Arc<Cache>, write: Write) -> CallResult<Stored> {
        let (sender, receiver) = oneshot::channel();
        let task_cache = Arc::clone(cache);
        let resource = Arc::clone(&write.resource);
        self.writes.retain(|write| !write.is_finished());
        let writing = tenant::scope(tenant::current(), async move {
            let sent = Instant::now();
            let result = write.perform(&task_cache).await;
            let is_in_doubt = matches!(&result, Err(error) if error.code == Code::UnknownOutcome);
            _ = sender.send(result);
            if is_in_doubt {
                write.await_outcome(&task_cache, sent).await;
            }
        });
        self.writes
            .push(cache.runtime.spawn(vital::watch("a write", writing)));
        let stopped = |_| Err(Code::UnknownOutcome.because("the host is stopping"));
        let (stored, effect) = self.note_call(cache, receiver.await.unwrap_or_else(stopped))?;
        let mut stores = cache.stores_of(&resource, &effect.key);
        stores.retain(|store| store.resource.version == resource.version);
        self.reads.wrote(&stores, &effect);
        Ok(stored)
    }

    /// Notes the result of a call to `cache`, and returns it. If a workload cluster was unreachable,
    /// the subject is queued again when it recovers.
    pub fn note_call<T>(&mut self, cache: &Arc<Cache>, result: CallResult<T>) -> CallResult<T> {
        if let Some(breaker) = cache.api.breaker() {
            // An answer, even a 500, is the plugin's to retry.
            let failed = matches!(&result, Err(error) if error.is_unanswered() || !breaker.is_up());
            let failed_before = self.workload.as_ref().is_some_and(|(_, failed)| *failed);
            self.workload = Some((Arc::clone(cache), failed || failed_before));
        }
        result
    }

    /// Waits until the outcome of every write is in the cache.
    pub async fn finish_writes(&mut self) {
        for write in self.writes.drain(..) {
            _ = write.await;
        }
    }
}

/// The changes that cause a subject's next pass.
#[derive(Default)]
pub struct Subscriptions {
    reads: Vec<Subscription>,
    /// Keeps the connection, and so its watches, alive.
    workload: Option<(Arc<Cache>, Option<Registration>)>,
    awaited: Vec<Box<dyn Awaited>>,
}

impl Subscriptions {
    pub fn interests(&self) -> impl Iterator<Item = Interest> {
        self.reads.iter().map(|read| Interest {
            resource: Arc::clone(&read.store.resource),
            selection: Arc::clone(&read.selection),
            found: read.found,
            is_of_workload_cluster: read.store.is_of_workload_cluster,
        })
    }

    /// Must be called when a pass begins.
    pub fn suspend(&mut self) {
        self.reads.iter_mut().for_each(Subscription::suspend);
    }

    /// Subscribes `trigger` to what a pass has read, and fires it at once if any of that has already
    /// changed. A pass that `failed` may have stopped before reads that still matter, so it keeps
    /// the earlier subscriptions too, unless it ran out of quota.
    pub fn renew(&mut self, tracker: Tracker, failed: bool, trigger: &Trigger) {
        // This comes first, because dropping a connection can retire its stores.
        if tracker.workload.is_some() || !failed {
            self.workload = tracker.workload.map(|(cache, was_silent)| {
                let breaker = cache.api.breaker().filter(|_| was_silent);
                let waiting = breaker.map(|breaker| breaker.fire_when_up(trigger));
                (cache, waiting)
            });
        }
        // Earlier servers are not kept, or one whose grant is gone would still be probed.
        self.awaited = tracker.awaited;
        for awaited in &mut self.awaited {
            awaited.fire_when_available(trigger);
        }
        let mut previous = std::mem::take(&mut self.reads);
        previous.retain(|subscription| !subscription.store.is_retired());
        let surplus = if failed && !tracker.reads.lacked_room {
            previous.len().saturating_sub(MAX_KEPT_SUBSCRIPTIONS)
        } else {
            previous.len()
        };
        let kept = previous.split_off(surplus);
        self.reads = tracker.reads.arm(kept, trigger);
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use tokio::runtime::Handle;

    use super::*;
    use crate::kube::cache::{CacheLimits, Quotas, Scope};
    use crate::kube::client::address_guard::AddressPolicy;
    use crate::kube::{Api, Fence, TriggerFlag};

    /// Connects to a workload cluster that never answers.
    fn connect(server: &TcpListener) -> Arc<Cache> {
        let url = format!("http://{}", server.local_addr().unwrap());
        let config = kube::Config::new(url.parse().unwrap());
        let policy = AddressPolicy::RemoteOrLoopback;
        let account = Account::unlimited();
        let name = Some("cluster".into());
        let api = Api::new(config, name, Fence::open(), policy, account).unwrap();
        let quotas = Quotas::new(CacheLimits::NONE, &"plugins".into());
        let scope = Scope::Namespaces { home: None };
        Cache::new(api, scope, quotas, Handle::current())
    }

    fn failed_read(cache: &Arc<Cache>) -> Tracker {
        let mut tracker = Tracker::default();
        let store = cache.store(&Resource::secrets(), None);
        let read = tracker.fill_window(&store, &Read::of(Selection::default()));
        tracker.note_call(cache, read).unwrap_err();
        tracker
    }

    #[tokio::test]
    async fn a_subject_that_keeps_failing_keeps_the_reads_of_its_last_connection_alone() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut subscriptions = Subscriptions::default();
        for _ in 0..3 {
            let tracker = failed_read(&connect(&server));
            subscriptions.renew(tracker, true, &Trigger::none());
            assert_eq!(subscriptions.reads.len(), 1);
            subscriptions.renew(Tracker::default(), true, &Trigger::none());
            assert_eq!(subscriptions.reads.len(), 1);
        }
    }

    #[tokio::test]
    async fn a_dead_cluster_remembers_only_the_subjects_that_still_wait_for_it() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let cache = connect(&server);
        let flags = [(); 3].map(|()| TriggerFlag::default());
        let [deleted, mut recovered, mut failing] = flags.each_ref().map(|flag| {
            let mut subscriptions = Subscriptions::default();
            subscriptions.renew(failed_read(&cache), true, &flag.trigger());
            subscriptions
        });
        drop(deleted);
        recovered.renew(Tracker::default(), false, &flags[1].trigger());
        failing.renew(Tracker::default(), true, &flags[2].trigger());

        cache.api.breaker().unwrap().restore();
        assert_eq!(flags.map(|flag| flag.take()), [false, false, true]);
    }
}
