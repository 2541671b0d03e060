//! The simulator's options.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

/// The simulator's options. The default durations suit a test, and are shorter than a real
/// server's.
#[derive(Clone, Debug)]
pub struct Options {
    pub listen: SocketAddr,
    pub release: Release,
    /// Whether the cluster starts with shared storage, which then holds every guest's disk.
    pub shared_storage: bool,
    /// A reverse proxy in front puts the standard phrase in each status line. Before
    /// [`Release::Late8`], nothing is then left of an error's text.
    pub proxy_loses_phrases: bool,
    pub task_duration: Duration,
    /// How long `/cluster/resources` shows a guest's old figures. A real server takes up to 10 s.
    pub resources_lag: Duration,
    /// How long an invalid token waits for its 401. A real server takes 3 s.
    pub unauthorized_delay: Duration,
    /// How long a change waits for a VM that a task has locked. A real server waits 10 s.
    pub lock_timeout: Duration,
    /// How long a question to a silent agent holds one of its node's three workers. A real server
    /// waits 3 s.
    pub agent_timeout: Duration,
    /// How long an upload waits for slow SSH calls before it is cut off. A real server waits 5 s.
    pub idle_timeout: Duration,
    /// How long the HA manager takes to start or stop a VM. A real one takes 10 to 20 s.
    pub ha_delay: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            release: Release::New,
            shared_storage: false,
            proxy_loses_phrases: false,
            task_duration: Duration::from_millis(20),
            resources_lag: Duration::from_secs(1),
            unauthorized_delay: Duration::from_millis(30),
            lock_timeout: Duration::from_millis(100),
            agent_timeout: Duration::ZERO,
            idle_timeout: Duration::ZERO,
            ha_delay: Duration::ZERO,
        }
    }
}

/// The Proxmox VE release to imitate where releases differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Release {
    /// 7.4: resize has no task, uploads need a part's type, and bridges need no privilege
    Old,
    /// Errors have no `message`, and empty ones end without TLS's close_notify
    #[value(name = "8.2")]
    Early8,
    /// The agent needs VM.Monitor, and HA has groups
    #[value(name = "8.4")]
    Late8,
    /// 9.1: the agent needs VM.GuestAgent.*, and HA has rules
    New,
}
