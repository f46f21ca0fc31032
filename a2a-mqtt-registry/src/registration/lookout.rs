//! Waiting for an address to be free, so that two processes never fight over one.
//!
//! Brokers do not all say that a connection was taken over, so every lost connection may have been.

use std::time::Duration;

use a2akit_core::A2AError;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::{Instant, timeout_at};

use super::RegistrationState;
use super::card::OwnCard;
use super::keeper::Reporter;
use crate::AgentStatus;
use crate::mqtt::{Connection, Request};
use crate::presence::Presence;

/// How long an address must look free. In the middle of a takeover it does so for a moment.
const GRACE: Duration = Duration::from_secs(2);
/// How long a retained card may trail the acknowledgement of its subscription.
const RETAINED_DELAY: Duration = Duration::from_millis(250);

/// Returns once no other process has been online at the card's address for [`GRACE`].
pub(super) async fn wait_until_free(
    look: &mut Connection,
    card: &OwnCard,
    vacated: &mut Instant,
    reporter: &mut Reporter,
) -> Result<(), A2AError> {
    look.request(Request::Subscribe(vec![card.topic.clone()])).await?;
    let earliest = Instant::now() + RETAINED_DELAY;
    // Of several processes that stand by, one goes first and the others see it.
    let grace = GRACE + Duration::from_millis(fastrand::u64(..1000));
    let mut held = false;
    loop {
        let message = if held {
            look.receive().await.inspect_err(|_| *vacated = Instant::now())?
        } else {
            match next_before(look, earliest.max(*vacated + grace)).await? {
                Some(message) => message,
                None => return Ok(()),
            }
        };
        let from_rival = !card.is_author_of(&message);
        if held || from_rival {
            *vacated = Instant::now();
        }
        held = from_rival
            && !message.payload.is_empty()
            && Presence::of(&message).status == AgentStatus::Online;
        if held {
            reporter.set(RegistrationState::StandingBy);
        }
    }
}

/// The next message, or `None` if the broker is alive and has had none to send by `deadline`.
pub(super) async fn next_before(
    connection: &mut Connection,
    deadline: Instant,
) -> Result<Option<Publish>, A2AError> {
    if let Ok(message) = timeout_at(deadline, connection.receive()).await {
        return message.map(Some);
    }
    // Silence alone may only mean that the broker, the network or this process is slow.
    connection.round_trip().await?;
    Ok(connection.try_receive())
}
