//! The origins that a plugin's HTTP requests may go to, and the patterns that grant them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// Why a URL has no origin that a plugin could reach.
#[derive(Debug, thiserror::Error)]
pub enum OriginError {
    #[error(transparent)]
    Url(#[from] url::ParseError),
    #[error("credentials belong in a header, not in the URL")]
    Credentials,
    #[error("it must begin with http:// or https://")]
    Scheme,
    #[error("* can only lead the host")]
    Wildcard,
}

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    /// The text is shown without its credentials and query.
    #[error("{0:?} is not an origin such as https://example.com:8443: {1}")]
    Invalid(String, OriginError),
    #[error("a grant covers every path, so write {0}")]
    HasPath(OriginPattern),
}

/// The scheme, host and port of a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tls: bool,
    pub host: Host,
    pub port: u16,
}

impl Origin {
    pub fn of(url: &Url) -> Result<Self, OriginError> {
        if !url.username().is_empty() || url.password().is_some() {
            return Err(OriginError::Credentials);
        }
        match (url.scheme(), url.host(), url.port_or_known_default()) {
            (scheme @ ("http" | "https"), Some(host), Some(port)) => Ok(Self {
                tls: scheme == "https",
                host: host.to_owned(),
                port,
            }),
            _ => Err(OriginError::Scheme),
        }
    }

    fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme(), self.host)?;
        if self.port != if self.tls { 443 } else { 80 } {
            write!(f, ":{}", self.port)?;
        }
        Ok(())
    }
}

/// An entry of the grants `http` and `insecureTls`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct OriginPattern {
    text: String,
    tls: Option<bool>,
    host: HostPattern,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum HostPattern {
    Any,
    /// Any name that ends in this suffix, which begins with a dot.
    Subdomains(String),
    Exactly(Host),
}

impl HostPattern {
    fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, _) => true,
            (
                Self::Subdomains(suffix),
                Self::Subdomains(name) | Self::Exactly(Host::Domain(name)),
            ) => name.ends_with(suffix),
            _ => self == other,
        }
    }
}

impl OriginPattern {
    pub fn covers(&self, origin: &Origin) -> bool {
        let host = HostPattern::Exactly(origin.host.clone());
        self.host.includes(&host) && self.covers_scheme_and_port(origin)
    }

    /// Whether the pattern names `address` itself, as a grant must in order to reach a local one.
    pub fn names_address(&self, origin: &Origin, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let named = match &self.host {
            HostPattern::Exactly(Host::Ipv4(ip)) => *ip == address,
            HostPattern::Exactly(Host::Ipv6(ip)) => ip.to_canonical() == address,
            HostPattern::Exactly(Host::Domain(name)) => {
                name == "localhost" && address.is_loopback()
            }
            HostPattern::Any | HostPattern::Subdomains(_) => false,
        };
        named && self.covers_scheme_and_port(origin)
    }

    /// The origins that both cover, if there are any.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let (Some(tls), Some(other_tls)) = (self.tls, other.tls) else {
            return Some(if self.tls.is_some() { self } else { other }.clone());
        };
        let host = match (&self.host, &other.host) {
            (one, other) if other.includes(one) => one,
            (one, other) if one.includes(other) => other,
            _ => return None,
        };
        if tls != other_tls || self.port.zip(other.port).is_some_and(|(a, b)| a != b) {
            return None;
        }
        let host = match host {
            HostPattern::Any => "*".into(),
            HostPattern::Subdomains(suffix) => format!("*{suffix}"),
            HostPattern::Exactly(host) => host.to_string(),
        };
        let port = self.port.or(other.port);
        let port = port.map_or("*".into(), |port| port.to_string());
        let scheme = if tls { "https" } else { "http" };
        format!("{scheme}://{host}:{port}").parse().ok()
    }

    fn covers_scheme_and_port(&self, origin: &Origin) -> bool {
        self.tls.is_none_or(|tls| tls == origin.tls)
            && self.port.is_none_or(|port| port == origin.port)
    }
}

impl FromStr for OriginPattern {
    type Err = PatternError;

    /// A path is ignored, so that an API's URL can be pasted as it is.
    fn from_str(text: &str) -> Result<Self, PatternError> {
        let text = text.trim();
        if text == "*" {
            return Ok(Self {
                text: text.into(),
                tls: None,
                host: HostPattern::Any,
                port: None,
            });
        }
        let invalid = |cause| {
            let shown = text.split(['?', '#']).next().unwrap_or_default();
            let shown = shown.rsplit('@').next().unwrap_or_default();
            PatternError::Invalid(shown.into(), cause)
        };
        let (url, any_port) = match text.split_once(":*") {
            Some((url, path)) if path.is_empty() || path.starts_with('/') => (url, true),
            _ => (text, false),
        };
        let url = Url::parse(url).map_err(|error| invalid(error.into()))?;
        let origin = Origin::of(&url).map_err(invalid)?;
        let name = origin.host.to_string();
        let host = match name.strip_prefix('*') {
            Some("") => HostPattern::Any,
            Some(rest) if rest.starts_with('.') && !rest.contains('*') => {
                HostPattern::Subdomains(rest.into())
            }
            _ if name.contains('*') => return Err(invalid(OriginError::Wildcard)),
            _ => HostPattern::Exactly(origin.host.clone()),
        };
        Ok(Self {
            text: if any_port {
                format!("{}://{name}:*", origin.scheme())
            } else {
                origin.to_string()
            },
            tls: Some(origin.tls),
            host,
            port: (!any_port).then_some(origin.port),
        })
    }
}

impl TryFrom<String> for OriginPattern {
    type Error = PatternError;

    /// Refuses a path, because in a file it would look as if it narrowed the grant.
    fn try_from(text: String) -> Result<Self, PatternError> {
        let pattern: Self = text.parse()?;
        if text.trim().trim_end_matches('/').matches('/').count() > 2 {
            return Err(PatternError::HasPath(pattern));
        }
        Ok(pattern)
    }
}

impl From<OriginPattern> for String {
    fn from(pattern: OriginPattern) -> Self {
        pattern.text
    }
}

impl fmt::Display for OriginPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(url: &str) -> Origin {
        Origin::of(&url.parse().unwrap()).unwrap()
    }

    fn pattern(text: &str) -> OriginPattern {
        text.parse().unwrap()
    }

    #[test]
    fn a_pattern_covers_what_it_says_and_no_more() {
        for (text, url, covered) in [
            ("https://a.example", "https://A.example:443/x?y", true),
            (" https://a.example/api/ ", "https://a.example/other", true),
            ("https://a.example", "http://a.example", false),
            ("https://a.example", "https://a.example:8443", false),
            ("https://a.example", "https://a.example.evil.example", false),
            ("https://a.example:*", "https://a.example:8443", true),
            ("https://*.a.example", "https://x.y.a.example", true),
            ("https://*.a.example", "https://a.example", false),
            ("https://*.a.example", "https://xa.example", false),
            ("https://*:8006", "https://192.0.2.1:8006", true),
            ("https://*", "https://192.0.2.1:8006", false),
            ("http://[2001:db8::1]:*", "http://[2001:db8:0::1]:81", true),
            ("*", "http://anything.example:1", true),
        ] {
            assert_eq!(pattern(text).covers(&origin(url)), covered, "{text} {url}");
        }
    }

    #[test]
    fn a_mistaken_pattern_is_refused_without_echoing_credentials() {
        for text in ["a.example", "ftp://a.example", "https://a*.example", ""] {
            assert!(text.parse::<OriginPattern>().is_err(), "{text}");
        }
        let error = "https://me:hunter2@a.example".parse::<OriginPattern>();
        assert!(!error.unwrap_err().to_string().contains("hunter2"));
    }

    #[test]
    fn only_a_pattern_with_the_exact_address_port_and_scheme_names_a_local_address() {
        let origin = origin("http://a.example:81");
        let loopback = [127, 0, 0, 1].into();
        for (text, named) in [
            ("http://127.0.0.1:81", true),
            ("http://localhost:*", true),
            ("http://127.0.0.1:82", false),
            ("http://127.0.0.1", false),
            ("https://127.0.0.1:81", false),
            ("http://127.0.0.2:81", false),
            ("http://a.example:81", false),
            ("http://*:*", false),
            ("*", false),
        ] {
            let pattern = pattern(text);
            assert_eq!(pattern.names_address(&origin, loopback), named, "{text}");
        }
    }
}
