//! The verb watch.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::{
    read::Query,
    request::Request,
    router::Reply,
    state::State,
    status::{Result, Status},
    store::{Change, Object},
};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;

/// An open watch.
pub struct Watch {
    query: Query,
    /// The revision up to which changes have been turned into events.
    revision: u64,
    unsent: Vec<u8>,
    changed: watch::Receiver<()>,
    allows_bookmarks: bool,
    next_bookmark: Instant,
    deadline: Instant,
    has_ended: bool,
}

impl State {
    pub fn watch(&mut self, query: Query, request: &Request) -> Result<Reply> {
        let id = query.view.resource.id();
        let start = request.number("resourceVersion")?.filter(|&it| it > 0);
        let seconds = request.number("timeoutSeconds")?;
        let mut watch = Watch {
            query,
            revision: start.unwrap_or(self.store.revision),
            unsent: Vec::new(),
            changed: self.store.table(&id).changed.subscribe(),
            allows_bookmarks: request.parameter("allowWatchBookmarks") == "true",
            next_bookmark: Instant::now() + BOOKMARK_INTERVAL,
            deadline: Instant::now()
                + Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
            has_ended: false,
        };
        let oldest = self.store.table(&id).oldest_revision;
        if watch.revision < oldest {
            let message = format!("too old resource version: {} ({oldest})", watch.revision);
            watch.push("ERROR", &Status::new(410, "Expired", message).to_json());
            watch.has_ended = true;
        } else if start.is_some() {
            watch.catch_up(self);
        } else {
            for object in self.store.list(&id) {
                if watch.query.matches(object) {
                    watch.push_object("ADDED", object);
                }
            }
        }
        Ok(Reply::Watch(Box::new(watch)))
    }
}

impl Watch {
    /// The events, one to a line, until the watch times out or its CRD changes.
    pub fn into_stream(self, state: Arc<Mutex<State>>) -> impl Stream<Item = Bytes> {
        stream::unfold((self, state), async |(mut watch, state)| {
            while watch.unsent.is_empty() {
                if watch.has_ended {
                    return None;
                }
                watch.wait(&state).await;
            }
            // Each event is a chunk of its own, so that the test proxy can hold or delay each.
            let end = watch.unsent.iter().position(|&byte| byte == b'\n')?;
            let rest = watch.unsent.split_off(end + 1);
            let line = std::mem::replace(&mut watch.unsent, rest);
            Some((line.into(), (watch, state)))
        })
    }

    async fn wait(&mut self, state: &Mutex<State>) {
        let wake_at = self.deadline.min(self.next_bookmark);
        let signal = timeout_at(wake_at, self.changed.changed()).await;
        self.catch_up(&mut state.lock());
        match signal {
            Ok(change) => self.has_ended = change.is_err(),
            Err(_) => {
                self.has_ended = wake_at == self.deadline;
                self.next_bookmark += BOOKMARK_INTERVAL;
                if self.allows_bookmarks {
                    let (api_version, kind) = self.query.view.api_version_and_kind();
                    let metadata = json!({"resourceVersion": self.revision.to_string()});
                    let mark =
                        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
                    self.push("BOOKMARK", &mark);
                }
            }
        }
    }

    fn catch_up(&mut self, state: &mut State) {
        let table = state.store.table(&self.query.view.resource.id());
        for change in table.changes_after(self.revision) {
            self.push_change(change);
        }
        self.revision = self.revision.max(state.store.revision);
    }

    /// An object that stops matching the selectors is reported as deleted.
    fn push_change(&mut self, change: &Change) {
        let matching = |object: &Option<Object>| object.clone().filter(|it| self.query.matches(it));
        match (matching(&change.before), matching(&change.after)) {
            (None, Some(after)) => self.push_object("ADDED", &after),
            (Some(_), Some(after)) => self.push_object("MODIFIED", &after),
            (Some(before), None) => {
                let mut last = Value::clone(&before);
                last["metadata"]["resourceVersion"] = change.revision.to_string().into();
                self.push_object("DELETED", &last);
            }
            (None, None) => {}
        }
    }

    fn push_object(&mut self, event_type: &str, stored: &Value) {
        self.push(event_type, &self.query.view.present(stored));
    }

    fn push(&mut self, event_type: &str, object: &Value) {
        let line = format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n");
        self.unsent.extend(line.into_bytes());
    }
}
