//! A contender's requests, from the audit logs of both API servers.

use std::{collections::BTreeMap, time::Duration};

use capwasm_testbed::{Audit, Bed, Request};
use tokio::time::{Instant, sleep};

/// This is longer than a host waits before it reports a closed gate.
const QUIET_PERIOD: Duration = Duration::from_secs(3);
/// Some controllers never fall silent.
const MAX_WAIT: Duration = Duration::from_secs(90);

pub struct Meter([Audit; 2]);

impl Meter {
    pub async fn start(bed: &Bed) -> Self {
        Self([bed.audit(), bed.workload().await.audit()])
    }

    pub fn requests(&self) -> Vec<Request> {
        self.0.iter().flat_map(Audit::requests).collect()
    }

    /// The writes include refused ones and events.
    pub fn writes(&self) -> usize {
        self.0.iter().map(|audit| audit.writes().len()).sum()
    }

    /// Waits until the contender has caught up, as far as its writes show.
    pub async fn wait_for_quiet(bed: &Bed) {
        let began = Instant::now();
        while began.elapsed() < MAX_WAIT {
            let meter = Self::start(bed).await;
            sleep(QUIET_PERIOD).await;
            if meter.writes() == 0 {
                return;
            }
        }
        eprintln!("  it is still writing after {MAX_WAIT:?}");
    }

    /// Prints the requests, for a reader who wonders what they were.
    pub fn print(requests: &[Request]) {
        let mut counts = BTreeMap::<_, usize>::new();
        for Request {
            verb,
            resource,
            code,
            ..
        } in requests
        {
            *counts
                .entry((resource, verb, code.unwrap_or_default()))
                .or_default() += 1;
        }
        for ((resource, verb, code), count) in counts {
            eprintln!("  {count:>7} {verb} {resource} {code}");
        }
    }
}
