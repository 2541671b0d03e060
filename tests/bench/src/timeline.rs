//! Watches that act on each change alone, and so take little of the processor that the
//! contenders need.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use capwasm_testbed::{Api, Kind, Object};
use futures::StreamExt;
use kube::{
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

/// Calls `on` with the name and the state of each object that changes, or no state if it
/// is gone. It returns when the watch has begun.
pub async fn follow(
    api: &Api,
    kind: Kind,
    mut on: impl FnMut(&str, Option<&Object>) + Send + 'static,
) -> AbortOnDropHandle<()> {
    let source = kube::Api::<DynamicObject>::all_with(api.client(), &kind.resource());
    let (began, has_begun) = oneshot::channel();
    let task = tokio::spawn(async move {
        let mut events = pin!(watcher(source, Config::default()).default_backoff());
        let mut began = Some(began);
        let mut known = HashSet::new();
        let mut unlisted = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unlisted.extend(known.drain()),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    let object = Object::new(kind, serde_json::json!(object));
                    known.insert(object.name().to_owned());
                    on(object.name(), Some(&object));
                }
                Ok(Event::InitDone) => {
                    unlisted.difference(&known).for_each(|name| on(name, None));
                    unlisted.clear();
                    _ = began.take().map(|began| began.send(()));
                }
                Ok(Event::Delete(object)) => {
                    let name = object.metadata.name.unwrap_or_default();
                    known.remove(&name);
                    on(&name, None);
                }
                Err(error) => eprintln!("  watching {}: {error}", kind.plural),
            }
        }
    });
    _ = has_begun.await;
    AbortOnDropHandle::new(task)
}

/// When each object first reached a state.
#[derive(Clone, Default)]
pub struct Timeline(watch::Sender<HashMap<String, Instant>>);

impl Timeline {
    pub fn note(&self, name: &str) {
        self.0.send_if_modified(|times| {
            !times.contains_key(name) && times.insert(name.into(), Instant::now()).is_none()
        });
    }

    pub async fn reached_by(&self, name: &str) {
        _ = self
            .0
            .subscribe()
            .wait_for(|times| times.contains_key(name))
            .await;
    }

    /// Waits for `count` objects, and for each at most `timeout` after the one before.
    pub async fn reached_by_all(&self, count: usize, timeout: Duration) -> Result<()> {
        let mut times = self.0.subscribe();
        loop {
            let reached = times.borrow_and_update().len();
            if reached >= count {
                return Ok(());
            }
            let stalled = |_| anyhow!("only {reached} of {count} got there");
            tokio::time::timeout(timeout, times.changed())
                .await
                .map_err(stalled)??;
        }
    }

    /// Seconds from the first of `start` to the last of these.
    pub fn span_since(&self, start: &Self) -> f64 {
        let first = start.0.borrow().values().min().copied();
        let last = self.0.borrow().values().max().copied();
        first
            .zip(last)
            .map_or(0.0, |(first, last)| (last - first).as_secs_f64())
    }

    /// Seconds that each object took from `start`.
    pub fn each_since(&self, start: &Self) -> Vec<f64> {
        let starts = start.0.borrow();
        let ends = self.0.borrow();
        let times = starts
            .iter()
            .filter_map(|(name, &began)| Some(*ends.get(name)? - began));
        times.map(|time| time.as_secs_f64()).collect()
    }
}
