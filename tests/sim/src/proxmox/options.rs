//! How a server is set up.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

/// The default times suit a test. Each field gives a real server's.
#[derive(Clone, Debug)]
pub struct Options {
    pub listen: SocketAddr,
    pub release: Release,
    /// A reverse proxy in front puts the standard phrase in each status line. With
    /// [`Release::Old`], nothing is then left of an error's text.
    pub proxy_loses_phrases: bool,
    pub task_duration: Duration,
    /// How long `/cluster/resources` knows little of a new clone. About 10 s.
    pub resources_lag: Duration,
    /// How long a bad token waits for its 401. 3 s.
    pub unauthorized_delay: Duration,
    /// How long a change waits for a VM that a task is working on. 10 s.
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

/// Which side to take where Proxmox VE's releases differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Release {
    /// 7.4: errors have no `message`, resize has no task, and uploads need a part's type
    Old,
    /// 9.0: errors repeat their phrase as `message`
    New,
}
