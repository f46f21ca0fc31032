//! Registering and deleting cards by hand, over plain MQTT.

use std::time::Duration;

use a2akit_core::{A2AError, CardDocument, ErrorKind};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::timeout;

use crate::connection::{Connection, Request};
use crate::{AgentAddress, AgentStatus, BrokerOptions, Directory, Query};

/// Longer than a displaced agent waits before it takes its address back.
const COMEBACK_TIME: Duration = Duration::from_secs(5);

/// Registers and deletes the cards of other agents, as an operator does.
///
/// A broker lets only the client whose id is the address write a card. So each change borrows that
/// id for a moment, which disconnects the agent if it is running.
///
/// ```no_run
/// # async fn example(card: &[u8]) -> Result<(), a2akit_core::A2AError> {
/// let editor = a2akit_mqtt_registry::CardEditor::new("mqtt://localhost:1883");
/// let address = "com.example/factory-a/iot-ops".parse()?;
/// editor.register(&address, card, false).await?;
/// editor.delete(&address).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct CardEditor {
    broker: BrokerOptions,
}

impl CardEditor {
    /// An editor for the cards on this broker. It connects only while it makes a change.
    pub fn new(broker: impl Into<BrokerOptions>) -> Self {
        Self { broker: broker.into() }
    }

    /// Publishes a card, and returns once it has been read back.
    ///
    /// # Errors
    ///
    /// The card cannot be read, or the broker refuses it or does not keep it. Without `force`, also
    /// [`ErrorKind::UnsupportedOperation`] if an agent is online at the address.
    pub async fn register(
        &self,
        address: &AgentAddress,
        card: &[u8],
        force: bool,
    ) -> Result<(), A2AError> {
        let card = CardDocument::read(card)?;
        if !force
            && status_in(&self.look_to_the_end(address).await?, address)
                == Some(AgentStatus::Online)
        {
            let message = format!(
                "{address} is online, and registering over it would disconnect it: stop the \
                 agent, or force the change"
            );
            return Err(A2AError::new(ErrorKind::UnsupportedOperation, message));
        }
        self.publish_as(address, card.raw()).await?;
        let kept = self.look_to_the_end(address).await?.get(address);
        if kept.is_some_and(|entry| entry.document.raw() == card.raw()) {
            return Ok(());
        }
        let message = "the broker acknowledged the card but does not return it: it fails the \
                       broker's validation, or this client may not write or read it";
        let error = A2AError::new(ErrorKind::InvalidCard, message);
        Err(self.broker.clone().check()?.prefix_check.advise(error))
    }

    /// Clears a card. Unless its agent was offline, this then watches the address for 5 s.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::AgentNotFound`] if there is no card, [`ErrorKind::UnsupportedOperation`] if a
    /// running agent has put it back, or the broker's refusal.
    pub async fn delete(&self, address: &AgentAddress) -> Result<(), A2AError> {
        let Some(status) = status_in(&self.look_to_the_end(address).await?, address) else {
            let message = format!("no card is registered at {address}");
            return Err(A2AError::new(ErrorKind::AgentNotFound, message));
        };
        self.publish_as(address, "").await?;
        let after = self.look(address).await?;
        let left = status_in(&after, address);
        if left.is_some_and(|status| status != AgentStatus::Online) {
            let message = format!("the broker acknowledged the delete, but still has {address}");
            return Err(A2AError::new(ErrorKind::PermissionDenied, message));
        }
        let patience = if status == AgentStatus::Offline { Duration::ZERO } else { COMEBACK_TIME };
        if left.is_none() && timeout(patience, after.wait_for(&Query::all())).await.is_err() {
            return Ok(());
        }
        let message = format!(
            "{address} was deleted, but its agent is running and has put the card back: stop the \
             agent first, or delete through the broker's admin API"
        );
        Err(A2AError::new(ErrorKind::UnsupportedOperation, message))
    }

    /// Like [`look`](Self::look), but also waits for a card that the broker is slow to send.
    async fn look_to_the_end(&self, address: &AgentAddress) -> Result<Directory, A2AError> {
        let look = self.look(address).await?;
        // Access rules may forbid the proof to this client id, which must not stop the change.
        let _ = look.confirm_complete().await;
        Ok(look)
    }

    /// Follows one card, under a client id that displaces nobody.
    async fn look(&self, address: &AgentAddress) -> Result<Directory, A2AError> {
        let own = self.broker.clone().check()?.client_address;
        let broker = self.broker.clone().client_address(own.as_ref().unwrap_or(address).look());
        Directory::connect_filtered(broker, Query::address(address.clone())).await
    }

    async fn publish_as(&self, address: &AgentAddress, card: &str) -> Result<(), A2AError> {
        let endpoint = self.broker.clone().check()?;
        let connection = Connection::open(&endpoint, address, None).await?;
        let topic = endpoint.topics.card(address.as_str());
        let message = Publish::new(topic, QoS::AtLeastOnce, card.to_owned(), None);
        let outcome =
            connection.request(Request::Publish(Publish { retain: true, ..message })).await;
        connection.close().await;
        outcome
    }
}

/// `None` if there is no card, not even an unreadable one.
fn status_in(look: &Directory, address: &AgentAddress) -> Option<AgentStatus> {
    let unreadable = || look.unreadable().first().map(|_| AgentStatus::Unknown);
    look.get(address).map(|entry| entry.status).or_else(unreadable)
}
