use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard, AgentInterface, AgentSkill};
use a2akit_mqtt_registry::calls::Replier;
use a2akit_mqtt_registry::{
    AgentAddress, AgentEntry, BrokerOptions, Directory, DirectoryEvent, DirectoryWatch, Query,
    Registration, RegistrationOptions, RegistrationState,
};
use futures::StreamExt;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Publish};

pub use super::port::Port;
use super::raw_client::{RawClient, in_time, retained};

pub const GREETER: &str = "com.example/demo/greeter";
pub const ONLINE: &[(&str, &str)] = &[("a2a-status", "online")];
pub const OFFLINE: &[(&str, &str)] = &[("a2a-status", "offline"), ("a2a-status-source", "lwt")];

impl Port {
    pub async fn publish(&self, messages: impl IntoIterator<Item = Publish>) {
        RawClient::connect(self.address).await.publish(messages).await;
    }

    /// What the broker itself holds for the greeter.
    pub async fn retained_card(&self) -> Option<Publish> {
        let filter = Filter::new(topic(GREETER), QoS::AtMostOnce);
        RawClient::connect(self.address).await.subscribe(filter).await.pop()
    }

    pub async fn retained_name(&self) -> String {
        let card = self.retained_card().await.expect("no card is retained");
        let json: serde_json::Value = serde_json::from_slice(&card.payload).unwrap();
        json["name"].as_str().unwrap().to_owned()
    }

    pub async fn directory(&self) -> Directory {
        Directory::connect(self.url()).await.unwrap()
    }
}

/// A port with a running broker, which stops when it is dropped.
pub async fn broker() -> (Port, crate::TestBroker) {
    let port = Port::reserve();
    let broker = crate::TestBroker::on(&port).await;
    (port, broker)
}

pub fn address(text: &str) -> AgentAddress {
    text.parse().unwrap()
}

pub fn topic(address: &str) -> String {
    format!("$a2a/v1/discovery/{address}")
}

pub fn card(name: &str, skill: &str, tags: &[&str]) -> AgentCard {
    AgentCard::new(name, "An agent that the tests have made up", "1.0.0")
        .skill(AgentSkill::new(skill, skill, "Does what its name says").tags(tags.iter().copied()))
        .interface(AgentInterface::json_rpc("http://127.0.0.1:8080/a2a"))
}

pub fn card_message(address: &str, card: &AgentCard, properties: &[(&str, &str)]) -> Publish {
    retained(&topic(address), serde_json::to_vec(card).unwrap(), properties)
}

/// An online card, for tests that care only about the address.
pub fn any_card(address: &str) -> Publish {
    card_message(address, &card("Anyone", "anything", &[]), ONLINE)
}

pub fn deletion(address: &str) -> Publish {
    retained(&topic(address), "", &[])
}

/// Cards with 100 skills, 10 tags and 10 orgs between them.
pub fn many_cards(count: usize) -> impl Iterator<Item = Publish> {
    (0..count).map(|n| {
        let (skill, tag) = (format!("skill-{}", n % 100), format!("tag-{}", n % 10));
        let card = card(&format!("Agent {n}"), &skill, &[&tag, "common"]);
        let message = card_message(&format!("org-{}/unit/agent-{n}", n % 10), &card, ONLINE);
        Publish { qos: QoS::AtMostOnce, ..message }
    })
}

pub fn greeter_options(broker: impl Into<BrokerOptions>) -> RegistrationOptions {
    RegistrationOptions::new(broker, address(GREETER))
}

pub async fn start(
    options: RegistrationOptions,
    card: AgentCard,
) -> Result<Registration, A2AError> {
    in_time(Registration::start(options, move |_| card.clone())).await
}

pub async fn try_register(broker: impl Into<BrokerOptions>) -> Result<Registration, A2AError> {
    start(greeter_options(broker), card("Greeter", "greetings", &[])).await
}

/// Registers a card of this name as the greeter.
pub async fn register(broker: impl Into<BrokerOptions>, name: &str) -> Registration {
    let registration = start(greeter_options(broker), card(name, "greetings", &[])).await.unwrap();
    assert_eq!(registration.state(), RegistrationState::Registered);
    registration
}

pub async fn reaches(registration: &Registration, wanted: RegistrationState) {
    in_time(registration.watch().wait_for(|state| *state == wanted)).await.unwrap();
}

/// Sends these texts as replies that more will follow.
pub async fn say<'a>(replier: &mut Replier, texts: impl IntoIterator<Item = &'a str>) {
    let texts: Vec<_> = texts.into_iter().map(String::from).collect();
    replier.send_all(texts, |text, buffer| buffer.extend(text.as_bytes())).await.unwrap();
}

pub fn listed(directory: &Directory, query: Query) -> Vec<String> {
    directory.list(&query).iter().map(|entry| entry.address.to_string()).collect()
}

/// The next event in words, such as `added a/b/c online`.
pub async fn next_event(events: &mut DirectoryWatch) -> String {
    let words = |verb, entry: Arc<AgentEntry>| format!("{verb} {} {}", entry.address, entry.status);
    match in_time(events.next()).await.unwrap() {
        DirectoryEvent::Added(entry) => words("added", entry),
        DirectoryEvent::Updated(entry) => words("updated", entry),
        DirectoryEvent::Removed(entry) => words("removed", entry),
        DirectoryEvent::Lagged => "lagged".into(),
    }
}

/// A watch on everything that has already given its current matches.
pub async fn changes(directory: &Directory) -> DirectoryWatch {
    let mut events = directory.watch(Query::all());
    for _ in directory.list(&Query::all()) {
        assert!(next_event(&mut events).await.starts_with("added"));
    }
    events
}

#[track_caller]
pub fn assert_error(error: &A2AError, kind: a2akit_core::ErrorKind, cause: &str) {
    assert!(error.kind() == kind && error.message().contains(cause), "{error:?}");
}
