//! Publishing the server's card on an MQTT broker.

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{BrokerOptions, Registration, RegistrationOptions};

use crate::{A2AServer, ServerHandle};

impl A2AServer {
    /// Publishes the card on a broker while the server runs, at the address `ORG/UNIT/AGENT`.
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
        let agents = self.site.agents.iter().zip(options);
        let starting = agents.filter_map(|(agent, options)| {
            Some(Registration::start(options?, self.card_by_own_ip(agent.clone())))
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
