//! Brokers that lack something, whether their CONNACK says so or not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use a2akit_core::ErrorKind;
use a2akit_mqtt_registry::{
    BrokerOptions, CardEditor, Directory, Query, RegistrationState, Subscription,
};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    ConnAckProperties, ConnectReturnCode, Disconnect, DisconnectProperties, DisconnectReasonCode,
    Packet, PingReq, Publish,
};

use super::fixtures::*;
use super::proxy::{Proxy, Toward};
use super::raw_client::in_time;

async fn announcing(port: &Port, change: fn(&mut ConnAckProperties)) -> Proxy {
    let proxy = Proxy::to(port).await;
    proxy.set_rule(move |_, packet| {
        if let Packet::ConnAck(ack) = packet {
            change(ack.properties.as_mut().unwrap());
        }
        true
    });
    proxy
}

#[tokio::test]
async fn a_feature_that_the_broker_lacks_is_named() {
    let (port, _broker) = broker().await;
    let proxy = announcing(&port, |it| it.retain_available = Some(0)).await;
    for error in [
        Directory::connect(&proxy.url).await.unwrap_err(),
        try_register(&proxy.url).await.unwrap_err(),
    ] {
        assert_error(&error, ErrorKind::InvalidConfig, "has no retained messages");
    }

    let proxy = announcing(&port, |it| it.wildcard_subscription_available = Some(0)).await;
    let error = Directory::connect(&proxy.url).await.unwrap_err();
    assert_error(&error, ErrorKind::InvalidConfig, "has no wildcard subscriptions");
    let _registration = register(&proxy.url, "Greeter").await;
    let by_address = Directory::connect_filtered(&proxy.url, Query::address(address(GREETER)));
    assert_eq!(listed(&by_address.await.unwrap(), Query::all()), [GREETER]);

    let proxy = announcing(&port, |it| it.shared_subscription_available = Some(0)).await;
    let error = Subscription::shared(&proxy.url, "group", "topic").await.unwrap_err();
    assert_error(&error, ErrorKind::InvalidConfig, "has no shared subscriptions");

    let proxy = announcing(&port, |it| it.max_packet_size = Some(500)).await;
    let large = serde_json::to_vec(&super::refusals::card_of_size(501)).unwrap();
    let error = CardEditor::new(&proxy.url).register(&address("a/b/c"), &large, true).await;
    assert_error(&error.unwrap_err(), ErrorKind::LimitExceeded, "limit of 500 bytes");
}

#[tokio::test]
async fn a_broker_with_only_qos_0_is_sent_nothing_higher() {
    let (port, _broker) = broker().await;
    let (proxy, too_high) = (Proxy::to(&port).await, Arc::new(AtomicUsize::new(0)));
    let (count, mut refuses_will) = (too_high.clone(), false);
    proxy.set_rule(move |toward, packet| {
        match packet {
            Packet::Connect(_, will, _) => {
                refuses_will = will.take_if(|will| will.qos != QoS::AtMostOnce).is_some();
            }
            Packet::ConnAck(ack) if refuses_will => ack.code = ConnectReturnCode::QoSNotSupported,
            Packet::ConnAck(ack) => ack.properties.as_mut().unwrap().max_qos = Some(0),
            Packet::Publish(it) if toward == Toward::Broker && it.qos != QoS::AtMostOnce => {
                count.fetch_add(1, SeqCst);
            }
            _ => {}
        }
        true
    });
    let _registration = register(&proxy.url, "Greeter").await;
    assert_eq!((&*port.retained_name().await, too_high.load(SeqCst)), ("Greeter", 0));
}

#[tokio::test]
async fn a_receive_maximum_of_one_is_enough() {
    let (port, _broker) = broker().await;
    let proxy = announcing(&port, |it| it.receive_max = Some(1)).await;
    let _registration = register(&proxy.url, "Greeter").await;
    assert_eq!(listed(&Directory::connect(&proxy.url).await.unwrap(), Query::all()), [GREETER]);
}

#[tokio::test]
async fn the_brokers_keep_alive_replaces_ours() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let (pinged, mut pings) = tokio::sync::mpsc::unbounded_channel();
    proxy.set_rule(move |_, packet| {
        match packet {
            Packet::ConnAck(ack) => ack.properties.as_mut().unwrap().server_keep_alive = Some(1),
            Packet::PingReq(_) => drop(pinged.send(())),
            _ => {}
        }
        true
    });
    let _subscription = Subscription::start(&proxy.url, "topic").await.unwrap();
    // With our own 15 s, the second ping would come after 30 s.
    let two_pings = async { (pings.recv().await, pings.recv().await) };
    tokio::time::timeout(std::time::Duration::from_secs(25), two_pings).await.unwrap();
}

fn is_to_dollar_topic(toward: Toward, packet: &Packet) -> bool {
    matches!((toward, packet), (Toward::Broker, Packet::Publish(it)) if it.topic.starts_with(b"$"))
}

/// As HiveMQ does.
#[tokio::test]
async fn a_broker_that_disconnects_for_a_dollar_topic_gets_the_remedy_named() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let mut has_offended = false;
    proxy.set_rule(move |toward, packet| {
        if is_to_dollar_topic(toward, packet) {
            has_offended = true;
            *packet = Packet::PingReq(PingReq);
        } else if matches!(packet, Packet::PingResp(_)) && std::mem::take(&mut has_offended) {
            let mut goodbye = Disconnect::new(DisconnectReasonCode::TopicNameInvalid);
            goodbye.properties = Some(DisconnectProperties {
                session_expiry_interval: None,
                reason_string: Some("no dollar topics".into()),
                user_properties: Vec::new(),
                server_reference: None,
            });
            *packet = Packet::Disconnect(goodbye);
        }
        true
    });
    for error in [
        Directory::connect(&proxy.url).await.unwrap_err(),
        try_register(&proxy.url).await.unwrap_err(),
    ] {
        assert_error(&error, ErrorKind::InvalidConfig, "--topic-prefix a2a/v1");
    }
    register(BrokerOptions::new(&proxy.url).topic_prefix("a2a/v1"), "Greeter")
        .await
        .shutdown()
        .await;
}

#[tokio::test]
async fn a_broker_that_hangs_up_without_a_reason_ends_in_a_refusal_with_the_remedy() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    proxy.set_rule(|toward, packet| {
        if is_to_dollar_topic(toward, packet) {
            // No topic may have a wildcard, so the broker hangs up.
            *packet = Packet::Publish(Publish::new("#", QoS::AtMostOnce, "", None));
        }
        !matches!((toward, packet), (Toward::Client, Packet::Disconnect(_)))
    });
    let error = Directory::connect(&proxy.url).await.unwrap_err();
    assert!(error.message().contains("--topic-prefix"), "{error}");

    ends_in_a_refusal_that_names_the_prefix(&proxy).await;
}

/// As VerneMQ does. It takes three time-outs of 10 s.
#[cfg(feature = "paced-tests")]
#[tokio::test]
async fn a_broker_that_drops_dollar_topics_ends_in_a_refusal_with_the_remedy() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    proxy.set_rule(|toward, packet| !is_to_dollar_topic(toward, packet));
    ends_in_a_refusal_that_names_the_prefix(&proxy).await;
}

async fn ends_in_a_refusal_that_names_the_prefix(proxy: &Proxy) {
    let registration = try_register(&proxy.url).await.unwrap();
    let is_refused = |state: &RegistrationState| matches!(state, RegistrationState::Refused(it) if it.message().contains("--topic-prefix"));
    in_time(registration.watch().wait_for(is_refused)).await.unwrap();
}

/// As RabbitMQ does.
#[tokio::test]
async fn a_broker_that_hides_cards_from_wildcards_and_changes_dots_is_named() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let mut named = Vec::new();
    proxy.set_rule(move |toward, packet| match (toward, packet) {
        (_, Packet::Subscribe(subscribe)) => {
            named.extend(subscribe.filters.iter().map(|it| it.path.clone()));
            true
        }
        (Toward::Client, Packet::Publish(message)) => {
            let topic = String::from_utf8(message.topic.to_vec()).unwrap();
            message.topic = topic.replace('.', "/").into();
            !topic.starts_with("$SYS") && (!message.retain || named.contains(&topic))
        }
        _ => true,
    });
    port.publish([any_card(GREETER)]).await;
    let directory = Directory::connect(&proxy.url).await.unwrap();
    let cause = directory.confirm_complete().await.unwrap_err();
    assert_error(&cause, ErrorKind::UnsupportedOperation, "hides retained messages from wildcard");

    let by_address = Directory::connect_filtered(&proxy.url, Query::address(address(GREETER)));
    let by_address = by_address.await.unwrap();
    assert!(by_address.is_complete() && by_address.get(&address(GREETER)).is_some());
}
