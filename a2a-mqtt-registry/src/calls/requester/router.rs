//! Handing each reply on a requester's connection to the call that it belongs to.
//!
//! All calls share one reply topic, which every agent that is called learns. So a call is known by a
//! random id in its correlation data, which only the agent that got the request has seen.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Recent};
use bytes::Bytes;
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};
use tokio::sync::{OnceCell, mpsc};
use uuid::Uuid;

use super::locator::Destination;
use crate::AgentAddress;
use crate::calls::property::{self, flag};
use crate::connection::{Connection, Endpoint, Receipt, Request, Sender};

/// A reader that falls further behind than either of these loses its call, and asks again when it
/// is ready.
const MAX_UNREAD_MESSAGES: usize = 1 << 15;
const MAX_UNREAD_BYTES: usize = 64 << 20;

/// The calls that are under way on one connection.
pub(super) struct ReplyRouter {
    reply_topic: String,
    sender: Arc<Sender>,
    /// Only a client that makes a call subscribes, as a broker may refuse a mere reader.
    subscribed: OnceCell<()>,
    calls: Arc<Mutex<OpenCalls>>,
    /// The process that last answered at each address, unless a request has failed there since.
    responders: Mutex<Recent<AgentAddress, Option<Arc<Destination>>>>,
}

/// `None` once the connection has ended.
type OpenCalls = Option<HashMap<Uuid, Inbox>>;

struct Inbox {
    messages: mpsc::Sender<Publish>,
    unread_bytes: Arc<AtomicUsize>,
}

/// The part of the router that the connection's task owns, and drops when the connection ends.
struct Receiver {
    reply_topic: String,
    calls: Arc<Mutex<OpenCalls>>,
}

impl Receiver {
    fn deliver(&self, reply: Publish) -> Option<()> {
        let (id, _) = read_correlation(&reply)?;
        let mut calls = self.calls.lock();
        let calls = calls.as_mut()?;
        let inbox = calls.get(&id)?;
        let unread_bytes = inbox.unread_bytes.fetch_add(reply.payload.len(), Relaxed);
        if unread_bytes > MAX_UNREAD_BYTES || inbox.messages.try_send(reply).is_err() {
            calls.remove(&id);
        }
        Some(())
    }

    fn intercept(&self, message: Publish) -> Option<Publish> {
        if message.topic != self.reply_topic {
            return Some(message);
        }
        self.deliver(message);
        None
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        *self.calls.lock() = None;
    }
}

impl ReplyRouter {
    /// Opens a connection whose replies go to their calls.
    pub async fn connect(
        endpoint: &Endpoint,
        client: &AgentAddress,
    ) -> Result<(Connection, Arc<Self>), A2AError> {
        let reply_topic = endpoint.topics.replies(client, &Uuid::new_v4().simple().to_string());
        let calls = Arc::new(Mutex::new(Some(HashMap::new())));
        let receiver = Receiver { reply_topic: reply_topic.clone(), calls: calls.clone() };
        let intercept = Box::new(move |message| receiver.intercept(message));
        let connection = Connection::open_with(endpoint, client, None, intercept).await?;
        let router = Self {
            reply_topic,
            sender: connection.sender(),
            subscribed: OnceCell::new(),
            calls,
            responders: Mutex::default(),
        };
        Ok((connection, Arc::new(router)))
    }

    pub fn is_connected(&self) -> bool {
        self.calls.lock().is_some()
    }

    pub async fn open_exchange(self: Arc<Self>) -> Result<Exchange, A2AError> {
        let subscribe = || {
            let [receipt] = self.sender.send([Request::Listen(self.reply_topic.clone())]);
            receipt.accepted()
        };
        self.subscribed.get_or_try_init(subscribe).await?;
        let (id, unread_bytes) = (Uuid::new_v4(), Arc::new(AtomicUsize::new(0)));
        let (messages, replies) = mpsc::channel(MAX_UNREAD_MESSAGES);
        if let Some(calls) = &mut *self.calls.lock() {
            calls.insert(id, Inbox { messages, unread_bytes: unread_bytes.clone() });
        }
        Ok(Exchange { router: self, id, replies, unread_bytes, attempts: 0 })
    }

    pub fn responder_at(&self, agent: &AgentAddress) -> Option<Arc<Destination>> {
        self.responders.lock().get(agent)?.clone()
    }

    pub fn set_responder(&self, agent: &AgentAddress, responder: Option<Arc<Destination>>) {
        self.responders.lock().insert(agent.clone(), responder);
    }
}

/// One call's attempts on one connection, and the replies to all of them.
pub(super) struct Exchange {
    pub router: Arc<ReplyRouter>,
    id: Uuid,
    replies: mpsc::Receiver<Publish>,
    unread_bytes: Arc<AtomicUsize>,
    /// The number of the latest attempt, from 1.
    pub attempts: u32,
}

impl Exchange {
    /// Publishes another attempt, whose requester will wait for `patience`. After an error, nothing
    /// was sent.
    pub async fn publish(
        &mut self,
        topic: &str,
        payload: Bytes,
        user_properties: Vec<(String, String)>,
        patience: Duration,
    ) -> Result<Receipt, A2AError> {
        self.attempts += 1;
        // A request that has waited much longer than its requester will should not be run.
        let lifetime = patience.as_secs().saturating_add(1).saturating_mul(2);
        let properties = PublishProperties {
            message_expiry_interval: lifetime.try_into().ok(),
            ..self.properties(self.attempts, user_properties)
        };
        let message = Publish::new(topic, QoS::AtLeastOnce, payload, Some(properties));
        self.router.sender.send_for_call(message).await
    }

    /// The next reply, with the number of the attempt that it answers. Cancelling this loses nothing.
    pub async fn receive(&mut self) -> Result<(u32, Publish), A2AError> {
        let reply = self.replies.recv().await.ok_or_else(|| {
            let problem = "the broker's connection was lost, or too many replies went unread";
            A2AError::new(ErrorKind::ConnectionLost, problem)
        })?;
        self.unread_bytes.fetch_sub(reply.payload.len(), Relaxed);
        Ok((read_correlation(&reply).map_or(0, |(_, attempt)| attempt), reply))
    }

    /// Whether replies can still arrive.
    pub fn is_open(&self) -> bool {
        !self.replies.is_closed()
    }

    /// Asks the responder to stop replying to every attempt.
    pub fn stop(&self, topic: &str) {
        for attempt in 1..=self.attempts {
            let properties = self.properties(attempt, vec![flag(property::STOP)]);
            let message = Publish::new(topic, QoS::AtLeastOnce, Bytes::new(), Some(properties));
            self.router.sender.send_in_background(message);
        }
    }

    fn properties(
        &self,
        attempt: u32,
        user_properties: Vec<(String, String)>,
    ) -> PublishProperties {
        PublishProperties {
            response_topic: Some(self.router.reply_topic.clone()),
            // As text, since some responders take nothing else.
            correlation_data: Some(format!("{}.{attempt}", self.id.simple()).into()),
            user_properties,
            ..Default::default()
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(calls) = &mut *self.router.calls.lock() {
            calls.remove(&self.id);
        }
    }
}

/// The call's id and the attempt's number.
fn read_correlation(reply: &Publish) -> Option<(Uuid, u32)> {
    let correlation = reply.properties.as_ref()?.correlation_data.as_ref()?;
    let (id, attempt) = str::from_utf8(correlation).ok()?.split_once('.')?;
    Some((id.parse().ok()?, attempt.parse().ok()?))
}
