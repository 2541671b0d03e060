//! Which calls go wrong. Each service says for itself how they can.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Call;

/// Long enough for a controller that is backing off on a busy machine.
const WAIT_TIMEOUT: Duration = Duration::from_secs(240);

/// A choice of calls. Without a count, it holds until its fault is lifted.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    command: Option<String>,
    only_changing: bool,
    params: Vec<(String, String)>,
    spared: usize,
    limit: Option<usize>,
}

impl Calls {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn to(command: &str) -> Self {
        Self {
            command: Some(command.into()),
            ..Self::default()
        }
    }

    /// Those that are not reads.
    pub fn changing() -> Self {
        Self {
            only_changing: true,
            ..Self::default()
        }
    }

    /// Only those with this parameter.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.params.push((name.into(), value.into()));
        self
    }

    /// Spares the next so many.
    pub fn after(self, spared: usize) -> Self {
        Self { spared, ..self }
    }

    /// Only the next so many.
    pub fn times(self, limit: usize) -> Self {
        Self {
            limit: Some(limit),
            ..self
        }
    }

    pub fn once(self) -> Self {
        self.times(1)
    }

    /// Only this one, counting from 1.
    pub fn nth(self, position: usize) -> Self {
        assert!(position > 0, "calls are counted from 1");
        self.after(position - 1).once()
    }

    /// The one command that they are confined to.
    pub fn command(&self) -> Option<&str> {
        self.command.as_deref()
    }

    fn include(&self, call: &Call) -> bool {
        let has = |(name, value): &(String, String)| call.param(name) == Some(value);
        self.command.iter().all(|command| *command == call.command)
            && (call.changing || !self.only_changing)
            && self.params.iter().all(has)
    }
}

pub struct Rule {
    calls: Calls,
    seen: AtomicUsize,
    hits: watch::Sender<usize>,
    pub lifted: CancellationToken,
}

impl Rule {
    /// Counts a call that the fault has affected.
    pub fn record_hit(&self) {
        self.hits.send_modify(|hits| *hits += 1);
    }

    fn claim(&self, call: &Call) -> bool {
        self.calls.include(call)
            && self
                .seen
                .fetch_add(1, Ordering::Relaxed)
                .checked_sub(self.calls.spared)
                .is_some_and(|claimed| self.calls.limit.is_none_or(|limit| claimed < limit))
    }
}

/// The faults in force, each with its effect `E`.
pub struct Plan<E>(Mutex<Vec<(Arc<Rule>, E)>>);

impl<E> Default for Plan<E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<E: Clone> Plan<E> {
    pub fn add(&self, calls: Calls, effect: E) -> Fault {
        let rule = Arc::new(Rule {
            calls,
            seen: AtomicUsize::new(0),
            hits: watch::Sender::new(0),
            lifted: CancellationToken::new(),
        });
        self.0.lock().push((rule.clone(), effect));
        Fault(rule)
    }

    /// The oldest fault that wants this call. Later ones do not count it.
    pub fn claim(&self, call: &Call, applies: impl Fn(&E) -> bool) -> Option<(Arc<Rule>, E)> {
        let mut rules = self.0.lock();
        rules.retain(|(rule, _)| !rule.lifted.is_cancelled());
        rules
            .iter()
            .find(|(rule, effect)| applies(effect) && rule.claim(call))
            .cloned()
    }
}

/// A fault in force. Dropping it lifts it, and lets go of whatever it holds.
#[must_use = "a fault is lifted when it is dropped"]
pub struct Fault(Arc<Rule>);

impl Fault {
    /// How many calls it has affected. A call that acts first counts once it has acted.
    pub fn hits(&self) -> usize {
        *self.0.hits.borrow()
    }

    /// Panics if a minute is not enough.
    pub async fn wait_hits(&self, count: usize) {
        let reached = tokio::time::timeout(WAIT_TIMEOUT, self.reach(count)).await;
        assert!(
            reached.is_ok(),
            "waited for {count} of {:?}, and {} came",
            self.0.calls,
            self.hits()
        );
    }

    /// Waits for so many hits, however long they take.
    pub async fn reach(&self, count: usize) {
        let mut hits = self.0.hits.subscribe();
        let _sender_outlives_this = hits.wait_for(|hits| *hits >= count).await;
    }

    pub fn lift(self) {}
}

impl Drop for Fault {
    fn drop(&mut self) {
        self.0.lifted.cancel();
    }
}
