use a2akit_core::ErrorKind;
use a2akit_mqtt_registry::{AgentStatus, Query};
use tokio::process::Command;

use crate::TestBroker;
use crate::scenarios::fixtures::*;
use crate::scenarios::refusals::card_of_size;

#[tokio::test]
async fn the_sample_card_of_the_emqx_manual_is_found_and_cleared() {
    const ADDRESS: &str = "com.example/factory-a/iot-ops-agent-001";
    let (port, _broker) = broker().await;
    let mosquitto_pub = async |message: &str| {
        let status = Command::new("mosquitto_pub")
            .args(["-h", "127.0.0.1", "-p", &port.address.port().to_string(), "-V", "5"])
            .args(["-i", ADDRESS, "-t", &topic(ADDRESS), "-m", message, "-q", "1", "-r"])
            .status();
        assert!(status.await.unwrap().success());
    };
    let sample = serde_json::json!({
        "name": "IoT Operations Agent",
        "description": "Monitors factory telemetry and coordinates remediation actions.",
        "version": "1.2.3",
        "url": "mqtts://broker.example.com:8883",
        "skills": [{
            "id": "device-diagnostics",
            "name": "Device Diagnostics",
            "description": "Analyzes telemetry and detects device anomalies."
        }]
    });
    mosquitto_pub(&sample.to_string()).await;

    let directory = port.directory().await;
    let agent = &directory.list(&Query::skill("device-diagnostics").and_unit("factory-a"))[0];
    assert_eq!((agent.status, agent.status_source), (AgentStatus::Unknown, None));
    assert_eq!(agent.card().supported_interfaces[0].url, sample["url"]);
    assert_eq!(agent.document.raw(), sample.to_string());

    let mut events = changes(&directory).await;
    mosquitto_pub("").await;
    assert_eq!(next_event(&mut events).await, format!("removed {ADDRESS} unknown"));
}

#[tokio::test]
async fn a_card_either_registers_or_names_the_brokers_packet_limit() {
    let port = Port::reserve();
    let _broker = TestBroker::configured(&port, "allow_anonymous true\nmax_packet_size 2000").await;
    for size in 1700.. {
        match start(greeter_options(port.url()), card_of_size(size)).await {
            Ok(registration) => {
                assert!(registration.state().is_registered(), "{size} bytes");
                registration.shutdown().await;
            }
            Err(error) => {
                assert_error(&error, ErrorKind::LimitExceeded, "the broker takes 2000");
                return assert!(size > 1700);
            }
        }
    }
}

#[tokio::test]
async fn a_card_past_the_brokers_message_limit_is_an_error() {
    let port = Port::reserve();
    let settings = "allow_anonymous true\nmessage_size_limit 1000";
    let _broker = TestBroker::configured(&port, settings).await;
    let error = start(greeter_options(port.url()), card_of_size(1001)).await.unwrap_err();
    assert_error(&error, ErrorKind::LimitExceeded, "a card of this size");
}

/// With its default queue, Mosquitto drops cards if the reader is slow, as in a debug build.
#[tokio::test]
async fn a_list_from_a_stock_mosquitto_is_whole_or_says_that_it_may_not_be() {
    let port = Port::reserve();
    let _broker = TestBroker::configured(&port, "allow_anonymous true").await;
    port.publish(many_cards(10_000)).await;
    let directory = port.directory().await;
    let (complete, count) = (directory.is_complete(), directory.list(&Query::all()).len());
    println!("{count} cards, complete: {complete}");
    assert!(if complete { count == 10_000 } else { count >= 1_000 });
}
