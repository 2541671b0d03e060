//! Waits for what takes real machines minutes.

use std::time::{Duration, Instant};

use crate::Guest;

/// Only a failing test waits this long, so it is sized for a slow machine.
const TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// Polling competes with the guests for the processor.
const INTERVAL: Duration = Duration::from_secs(1);

const GUEST_LOGS: &str =
    "tail -n 25 /var/log/cloud-init-output.log; journalctl --lines 10 --unit kubelet | cut -c -300";

/// Polls until `check` returns `Ok`. An `Err` describes the present state. If the wait times out,
/// the panic has the last state and the end of each guest's logs.
pub async fn wait_for<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    let mut report = loop {
        match check().await {
            Ok(value) => return value,
            Err(state) if started.elapsed() > TIMEOUT => break state,
            Err(_) => tokio::time::sleep(INTERVAL).await,
        }
    };
    for guest in Guest::all().await {
        let logs = guest.try_exec(GUEST_LOGS).await;
        let logs = logs.unwrap_or_else(|error| error.to_string());
        report += &format!("\n--- the guest {} ---\n{logs}", guest.name());
    }
    panic!("gave up waiting for {what}; last seen:\n{report}");
}
