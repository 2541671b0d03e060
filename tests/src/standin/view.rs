//! A stand-in's watched copy of one kind.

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
use crate::{Api, Kind, Object, wait::PATIENCE};

type Objects = BTreeMap<(String, String), Arc<Object>>;

/// When a stand-in's restart is over, as far as one view goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Restart {
    WaitsForList,
    /// For a client whose right to list can depend on a host that is stopped.
    BeginsEmpty,
}

pub(super) struct View {
    pub kind: Kind,
    objects: Arc<Mutex<Objects>>,
    _watch: AbortOnDropHandle<()>,
}

impl View {
    /// Returns once it is filled. Every change wakes the driver.
    pub async fn watch(api: &Api, kind: Kind, driver: &Arc<Driver>) -> Self {
        let all = kube::Api::all_with(api.client(), &kind.resource());
        let (view, filled) = Self::start(
            all,
            watcher::Config::default(),
            kind,
            driver,
            Restart::WaitsForList,
        );
        let listed = tokio::time::timeout(PATIENCE, filled).await;
        assert!(
            listed.is_ok(),
            "gave up waiting for a list of {}",
            kind.plural
        );
        view
    }

    /// Watches one object in the client's namespace. It is empty until the client may list that.
    pub fn watch_one(api: &Api, kind: Kind, name: &str, driver: &Arc<Driver>) -> Self {
        let local = kube::Api::namespaced_with(api.client(), api.namespace(), &kind.resource());
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        Self::start(local, config, kind, driver, Restart::BeginsEmpty).0
    }

    /// Also returns what announces the first list.
    fn start(
        source: kube::Api<DynamicObject>,
        config: watcher::Config,
        kind: Kind,
        driver: &Arc<Driver>,
        restart: Restart,
    ) -> (Self, oneshot::Receiver<()>) {
        let objects = Arc::<Mutex<Objects>>::default();
        let (mut request, filled) = oneshot::channel();
        let (shared, driver, mut requests) = (objects.clone(), driver.clone(), driver.add_view());
        let _watch = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let events = watcher(source.clone(), config.clone());
                request = tokio::select! {
                    () = follow(events, kind, &shared, request, &driver) => return,
                    Some(next) = requests.recv() => next,
                };
                if restart == Restart::BeginsEmpty {
                    shared.lock().clear();
                    let (unheard, _) = oneshot::channel();
                    let _ = std::mem::replace(&mut request, unheard).send(());
                }
            }
        }));
        (
            Self {
                kind,
                objects,
                _watch,
            },
            filled,
        )
    }

    /// The namespace of a cluster-scoped object is empty.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Object>> {
        self.objects
            .lock()
            .get(&(namespace.into(), name.into()))
            .cloned()
    }

    /// Sorted by namespace and name.
    pub fn all(&self) -> Vec<Arc<Object>> {
        self.objects.lock().values().cloned().collect()
    }
}

async fn follow(
    events: impl Stream<Item = watcher::Result<Event<DynamicObject>>>,
    kind: Kind,
    objects: &Mutex<Objects>,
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
            Arc::new(object),
        )
    };
    let mut events = pin!(events);
    let (mut listed, mut request) = (Objects::new(), Some(request));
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
