use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use a2akit_broker::{Broker, RegistrySettings};
use a2akit_mqtt_registry::{AgentAddress, Registration, RegistrationOptions};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Connect, ConnectProperties, ConnectReturnCode, Filter, LastWill, Login, Packet, PingReq,
    PingResp, PubAckReason, Publish,
};
use serde_json::{Value, json};

use crate::raw_client::{RawClient, in_time, property, retained};

pub const FREE_PORT: &str = "127.0.0.1:0";
pub const AGENT: &str = "com.example/factory-a/ops";
pub const TOPIC: &str = "$a2a/v1/discovery/com.example/factory-a/ops";

pub fn address() -> AgentAddress {
    AGENT.parse().unwrap()
}

pub async fn start(settings: RegistrySettings) -> Broker {
    Broker::builder(FREE_PORT).settings(settings).start().await.unwrap()
}

pub fn card(name: &str) -> Value {
    json!({
        "name": name,
        "description": "Watches the line",
        "version": "1.0.0",
        "url": "https://ops.example/a2a",
        "skills": [{"id": "watch", "name": "Watch", "description": "Watches"}],
    })
}

pub fn card_with_keys_at(url: &str) -> Value {
    let mut card = card("Keyed");
    let params = json!({"securityMetadata": {"jwksUri": url}});
    card["capabilities"] = json!({"extensions": [{"uri": "urn:example:keys", "params": params}]});
    card
}

pub fn will(payload: impl ToString) -> Option<LastWill> {
    Some(LastWill::new(TOPIC, payload.to_string(), QoS::AtLeastOnce, true, None))
}

pub async fn agent(broker: &Broker, will: Option<LastWill>) -> RawClient {
    RawClient::open(broker.local_addr(), AGENT, will, None).await.unwrap()
}

/// A client that follows the agent's card.
pub async fn observer(broker: &Broker) -> RawClient {
    let mut client = RawClient::connect(broker.local_addr()).await;
    client.subscribe(Filter::new(TOPIC, QoS::AtMostOnce)).await;
    client
}

/// A card's message in words, such as `First online broker`.
pub fn words(message: &Publish) -> String {
    let Ok(card) = serde_json::from_slice::<Value>(&message.payload) else { return "gone".into() };
    let [status, source] =
        ["a2a-status", "a2a-status-source"].map(|name| property(message, name).unwrap_or("-"));
    format!("{} {status} {source}", card["name"].as_str().unwrap_or("?"))
}

/// What a new subscriber gets, in words.
pub async fn held(broker: &Broker) -> String {
    let mut client = RawClient::connect(broker.local_addr()).await;
    let cards = client.subscribe(Filter::new(TOPIC, QoS::AtMostOnce)).await;
    cards.first().map_or("gone".into(), words)
}

pub type Verdict = Result<(), (PubAckReason, String)>;

impl RawClient {
    /// Connects, and subscribes to nothing.
    pub async fn log_in(
        broker: SocketAddr,
        id: &str,
        user: &str,
        password: &str,
    ) -> Result<Self, ConnectReturnCode> {
        let client_id = id.to_owned();
        let connect = Connect { keep_alive: 600, client_id, clean_start: true, properties: None };
        Ok(Self::handshake(broker, connect, None, Some(Login::new(user, password))).await?.0)
    }

    /// Connects with a session that lasts an hour, and says whether the broker had it already.
    pub async fn resume(broker: SocketAddr, id: &str, login: Option<Login>) -> (Self, bool) {
        let lasting =
            ConnectProperties { session_expiry_interval: Some(3600), ..Default::default() };
        let (client_id, properties) = (id.to_owned(), Some(lasting));
        let connect = Connect { keep_alive: 600, client_id, clean_start: false, properties };
        let (mut client, is_resumed) = Self::handshake(broker, connect, None, login).await.unwrap();
        if !is_resumed {
            client
                .subscribe(Filter::new(format!("$a2a/v1/reply/{id}/marker"), QoS::AtMostOnce))
                .await;
        }
        (client, is_resumed)
    }

    /// Asserts that the client is connected, and has nothing to read.
    pub async fn ping(&mut self) {
        self.send([Packet::PingReq(PingReq)]).await;
        assert_eq!(self.next().await, Some(Packet::PingResp(PingResp)));
    }

    /// Publishes at QoS 1, and gives the PUBACK's verdict.
    pub async fn offer(&mut self, message: Publish) -> Verdict {
        self.send([Packet::Publish(message)]).await;
        let Some(Packet::PubAck(ack)) = self.next().await else { panic!("no PUBACK came") };
        match ack.reason {
            PubAckReason::Success => Ok(()),
            code => Err((code, ack.properties.and_then(|it| it.reason_string).unwrap_or_default())),
        }
    }

    pub async fn offer_card(&mut self, card: impl ToString) -> Verdict {
        self.offer(retained(TOPIC, card.to_string(), &[])).await
    }

    pub async fn next_words(&mut self) -> String {
        words(&self.next_message().await)
    }
}

#[track_caller]
pub fn assert_refused(verdict: Verdict, code: PubAckReason, cause: &str) {
    let refusal = verdict.unwrap_err();
    assert!(refusal.0 == code && refusal.1.contains(cause), "{refusal:?}");
}

/// Registers as an agent built with a2akit does.
pub async fn register(
    broker: impl Into<a2akit_mqtt_registry::BrokerOptions>,
    name: &str,
) -> Result<Registration, a2akit_core::A2AError> {
    let card: a2akit_core::AgentCard = serde_json::from_value(card(name)).unwrap();
    in_time(Registration::start(RegistrationOptions::new(broker, address()), move |_| card.clone()))
        .await
}

/// Writes a self-signed certificate for 127.0.0.1, and its key.
pub fn certificate_files(folder: &Path) -> [PathBuf; 2] {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    [("cert.pem", pair.cert.pem()), ("key.pem", pair.signing_key.serialize_pem())].map(
        |(name, pem)| {
            std::fs::write(folder.join(name), pem).unwrap();
            folder.join(name)
        },
    )
}
