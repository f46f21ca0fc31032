//! An MQTT 5 client that sends exactly the packets that a test asks for.
//!
//! The registry's tests use it too.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::v5::mqttbytes::v5::{
    Connect, ConnectReturnCode, Filter, LastWill, Login, Packet, Publish, PublishProperties,
    Subscribe,
};
use rumqttc::v5::mqttbytes::{Error, QoS};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Fails the test, rather than hang it, if an event never comes.
pub async fn in_time<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(90), event).await.expect("the event never came")
}

/// A retained message at QoS 1.
pub fn retained(topic: &str, payload: impl AsRef<[u8]>, properties: &[(&str, &str)]) -> Publish {
    let user_properties = properties.iter().map(|&(k, v)| (k.to_owned(), v.to_owned())).collect();
    let properties = Some(PublishProperties { user_properties, ..Default::default() });
    let message = Publish::new(topic, QoS::AtLeastOnce, payload.as_ref().to_vec(), properties);
    Publish { retain: true, pkid: 1, ..message }
}

pub fn property<'a>(message: &'a Publish, name: &str) -> Option<&'a str> {
    let all = &message.properties.as_ref()?.user_properties;
    all.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

pub struct RawClient {
    socket: TcpStream,
    unread: BytesMut,
    marker_topic: String,
}

impl RawClient {
    pub async fn connect(broker: SocketAddr) -> Self {
        let client_id = format!("test/raw/{}", uuid::Uuid::new_v4().simple());
        Self::open(broker, &client_id, None, None).await.unwrap()
    }

    pub async fn open(
        broker: SocketAddr,
        client_id: &str,
        will: Option<LastWill>,
        login: Option<Login>,
    ) -> Result<Self, ConnectReturnCode> {
        let client_id = client_id.to_owned();
        let connect = Connect { keep_alive: 600, client_id, clean_start: true, properties: None };
        Self::open_with(broker, connect, will, login).await
    }

    pub async fn open_with(
        broker: SocketAddr,
        connect: Connect,
        will: Option<LastWill>,
        login: Option<Login>,
    ) -> Result<Self, ConnectReturnCode> {
        let (mut client, _) = Self::handshake(broker, connect, will, login).await?;
        client.subscribe(Filter::new(&client.marker_topic, QoS::AtMostOnce)).await;
        Ok(client)
    }

    /// Sends the CONNECT and nothing else, and gives the CONNACK's Session Present.
    pub async fn handshake(
        broker: SocketAddr,
        connect: Connect,
        will: Option<LastWill>,
        login: Option<Login>,
    ) -> Result<(Self, bool), ConnectReturnCode> {
        let socket = TcpStream::connect(broker).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let marker_topic = format!("$a2a/v1/reply/{}/marker", connect.client_id);
        let mut client = Self { socket, unread: BytesMut::new(), marker_topic };
        client.send([Packet::Connect(connect, will, login)]).await;
        let Some(Packet::ConnAck(ack)) = client.next().await else { panic!("no CONNACK came") };
        if ack.code != ConnectReturnCode::Success {
            return Err(ack.code);
        }
        Ok((client, ack.session_present))
    }

    pub async fn send(&mut self, packets: impl IntoIterator<Item = Packet>) {
        let mut bytes = BytesMut::new();
        for packet in packets {
            packet.write(&mut bytes, None).unwrap();
        }
        self.send_bytes(&bytes).await;
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).await.unwrap();
    }

    /// The next packet, or `None` once the broker has hung up.
    pub async fn next(&mut self) -> Option<Packet> {
        loop {
            match Packet::read(&mut self.unread, None) {
                Err(Error::InsufficientBytes(_)) => {}
                packet => return Some(packet.unwrap()),
            }
            self.unread.reserve(1 << 16);
            in_time(self.socket.read_buf(&mut self.unread)).await.ok().filter(|read| *read > 0)?;
        }
    }

    pub async fn next_message(&mut self) -> Publish {
        loop {
            if let Packet::Publish(message) = self.next().await.expect("the broker hung up") {
                return message;
            }
        }
    }

    /// Returns once the broker has handled them all.
    pub async fn publish(&mut self, messages: impl IntoIterator<Item = Publish>) {
        self.exchange(messages.into_iter().map(Packet::Publish)).await;
    }

    /// Returns the retained messages that match.
    pub async fn subscribe(&mut self, filter: Filter) -> Vec<Publish> {
        let subscribe = Subscribe { pkid: 2, ..Subscribe::new(filter, None) };
        self.exchange([Packet::Subscribe(subscribe)]).await
    }

    /// Sends packets with a marker right behind them, and returns the messages ahead of the marker.
    pub async fn exchange(&mut self, packets: impl IntoIterator<Item = Packet>) -> Vec<Publish> {
        let marker = Publish::new(&self.marker_topic, QoS::AtMostOnce, "", None);
        self.send(packets.into_iter().chain([Packet::Publish(marker)])).await;
        let mut messages = Vec::new();
        loop {
            match self.next_message().await {
                marker if marker.topic == self.marker_topic => return messages,
                message => messages.push(message),
            }
        }
    }
}
