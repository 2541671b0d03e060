//! The client through which the stand-ins of `capwasm-testenv` work in the test bed. It reads from
//! reflectors, and notes what it has read, so that an object is reconciled only after a change.

use std::{collections::HashMap, sync::Arc};

use capwasm_testenv::{Client, GroupKind, Object, Outcome};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    driver::{Driver, Result},
    reflector::Reflector,
};
use crate::{Api, ApiError, Kind};

/// The kinds that a stand-in watches in one cluster.
pub(super) struct Cache {
    api: Api,
    driver: Arc<Driver>,
    reflectors: Mutex<Vec<Arc<Reflector<Object>>>>,
}

impl Cache {
    pub async fn new(api: &Api, driver: &Arc<Driver>, kinds: &[Kind]) -> Self {
        let cache = Self {
            api: api.clone(),
            driver: driver.clone(),
            reflectors: Mutex::default(),
        };
        cache.watch(kinds).await;
        cache
    }

    /// Starts to watch more kinds, and returns once they are listed.
    pub async fn watch(&self, kinds: &[Kind]) {
        let watch = |kind: &Kind| Reflector::watch(&self.api, *kind, &self.driver);
        let started = futures::future::join_all(kinds.iter().map(watch)).await;
        let mut reflectors = self.reflectors.lock();
        reflectors.extend(started.into_iter().map(Arc::new));
    }

    pub fn client<'a>(&'a self, reads: &'a Reads) -> CachedClient<'a> {
        CachedClient { cache: self, reads }
    }

    pub fn all(&self, kind: GroupKind) -> Vec<Object> {
        self.reflector(kind).map(|it| it.all()).unwrap_or_default()
    }

    fn reflector(&self, kind: GroupKind) -> Option<Arc<Reflector<Object>>> {
        let reflectors = self.reflectors.lock();
        let mut all = reflectors.iter();
        all.find(|it| it.kind.kind == kind.kind && it.kind.group() == kind.group)
            .cloned()
    }

    fn kind_of(&self, object: &Value) -> Kind {
        let reflector = self.reflector(GroupKind::of(object));
        reflector.expect("a stand-in watches what it writes").kind
    }
}

/// One input of a reconcile.
enum Read {
    Get {
        reflector: Arc<Reflector<Object>>,
        namespace: String,
        name: String,
        found: Option<Object>,
    },
    List(Arc<Reflector<Object>>, Vec<Object>),
    /// Something that can change without any reflector showing it.
    Untracked,
}

impl Read {
    fn is_unchanged(&self) -> bool {
        // Clones of one object are compared by their address, so this is cheap.
        match self {
            Self::Get {
                reflector,
                namespace,
                name,
                found,
            } => reflector.get(namespace, name) == *found,
            Self::List(reflector, found) => reflector.all() == *found,
            Self::Untracked => false,
        }
    }
}

/// All that one reconcile has read.
#[derive(Default)]
pub(super) struct Reads(Mutex<Vec<Read>>);

impl Reads {
    /// Has the reconcile repeated in the next pass, even if no object changes.
    pub fn repeat(&self) {
        self.push(Read::Untracked);
    }

    /// Passes on whether a step is allowed, and has the reconcile repeated if it is not.
    pub fn repeat_unless(&self, is_allowed: bool) -> bool {
        if !is_allowed {
            self.repeat();
        }
        is_allowed
    }

    fn push(&self, read: Read) {
        self.0.lock().push(read);
    }
}

/// The latest successful reconcile of each object.
#[derive(Default)]
pub(super) struct History {
    inputs_by_uid: Mutex<HashMap<String, (Object, Reads)>>,
}

impl History {
    /// Returns the objects of a kind for which a reconcile would not just repeat the latest one.
    pub fn due(&self, cache: &Cache, kind: GroupKind) -> Vec<Object> {
        let inputs = self.inputs_by_uid.lock();
        let mut objects = cache.all(kind);
        objects.retain(|object| {
            inputs.get(object.uid()).is_none_or(|(seen, reads)| {
                seen != object || !reads.0.lock().iter().all(Read::is_unchanged)
            })
        });
        objects
    }

    /// Notes a successful reconcile, and has the driver act on its outcome.
    pub fn record(&self, object: Object, reads: Reads, outcome: Outcome, driver: &Arc<Driver>) {
        match outcome {
            Outcome::Done | Outcome::Waiting(_) => {}
            Outcome::Invalid(reason) => driver.report_violation(reason),
            Outcome::RequeueAfter(delay) => driver.wake_after(delay),
        }
        let mut inputs = self.inputs_by_uid.lock();
        inputs.insert(object.uid().into(), (object, reads));
    }
}

pub(super) struct CachedClient<'a> {
    cache: &'a Cache,
    reads: &'a Reads,
}

impl CachedClient<'_> {
    /// Returns a client that goes to the API server, whose answers no reflector has to match.
    fn api(&self, namespace: &str) -> Api {
        self.reads.repeat();
        self.cache.api.within(namespace)
    }

    fn reflector(&self, kind: GroupKind) -> Option<Arc<Reflector<Object>>> {
        let reflector = self.cache.reflector(kind);
        // The kind's CRD may yet appear.
        self.reads.repeat_unless(reflector.is_some());
        reflector
    }
}

#[async_trait::async_trait]
impl Client for CachedClient<'_> {
    type Error = ApiError;

    async fn get(
        &self,
        kind: GroupKind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>> {
        let Some(reflector) = self.reflector(kind) else {
            return Ok(None);
        };
        let found = reflector.get(namespace, name);
        self.reads.push(Read::Get {
            reflector,
            namespace: namespace.into(),
            name: name.into(),
            found: found.clone(),
        });
        Ok(found)
    }

    async fn list(&self, kind: GroupKind<'_>) -> Result<Vec<Object>> {
        let Some(reflector) = self.reflector(kind) else {
            return Ok(Vec::new());
        };
        let found = reflector.all();
        self.reads.push(Read::List(reflector, found.clone()));
        Ok(found)
    }

    async fn get_latest(
        &self,
        kind: GroupKind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>> {
        let Some(reflector) = self.reflector(kind) else {
            return Ok(None);
        };
        let found = self.api(namespace).try_get(reflector.kind, name).await?;
        Ok(found.map(|object| object.json.into()))
    }

    async fn list_latest(&self, kind: GroupKind<'_>) -> Result<Vec<Object>> {
        let Some(reflector) = self.reflector(kind) else {
            return Ok(Vec::new());
        };
        let found = self.api("").try_list(reflector.kind).await?;
        Ok(found.into_iter().map(|object| object.json.into()).collect())
    }

    async fn create(&self, object: Value) -> Result<Object> {
        let kind = self.cache.kind_of(&object);
        let metadata = Object::from(object.clone());
        let api = self.api(metadata.namespace());
        let created = api.try_create(kind, metadata.name(), object).await?;
        Ok(created.json.into())
    }

    async fn send_patch(&self, object: &Object, patch: Value) -> Result<Object> {
        let object = crate::Object::new(self.cache.kind_of(object), Value::clone(object));
        let patched = self
            .api(object.namespace())
            .try_amend(&object, patch)
            .await?;
        Ok(patched.json.into())
    }

    async fn send_delete(&self, object: &Object) -> Result<()> {
        let object = crate::Object::new(self.cache.kind_of(object), Value::clone(object));
        self.api(object.namespace()).try_delete(&object).await
    }
}
