//! Logs, events, time, randomness and a little memory.

use std::time::Duration;

use crate::host;

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// For whoever works on the plugin.
    Debug,
    /// Something happened.
    Info,
    /// Something is odd.
    Warn,
    /// Something is wrong.
    Error,
}

/// The type of a Kubernetes event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    /// Things go as they should.
    Normal,
    /// Somebody should look.
    Warning,
}

/// Writes to the host's log, which adds the plugin and the subject.
pub fn log(level: Level, message: &str) {
    host::with(|host| host.log(level, message));
}

/// Records an event on the subject. Repeats are folded. For other objects, see
/// [`Api::event`](crate::kube::Api::event).
pub fn event(type_: EventType, reason: &str, message: &str) {
    host::with(|host| host.event(type_, reason, message));
}

/// The time since the Unix epoch. The clocks of `std::time` panic in a plugin.
pub fn now() -> Duration {
    host::with(|host| host.now())
}

/// Up to 64 KiB of bytes fit for keys and tokens.
pub fn random(length: u32) -> Vec<u8> {
    host::with(|host| host.random(length))
}

/// Reads the memo, a cache that the passes of a revision share. An entry can vanish at
/// any time, so it saves work but never holds state.
pub fn memo_get(key: &str) -> Option<Vec<u8>> {
    host::with(|host| host.memo_get(key))
}

/// Writes an entry of the memo. A lifetime of zero removes it.
pub fn memo_set(key: &str, value: &[u8], lifetime: Duration) {
    host::with(|host| host.memo_set(key, value, lifetime));
}

/// Writes an entry unless it exists, and says whether it did: of many passes that want
/// to refresh something, one goes ahead.
pub fn memo_add(key: &str, value: &[u8], lifetime: Duration) -> bool {
    host::with(|host| host.memo_add(key, value, lifetime))
}

/// Keeps other passes of this revision out of a step until it is dropped.
///
/// It lives in the memo, so it makes a race rare but cannot rule one out.
#[derive(Debug)]
#[must_use]
pub struct Lease(String);

impl Lease {
    /// How long it lasts if its pass is cut short: as long as a pass may by default.
    pub const LONGEST: Duration = Duration::from_secs(2 * 60);

    /// Takes the lease unless another pass holds it.
    pub fn take(key: &str) -> Option<Self> {
        memo_add(key, &[], Self::LONGEST).then(|| Self(key.to_owned()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        memo_set(&self.0, &[], Duration::ZERO);
    }
}
