use std::process::Stdio;

use a2akit_core::{AgentInterface, ErrorKind};
use a2akit_mqtt_registry::RegistrationState::{Connecting, Deleted, Registered, Stopped};
use a2akit_mqtt_registry::{
    AgentStatus, BrokerOptions, Directory, Query, Registration, StatusSource,
};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Filter;
use tokio::sync::watch;

use super::fixtures::*;
use super::proxy::Proxy;
use super::raw_client::{RawClient, in_time, property};
use crate::TestBroker;

#[tokio::test]
async fn a_card_is_retained_from_start_to_shutdown() {
    let (port, _broker) = broker().await;
    let card_at = |ip| {
        card("挨拶", "greetings", &[]).interface(AgentInterface::json_rpc(format!("http://{ip}:9")))
    };
    let by_name = format!("mqtt://localhost:{}", port.address.port());
    let registration = Registration::start(greeter_options(by_name), card_at).await.unwrap();
    assert_eq!(registration.state(), Registered);

    let message = port.retained_card().await.unwrap();
    assert_eq!(message.payload, serde_json::to_vec(&card_at([127, 0, 0, 1].into())).unwrap());
    assert_eq!(property(&message, "a2a-status"), Some("online"));
    assert_eq!(property(&message, "a2a-status-source"), Some("agent"));
    assert!(property(&message, "a2a-instance").is_some());

    let state = registration.watch();
    registration.shutdown().await;
    assert_eq!(*state.borrow(), Stopped);
    assert_eq!(port.retained_card().await, None);
}

#[tokio::test]
async fn a_card_is_replaced_while_the_agent_stays_online() {
    let (port, _broker) = broker().await;
    let (replace, name) = watch::channel("First".to_owned());
    let named = move |_| card(&name.borrow(), "greetings", &[]);
    let registration = Registration::start(greeter_options(port.url()), named).await.unwrap();
    let mut events = changes(&port.directory().await).await;

    replace.send_replace("x".repeat(70_000));
    let error = registration.card_refresher().refresh().await.unwrap_err();
    assert_error(&error, ErrorKind::LimitExceeded, "an MQTT will holds");
    replace.send_replace("Second".to_owned());
    registration.card_refresher().refresh().await.unwrap();
    assert_eq!(port.retained_name().await, "Second");
    assert_eq!(next_event(&mut events).await, format!("updated {GREETER} online"));
}

#[tokio::test]
async fn events_are_published_by_a_holder_and_by_a_standby() {
    let (port, _broker) = broker().await;
    let [standby, holder] = super::replicas::replicas(&port).await;
    holder.event_publisher().publish("unheard").await.unwrap();
    let mut reader = RawClient::connect(port.address).await;
    reader.subscribe(Filter::new(format!("$a2a/v1/event/{GREETER}"), QoS::AtMostOnce)).await;
    for (registration, text) in [(&holder, "one"), (&standby, "two")] {
        registration.event_publisher().publish(text).await.unwrap();
        assert_eq!(reader.next_message().await.payload, text);
    }
}

#[tokio::test]
async fn dropping_a_registration_clears_its_card() {
    let (port, _broker) = broker().await;
    let mut state = register(port.url(), "Greeter").await.watch();
    in_time(state.wait_for(|state| *state == Stopped)).await.unwrap();
    assert_eq!(port.retained_card().await, None);
}

#[tokio::test]
async fn a_card_can_be_kept_at_shutdown_marked_offline() {
    let (port, _broker) = broker().await;
    let options = greeter_options(port.url()).keep_card_at_shutdown(true);
    start(options, card("Greeter", "greetings", &[])).await.unwrap().shutdown().await;
    let entry = port.directory().await.get(&address(GREETER)).unwrap();
    assert_eq!(entry.status, AgentStatus::Offline);
    assert_eq!(entry.status_source, Some(StatusSource::Agent));
}

/// Runs itself again as the process that is killed.
#[tokio::test]
async fn a_killed_process_leaves_its_card_offline() {
    const CHILD_BROKER: &str = "A2AKIT_TEST_CHILD_BROKER";
    if let Ok(url) = std::env::var(CHILD_BROKER) {
        let _registration = register(url, "Doomed").await;
        return in_time(std::future::pending()).await;
    }
    let (port, _broker) = broker().await;
    let mut events = changes(&port.directory().await).await;
    let mut child = tokio::process::Command::new(std::env::current_exe().unwrap())
        .arg("a_killed_process_leaves_its_card_offline")
        .env(CHILD_BROKER, port.url())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    assert_eq!(next_event(&mut events).await, format!("added {GREETER} online"));

    // SIGKILL.
    child.kill().await.unwrap();
    assert_eq!(next_event(&mut events).await, format!("updated {GREETER} offline"));
    let entry = port.directory().await.get(&address(GREETER)).unwrap();
    assert_eq!((&*entry.card().name, entry.status_source), ("Doomed", Some(StatusSource::Lwt)));
}

#[tokio::test]
async fn a_late_and_then_restarted_broker_gets_the_card() {
    let port = Port::reserve();
    let registration = try_register(port.url()).await.unwrap();
    assert_eq!(registration.state(), Connecting);
    for _ in 0..2 {
        let broker = TestBroker::on(&port).await;
        reaches(&registration, Registered).await;
        assert_eq!(port.retained_name().await, "Greeter");
        drop(broker);
        reaches(&registration, Connecting).await;
    }
    in_time(registration.shutdown()).await;
}

#[tokio::test]
async fn a_card_that_is_marked_offline_is_published_again() {
    let (port, _broker) = broker().await;
    let _registration = register(port.url(), "Greeter").await;
    let mut events = changes(&port.directory().await).await;
    for _ in 0..2 {
        port.publish([card_message(GREETER, &card("Late will", "x", &[]), OFFLINE)]).await;
        assert_eq!(next_event(&mut events).await, format!("updated {GREETER} offline"));
        assert_eq!(next_event(&mut events).await, format!("updated {GREETER} online"));
    }
    assert_eq!(port.retained_name().await, "Greeter");
}

#[tokio::test]
async fn a_deleted_card_stays_deleted_until_the_next_connect() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let registration = register(&proxy.url, "Greeter").await;
    port.publish([deletion(GREETER)]).await;
    reaches(&registration, Deleted).await;
    assert_eq!(port.retained_card().await, None);

    proxy.cut().await;
    proxy.mend();
    reaches(&registration, Registered).await;
    assert_eq!(property(&port.retained_card().await.unwrap(), "a2a-status"), Some("online"));
}

#[tokio::test]
async fn a_broker_that_never_answers_holds_up_neither_start_nor_shutdown() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let registered = register(&proxy.url, "Greeter").await;
    proxy.set_rule(|_, _| false);
    let ((), late) = tokio::join!(in_time(registered.shutdown()), try_register(&proxy.url));
    assert_eq!(late.unwrap().state(), Connecting);
}

#[tokio::test]
async fn a_topic_prefix_makes_a_registry_of_its_own() {
    let (port, _broker) = broker().await;
    let staging = BrokerOptions::new(port.url()).topic_prefix("staging/a2a/");
    let _registration = register(&staging, "Greeter").await;
    assert_eq!(listed(&Directory::connect(staging).await.unwrap(), Query::all()), [GREETER]);
    assert!(listed(&port.directory().await, Query::all()).is_empty());
}
