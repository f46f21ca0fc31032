//! Telling callers apart, for the limits that apply to each.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use a2akit_core::Id;

use crate::auth::Caller;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum CallerKey {
    Name(Id),
    /// An anonymous caller with a connection.
    Address(IpAddr),
    /// Every anonymous caller over MQTT or in this process.
    Unknown,
}

impl CallerKey {
    pub(crate) fn new(caller: &Caller, peer_address: Option<SocketAddr>) -> Self {
        if caller.name().is_some() {
            return Self::Name(caller.owner().clone());
        }
        match peer_address.map(|address| address.ip().to_canonical()) {
            // One machine can choose any address of its /64.
            Some(IpAddr::V6(ip)) => Self::Address(Ipv6Addr::from(ip.to_bits() >> 64 << 64).into()),
            Some(ip) => Self::Address(ip),
            None => Self::Unknown,
        }
    }
}
