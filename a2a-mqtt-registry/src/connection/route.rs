use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use a2akit_core::A2AError;
use tokio::time::timeout;

use super::session::CONNECT_TIMEOUT;
use super::{Endpoint, failure};

/// The two ends of the way to a broker.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub local: IpAddr,
    pub broker: IpAddr,
}

impl Route {
    /// Asks the operating system. Nothing is sent to the broker.
    pub async fn to(endpoint: &Endpoint) -> Result<Self, A2AError> {
        let url = &endpoint.url;
        let lookup = timeout(CONNECT_TIMEOUT, tokio::net::lookup_host((url.host_name(), url.port)));
        let found = lookup.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        found.and_then(Self::first_usable).map_err(|error| failure::unreachable(url, &error))
    }

    fn first_usable(candidates: impl Iterator<Item = SocketAddr>) -> io::Result<Self> {
        // IPv4 first, since an agent bound to 0.0.0.0 cannot be reached at an IPv6 address.
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(SocketAddr::is_ipv6);
        let routes = candidates.into_iter().map(Self::through);
        routes.reduce(Result::or).unwrap_or_else(|| Err(io::Error::other("it has no address")))
    }

    /// Connecting a UDP socket only picks the route.
    fn through(broker: SocketAddr) -> io::Result<Self> {
        let any: IpAddr = match broker {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(broker)?;
        let [local, broker] = [socket.local_addr()?, socket.peer_addr()?];
        Ok(Self { local: local.ip().to_canonical(), broker: broker.ip().to_canonical() })
    }
}
