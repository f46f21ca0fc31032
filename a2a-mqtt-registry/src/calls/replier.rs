//! Sending the replies to one request.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{IS_LAST, RESPONDER_ID, SEQUENCE_NUMBER};
use crate::AgentAddress;
use crate::connection::{Receipt, Sender};

/// How long a reply waits for the broker to come back. By then its requester has asked anew.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A stream this long may have filled its reader's queue on the broker.
const LONG_STREAM: u64 = 64;
const REPEAT_DELAY: Duration = Duration::from_millis(500);

/// Numbers and sends the replies to one request.
pub struct Replier {
    sender: watch::Receiver<Option<Arc<Sender>>>,
    topic: String,
    correlation: Option<Bytes>,
    /// Set for a request that came through a pool.
    responder: Option<AgentAddress>,
    sent: u64,
    /// One earlier reply's receipt, which tells if the requester has gone.
    watched: Option<Receipt>,
}

impl Replier {
    pub(super) fn new(
        sender: watch::Receiver<Option<Arc<Sender>>>,
        topic: String,
        correlation: Option<Bytes>,
        responder: Option<AgentAddress>,
    ) -> Self {
        Self { sender, topic, correlation, responder, sent: 0, watched: None }
    }

    /// Sends a reply that more will follow. One that is too large for the broker is `LimitExceeded`
    /// and takes no number. After any other error, nobody is reading.
    pub async fn send(&mut self, payload: Bytes) -> Result<(), A2AError> {
        if let Some(answer) = self.watched.as_mut().and_then(Receipt::answer) {
            self.watched = None;
            answer.or_else(|error| if is_outage(&error) { Ok(()) } else { Err(error) })?;
        }
        let receipt = self.publish(self.message(payload, false)).await?;
        self.watched.get_or_insert(receipt);
        self.sent += 1;
        Ok(())
    }

    /// Sends the last reply, and sees that the broker gets it. No later number would show its loss.
    pub async fn finish(&mut self, payload: Bytes) -> Result<(), A2AError> {
        let message = self.message(payload, true);
        for is_resent in [false, true] {
            match self.publish(message.clone()).await?.accepted().await {
                // Mosquitto's `message_size_limit` is not announced, and its refusal breaks rumqttc.
                Err(error) if is_outage(&error) && is_resent => {
                    let bytes = message.payload.len();
                    let problem = format!(
                        "the broker hung up twice at a reply of {bytes} bytes, which may be over its limit"
                    );
                    return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
                }
                Err(error) if is_outage(&error) => {}
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        if self.sent >= LONG_STREAM {
            // If a full queue dropped the end, this spares the reader its idle time-out.
            tokio::time::sleep(REPEAT_DELAY).await;
            self.publish(message).await?;
        }
        Ok(())
    }

    async fn publish(&mut self, message: Publish) -> Result<Receipt, A2AError> {
        loop {
            let sender = self.sender.borrow_and_update().clone();
            let error = match sender {
                Some(sender) => match sender.send_for_call(message.clone()).await {
                    Err(error) if is_outage(&error) => error,
                    outcome => return outcome,
                },
                None => A2AError::new(ErrorKind::ConnectionLost, "the broker is not connected"),
            };
            if !matches!(timeout(RECONNECT_TIMEOUT, self.sender.changed()).await, Ok(Ok(()))) {
                return Err(error);
            }
        }
    }

    fn message(&self, payload: Bytes, is_last: bool) -> Publish {
        let mut user_properties = vec![(SEQUENCE_NUMBER.to_owned(), self.sent.to_string())];
        user_properties.extend(is_last.then(|| (IS_LAST.to_owned(), "true".to_owned())));
        user_properties.extend(
            self.responder.as_ref().map(|it| (RESPONDER_ID.to_owned(), it.agent().to_owned())),
        );
        let properties = PublishProperties {
            correlation_data: self.correlation.clone(),
            user_properties,
            ..Default::default()
        };
        Publish::new(&self.topic, QoS::AtLeastOnce, payload, Some(properties))
    }
}

fn is_outage(error: &A2AError) -> bool {
    error.kind() == ErrorKind::ConnectionLost
}
