//! Sends events in the background, and folds repeats into a count.

mod queue;

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use k8s_openapi::api::core::v1::{self as corev1, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;
use tracing::Span;

use self::queue::EventQueue;
use super::cache::Object;
use super::client::api::{Api, Request};
use super::client::resource::Resource;
use super::error::{CallResult, if_found};
use super::selection::Key;
use crate::util::clock::timestamp;
use crate::util::{Digest, FairLru, Size};

/// This is enough for a thousand machines to have a few events each at once.
const QUEUE_LENGTH: usize = 8192;
/// This remembers about 60,000 events, which is a few for each of 10,000 machines.
const HISTORY_SIZE: Size = Size(16 * 1024 * 1024);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    resource: Arc<Resource>,
    key: Key,
    uid: Box<str>,
}

impl Reference {
    pub fn to(resource: &Arc<Resource>, object: &Object) -> Self {
        Self {
            resource: Arc::clone(resource),
            key: object.key.clone(),
            uid: object.uid.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub about: Reference,
    pub event: Event,
}

/// Why an event that was sent before might come again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// The same thing has happened again.
    Occurrence,
    /// A state still holds, and its event should outlast the hour for which Kubernetes keeps
    /// events.
    Reminder,
}

impl Repeat {
    /// A repeat that comes sooner is counted, and written with the next.
    fn min_interval(self) -> Duration {
        match self {
            Self::Occurrence => Duration::from_secs(10),
            Self::Reminder => Duration::from_secs(30 * 60),
        }
    }
}

struct Job {
    notice: Notice,
    source: Arc<str>,
    repeat: Repeat,
    /// The span of the event's pass, which names the plugin and the subject.
    span: Span,
}

struct Sent {
    count: i32,
    at: Instant,
}

pub struct EventRecorder {
    queue: Arc<Mutex<EventQueue<Job>>>,
    /// Tells the sender that the queue has grown.
    signal: mpsc::Sender<()>,
}

impl EventRecorder {
    /// The returned future sends the events, and ends when the recorder is dropped.
    pub fn new(api: Api) -> (Self, impl Future<Output = ()>) {
        let queue = Arc::new(Mutex::new(EventQueue::<Job>::new(QUEUE_LENGTH)));
        let (signal, mut signals) = mpsc::channel(1);
        let waiting = Arc::clone(&queue);
        let sender = async move {
            let mut sent = FairLru::new(HISTORY_SIZE);
            let next_job = || waiting.lock().pop();
            while signals.recv().await.is_some() {
                while let Some(job) = next_job() {
                    if let Err(error) = job.send(&api, &mut sent).await {
                        job.warn_of_loss(error);
                    }
                }
            }
        };
        (Self { queue, signal }, sender)
    }

    /// Queues an event and returns at once. An event that cannot be sent is logged.
    pub fn record(&self, notice: Notice, source: &Arc<str>, repeat: Repeat) {
        let namespace = Arc::clone(&notice.about.key.namespace);
        let job = Job {
            notice,
            source: Arc::clone(source),
            repeat,
            span: Span::current(),
        };
        let dropped = self.queue.lock().push(&namespace, job);
        if let Some(job) = dropped {
            job.warn_of_loss(format_args!("{QUEUE_LENGTH} are waiting"));
        }
        // If that is full, the sender has yet to look at the queue.
        _ = self.signal.try_send(());
    }
}

impl Job {
    fn warn_of_loss(&self, error: impl Display) {
        let Notice { about, event } = &self.notice;
        let about = format!("{} {}", about.resource.kind, about.key);
        let reason = &event.reason;
        let _entered = self.span.enter();
        tracing::warn!(about, reason, %error, "an event was lost");
    }

    async fn send(&self, api: &Api, sent: &mut FairLru<Arc<str>, Sent>) -> CallResult<()> {
        let key = self.key();
        if let Some(earlier) = sent.get(&key.namespace, &key.name) {
            earlier.count = earlier.count.saturating_add(1);
            if earlier.at.elapsed() < self.repeat.min_interval() {
                return Ok(());
            }
            if renew(api, &key, Some(earlier.count)).await?.is_some() {
                earlier.at = Instant::now();
                return Ok(());
            }
        }
        let path = Resource::of::<corev1::Event>().collection_path(key.namespace());
        let create = Request::write(Method::POST, path, &self.body(&key));
        let count = match api.send(create).await {
            Ok(_) => 1,
            // It is from before a restart, and may be about to expire. Its count rises with the
            // next repeat.
            Err(error) if error.is_conflict() => match renew(api, &key, None).await? {
                Some(stored) => stored.count.unwrap_or(1).saturating_add(1),
                None => return Ok(()),
            },
            Err(error) => return Err(error),
        };
        let at = Instant::now();
        let size = key.name.len();
        sent.insert(&key.namespace, key.name, Sent { count, at }, size);
        Ok(())
    }

    /// The event's name is derived from its content, so that a restarted host does not create it
    /// again.
    fn key(&self) -> Key {
        let Notice { about, event } = &self.notice;
        let content = json!([about.uid, event.warning, event.reason, event.message]);
        let digest = Digest::of(content.to_string().as_bytes());
        let stem = &about.key.name[..about.key.name.floor_char_boundary(200)];
        let name = format!("{}.{}", stem.trim_end_matches(['.', '-']), digest.short());
        Key::new(about.key.namespace().unwrap_or("default"), &name)
    }

    fn body(&self, key: &Key) -> corev1::Event {
        let Notice { about, event } = &self.notice;
        let now = Time(jiff::Timestamp::now());
        corev1::Event {
            metadata: ObjectMeta {
                name: Some(key.name.to_string()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(about.resource.api_version()),
                kind: Some(about.resource.kind.clone()),
                namespace: about.key.namespace().map(Into::into),
                name: Some(about.key.name.to_string()),
                uid: Some(about.uid.to_string()),
                ..ObjectReference::default()
            },
            type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(event.reason.clone()),
            message: Some(event.message.clone()),
            source: Some(EventSource {
                component: Some(self.source.to_string()),
                host: None,
            }),
            reporting_component: Some(self.source.to_string()),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..corev1::Event::default()
        }
    }
}

/// Gives an event another hour to live, and returns it unless it has expired.
async fn renew(api: &Api, key: &Key, count: Option<i32>) -> CallResult<Option<corev1::Event>> {
    let mut patch = json!({"lastTimestamp": timestamp()});
    if let Some(count) = count {
        patch["count"] = count.into();
    }
    let path = Resource::of::<corev1::Event>().object_path(key, None);
    if_found(api.json(Request::write(Method::PATCH, path, &patch)).await)
}
