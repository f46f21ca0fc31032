use a2akit_core::ErrorKind;
use a2akit_mqtt_registry::{AgentStatus, BrokerOptions, Directory, Query, StatusSource};
use futures::FutureExt;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Filter;

use super::fixtures::*;
use super::raw_client::{RawClient, in_time, retained};
use super::refusals::card_of_size;

async fn publish_fleet(port: &Port) {
    let (weather, trains) = (card("W", "weather", &["jp", "sky"]), card("T", "trains", &["jp"]));
    port.publish([
        card_message("a/east/down", &weather, OFFLINE),
        card_message("a/east/manual", &weather, &[]),
        card_message("a/west/up", &trains, ONLINE),
        card_message("b/east/up", &weather, ONLINE),
    ])
    .await;
}

#[tokio::test]
async fn queries_list_online_agents_first() {
    let (port, _broker) = broker().await;
    publish_fleet(&port).await;
    let directory = port.directory().await;
    directory.confirm_complete().await.unwrap();
    for (query, expected) in [
        (Query::all(), "a/west/up b/east/up a/east/manual a/east/down"),
        (Query::skill("weather"), "b/east/up a/east/manual a/east/down"),
        (Query::tag("jp").and_tag("sky").and_org("a"), "a/east/manual a/east/down"),
        (Query::unit("east").and_status(AgentStatus::Offline), "a/east/down"),
        (Query::agent("up"), "a/west/up b/east/up"),
        (Query::address(address("a/west/up")), "a/west/up"),
        (Query::address(address("a/west/up")).and_skill("weather"), ""),
        (Query::skill("Weather"), ""),
    ] {
        assert_eq!(listed(&directory, query.clone()).join(" "), expected, "{query}");
    }
}

#[tokio::test]
async fn a_filtered_directory_holds_only_its_matches() {
    let (port, _broker) = broker().await;
    publish_fleet(&port).await;
    port.publish([retained(&topic("c/north/broken"), "{", &[])]).await;
    for (filter, expected) in [
        (Query::org("a").and_unit("east"), "a/east/manual a/east/down"),
        (Query::agent("up").and_skill("trains"), "a/west/up"),
        (Query::address(address("b/east/up")), "b/east/up"),
    ] {
        let directory = Directory::connect_filtered(port.url(), filter).await.unwrap();
        assert_eq!(listed(&directory, Query::all()).join(" "), expected);
        assert!(directory.unreadable().is_empty(), "the broker should have applied the filter");
    }
}

#[tokio::test]
async fn a_watch_gives_the_current_matches_and_then_each_change() {
    let (port, _broker) = broker().await;
    let (weather, trains) = (card("W", "weather", &[]), card("T", "trains", &[]));
    port.publish([card_message("a/b/first", &weather, ONLINE)]).await;
    // The watch alone keeps the directory connected.
    let mut events = port.directory().await.watch(Query::skill("weather"));
    port.publish([
        card_message("a/b/first", &weather, ONLINE),
        card_message("a/b/second", &trains, ONLINE),
        card_message("a/b/second", &weather, ONLINE),
        card_message("a/b/first", &weather, OFFLINE),
        card_message("a/b/second", &trains, ONLINE),
        deletion("a/b/first"),
    ])
    .await;
    for expected in [
        "added a/b/first online",
        "added a/b/second online",
        "updated a/b/first offline",
        "removed a/b/second online",
        "removed a/b/first offline",
    ] {
        assert_eq!(next_event(&mut events).await, expected);
    }
}

#[tokio::test]
async fn wait_for_returns_when_a_match_registers() {
    let (port, _broker) = broker().await;
    publish_fleet(&port).await;
    let (directory, query) = (port.directory().await, Query::skill("greetings"));
    let mut waiting = Box::pin(directory.wait_for(&query));
    assert!((&mut waiting).now_or_never().is_none());
    let _registration = register(port.url(), "Greeter").await;
    assert_eq!(in_time(waiting).await.card().name, "Greeter");
    assert_eq!(directory.wait_for(&Query::skill("weather")).await.address.as_str(), "b/east/up");
}

#[tokio::test]
async fn the_first_status_counts_and_emqx_is_the_broker() {
    let (port, _broker) = broker().await;
    let from_emqx = [OFFLINE[0], ("a2a-status-source", "emqx"), ONLINE[0]];
    port.publish([card_message(GREETER, &card("G", "x", &[]), &from_emqx)]).await;
    let entry = port.directory().await.get(&address(GREETER)).unwrap();
    assert_eq!(entry.status, AgentStatus::Offline);
    assert_eq!(entry.status_source, Some(StatusSource::Broker));
}

#[tokio::test]
async fn an_unreadable_card_costs_only_itself() {
    let (port, _broker) = broker().await;
    let card_of = |bytes| serde_json::to_vec(&card_of_size(bytes)).unwrap();
    let broken: [(&str, Vec<u8>, &str); 6] = [
        ("a/b/binary", vec![0xff, 0xfe, 0], "cannot be read"),
        ("a/b/cut", br#"{"name": "#.to_vec(), "cannot be read"),
        ("a/b/deep", vec![b'['; 50_000], "cannot be read"),
        ("a/b/huge", card_of((1 << 20) + 1), "the limit is 1048576"),
        ("a/b/no-url", br#"{"name": "Lost"}"#.to_vec(), "no endpoint"),
        ("a/b/天気", any_card("").payload.to_vec(), "agent part"),
    ];
    let messages = broken.iter().map(|(at, payload, _)| retained(&topic(at), payload, &[]));
    port.publish(messages.chain([retained(&topic("a/b/good"), card_of(1 << 20), ONLINE)])).await;
    let directory = port.directory().await;
    directory.confirm_complete().await.unwrap();
    assert_eq!(listed(&directory, Query::all()), ["a/b/good"]);
    assert_eq!(directory.unreadable().len(), broken.len());
    for (card, (address, _, cause)) in directory.unreadable().iter().zip(&broken) {
        assert!(card.address == *address && card.error.message().contains(cause), "{card:?}");
    }

    let mut events = changes(&directory).await;
    let spoiled = retained(&topic("a/b/good"), "oops", &[]);
    port.publish([deletion("a/b/天気"), spoiled, any_card("a/b/cut")]).await;
    assert_eq!(next_event(&mut events).await, "removed a/b/good online");
    assert_eq!(next_event(&mut events).await, "added a/b/cut online");
    let unreadable: Vec<_> = directory.unreadable().into_iter().map(|it| it.address).collect();
    assert_eq!(unreadable, ["a/b/binary", "a/b/deep", "a/b/good", "a/b/huge", "a/b/no-url"]);
}

#[tokio::test]
async fn markers_lie_under_the_given_client_address() {
    let (port, _broker) = broker().await;
    let mut observer = RawClient::connect(port.address).await;
    observer.subscribe(Filter::new("$a2a/v1/+/ops/#", QoS::AtMostOnce)).await;
    let options = BrokerOptions::new(port.url()).client_address(address("ops/tools/lister"));
    Directory::connect(options).await.unwrap();
    assert!(observer.next_message().await.topic.starts_with(b"$a2a/v1/reply/ops/tools/lister/"));
}

#[tokio::test]
async fn an_unreachable_broker_is_an_error() {
    let port = Port::reserve();
    let error = in_time(Directory::connect(port.url())).await.unwrap_err();
    assert_error(&error, ErrorKind::Unreachable, &format!("{} cannot be reached", port.url()));
}

#[tokio::test]
async fn ten_thousand_cards_are_there_when_connect_returns() {
    let (port, _broker) = broker().await;
    port.publish(many_cards(10_000)).await;
    let directory = port.directory().await;
    // Only a broker that shows the end of a snapshot spares the wait for a long silence.
    assert_eq!(directory.is_complete(), crate::TestBroker::SHOWS_END_OF_SNAPSHOT);
    for (query, count) in [
        (Query::all(), 10_000),
        (Query::tag("common"), 10_000),
        (Query::org("org-3"), 1_000),
        (Query::skill("skill-42").and_tag("tag-2"), 100),
    ] {
        assert_eq!(directory.list(&query).len(), count, "{query}");
    }
}
