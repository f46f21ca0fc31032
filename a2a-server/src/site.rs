//! The agents that one server serves, and how they are named from outside.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, AgentCard, Id};

use crate::card::Place;
use crate::http::Reach;
use crate::service::Service;

pub(crate) struct Agent {
    /// Its path and its tenant. The main agent has none.
    pub(crate) name: Option<Id>,
    pub(crate) service: Service,
}

impl Agent {
    /// The public card in A2A 1.0, on a server with this base URL.
    pub(crate) fn card(&self, site_url: &str) -> AgentCard {
        self.service
            .card_at(Place { site_url, name: self.name.as_ref() }, Version::V1_0)
            .card()
            .clone()
    }
}

pub(crate) struct Site {
    /// The main agent comes first.
    pub(crate) agents: Vec<Arc<Agent>>,
    pub(crate) reach: Reach,
    pub(crate) scheme: &'static str,
    pub(crate) watching: crate::telemetry::Watching,
}

impl Site {
    pub(crate) fn main(&self) -> &Arc<Agent> {
        &self.agents[0]
    }

    /// Whether a request to this agent's URL may turn out to be for another.
    pub(crate) fn has_tenants_behind(&self, addressed: &Agent) -> bool {
        addressed.name.is_none() && self.agents.len() > 1
    }

    /// The agent that a request is for. A server with one agent takes any tenant to mean that one.
    pub(crate) fn choose<'a>(
        &'a self,
        addressed: &'a Agent,
        tenant: Option<&Id>,
    ) -> Result<&'a Agent, A2AError> {
        if tenant.is_none() || tenant == addressed.name.as_ref() || self.agents.len() == 1 {
            return Ok(addressed);
        }
        let named = self
            .agents
            .iter()
            .find(|agent| agent.name.as_ref() == tenant && addressed.name.is_none());
        named
            .map(|agent| &**agent)
            .ok_or_else(|| A2AError::invalid_param("tenant", "names no agent at this URL"))
    }

    /// The base URL when listening at `bound`. On every interface, that is `own_ip`'s. A server
    /// with no listener has none.
    pub(crate) fn url(&self, bound: Option<SocketAddr>, own_ip: IpAddr) -> String {
        let Some(bound) = bound else { return String::new() };
        let ip = match bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) if own_ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            any if any.is_unspecified() => own_ip,
            one => one,
        };
        let direct = || format!("{}://{}", self.scheme, SocketAddr::new(ip, bound.port()));
        self.reach.public_url().map_or_else(direct, str::to_owned)
    }

    pub(crate) async fn drain(&self) {
        futures::future::join_all(self.agents.iter().map(|agent| agent.service.engine.drain()))
            .await;
    }
}
