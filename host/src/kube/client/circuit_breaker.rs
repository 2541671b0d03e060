//! A circuit breaker for a workload cluster, which makes requests fail at once while the cluster is
//! down.

use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};

use crate::kube::error::{CallError, CallResult, Code};
use crate::kube::trigger::{Registration, Trigger, TriggerSet};

/// Requests wait for a new connection until this long after its creation.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
enum State {
    Connecting,
    Up,
    Down(CallError),
}

pub struct CircuitBreaker {
    cluster: String,
    state: watch::Sender<State>,
    connect_deadline: Instant,
    probe_requested: Notify,
    waiters: TriggerSet,
}

impl CircuitBreaker {
    pub fn new(cluster: String) -> Self {
        Self {
            cluster,
            state: watch::Sender::new(State::Connecting),
            connect_deadline: Instant::now() + CONNECT_TIMEOUT,
            probe_requested: Notify::new(),
            waiters: TriggerSet::default(),
        }
    }

    /// Fails at once while the cluster is down.
    pub async fn check(&self) -> CallResult<()> {
        let decided = self.until(|state| !matches!(state, State::Connecting));
        match timeout_at(self.connect_deadline, decided).await {
            Ok(State::Down(error)) => Err(error),
            Ok(_) => Ok(()),
            Err(_) => Err(self.unreachable("it has not answered yet")),
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(*self.state.borrow(), State::Up)
    }

    pub fn is_unauthorized(&self) -> bool {
        matches!(&*self.state.borrow(), State::Down(error) if error.status == Some(401))
    }

    pub async fn up(&self) {
        self.until(|state| matches!(state, State::Up)).await;
    }

    pub async fn down(&self) {
        self.until(|state| matches!(state, State::Down(_))).await;
    }

    /// Asks for a probe now. One failed request does not prove that the cluster is down.
    pub fn request_probe(&self) {
        self.probe_requested.notify_one();
    }

    pub async fn probe_requested(&self) {
        self.probe_requested.notified().await;
    }

    /// The first cause stays until the cluster recovers, so that the conditions which
    /// quote it do not change with every probe.
    pub fn trip(&self, cause: &CallError) {
        self.state.send_if_modified(|state| {
            // Any other status is the probe's, and would read as an answer to the call.
            let status = cause.status.filter(|&status| status == 401);
            if matches!(state, State::Down(known) if known.status == status) {
                return false;
            }
            tracing::warn!(cluster = self.cluster, %cause, "workload cluster is unreachable");
            let error = self.unreachable(&cause.message);
            *state = State::Down(CallError { status, ..error });
            true
        });
    }

    pub fn restore(&self) {
        if matches!(self.state.send_replace(State::Up), State::Down(_)) {
            tracing::info!(cluster = self.cluster, "workload cluster has recovered");
        }
        self.waiters.fire_all();
    }

    pub fn fire_when_up(&self, trigger: &Trigger) -> Registration {
        self.waiters.add(trigger, || self.is_up())
    }

    async fn until(&self, wanted: impl FnMut(&State) -> bool) -> State {
        let mut states = self.state.subscribe();
        let state = states.wait_for(wanted).await;
        state.expect("the breaker owns the sender").clone()
    }

    fn unreachable(&self, cause: &str) -> CallError {
        let cluster = &self.cluster;
        let message = format!("workload cluster {cluster} is unreachable: {cause}");
        Code::NotSent.because(message)
    }
}
