//! The task behind a registration: it stands by, holds the address, and begins again whenever its
//! connection ends, until it is stopped.

use std::convert::Infallible;
use std::sync::Arc;

use a2akit_core::A2AError;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use super::RegistrationState;
use super::card::OwnCard;
use super::departure::{Departure, Stop};
use super::process::AgentProcess;
use super::refresher::RefreshRequest;
use super::reporter::Reporter;
use super::session::RegisteredSession;
use super::standby::StandbyMonitor;
use super::timing::{SETTLE_TIME, SHUTDOWN_TIMEOUT};
use crate::connection::{Backoff, Connection};

pub(super) struct RegistrationTask {
    pub process: Arc<AgentProcess>,
    pub reporter: Reporter,
    /// Whether this process is the replica that should hold the address. It is always true without replicas.
    pub lease: watch::Receiver<bool>,
    pub refreshes: mpsc::UnboundedReceiver<RefreshRequest>,
    /// When this process last took the address, in seconds of Unix time. While this is `None`, it has
    /// just started or been given the lease, and so takes the address from whoever holds it.
    pub held_since: Option<u64>,
    /// The connection, except while a [`RegisteredSession`] has it.
    pub connection: Option<Connection>,
}

impl RegistrationTask {
    /// `has_left` is dropped once the address has been left.
    pub async fn run(mut self, stop: Stop, has_left: oneshot::Sender<()>) {
        let out_of_time = async {
            stop.leave.cancelled().await;
            sleep(SHUTDOWN_TIMEOUT).await;
        };
        tokio::select! {
            () = self.register_and_leave(&stop) => {}
            () = out_of_time => tracing::warn!("the broker did not confirm the shutdown in time"),
        }
        self.reporter.set(RegistrationState::Stopped);

        if let Some(dispatcher) = self.process.dispatcher.clone() {
            dispatcher.begin_stopping();
            drop(has_left);
            let all_answered = async {
                stop.disconnect.cancelled().await;
                dispatcher.flush().await;
            };
            tokio::select! {
                biased;
                () = all_answered => {}
                never = self.stay_connected() => match never {},
            }
        }
        if let Some(connection) = self.connection {
            connection.close().await;
        }
    }

    async fn register_and_leave(&mut self, stop: &Stop) {
        let has_withdrawn = self.keep_registered(stop).await;
        if !has_withdrawn
            && stop.departure() == Departure::LastReplica
            && let Err(error) = self.withdraw_siblings_card().await
        {
            tracing::warn!(%error, "cannot see to it that no replica's card is left");
        }
    }

    /// Returns when it is stopped, and tells whether it then left the address as its holder.
    async fn keep_registered(&mut self, stop: &Stop) -> bool {
        let mut backoff = Backoff::new();
        let mut logged = None;
        while !stop.leave.is_cancelled() {
            let outcome = match stop.leave.run_until_cancelled(self.stand_by()).await {
                Some(Ok(card)) => self.hold(card, stop).await,
                Some(Err(error)) => Err(error),
                None => return false,
            };
            let Err(error) = outcome else { return true };
            self.connection = None;

            let is_refusal = !error.kind().is_transient();
            if is_refusal && self.reporter.start.is_some() {
                self.reporter.end_start(Err(error));
                return false;
            }
            // A long outage gets one line, not one for each attempt.
            let was_registered = self.reporter.state().is_registered();
            if was_registered || logged != Some(error.kind()) {
                tracing::warn!(%error, "the agent is not registered");
                logged = Some(error.kind());
            }
            self.reporter.set(if is_refusal {
                RegistrationState::Refused(error)
            } else {
                RegistrationState::Connecting
            });
            // A displaced process stands by at once, since it has calls to answer.
            if !was_registered {
                stop.leave.run_until_cancelled(sleep(backoff.next_pause())).await;
            }
        }
        false
    }

    /// Waits on a standby connection until the address is this process's to take, and gives the card.
    async fn stand_by(&mut self) -> Result<OwnCard, A2AError> {
        let card = self.process.card().await?;
        match self.watch_address(&card).await {
            Err(error) if error.kind().is_transient() => return Err(error),
            Err(refusal) => self.wait_without_watching(refusal).await,
            Ok(()) => {}
        }
        if let Some(standby) = self.connection.take() {
            standby.close().await;
        }
        // Standing by can last for days, so the card is made again, which serves every refresh.
        while self.refreshes.try_recv().is_ok() {}
        self.process.card().await
    }

    async fn watch_address(&mut self, card: &OwnCard) -> Result<(), A2AError> {
        let standby = self.connection.insert(self.process.connect_as_standby().await?);
        if self.held_since.is_none() && *self.lease.borrow() {
            return Ok(());
        }
        self.process.take_follow_ups(standby).await?;
        loop {
            let has_lease = *self.lease.borrow_and_update();
            if !has_lease {
                self.held_since = None;
                self.reporter.set(RegistrationState::StandingBy);
            } else if self.held_since.is_none() {
                return Ok(());
            }
            let monitor = StandbyMonitor { connection: standby, card };
            let is_free = monitor.wait_until_free(has_lease, self.held_since, &mut self.reporter);
            tokio::select! {
                Ok(()) = self.lease.changed() => {}
                outcome = is_free => return outcome,
            }
        }
    }

    /// A broker may admit only the agent's own client id. That must not keep the agent out.
    async fn wait_without_watching(&mut self, refusal: A2AError) {
        if !*self.lease.borrow() {
            tracing::warn!(error = %refusal, "this replica stands by with no connection");
            self.reporter.set(RegistrationState::StandingBy);
            if self.lease.wait_for(|has_lease| *has_lease).await.is_err() {
                std::future::pending::<()>().await;
            }
        } else if self.held_since.is_some()
            && self.reporter.state() == RegistrationState::Connecting
        {
            tracing::warn!(error = %refusal, "cannot see whether another process holds the address");
            sleep(SETTLE_TIME).await;
        }
    }

    /// Holds the address for the life of one connection. `Ok` means that it was stopped.
    async fn hold(&mut self, card: OwnCard, stop: &Stop) -> Result<(), A2AError> {
        // Not cancelled by `stop`: a connection dropped halfway would leave its will behind.
        let connection = self.process.connect_as_holder(&card).await?;
        self.held_since = Some(card.since);
        let session = RegisteredSession::new(&self.process, connection, card, &mut self.reporter);
        self.connection = session.hold(stop, &mut self.refreshes).await?;
        Ok(())
    }

    async fn withdraw_siblings_card(&mut self) -> Result<(), A2AError> {
        let card = self.process.card().await?;
        let connection = match &mut self.connection {
            Some(standby) => standby,
            None => {
                let standby = self.connection.insert(self.process.connect_as_standby().await?);
                self.process.take_follow_ups(standby).await?;
                standby
            }
        };
        StandbyMonitor { connection, card: &card }.withdraw_when_free(&self.process).await
    }

    /// Keeps some connection open for the calls that are still running, whoever takes the address.
    async fn stay_connected(&mut self) -> Infallible {
        let mut backoff = Backoff::new();
        loop {
            if let Some(connection) = &mut self.connection {
                while connection.receive().await.is_ok() {}
                self.connection = None;
            }
            if let Ok(standby) = self.process.connect_as_standby().await {
                _ = self.process.take_follow_ups(self.connection.insert(standby)).await;
            }
            sleep(backoff.next_pause()).await;
        }
    }
}
