//! Where an agent's requests arrive.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use a2akit_core::A2AError;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{AbortHandle, Abortable, BoxFuture};
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Replier, STOP};
use crate::AgentAddress;
use crate::address::check_part;
use crate::connection::{Connection, Intercept, Request, Sender, Topics, user_property};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_CORRELATION_BYTES: usize = 1024;
/// Brokers may limit the name of a shared subscription's group to this.
const MAX_GROUP_BYTES: usize = 64;

/// Answers an agent's requests.
pub trait Responder: Send + Sync + 'static {
    /// The work of answering. It begins on the connection's task, so it must soon wait or yield.
    /// `others` is how many requests are being answered beside this one.
    fn respond(self: Arc<Self>, request: IncomingRequest, others: usize) -> BoxFuture<'static, ()>;
}

/// A request with a place to reply to.
pub struct IncomingRequest {
    /// The JSON-RPC request.
    pub payload: Bytes,
    /// Its MQTT user properties.
    pub properties: Vec<(String, String)>,
    /// Whether it has correlation data of 1 to 1,024 bytes, as it must.
    pub is_correlated: bool,
    /// Whether it came through the agent's pool.
    pub is_pooled: bool,
    /// When its requester no longer wants it run.
    pub expires: Option<Instant>,
    /// Sends the replies.
    pub replier: Replier,
}

/// What a registration serves.
#[derive(Clone)]
pub(crate) struct Service(pub Arc<dyn Responder>);

impl fmt::Debug for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Responder")
    }
}

/// A call's response topic and correlation data.
type CallKey = (String, Option<Bytes>);

/// Lives as long as the registration, so that replies go on over its next connection.
pub(crate) struct Desk {
    responder: Arc<dyn Responder>,
    address: AgentAddress,
    topics: Topics,
    own_topic: String,
    pool_filter: Option<String>,
    sender: watch::Sender<Option<Arc<Sender>>>,
    /// Each request that is being answered holds a receiver.
    busy: watch::Sender<()>,
    answering: Arc<Mutex<HashMap<CallKey, AbortHandle>>>,
}

impl Desk {
    pub fn new(
        service: Service,
        address: &AgentAddress,
        pool: Option<&str>,
        topics: &Topics,
    ) -> Result<Arc<Self>, A2AError> {
        pool.map(|pool| check_part("pool", pool)).transpose()?;
        Ok(Arc::new(Self {
            responder: service.0,
            address: address.clone(),
            topics: topics.clone(),
            own_topic: topics.requests(address),
            pool_filter: pool.map(|pool| {
                format!("$share/{}/{}", group(address, pool), topics.pool(address, pool))
            }),
            sender: watch::Sender::new(None),
            busy: watch::Sender::new(()),
            answering: Arc::default(),
        }))
    }

    pub fn intercept(self: &Arc<Self>) -> Intercept {
        let desk = self.clone();
        Box::new(move |message| {
            if !desk.topics.is_request(&message.topic) {
                return Some(message);
            }
            desk.receive(message);
            None
        })
    }

    /// Begins to take requests on a new connection.
    pub async fn open(&self, connection: &Connection) -> Result<(), A2AError> {
        self.reply_on(connection);
        for filter in [&self.own_topic].into_iter().chain(&self.pool_filter) {
            connection.request(Request::Listen(filter.clone())).await?;
        }
        Ok(())
    }

    /// Sends the replies on this connection from now on.
    pub fn reply_on(&self, connection: &Connection) {
        self.sender.send_replace(Some(connection.sender()));
    }

    /// Whether any request is being answered.
    pub fn is_busy(&self) -> bool {
        !self.busy.is_closed()
    }

    /// Leaves the pool's new work to its other members. The agent's own topic stays, for its tasks.
    pub fn leave_pool(&self, connection: &Connection) {
        if let Some(filter) = &self.pool_filter {
            connection.send([Request::Unsubscribe(filter.clone())]);
        }
    }

    /// Waits a moment for the last replies to go out.
    pub async fn flush(&self) {
        _ = tokio::time::timeout(FLUSH_TIMEOUT, self.busy.closed()).await;
    }

    fn receive(&self, message: Publish) {
        let (is_stop, is_pooled) =
            (user_property(&message, STOP).is_some(), message.topic != self.own_topic.as_bytes());
        let properties = message.properties.unwrap_or_default();
        // A retained request would be run again by every process that takes this address.
        let Some(topic) = properties
            .response_topic
            .filter(|topic| !message.retain && self.topics.is_reply(topic))
        else {
            return tracing::debug!(
                "a request was dropped: it is retained, or has no response topic under the reply prefix"
            );
        };
        let correlation = properties.correlation_data;
        let is_correlated = correlation
            .as_ref()
            .is_some_and(|data| (1..=MAX_CORRELATION_BYTES).contains(&data.len()));
        let key = (topic.clone(), correlation.clone());

        let mut answering = self.answering.lock();
        let others = answering.len();
        let (stop, stopped) = AbortHandle::new_pair();
        match answering.entry(key.clone()) {
            Entry::Occupied(first) if is_stop => return first.get().abort(),
            // QoS 1 may deliver a request twice.
            Entry::Occupied(_) => return,
            Entry::Vacant(_) if is_stop => return,
            Entry::Vacant(room) => room.insert(stop),
        };
        drop(answering);

        let lifetime =
            properties.message_expiry_interval.map(|seconds| Duration::from_secs(seconds.into()));
        let request = IncomingRequest {
            payload: message.payload,
            properties: properties.user_properties,
            is_correlated,
            is_pooled,
            expires: lifetime.map(|lifetime| Instant::now() + lifetime),
            replier: Replier::new(
                self.sender.subscribe(),
                topic,
                correlation,
                is_pooled.then(|| self.address.clone()),
            ),
        };
        let (work, answering) =
            (self.responder.clone().respond(request, others), self.answering.clone());
        let busy = self.busy.subscribe();
        let mut work =
            Abortable::new(work, stopped).map(move |_| drop((answering.lock().remove(&key), busy)));
        // Beginning here keeps a task's messages in the order of their arrival.
        if work.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(work);
        }
    }
}

/// The group that the profile recommends, which every member of the pool arrives at by itself.
fn group(member: &AgentAddress, pool: &str) -> String {
    let name = format!("a2a.{}.{}.{pool}", member.org(), member.unit());
    if name.len() <= MAX_GROUP_BYTES {
        return name;
    }
    // FNV-1a, as the hash must be the same in every build.
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{name:.kept$}.{hash:08x}", kept = MAX_GROUP_BYTES - 9)
}
