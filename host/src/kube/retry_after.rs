//! Keeps to the `Retry-After` with which a busy server refuses a request.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{CallError, CallResult, Code};

/// A server that asks for more is asked again after this long, in case its clock is wrong.
const MAX_DELAY: Duration = Duration::from_hours(1);
const MAX_PAUSES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// Returns how long a reply with this status and this `Retry-After` asks the client to wait.
pub fn delay(status: u16, header: Option<&str>) -> Option<Duration> {
    let text = header.filter(|_| matches!(status, 429 | 503))?.trim();
    let delay = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = DateTimeParser::new().parse_timestamp(text).ok()?;
            date.duration_since(Timestamp::now()).try_into().ok()?
        }
    };
    Some(delay.min(MAX_DELAY)).filter(|delay| !delay.is_zero())
}

/// When each kind of request may be sent again.
pub struct Pauses<K>(Mutex<LruCache<K, Instant>>);

impl<K: Hash + Eq> Default for Pauses<K> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_PAUSES)))
    }
}

impl<K: Hash + Eq> Pauses<K> {
    pub fn begin(&self, key: K, delay: Duration) {
        let end = Instant::now() + delay.min(MAX_DELAY);
        let mut pauses = self.0.lock();
        let known = pauses.get_or_insert_mut(key, || end);
        *known = end.max(*known);
    }

    /// Returns `None` unless there is a pause now.
    pub fn end(&self, key: &K) -> Option<Instant> {
        let end = self.0.lock().get(key).copied();
        end.filter(|&end| end > Instant::now())
    }

    /// Waits until there is no pause, and fails at once if it would last beyond `latest`.
    pub async fn sit_out(&self, key: &K, latest: Instant) -> CallResult<()> {
        // Another request's refusal may extend the pause meanwhile.
        while let Some(end) = self.end(key) {
            if end > latest {
                // The message has no figure, since it may become a condition's. The status tells
                // this from an outage.
                let error = Code::NotSent.because("the server is busy, and has asked for a pause");
                return Err(CallError {
                    status: Some(429),
                    ..error
                });
            }
            sleep_until(end).await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use jiff::fmt::rfc2822::DateTimePrinter;

    use super::*;

    #[test]
    fn a_delay_is_seconds_or_a_date_and_counts_only_with_a_busy_status() {
        let in_a_day = Timestamp::now() + Duration::from_hours(24);
        let in_a_day = DateTimePrinter::new().timestamp_to_rfc9110_string(&in_a_day);
        for (status, header, seconds) in [
            (429, " 3", Some(3)),
            (503, "120", Some(120)),
            (429, "99999999999", Some(3600)),
            (429, &in_a_day.unwrap(), Some(3600)),
            (429, "Sun, 06 Nov 1994 08:49:37 GMT", None),
            (429, "0", None),
            (429, "-1", None),
            (429, "soon", None),
            (202, "3", None),
            (504, "3", None),
        ] {
            let expected = seconds.map(Duration::from_secs);
            assert_eq!(delay(status, Some(header)), expected, "{status} {header}");
        }
    }

    #[tokio::test]
    async fn a_long_pause_fails_its_own_requests_at_once_and_a_shorter_one_does_not_end_it() {
        let pauses = Pauses::default();
        pauses.begin("a", MAX_DELAY);
        pauses.begin("a", Duration::from_millis(1));
        let soon = Instant::now() + Duration::from_secs(60);
        let refused = pauses.sit_out(&"a", soon).await.unwrap_err();
        assert!(refused.code == Code::NotSent && !refused.is_unanswered());
        pauses.sit_out(&"b", Instant::now()).await.unwrap();
    }
}
