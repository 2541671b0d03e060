//! A circuit breaker for one origin. Only the host's own probe can open it.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep_until;
use tokio_util::task::AbortOnDropHandle;

use super::health::{Health, Permission, Status};
use super::probe::probe;
use crate::kube::trigger::TriggerSet;
use crate::kube::{Registration, Trigger, tenant};
use crate::sandbox::Origin;

/// The time from the start of one probe to that of the next. It doubles while they fail.
const MIN_PROBE_INTERVAL: Duration = Duration::from_millis(500);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(10);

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
        let start = || tokio::spawn(Arc::clone(&self.state).probe_on_request());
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
        let Server { origin, addresses } = &self.server;
        let answers = self.health.lock().answers;
        let found = probe(origin, addresses, self.probe_timeout).await;
        if found == Status::Answering {
            return self.note_answer();
        }
        let now = Instant::now();
        let has_changed = self.health.lock().note_failed_probe(found, answers, now);
        if has_changed && found == Status::Silent {
            tracing::warn!(%origin, "the origin does not answer, so requests to it fail at once");
        }
    }
}
