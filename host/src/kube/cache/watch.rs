//! Keeps a store current: list, watch, and list again when the watch is lost.
//!
//! kube's `watcher` does not reveal the version of a list or of a bookmark, and
//! without those a reply cannot be ordered against the watch.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

use super::accounting::Reserved;
use super::object::{Object, parse_version};
use super::store::{Store, WatchState};
use crate::kube::client::api::{Api, Request, decode, refusal};
use crate::kube::client::discovery::Discovery;
use crate::kube::{CallResult, Code, Resource};

const PAGE_SIZE: usize = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const WATCH_TIMEOUTS: WatchTimeouts = WatchTimeouts {
    server_seconds: 60..90,
    margin: Duration::from_secs(5),
};
/// A watch that takes longer than this to open may begin with events that are already old.
const SLOW_OPEN_THRESHOLD: Duration = Duration::from_secs(1);
/// Such a watch has caught up once it is silent for this long.
const CATCH_UP_SILENCE: Duration = Duration::from_millis(250);
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(10);

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// The API server ends each watch after a time that the host picks. A connection that outlasts
/// that time has died silently.
struct WatchTimeouts {
    server_seconds: std::ops::Range<u64>,
    margin: Duration,
}

/// Keeps `store` current until the future is dropped. `fields` is a field selector.
pub async fn maintain(api: &Api, discovery: &Discovery, store: &Store, fields: Option<&str>) {
    let Some(breaker) = api.breaker() else {
        return follow(api, discovery, store, fields).await;
    };
    loop {
        breaker.up().await;
        tokio::select! {
            () = follow(api, discovery, store, fields) => {}
            () = breaker.down() => store.interrupted(None),
        }
    }
}

async fn follow(api: &Api, discovery: &Discovery, store: &Store, fields: Option<&str>) {
    let mut backoff = MIN_BACKOFF;
    loop {
        let began = Instant::now();
        let Err(error) = tokio::select! {
            biased;
            () = store.relist_requested.notified() => continue,
            failed = list_and_watch(api, store, fields, &WATCH_TIMEOUTS) => failed,
        };
        if error.status == Some(410) {
            tracing::debug!(resource = %store.resource, "the watch expired; listing again");
        } else {
            tracing::warn!(resource = %store.resource, %error, "the watch failed");
            if error.is_not_found() {
                discovery.forget(&store.resource.group);
            }
            api.suspect(&error);
            let lacked_room = error.code == Code::TooLarge && store.is_of_workload_cluster;
            store.interrupted(Some(error.during(format!("watching {}", store.resource))));
            if lacked_room {
                store.discard();
            }
        }
        if began.elapsed() > MAX_BACKOFF * 3 {
            backoff = MIN_BACKOFF;
        }
        sleep(backoff.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        backoff = MAX_BACKOFF.min(backoff * 2);
    }
}

async fn list_and_watch(
    api: &Api,
    store: &Store,
    fields: Option<&str>,
    timeouts: &WatchTimeouts,
) -> CallResult<std::convert::Infallible> {
    // Every reader waits for this list, so it does not queue behind their writes.
    let api = &api.clone().throttled(None);
    let selector = fields.map(|fields| ("fieldSelector", fields));
    store.begin_list();
    let mut reserved = Reserved::default();
    let admit = |object| store.admit(object, &mut reserved);
    let namespace = store.namespace.as_deref();
    let (mut version, objects) = list(api, &store.resource, namespace, selector, admit).await?;
    store.report(WatchState::Closed(None));
    drop(reserved);
    store.listed(version, objects);
    loop {
        let earliest_restart = sleep(MIN_BACKOFF);
        watch(api, store, selector, &mut version, timeouts).await?;
        earliest_restart.await;
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<Item<'a>>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default, rename = "resourceVersion")]
    version: String,
    #[serde(rename = "continue")]
    next: Option<String>,
}

struct Item<'a>(&'a RawValue);

impl<'de: 'a, 'a> Deserialize<'de> for Item<'a> {
    /// Refuses tiny items, because a page of millions of zeros would take many times its own size.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let item = <&RawValue>::deserialize(deserializer)?;
        if item.get().len() < r#"{"metadata":{"name":"a"}}"#.len() {
            return Err(de::Error::custom("an item is no object"));
        }
        Ok(Self(item))
    }
}

/// Lists all pages as of one version, narrowed by a selector parameter if given. The result
/// holds what `admit` makes of each object.
pub async fn list(
    api: &Api,
    resource: &Resource,
    namespace: Option<&str>,
    selector: Option<(&'static str, &str)>,
    mut admit: impl FnMut(Arc<Object>) -> CallResult<Arc<Object>>,
) -> CallResult<(u64, Vec<Arc<Object>>)> {
    let mut objects = Vec::new();
    let mut next: Option<String> = None;
    loop {
        let mut request = Request::get(resource.collection_path(namespace))
            .paged(PAGE_SIZE)
            .within(PAGE_TIMEOUT);
        let continuation = next.as_deref().map(|token| ("continue", token));
        for (parameter, value) in selector.into_iter().chain(continuation) {
            request = request.with(parameter, value);
        }
        if resource.is_watched_by_metadata() {
            request = request.accepting(METADATA_LIST);
        }
        let body = api.send(request).await?;
        let page: Page<'_> = decode(&body)?;
        for Item(item) in page.items.unwrap_or_default() {
            api.check_object_size(item.get().len())?;
            objects.push(admit(Object::parse(item.get().as_bytes(), resource)?)?);
        }
        next = page.metadata.next.filter(|token| !token.is_empty());
        if next.is_none() {
            return Ok((parse_version(&page.metadata.version)?, objects));
        }
    }
}

/// Asks for no more of an object than its store keeps.
pub fn as_watched(request: Request, resource: &Resource) -> Request {
    if resource.is_watched_by_metadata() {
        request.accepting(METADATA)
    } else {
        request
    }
}

/// Follows one watch until its connection ends, however it does.
async fn watch(
    api: &Api,
    store: &Store,
    selector: Option<(&'static str, &str)>,
    version: &mut u64,
    timeouts: &WatchTimeouts,
) -> CallResult<()> {
    let seconds = fastrand::u64(timeouts.server_seconds.clone());
    let mut request = Request::get(store.resource.collection_path(store.namespace.as_deref()))
        .with("watch", true)
        .with("allowWatchBookmarks", true)
        .with("resourceVersion", *version)
        .with("timeoutSeconds", seconds);
    if let Some((parameter, value)) = selector {
        request = request.with(parameter, value);
    }
    let request = as_watched(request, &store.resource);
    let asked = Instant::now();
    let mut lines = pin!(api.lines(request).await?.peekable());
    // What happened during a slow opening is still on its way.
    let mut is_behind = asked.elapsed() > SLOW_OPEN_THRESHOLD;
    if !is_behind {
        store.report(WatchState::Open);
    }
    let read_all = async {
        loop {
            let next_line = lines.as_mut().peek();
            if is_behind && timeout(CATCH_UP_SILENCE, next_line).await.is_err() {
                is_behind = false;
                store.report(WatchState::Open);
            }
            let Some(line) = lines.next().await else {
                break;
            };
            *version = apply(api, store, &decode(&line?)?)?;
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    };
    let lifetime = Duration::from_secs(seconds) + timeouts.margin;
    let ended = timeout(lifetime, read_all).await;
    store.report(WatchState::Closed(None));
    ended.unwrap_or(Ok(()))
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    type_: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Returns the version that the event brings the watch to.
fn apply(api: &Api, store: &Store, event: &Event<'_>) -> CallResult<u64> {
    let json = event.object.get().as_bytes();
    if event.type_ == "ERROR" {
        let status: kube::core::Status = decode(json)?;
        if let Some(details) = &status.details {
            let path = store.resource.collection_path(store.namespace.as_deref());
            let delay = Duration::from_secs(details.retry_after_seconds.into());
            api.pause(&Request::get(path), delay);
        }
        return Err(refusal(status.code, &status.reason, &status.message, false));
    }
    let object = Object::parse(json, &store.resource)?;
    let version = object.version;
    match event.type_ {
        "ADDED" | "MODIFIED" => {
            let object = store.admit(object, &mut Reserved::default())?;
            store.advance(|table| table.watched(object));
        }
        "DELETED" => store.advance(|table| table.watched_deletion(&object)),
        "BOOKMARK" => store.advance(|table| {
            table.bookmarked(version);
            None
        }),
        other => return Err(Code::Api.because(format!("unknown watch event {other:?}"))),
    }
    Ok(version)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::kube::cache::accounting::Payer;
    use crate::kube::{Fence, Key, Quota};

    /// Answers a list, leaves the first watch open and silent, and sends an object on the second.
    async fn serve(listener: TcpListener) {
        let list = r#"{"metadata": {"resourceVersion": "1"}}"#;
        let added =
            r#"{"type": "ADDED", "object": {"metadata": {"name": "a", "resourceVersion": "2"}}}"#;
        let mut connections = Vec::new();
        for reply in [
            format!("content-length: {}\r\n\r\n{list}", list.len()),
            "\r\n".into(),
            format!("\r\n{added}\n"),
        ] {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = (&mut socket).lines();
            while request.next_line().await.unwrap() != Some(String::new()) {}
            let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n{reply}");
            socket.write_all(reply.as_bytes()).await.unwrap();
            connections.push(socket);
        }
        std::future::pending().await
    }

    #[tokio::test]
    async fn a_watch_whose_connection_dies_silently_is_replaced() {
        assert!(WATCH_TIMEOUTS.server_seconds.end + WATCH_TIMEOUTS.margin.as_secs() <= 95);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let api = Api::management(kube::Config::new(url.parse().unwrap()), Fence::open()).unwrap();
        let payer = Payer::Namespaces(Quota::unlimited());
        let store = Store::new(Resource::namespaces().into(), None, payer);
        let timeouts = WatchTimeouts {
            server_seconds: 1..2,
            margin: Duration::ZERO,
        };
        let arrival = async {
            while store.peek(&Key::new("", "a")).is_none() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            arrived = timeout(Duration::from_secs(60), arrival) => arrived.unwrap(),
            ended = list_and_watch(&api, &store, None, &timeouts) => panic!("{ended:?}"),
            () = serve(listener) => {}
        }
    }
}
