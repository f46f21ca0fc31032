//! How a card's status follows its agent's connection.

use a2akit_broker::{Broker, RegistrySettings};
use a2akit_mqtt_registry::RegistrationState::{Deleted, Registered, StandingBy};
use rumqttc::v5::mqttbytes::v5::{Disconnect, DisconnectReasonCode, LastWill, Packet, PingResp};

use crate::fixtures::*;
use crate::raw_client::{RawClient, in_time, retained};

async fn registered(will: Option<LastWill>) -> (Broker, RawClient, RawClient) {
    let broker = start(RegistrySettings::default()).await;
    let mut agent = agent(&broker, will).await;
    agent.offer_card(card("Ops")).await.unwrap();
    let observer = observer(&broker).await;
    (broker, agent, observer)
}

#[tokio::test]
async fn the_broker_marks_a_card_as_its_agent_goes_and_comes() {
    let (broker, mut first, mut observer) = registered(will(card("Will"))).await;
    let goodbye = Disconnect::new(DisconnectReasonCode::NormalDisconnection);
    first.send([Packet::Disconnect(goodbye)]).await;
    drop(first);
    assert_eq!(observer.next_words().await, "Ops offline broker");
    let _second = agent(&broker, None).await;
    assert_eq!(observer.next_words().await, "Ops online broker");
}

#[tokio::test]
async fn a_status_that_the_agent_states_keeps_it_as_the_source() {
    let (broker, mut agent, _) = registered(None).await;
    for status in ["online", "offline"] {
        let properties = [("a2a-status", status), ("a2a-status-source", "broker")];
        agent.offer(retained(TOPIC, card("Ops").to_string(), &properties)).await.unwrap();
        assert_eq!(held(&broker).await, format!("Ops {status} agent"));
    }
}

#[tokio::test]
async fn a_will_clears_or_marks_the_card_and_never_replaces_it() {
    for (payload, outcome) in [
        (card("Will").to_string(), "Ops offline lwt"),
        (String::new(), "gone"),
        ("not a card".to_owned(), "Ops offline lwt"),
    ] {
        let (broker, agent, mut observer) = registered(will(payload)).await;
        drop(agent);
        assert_eq!(observer.next_words().await, outcome);
        assert_eq!(held(&broker).await, outcome);
    }
}

#[tokio::test]
async fn a_will_does_not_bring_back_a_deleted_card() {
    let (broker, mut first, mut observer) = registered(will(card("Will"))).await;
    broker.registry().delete(&address()).await.unwrap();
    assert_eq!(observer.next_words().await, "gone");
    // Only a broker may send this, so the broker hangs up and publishes the will.
    first.send([Packet::PingResp(PingResp)]).await;
    while first.next().await.is_some() {}
    agent(&broker, None).await.offer_card(card("Next")).await.unwrap();
    assert_eq!(observer.next_words().await, "Next online broker");
}

#[tokio::test]
async fn a_rolling_deploy_ends_with_the_newcomer_online() {
    let broker = start(RegistrySettings::default()).await;
    let old = register(broker.url(), "Old").await.unwrap();
    let new = register(broker.url(), "New").await.unwrap();
    in_time(old.watch().wait_for(|state| *state == StandingBy)).await.unwrap();
    assert_eq!(held(&broker).await, "New online agent");

    new.shutdown().await;
    in_time(old.watch().wait_for(|state| *state == Registered)).await.unwrap();
    assert_eq!(held(&broker).await, "Old online agent");
    broker.registry().delete(&address()).await.unwrap();
    in_time(old.watch().wait_for(|state| *state == Deleted)).await.unwrap();
}
