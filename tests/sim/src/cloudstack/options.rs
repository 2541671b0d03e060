//! The simulator's options.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

#[derive(Clone, Debug)]
pub struct Options {
    pub listen: SocketAddr,
    /// Serves HTTPS, with a certificate from an authority made for the occasion.
    pub tls: bool,
    pub release: Release,
    /// The global setting `default.page.size`.
    pub page_size: usize,
    /// The global setting `enforce.post.requests.and.timestamps`.
    pub enforce_post: bool,
    /// The global setting `vm.userdata.max.length`.
    pub max_user_data: usize,
    /// The global setting `allow.user.expunge.recover.vm`.
    pub users_may_expunge: bool,
    pub job_duration: Duration,
    /// How far the server's clock is ahead when it checks `expires`.
    pub clock_ahead: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            tls: false,
            release: Release::New,
            page_size: 500,
            enforce_post: false,
            max_user_data: 32 << 10,
            users_may_expunge: false,
            job_duration: Duration::from_millis(50),
            clock_ahead: Duration::ZERO,
        }
    }
}

/// The CloudStack release to imitate where releases differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Release {
    /// VM names match as substrings, and listNetworks ignores `name`
    Old,
    /// Names match exactly, expunging also needs the role's permission, and a deployment without
    /// an address leaves a VM in Error
    New,
}
