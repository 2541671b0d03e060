//! The delays of simulated work.

use std::time::Duration;

/// Sleeps for `duration`. Unlike Tokio's timer, it returns at once if that is zero, so a test
/// with a virtual clock never waits for the real one.
pub async fn delay(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}
