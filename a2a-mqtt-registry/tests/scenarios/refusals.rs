use a2akit_core::{AgentCard, ErrorKind};
use a2akit_mqtt_registry::{Directory, RegistrationState};
use rumqttc::v5::mqttbytes::v5::{
    ConnectReturnCode, Packet, PubAckProperties, PubAckReason, SubscribeReasonCode,
};

use super::fixtures::*;
use super::proxy::{Proxy, Toward};
use super::raw_client::in_time;

pub fn card_of_size(bytes: usize) -> AgentCard {
    let mut card = card("Large", "greetings", &[]);
    let padding = bytes - serde_json::to_vec(&card).unwrap().len();
    card.description.push_str(&"x".repeat(padding));
    card
}

#[tokio::test]
async fn a_card_may_be_as_large_as_a_will_and_no_larger() {
    let (port, _broker) = broker().await;
    let _fits = start(greeter_options(port.url()), card_of_size(65_535)).await.unwrap();
    let error = start(greeter_options(port.url()), card_of_size(65_536)).await.unwrap_err();
    assert_error(&error, ErrorKind::LimitExceeded, "65536 bytes, and an MQTT will holds 65535");
    let entry = port.directory().await.get(&address(GREETER)).unwrap();
    assert_eq!(entry.document.raw().len(), 65_535);
}

/// As EMQX does with a card that fails its schema.
#[tokio::test]
async fn a_card_that_is_acknowledged_but_not_kept_is_an_error() {
    let (port, _broker) = broker().await;
    port.publish([card_message(GREETER, &card("Previous", "x", &[]), ONLINE)]).await;
    let proxy = Proxy::to(&port).await;
    proxy.set_rule(|toward, packet| {
        if let (Toward::Broker, Packet::Publish(message)) = (toward, packet)
            && !message.payload.is_empty()
        {
            message.topic = "nowhere".into();
        }
        true
    });
    let error = try_register(&proxy.url).await.unwrap_err();
    assert_error(&error, ErrorKind::InvalidCard, "acknowledged the card but does not return it");
    assert_eq!(port.retained_name().await, "Previous");
}

#[tokio::test]
async fn a_refused_card_comes_with_the_brokers_reason() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    proxy.set_rule(|_, packet| {
        match packet {
            Packet::Publish(message) => message.topic = "nowhere".into(),
            Packet::PubAck(ack) => {
                ack.reason = PubAckReason::PayloadFormatInvalid;
                let reason_string = Some("skills[0] has no tags".into());
                ack.properties = Some(PubAckProperties { reason_string, user_properties: vec![] });
            }
            _ => {}
        }
        true
    });
    let error = try_register(&proxy.url).await.unwrap_err();
    assert_error(&error, ErrorKind::InvalidCard, "skills[0] has no tags");
    assert_eq!(port.retained_card().await, None, "the will must not publish a refused card");
}

#[tokio::test]
async fn a_refusal_after_start_is_shown_and_tried_again() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let registration = register(&proxy.url, "Greeter").await;
    proxy.cut().await;
    proxy.set_rule(|_, packet| {
        if let Packet::ConnAck(ack) = packet {
            (ack.code, ack.properties) = (ConnectReturnCode::BadUserNamePassword, None);
        }
        true
    });
    proxy.mend();
    let refused = |state: &RegistrationState| match state {
        RegistrationState::Refused(error) => error.kind() == ErrorKind::Unauthenticated,
        _ => false,
    };
    in_time(registration.watch().wait_for(refused)).await.unwrap();
    proxy.pass_everything();
    reaches(&registration, RegistrationState::Registered).await;
}

#[tokio::test]
async fn a_refused_subscription_is_an_error_and_leaves_no_card() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    proxy.set_rule(|toward, packet| {
        if let Packet::SubAck(ack) = packet {
            ack.return_codes.fill(SubscribeReasonCode::NotAuthorized);
        }
        !matches!((toward, packet), (Toward::Client, Packet::Publish(_)))
    });
    for error in [
        Directory::connect(&proxy.url).await.unwrap_err(),
        try_register(&proxy.url).await.unwrap_err(),
    ] {
        assert_error(&error, ErrorKind::PermissionDenied, "refused a subscription");
    }
    assert_eq!(port.retained_card().await, None);
}
