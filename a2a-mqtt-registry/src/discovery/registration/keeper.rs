//! The task behind a registration: it connects, and connects again, until it is stopped.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, AgentCard};
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use super::ballot::Ballot;
use super::card::OwnCard;
use super::departure::{Departure, Stop};
use super::lookout::Lookout;
use super::reporter::{Reporter, StartOutcome};
use super::sweep::Sweep;
use super::tenure::Tenure;
use super::{RegistrationOptions, RegistrationState};
use crate::AgentAddress;
use crate::calls::Desk;
use crate::connection::{Backoff, Connection, Endpoint, Intercept, Route};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

type MakeCard = Box<dyn Fn(IpAddr) -> AgentCard + Send + Sync>;

pub(super) struct Keeper {
    endpoint: Endpoint,
    address: AgentAddress,
    keep_card: bool,
    make_card: MakeCard,
    pub desk: Option<Arc<Desk>>,
    /// The connection, between the card's withdrawal and the keeper's end.
    withdrawn: Option<Connection>,
    instance: String,
    reporter: Reporter,
    /// `None` until we have held the address. Until then we are the newcomer, and just take it.
    lookout: Option<Lookout>,
}

impl Keeper {
    pub fn new(
        options: RegistrationOptions,
        make_card: MakeCard,
    ) -> Result<(Self, watch::Receiver<RegistrationState>), A2AError> {
        let (state, watcher) = watch::channel(RegistrationState::Connecting);
        let endpoint = options.broker.check()?;
        let desk = |service| {
            Desk::new(service, &options.address, options.pool.as_deref(), &endpoint.topics)
        };
        let keeper = Self {
            desk: options.service.map(desk).transpose()?,
            withdrawn: None,
            endpoint,
            address: options.address,
            keep_card: options.keep_card,
            make_card,
            instance: uuid::Uuid::new_v4().simple().to_string(),
            reporter: Reporter { state, start: None },
            lookout: None,
        };
        Ok((keeper, watcher))
    }

    pub async fn run(
        mut self,
        start: StartOutcome,
        stop: Stop,
        hand_over: oneshot::Sender<Connection>,
    ) {
        self.reporter.start = Some(start);
        let out_of_time = async {
            stop.signal.cancelled().await;
            sleep(SHUTDOWN_TIMEOUT).await;
        };
        let life = async {
            self.keep_registered(&stop).await;
            self.depart(stop.departure()).await;
        };
        tokio::select! {
            () = life => {}
            () = out_of_time => tracing::warn!("the broker did not confirm the shutdown in time"),
        }
        if let Some(Err(unwanted)) =
            self.withdrawn.take().map(|connection| hand_over.send(connection))
        {
            unwanted.close().await;
        }
        self.reporter.set(RegistrationState::Stopped);
    }

    async fn keep_registered(&mut self, stop: &Stop) {
        let mut backoff = Backoff::new();
        let mut logged = None;
        while let Err(error) = self.attempt(stop).await {
            let refused = !error.kind().is_transient();
            if refused && self.reporter.start.is_some() {
                return self.reporter.end_start(Err(error));
            }
            // A long outage gets one line, not one for each attempt.
            if self.reporter.state().is_registered() || logged != Some(error.kind()) {
                tracing::warn!(%error, "the agent is not registered");
                logged = Some(error.kind());
            }
            self.reporter.set(match refused {
                true => RegistrationState::Refused(error),
                false => RegistrationState::Connecting,
            });
            self.reporter.end_start(Ok(()));
            if stop.signal.run_until_cancelled(sleep(backoff.next_pause())).await.is_none() {
                return;
            }
        }
    }

    /// Holds the address for the life of one connection. `Ok` means that it was stopped.
    async fn attempt(&mut self, stop: &Stop) -> Result<(), A2AError> {
        let Some(card) = stop.signal.run_until_cancelled(self.prepare()).await.transpose()? else {
            return Ok(());
        };
        // Not cancelled by `stop`: a connection dropped halfway would leave its will behind.
        let intercept =
            self.desk.as_ref().map_or_else(|| Box::new(Some) as Intercept, Desk::intercept);
        let connection =
            Connection::open_with(&self.endpoint, &self.address, Some(card.will()), intercept)
                .await?;
        let tenure = Tenure::new(connection, &card, self.desk.as_deref(), &mut self.reporter);
        let outcome = tenure.hold(stop, self.keep_card).await;
        self.lookout = Some(Lookout::after_holding(&card));
        outcome.map(|connection| self.withdrawn = connection)
    }

    /// What a replica has left to do, whether or not it held the address.
    async fn depart(&mut self, departure: Departure) {
        if departure == Departure::Alone {
            return;
        }
        // Before the sweep, which can take seconds.
        if let Err(error) = self.reconnect_for_replies().await {
            tracing::warn!(%error, "the calls that are still running get no replies");
        }
        if departure == Departure::LastReplica
            && let Err(error) = self.sweep().await
        {
            tracing::warn!(%error, "cannot see to it that no replica's card is left");
        }
    }

    /// The address is a successor's now, but replies can go out under another client id.
    async fn reconnect_for_replies(&mut self) -> Result<(), A2AError> {
        if let Some(desk) = self.desk.as_ref().filter(|it| it.is_busy() && self.withdrawn.is_none())
        {
            let connection = Connection::open(&self.endpoint, &self.address.drain(), None).await?;
            desk.reply_on(self.withdrawn.insert(connection));
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<(), A2AError> {
        let Self { endpoint, address, .. } = self;
        let (card, mut look) = (&self.current_card().await?, self.look().await?);
        let outcome =
            Sweep { endpoint, address, card, keep_card: self.keep_card }.run(&mut look).await;
        look.close().await;
        outcome
    }

    async fn look(&self) -> Result<Connection, A2AError> {
        let look_id = self.endpoint.client_address.clone().unwrap_or_else(|| self.address.look());
        Connection::open(&self.endpoint, &look_id, None).await
    }

    /// Returns the card once the address is ours to take, having looked under another client id.
    async fn prepare(&mut self) -> Result<OwnCard, A2AError> {
        let mut card = self.current_card().await?;
        let mut look = match self.look().await {
            Ok(look) => look,
            Err(error) => return self.without_looking(error).map(|()| card),
        };
        if let Some(lookout) = &mut self.lookout {
            let ballot = Ballot { endpoint: &self.endpoint, client_id: self.address.ballot() };
            let looked =
                lookout.wait_until_free(&mut look, &card, ballot, &mut self.reporter).await;
            looked.or_else(|error| self.without_looking(error))?;
            // Standing by can last for days.
            if self.reporter.state() == RegistrationState::StandingBy {
                card = self.current_card().await?;
            }
        }
        let max_packet_bytes = look.max_packet_bytes();
        look.close().await;
        card.check_fits(max_packet_bytes, self.endpoint.login_bytes(&self.address))?;
        Ok(card)
    }

    /// A broker may admit only the agent's own client id. That must not keep the agent out.
    fn without_looking(&self, error: A2AError) -> Result<(), A2AError> {
        if error.kind().is_transient() {
            return Err(error);
        }
        if self.lookout.is_some() && self.reporter.state() == RegistrationState::Connecting {
            tracing::warn!(%error, "cannot see whether another process holds the address");
        }
        Ok(())
    }

    /// A mistake in the card is reported even while the broker cannot be found.
    async fn current_card(&self) -> Result<OwnCard, A2AError> {
        let route = Route::to(&self.endpoint).await;
        let found = route.as_ref().ok().copied();
        let card = (self.make_card)(found.map_or(Ipv4Addr::UNSPECIFIED.into(), |it| it.local));
        let topic = self.endpoint.topics.card(self.address.as_str());
        let card = OwnCard::new(&card, found, topic, &self.instance)?;
        route.map(|_| card)
    }
}
