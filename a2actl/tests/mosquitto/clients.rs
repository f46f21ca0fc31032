//! The MQTT steps of EMQX's guide to managing agents, with Mosquitto's clients in place of MQTTX.

use std::process::Stdio;

use tokio::io::BufReader;
use tokio::process::{Child, Command};

use crate::support::guide::{ADDRESS, listed, sample_card};
use crate::support::{BrokerProcess, Shell, line_with, outcome};

const TOPIC: &str = "$a2a/v1/discovery/com.example/factory-a/iot-ops-agent-001";

fn client(program: &str, broker: &BrokerProcess, arguments: &[&str]) -> Child {
    let port = broker.url.rsplit(':').next().unwrap();
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-p", port, "-V", "5"]).args(arguments);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command.spawn().expect("these tests need: apt-get install mosquitto-clients")
}

/// Gives what the client says about a refusal.
async fn publish(broker: &BrokerProcess, client_id: &str, payload: &str) -> String {
    let arguments = ["-i", client_id, "-t", TOPIC, "-m", payload, "-q", "1", "-r"];
    outcome(client("mosquitto_pub", broker, &arguments)).await.stderr
}

#[tokio::test]
async fn a_card_is_registered_discovered_and_deleted() {
    let data = Shell::new(&[]);
    let (broker, card) = (BrokerProcess::start(&data).await, sample_card().to_string());
    assert_eq!(publish(&broker, ADDRESS, &card).await, "");
    assert!(publish(&broker, ADDRESS, r#"{"name": "x"}"#).await.contains("Payload format invalid"));
    assert!(publish(&broker, "com.example/a/b", "").await.contains("Not authorized"));

    for filter in ["com.example/+/+", "com.example/factory-a/+", ADDRESS] {
        let filter = format!("$a2a/v1/discovery/{filter}");
        let found = outcome(client("mosquitto_sub", &broker, &["-t", &filter, "-v", "-C", "1"]));
        assert_eq!(found.await.text(), format!("{TOPIC} {card}\n"));
    }

    assert_eq!(publish(&broker, ADDRESS, "").await, "");
    assert!(listed(&Shell::new(&["--broker", &broker.url]), "").await.is_empty());
}

#[tokio::test]
async fn the_status_properties_follow_the_connection() {
    let data = Shell::new(&[]);
    let (broker, card) = (BrokerProcess::start(&data).await, sample_card().to_string());
    publish(&broker, ADDRESS, &card).await;
    let mut observer = client("mosquitto_sub", &broker, &["-t", TOPIC, "-F", "%P"]);
    let mut seen = BufReader::new(observer.stdout.take().unwrap());
    line_with(&mut seen, "a2a-status:offline a2a-status-source:broker").await;

    let will = ["--will-topic", TOPIC, "--will-payload", &card, "--will-retain"];
    let mut agent =
        client("mosquitto_sub", &broker, &[&["-i", ADDRESS, "-t", "x"], &will[..]].concat());
    line_with(&mut seen, "a2a-status:online a2a-status-source:broker").await;
    agent.kill().await.unwrap();
    line_with(&mut seen, "a2a-status:offline a2a-status-source:lwt").await;

    let stated = ["-D", "publish", "user-property", "a2a-status", "offline"];
    let farewell = ["-i", ADDRESS, "-t", TOPIC, "-m", &card, "-q", "1", "-r"];
    outcome(client("mosquitto_pub", &broker, &[&farewell[..], &stated].concat())).await.text();
    line_with(&mut seen, "a2a-status:offline a2a-status-source:agent").await;
}

#[tokio::test]
async fn a_client_before_mqtt_5_is_never_told_that_a_refused_card_was_taken() {
    let data = Shell::new(&[]);
    let broker = BrokerProcess::start(&data).await;
    for (card, taken) in [("{}".to_owned(), false), (sample_card().to_string(), true)] {
        let arguments = ["-V", "311", "-i", ADDRESS, "-t", TOPIC, "-m", &card, "-q", "1", "-r"];
        assert_eq!(outcome(client("mosquitto_pub", &broker, &arguments)).await.succeeded, taken);
    }
}
