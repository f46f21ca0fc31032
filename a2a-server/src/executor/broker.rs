//! An executor's way to its agent's own broker.

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::{AgentAddress, Directory, EventPublisher, RegistrationOptions};
use bytes::Bytes;
use tokio::sync::{OnceCell, SetOnce};

use super::RequestContext;

/// Tasks may resume before the agent has registered, so this exists from the start.
pub(crate) struct BrokerLink {
    pub(crate) registry: RegistrationOptions,
    directory: OnceCell<Directory>,
    pub(crate) publisher: SetOnce<EventPublisher>,
}

impl BrokerLink {
    pub(crate) fn new(registry: RegistrationOptions) -> Self {
        Self { registry, directory: OnceCell::new(), publisher: SetOnce::new() }
    }
}

impl RequestContext {
    /// This agent's own address on its broker, if it has a registry.
    pub fn address(&self) -> Option<&AgentAddress> {
        Some(self.environment().broker.get()?.registry.address())
    }

    /// The directory of this agent's broker. It connects when it is first asked for.
    pub async fn directory(&self) -> Result<Directory, A2AError> {
        let broker = self.broker()?;
        let connect = || Box::pin(Directory::connect(broker.registry.broker().clone()));
        broker.directory.get_or_try_init(connect).await.cloned()
    }

    /// Publishes on this agent's event topic, `$a2a/v1/event/ADDRESS`, and waits until the broker
    /// has taken the message. Whoever may subscribe to that topic can read it.
    pub async fn publish_event(&self, payload: impl Into<Bytes>) -> anyhow::Result<()> {
        let publisher = self.broker()?.publisher.wait().await;
        // Not as an `A2AError`, whose kind could tell the caller that its request never ran.
        let published = publisher.publish(payload).await;
        published.map_err(|cause| anyhow::anyhow!("the event was not published: {cause}"))
    }

    fn broker(&self) -> Result<&BrokerLink, A2AError> {
        let missing = || A2AError::new(ErrorKind::InvalidConfig, "this agent has no registry");
        self.environment().broker.get().map(Arc::as_ref).ok_or_else(missing)
    }
}
