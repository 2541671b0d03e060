//! Loopback ports for servers that cannot be handed a listening socket.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use tokio::net::TcpSocket;

const MAX_ATTEMPTS: usize = 1000;

/// A TCP port that stays reserved even while nothing listens on it.
///
/// It lies below the range from which the kernel hands out ports. Holding the UDP port of the same
/// number keeps other users of this type away from it, in any process.
pub struct Port {
    pub address: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> io::Result<Self> {
        let try_one = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..30_000)));
            let lock = UdpSocket::bind(address).ok()?;
            // The probe must not listen: a child that another thread is starting would hold a copy
            // of it for a moment, and keep the server out.
            let probe = TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).ok()?;
            probe.bind(address).ok()?;
            Some(Self {
                address,
                _lock: lock,
            })
        };
        let port = (0..MAX_ATTEMPTS).find_map(try_one);
        port.ok_or_else(|| io::Error::other("no loopback port is free"))
    }
}
