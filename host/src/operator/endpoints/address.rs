//! Where to listen, as Go programs spell it.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use anyhow::Context;
use tokio::net::TcpListener;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Off,
    Everywhere(u16),
    At(String, u16),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "use HOST:PORT, [IPV6]:PORT, :PORT for every interface, or 0 for none";
        let text = text.trim();
        if matches!(text, "0" | "") {
            return Ok(Self::Off);
        }
        let (host, port) = text.rsplit_once(':').ok_or(USAGE)?;
        let port = port.parse().map_err(|_| USAGE)?;
        match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(host) => Ok(Self::At(host.into(), port)),
            None if host.is_empty() => Ok(Self::Everywhere(port)),
            None if host.contains([':', '/']) => Err(USAGE),
            None => Ok(Self::At(host.into(), port)),
        }
    }
}

impl Address {
    pub(super) async fn bind(&self) -> anyhow::Result<Option<TcpListener>> {
        let listener = match self {
            Self::Off => return Ok(None),
            &Self::Everywhere(port) => {
                // The first takes IPv4 as well. The second is for a machine without IPv6.
                let mut bound = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await;
                if bound.is_err() {
                    bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
                }
                bound.with_context(|| format!("cannot listen on :{port}"))?
            }
            Self::At(host, port) => {
                let bound = TcpListener::bind((host.as_str(), *port)).await;
                bound.with_context(|| format!("cannot listen on {host}:{port}"))?
            }
        };
        Ok(Some(listener))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_read_as_they_do_in_go() {
        assert_eq!("0".parse(), Ok(Address::Off));
        assert_eq!(":9440".parse(), Ok(Address::Everywhere(9440)));
        assert_eq!("[::1]:0".parse(), Ok(Address::At("::1".into(), 0)));
        let local = Address::At("localhost".into(), 1);
        assert_eq!("localhost:1".parse(), Ok(local));
        for wrong in ["9440", "::1", ":65536", "http://localhost:1", "localhost:"] {
            assert!(wrong.parse::<Address>().is_err(), "{wrong}");
        }
    }
}
