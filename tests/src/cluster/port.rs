//! Loopback ports for servers that cannot be handed a listening socket.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// A TCP port that stays ours while nothing listens on it.
///
/// It lies below the range from which the kernel hands out ports, and holding the
/// UDP port of the same number keeps away other test beds, in any process.
pub(crate) struct Port {
    pub address: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let try_one = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..30_000)));
            let lock = UdpSocket::bind(address).ok()?;
            // It must not listen: a child that another thread is starting would hold a copy of
            // it for a moment, and keep the server out.
            let probe = TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).ok()?;
            probe.bind(address).ok()?;
            Some(Self {
                address,
                _lock: lock,
            })
        };
        (0..1000)
            .find_map(try_one)
            .context("no loopback port is free")
    }
}
