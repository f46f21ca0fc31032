//! Keeping one agent's card on the broker.
//!
//! A process has one connection at a time. Under the agent's address it is the holder (`session`).
//! Under a client id of its own it stands by (`standby`), and goes on answering the calls that it has
//! taken. `task` moves between the two.

mod card;
mod departure;
mod events;
mod process;
mod refresher;
mod reporter;
mod session;
mod standby;
mod task;
mod timing;

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use a2akit_core::{A2AError, AgentCard, ErrorKind};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;
use tracing::Instrument;

pub use self::departure::Departure;
use self::departure::Stop;
pub use self::events::EventPublisher;
use self::process::AgentProcess;
pub use self::refresher::CardRefresher;
use self::reporter::Reporter;
use self::task::RegistrationTask;
use crate::calls::Responder;
use crate::{AgentAddress, BrokerOptions};

/// Where to register, and as whom.
#[derive(Clone, Debug)]
#[must_use]
pub struct RegistrationOptions {
    broker: BrokerOptions,
    address: AgentAddress,
    keep_card: bool,
    pool: Option<String>,
    responder: Option<Arc<dyn Responder>>,
    lease: watch::Receiver<bool>,
}

impl RegistrationOptions {
    /// Registers at `address` on `broker`, and clears the card at shutdown.
    pub fn new(broker: impl Into<BrokerOptions>, address: AgentAddress) -> Self {
        let (_, lease) = watch::channel(true);
        Self {
            broker: broker.into(),
            address,
            keep_card: false,
            pool: None,
            responder: None,
            lease,
        }
    }

    /// The address to register at.
    pub fn address(&self) -> &AgentAddress {
        &self.address
    }

    /// Leaves the card on the broker at shutdown, marked offline, as the MQTT profile suggests.
    pub fn keep_card_at_shutdown(mut self, keep: bool) -> Self {
        self.keep_card = keep;
        self
    }

    /// Also takes a share of the requests to this pool of the agent's unit.
    pub fn pool(mut self, name: impl Into<String>) -> Self {
        self.pool = Some(name.into());
        self
    }

    /// Answers the requests to the agent's address, on the registration's connection.
    pub fn serve(mut self, responder: Arc<dyn Responder>) -> Self {
        self.responder = Some(responder);
        self
    }

    /// Lets a lease choose which of several replicas holds the address. The value says whether this
    /// process has it.
    ///
    /// Without the lease, the process stands by, unless nobody is online at the address for 3 to 4 s.
    /// When it gets the lease, it takes the address at once. When it loses it, it serves on until the
    /// next holder connects.
    pub fn lease(mut self, lease: watch::Receiver<bool>) -> Self {
        self.lease = lease;
        self
    }

    /// The broker.
    pub fn broker(&self) -> &BrokerOptions {
        &self.broker
    }

    /// The pool's name, if there is one.
    pub fn pool_name(&self) -> Option<&str> {
        self.pool.as_deref()
    }
}

/// How a [`Registration`] stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RegistrationState {
    /// The broker is not connected. The registration keeps trying.
    Connecting,
    /// The card is on the broker, marked online, and has been read back.
    Registered,
    /// Another process holds the address or its lease. This one takes over when that one goes.
    StandingBy,
    /// Someone has deleted the card. It stays deleted until the next connect.
    Deleted,
    /// The credentials, the certificate or the card were refused. The registration keeps trying.
    Refused(A2AError),
    /// The registration has shut down.
    Stopped,
}

impl RegistrationState {
    /// Every [`name`](Self::name).
    pub const NAMES: &[&str] =
        &["connecting", "registered", "standing-by", "deleted", "refused", "stopped"];

    /// The state in a word, for logs and metrics.
    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Connecting => 0,
            Self::Registered => 1,
            Self::StandingBy => 2,
            Self::Deleted => 3,
            Self::Refused(_) => 4,
            Self::Stopped => 5,
        }]
    }

    /// Whether callers can find this process through the broker.
    pub fn is_registered(&self) -> bool {
        matches!(self, Self::Registered)
    }
}

/// Two refusals are equal if their kinds and messages are.
impl PartialEq for RegistrationState {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Refused(a), Self::Refused(b)) => {
                (a.kind(), a.message()) == (b.kind(), b.message())
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Eq for RegistrationState {}

/// Keeps an agent's card on a broker, through broker restarts and rolling deploys.
///
/// If the process dies, the broker marks the card offline. Dropping the registration shuts it down
/// in the background, which needs the runtime to live on.
#[must_use = "the card is cleared when this is dropped"]
pub struct Registration {
    process: Arc<AgentProcess>,
    broker: BrokerOptions,
    state: watch::Receiver<RegistrationState>,
    refresher: CardRefresher,
    departure: Arc<OnceLock<Departure>>,
    leave: DropGuard,
    has_left: oneshot::Receiver<()>,
    disconnect: DropGuard,
    task: JoinHandle<()>,
}

impl Registration {
    /// Registers a card, and takes the address over from any process that holds it.
    ///
    /// `card` is called before each connect, with this machine's IP address on the route to the
    /// broker. While there is no route it gets 0.0.0.0, and the card is only checked.
    ///
    /// Returns once the card has been read back from the broker. If the broker is down, it returns
    /// after one attempt, in the state [`Connecting`](RegistrationState::Connecting). A replica
    /// without the [lease](RegistrationOptions::lease) returns once it stands by.
    ///
    /// # Errors
    ///
    /// The options are invalid, the broker refuses the credentials or the card, a certificate is
    /// refused, or the card is invalid, too large, or has a URL that callers could not reach.
    pub async fn start(
        options: RegistrationOptions,
        card: impl Fn(IpAddr) -> AgentCard + Send + Sync + 'static,
    ) -> Result<Self, A2AError> {
        let (broker, lease) = (options.broker.clone(), options.lease.clone());
        let process = Arc::new(AgentProcess::new(options, Box::new(card))?);
        let (states, state) = watch::channel(RegistrationState::Connecting);
        let (start, first_outcome) = oneshot::channel();
        let (requests, refreshes) = mpsc::unbounded_channel();
        let task = RegistrationTask {
            process: process.clone(),
            reporter: Reporter { state: states, start: Some(start) },
            lease,
            refreshes,
            held_since: None,
            connection: None,
        };
        let stop = Stop::default();
        let (leaving, has_left) = oneshot::channel();
        let span = tracing::info_span!("registration", address = %process.address);
        let registration = Self {
            task: tokio::spawn(task.run(stop.clone(), leaving).instrument(span)),
            refresher: CardRefresher {
                process: Arc::downgrade(&process),
                requests,
                state: state.clone(),
            },
            process,
            broker,
            state,
            departure: stop.departure,
            leave: stop.leave.drop_guard(),
            has_left,
            disconnect: stop.disconnect.drop_guard(),
        };
        first_outcome.await.map_err(|_| {
            A2AError::new(ErrorKind::Internal, "the registration's task ended while starting")
        })??;
        Ok(registration)
    }

    /// The address that the card is registered at.
    pub fn address(&self) -> &AgentAddress {
        &self.process.address
    }

    /// The broker that it is registered on.
    pub fn broker(&self) -> &BrokerOptions {
        &self.broker
    }

    /// The state now.
    pub fn state(&self) -> RegistrationState {
        self.state.borrow().clone()
    }

    /// The state as it changes.
    pub fn watch(&self) -> watch::Receiver<RegistrationState> {
        self.state.clone()
    }

    /// A handle for replacing the card while the registration runs.
    pub fn card_refresher(&self) -> CardRefresher {
        self.refresher.clone()
    }

    /// A handle for publishing on the agent's event topic.
    pub fn event_publisher(&self) -> EventPublisher {
        let topic = self.process.endpoint.topics.events(self.address());
        EventPublisher { topic, sender: self.process.sender.subscribe() }
    }

    /// Clears the card, waits for the broker's acknowledgement, and disconnects.
    ///
    /// It gives up after three seconds. A card that another process holds is left alone.
    pub async fn shutdown(self) {
        self.shutdown_around(Departure::Alone, async {}).await;
    }

    /// Leaves the address as `departure` says, does `work`, and only then disconnects, so that
    /// calls can still be answered. `work` begins within three seconds.
    pub async fn shutdown_around(self, departure: Departure, work: impl Future<Output = ()>) {
        self.departure.get_or_init(|| departure);
        drop(self.leave);
        _ = self.has_left.await;
        work.await;
        drop(self.disconnect);
        // An error is a panic in the card's closure, which has been reported already.
        _ = self.task.await;
    }
}

impl std::fmt::Debug for Registration {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Registration").field(self.address()).field(&self.state()).finish()
    }
}
