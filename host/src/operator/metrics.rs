//! The metrics of the process as a whole.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Handle;

use crate::kube::Fence;
use crate::util::Scrape;
use crate::util::clock::since_epoch;
use crate::util::metrics::{Source, register};

pub struct ProcessMetrics {
    started: Duration,
    runtimes: Vec<(&'static str, Handle)>,
}

impl ProcessMetrics {
    pub fn of(runtimes: Vec<(&'static str, Handle)>) -> Arc<Self> {
        let started = since_epoch();
        register(&[], || Self { started, runtimes })
    }
}

impl Source for ProcessMetrics {
    fn report(&self, scrape: &mut Scrape) {
        for (runtime, handle) in &self.runtimes {
            let tasks = ConstGauge::new(handle.metrics().num_alive_tasks());
            let labels = [("runtime", *runtime)];
            scrape.add("capwasm_tasks", "Live tasks.", &labels, tasks);
        }
        let cpu_time = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
        let seconds = ConstCounter::new(cpu_time.unwrap_or_default().as_secs_f64());
        scrape.add("process_cpu_seconds", "Processor time.", &[], seconds);

        // What the system does not tell is left out.
        let mut gauge = |name, help, value: Option<u64>| {
            if let Some(value) = value {
                scrape.add(name, help, &[], ConstGauge::new(value));
            }
        };
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let field = |name: &str| {
            let rest = status.lines().find_map(|line| line.strip_prefix(name))?;
            rest.split_whitespace().next()?.parse::<u64>().ok()
        };
        let bytes = |name| field(name).map(|kibibytes| kibibytes * 1024);
        let resident = bytes("VmRSS:");
        gauge("process_resident_memory_bytes", "Memory in use.", resident);
        let mapped = bytes("VmSize:");
        gauge("process_virtual_memory_bytes", "Address space.", mapped);
        gauge("process_threads", "Threads.", field("Threads:"));
        let open = fs::read_dir("/proc/self/fd").map(|files| files.count() as u64);
        gauge("process_open_fds", "Open files and sockets.", open.ok());
        let limit = getrlimit(Resource::Nofile).current;
        let help = "The limit on open files and sockets.";
        gauge("process_max_fds", help, limit);
        let started = Some(self.started.as_secs());
        let help = "Unix time of the start.";
        gauge("process_start_time_seconds", help, started);
    }
}

/// Each scrape asks the fence, because leadership expires by the clock and not by an event.
impl Source for Fence {
    fn report(&self, scrape: &mut Scrape) {
        let help = "Whether this host leads.";
        let leads = ConstGauge::new(i64::from(self.is_open()));
        scrape.add("leader_election_master_status", help, &[], leads);
    }
}
