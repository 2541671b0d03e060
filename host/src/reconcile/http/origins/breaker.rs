//! A circuit breaker for one origin. Only the host's own probe can open it.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http::Uri;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::{sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, ServiceExt};

use super::health::{Health, Permission, Status};
use crate::kube::client::USER_AGENT;
use crate::kube::trigger::TriggerSet;
use crate::kube::{Fence, Registration, Trigger, tenant};
use crate::reconcile::http::client::connector;
use crate::reconcile::http::tls::{self, TlsOptions};
use crate::sandbox::Origin;
use crate::util::vital;

/// The time from the start of one probe to that of the next. It doubles while they fail.
const MIN_PROBE_INTERVAL: Duration = Duration::from_millis(500);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// A connection that takes this long to fail, as one to an unplugged host does, is as costly as
/// silence.
const SLOW_FAILURE: Duration = Duration::from_secs(1);

/// An origin at the addresses that were checked for it. Other addresses may be another server.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub origin: Origin,
    pub addresses: Vec<IpAddr>,
}

/// A breaker's probes end when it is dropped.
pub struct Breaker {
    state: Arc<State>,
    probing: OnceLock<AbortOnDropHandle<()>>,
}

struct State {
    server: Server,
    probe_timeout: Duration,
    health: Mutex<Health>,
    probe_requested: Notify,
    waiters: TriggerSet,
}

/// One request that the breaker has let through.
pub struct Attempt<'a> {
    breaker: &'a Breaker,
    /// The namespace whose trial it is, if it is one.
    trial_of: Option<Arc<str>>,
    answers_before: u64,
}

impl Breaker {
    pub fn new(server: Server, probe_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            state: Arc::new(State {
                server,
                probe_timeout,
                health: Mutex::default(),
                probe_requested: Notify::new(),
                waiters: TriggerSet::default(),
            }),
            probing: OnceLock::new(),
        })
    }

    /// Returns `None` if the request must not be sent.
    pub fn attempt(&self) -> Option<Attempt<'_>> {
        let mut health = self.state.health.lock();
        let namespace = tenant::current();
        let permission = health.ask_to_send(&namespace, Instant::now());
        (permission != Permission::Denied).then(|| Attempt {
            breaker: self,
            trial_of: (permission == Permission::Trial).then_some(namespace),
            answers_before: health.answers,
        })
    }

    #[cfg(test)]
    pub async fn probe_once(&self) {
        self.state.probe_once().await;
    }

    #[cfg(test)]
    pub fn is_answering(&self) -> bool {
        self.state.is_answering()
    }

    pub fn recoveries(&self) -> u64 {
        self.state.health.lock().recoveries
    }

    /// Fires `trigger` once the origin has come back more than `recoveries` times.
    pub fn fire_after(&self, recoveries: u64, trigger: &Trigger) -> Registration {
        let is_back = || self.recoveries() > recoveries;
        self.state.waiters.add(trigger, is_back)
    }

    pub fn request_probe(&self) {
        let probes = || Arc::clone(&self.state).probe_on_request();
        let start = || tokio::spawn(vital::watch("the probe of an origin", probes()));
        self.probing.get_or_init(|| AbortOnDropHandle::new(start()));
        self.state.probe_requested.notify_one();
    }
}

impl Attempt<'_> {
    pub fn note_answer(&self) {
        self.breaker.state.note_answer();
    }

    /// Asks for a probe, unless the origin has answered another request since this one began.
    pub fn note_delay(&self) {
        if self.breaker.state.health.lock().answers == self.answers_before {
            self.breaker.request_probe();
        }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let Some(namespace) = &self.trial_of {
            let mut health = self.breaker.state.health.lock();
            health.end_trial(namespace, Instant::now());
        }
    }
}

impl State {
    fn note_answer(&self) {
        let is_back = self.health.lock().note_answer();
        if is_back {
            tracing::info!(origin = %self.server.origin, "the origin answers again");
            self.waiters.fire_all();
        }
    }

    async fn probe_on_request(self: Arc<Self>) {
        let mut interval = MIN_PROBE_INTERVAL;
        loop {
            if self.is_answering() {
                self.probe_requested.notified().await;
            }
            let began = Instant::now();
            self.probe_once().await;
            if self.is_answering() {
                interval = MIN_PROBE_INTERVAL;
            }
            sleep_until((began + interval).into()).await;
            interval = MAX_PROBE_INTERVAL.min(interval * 2);
        }
    }

    fn is_answering(&self) -> bool {
        self.health.lock().status == Status::Answering
    }

    async fn probe_once(&self) {
        let origin = &self.server.origin;
        let answers = self.health.lock().answers;
        let began = Instant::now();
        let found = match timeout(self.probe_timeout, ping(&self.server)).await {
            Ok(Ok(())) => return self.note_answer(),
            Ok(Err(error)) if is_tls_alert(&error) => return self.note_answer(),
            Ok(Err(_)) if began.elapsed() < SLOW_FAILURE => Status::Refusing,
            _ => Status::Silent,
        };
        let now = Instant::now();
        let has_changed = self.health.lock().note_failed_probe(found, answers, now);
        if has_changed && found == Status::Silent {
            tracing::warn!(%origin, "the origin does not answer, so requests to it fail at once");
        }
    }
}

/// A server that needs a client certificate or another server name answers a probe with an alert.
fn is_tls_alert(error: &BoxError) -> bool {
    matches!(
        tls::find_error(&**error),
        Some(rustls::Error::AlertReceived(_))
    )
}

/// Asks a server whether it is there, with a request that no plugin or tenant has shaped.
///
/// `OPTIONS *` names no resource and changes nothing. It carries no credentials, and only the
/// arrival of a reply is believed, so the certificate does not matter.
async fn ping(Server { origin, addresses }: &Server) -> Result<(), BoxError> {
    let uri: Uri = origin.to_string().parse()?;
    let host = uri.authority().ok_or("the origin has no host")?;
    let request = format!(
        "OPTIONS * HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {USER_AGENT}\r\nConnection: close\r\n\r\n"
    );
    let (connector, _) = connector(addresses.clone(), &TlsOptions::UNVERIFIED, &Fence::open())?;
    let mut stream = Box::pin(TokioIo::new(connector.oneshot(uri).await?));
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    // A proxy without a backend accepts connections and closes them, which is no reply.
    stream.read_u8().await?;
    Ok(())
}
