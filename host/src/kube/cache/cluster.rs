//! The cache of one cluster: its stores, started when first read and stopped when unused.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::accounting::{Payer, Reserved};
use super::body_cache::BodyCache;
use super::latest_objects::Fact;
use super::object::Object;
use super::quotas::{CacheLimits, Quotas};
use super::store::{Store, no_room_for};
use super::watch;
use crate::kube::client::api::{Api, Request};
use crate::kube::client::discovery::{Discovered, Discovery};
use crate::kube::error::if_found;
use crate::kube::names::{is_label_value, is_qualified_name};
use crate::kube::{
    Account, CallResult, Charge, Code, Key, Operator, Quota, Resource, Selection, Shard, Window,
    tenant,
};
use crate::util::vital;

/// A store that nobody has used for this long stops watching.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Inquiries have a quota of their own, of this many bytes.
const INQUIRY_BYTES: usize = 64 << 20;
const BACKLOG_INTERVAL: Duration = Duration::from_millis(250);

/// The bytes that a watch takes in buffers and tasks, in addition to its objects.
const WATCH_COST: usize = 32 * 1024;
/// Left-out objects are fetched once there is room again, this many of a namespace at a time.
const RESTORE_BATCH_SIZE: usize = 16;
const RESTORE_INTERVAL: Duration = Duration::from_secs(1);

/// Which namespaces share a watch.
#[derive(Clone, Debug)]
pub enum Scope {
    /// One watch serves all namespaces, except that `apart` has its own, so that
    /// reading there needs no permission elsewhere.
    Cluster { apart: Arc<str> },
    /// Each namespace has its own watch, and a list across namespaces covers `home`
    /// alone if that is set.
    Namespaces { home: Option<Arc<str>> },
}

impl Scope {
    /// Returns the scope in which a shard watches the management cluster.
    pub fn of(shard: &Shard, plugin_namespace: &Arc<str>) -> Self {
        match &shard.namespace {
            Some(home) => Self::Namespaces {
                home: Some(home.as_str().into()),
            },
            None => Self::Cluster {
                apart: Arc::clone(plugin_namespace),
            },
        }
    }
}

type StoreKey = (Arc<Resource>, Option<Arc<str>>);

struct Running {
    store: Arc<Store>,
    used: Instant,
    /// While only one plugin has read the store, it is charged to that plugin's quota.
    sole_reader: Option<(Arc<Quota>, Charge)>,
    _watch: AbortOnDropHandle<()>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.store.retire();
    }
}

pub struct Cache {
    pub api: Api,
    discovery: Arc<Discovery>,
    scope: Scope,
    stores: Mutex<HashMap<StoreKey, Running>>,
    bodies: BodyCache,
    pub quotas: Arc<Quotas>,
    /// The objects are charged to this, except for kinds of the management cluster that one plugin
    /// reads alone.
    payer: Payer,
    /// Watches and writes run here, whichever runtime asks for them.
    pub(super) runtime: Handle,
    _upkeep: AbortOnDropHandle<()>,
}

impl Cache {
    /// Creates the cache of the management cluster.
    pub fn new(api: Api, scope: Scope, quotas: Arc<Quotas>, runtime: Handle) -> Arc<Self> {
        let payer = Payer::Namespaces(Arc::clone(&quotas.management));
        let bodies = BodyCache::of_management();
        Self::with(api, scope, bodies, quotas, payer, runtime)
    }

    /// Creates the cache of the management cluster for a command, which has no quotas.
    pub fn standalone(api: Api, shard: &Shard, plugin_namespace: &Arc<str>) -> Arc<Self> {
        let scope = Scope::of(shard, plugin_namespace);
        let quotas = Quotas::new(CacheLimits::NONE, plugin_namespace);
        Self::new(api, scope, quotas, Handle::current())
    }

    /// Creates the cache of a workload cluster, which is charged to the namespace of its Cluster.
    pub(super) fn for_workload(&self, api: Api, tenant: Account) -> Arc<Self> {
        let scope = Scope::Namespaces { home: None };
        let bodies = self.bodies.for_workload(&tenant.namespace);
        let quotas = Arc::clone(&self.quotas);
        let payer = Payer::Tenant(tenant);
        Self::with(api, scope, bodies, quotas, payer, self.runtime.clone())
    }

    fn with(
        api: Api,
        scope: Scope,
        bodies: BodyCache,
        quotas: Arc<Quotas>,
        payer: Payer,
        runtime: Handle,
    ) -> Arc<Self> {
        Arc::new_cyclic(|cache| {
            let upkeep = upkeep(Weak::clone(cache));
            let restoring = restore_left_out(Weak::clone(cache));
            let tasks = futures::future::join3(upkeep, restoring, api.clone().probe());
            let upkeep = runtime.spawn(vital::watch("the upkeep of a cache", tasks));
            Self {
                api,
                discovery: Arc::default(),
                scope,
                quotas,
                payer,
                stores: Mutex::default(),
                bodies,
                runtime,
                _upkeep: AbortOnDropHandle::new(upkeep),
            }
        })
    }

    /// Whether a list across namespaces covers just one.
    pub fn is_confined(&self) -> bool {
        matches!(self.scope, Scope::Namespaces { home: Some(_) })
    }

    /// See [`Discovery::find`].
    pub async fn discover(
        &self,
        group: &str,
        kind: &str,
        versions: &[&str],
    ) -> CallResult<Discovered> {
        self.discovery.find(&self.api, group, kind, versions).await
    }

    /// Returns the store that serves the host's reads of `resource` in `namespace`, or across
    /// namespaces.
    pub fn store(&self, resource: &Resource, namespace: Option<&Arc<str>>) -> Arc<Store> {
        let mut stores = self.stores.lock();
        let running = stores.entry(self.store_key(resource, namespace));
        let running = running.or_insert_with_key(|key| self.start(key, None));
        self.note_use(running, None)
    }

    /// Returns the store that serves a plugin's reads. The plugin is charged for a store that
    /// nobody else reads.
    pub(super) fn store_for(
        &self,
        plugin: &Account,
        resource: &Resource,
        namespace: Option<&Arc<str>>,
    ) -> CallResult<Arc<Store>> {
        let mut stores = self.stores.lock();
        let running = match stores.entry(self.store_key(resource, namespace)) {
            Entry::Occupied(running) => running.into_mut(),
            Entry::Vacant(place) => {
                let charge = plugin.charge(WATCH_COST);
                let charge =
                    charge.map_err(|error| error.during(format!("watching {resource}")))?;
                let running = self.start(place.key(), Some((Arc::clone(&plugin.quota), charge)));
                place.insert(running)
            }
        };
        Ok(self.note_use(running, Some(&plugin.quota)))
    }

    fn store_key(&self, resource: &Resource, namespace: Option<&Arc<str>>) -> StoreKey {
        let namespace = match &self.scope {
            _ if !resource.namespaced => None,
            Scope::Cluster { apart } => namespace.filter(|&namespace| namespace == apart),
            Scope::Namespaces { home } => namespace.or(home.as_ref()),
        };
        (Arc::new(resource.clone()), namespace.cloned())
    }

    fn start(
        &self,
        (resource, namespace): &StoreKey,
        sole_reader: Option<(Arc<Quota>, Charge)>,
    ) -> Running {
        tracing::debug!(%resource, ?namespace, "starting a watch");
        let payer = match (&self.payer, &sole_reader) {
            // A namespace that is full must still be able to ask why.
            _ if **resource == Resource::inquiries() => {
                Payer::Namespaces(Quota::new("the room for Inquiries", INQUIRY_BYTES))
            }
            (Payer::Namespaces(_), Some((quota, _))) => Payer::Namespaces(Arc::clone(quota)),
            (payer, _) => payer.clone(),
        };
        let store = Store::new(Arc::clone(resource), namespace.clone(), payer);
        Running {
            _watch: self.watch(&store, None),
            used: Instant::now(),
            sole_reader,
            store,
        }
    }

    /// A second reader must not depend on the limit of the first, so the host pays from then on.
    fn note_use(&self, running: &mut Running, reader: Option<&Arc<Quota>>) -> Arc<Store> {
        let is_another = |(first, _): &mut (Arc<Quota>, Charge)| {
            reader.is_none_or(|reader| !Arc::ptr_eq(reader, first))
        };
        if running.sole_reader.take_if(is_another).is_some() {
            running.store.charge_to(self.payer.clone());
        }
        running.used = Instant::now();
        Arc::clone(&running.store)
    }

    fn all_stores(&self) -> Vec<Arc<Store>> {
        let stores = self.stores.lock();
        stores.values().map(|it| Arc::clone(&it.store)).collect()
    }

    /// Keeps `store` current, with the objects of one `name` if that is given.
    pub(super) fn watch(&self, store: &Arc<Store>, name: Option<&str>) -> AbortOnDropHandle<()> {
        let api = self.api.clone();
        let discovery = Arc::clone(&self.discovery);
        let store = Arc::clone(store);
        let fields = name.map(by_name);
        let watch =
            async move { watch::maintain(&api, &discovery, &store, fields.as_deref()).await };
        AbortOnDropHandle::new(self.runtime.spawn(vital::watch("a watch", watch)))
    }

    /// Returns the running stores that hold `key`, in any version of its kind.
    pub(super) fn stores_of(&self, resource: &Resource, key: &Key) -> Vec<Arc<Store>> {
        let stores = self.stores.lock();
        let all = stores.values().map(|running| &running.store);
        Vec::from_iter(all.filter(|store| store.covers(resource, key)).cloned())
    }

    /// Returns the cached object, if its kind is being watched. This neither waits nor subscribes.
    pub fn peek(&self, resource: &Resource, key: &Key) -> Option<Arc<Object>> {
        let mut stores = self.stores_of(resource, key).into_iter();
        let store = stores.find(|store| store.resource.version == resource.version)?;
        store.peek(key)
    }

    /// Applies a reply to every running store. A store that starts later does not need it, because
    /// its list is newer.
    pub(super) fn learn(&self, resource: &Resource, mut fact: Fact) -> CallResult<()> {
        if let Fact::Present(object) = &mut fact {
            *object = object.as_cached(resource)?;
        }
        for store in self.stores_of(resource, fact.key()) {
            store.learn(fact.clone(), &resource.version);
        }
        Ok(())
    }

    /// Lists everything again after a reply has contradicted the cache. The cause is a restore of
    /// etcd, which affects every kind and which no watch needs to notice.
    fn request_relist(&self) {
        tracing::warn!("the API server has gone back in time, so everything is listed again");
        for store in self.all_stores() {
            store.request_relist();
        }
    }

    /// Asks the API server about one object, and updates the cache with the answer before it
    /// returns.
    pub async fn fetch(&self, resource: &Resource, key: &Key) -> CallResult<Option<Arc<Object>>> {
        self.fetch_with(resource, key, Request::get).await
    }

    /// Updates the cache as [`Self::fetch`] does, and asks for no more than the store keeps.
    pub(super) async fn refresh(&self, resource: &Resource, key: &Key) -> CallResult<()> {
        let request = |path| watch::as_watched(Request::get(path), resource);
        self.fetch_with(resource, key, request).await.map(drop)
    }

    async fn fetch_with(
        &self,
        resource: &Resource,
        key: &Key,
        request: impl Fn(String) -> Request,
    ) -> CallResult<Option<Arc<Object>>> {
        let stores = self.stores_of(resource, key);
        let known_versions =
            Vec::from_iter(stores.iter().filter_map(|store| store.known_version(key)));
        let learn = |fact: Fact| {
            if known_versions.iter().any(|it| it.is_contradicted_by(&fact)) {
                self.request_relist();
            }
            self.learn(resource, fact)
        };
        // The loop repeats only if the object is created between the two requests.
        for _ in 0..3 {
            let get = request(resource.object_path(key, None));
            if let Some(body) = if_found(self.api.send(get).await)? {
                let object = Object::parse(&body, resource)?;
                learn(Fact::Present(Arc::clone(&object)))?;
                return Ok(Some(object));
            }
            // Only a list says as of which version the object is absent.
            let fields = by_name(&key.name);
            let selector = Some(("fieldSelector", &*fields));
            let mut allowed_matches = 0..1;
            let only_one = |object| {
                let several =
                    || Code::Api.because(format!("{} {key} is listed twice", resource.kind));
                allowed_matches.next().map(|_| object).ok_or_else(several)
            };
            let (version, found) =
                watch::list(&self.api, resource, key.namespace(), selector, only_one).await?;
            if found.is_empty() {
                learn(Fact::Absent(key.clone(), version))?;
                return Ok(None);
            }
        }
        Err(Code::Api.because(format!("{} {key} is listed, but not found", resource.kind)))
    }

    /// Lists everything that may match `selection` from the API server, and updates the cache.
    pub(super) async fn fetch_all(
        &self,
        store: &Arc<Store>,
        selection: &Selection,
        is_visible: &(dyn Fn(&Object) -> bool + Sync),
        reader: &Account,
    ) -> CallResult<()> {
        let resource = &store.resource;
        let namespace = selection.namespace.as_deref();
        let namespace = namespace.or(store.namespace.as_deref());
        let labels = label_selector(selection);
        let selector = Some(("labelSelector", &*labels)).filter(|_| !labels.is_empty());
        let (_view, before) = store.read(selection.clone(), Window::default(), reader)?;
        let mut reserved = Reserved::default();
        let admit = |object: Arc<Object>| {
            let kept = store.admit(Arc::clone(&object), &mut reserved)?;
            // The caller of a live read may act on an object's absence, so none may be left out.
            let is_wanted =
                || selection.matches(&object.key, &object.value()) && is_visible(&object);
            if kept.is_left_out() && is_wanted() {
                return Err(no_room_for(resource));
            }
            Ok(kept)
        };
        let (_, objects) = watch::list(&self.api, resource, namespace, selector, admit).await?;
        drop(reserved);
        let before = before.unwrap_or_default();
        let is_older = |object: &Arc<Object>| {
            let known = before.get(&object.key);
            known.is_some_and(|(known, _)| object.version < known.version)
        };
        if objects.iter().any(is_older) {
            self.request_relist();
        }
        let listed: HashSet<_> = objects.iter().map(|object| object.key.clone()).collect();
        for object in objects {
            self.learn(resource, Fact::Present(object))?;
        }
        // What the list lacks was deleted or relabelled; only asking tells which.
        let (_view, cached) = store.read(selection.clone(), Window::default(), reader)?;
        let cached = cached.unwrap_or_default();
        for key in cached.keys().filter(|key| !listed.contains(key)) {
            self.fetch(resource, key).await?;
        }
        Ok(())
    }

    /// Returns the body of an object that is watched by its metadata. It is at least as new as
    /// `metadata`.
    pub(super) async fn body(
        &self,
        resource: &Resource,
        metadata: &Object,
    ) -> CallResult<Option<Arc<Object>>> {
        if let Some(body) = self.bodies.get(metadata) {
            return Ok(Some(body));
        }
        let body = self.fetch(resource, &metadata.key).await?;
        if let Some(body) = &body {
            self.bodies.keep(resource, body);
        }
        Ok(body)
    }
}

fn by_name(name: &str) -> String {
    let name = name.replace('\\', r"\\").replace(',', r"\,");
    let name = name.replace('=', r"\=");
    format!("metadata.name={name}")
}

/// Returns the label equalities of `selection`, which let the API server send a shorter list.
fn label_selector(selection: &Selection) -> String {
    let equalities = selection.predicates.iter().filter_map(|predicate| {
        let [metadata, labels, key] = predicate.path.segments() else {
            return None;
        };
        let value: String = serde_json::from_str(predicate.values.first()?).ok()?;
        let is_equality = predicate.operator == Operator::In && predicate.values.len() == 1;
        let is_valid = is_equality && is_qualified_name(key) && is_label_value(&value);
        (metadata == "metadata" && labels == "labels" && is_valid).then(|| format!("{key}={value}"))
    });
    equalities.collect::<Vec<_>>().join(",")
}

async fn upkeep(cache: Weak<Cache>) {
    let mut ticks = interval(BACKLOG_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_cleanup = Instant::now();
    loop {
        ticks.tick().await;
        // The first tick can come before the cache is complete.
        let Some(cache) = cache.upgrade() else {
            continue;
        };
        // The map's lock is released first, or one busy store would hold up reads of all.
        let stores = cache.all_stores();
        stores.iter().for_each(|store| store.release_backlog());
        if last_cleanup.elapsed() > IDLE_TIMEOUT {
            last_cleanup = Instant::now();
            let idle = Vec::from_iter(stores.into_iter().filter(|store| store.drop_unused()));
            let is_idle =
                |running: &Running| idle.iter().any(|store| Arc::ptr_eq(store, &running.store));
            let mut running = cache.stores.lock();
            running.retain(|_, it| !is_idle(it) || it.used.elapsed() < IDLE_TIMEOUT);
        }
    }
}

async fn restore_left_out(cache: Weak<Cache>) {
    loop {
        sleep(RESTORE_INTERVAL).await;
        let Some(cache) = cache.upgrade() else {
            continue;
        };
        for store in cache.all_stores() {
            for key in store.restorable(RESTORE_BATCH_SIZE) {
                let refresh = cache.refresh(&store.resource, &key);
                if let Err(error) = tenant::scope(Arc::clone(&key.namespace), refresh).await {
                    tracing::debug!(%error, object = %key, "an object is still left out");
                }
            }
        }
    }
}
