//! Logging, events, the clock, random bytes and the memo cache.

use std::time::Duration;

use crate::host;
pub use crate::shared::Lease;

/// The severity of a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Detail that helps to debug the plugin.
    Debug,
    /// A normal occurrence.
    Info,
    /// An unexpected state that the plugin can handle.
    Warn,
    /// A failure.
    Error,
}

/// The type of a Kubernetes event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    /// The event reports normal operation.
    Normal,
    /// The event reports a problem that may need attention.
    Warning,
}

/// Writes to the host's log, which adds the plugin and the subject.
pub fn log(level: Level, message: &str) {
    host::with(|host| host.log(level, message));
}

/// Records a Kubernetes event on the subject. The host aggregates repeated events. For other
/// objects, see [`Api::event`](crate::kube::Api::event).
pub fn event(type_: EventType, reason: &str, message: &str) {
    host::with(|host| host.event(type_, reason, message));
}

/// Returns the time since the Unix epoch. Use it instead of the clocks of `std::time`, which panic
/// in a plugin.
pub fn now() -> Duration {
    host::with(|host| host.now())
}

/// Returns cryptographically secure random bytes, at most 64 KiB of them.
pub fn random(length: u32) -> Vec<u8> {
    host::with(|host| host.random(length))
}

/// Reads an entry of the memo, a cache that all passes of one plugin revision share. The host may
/// evict an entry at any time, so use the memo to save work and never to hold state.
pub fn memo_get(key: &str) -> Option<Vec<u8>> {
    host::with(|host| host.memo_get(key))
}

/// Writes an entry of the memo. A lifetime of zero removes it.
pub fn memo_set(key: &str, value: &[u8], lifetime: Duration) {
    host::with(|host| host.memo_set(key, value, lifetime));
}

/// Writes a memo entry unless the key exists, and reports whether it did. When many passes want to
/// refresh the same thing, this picks one of them.
pub fn memo_add(key: &str, value: &[u8], lifetime: Duration) -> bool {
    host::with(|host| host.memo_add(key, value, lifetime))
}
