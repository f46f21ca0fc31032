//! Reading a topic that is not A2A's, such as the telemetry that an agent watches.

use std::fmt;

use a2akit_core::A2AError;
use bytes::Bytes;
use tokio::time::{Instant, sleep_until};

use crate::connection::{Backoff, Connection, Endpoint, Request};
use crate::{AgentAddress, BrokerOptions};

/// The messages under a topic filter, on a connection of their own that comes back by itself.
/// What is published while it is down is missed.
pub struct Subscription {
    endpoint: Endpoint,
    client: AgentAddress,
    filter: String,
    group: Option<String>,
    connection: Option<Connection>,
    backoff: Backoff,
    next_attempt: Instant,
}

/// A message from a [`Subscription`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicMessage {
    /// Where it was published.
    pub topic: String,
    /// What it holds.
    pub payload: Bytes,
    /// Whether the broker had retained it from before, and sends it again at each connect.
    pub retained: bool,
}

impl Subscription {
    /// Subscribes. A broker that is down is no error: [`next`](Self::next) keeps trying.
    pub async fn start(
        broker: impl Into<BrokerOptions>,
        filter: impl Into<String>,
    ) -> Result<Self, A2AError> {
        Self::open(broker.into().check()?, None, filter.into()).await
    }

    /// Joins a shared subscription at QoS 1: each message goes to one member of `group`, and no
    /// retained message is sent. A broker that has no shared subscriptions is an error.
    pub async fn shared(
        broker: impl Into<BrokerOptions>,
        group: impl Into<String>,
        filter: impl Into<String>,
    ) -> Result<Self, A2AError> {
        let group = group.into();
        if group.is_empty() || group.contains(['/', '+', '#', '\0']) {
            return Err(A2AError::invalid_config(format!(
                "the group {group:?} must be a name with no '/', '+' or '#'"
            )));
        }
        Self::open(broker.into().check()?, Some(group), filter.into()).await
    }

    async fn open(
        endpoint: Endpoint,
        group: Option<String>,
        filter: String,
    ) -> Result<Self, A2AError> {
        if !rumqttc::v5::mqttbytes::valid_filter(&filter) {
            return Err(A2AError::invalid_config(format!(
                "{filter:?} is not an MQTT topic filter"
            )));
        }
        let client = endpoint.client_id("reader");
        let (backoff, next_attempt) = (Backoff::new(), Instant::now());
        let mut subscription =
            Self { endpoint, client, filter, group, connection: None, backoff, next_attempt };
        match subscription.connect().await {
            Err(refusal) if !refusal.kind().is_transient() => Err(refusal),
            _ => Ok(subscription),
        }
    }

    /// The next message. Cancelling this loses nothing.
    pub async fn next(&mut self) -> TopicMessage {
        loop {
            let Some(connection) = &mut self.connection else {
                sleep_until(self.next_attempt).await;
                _ = self.connect().await;
                continue;
            };
            match connection.receive().await {
                Ok(it) => {
                    return TopicMessage {
                        topic: String::from_utf8_lossy(&it.topic).into(),
                        payload: it.payload,
                        retained: it.retain && self.group.is_none(),
                    };
                }
                Err(error) => {
                    tracing::warn!(%error, filter = self.filter, "the subscription is reconnecting")
                }
            }
            self.connection = None;
        }
    }

    async fn connect(&mut self) -> Result<(), A2AError> {
        self.next_attempt = Instant::now() + self.backoff.next_pause();
        let connection = Connection::open(&self.endpoint, &self.client, None).await?;
        let request = match &self.group {
            Some(group) => Request::Listen(format!("$share/{group}/{}", self.filter)),
            None => Request::Subscribe(vec![self.filter.clone()]),
        };
        connection.request(request).await?;
        self.connection = Some(connection);
        Ok(())
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Subscription");
        fields.field("filter", &self.filter).field("group", &self.group).finish_non_exhaustive()
    }
}
