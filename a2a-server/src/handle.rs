//! A running server, and how it stops.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, AgentCard};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use crate::card::Place;
use crate::http;
use crate::site::{Agent, Site};

/// A running server. Dropping the handle shuts it down in the background.
#[must_use = "the server shuts down when its handle is dropped"]
pub struct ServerHandle {
    pub(crate) site: Arc<Site>,
    address: SocketAddr,
    /// One for each agent that has a registry.
    #[cfg(feature = "mqtt")]
    pub(crate) registrations: Vec<a2akit_mqtt_registry::Registration>,
    stop: oneshot::Sender<()>,
    stopped: JoinHandle<()>,
}

impl ServerHandle {
    pub(crate) fn listen(
        site: Arc<Site>,
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
    ) -> Result<Self, A2AError> {
        let (listener, address) = http::bind(address)?;
        let (stop, stop_requested) = oneshot::channel();
        let stopped = tokio::spawn(http::serve(listener, tls, site.clone(), stop_requested));
        Ok(Self {
            site,
            address,
            #[cfg(feature = "mqtt")]
            registrations: Vec::new(),
            stop,
            stopped,
        })
    }

    /// The address that the server listens on, with the port that was chosen for port 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The URL to give a client: the public one, or else one that works from this machine.
    pub fn url(&self) -> String {
        self.site.url(self.address, Ipv4Addr::LOCALHOST.into())
    }

    /// The card, as a caller on this machine gets it.
    pub fn card(&self) -> AgentCard {
        self.card_by_own_ip(self.site.main().clone())(Ipv4Addr::LOCALHOST.into())
    }

    /// An agent's card for callers that reach this machine by a given IP address.
    pub(crate) fn card_by_own_ip(&self, agent: Arc<Agent>) -> impl Fn(IpAddr) -> AgentCard + use<> {
        let (site, address) = (self.site.clone(), self.address);
        move |own_ip| {
            let place = Place { site_url: &site.url(address, own_ip), name: agent.name.as_ref() };
            agent.service.card_at(place, Version::V1_0).card().clone()
        }
    }

    /// Clears the card from the broker, stops listening, and lets running turns finish for
    /// [`shutdown_grace`](crate::Limits::shutdown_grace) before it fails them.
    pub async fn shutdown(self) {
        #[cfg(feature = "mqtt")]
        futures::future::join_all(self.registrations.into_iter().map(|it| it.shutdown())).await;
        drop(self.stop);
        _ = self.stopped.await;
    }
}

impl std::fmt::Debug for ServerHandle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("ServerHandle").field(&self.address).finish()
    }
}
