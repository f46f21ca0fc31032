//! Two processes with one address, as in a rolling deploy.

use std::time::Duration;

use a2akit_mqtt_registry::Registration;
use a2akit_mqtt_registry::RegistrationState::{Connecting, Registered, StandingBy};
use rumqttc::v5::mqttbytes::v5::Packet;
use tokio::time::timeout;

use super::fixtures::*;
use super::proxy::Proxy;
use super::raw_client::{in_time, property};

async fn deploy(port: &Port, new_url: &str) -> (Registration, Registration) {
    let old = register(port.url(), "Old").await;
    let new = register(new_url, "New").await;
    reaches(&old, StandingBy).await;
    (old, new)
}

#[tokio::test]
async fn the_old_process_neither_fights_nor_clears_the_new_card() {
    let (port, _broker) = broker().await;
    let (old, new) = deploy(&port, &port.url()).await;

    // That nothing happens has no event, so this outlasts the longest wait before a take-back.
    let mut state = new.watch();
    state.mark_unchanged();
    assert!(timeout(Duration::from_secs(4), state.changed()).await.is_err());
    assert_eq!((old.state(), new.state()), (StandingBy, Registered));

    old.shutdown().await;
    assert_eq!(port.retained_name().await, "New");
    assert_eq!(property(&port.retained_card().await.unwrap(), "a2a-status"), Some("online"));
}

#[tokio::test]
async fn the_new_card_survives_an_old_process_that_stops_during_the_takeover() {
    let (port, _broker) = broker().await;
    let mut holder = register(port.url(), "0").await;
    for generation in 1..=20 {
        let name = generation.to_string();
        let (next, ()) = tokio::join!(register(port.url(), &name), async {
            // Moves the shutdown through the stages of the takeover.
            tokio::time::sleep(Duration::from_micros(500) * generation).await;
            holder.shutdown().await;
        });
        assert_eq!(port.retained_name().await, name);
        holder = next;
    }
}

#[tokio::test]
async fn the_address_is_taken_back_when_the_newcomer_stops() {
    let (port, _broker) = broker().await;
    let (old, new) = deploy(&port, &port.url()).await;
    new.shutdown().await;
    reaches(&old, Registered).await;
    assert_eq!(port.retained_name().await, "Old");
}

#[tokio::test]
async fn a_newcomer_that_lost_its_connection_stands_by_in_turn() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let (old, new) = deploy(&port, &proxy.url).await;
    proxy.cut().await;
    reaches(&old, Registered).await;
    proxy.mend();
    reaches(&new, StandingBy).await;
    assert_eq!(port.retained_name().await, "Old");
}

#[tokio::test]
async fn an_online_card_restored_from_long_ago_is_no_rival() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let registration = register(&proxy.url, "Current").await;
    let mut events = changes(&port.directory().await).await;
    proxy.cut().await;
    assert_eq!(next_event(&mut events).await, format!("updated {GREETER} offline"));
    reaches(&registration, Connecting).await;

    let long_dead = [ONLINE[0], ("a2a-instance", "other"), ("a2a-since", "1700000000")];
    port.publish([card_message(GREETER, &card("Restored", "x", &[]), &long_dead)]).await;
    proxy.mend();
    reaches(&registration, Registered).await;
    assert_eq!(port.retained_name().await, "Current");
}

#[tokio::test]
async fn the_look_comes_first_under_another_id_in_the_agents_own_unit() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let (record, mut client_ids) = tokio::sync::mpsc::unbounded_channel();
    proxy.set_rule(move |_, packet| match packet {
        Packet::Connect(connect, ..) => record.send(connect.client_id.clone()).is_ok(),
        _ => true,
    });
    let _registration = register(&proxy.url, "Greeter").await;
    let look = address(&in_time(client_ids.recv()).await.unwrap());
    assert!(look.as_str().starts_with(&format!("{GREETER}.look-")), "{look}");
    assert_eq!(in_time(client_ids.recv()).await.unwrap(), GREETER);
}
