//! The calls that a simulator has received.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;
use tokio::sync::broadcast;

/// Bounds the memory of a simulator that is left running. No test comes near it.
const KEPT: usize = 100_000;
/// How many calls a follower may fall behind before it misses some.
const BACKLOG: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// What was asked for, in the service's own terms.
    pub command: String,
    /// The HTTP method.
    pub method: String,
    pub params: BTreeMap<String, String>,
    /// Whether the command is one that changes something.
    pub changing: bool,
    /// The name of the user, if the credentials were good.
    pub caller: Option<String>,
    pub outcome: Outcome,
}

impl Call {
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A fault is delaying or holding it.
    Pending,
    /// Answered with success. A job that it started may yet fail.
    Done,
    Refused {
        status: u16,
        text: String,
    },
    ReplyLost,
}

pub struct Log {
    entries: Mutex<Entries>,
    finished: broadcast::Sender<Call>,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            entries: Mutex::default(),
            finished: broadcast::Sender::new(BACKLOG),
        }
    }
}

#[derive(Default)]
struct Entries {
    dropped: usize,
    calls: VecDeque<Call>,
}

impl Log {
    /// Returns the number under which to [`finish`](Self::finish) the call.
    pub fn begin(&self, call: Call) -> usize {
        let mut entries = self.entries.lock();
        if entries.calls.len() == KEPT {
            entries.calls.pop_front();
            entries.dropped += 1;
        }
        entries.calls.push_back(call);
        entries.dropped + entries.calls.len() - 1
    }

    pub fn finish(&self, number: usize, outcome: Outcome) {
        let mut entries = self.entries.lock();
        if let Some(index) = number.checked_sub(entries.dropped) {
            entries.calls[index].outcome = outcome;
            let _nobody_follows = self.finished.send(entries.calls[index].clone());
        }
    }

    pub fn follow(&self) -> broadcast::Receiver<Call> {
        self.finished.subscribe()
    }

    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let entries = self.entries.lock();
        let calls = entries.calls.iter().filter(|call| wanted(call));
        calls.cloned().collect()
    }
}
