//! A stand-in's copy of the objects of one kind, which a watch keeps up to date.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use kube::{
    api::DynamicObject,
    runtime::watcher::{self, Event, watcher},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::driver::{Driver, Relist};
use crate::{Api, Kind, Object, wait::WAIT_TIMEOUT};

type ByKey<T> = BTreeMap<(String, String), T>;

/// The form in which a reflector stores objects.
pub(super) trait Stored: Clone + Send + 'static {
    fn new(object: Object) -> Self;
}

impl Stored for Arc<Object> {
    fn new(object: Object) -> Self {
        object.into()
    }
}

impl Stored for capwasm_testenv::Object {
    fn new(object: Object) -> Self {
        object.json.into()
    }
}

/// What a reflector does when its stand-in restarts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Restart {
    /// The restart ends when the reflector has a new list.
    WaitsForList,
    /// The restart does not wait, because the right to list can depend on a host that is stopped.
    BeginsEmpty,
}

pub(super) struct Reflector<T = Arc<Object>> {
    pub kind: Kind,
    objects: Arc<Mutex<ByKey<T>>>,
    _watch: AbortOnDropHandle<()>,
}

impl<T: Stored> Reflector<T> {
    /// Watches a kind in all namespaces, and returns after the first list. Every change wakes the driver.
    pub async fn watch(api: &Api, kind: Kind, driver: &Arc<Driver>) -> Self {
        let all = kube::Api::all_with(api.client(), &kind.resource());
        let (reflector, first_list) = Self::start(
            all,
            watcher::Config::default(),
            kind,
            driver,
            Restart::WaitsForList,
        );
        let listed = tokio::time::timeout(WAIT_TIMEOUT, first_list).await;
        assert!(
            listed.is_ok(),
            "gave up waiting for a list of {}",
            kind.plural
        );
        reflector
    }

    /// Watches one object in the client's namespace. It is empty until the client may list that.
    pub fn watch_one(api: &Api, kind: Kind, name: &str, driver: &Arc<Driver>) -> Self {
        let local = kube::Api::namespaced_with(api.client(), api.namespace(), &kind.resource());
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        Self::start(local, config, kind, driver, Restart::BeginsEmpty).0
    }

    /// Returns the reflector, and a receiver that is signalled after the first list.
    fn start(
        source: kube::Api<DynamicObject>,
        config: watcher::Config,
        kind: Kind,
        driver: &Arc<Driver>,
        restart: Restart,
    ) -> (Self, oneshot::Receiver<()>) {
        let objects = Arc::<Mutex<ByKey<T>>>::default();
        let (mut request, first_list) = oneshot::channel();
        let mut requests = driver.add_reflector();
        let shared = objects.clone();
        let driver = driver.clone();
        let _watch = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let events = watcher(source.clone(), config.clone());
                request = tokio::select! {
                    () = follow(events, kind, &shared, request, &driver) => return,
                    Some(next) = requests.recv() => next,
                };
                if restart == Restart::BeginsEmpty {
                    shared.lock().clear();
                    let (unused, _) = oneshot::channel();
                    let _ = std::mem::replace(&mut request, unused).send(());
                }
            }
        }));
        (
            Self {
                kind,
                objects,
                _watch,
            },
            first_list,
        )
    }

    /// The namespace of a cluster-scoped object is empty.
    pub fn get(&self, namespace: &str, name: &str) -> Option<T> {
        self.objects
            .lock()
            .get(&(namespace.into(), name.into()))
            .cloned()
    }

    /// Returns the objects, sorted by namespace and name.
    pub fn all(&self) -> Vec<T> {
        self.objects.lock().values().cloned().collect()
    }
}

/// Applies a watch's events to `objects`, and answers `request` after the first list.
async fn follow<T: Stored>(
    events: impl Stream<Item = watcher::Result<Event<DynamicObject>>>,
    kind: Kind,
    objects: &Mutex<ByKey<T>>,
    request: Relist,
    driver: &Driver,
) {
    let entry = |object: DynamicObject| {
        let object = Object::new(
            kind,
            serde_json::to_value(object).expect("an object is JSON"),
        );
        (
            (object.namespace().to_owned(), object.name().to_owned()),
            T::new(object),
        )
    };
    let mut events = pin!(events);
    let mut listed = ByKey::new();
    let mut request = Some(request);
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend([entry(object)]),
            Ok(Event::InitDone) => {
                *objects.lock() = std::mem::take(&mut listed);
                if let Some(request) = request.take() {
                    let _ = request.send(());
                }
            }
            Ok(Event::Apply(object)) => objects.lock().extend([entry(object)]),
            Ok(Event::Delete(object)) => {
                objects.lock().remove(&entry(object).0);
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        driver.wake();
    }
}
