//! Hosts on the network, and the patterns by which the user allows them.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::text::one_line;

/// The longest name in DNS, with a port.
const MAX_BYTES: usize = 253 + 6;

/// Where a connection goes. Every spelling of a name or an address gives the same value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Destination {
    /// An IPv6 address is in brackets.
    host: String,
    port: u16,
}

impl Destination {
    /// None unless it is an HTTP or HTTPS URL.
    pub fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()))?;
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self {
            host: canonical_host(host)?,
            port,
        })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The host without brackets, as a resolver or a certificate has it.
    pub fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    /// Whether its very spelling says that it is this machine, or on its link.
    pub fn is_local(&self) -> bool {
        match self.name().parse() {
            Ok(address) => is_local_address(address),
            Err(_) => self.host == "localhost" || self.host.ends_with(".localhost"),
        }
    }

    /// The narrowest pattern that a person would write for it.
    pub fn pattern(&self) -> HostPattern {
        let is_usual_port = [80, 443].contains(&self.port) && !self.is_local();
        HostPattern {
            host: self.host.clone(),
            port: (!is_usual_port).then_some(self.port),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// Loopback, link-local, or an address that the system takes for its own.
pub fn is_local_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            address.is_loopback() || address.is_link_local() || address.octets()[0] == 0
        }
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified()
        }
    }
}

fn canonical_host(host: &str) -> Option<String> {
    let parsed = Host::parse(host).ok().filter(|_| host.len() <= MAX_BYTES)?;
    let Host::Domain(name) = parsed else {
        return Some(parsed.to_string());
    };
    let name = name.strip_suffix('.').unwrap_or(&name);
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.split('.').all(is_label).then(|| name.to_owned())
}

/// A host, or all below one as in `*.example.com`. Without a port it covers every port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: String,
    port: Option<u16>,
}

impl HostPattern {
    pub fn matches(&self, destination: &Destination) -> bool {
        self.covers(&Self {
            host: destination.host.clone(),
            port: Some(destination.port),
        })
    }

    /// Whether it allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let covers_host = match self.host.strip_prefix('*') {
            Some(suffix) => other.host.ends_with(suffix),
            None => self.host == other.host,
        };
        covers_host && self.port.is_none_or(|port| other.port == Some(port))
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    fn parse(text: &str) -> Option<Self> {
        if text.contains("://") {
            return Some(Destination::of_url(text)?.pattern());
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let host = match host.strip_prefix("*.") {
            // A name that ends in a number is an address, which has nothing below it.
            Some(parent) => format!(
                "*.{}",
                canonical_host(&format!("x.{parent}"))?.strip_prefix("x.")?
            ),
            None => canonical_host(host)?,
        };
        Some(Self { host, port })
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).ok_or_else(|| {
            format!(
                "\"{}\" is not a host; write one as example.com, *.example.com or localhost:5432",
                one_line(text, 100)
            )
        })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(formatter, "{}:{port}", self.host),
            None => formatter.write_str(&self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, url: &str) -> bool {
        pattern
            .parse::<HostPattern>()
            .unwrap()
            .matches(&Destination::of_url(url).unwrap())
    }

    #[test]
    fn a_pattern_matches_its_hosts_in_any_spelling_and_no_others() {
        for (pattern, url) in [
            (" Docs.Test ", "https://docs.test./a"),
            ("https://docs.test/page", "http://docs.test:8080"),
            ("*.docs.test", "https://a.b.docs.test"),
            ("127.0.0.1:81", "http://0x7f.1:81"),
            ("[::1]", "http://[0:0::1]:81"),
            ("bücher.test", "http://xn--bcher-kva.test"),
        ] {
            assert!(matches(pattern, url), "{pattern} {url}");
        }
        for (pattern, url) in [
            ("docs.test", "https://a.docs.test"),
            ("docs.test", "https://docs.test@other.test"),
            ("*.docs.test", "https://docs.test"),
            ("*.docs.test", "https://notdocs.test"),
            ("localhost:81", "http://localhost:82"),
        ] {
            assert!(!matches(pattern, url), "{pattern} {url}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused_with_examples() {
        for text in [
            "",
            "*",
            "*.",
            "*.0.1",
            "a b",
            "a..b",
            "a/b",
            "a:b",
            "a:70000",
            "a.*.b",
            "ftp://a",
            &"a".repeat(300),
        ] {
            assert!(
                text.parse::<HostPattern>()
                    .unwrap_err()
                    .contains("example.com"),
                "{text}"
            );
        }
    }

    #[test]
    fn every_spelling_of_this_machine_is_local() {
        for host in [
            "localhost",
            "a.localhost",
            "127.1",
            "0",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "169.254.0.7",
            "[fe80::1]",
        ] {
            assert!(Destination::new(host, 80).unwrap().is_local(), "{host}");
        }
        assert!(!Destination::new("10.0.0.1", 80).unwrap().is_local());
    }
}
