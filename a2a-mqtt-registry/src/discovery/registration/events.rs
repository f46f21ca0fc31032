//! Publishing on an agent's event topic.

use std::fmt;
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::sync::watch;

use crate::connection::Sender;

/// Publishes on `$a2a/v1/event/ORG/UNIT/AGENT`, over the connection of the agent's
/// [`Registration`](super::Registration). A replica that stands by can publish too.
#[derive(Clone)]
pub struct EventPublisher {
    pub(super) topic: String,
    pub(super) sender: watch::Receiver<Option<Arc<Sender>>>,
}

impl EventPublisher {
    /// Publishes at QoS 1, and waits for the broker to accept the message.
    ///
    /// # Errors
    ///
    /// The broker is not connected, or refuses the message. It is no error if nobody is subscribed.
    pub async fn publish(&self, payload: impl Into<Bytes>) -> Result<(), A2AError> {
        let Some(sender) = self.sender.borrow().clone() else {
            return Err(A2AError::new(ErrorKind::Unreachable, "the broker is not connected"));
        };
        let message = Publish::new(&self.topic, QoS::AtLeastOnce, payload.into(), None);
        match sender.send_for_call(message).await?.accepted().await {
            Err(nobody_listens) if nobody_listens.kind() == ErrorKind::Unreachable => Ok(()),
            outcome => outcome,
        }
    }
}

impl fmt::Debug for EventPublisher {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("EventPublisher").field(&self.topic).finish()
    }
}
