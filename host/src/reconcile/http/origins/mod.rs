//! Makes requests fail at once while their origin does not answer, and queues their subjects when
//! it does again.
//!
//! A request that is slow or fails says nothing about its origin, since a tenant chooses its path,
//! keys and TLS options. It only has the host send a probe of its own, and the probe decides.

mod breaker;
mod health;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use self::breaker::{Breaker, Server};
use super::client::{HttpClient, Prepared};
use crate::kube::cache::Awaited;
use crate::kube::retry_after::Pauses;
use crate::kube::{CallError, CallResult, Code, Fence, Registration, Trigger, tenant};
use crate::sandbox::{HttpResponse, Origin};
use crate::util::{Size, WeakMap};

/// How long a request waits before its origin is probed.
const PROBE_DELAY: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// A request waits this long for a pause to end. It holds its pass's slot meanwhile.
const MAX_WAIT_FOR_PAUSE: Duration = Duration::from_secs(5);
/// Each origin that a namespace waits for costs a task, and at times a socket. A subject that needs
/// one more only backs off.
const MAX_AWAITED_PER_NAMESPACE: usize = 32;

/// A pause holds for all revisions, and only for its namespace, since servers limit each account.
static PAUSES: LazyLock<Pauses<(Arc<str>, Origin)>> = LazyLock::new(Pauses::default);

/// Sends one revision's requests. An origin's breaker lasts as long as a request is running or a
/// subject waits for it, so one namespace's origins cannot evict another's.
pub struct Origins {
    client: HttpClient,
    probe_delay: Duration,
    probe_timeout: Duration,
    breakers: WeakMap<Server, Breaker>,
    awaited: WeakMap<(Arc<str>, Server), AwaitedOrigin>,
    permits_by_namespace: WeakMap<Arc<str>, Semaphore>,
}

/// Keeps a breaker alive for the subjects of one namespace.
struct AwaitedOrigin {
    breaker: Arc<Breaker>,
    _permit: OwnedSemaphorePermit,
}

/// The origins that gave one pass no answer. They are probed for as long as this is kept.
#[derive(Default)]
pub struct Unanswered {
    /// Each origin, and how often it had recovered before the request.
    origins: Vec<(Arc<AwaitedOrigin>, u64)>,
    waiting: Vec<Registration>,
}

impl Awaited for Unanswered {
    /// An origin that was never down fires nothing, so a request that fails for reasons of its own
    /// is retried with a backoff.
    fn fire_when_available(&mut self, trigger: &Trigger) {
        let origins = self.origins.iter();
        let waiting = origins.map(|(origin, count)| origin.breaker.fire_after(*count, trigger));
        self.waiting = waiting.collect();
    }
}

impl Origins {
    pub fn new(fence: Fence) -> Self {
        Self {
            client: HttpClient::new(fence),
            probe_delay: PROBE_DELAY,
            probe_timeout: PROBE_TIMEOUT,
            breakers: WeakMap::default(),
            awaited: WeakMap::default(),
            permits_by_namespace: WeakMap::default(),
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
        // A host that has lost its Lease has no reason to probe the origin.
        self.client.fence.check()?;
        let sender = (tenant::current(), request.origin.clone());
        let latest = Instant::now() + MAX_WAIT_FOR_PAUSE;
        let waited = PAUSES.sit_out(&sender, latest).await;
        waited.map_err(|error| error.during(&request.label))?;
        addresses.sort();
        let server = Server {
            origin: request.origin.clone(),
            addresses: addresses.clone(),
        };
        let create = || Breaker::new(server.clone(), self.probe_timeout);
        let breaker = self.breakers.get_or_create(server.clone(), create);
        let recoveries = breaker.recoveries();
        let result = self.attempt(&breaker, request, addresses, body_limit).await;
        if let Some(delay) = result.as_ref().ok().and_then(HttpResponse::retry_after) {
            PAUSES.begin(sender, delay);
        }
        if result.as_ref().is_err_and(CallError::is_unanswered)
            && let Some(awaited) = self.await_origin(server, breaker)
        {
            awaited.breaker.request_probe();
            let known = &mut unanswered.origins;
            if !known.iter().any(|(other, _)| Arc::ptr_eq(other, &awaited)) {
                known.push((awaited, recoveries));
            }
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
        let response = result.map_err(|failure| failure.error)?;
        attempt.note_answer();
        Ok(response)
    }

    /// Returns `None` if the caller's namespace waits for too many other origins.
    fn await_origin(&self, server: Server, breaker: Arc<Breaker>) -> Option<Arc<AwaitedOrigin>> {
        let namespace = tenant::current();
        let key = (Arc::clone(&namespace), server);
        if let Some(awaited) = self.awaited.get(&key) {
            return Some(awaited);
        }
        let create = || Arc::new(Semaphore::new(MAX_AWAITED_PER_NAMESPACE));
        let permits = self.permits_by_namespace.get_or_create(namespace, create);
        let awaited = AwaitedOrigin {
            breaker,
            _permit: permits.try_acquire_owned().ok()?,
        };
        Some(self.awaited.get_or_create(key, || Arc::new(awaited)))
    }
}
