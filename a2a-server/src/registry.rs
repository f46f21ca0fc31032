//! Publishing the server's card on an MQTT broker.

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{BrokerOptions, Registration, RegistrationOptions};

use crate::{A2AServer, ServerHandle};

impl A2AServer {
    /// Publishes the card on a broker while the server runs, at the address `ORG/UNIT/AGENT`.
    ///
    /// A broker that is down does not stop the agent, which registers when the broker is back.
    pub fn registry(mut self, broker: impl Into<BrokerOptions>, address: impl AsRef<str>) -> Self {
        self.registry =
            Some(address.as_ref().parse().map(|address| RegistrationOptions::new(broker, address)));
        self
    }

    /// Like [`registry`](Self::registry), with further options.
    pub fn registry_options(mut self, options: RegistrationOptions) -> Self {
        self.registry = Some(Ok(options));
        self
    }
}

impl ServerHandle {
    /// The registration on the broker, if the server has one.
    pub fn registration(&self) -> Option<&Registration> {
        self.registration.as_ref()
    }

    pub(crate) async fn register(
        mut self,
        options: Option<RegistrationOptions>,
    ) -> Result<Self, A2AError> {
        let Some(options) = options else { return Ok(self) };
        let site = self.site.clone();
        match Registration::start(options, move |own_ip| site.card(own_ip)).await {
            Ok(registration) => self.registration = Some(registration),
            Err(error) => {
                // The port is free again by the time the caller sees the error.
                self.shutdown().await;
                return Err(error);
            }
        }
        Ok(self)
    }
}
