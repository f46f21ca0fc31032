//! Keeps requests off private networks, which others could otherwise reach through this server.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use a2akit_core::A2AError;
use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// The blocks of IANA's special-purpose registries that are not globally reachable.
const SPECIAL_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];
/// The same within `2000::/3`, outside which nothing is public, by their first 32 bits.
const SPECIAL_V6: &[(u32, u32)] =
    &[(0x2001_0000, 23), (0x2001_0db8, 32), (0x2002_0000, 16), (0x3fff_0000, 20)];
const NAT64: Ipv6Addr = Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0);

fn is_public(ip: IpAddr) -> bool {
    let within = |address: u32, block: u32, bits: u32| (address ^ block).leading_zeros() >= bits;
    match ip.to_canonical() {
        IpAddr::V4(ip) => !SPECIAL_V4
            .iter()
            .any(|(block, bits)| within(ip.to_bits(), u32::from_be_bytes(*block), *bits)),
        IpAddr::V6(ip) if ip.to_bits() >> 32 == NAT64.to_bits() >> 32 => {
            is_public(Ipv4Addr::from_bits(ip.to_bits() as u32).into())
        }
        IpAddr::V6(ip) => {
            let start = (ip.to_bits() >> 96) as u32;
            within(start, 0x2000_0000, 3)
                && !SPECIAL_V6.iter().any(|(block, bits)| within(start, *block, *bits))
        }
    }
}

fn is_usable(ip: IpAddr, allowed_networks: &[IpNet]) -> bool {
    is_public(ip) || allowed_networks.iter().any(|network| network.contains(&ip.to_canonical()))
}

/// A refusal, with the name of the setting that would allow the address.
#[derive(Debug)]
pub(crate) struct NotPublic(&'static str);

impl fmt::Display for NotPublic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "is not a public address, and its host is not allowed ({})", self.0)
    }
}

impl std::error::Error for NotPublic {}

/// Limits requests to public addresses, and to the hosts and networks that are allowed.
///
/// Use it for URLs that others choose. [`check`](Self::check) each URL, and make the guard the DNS
/// resolver of a `reqwest` client that has no proxy and follows no redirect.
#[derive(Clone, Debug)]
pub struct AddressGuard {
    allowed_hosts: Vec<String>,
    allowed_networks: Arc<[IpNet]>,
    setting: &'static str,
}

impl AddressGuard {
    /// Also allows these host names, IP addresses, and networks such as `10.0.0.0/8`.
    pub fn new(allowed: Vec<String>) -> Self {
        let network = |text: &String| text.parse().or(text.parse::<IpAddr>().map(IpNet::from)).ok();
        let allowed_networks = allowed.iter().filter_map(network).collect();
        Self { allowed_hosts: allowed, allowed_networks, setting: "allow_webhook_host" }
    }

    /// Names the setting that a refusal points to.
    pub fn setting(mut self, name: &'static str) -> Self {
        self.setting = name;
        self
    }

    fn allows(&self, host: &str) -> bool {
        let bare = |host: &str| host.trim_matches(['[', ']', '.']).to_ascii_lowercase();
        self.allowed_hosts.iter().any(|allowed| bare(allowed) == bare(host))
    }

    /// Reads an HTTP URL, unless its text shows a host that is refused. Names are checked when they
    /// are resolved.
    pub fn check(&self, url: &str) -> Result<Url, A2AError> {
        let url = Url::parse(url).map_err(|cause| A2AError::invalid_param("url", cause))?;
        let may_be_usable = match url.host().filter(|_| matches!(url.scheme(), "http" | "https")) {
            Some(Host::Domain(name)) => {
                name.trim_end_matches('.').rsplit('.').next() != Some("localhost")
            }
            Some(Host::Ipv4(ip)) => is_usable(ip.into(), &self.allowed_networks),
            Some(Host::Ipv6(ip)) => is_usable(ip.into(), &self.allowed_networks),
            None => {
                return Err(A2AError::invalid_param("url", "must begin with https:// or http://"));
            }
        };
        if may_be_usable || url.host_str().is_some_and(|host| self.allows(host)) {
            return Ok(url);
        }
        Err(A2AError::invalid_param("url", NotPublic(self.setting)))
    }
}

/// The addresses that are checked are the ones that are connected to, so a name cannot change between.
impl Resolve for AddressGuard {
    fn resolve(&self, name: Name) -> Resolving {
        let is_allowed = self.allows(name.as_str());
        let (networks, setting) = (self.allowed_networks.clone(), self.setting);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let usable: Vec<SocketAddr> =
                found.filter(|address| is_allowed || is_usable(address.ip(), &networks)).collect();
            if usable.is_empty() {
                Err(NotPublic(setting).into())
            } else {
                Ok(Box::new(usable.into_iter()) as Addrs)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only text is checked here. Nothing is resolved or connected to.
    #[test]
    fn private_addresses_are_refused_in_every_spelling() {
        let passes = |host: &str| {
            AddressGuard::new(vec!["10.0.0.7".into(), "10.1.0.0/16".into()])
                .check(&format!("http://{host}/hook"))
                .is_ok()
        };
        let private = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0.0.0.0 10.0.0.8 172.31.0.1 192.168.1.1 169.254.0.1 100.64.0.1 \
                       255.255.255.255 LOCALHOST a.localhost. [::1] [::] [::ffff:10.0.0.8] [64:ff9b::a00:8] [fd00::1] \
                       [fe80::1] [2002:a00:8::] me@127.0.0.1";
        assert_eq!(private.split(' ').find(|host| passes(host)), None);
        let others =
            "hooks.example 10.0.0.7 10.1.2.3 172.32.0.1 100.128.0.1 [2a00::1] [64:ff9b::ac20:1]";
        assert_eq!(others.split(' ').find(|host| !passes(host)), None);
    }

    #[tokio::test]
    async fn a_name_that_resolves_to_loopback_needs_to_be_allowed() {
        let resolve = |allowed: &str| {
            AddressGuard::new(vec![allowed.into()]).resolve("localhost".parse().unwrap())
        };
        assert!(resolve("hooks.example").await.err().unwrap().is::<NotPublic>());
        assert!(resolve("LocalHost").await.unwrap().all(|address| address.ip().is_loopback()));
    }
}
