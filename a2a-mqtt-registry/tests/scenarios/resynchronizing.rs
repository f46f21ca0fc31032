//! A directory that has missed something.

use std::time::Duration;

use a2akit_core::ErrorKind;
use a2akit_mqtt_registry::{Directory, Query};
use rumqttc::v5::mqttbytes::v5::Packet;

use super::fixtures::*;
use super::proxy::{Proxy, Toward};
use super::raw_client::in_time;
use crate::TestBroker;

#[tokio::test]
async fn a_reconnect_reports_only_what_changed_meanwhile() {
    let (port, _broker) = broker().await;
    let gone: Vec<_> = (0..150).map(|n| format!("a/gone/{n}")).collect();
    port.publish(gone.iter().map(|it| any_card(it)).chain([any_card("a/b/stays")])).await;
    let proxy = Proxy::to(&port).await;
    let directory = Directory::connect(&proxy.url).await.unwrap();
    let mut events = changes(&directory).await;

    proxy.cut().await;
    port.publish(gone.iter().map(|it| deletion(it)).chain([any_card("a/b/new")])).await;
    assert_eq!(directory.list(&Query::all()).len(), 151);
    proxy.mend();
    assert_eq!(next_event(&mut events).await, "added a/b/new online");
    for _ in &gone {
        assert!(next_event(&mut events).await.starts_with("removed a/gone/"));
    }
    in_time(directory.wait_until_complete()).await;

    port.publish([any_card("a/gone/0")]).await;
    assert_eq!(next_event(&mut events).await, "added a/gone/0 online");
}

#[tokio::test]
async fn a_directory_of_one_address_follows_it_through_a_broker_restart() {
    let (port, broker) = broker().await;
    port.publish([any_card(GREETER)]).await;
    let filter = Query::address(address(GREETER));
    let directory = Directory::connect_filtered(port.url(), filter).await.unwrap();
    let mut events = changes(&directory).await;
    drop(broker);
    let _broker = TestBroker::on(&port).await;
    assert_eq!(next_event(&mut events).await, format!("removed {GREETER} online"));
    port.publish([any_card(GREETER)]).await;
    assert_eq!(next_event(&mut events).await, format!("added {GREETER} online"));
}

#[tokio::test]
async fn a_card_that_a_snapshot_skipped_is_asked_for_and_kept() {
    let (port, _broker) = broker().await;
    port.publish([any_card("a/b/skipped"), any_card("a/b/gone")]).await;
    let proxy = Proxy::to(&port).await;
    let directory = Directory::connect(&proxy.url).await.unwrap();
    let mut events = changes(&directory).await;

    proxy.cut().await;
    port.publish([deletion("a/b/gone")]).await;
    let mut skips = 0..1;
    proxy.set_rule(move |_, packet| match packet {
        Packet::Publish(message) if message.topic.starts_with(b"$a2a/v1/discovery/") => {
            skips.next().is_none()
        }
        _ => true,
    });
    proxy.mend();
    assert_eq!(next_event(&mut events).await, "removed a/b/gone online");
    in_time(directory.wait_until_complete()).await;
    port.publish([any_card("a/b/later")]).await;
    assert_eq!(next_event(&mut events).await, "added a/b/later online");
}

/// As Mosquitto does for a slow reader: the tail of the snapshot is lost, and the marker with it.
#[tokio::test]
async fn a_snapshot_that_is_cut_short_is_not_complete_until_a_whole_one_comes() {
    let (port, _broker) = broker().await;
    port.publish(many_cards(5)).await;
    let proxy = Proxy::to(&port).await;
    let (mut delivered, mut drops_marker) = (0, false);
    proxy.set_rule(move |toward, packet| match (toward, packet) {
        (Toward::Client, Packet::Publish(message))
            if message.topic.starts_with(b"$a2a/v1/discovery/") =>
        {
            delivered += 1;
            delivered % 5 < 3
        }
        (Toward::Broker, Packet::Subscribe(subscribe)) => {
            drops_marker |= subscribe.filters[0].path.ends_with('+');
            true
        }
        (Toward::Broker, Packet::Publish(_)) => !std::mem::take(&mut drops_marker),
        _ => true,
    });
    let directory = Directory::connect(&proxy.url).await.unwrap();
    let cause = directory.confirm_complete().await.unwrap_err();
    assert_error(&cause, ErrorKind::Unavailable, "max_queued_messages");
    assert!(directory.list(&Query::all()).len() >= 3);

    proxy.pass_everything();
    in_time(directory.wait_until_complete()).await;
    assert_eq!(directory.list(&Query::all()).len(), 5);
}

#[tokio::test]
async fn a_broker_that_passes_no_markers_gives_the_cards_but_no_proof() {
    let (port, _broker) = broker().await;
    port.publish(many_cards(3)).await;
    let proxy = Proxy::to(&port).await;
    proxy.set_rule(|toward, packet| {
        !matches!((toward, packet), (Toward::Broker, Packet::Publish(_)))
    });
    let directory = Directory::connect(&proxy.url).await.unwrap();
    assert_eq!((directory.list(&Query::all()).len(), directory.is_complete()), (3, false));
    let cause = directory.confirm_complete().await.unwrap_err();
    assert_error(&cause, ErrorKind::PermissionDenied, "--topic-prefix");
}

/// As with EMQX's admin API.
#[tokio::test]
async fn a_change_that_reaches_no_subscriber_is_found_in_time() {
    let (port, _broker) = broker().await;
    port.publish([any_card("a/b/deleted")]).await;
    let proxy = Proxy::to(&port).await;
    let mut events = changes(&Directory::connect(&proxy.url).await.unwrap()).await;
    proxy.set_rule(|_, packet| !matches!(packet, Packet::Publish(it) if it.payload.is_empty()));
    port.publish([deletion("a/b/deleted"), any_card("a/b/seen")]).await;
    assert_eq!(next_event(&mut events).await, "added a/b/seen online");

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(400)).await;
    tokio::time::resume();
    assert_eq!(next_event(&mut events).await, "removed a/b/deleted online");
}
