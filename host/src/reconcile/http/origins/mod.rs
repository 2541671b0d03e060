//! Makes requests fail at once while their origin does not answer, and wakes their subjects when
//! it does again.
//!
//! A request that is slow or fails says nothing about its origin, since a tenant chooses its path,
//! keys and TLS options. It only has the host send a probe of its own, and the probe decides.

mod breaker;
mod health;
mod probe;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use self::breaker::{Breaker, Server};
use super::client::{HttpClient, Prepared};
use crate::kube::cache::AwaitedServers;
use crate::kube::error::{CallError, CallResult, Code};
use crate::kube::fence::Fence;
use crate::kube::tenant;
use crate::kube::trigger::{Registration, Trigger};
use crate::sandbox::call::HttpResponse;
use crate::util::units::Size;
use crate::util::weak_map::WeakMap;

/// How long a request waits before its origin is probed.
const PROBE_DELAY: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// Each costs a task and at times a socket. A subject that meets a further one just backs off.
const AWAITED_ORIGINS_PER_NAMESPACE: usize = 32;

/// One revision's way to its origins. A breaker lasts as long as a request is under way or a
/// subject waits for it, so nobody's origins can push out another's.
pub struct Origins {
    client: HttpClient,
    probe_delay: Duration,
    probe_timeout: Duration,
    breakers: WeakMap<Server, Breaker>,
    holds: WeakMap<(Arc<str>, Server), Hold>,
    allowances_by_namespace: WeakMap<Arc<str>, Semaphore>,
}

/// Keeps a breaker for the subjects of one namespace.
struct Hold {
    breaker: Arc<Breaker>,
    _allowance: OwnedSemaphorePermit,
}

/// The origins that gave one pass no answer. They are probed for as long as this is kept.
#[derive(Default)]
pub struct Unanswered {
    /// Each comes with how often it had recovered before the request.
    origins: Vec<(Arc<Hold>, u64)>,
    waiting: Vec<Registration>,
}

impl AwaitedServers for Unanswered {
    /// An origin that was never down fires nothing, so a request that fails for reasons of its own
    /// is retried with a backoff.
    fn fire_on_recovery(&mut self, trigger: &Trigger) {
        let origins = self.origins.iter();
        let waiting =
            origins.map(|(hold, recoveries)| hold.breaker.fire_after(*recoveries, trigger));
        self.waiting = waiting.collect();
    }
}

impl Unanswered {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    fn add(&mut self, hold: Arc<Hold>, recoveries: u64) {
        let is_same = |(known, _): &(Arc<Hold>, u64)| Arc::ptr_eq(known, &hold);
        if !self.origins.iter().any(is_same) {
            self.origins.push((hold, recoveries));
        }
    }
}

impl Origins {
    pub fn new(fence: Fence) -> Self {
        Self {
            client: HttpClient::new(fence),
            probe_delay: PROBE_DELAY,
            probe_timeout: PROBE_TIMEOUT,
            breakers: WeakMap::default(),
            holds: WeakMap::default(),
            allowances_by_namespace: WeakMap::default(),
        }
    }

    /// Adds the origin to `unanswered` if the request gets no answer.
    pub async fn send(
        &self,
        request: Prepared,
        mut addresses: Vec<IpAddr>,
        body_limit: Size,
        unanswered: &mut Unanswered,
    ) -> CallResult<HttpResponse> {
        // A host that has lost its Lease has no reason to doubt the origin.
        self.client.fence.check()?;
        addresses.sort();
        let server = Server {
            origin: request.origin.clone(),
            addresses: addresses.clone(),
        };
        let create = || Breaker::new(server.clone(), self.probe_timeout);
        let breaker = self.breakers.get_or_create(server.clone(), create);
        let recoveries = breaker.recoveries();
        let result = self.attempt(&breaker, request, addresses, body_limit).await;
        if result.as_ref().is_err_and(CallError::is_silence)
            && let Some(hold) = self.hold(server, breaker)
        {
            hold.breaker.doubt();
            unanswered.add(hold, recoveries);
        }
        result
    }

    async fn attempt(
        &self,
        breaker: &Breaker,
        request: Prepared,
        addresses: Vec<IpAddr>,
        body_limit: Size,
    ) -> CallResult<HttpResponse> {
        let Some(attempt) = breaker.attempt() else {
            let error = Code::NotSent.because("the server does not answer, so this was not sent");
            return Err(error.during(request.label));
        };
        let mut sending = pin!(self.client.send(request, addresses, body_limit));
        let result = match timeout(self.probe_delay, &mut sending).await {
            Ok(result) => result,
            Err(_) => {
                attempt.note_delay();
                sending.await
            }
        };
        let result = result.map_err(|failure| failure.error);
        if result.is_ok() {
            attempt.note_answer();
        }
        result
    }

    /// Returns `None` if the caller's namespace waits for too many other origins.
    fn hold(&self, server: Server, breaker: Arc<Breaker>) -> Option<Arc<Hold>> {
        let namespace = tenant::current();
        let key = (Arc::clone(&namespace), server);
        if let Some(hold) = self.holds.get(&key) {
            return Some(hold);
        }
        let create = || Arc::new(Semaphore::new(AWAITED_ORIGINS_PER_NAMESPACE));
        let allowance = self
            .allowances_by_namespace
            .get_or_create(namespace, create);
        let hold = Hold {
            breaker,
            _allowance: allowance.try_acquire_owned().ok()?,
        };
        Some(self.holds.get_or_create(key, || Arc::new(hold)))
    }
}
