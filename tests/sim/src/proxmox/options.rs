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
    /// A reverse proxy in front puts the standard phrase in each status line. With
    /// [`Release::Old`], nothing is then left of an error's text.
    pub proxy_loses_phrases: bool,
    pub task_duration: Duration,
    /// How long `/cluster/resources` omits a new clone's details. A real server takes about 10 s.
    pub resources_lag: Duration,
    /// How long an invalid token waits for its 401. A real server takes 3 s.
    pub unauthorized_delay: Duration,
    /// How long a change waits for a VM that a task has locked. A real server waits 10 s.
    pub lock_timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            release: Release::New,
            proxy_loses_phrases: false,
            task_duration: Duration::from_millis(20),
            resources_lag: Duration::from_secs(1),
            unauthorized_delay: Duration::from_millis(30),
            lock_timeout: Duration::from_millis(100),
        }
    }
}

/// The Proxmox VE release to imitate where releases differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Release {
    /// 7.4: errors have no `message`, resize has no task, and uploads need a part's type
    Old,
    /// 9.0: errors repeat their phrase as `message`
    New,
}
