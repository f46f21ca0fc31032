//! Mosquitto's clients against a2actl's broker, and a2actl against Mosquitto.

mod clients;
#[path = "../../../a2a-mqtt-registry/tests/scenarios/port.rs"]
mod port;
#[allow(dead_code, reason = "the broker's tests use the rest")]
#[path = "../../../a2a-broker/tests/broker/raw_client.rs"]
mod raw_client;
#[path = "../../../a2a-mqtt-registry/tests/mosquitto/server.rs"]
mod server;
#[allow(dead_code, reason = "the other target uses the rest")]
#[path = "../support/mod.rs"]
mod support;

use a2akit_tests::soon as in_time;
use port::Port;
use raw_client::{RawClient, retained};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Publish;
use server::{Folder, TestBroker};
use support::{Shell, guide};

#[tokio::test]
async fn the_guides_steps_work_on_mosquitto() {
    let port = Port::reserve();
    let _broker = TestBroker::on(&port).await;
    let shell = Shell::new(&["--broker", &port.url()]);
    guide::register_list_get_stats_and_delete(&shell, &port.url()).await;
}

#[tokio::test]
async fn a_running_agent_is_not_displaced_unawares_on_mosquitto() {
    let port = Port::reserve();
    let _broker = TestBroker::on(&port).await;
    let shell = Shell::new(&["--broker", &port.url()]);
    guide::a_running_agent_is_not_displaced_unawares(&shell, &port.url()).await;
}

#[tokio::test]
async fn a_list_of_ten_thousand_cards_is_complete_or_says_so() {
    let port = Port::reserve();
    let _broker = TestBroker::configured(&port, "allow_anonymous true").await;
    let card = guide::sample_card().to_string();
    let message = |n| retained(&format!("$a2a/v1/discovery/org/unit/agent-{n}"), &card, &[]);
    let messages = (0..10_000).map(|n| Publish { qos: QoS::AtMostOnce, ..message(n) });
    RawClient::connect(port.address).await.publish(messages).await;

    let list = Shell::new(&["--broker", &port.url()]).run("registry list -o json").await;
    match list.succeeded {
        true => assert_eq!(list.json().as_array().unwrap().len(), 10_000),
        false => drop(list.fails_with("may not be every card")),
    }
}

#[tokio::test]
async fn a_list_whose_end_is_not_confirmed_exits_with_a_failure() {
    let (port, folder) = (Port::reserve(), Folder::new());
    let rules = folder.write("acl", "topic readwrite $a2a/v1/discovery/#\n");
    let settings = format!("allow_anonymous true\nacl_file {}", rules.display());
    let _broker = TestBroker::configured(&port, &settings).await;
    let shell = Shell::new(&["--broker", &port.url()]);
    shell.run("registry list").await.fails_with("may not be every card");
}

#[tokio::test]
async fn a_broker_that_may_not_name_itself_is_listed_after_a_silence() {
    let (port, folder) = (Port::reserve(), Folder::new());
    let rules = folder.write("acl", "topic readwrite $a2a/v1/#\n");
    let settings = format!("allow_anonymous true\nacl_file {}", rules.display());
    let _broker = TestBroker::configured(&port, &settings).await;
    let card = retained("$a2a/v1/discovery/a/b/c", guide::sample_card().to_string(), &[]);
    RawClient::connect(port.address).await.publish([card]).await;
    let list = Shell::new(&["--broker", &port.url()]).run("registry list -o json").await;
    assert_eq!(list.json()[0]["address"], "a/b/c");
}
