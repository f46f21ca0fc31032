//! This process as the broker sees it: its card, and its two kinds of connection.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard};
use rumqttc::v5::mqttbytes::v5::LastWill;
use tokio::sync::watch;

use super::RegistrationOptions;
use super::card::OwnCard;
use crate::AgentAddress;
use crate::calls::{RequestDispatcher, Role};
use crate::connection::{Connection, Endpoint, Route, Sender};

type MakeCard = Box<dyn Fn(IpAddr) -> AgentCard + Send + Sync>;

/// What stays the same for the life of a registration.
pub(super) struct AgentProcess {
    pub endpoint: Endpoint,
    pub address: AgentAddress,
    pub keep_card: bool,
    pub dispatcher: Option<Arc<RequestDispatcher>>,
    /// The latest connection, on which replies and events go out.
    pub sender: watch::Sender<Option<Arc<Sender>>>,
    instance: String,
    make_card: MakeCard,
}

impl AgentProcess {
    pub fn new(options: RegistrationOptions, make_card: MakeCard) -> Result<Self, A2AError> {
        let RegistrationOptions { broker, address, keep_card, pool, responder, .. } = options;
        let endpoint = broker.check()?;
        let instance = uuid::Uuid::new_v4().simple().to_string();
        let sender = watch::Sender::new(None);
        let dispatcher = responder.map(|responder| {
            let (pool, topics) = (pool.as_deref(), &endpoint.topics);
            RequestDispatcher::new(responder, &address, &instance, pool, topics, sender.subscribe())
        });
        let dispatcher = dispatcher.transpose()?;
        Ok(Self { endpoint, address, keep_card, dispatcher, sender, instance, make_card })
    }

    /// Makes and checks the card. A mistake in it is reported even while the broker cannot be found.
    pub async fn card(&self) -> Result<OwnCard, A2AError> {
        let route = Route::to(&self.endpoint).await;
        let found = route.as_ref().ok().copied();
        let card = (self.make_card)(found.map_or(Ipv4Addr::UNSPECIFIED.into(), |it| it.local));
        let topic = self.endpoint.topics.card(self.address.as_str());
        let card = OwnCard::new(&card, found, topic, &self.instance)?;
        route?;
        if let Some(sender) = &*self.sender.borrow() {
            card.check_fits(sender.max_packet_bytes, self.endpoint.login_bytes(&self.address))?;
        }
        Ok(card)
    }

    /// Connects under the address, which disconnects any process that holds it.
    pub async fn connect_as_holder(&self, card: &OwnCard) -> Result<Connection, A2AError> {
        self.connect(&self.address, Some(card.will())).await
    }

    /// Connects under a client id of this process's own, which displaces nobody.
    pub async fn connect_as_standby(&self) -> Result<Connection, A2AError> {
        let configured = self.endpoint.client_address.clone();
        let client_id = configured.unwrap_or_else(|| self.address.standby(&self.instance));
        self.connect(&client_id, None).await
    }

    /// Lets the requesters whose calls this process has taken reach it on a standby connection.
    pub async fn take_follow_ups(&self, standby: &Connection) -> Result<(), A2AError> {
        let Some(dispatcher) = &self.dispatcher else { return Ok(()) };
        match dispatcher.subscribe(standby, Role::Standby).await {
            Err(error) if !error.kind().is_transient() => {
                tracing::warn!(%error, "callers cannot reach this process while it stands by");
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn connect(
        &self,
        client_id: &AgentAddress,
        will: Option<LastWill>,
    ) -> Result<Connection, A2AError> {
        let intercept = match &self.dispatcher {
            Some(dispatcher) => dispatcher.intercept(),
            None => Box::new(Some),
        };
        let connection = Connection::open_with(&self.endpoint, client_id, will, intercept).await?;
        self.sender.send_replace(Some(connection.sender()));
        Ok(connection)
    }
}
