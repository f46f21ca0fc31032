//! Plain MQTT.

use std::num::NonZeroUsize;
use std::time::Duration;

use a2akit_broker::{Broker, RegistrySettings};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, LastWill, LastWillProperties, Packet, PubAckReason, Publish, RetainForwardRule,
};

use crate::fixtures::{FREE_PORT, TOPIC, agent, assert_refused, card, start};
use crate::raw_client::{RawClient, in_time, property, retained};

const CARD: &str = "$a2a/v1/discovery/com.example/demo/greeter";

async fn broker_and_client() -> (Broker, RawClient) {
    let broker = start(RegistrySettings { enable: false, ..Default::default() }).await;
    let client = RawClient::connect(broker.local_addr()).await;
    (broker, client)
}

fn all_cards() -> Filter {
    Filter::new("$a2a/v1/discovery/+/+/+", QoS::AtMostOnce)
}

#[tokio::test]
async fn a_card_is_retained_with_its_properties_until_it_is_cleared() {
    let (broker, mut agent) = broker_and_client().await;
    agent.publish([retained(CARD, "old", &[]), retained(CARD, "new", &[("a", "b")])]).await;

    let mut reader = RawClient::connect(broker.local_addr()).await;
    let [card] = &reader.subscribe(all_cards()).await[..] else { panic!("expected one card") };
    assert_eq!((&card.payload[..], card.retain, card.qos), (&b"new"[..], true, QoS::AtMostOnce));
    assert_eq!(property(card, "a"), Some("b"));
    assert_eq!(card.properties.as_ref().unwrap().message_expiry_interval, None);

    agent.publish([retained(CARD, "", &[])]).await;
    assert!(reader.next_message().await.payload.is_empty());
    assert!(reader.subscribe(all_cards()).await.is_empty());
}

#[tokio::test]
async fn a_will_is_delivered_and_retained_with_its_properties() {
    let (broker, mut reader) = broker_and_client().await;
    reader.subscribe(all_cards()).await;
    let properties = LastWillProperties {
        user_properties: vec![("a2a-status".into(), "offline".into())],
        content_type: None,
        correlation_data: None,
        delay_interval: None,
        message_expiry_interval: None,
        payload_format_indicator: None,
        response_topic: None,
    };
    let will = LastWill::new(CARD, "card", QoS::AtLeastOnce, true, Some(properties));
    drop(RawClient::open(broker.local_addr(), "doomed", Some(will), None).await.unwrap());

    assert_eq!(property(&reader.next_message().await, "a2a-status"), Some("offline"));
    assert_eq!(property(&reader.subscribe(all_cards()).await[0], "a2a-status"), Some("offline"));
}

#[tokio::test]
async fn a_snapshot_arrives_whole_and_once_ahead_of_a_marker() {
    let (_broker, mut client) = broker_and_client().await;
    let card = |n| Publish { qos: QoS::AtMostOnce, ..retained(&format!("{CARD}{n}"), "{}", &[]) };
    client.publish((0..3000).map(card)).await;
    for _ in 0..3 {
        assert_eq!(client.subscribe(all_cards()).await.len(), 3000);
    }
    assert!(client.exchange([]).await.is_empty());
}

#[tokio::test]
async fn a_subscriber_chooses_when_it_gets_retained_messages() {
    let (_broker, mut client) = broker_and_client().await;
    client.publish([retained(CARD, "card", &[])]).await;
    for (filter, retain_forward_rule, expected) in [
        (CARD, RetainForwardRule::Never, 0),
        ("$a2a/#", RetainForwardRule::OnNewSubscribe, 1),
        ("$a2a/#", RetainForwardRule::OnNewSubscribe, 0),
        ("$a2a/#", RetainForwardRule::OnEverySubscribe, 1),
        ("#", RetainForwardRule::OnEverySubscribe, 0),
    ] {
        let filter = Filter { retain_forward_rule, ..Filter::new(filter, QoS::AtMostOnce) };
        assert_eq!(client.subscribe(filter.clone()).await.len(), expected, "{filter:?}");
    }
}

#[tokio::test]
async fn a_message_that_breaks_the_protocol_costs_only_its_sender() {
    let broker = start(RegistrySettings::default()).await;
    let mut bystander = RawClient::connect(broker.local_addr()).await;
    for filter in ["#", "$a2a/v1/discovery/#"] {
        bystander.subscribe(Filter::new(filter, QoS::AtMostOnce)).await;
    }
    let mut with_id = retained(TOPIC, card("Ops").to_string(), &[]);
    with_id.properties.as_mut().unwrap().subscription_identifiers = vec![1];
    let mut unanswerable = retained("a", "x", &[]);
    unanswerable.properties.as_mut().unwrap().response_topic = Some("a/#".into());
    let topics = ["", "a/+", "a/#", "a\0", &"a/".repeat(128), &"a/".repeat(30_000)];
    let messages = topics.map(|topic| retained(topic, "x", &[]));
    let others = [with_id, unanswerable, retained("a", "x", &[("a", "\0")])];
    for message in messages.into_iter().chain(others) {
        for retain in [true, false] {
            let mut sender = agent(&broker, None).await;
            sender.send([Packet::Publish(Publish { retain, ..message.clone() })]).await;
            assert_eq!(sender.next().await, None);
        }
    }
    let will = LastWill::new("a/+", "x", QoS::AtMostOnce, true, None);
    assert!(RawClient::open(broker.local_addr(), "doomed", Some(will), None).await.is_err());
    assert_eq!(bystander.exchange([]).await, []);

    let deepest = retained(&"a/".repeat(127), "x", &[]);
    assert_eq!(bystander.exchange([Packet::Publish(deepest)]).await.len(), 1);
}

#[tokio::test]
async fn a_message_of_several_megabytes_passes() {
    let (_broker, mut client) = broker_and_client().await;
    client.publish([retained(CARD, vec![b'x'; 4 << 20], &[])]).await;
    assert_eq!(client.subscribe(all_cards()).await[0].payload.len(), 4 << 20);
}

#[tokio::test]
async fn the_members_of_a_shared_subscription_take_turns() {
    let (broker, mut sender) = broker_and_client().await;
    let topic = "$a2a/v1/request/com.example/demo/pool/workers";
    sender.publish([retained(topic, "stale", &[])]).await;
    let mut members = Vec::new();
    for _ in 0..3 {
        let mut member = RawClient::connect(broker.local_addr()).await;
        let shared = Filter::new(format!("$share/workers/{topic}"), QoS::AtMostOnce);
        assert!(member.subscribe(shared).await.is_empty());
        members.push(member);
    }
    sender.publish((0..12).map(|_| Publish::new(topic, QoS::AtMostOnce, "job", None))).await;
    for member in &mut members {
        assert_eq!(member.exchange([]).await.len(), 4);
    }
}

#[tokio::test]
async fn an_expired_retained_message_frees_its_room() {
    let limit = NonZeroUsize::new(1 << 20).unwrap();
    let broker = Broker::builder(FREE_PORT).max_retained_bytes(limit).start().await.unwrap();
    let mut client = RawClient::connect(broker.local_addr()).await;
    let mut expiring = retained("old", vec![0; 400_000], &[]);
    expiring.properties.as_mut().unwrap().message_expiry_interval = Some(3);
    client.offer(expiring).await.unwrap();
    let next = retained("new", vec![0; 400_000], &[]);
    assert_refused(client.offer(next.clone()).await, PubAckReason::QuotaExceeded, "max_retained");
    in_time(async {
        while client.offer(next.clone()).await.is_err() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    })
    .await;
    assert_eq!(client.subscribe(Filter::new("+", QoS::AtMostOnce)).await.len(), 1);
}

#[tokio::test]
async fn a_caller_learns_that_nobody_listens_and_cannot_rename_the_broker() {
    let (_broker, mut client) = broker_and_client().await;
    let request = Publish { retain: false, ..retained("$a2a/v1/request/a/b/c", "{}", &[]) };
    assert_refused(client.offer(request).await, PubAckReason::NoMatchingSubscribers, "");
    let forged = client.offer(retained("$SYS/broker/version", "", &[])).await;
    assert_refused(forged, PubAckReason::NotAuthorized, "only the broker");
    let version = client.subscribe(Filter::new("$SYS/broker/version", QoS::AtMostOnce)).await;
    assert!(version[0].payload.starts_with(b"a2akit version "));
}
