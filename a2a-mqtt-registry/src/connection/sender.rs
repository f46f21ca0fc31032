//! The sending half of a connection.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use futures::FutureExt;
use parking_lot::Mutex;
use rumqttc::v5::AsyncClient;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Publish, RetainForwardRule};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::capabilities::Capabilities;
use super::driver::{Link, Waiter};
use super::endpoint::BrokerUrl;
use super::prefix_check::PrefixCheck;
use super::session::MAX_QUEUED_REQUESTS;
use super::{Endpoint, failure};

const ACK_TIMEOUT: Duration = Duration::from_secs(10);
/// Calls may have this many messages unacknowledged. The rest of the queue is for the card.
const CALL_WINDOW: usize = MAX_QUEUED_REQUESTS as usize / 4;

pub(crate) enum Request {
    Publish(Publish),
    /// At QoS 0, where Mosquitto does not cut a snapshot short at its queue's length.
    Subscribe(Vec<String>),
    /// At QoS 1. Retained messages are not replayed, and new ones keep their flag.
    Listen(String),
    Unsubscribe(String),
    Disconnect,
}

impl Request {
    pub(super) fn subscribed_filters(&self) -> &[String] {
        match self {
            Self::Subscribe(filters) => filters,
            Self::Listen(filter) => std::slice::from_ref(filter),
            _ => &[],
        }
    }
}

pub(crate) struct Sender {
    pub(super) url: BrokerUrl,
    pub(super) capabilities: Capabilities,
    prefix_check: Arc<PrefixCheck>,
    client: AsyncClient,
    link: Arc<Mutex<Link>>,
    pub max_packet_bytes: usize,
    window: Arc<Semaphore>,
}

impl Sender {
    pub(super) fn new(
        endpoint: &Endpoint,
        client: AsyncClient,
        link: Arc<Mutex<Link>>,
        capabilities: Capabilities,
    ) -> Self {
        Self {
            url: endpoint.url.clone(),
            capabilities,
            prefix_check: endpoint.prefix_check.clone(),
            client,
            link,
            max_packet_bytes: capabilities.max_packet_bytes,
            window: Arc::new(Semaphore::new(CALL_WINDOW)),
        }
    }

    pub fn send<const N: usize>(&self, requests: [Request; N]) -> [Receipt; N] {
        let mut link = self.link.lock();
        requests.map(|request| self.enqueue(&mut link, request, None))
    }

    /// Queues a message of a call once there is room. Its receipt is an `Unreachable` error if the
    /// broker says that nobody is subscribed.
    pub async fn send_for_call(&self, mut message: Publish) -> Result<Receipt, A2AError> {
        self.check_size(&mut message)?;
        let place = self.window.clone().acquire_owned().await.map_err(|_| self.why_ended())?;
        let mut link = self.link.lock();
        link.ended.clone().map_or_else(
            || Ok(self.enqueue(&mut link, Request::Publish(message), Some(place))),
            Err,
        )
    }

    /// Like [`send_for_call`](Self::send_for_call), for a caller that cannot wait.
    pub fn send_in_background(self: &Arc<Self>, message: Publish) {
        let sender = self.clone();
        let mut sending = Box::pin(async move { drop(sender.send_for_call(message).await) });
        // Trying at once keeps it ahead of whatever the caller sends next.
        if sending.as_mut().now_or_never().is_none()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(sending);
        }
    }

    /// Refuses a message that the broker would hang up on.
    pub fn check_size(&self, message: &mut Publish) -> Result<(), A2AError> {
        // A packet id counts only if it is set. rumqttc replaces this one.
        message.pkid = 1;
        let (bytes, limit) = (message.size(), self.max_packet_bytes);
        if bytes <= limit {
            return Ok(());
        }
        let problem = format!(
            "a message of {bytes} bytes is over the broker's limit of {limit} bytes: send less at \
             a time, or raise the broker's max_packet_size"
        );
        Err(A2AError::new(ErrorKind::LimitExceeded, problem))
    }

    /// Fails what is queued and all that follows, for a connection whose driver was stopped.
    pub(super) fn end(&self) {
        let error = self.why_ended();
        let mut link = self.link.lock();
        link.unsent.drain(..).for_each(|waiter| drop(waiter.tell.send(Err(error.clone()))));
        link.ended = Some(error);
    }

    pub fn why_ended(&self) -> A2AError {
        let ended = self.link.lock().ended.clone();
        ended.unwrap_or_else(|| failure::lost(&self.url, &"its task has stopped"))
    }

    fn enqueue(
        &self,
        link: &mut Link,
        request: Request,
        call: Option<OwnedSemaphorePermit>,
    ) -> Receipt {
        let (tell, outcome) = oneshot::channel();
        let is_publish = matches!(request, Request::Publish(_));
        let is_retained = matches!(&request, Request::Publish(message) if message.retain);
        match self.queue(link, request) {
            Ok(()) => {
                link.has_published |= is_publish;
                link.unsent.push_back(Waiter { tell, call, is_retained });
            }
            Err(error) => drop(tell.send(Err(error))),
        }
        let prefix_check = is_publish.then(|| self.prefix_check.clone());
        Receipt { url: self.url.clone(), prefix_check, outcome }
    }

    fn queue(&self, link: &mut Link, mut request: Request) -> Result<(), A2AError> {
        if let Some(error) = &link.ended {
            return Err(error.clone());
        }
        self.capabilities.check(&self.url, &request)?;
        if let Request::Publish(message) = &mut request {
            if self.capabilities.qos == QoS::AtMostOnce {
                message.qos = QoS::AtMostOnce;
            }
            self.check_size(message)?;
        }
        link.dotted_topics.note(&request);
        let queued = match request {
            Request::Publish(Publish { topic, qos, retain, payload, properties, .. }) => {
                let (topic, properties) =
                    (String::from_utf8_lossy(&topic), properties.unwrap_or_default());
                self.client.try_publish_with_properties(topic, qos, retain, payload, properties)
            }
            Request::Subscribe(filters) => self
                .client
                .try_subscribe_many(filters.into_iter().map(|f| Filter::new(f, QoS::AtMostOnce))),
            Request::Listen(filter) => self.client.try_subscribe_many([Filter {
                preserve_retain: true,
                retain_forward_rule: RetainForwardRule::Never,
                ..Filter::new(filter, self.capabilities.qos)
            }]),
            Request::Unsubscribe(filter) => self.client.try_unsubscribe(filter),
            Request::Disconnect => self.client.try_disconnect(),
        };
        queued.map_err(|_| failure::lost(&self.url, &"it takes no more requests"))
    }
}

/// The broker's answer to a request. The request goes out whether or not this is awaited.
pub(crate) struct Receipt {
    url: BrokerUrl,
    /// Only for a publish.
    prefix_check: Option<Arc<PrefixCheck>>,
    outcome: oneshot::Receiver<Result<(), A2AError>>,
}

impl Receipt {
    pub async fn accepted(self) -> Result<(), A2AError> {
        match timeout(ACK_TIMEOUT, self.outcome).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(failure::lost(&self.url, &"its task has stopped")),
            Err(_) => Err(match &self.prefix_check {
                Some(check) => check.note_failure(failure::silent(&self.url)),
                None => failure::silent(&self.url),
            }),
        }
    }

    /// The answer, if it has come.
    pub fn answer(&mut self) -> Option<Result<(), A2AError>> {
        self.outcome.try_recv().ok()
    }
}
