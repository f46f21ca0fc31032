//! How many messages may be in flight, and how many subscriptions a client may have.

use a2akit_broker::Broker;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Connect, ConnectProperties, Filter, Packet, PubAck, Publish, Subscribe, SubscribeReasonCode,
};

use crate::fixtures::FREE_PORT;
use crate::raw_client::RawClient;

/// A subscriber that states this Receive Maximum, and a client to send to it.
async fn pair(broker: &Broker, receive_maximum: Option<u16>) -> (RawClient, RawClient) {
    let properties = Some(ConnectProperties { receive_maximum, ..Default::default() });
    let connect = Connect { keep_alive: 600, client_id: "s".into(), clean_start: true, properties };
    let subscriber = RawClient::open_with(broker.local_addr(), connect, None, None).await;
    let mut subscriber = subscriber.unwrap();
    subscriber.subscribe(Filter::new("t", QoS::AtLeastOnce)).await;
    (subscriber, RawClient::connect(broker.local_addr()).await)
}

fn numbered(number: u32, qos: QoS) -> Publish {
    let pkid = if qos == QoS::AtMostOnce { 0 } else { u16::try_from(number).unwrap() + 1 };
    Publish { pkid, ..Publish::new("t", qos, number.to_string(), None) }
}

/// Gives the packet id of the next message, which must have this number.
async fn take(subscriber: &mut RawClient, number: u32) -> u16 {
    let message = subscriber.next_message().await;
    assert_eq!(message.payload, number.to_string());
    message.pkid
}

/// The broker chooses at random between a ping and a message that it may send, so one is too few.
async fn assert_nothing_more_comes(subscriber: &mut RawClient) {
    for _ in 0..20 {
        subscriber.ping().await;
    }
}

#[tokio::test]
async fn a_subscriber_has_1024_messages_in_flight_or_fewer_if_it_asks() {
    for (receive_maximum, window) in [(None, 1024), (Some(1025), 1024), (Some(2), 2)] {
        let broker = Broker::start(FREE_PORT).await.unwrap();
        let (mut subscriber, mut sender) = pair(&broker, receive_maximum).await;
        sender.publish((0..=window).map(|number| numbered(number, QoS::AtLeastOnce))).await;
        let first = take(&mut subscriber, 0).await;
        for number in 1..window {
            take(&mut subscriber, number).await;
        }
        assert_nothing_more_comes(&mut subscriber).await;
        subscriber.send([Packet::PubAck(PubAck::new(first, None))]).await;
        take(&mut subscriber, window).await;
    }
}

#[tokio::test]
async fn a_publisher_may_have_1024_messages_in_flight() {
    let broker = Broker::start(FREE_PORT).await.unwrap();
    let mut sender = RawClient::connect(broker.local_addr()).await;
    sender.subscribe(Filter::new("t", QoS::AtMostOnce)).await;
    // At QoS 2 a message is in flight until its sender releases it.
    let unreleased = |number| Packet::Publish(numbered(number, QoS::ExactlyOnce));
    assert_eq!(sender.exchange((0..1024).map(unreleased)).await.len(), 1024);
    sender.send([unreleased(1024)]).await;
    assert_eq!(sender.next().await, None);
}

#[tokio::test]
async fn a_client_may_have_10_000_subscriptions() {
    let broker = Broker::start(FREE_PORT).await.unwrap();
    // Its marker is the first.
    let mut client = RawClient::connect(broker.local_addr()).await;
    let filters = (0..10_000).map(|n| Filter::new(n.to_string(), QoS::AtMostOnce));
    client
        .send([Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new_many(filters, None) })])
        .await;
    let Some(Packet::SubAck(ack)) = client.next().await else { panic!("no SUBACK came") };
    let granted = SubscribeReasonCode::Success(QoS::AtMostOnce);
    assert_eq!(ack.return_codes[9998..], [granted, SubscribeReasonCode::QuotaExceeded]);
}
