//! Sessions that outlast their connection.

use std::num::NonZeroUsize;

use a2akit_broker::Broker;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, LastWill, Packet, Publish};

use crate::fixtures::FREE_PORT;
use crate::raw_client::RawClient;

const ID: &str = "a/b/absent";

fn numbered(number: u16, padding: usize) -> Publish {
    let payload = format!("{number}{}", " ".repeat(padding));
    Publish { pkid: number + 1, ..Publish::new("t", QoS::AtLeastOnce, payload, None) }
}

fn number(message: &Publish) -> u16 {
    str::from_utf8(&message.payload).unwrap().trim().parse().unwrap()
}

async fn subscribed(broker: &Broker) -> RawClient {
    let (mut client, is_resumed) = RawClient::resume(broker.local_addr(), ID, None).await;
    assert!(!is_resumed);
    client.subscribe(Filter::new("t", QoS::AtLeastOnce)).await;
    client
}

/// Returns once the broker has seen the client go.
async fn leave(mut client: RawClient) {
    // Only a broker may send this.
    client.send([Packet::PingResp(rumqttc::v5::mqttbytes::v5::PingResp)]).await;
    while client.next().await.is_some() {}
}

#[tokio::test]
async fn a_resumed_session_gets_its_messages_in_order_while_more_arrive() {
    for is_takeover in [false, true] {
        let broker = Broker::start(FREE_PORT).await.unwrap();
        let mut first = subscribed(&broker).await;
        let mut sender = RawClient::connect(broker.local_addr()).await;
        sender.publish((0..5).map(|n| numbered(n, 0))).await;
        assert_eq!(first.exchange([]).await.len(), 5);
        if !is_takeover {
            leave(first).await;
        }
        let sending = async {
            for n in 5..200 {
                sender.publish([numbered(n, 0)]).await;
            }
        };
        let (_, (mut second, is_resumed)) =
            tokio::join!(sending, RawClient::resume(broker.local_addr(), ID, None));
        assert!(is_resumed);
        for expected in 0..200 {
            assert_eq!(number(&second.next_message().await), expected, "{is_takeover}");
        }
    }
}

#[tokio::test]
async fn an_absent_client_keeps_the_oldest_messages_that_fit() {
    let limit = NonZeroUsize::new(1 << 20).unwrap();
    let broker = Broker::builder(FREE_PORT).max_queued_bytes(limit).start().await.unwrap();
    leave(subscribed(&broker).await).await;
    let mut sender = RawClient::connect(broker.local_addr()).await;
    sender.publish((0..30).map(|n| numbered(n, 100_000))).await;
    let (mut client, _) = RawClient::resume(broker.local_addr(), ID, None).await;
    let kept: Vec<_> = client.exchange([]).await.iter().map(number).collect();
    assert_eq!(kept, Vec::from_iter(0..10));
}

#[tokio::test]
async fn an_absent_client_that_holds_too_much_memory_loses_its_session() {
    let [memory, queue] = [2 << 20, 8 << 20].map(|bytes| NonZeroUsize::new(bytes).unwrap());
    let builder = Broker::builder(FREE_PORT).max_client_memory(memory).max_queued_bytes(queue);
    let broker = builder.start().await.unwrap();
    leave(subscribed(&broker).await).await;
    let mut sender = RawClient::connect(broker.local_addr()).await;
    for n in 0..30 {
        sender.publish([numbered(n, 100_000)]).await;
    }
    let (mut client, is_resumed) = RawClient::resume(broker.local_addr(), ID, None).await;
    assert!(!is_resumed);
    sender.publish([numbered(30, 0)]).await;
    client.ping().await;
}

#[tokio::test]
async fn a_connected_client_is_disconnected_rather_than_miss_a_message() {
    let limit = NonZeroUsize::new(1 << 20).unwrap();
    let broker = Broker::builder(FREE_PORT).max_queued_bytes(limit).start().await.unwrap();
    let will = LastWill::new("gone", "slow", QoS::AtMostOnce, false, None);
    let mut slow = RawClient::open(broker.local_addr(), ID, Some(will), None).await.unwrap();
    slow.subscribe(Filter::new("t", QoS::AtLeastOnce)).await;
    let mut observer = RawClient::connect(broker.local_addr()).await;
    observer.subscribe(Filter::new("gone", QoS::AtMostOnce)).await;
    // Each takes far more memory than its few bytes, and that counts.
    RawClient::connect(broker.local_addr()).await.publish((0..2000).map(|n| numbered(n, 0))).await;
    assert_eq!(observer.next_message().await.payload, "slow");
}
