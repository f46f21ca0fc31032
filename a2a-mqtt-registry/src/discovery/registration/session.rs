//! Holding an address, for the life of one connection.

use std::convert::Infallible;

use a2akit_core::{A2AError, ErrorKind};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::RegistrationState;
use super::card::OwnCard;
use super::departure::{Departure, Stop};
use super::process::AgentProcess;
use super::refresher::RefreshRequest;
use super::reporter::Reporter;
use super::timing::SETTLE_TIME;
use crate::AgentStatus;
use crate::calls::Role;
use crate::connection::{Connection, Request};
use crate::discovery::presence::Presence;

pub(super) struct RegisteredSession<'a> {
    process: &'a AgentProcess,
    connection: Connection,
    card: OwnCard,
    reporter: &'a mut Reporter,
    /// Whether the card may be on the broker through this connection.
    has_published: bool,
    may_republish: Instant,
}

impl<'a> RegisteredSession<'a> {
    pub fn new(
        process: &'a AgentProcess,
        connection: Connection,
        card: OwnCard,
        reporter: &'a mut Reporter,
    ) -> Self {
        let may_republish = Instant::now();
        Self { process, connection, card, reporter, has_published: false, may_republish }
    }

    /// Keeps the card online until the connection fails, or until `stop`, when it leaves the
    /// address and gives the connection back, unless a successor has displaced it.
    pub async fn hold(
        mut self,
        stop: &Stop,
        refreshes: &mut mpsc::UnboundedReceiver<RefreshRequest>,
    ) -> Result<Option<Connection>, A2AError> {
        let outcome = match stop.leave.run_until_cancelled(self.keep_online(refreshes)).await {
            Some(Err(error)) => Err(error),
            None => self.leave(stop.departure()).await,
        };
        match outcome {
            Ok(()) => Ok(Some(self.connection)),
            Err(error) if error.kind() == ErrorKind::Timeout => Err(error),
            Err(error) => {
                // After a refusal, the will must not put the refused card there after all.
                self.connection.close().await;
                let is_handed_over = error.kind() == ErrorKind::ConnectionLost
                    && stop.departure() == Departure::OthersRemain;
                if is_handed_over { Ok(None) } else { Err(error) }
            }
        }
    }

    async fn keep_online(
        &mut self,
        refreshes: &mut mpsc::UnboundedReceiver<RefreshRequest>,
    ) -> Result<Infallible, A2AError> {
        // Whoever sees the card may call at once.
        if let Some(dispatcher) = &self.process.dispatcher {
            dispatcher.subscribe(&self.connection, Role::Holder).await?;
        }
        self.has_published = true;
        self.connection.request(self.card.publish(AgentStatus::Online)).await?;
        self.read_back().await?;
        self.reporter.set(RegistrationState::Registered);
        loop {
            let message = tokio::select! {
                message = self.connection.receive() => message?,
                Some(request) = refreshes.recv() => {
                    // If this costs the connection, the next message tells.
                    _ = request.send(self.refresh_card().await);
                    continue;
                }
            };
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
        let deadline = Instant::now() + SETTLE_TIME;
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
            self.process
                .endpoint
                .prefix_check
                .advise(A2AError::new(ErrorKind::InvalidCard, message))
        }))
    }

    async fn refresh_card(&mut self) -> Result<(), A2AError> {
        let card = self.process.card().await?;
        // A card that was deleted stays so.
        if self.reporter.state().is_registered() {
            match self.connection.request(card.publish(AgentStatus::Online)).await {
                // The next connection publishes it.
                Err(error) if error.kind() == ErrorKind::ConnectionLost => {}
                outcome => outcome?,
            }
        }
        self.card = card;
        Ok(())
    }

    /// The will of the process that we displaced can land after our card. The pause keeps a broker
    /// that marks every copy offline from causing a flood.
    async fn republish(&mut self) -> Result<(), A2AError> {
        sleep_until(self.may_republish).await;
        self.may_republish = Instant::now() + SETTLE_TIME / 4;
        self.connection.request(self.card.publish(AgentStatus::Online)).await
    }

    /// Safe in a takeover: once displaced, this connection can no longer reach the broker.
    async fn leave(&mut self, departure: Departure) -> Result<(), A2AError> {
        if let Some(dispatcher) = &self.process.dispatcher {
            dispatcher.leave_pool(&self.connection);
        }
        let is_deleted = self.reporter.state() == RegistrationState::Deleted;
        let last_word = if departure == Departure::OthersRemain {
            if is_deleted || !self.has_published {
                return Ok(());
            }
            // Staying connected keeps the card online and the calls answered until the successor
            // connects, which ends this with an error.
            let deadline = Instant::now() + SETTLE_TIME / 2;
            while self.connection.receive_before(deadline).await?.is_some() {}
            self.card.publish(AgentStatus::Offline)
        } else if self.process.keep_card && !is_deleted {
            self.card.publish(AgentStatus::Offline)
        } else {
            self.card.clear()
        };
        // An echo of this message would still be on its way when the socket closes.
        let unsubscribe = Request::Unsubscribe(self.card.topic.clone());
        let [_, receipt] = self.connection.send([unsubscribe, last_word]);
        receipt.accepted().await
    }
}
