//! Waits for a condition instead of for a length of time.

use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it is sized for a starved machine.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(240);

/// Polls until `check` returns `Ok`. An `Err` describes the present state, and the last
/// one is in the panic message if the wait times out.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T, String>) -> T {
    eventually_within(WAIT_TIMEOUT, what, check).await
}

/// Like [`eventually`], for a condition that takes long even on an idle machine.
pub async fn eventually_within<T>(
    timeout: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, String>,
) -> T {
    let started = Instant::now();
    loop {
        let state = match check().await {
            Ok(value) => return value,
            Err(state) => state,
        };
        let waited = started.elapsed();
        assert!(
            waited < timeout,
            "gave up waiting for {what}; last seen:\n{state}"
        );
        let pause = (waited / 5).clamp(Duration::from_millis(10), Duration::from_millis(200));
        tokio::time::sleep(pause).await;
    }
}
