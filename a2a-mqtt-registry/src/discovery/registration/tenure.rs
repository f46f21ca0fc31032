//! Holding an address, for the life of one connection.

use std::convert::Infallible;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use tokio::time::{Instant, sleep_until};

use super::RegistrationState;
use super::card::OwnCard;
use super::departure::{Departure, Stop};
use super::lookout::RETAINED_DELAY;
use super::reporter::Reporter;
use crate::AgentStatus;
use crate::calls::Desk;
use crate::connection::{Connection, Request};
use crate::discovery::presence::Presence;

const READ_BACK_TIME: Duration = Duration::from_secs(2);
/// Keeps a broker that marks every copy offline from causing a flood.
const REPUBLISH_INTERVAL: Duration = Duration::from_millis(500);
/// How long a stopping replica waits for a successor.
const HANDOVER_TIME: Duration = Duration::from_millis(1500);

pub(super) struct Tenure<'a> {
    connection: Connection,
    card: &'a OwnCard,
    desk: Option<&'a Desk>,
    reporter: &'a mut Reporter,
    may_republish: Instant,
}

impl<'a> Tenure<'a> {
    pub fn new(
        connection: Connection,
        card: &'a OwnCard,
        desk: Option<&'a Desk>,
        reporter: &'a mut Reporter,
    ) -> Self {
        Self { connection, card, desk, reporter, may_republish: Instant::now() }
    }

    /// Keeps the card online until the connection fails, or until `stop`, when it leaves the
    /// address and gives the connection back, unless a successor has displaced it.
    pub async fn hold(
        mut self,
        stop: &Stop,
        keep_card: bool,
    ) -> Result<Option<Connection>, A2AError> {
        let outcome = match stop.signal.run_until_cancelled(self.keep_online()).await {
            Some(Err(error)) => Err(error),
            None if stop.departure() == Departure::OthersRemain => match self.hand_over().await {
                Err(error) if error.kind() == ErrorKind::ConnectionLost => return Ok(None),
                outcome => outcome,
            },
            None => self.withdraw(keep_card).await,
        };
        let Err(error) = outcome else { return Ok(Some(self.connection)) };
        // After a refusal, the will must not put the refused card there after all.
        if error.kind() != ErrorKind::Timeout {
            self.connection.close().await;
        }
        Err(error)
    }

    async fn keep_online(&mut self) -> Result<Infallible, A2AError> {
        // Whoever sees the card may call at once.
        if let Some(desk) = self.desk {
            desk.open(&self.connection).await?;
        }
        self.connection.request(self.card.publish(AgentStatus::Online)).await?;
        self.read_back().await?;
        self.reporter.set(RegistrationState::Registered);
        loop {
            let message = self.connection.receive().await?;
            if message.payload.is_empty() {
                self.reporter.set(RegistrationState::Deleted);
            } else if Presence::of(&message).status == AgentStatus::Offline {
                self.republish().await?;
            } else {
                self.reporter.set(RegistrationState::Registered);
            }
        }
    }

    /// EMQX acknowledges a card that it refuses, so only the retained copy is proof.
    async fn read_back(&mut self) -> Result<(), A2AError> {
        let subscribe = Request::Subscribe(vec![self.card.topic.clone()]);
        let mut failure = self.connection.request(subscribe).await.err();
        let mut saw_a_card = false;
        let deadline = Instant::now() + READ_BACK_TIME;
        while failure.is_none() {
            let Some(message) = self.connection.receive_before(deadline).await? else { break };
            saw_a_card = true;
            let offline = Presence::of(&message).status == AgentStatus::Offline;
            if !offline && self.card.is_in(&message) {
                return Ok(());
            } else if offline && Instant::now() < deadline {
                failure = self.republish().await.err();
            }
        }
        if !saw_a_card {
            // It may be there unseen, and would stay online with no agent behind it.
            self.connection.request(self.card.clear()).await?;
        }
        Err(failure.unwrap_or_else(|| {
            let message = format!(
                "the broker acknowledged the card but does not return it: it fails the broker's \
                 validation, or this client may not read {}",
                self.card.topic
            );
            A2AError::new(ErrorKind::InvalidCard, message)
        }))
    }

    /// The will of the process that we displaced can land after our card.
    async fn republish(&mut self) -> Result<(), A2AError> {
        sleep_until(self.may_republish).await;
        self.may_republish = Instant::now() + REPUBLISH_INTERVAL;
        self.connection.request(self.card.publish(AgentStatus::Online)).await
    }

    /// Offers the address, and waits to be displaced. Staying connected meanwhile keeps the card
    /// online, and keeps the will in force in case this process dies.
    async fn hand_over(&mut self) -> Result<(), A2AError> {
        self.desk.inspect(|desk| desk.leave_pool(&self.connection));
        if !self.reporter.state().is_registered() && !self.finds_a_card().await? {
            return Ok(());
        }
        // If the offer is refused, the card must still be marked offline.
        if self.connection.request(self.card.offer()).await.is_ok() {
            let deadline = Instant::now() + HANDOVER_TIME;
            while let Some(message) = self.connection.receive_before(deadline).await? {
                if message.payload.is_empty() {
                    return Ok(());
                }
            }
        }
        self.last_word(self.card.publish(AgentStatus::Offline)).await
    }

    /// The last replica may have cleared the card while this one was taking over.
    async fn finds_a_card(&mut self) -> Result<bool, A2AError> {
        self.connection.request(Request::Subscribe(vec![self.card.topic.clone()])).await?;
        let message = self.connection.receive_before(Instant::now() + RETAINED_DELAY).await?;
        Ok(message.is_some_and(|message| !message.payload.is_empty()))
    }

    /// Safe in a takeover: once displaced, this connection can no longer reach the broker.
    async fn withdraw(&self, keep_card: bool) -> Result<(), A2AError> {
        self.desk.inspect(|desk| desk.leave_pool(&self.connection));
        let keep_card = keep_card && self.reporter.state() != RegistrationState::Deleted;
        self.last_word(self.card.withdrawal(keep_card)).await
    }

    async fn last_word(&self, request: Request) -> Result<(), A2AError> {
        // An echo of this message would still be on its way when the socket closes.
        let unsubscribe = Request::Unsubscribe(self.card.topic.clone());
        let [_, withdrawal] = self.connection.send([unsubscribe, request]);
        withdrawal.accepted().await
    }
}
