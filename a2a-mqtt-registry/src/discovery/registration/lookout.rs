//! Waiting for an address to be free, so that two processes never fight over one.
//!
//! Brokers do not all say that a connection was taken over, so every lost connection may have been.

use std::time::Duration;

use a2akit_core::A2AError;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::{Instant, timeout};

use super::RegistrationState;
use super::ballot::{Ballot, ROUND};
use super::card::OwnCard;
use super::reporter::Reporter;
use crate::connection::{Connection, Request};
use crate::discovery::presence::Presence;
use crate::{AgentStatus, StatusSource};

/// How long an address must look free. In the middle of a takeover it does so for a moment.
const GRACE: Duration = Duration::from_secs(2);
/// How long a retained card may trail the acknowledgement of its subscription.
pub(super) const RETAINED_DELAY: Duration = Duration::from_millis(250);
/// How often a card is read again if the broker sets its status.
const REREAD_INTERVAL: Duration = Duration::from_secs(5);
/// How far a rival's clock may lag ours without its card being taken for an old one.
const CLOCK_SKEW_SECONDS: u64 = 30;

/// What a message on a card's topic says of the process that published it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sighting {
    Held,
    /// It is stopping, and waits for a successor.
    Offered,
    Vacant,
}

impl Sighting {
    pub fn of(message: &Publish) -> Self {
        let presence = Presence::of(message);
        if message.payload.is_empty() || presence.status != AgentStatus::Online {
            Self::Vacant
        } else if presence.is_leaving {
            Self::Offered
        } else {
            Self::Held
        }
    }
}

pub(super) struct Lookout {
    /// When the address last left our hands, or a rival's.
    vacated: Instant,
    /// When we last took the address, in seconds of Unix time.
    held_since: u64,
}

impl Lookout {
    pub fn after_holding(card: &OwnCard) -> Self {
        Self { vacated: Instant::now(), held_since: card.since }
    }

    /// Returns once no other process has been online at the card's address for [`GRACE`], or the
    /// one that is has offered it, and it is this process's turn.
    pub async fn wait_until_free(
        &mut self,
        look: &mut Connection,
        card: &OwnCard,
        ballot: Ballot<'_>,
        reporter: &mut Reporter,
    ) -> Result<(), A2AError> {
        look.request(Request::Subscribe(vec![card.topic.clone()])).await?;
        let earliest = Instant::now() + RETAINED_DELAY;
        // Of several processes that lost the broker together, one goes first and the others see it.
        let grace = GRACE + Duration::from_millis(fastrand::u64(..1000));
        let mut free_at = Some(earliest.max(self.vacated + grace));
        let mut is_brokers_word = false;
        loop {
            let message = match free_at {
                None => {
                    let message = next_sighting(look, card, is_brokers_word).await;
                    self.vacated = Instant::now();
                    message?
                }
                Some(deadline) => match look.receive_before(deadline).await? {
                    Some(message) => message,
                    None if reporter.state() != RegistrationState::StandingBy => return Ok(()),
                    None => {
                        free_at = Some(Instant::now() + ROUND);
                        let is_won = ballot.is_won().await;
                        match look.receive_before(Instant::now()).await? {
                            Some(message) => message,
                            None if is_won => return Ok(()),
                            None => continue,
                        }
                    }
                },
            };
            is_brokers_word = Presence::of(&message).source == Some(StatusSource::Broker);
            let from_rival = !card.is_author_of(&message) && !self.is_relic(&message);
            let sighting = if from_rival { Sighting::of(&message) } else { Sighting::Vacant };
            if from_rival {
                self.vacated = Instant::now();
            }
            if sighting != Sighting::Vacant {
                reporter.set(RegistrationState::StandingBy);
            }
            // Those that stand by go to the ballot together, so that none cuts a later one short.
            let is_standing_by = reporter.state() == RegistrationState::StandingBy;
            free_at = match sighting {
                Sighting::Held => None,
                Sighting::Offered => Some(self.vacated),
                Sighting::Vacant if is_standing_by => Some(earliest.max(self.vacated + GRACE)),
                Sighting::Vacant => Some(earliest.max(self.vacated + grace)),
            };
        }
    }

    /// A broker that crashed can restore the online card of a process that we replaced long ago.
    /// No will would ever mark that one offline.
    fn is_relic(&self, message: &Publish) -> bool {
        let before_our_time = |since| since < self.held_since.saturating_sub(CLOCK_SKEW_SECONDS);
        message.retain && Presence::of(message).since.is_some_and(before_our_time)
    }
}

/// EMQX sets a card's status as it delivers it, and sends nothing when the agent says goodbye.
async fn next_sighting(
    look: &mut Connection,
    card: &OwnCard,
    is_brokers_word: bool,
) -> Result<Publish, A2AError> {
    loop {
        match timeout(REREAD_INTERVAL, look.receive()).await {
            Ok(message) => return message,
            Err(_) if is_brokers_word => {
                look.request(Request::Subscribe(vec![card.topic.clone()])).await?;
            }
            Err(_) => {}
        }
    }
}
