//! Watching the card at an address that another process may hold, so that two never fight over it.
//!
//! Brokers do not all say that a connection was taken over, so every lost connection may have been.

use a2akit_core::A2AError;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::{Instant, timeout};

use super::RegistrationState;
use super::card::OwnCard;
use super::process::AgentProcess;
use super::reporter::Reporter;
use super::timing::{CLOCK_SKEW, REREAD_INTERVAL, SETTLE_TIME};
use crate::connection::{Connection, Request};
use crate::discovery::presence::Presence;
use crate::{AgentStatus, StatusSource};

pub(super) struct StandbyMonitor<'a> {
    pub connection: &'a mut Connection,
    pub card: &'a OwnCard,
}

impl StandbyMonitor<'_> {
    /// Returns once no other process has been online at the address for a while.
    ///
    /// A replica without the lease waits longer. It only steps in for a holder that has died or cannot
    /// reach the broker, which the lease may take long to show, or never.
    pub async fn wait_until_free(
        mut self,
        has_lease: bool,
        held_since: Option<u64>,
        reporter: &mut Reporter,
    ) -> Result<(), A2AError> {
        self.read_card().await?;
        // Of several processes that wait, one goes first and the others see it. If two go at once,
        // the one that the broker displaces stands by again.
        let shortest = if has_lease { 1.0 } else { 1.5 };
        let quiet_time = SETTLE_TIME.mul_f32(shortest + fastrand::f32() / 2.0);
        let mut free_at = Some(Instant::now() + quiet_time);
        let mut broker_sets_status = false;
        let mut has_seen_change = false;
        loop {
            let message = match free_at {
                Some(deadline) => match self.connection.receive_before(deadline).await? {
                    Some(message) => message,
                    None => return Ok(()),
                },
                None => self.next_change(broker_sets_status, &mut has_seen_change).await?,
            };
            // A will can overtake the retained card that it replaces, which is then out of date.
            if message.retain && has_seen_change {
                continue;
            }
            has_seen_change |= !message.retain;
            broker_sets_status = Presence::of(&message).source == Some(StatusSource::Broker);
            let is_outdated = held_since.is_some_and(|since| predates(&message, since));
            if self.is_held(&message) && !is_outdated {
                reporter.set(RegistrationState::StandingBy);
                free_at = None;
            } else if free_at.is_none() || !self.card.is_author_of(&message) {
                free_at = Some(Instant::now() + quiet_time);
            }
        }
    }

    /// Withdraws the card that another replica has left, unless a process stays online there.
    ///
    /// That replica's will can land after the withdrawal, which is then made again.
    pub async fn withdraw_when_free(self, process: &AgentProcess) -> Result<(), A2AError> {
        self.read_card().await?;
        let mut deadline = Instant::now() + SETTLE_TIME;
        while let Some(message) = self.connection.receive_before(deadline).await? {
            if self.is_held(&message) {
                continue;
            }
            let is_withdrawn = message.payload.is_empty() || process.keep_card;
            if !is_withdrawn {
                // Only the address's own client id may write its card. This connection has no will.
                let writer = Connection::open(&process.endpoint, &process.address, None).await?;
                let outcome = writer.request(self.card.clear()).await;
                writer.close().await;
                match outcome {
                    // A replica that was taking over has displaced the writer, and will stop too.
                    Err(error) if error.kind().is_transient() => continue,
                    outcome => outcome?,
                }
            }
            deadline = Instant::now() + SETTLE_TIME / 8;
        }
        Ok(())
    }

    /// Subscribing, or subscribing again, makes the broker send the retained card.
    async fn read_card(&self) -> Result<(), A2AError> {
        self.connection.request(Request::Subscribe(vec![self.card.topic.clone()])).await
    }

    /// EMQX sets a card's status as it delivers it, and sends nothing when the agent says goodbye.
    async fn next_change(
        &mut self,
        broker_sets_status: bool,
        has_seen_change: &mut bool,
    ) -> Result<Publish, A2AError> {
        loop {
            match timeout(REREAD_INTERVAL, self.connection.receive()).await {
                Ok(message) => return message,
                Err(_) if broker_sets_status => {
                    *has_seen_change = false;
                    self.read_card().await?;
                }
                Err(_) => {}
            }
        }
    }

    /// Whether the message shows another process online.
    fn is_held(&self, message: &Publish) -> bool {
        !message.payload.is_empty()
            && Presence::of(message).status == AgentStatus::Online
            && !self.card.is_author_of(message)
    }
}

/// A broker that crashed can restore the online card of a process that we replaced long ago. No will
/// would ever mark that one offline.
fn predates(message: &Publish, held_since: u64) -> bool {
    let earliest_rival = held_since.saturating_sub(CLOCK_SKEW.as_secs());
    message.retain && Presence::of(message).since.is_some_and(|since| since < earliest_rival)
}
