//! The faults that a proxy can inject, and the selection of the requests that they apply to.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use http::Method;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Kind, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Answers with this status. The API server never sees the request, but after a
    /// 500, 502 or 504 the host cannot know that, and waits until the write's deadline.
    Fail(u16),
    /// Passes the request on after this long.
    Delay(Duration),
    /// Passes the request on once the fault is lifted, if its sender is still there.
    HoldRequest,
    /// The request takes effect, and its reply waits until the fault is lifted.
    HoldReply,
    /// The request takes effect, and its connection closes without a reply.
    LoseReply,
    /// Watch events wait until the fault is lifted, on watches that are open too.
    HoldEvents,
    /// Each watch event waits for a random time. Their order is kept.
    DelayEvents { up_to: Duration, seed: u64 },
    /// Holds requests and watch events alike: connections stay open, and silent.
    Hang,
}

/// A selection of requests.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    verb: Option<&'static str>,
    resource: Option<&'static str>,
    name: Option<String>,
    limit: Option<usize>,
}

impl Calls {
    pub fn all() -> Self {
        Self::default()
    }

    /// Selects the requests for a kind and its subresources.
    pub fn to(kind: Kind) -> Self {
        Self {
            resource: Some(kind.plural),
            ..Self::default()
        }
    }

    /// Narrows the selection to one verb, as RBAC names it.
    pub fn verb(self, verb: &'static str) -> Self {
        Self {
            verb: Some(verb),
            ..self
        }
    }

    /// Narrows the selection to requests with this name in their path. A create has no name there.
    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Narrows the selection to the next `limit` requests.
    pub fn times(self, limit: usize) -> Self {
        Self {
            limit: Some(limit),
            ..self
        }
    }

    fn include(&self, call: &Call) -> bool {
        self.verb.is_none_or(|verb| verb == call.verb)
            && self
                .resource
                .is_none_or(|resource| resource == call.resource)
            && self.name.as_ref().is_none_or(|name| *name == call.name)
    }
}

/// One request, in the terms of RBAC.
#[derive(Clone)]
pub(super) struct Call {
    pub verb: &'static str,
    resource: String,
    name: String,
}

impl Call {
    pub fn of(request: &http::request::Parts) -> Self {
        let segments: Vec<_> = request.uri.path().split('/').skip(1).collect();
        let rest = match &segments[..] {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let rest = match rest {
            ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
            rest => rest,
        };
        let [resource, name] = [0, 1].map(|index| rest.get(index).copied().unwrap_or_default());
        let mut query = request.uri.query().unwrap_or_default().split('&');
        let verb = match request.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if query.any(|pair| matches!(pair, "watch=true" | "watch=1")) => "watch",
            _ if name.is_empty() && !resource.is_empty() => "list",
            _ => "get",
        };
        Self {
            verb,
            resource: resource.into(),
            name: name.into(),
        }
    }
}

pub(super) struct Rule {
    calls: Calls,
    pub effect: Effect,
    pub lifted: CancellationToken,
    /// The number of calls that have matched the rule.
    claimed: AtomicUsize,
    /// The number of calls and events that the effect has been applied to.
    hits: AtomicUsize,
    random: Mutex<fastrand::Rng>,
}

impl Rule {
    pub fn new(calls: Calls, effect: Effect) -> Self {
        let seed = if let Effect::DelayEvents { seed, .. } = effect {
            seed
        } else {
            0
        };
        Self {
            calls,
            effect,
            lifted: CancellationToken::new(),
            claimed: AtomicUsize::new(0),
            hits: AtomicUsize::new(0),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
        }
    }

    pub fn claim(&self, call: &Call) -> bool {
        !self.lifted.is_cancelled()
            && self.calls.include(call)
            && self.claimed.fetch_add(1, Ordering::Relaxed) < self.calls.limit.unwrap_or(usize::MAX)
    }

    pub fn count_hit(&self) {
        self.hits.fetch_add(1, Ordering::Relaxed);
    }

    pub fn random_part_of(&self, duration: Duration) -> Duration {
        duration.mul_f64(self.random.lock().f64())
    }
}

/// A fault in force. Dropping it lifts it, and releases the requests and events that it holds.
#[must_use = "a fault is lifted when it is dropped"]
pub struct Fault(pub(super) Arc<Rule>);

impl Fault {
    /// How many requests or events the fault has affected. A request whose reply is held or lost
    /// counts once the API server has answered.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::Relaxed)
    }

    pub async fn wait_hits(&self, count: usize) {
        eventually(
            &format!("{count} of {:?} to meet {:?}", self.0.calls, self.0.effect),
            async || {
                if self.hits() >= count {
                    Ok(())
                } else {
                    Err(format!("{} did", self.hits()))
                }
            },
        )
        .await;
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        self.0.lifted.cancel();
    }
}
