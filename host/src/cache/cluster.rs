//! The cache of one cluster: its stores, started when first read and stopped when unused.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::task::AbortOnDropHandle;

use super::bodies::Bodies;
use super::object::Object;
use super::store::Store;
use super::table::Fact;
use super::watch;
use crate::clients::api::{Api, Request};
use crate::clients::discovery::{Discovered, Discovery};
use crate::clients::resource::Resource;
use crate::model::error::{CallResult, Code};
use crate::model::names::{is_label_value, is_qualified_name};
use crate::model::selection::{Key, Operator, Selection, Window};
use crate::model::shard::Shard;

/// A store that nobody has used for this long stops watching.
pub(super) const LINGER: Duration = Duration::from_secs(60);
const BACKLOG_INTERVAL: Duration = Duration::from_millis(250);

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
    /// That of a shard's management cluster.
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
    bodies: Bodies,
    /// Watches and writes run here, whichever runtime asks for them.
    pub(super) runtime: Handle,
    _upkeep: AbortOnDropHandle<()>,
}

impl Cache {
    /// That of the management cluster.
    pub fn new(api: Api, scope: Scope, runtime: Handle) -> Arc<Self> {
        Self::with(api, scope, Bodies::of_management(), runtime)
    }

    /// That of a workload cluster whose Cluster is in the namespace `tenant`.
    pub(super) fn for_workload(&self, api: Api, tenant: &Arc<str>) -> Arc<Self> {
        let (scope, bodies) = (
            Scope::Namespaces { home: None },
            self.bodies.for_workload(tenant),
        );
        Self::with(api, scope, bodies, self.runtime.clone())
    }

    fn with(api: Api, scope: Scope, bodies: Bodies, runtime: Handle) -> Arc<Self> {
        Arc::new_cyclic(|cache| {
            let upkeep = futures::future::join(upkeep(Weak::clone(cache)), api.clone().probe());
            let upkeep = runtime.spawn(async { _ = upkeep.await });
            Self {
                api,
                discovery: Arc::default(),
                scope,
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

    /// The store that serves reads of `resource` in `namespace`, or across namespaces.
    pub fn store(&self, resource: &Resource, namespace: Option<&Arc<str>>) -> Arc<Store> {
        let namespace = match &self.scope {
            _ if !resource.namespaced => None,
            Scope::Cluster { apart } => namespace.filter(|&namespace| namespace == apart),
            Scope::Namespaces { home } => namespace.or(home.as_ref()),
        };
        let mut stores = self.stores.lock();
        let key = (Arc::new(resource.clone()), namespace.cloned());
        let running = stores.entry(key).or_insert_with_key(|key| self.start(key));
        running.used = Instant::now();
        Arc::clone(&running.store)
    }

    fn start(&self, (resource, namespace): &StoreKey) -> Running {
        tracing::debug!(%resource, ?namespace, "starting a watch");
        let store = Store::new(Arc::clone(resource), namespace.clone());
        Running {
            _watch: self.watch(&store, None),
            used: Instant::now(),
            store,
        }
    }

    /// Keeps `store` current, with the objects of one `name` if that is given.
    pub(super) fn watch(&self, store: &Arc<Store>, name: Option<&str>) -> AbortOnDropHandle<()> {
        let (api, discovery, store) = (self.api.clone(), self.discovery.clone(), store.clone());
        let fields = name.map(by_name);
        let watch =
            async move { watch::maintain(&api, &discovery, &store, fields.as_deref()).await };
        AbortOnDropHandle::new(self.runtime.spawn(watch))
    }

    /// The running stores that hold `key`, in any version of its kind.
    pub(super) fn stores_of(&self, resource: &Resource, key: &Key) -> Vec<Arc<Store>> {
        let stores = self.stores.lock();
        let all = stores.values().map(|running| &running.store);
        all.filter(|store| store.covers(resource, key))
            .cloned()
            .collect()
    }

    /// What the cache holds, if it is watching. This neither waits nor subscribes.
    pub fn peek(&self, resource: &Resource, key: &Key) -> Option<Arc<Object>> {
        let mut stores = self.stores_of(resource, key).into_iter();
        stores
            .find(|store| store.resource.version == resource.version)?
            .peek(key)
    }

    /// Enters a reply. A store that starts later needs none: its list is newer.
    pub(super) fn learn(&self, resource: &Resource, mut fact: Fact) -> CallResult<()> {
        if let Fact::Present(object) = &mut fact
            && resource.is_watched_by_metadata()
        {
            *object = object.metadata_only(resource)?;
        }
        for store in self.stores_of(resource, fact.key()) {
            store.learn(fact.clone(), &resource.version);
        }
        Ok(())
    }

    /// For a reply that contradicts the cache. No watch need notice a restore of etcd, and
    /// it concerns every kind.
    fn distrust(&self) {
        tracing::warn!("the API server has gone back in time, so everything is listed again");
        let stores = Vec::from_iter(self.stores.lock().values().map(|it| it.store.clone()));
        stores.iter().for_each(|store| store.distrust());
    }

    /// Asks the API server about one object, and brings the cache up to its answer.
    pub async fn fetch(&self, resource: &Resource, key: &Key) -> CallResult<Option<Arc<Object>>> {
        self.fetch_with(resource, key, Request::get).await
    }

    /// The same for one who will read the object from its store.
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
        let beliefs = Vec::from_iter(stores.iter().filter_map(|store| store.belief(key)));
        let learn = |fact: Fact| {
            if beliefs.iter().any(|belief| belief.is_refuted_by(&fact)) {
                self.distrust();
            }
            self.learn(resource, fact)
        };
        // Again only if the object is created between the two requests.
        for _ in 0..3 {
            match self
                .api
                .send(request(resource.object_path(key, None)))
                .await
            {
                Ok(body) => {
                    let object = Object::parse(&body, resource)?;
                    learn(Fact::Present(Arc::clone(&object)))?;
                    return Ok(Some(object));
                }
                Err(error) if !error.is_not_found() => return Err(error),
                Err(_) => {}
            }
            // Only a list says as of which version the object is absent.
            let selector = ("fieldSelector", &*by_name(&key.name));
            let (version, found) =
                watch::list(&self.api, resource, key.namespace(), Some(selector)).await?;
            if found.is_empty() {
                learn(Fact::Absent(key.clone(), version))?;
                return Ok(None);
            }
        }
        Err(Code::Api.because(format!("{} {key} is listed, but not found", resource.kind)))
    }

    /// Like [`Self::fetch`], for everything that may match `selection`.
    pub(super) async fn fetch_all(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> CallResult<()> {
        let store = self.store(resource, selection.namespace.as_ref());
        let namespace = selection
            .namespace
            .as_deref()
            .or(store.namespace.as_deref());
        let labels = label_selector(selection);
        let selector = Some(("labelSelector", &*labels)).filter(|_| !labels.is_empty());
        let (_view, before) = store.read(selection.clone(), Window::default());
        let (_, objects) = watch::list(&self.api, resource, namespace, selector).await?;
        let before = before.unwrap_or_default();
        let is_older = |object: &Arc<Object>| {
            before
                .get(&object.key)
                .is_some_and(|(known, _)| object.version < known.version)
        };
        if objects.iter().any(is_older) {
            self.distrust();
        }
        let listed: HashSet<_> = objects.iter().map(|object| object.key.clone()).collect();
        for object in objects {
            self.learn(resource, Fact::Present(object))?;
        }
        // What the list lacks was deleted or relabelled; only asking tells which.
        let (_view, cached) = store.read(selection.clone(), Window::default());
        for key in cached
            .unwrap_or_default()
            .keys()
            .filter(|key| !listed.contains(key))
        {
            self.fetch(resource, key).await?;
        }
        Ok(())
    }

    /// The whole of an object that is watched by its metadata, at least as new as that.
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
    let name = (name.replace('\\', r"\\").replace(',', r"\,")).replace('=', r"\=");
    format!("metadata.name={name}")
}

/// The label equalities of `selection`, which spare the API server most of a list.
fn label_selector(selection: &Selection) -> String {
    let equalities = selection.predicates.iter().filter_map(|predicate| {
        let ([metadata, labels, key], Operator::In, 1) = (
            predicate.path.segments(),
            predicate.operator,
            predicate.values.len(),
        ) else {
            return None;
        };
        let value: String = serde_json::from_str(predicate.values.first()?).ok()?;
        let is_valid = is_qualified_name(key) && is_label_value(&value);
        (metadata == "metadata" && labels == "labels" && is_valid).then(|| format!("{key}={value}"))
    });
    equalities.collect::<Vec<_>>().join(",")
}

async fn upkeep(cache: Weak<Cache>) {
    let mut ticks = interval(BACKLOG_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut tidied = Instant::now();
    loop {
        ticks.tick().await;
        // The first tick can come before the cache is complete.
        let Some(cache) = cache.upgrade() else {
            continue;
        };
        // Not under the map's lock, or one busy store would hold up reads of all.
        let stores: Vec<_> = (cache.stores.lock().values())
            .map(|running| running.store.clone())
            .collect();
        stores.iter().for_each(|store| store.release_backlog());
        if tidied.elapsed() > LINGER {
            tidied = Instant::now();
            let idle: Vec<_> = stores.into_iter().filter(|store| store.tidy()).collect();
            let is_idle =
                |running: &Running| idle.iter().any(|store| Arc::ptr_eq(store, &running.store));
            (cache.stores.lock())
                .retain(|_, running| !is_idle(running) || running.used.elapsed() < LINGER);
        }
    }
}
