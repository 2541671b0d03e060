//! What processes have used, as Linux counts it.

use std::fs;

use anyhow::{Context, Result};

#[derive(Default)]
pub struct Usage {
    /// Seconds in user and kernel mode, with those of children that have ended.
    pub cpu: f64,
    /// MiB, mapped files included.
    pub resident: f64,
    pub peak: f64,
}

impl Usage {
    /// The sum over these processes.
    pub fn of(processes: impl IntoIterator<Item = u32>) -> Result<Self> {
        let mut sum = Self::default();
        for id in processes {
            let read = |file| fs::read_to_string(format!("/proc/{id}/{file}"));
            let stat = read("stat")?;
            let status = read("status")?;
            // Its name, in brackets, may hold spaces.
            let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
            for ticks in fields.skip(11).take(4) {
                sum.cpu += ticks.parse::<f64>()? / rustix::param::clock_ticks_per_second() as f64;
            }
            sum.resident += mebibytes(&status, "VmRSS:").context("a contender has ended")?;
            sum.peak += mebibytes(&status, "VmHWM:").context("a contender has ended")?;
        }
        Ok(sum)
    }
}

fn mebibytes(status: &str, key: &str) -> Option<f64> {
    let line = status.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}
