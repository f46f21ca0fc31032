//! The settings that put an agent on an MQTT broker.

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{BrokerOptions, RegistrationOptions};

use super::serve::serve_until_signalled;
use super::{A2AServer, ServerHandle, Settings};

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
        serve_until_signalled(self.card.name.clone(), self.start_without_http()).await
    }

    /// Like [`start`](Self::start), with no HTTP listener.
    pub async fn start_without_http(self) -> Result<ServerHandle, A2AError> {
        self.listen(None).await
    }
}

impl Settings {
    /// The registry, if calls may come through it. A remote broker exposes an agent as a public port
    /// does, and callers' tokens need TLS from it.
    pub(super) fn broker_for_calls(&self) -> Option<&RegistrationOptions> {
        let registry = self.registry.as_ref()?.as_ref().ok()?;
        let is_safe = if self.access.authenticators.is_empty() {
            registry.broker().is_loopback() || self.access.allows_anonymous
        } else {
            registry.broker().is_private()
        };
        is_safe.then_some(registry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BearerTokens, executor_fn};

    /// Only the settings are looked at. Nothing is connected to.
    #[test]
    fn a_remote_broker_brings_calls_only_to_an_agent_that_admits_strangers() {
        let on = |broker| {
            A2AServer::new(executor_fn(|_, _| async { Ok(()) }), Default::default())
                .registry(broker, "o/u/a")
        };
        let remote = || on("mqtts://broker.example");
        let tokens = BearerTokens::new([("a", "b")]);
        let servers = [
            on("mqtt://localhost"),
            remote(),
            remote().allow_anonymous(),
            remote().authenticator(tokens.clone()),
            on("mqtt://broker.example").authenticator(tokens),
        ];
        assert_eq!(
            servers.map(|server| server.settings.broker_for_calls().is_some()),
            [true, false, true, true, false]
        );
    }
}
