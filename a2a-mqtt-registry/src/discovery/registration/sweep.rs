//! The last replica's duty: withdrawing the card, whichever replica left it there.

use std::time::Duration;

use a2akit_core::A2AError;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::Instant;

use super::card::OwnCard;
use super::lookout::{RETAINED_DELAY, Sighting};
use crate::connection::{Connection, Endpoint, Request};
use crate::discovery::presence::Presence;
use crate::{AgentAddress, AgentStatus, StatusSource};

/// A process that is still online after this long is staying, not a sibling about to stop.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Sweep<'a> {
    pub endpoint: &'a Endpoint,
    pub address: &'a AgentAddress,
    pub card: &'a OwnCard,
    pub keep_card: bool,
}

impl Sweep<'_> {
    /// Returns once the card has stayed withdrawn for a moment, or proves to be a newcomer's.
    ///
    /// A sibling's will or last words can land after a withdrawal, which is then made again.
    pub async fn run(&self, look: &mut Connection) -> Result<(), A2AError> {
        look.request(Request::Subscribe(vec![self.card.topic.clone()])).await?;
        let patience_ends = Instant::now() + PATIENCE;
        let mut latest = None;
        loop {
            let is_held = latest.as_ref().is_some_and(|message| self.is_held(message));
            // In a newcomer's takeover the address looks free for a moment, so wait for quiet.
            let quiet = Instant::now() + RETAINED_DELAY;
            let deadline = if is_held { quiet.max(patience_ends) } else { quiet };
            if let Some(message) = look.receive_before(deadline).await? {
                latest = Some(message);
            } else if is_held || latest.as_ref().is_none_or(|it| self.is_withdrawn(it)) {
                return Ok(());
            } else {
                match self.withdraw().await {
                    // A sibling that was taking over has displaced the writer.
                    Err(error) if error.kind().is_transient() => {}
                    outcome => latest = outcome.map(|()| None)?,
                }
            }
        }
    }

    /// Only the address's own client id may write its card. This connection has no will.
    async fn withdraw(&self) -> Result<(), A2AError> {
        let writer = Connection::open(self.endpoint, self.address, None).await?;
        let outcome = writer.request(self.card.withdrawal(self.keep_card)).await;
        writer.close().await;
        outcome
    }

    fn is_held(&self, message: &Publish) -> bool {
        !self.card.is_author_of(message) && Sighting::of(message) == Sighting::Held
    }

    fn is_withdrawn(&self, message: &Publish) -> bool {
        let Presence { status, source, .. } = Presence::of(message);
        // EMQX shows a card as online for as long as its writer is connected, whatever it said.
        let is_overruled = source == Some(StatusSource::Broker) && self.card.is_author_of(message);
        message.payload.is_empty()
            || (self.keep_card && (status == AgentStatus::Offline || is_overruled))
    }
}
