use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{ConnAck, ConnectReturnCode, LastWill, Packet, Publish};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, EventLoop, MqttOptions};
use rumqttc::{NetworkOptions, TlsConfiguration, Transport};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout, timeout_at};

use super::capabilities::Capabilities;
use super::driver::{Driver, Intercept, Link};
use super::{Endpoint, Receipt, Request, Sender, failure};
use crate::AgentAddress;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_millis(50);
/// A broker notices a vanished agent after one and a half times this.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// MQTT's own limit. Under any lower one, a single large message would cost the connection.
pub(super) const MAX_PACKET_BYTES: u32 = (256 << 20) - 1;
pub(super) const MAX_QUEUED_REQUESTS: u16 = 1024;
/// Room for a whole snapshot, so that reading goes on while its owner is busy.
const MAX_UNREAD_MESSAGES: usize = 1 << 17;

/// One network connection with a clean session. It never reconnects: its owner opens another.
///
/// Dropping it closes the socket, and so makes the broker publish the will.
pub(crate) struct Connection {
    sender: Arc<Sender>,
    inbox: mpsc::Receiver<Publish>,
    driver: JoinHandle<()>,
    has_will: bool,
}

impl Connection {
    pub async fn open(
        endpoint: &Endpoint,
        client_id: &AgentAddress,
        will: Option<LastWill>,
    ) -> Result<Self, A2AError> {
        Self::open_with(endpoint, client_id, will, Box::new(Some)).await
    }

    /// Opens a connection whose messages go to `intercept` first.
    pub async fn open_with(
        endpoint: &Endpoint,
        client_id: &AgentAddress,
        will: Option<LastWill>,
        intercept: Intercept,
    ) -> Result<Self, A2AError> {
        let has_will = will.is_some();
        let options = mqtt_options(endpoint, client_id).await?;
        let (client, mut events, ack) = connect(options, will).await.map_err(|cause| {
            let error = failure::while_connecting(&endpoint.url, &cause);
            match *cause {
                ConnectionError::ConnectionRefused(ConnectReturnCode::TopicNameInvalid) => {
                    endpoint.prefix_check.advise(error)
                }
                _ => error,
            }
        })?;
        let capabilities = Capabilities::announced(ack.and_then(|it| it.properties).as_ref());
        // A broker may turn the keep-alive off, which rumqttc takes for pings with no pause.
        if events.options.keep_alive().is_zero() {
            events.options.set_keep_alive(KEEP_ALIVE);
        }
        let link = Arc::<Mutex<Link>>::default();
        let (deliver, inbox) = mpsc::channel(MAX_UNREAD_MESSAGES);
        let driver =
            tokio::spawn(Driver::new(endpoint, link.clone(), deliver, intercept).run(events));
        let sender = Arc::new(Sender::new(endpoint, client, link, capabilities));
        Ok(Self { sender, inbox, driver, has_will })
    }

    /// Queues requests back to back: the driver reads nothing until all are in its queue.
    pub fn send<const N: usize>(&self, requests: [Request; N]) -> [Receipt; N] {
        self.sender.send(requests)
    }

    /// Fails if the broker has announced that it keeps no retained messages.
    pub fn require_retain(&self) -> Result<(), A2AError> {
        self.sender.capabilities.require_retain(&self.sender.url)
    }

    /// A way to send on this connection from other tasks. It does not keep the connection open.
    pub fn sender(&self) -> Arc<Sender> {
        self.sender.clone()
    }

    /// Sends one request, and waits for the broker to accept it.
    pub async fn request(&self, request: Request) -> Result<(), A2AError> {
        let [receipt] = self.send([request]);
        receipt.accepted().await
    }

    /// Proves that the broker is alive and has handled all that went before, with no side effect.
    pub async fn round_trip(&self) -> Result<(), A2AError> {
        self.request(Request::Unsubscribe("never-subscribed".into())).await
    }

    /// The next message, or why there will be none. Cancelling this loses nothing.
    pub async fn receive(&mut self) -> Result<Publish, A2AError> {
        self.inbox.recv().await.ok_or_else(|| self.sender.why_ended())
    }

    /// The next message, or `None` if the broker is alive and has had none to send by `deadline`.
    pub async fn receive_before(&mut self, deadline: Instant) -> Result<Option<Publish>, A2AError> {
        if let Ok(message) = timeout_at(deadline, self.receive()).await {
            return message.map(Some);
        }
        // Silence alone may only mean that the broker, the network or this process is slow.
        self.round_trip().await?;
        Ok(self.inbox.try_recv().ok())
    }

    /// Says goodbye, so that the broker discards the will.
    pub async fn close(mut self) {
        self.inbox.close();
        let sent = timeout(CLOSE_TIMEOUT, self.request(Request::Disconnect)).await;
        if self.has_will && matches!(sent, Ok(Ok(()))) {
            // Closing with unread data resets the connection, which can lose the DISCONNECT. So
            // read on until the broker hangs up, but only briefly, since rmqtt never does.
            let _ = timeout(LINGER, &mut self.driver).await;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
        self.sender.end();
    }
}

/// A broker states its Maximum QoS only after the CONNECT, so a will may need a second attempt.
async fn connect(
    mut options: MqttOptions,
    mut will: Option<LastWill>,
) -> Result<(AsyncClient, EventLoop, Option<ConnAck>), Box<ConnectionError>> {
    loop {
        if let Some(will) = &will {
            options.set_last_will(will.clone());
        }
        let (client, mut events) = AsyncClient::new(options.clone(), MAX_QUEUED_REQUESTS.into());
        match (events.poll().await, &mut will) {
            (Ok(Event::Incoming(Packet::ConnAck(ack))), _) => {
                return Ok((client, events, Some(ack)));
            }
            (Ok(_), _) => return Ok((client, events, None)),
            (
                Err(ConnectionError::ConnectionRefused(ConnectReturnCode::QoSNotSupported)),
                Some(will),
            ) if will.qos != QoS::AtMostOnce => will.qos = QoS::AtMostOnce,
            (Err(error), _) => return Err(error.into()),
        }
    }
}

async fn mqtt_options(endpoint: &Endpoint, id: &AgentAddress) -> Result<MqttOptions, A2AError> {
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    let mut options = MqttOptions::new(id.as_str(), endpoint.url.host_name(), endpoint.url.port);
    options
        .set_network_options(network)
        .set_connection_timeout(CONNECT_TIMEOUT.as_secs())
        .set_keep_alive(KEEP_ALIVE)
        .set_max_packet_size(Some(MAX_PACKET_BYTES))
        // rumqttc allocates a slot for each, and allows 65,535 by default.
        .set_outgoing_inflight_upper_limit(MAX_QUEUED_REQUESTS);
    if let Some(credentials) = &endpoint.credentials {
        options.set_credentials(&credentials.user, &credentials.password);
    }
    if endpoint.url.tls {
        let files = endpoint.tls.clone();
        let config = spawn_blocking(move || files.load()).await.map_err(|error| {
            A2AError::new(ErrorKind::Internal, "TLS cannot be set up").with_source(error)
        })??;
        options.set_transport(Transport::Tls(TlsConfiguration::Rustls(Arc::new(config))));
    }
    Ok(options)
}
