//! Receiving an agent's requests, and starting the work on each.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Waker};
use std::time::Duration;

use a2akit_core::A2AError;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{AbortHandle, Abortable};
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::replier::ReturnAddress;
use super::{IncomingRequest, Replier, Responder};
use crate::AgentAddress;
use crate::address::check_part;
use crate::calls::property::{self, flag};
use crate::connection::{Connection, Intercept, Request, Sender, Topics, user_property};

/// How long a stopping process waits for its last replies to go out.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a requester may take between two requests of one call, such as a retry and the
/// subscription that follows it.
const FOLLOW_UP_TIME: Duration = Duration::from_millis(500);
const MAX_CORRELATION_BYTES: usize = 1024;
/// Brokers may limit the name of a shared subscription's group to this.
const MAX_GROUP_BYTES: usize = 64;

const PROBE_REPLY: &str =
    r#"{"jsonrpc":"2.0","id":0,"error":{"code":-32001,"message":"the task was not found"}}"#;
const WRONG_STORE_REPLY: &str = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32004,"message":"the request is for another process of this agent","data":{"a2a_error":"responder_unavailable"}}}"#;

/// Which of a process's two connections requests arrive on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The process holds the address, and takes all of the agent's requests.
    Holder,
    /// It takes only the requests that are sent to this very process, about the calls that it has.
    Standby,
}

/// Lives as long as the registration, so that replies go on over its next connection.
pub(crate) struct RequestDispatcher {
    responder: Arc<dyn Responder>,
    address: AgentAddress,
    instance: String,
    store: String,
    topics: Topics,
    own_topic: String,
    standby_topic: String,
    pool_filter: Option<String>,
    sender: watch::Receiver<Option<Arc<Sender>>>,
    is_stopping: AtomicBool,
    is_standby: AtomicBool,
    /// How many requests have arrived.
    received: AtomicU64,
    /// Each request that is being answered holds a receiver.
    busy: watch::Sender<()>,
    open_calls: Mutex<HashMap<ReturnAddress, AbortHandle>>,
}

impl RequestDispatcher {
    /// `sender` gives the process's current connection.
    pub fn new(
        responder: Arc<dyn Responder>,
        address: &AgentAddress,
        instance: &str,
        pool: Option<&str>,
        topics: &Topics,
        sender: watch::Receiver<Option<Arc<Sender>>>,
    ) -> Result<Arc<Self>, A2AError> {
        if let Some(pool) = pool {
            check_part("pool", pool)?;
        }
        Ok(Arc::new(Self {
            store: responder.store_id().unwrap_or_else(|| instance.to_owned()),
            responder,
            address: address.clone(),
            instance: instance.to_owned(),
            topics: topics.clone(),
            own_topic: topics.requests(address),
            standby_topic: topics.requests(&address.standby(instance)),
            pool_filter: pool.map(|pool| {
                format!("$share/{}/{}", group(address, pool), topics.pool(address, pool))
            }),
            sender,
            is_stopping: AtomicBool::new(false),
            is_standby: AtomicBool::new(false),
            received: AtomicU64::new(0),
            busy: watch::Sender::new(()),
            open_calls: Mutex::default(),
        }))
    }

    /// Takes the requests out of a connection's messages.
    pub fn intercept(self: &Arc<Self>) -> Intercept {
        let dispatcher = self.clone();
        Box::new(move |message| {
            if !dispatcher.topics.is_request(&message.topic) {
                return Some(message);
            }
            dispatcher.receive(message);
            None
        })
    }

    /// Subscribes to requests on a new connection.
    pub async fn subscribe(&self, connection: &Connection, role: Role) -> Result<(), A2AError> {
        self.is_standby.store(role == Role::Standby, Relaxed);
        if role == Role::Standby {
            return connection.request(Request::Listen(self.standby_topic.clone())).await;
        }
        connection.request(Request::Listen(self.own_topic.clone())).await?;
        if let Some(filter) = &self.pool_filter {
            connection.request(Request::Listen(filter.clone())).await?;
        }
        Ok(())
    }

    /// Leaves the pool's new work to its other members. The agent's own topic stays, for its tasks.
    pub fn leave_pool(&self, connection: &Connection) {
        if let Some(filter) = &self.pool_filter {
            connection.send([Request::Unsubscribe(filter.clone())]);
        }
    }

    /// Tells requesters that probe from now on to take their new tasks elsewhere.
    pub fn begin_stopping(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// Waits a moment for the last replies to go out.
    ///
    /// A process that has lost its address also waits for quiet, since the requesters whose calls
    /// were interrupted by that are still catching up with them.
    pub async fn flush(&self) {
        let flushed = async {
            let mut seen = 0;
            loop {
                self.busy.closed().await;
                let received = self.received.load(Relaxed);
                if received == seen || !self.is_standby.load(Relaxed) {
                    return;
                }
                seen = received;
                sleep(FOLLOW_UP_TIME).await;
            }
        };
        _ = timeout(FLUSH_TIMEOUT, flushed).await;
    }

    fn receive(self: &Arc<Self>, mut message: Publish) {
        let Some(caller) = self.return_address(&mut message) else {
            tracing::debug!(
                "a request was dropped: it is retained, or has no response topic under the reply prefix"
            );
            return;
        };
        self.received.fetch_add(1, Relaxed);
        if user_property(&message, property::STOP).is_some() {
            if let Some(call) = self.open_calls.lock().get(&caller) {
                call.abort();
            }
        } else if user_property(&message, property::PROBE).is_some() {
            self.reply_at_once(&caller, PROBE_REPLY, self.identity());
        } else if user_property(&message, property::STORE).is_some_and(|it| it != self.store) {
            self.reply_at_once(&caller, WRONG_STORE_REPLY, vec![flag(property::WRONG_STORE)]);
        } else {
            self.dispatch(caller, message);
        }
    }

    fn return_address(&self, message: &mut Publish) -> Option<ReturnAddress> {
        let properties = message.properties.as_mut()?;
        let topic = properties.response_topic.take()?;
        // A retained request would be run again by every process that takes this address.
        if message.retain || !self.topics.is_reply(&topic) {
            return None;
        }
        Some(ReturnAddress { topic: topic.into(), correlation: properties.correlation_data.take() })
    }

    /// The user properties of a probe's reply.
    fn identity(&self) -> Vec<(String, String)> {
        let mut properties = vec![
            (property::RESPONDER_ID.to_owned(), self.address.agent().to_owned()),
            (property::INSTANCE.to_owned(), self.instance.clone()),
            (property::STORE.to_owned(), self.store.clone()),
        ];
        if self.is_stopping.load(Relaxed) {
            properties.push(flag(property::STOPPING));
        }
        properties
    }

    fn reply_at_once(
        &self,
        caller: &ReturnAddress,
        payload: &'static str,
        properties: Vec<(String, String)>,
    ) {
        if let Some(sender) = &*self.sender.borrow() {
            sender.send_in_background(caller.message(Bytes::from(payload), properties));
        }
    }

    fn dispatch(self: &Arc<Self>, caller: ReturnAddress, message: Publish) {
        let (stop, stopped) = AbortHandle::new_pair();
        let others = {
            let mut open_calls = self.open_calls.lock();
            let others = open_calls.len();
            match open_calls.entry(caller.clone()) {
                // QoS 1 may deliver a request twice.
                Entry::Occupied(_) => return,
                Entry::Vacant(entry) => entry.insert(stop),
            };
            others
        };
        let request = self.request(caller.clone(), message);
        let (dispatcher, busy) = (self.clone(), self.busy.subscribe());
        let mut work = Box::pin(async move {
            let answer = async { dispatcher.responder.clone().respond(request, others).await };
            // The panic hook has reported a panic, and the requester's time-out deals with it.
            _ = Abortable::new(AssertUnwindSafe(answer).catch_unwind(), stopped).await;
            dispatcher.open_calls.lock().remove(&caller);
            drop(busy);
        });
        // Beginning here keeps a task's messages in the order of their arrival.
        if work.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(work);
        }
    }

    fn request(&self, caller: ReturnAddress, message: Publish) -> IncomingRequest {
        let is_pooled = message.topic != self.own_topic && message.topic != self.standby_topic;
        let accepts_batches = user_property(&message, property::ACCEPTS_BATCHES).is_some();
        let correlation_bytes = caller.correlation.as_ref().map_or(0, Bytes::len);
        let mut properties = message.properties.unwrap_or_default();
        properties
            .user_properties
            .retain(|(name, _)| name != property::STORE && name != property::ACCEPTS_BATCHES);
        let lifetime = properties.message_expiry_interval;
        let member = is_pooled.then(|| self.address.clone());
        IncomingRequest {
            payload: message.payload,
            properties: properties.user_properties,
            is_correlated: (1..=MAX_CORRELATION_BYTES).contains(&correlation_bytes),
            is_pooled,
            expires: lifetime.map(|seconds| Instant::now() + Duration::from_secs(seconds.into())),
            replier: Replier::new(self.sender.clone(), caller, member, accepts_batches),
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
