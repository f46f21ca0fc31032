use std::time::{Duration, Instant};

use a2akit_mqtt_registry::Query;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Filter;

use crate::scenarios::fixtures::*;
use crate::scenarios::raw_client::RawClient;

const CARDS: usize = 10_000;
const ROUNDS: usize = 21;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "prints timings; run it alone, with --release"]
async fn a_directory_beside_the_bare_messages() {
    let (port, _broker) = broker().await;
    port.publish(many_cards(CARDS)).await;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let mut client = RawClient::connect(port.address).await;
        let messages = client.subscribe(Filter::new(topic("+/+/+"), QoS::AtMostOnce)).await;
        let bare = began.elapsed();

        let began = Instant::now();
        let directory = port.directory().await;
        let ready = began.elapsed();

        let began = Instant::now();
        let found = directory.list(&Query::skill("skill-42"));
        rounds.push([bare, ready, began.elapsed()]);
        assert_eq!((messages.len(), found.len()), (CARDS, CARDS / 100));
        assert_eq!(directory.list(&Query::all()).len(), CARDS);
    }
    let [bare, ready, lookup] = std::array::from_fn(|column| {
        let mut times: Vec<Duration> = rounds.iter().map(|round| round[column]).collect();
        times.sort();
        times[ROUNDS / 2]
    });
    let ratio = ready.div_duration_f64(bare);
    println!("medians: bare {bare:.0?}, directory {ready:.0?} ({ratio:.2}x), lookup {lookup:.0?}");
}
