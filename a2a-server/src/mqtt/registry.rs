//! Publishing the server's cards, and connecting its agents to their brokers.

use std::sync::Arc;

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{
    AgentAddress, BrokerOptions, Departure, Registration, RegistrationOptions,
};
use futures::TryFutureExt;

use super::binding::Binding;
use crate::site::Site;
use crate::{A2AServer, ServerHandle};

impl A2AServer {
    /// Publishes the card on a broker while the server runs, at the address `ORG/UNIT/AGENT`.
    ///
    /// The agent also takes calls through the broker. With no authenticator, it does that on a
    /// remote broker only if it [allows anonymous callers](Self::allow_anonymous).
    ///
    /// A broker that is down does not stop the agent, which registers when the broker is back.
    pub fn registry(mut self, broker: impl Into<BrokerOptions>, address: impl AsRef<str>) -> Self {
        self.settings.registry =
            Some(address.as_ref().parse().map(|address| RegistrationOptions::new(broker, address)));
        self
    }

    /// Like [`registry`](Self::registry), with further options.
    pub fn registry_options(mut self, options: RegistrationOptions) -> Self {
        self.settings.registry = Some(Ok(options));
        self
    }

    /// Like [`serve`](Self::serve), with no HTTP listener: the agent is called only through the broker
    /// of its [`registry`](Self::registry).
    pub async fn serve_without_http(self) -> anyhow::Result<()> {
        crate::signals::serve_until_signalled(self.card.name.clone(), self.start_without_http())
            .await
    }

    /// Like [`start`](Self::start), with no HTTP listener.
    pub async fn start_without_http(self) -> Result<ServerHandle, A2AError> {
        self.listen(None).await
    }
}

impl ServerHandle {
    /// The registrations on brokers: one for each agent that has a registry, the main one's first.
    pub fn registrations(&self) -> &[Registration] {
        &self.registrations
    }

    /// The first of the [`registrations`](Self::registrations).
    pub fn registration(&self) -> Option<&Registration> {
        self.registrations.first()
    }

    /// Takes each agent's options, in the order of the agents.
    pub(crate) async fn register(
        mut self,
        options: Vec<Option<RegistrationOptions>>,
    ) -> Result<Self, A2AError> {
        for (agent, options) in self.site.agents.iter().zip(&options) {
            if let (Some(coordinator), Some(options)) =
                (agent.service.engine.coordinator(), options)
            {
                coordinator.enlist(options.address().as_str()).await;
            }
        }
        let agents = self.site.agents.iter().zip(options);
        let starting = agents.filter_map(|(agent, options)| {
            _ = agent.service.engine.address.set(options.as_ref()?.address().clone());
            let binding = Arc::new(Binding { agent: agent.clone(), site_url: Default::default() });
            let options = if agent.service.broker.is_some() {
                options?.serve(binding.clone())
            } else {
                options?
            };
            let (site, address) = (self.site.clone(), self.address);
            let starting = Registration::start(options, move |own_ip| {
                let site_url = site.url(address, own_ip);
                binding.site_url.lock().clone_from(&site_url);
                binding.agent.card(&site_url)
            });
            let meters = agent.service.engine.meters.clone();
            Some(starting.inspect_ok(|it| meters.into_iter().for_each(|meters| meters.follow(it))))
        });
        let mut refusal = None;
        for started in futures::future::join_all(starting).await {
            match started {
                Ok(registration) => self.registrations.push(registration),
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        let Some(refusal) = refusal else { return Ok(self) };
        // The port is free again by the time the caller sees the error.
        self.shutdown().await;
        Err(refusal)
    }
}

/// Tells the store of the agent at this address that it is going, and learns whether it is the last.
pub(crate) async fn leave(site: &Site, address: &AgentAddress) -> Departure {
    let mut engines = site.agents.iter().map(|agent| &agent.service.engine);
    let engine = engines.find(|engine| engine.address.get() == Some(address));
    let Some(coordinator) = engine.and_then(|engine| engine.coordinator()) else {
        return Departure::Alone;
    };
    match coordinator.leave().await {
        None => Departure::Alone,
        Some(true) => Departure::OthersRemain,
        Some(false) => Departure::LastReplica,
    }
}
