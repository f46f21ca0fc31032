//! A running server, and how it stops.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[cfg(feature = "mqtt")]
use a2akit_mqtt_registry::Registration;
use tokio::task::JoinSet;

use super::RunningAgent;
use crate::host::Listener;
use crate::telemetry::START_TARGET;
use crate::trigger::RunningTriggers;

/// A running server. Dropping the handle shuts it down in the background.
///
/// It also has the methods of its main agent, a [`RunningAgent`], such as `url` and `card`.
#[must_use = "the server shuts down when its handle is dropped"]
pub struct ServerHandle {
    pub(super) agent: RunningAgent,
    pub(super) listener: Listener,
    #[cfg(feature = "mqtt")]
    pub(super) registrations: crate::host::Registrations,
    pub(super) background: JoinSet<()>,
    pub(super) triggers: RunningTriggers,
    pub(super) shutdown_notice: Duration,
    pub(super) serves_metrics: bool,
}

impl ServerHandle {
    /// The address that the server listens on, with the port that was chosen for port 0. A server
    /// with no HTTP listener gives port 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.agent.host().address.unwrap_or((Ipv4Addr::UNSPECIFIED, 0).into())
    }

    /// The registrations on brokers: one for each agent that has a registry, the main one's first.
    #[cfg(feature = "mqtt")]
    pub fn registrations(&self) -> &[Registration] {
        self.registrations.all()
    }

    /// The first of the [`registrations`](Self::registrations).
    #[cfg(feature = "mqtt")]
    pub fn registration(&self) -> Option<&Registration> {
        self.registrations().first()
    }

    /// Waits out the [`shutdown_notice`](crate::A2AServer::shutdown_notice), and clears the card
    /// from the broker, unless other replicas go on serving it. Then stops listening, and lets running
    /// turns finish for [`shutdown_grace`](crate::Limits::shutdown_grace) before it stops them.
    pub async fn shutdown(mut self) {
        self.agent.host().is_stopping.store(true, Relaxed);
        if !self.shutdown_notice.is_zero() {
            tokio::time::sleep(self.shutdown_notice).await;
        }
        self.triggers.stop().await;
        self.background.shutdown().await;
        let stop = self.listener.stop();
        #[cfg(feature = "mqtt")]
        let stop = self.registrations.shutdown_around(stop);
        stop.await;
    }

    /// Logs where each agent can be called and found, and last that the server is up.
    pub(super) fn announce(&self) {
        let host = self.agent.host();
        for agent in host.site.agents.all() {
            let card = agent.card(&host.local_url());
            let name = &card.name;
            for interface in &card.supported_interfaces {
                let (binding, version) = (&interface.protocol_binding, &interface.protocol_version);
                tracing::info!(target: START_TARGET, "{name} takes {binding} {version} at {}", interface.url);
            }
            #[cfg(feature = "mqtt")]
            if let Some(registration) = self.registrations.of(&agent) {
                let (address, broker) = (registration.address(), registration.broker());
                let state = registration.state().name();
                tracing::info!(target: START_TARGET, "{name} is {state} as {address} on {broker}");
            }
        }
        if host.address.is_some() {
            let metrics = if self.serves_metrics { ", and metrics at /metrics" } else { "" };
            tracing::info!(target: START_TARGET, "probes are at /healthz and /readyz{metrics}");
        }
        tracing::info!(target: START_TARGET, "{} is serving at {}", self.card().name, self.url());
    }
}

impl Deref for ServerHandle {
    type Target = RunningAgent;

    fn deref(&self) -> &RunningAgent {
        &self.agent
    }
}

impl fmt::Debug for ServerHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ServerHandle").field(&self.agent.host().address).finish()
    }
}
