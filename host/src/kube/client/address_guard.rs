//! Decides which addresses a client may connect to, so that a tenant's kubeconfig cannot reach the
//! host's own machine.

use std::net::IpAddr;

use http::Uri;

use crate::util::address::is_local;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressPolicy {
    /// The management cluster may be at any address, because the administrator names it.
    Anywhere,
    /// A host on a developer's machine may have workload clusters on loopback.
    RemoteOrLoopback,
    /// A host in a Pod has no workload cluster at a local address.
    Remote,
}

#[derive(Debug, thiserror::Error)]
#[error("the host does not connect to loopback, link-local or metadata addresses such as {0}")]
pub struct LocalAddress(IpAddr);

impl AddressPolicy {
    /// `service_host` is `KUBERNETES_SERVICE_HOST`, which the kubelet sets in every Pod. A Pod
    /// counts as a developer's machine if it runs a management cluster of its own on loopback,
    /// as a CI job does.
    pub fn for_workloads(management: &Uri, service_host: Option<&str>) -> Self {
        let is_managed_here = management.host().is_some_and(names_loopback);
        if service_host.is_none_or(|host| is_managed_here && !names_loopback(host)) {
            Self::RemoteOrLoopback
        } else {
            Self::Remote
        }
    }

    pub fn check(self, address: IpAddr) -> Result<(), LocalAddress> {
        let is_allowed = match self {
            Self::Anywhere => true,
            Self::RemoteOrLoopback => !is_local(address) || is_loopback(address),
            Self::Remote => !is_local(address),
        };
        is_allowed.then_some(()).ok_or(LocalAddress(address))
    }

    /// A URL that spells out its address never reaches a resolver, so it is checked here.
    pub fn check_url(self, url: &Uri) -> Result<(), LocalAddress> {
        let address = url.host().and_then(parse_address);
        address.map_or(Ok(()), |address| self.check(address))
    }
}

/// A connection to the unspecified address goes to loopback.
fn is_loopback(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

fn names_loopback(host: &str) -> bool {
    host == "localhost" || parse_address(host).is_some_and(is_loopback)
}

fn parse_address(host: &str) -> Option<IpAddr> {
    let without_zone = host.trim_matches(['[', ']']).split('%').next()?;
    without_zone.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::AddressPolicy::*;
    use super::*;

    #[test]
    fn only_a_host_on_a_developers_machine_reaches_loopback() {
        let service = Some("10.96.0.1");
        for (management, service_host, expected) in [
            ("https://10.96.0.1", service, Remote),
            ("https://elsewhere.example", service, Remote),
            ("https://localhost:7445", Some("localhost"), Remote),
            ("https://127.0.0.1:6443", service, RemoteOrLoopback),
            ("https://[::1]:6443", service, RemoteOrLoopback),
            ("https://elsewhere.example", None, RemoteOrLoopback),
        ] {
            let policy = AddressPolicy::for_workloads(&management.parse().unwrap(), service_host);
            assert_eq!(policy, expected, "{management} {service_host:?}");
        }
    }

    #[test]
    fn no_workload_cluster_is_at_a_link_local_or_metadata_address() {
        for (host, expected) in [
            ("192.0.2.1", [true, true]),
            ("10.0.0.1", [true, true]),
            ("127.0.0.1", [true, false]),
            ("0.0.0.0", [true, false]),
            ("[::ffff:127.0.0.1]", [true, false]),
            ("169.254.169.254", [false, false]),
            ("[::ffff:169.254.169.254]", [false, false]),
            ("[fe80::1%25eth0]", [false, false]),
            ("[fd00:ec2::254]", [false, false]),
        ] {
            let url = format!("https://{host}:6443").parse().unwrap();
            let allowed = [RemoteOrLoopback, Remote].map(|policy| policy.check_url(&url).is_ok());
            assert_eq!(allowed, expected, "{host}");
            assert!(Anywhere.check_url(&url).is_ok());
        }
    }
}
