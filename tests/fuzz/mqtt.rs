//! The properties of requests, replies and cards, through a broker.

use std::time::Duration;

use a2akit::calls::CallTimeouts;
use a2akit::prelude::*;
use a2akit::{AgentStatus, Registration, RegistrationOptions};
use a2akit_tests::*;
use fastrand::Rng;
use rumqttc::v5::mqttbytes::v5::PublishProperties;
use serde_json::{Value, json};

use crate::mutation;
use crate::run::{Outcomes, cases};

const REQUESTS: &str = "$a2a/v1/request/org/unit/agent";
const REPLIES: &str = "$a2a/v1/reply/org/unit/raw/1";

/// Drops, repeats and changes user properties.
fn properties(rng: &mut Rng, sample: &[(&str, &str)]) -> PublishProperties {
    let mut user_properties = Vec::new();
    for (name, value) in sample {
        for _ in 0..*mutation::pick(rng, &[0, 1, 1, 1, 2]) {
            let mut vary = |one_in, text: &str| match rng.u8(..one_in) {
                // MQTT forbids this character.
                0 => mutation::text(rng, text).replace('\0', ""),
                _ => text.to_owned(),
            };
            user_properties.push((vary(8, name), vary(3, value)));
        }
    }
    rng.shuffle(&mut user_properties);
    PublishProperties { user_properties, ..Default::default() }
}

#[tokio::test]
async fn each_request_gets_one_reply_with_its_correlation() {
    let broker = TestBroker::start(BrokerKind::Embedded).await;
    let _server = start(scripted::server().registry(broker.url(), "org/unit/agent")).await;
    let (mut raw, mut outcomes) = (RawMqtt::connect(&broker, REPLIES).await, Outcomes::default());
    let sample = [
        ("a2a-version", "1.0"),
        ("a2a-context-id", "c"),
        ("a2a-extensions", "urn:a, urn:b"),
        ("a2a-authorization", "Bearer t"),
        ("idempotency-key", "k"),
        ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"),
    ];
    for mut rng in cases(300) {
        let id = Id::random();
        let correlation = [id.as_bytes(), &mutation::bytes(&mut rng, b"1.1")[..]].concat();
        let sent = PublishProperties {
            response_topic: Some(REPLIES.into()),
            correlation_data: Some(correlation.into()),
            message_expiry_interval: rng.bool().then(|| rng.u32(600..)),
            content_type: Some(mutation::text(&mut rng, "application/json").replace('\0', "")),
            ..properties(&mut rng, &sample)
        };
        let mut params = user_message("echo");
        (params["message"]["taskId"], params["message"]["contextId"]) = (json!(id), json!("c"));
        raw.publish(REQUESTS, envelope("SendMessage", params), false, sent.clone()).await;

        let reply = raw.receive().await;
        assert_eq!(reply.properties.unwrap().correlation_data, sent.correlation_data);
        let body: Value = serde_json::from_slice(&reply.payload).unwrap();
        let is_taken = body["result"]["message"]["parts"] == json!([{"text": "echo"}]);
        let is_refused = body["error"]["code"].as_i64().is_some_and(|code| code != -32603);
        assert!(is_taken != is_refused, "{sent:?} got {body}");
        outcomes.add(is_taken);
    }
    outcomes.assert_mixed();
}

#[tokio::test]
async fn the_client_gives_the_reply_or_an_error() {
    let broker = TestBroker::start(BrokerKind::Embedded).await;
    let mut responder = RawMqtt::connect(&broker, "$a2a/v1/request/org/unit/+").await;
    let options = RegistrationOptions::new(broker.url(), "org/unit/agent".parse().unwrap());
    let card = json!({"name": "Raw", "url": broker.url()});
    let card = move |_| serde_json::from_value(card.clone()).unwrap();
    let _card = Registration::start(options, card).await.unwrap();
    let directory = Directory::connect(broker.url()).await.unwrap();
    let timeouts = CallTimeouts { first_reply: Duration::from_secs(100), ..Default::default() };
    let builder = A2AClient::builder().retries(0).mqtt_timeouts(timeouts);
    let client = builder.discover(&directory, Query::all()).await.unwrap();

    let sample =
        [("a2a-event-seqno", "0"), ("a2a-last-event", "true"), ("a2a-responder-agent-id", "agent")];
    let mut outcomes = Outcomes::default();
    for mut rng in cases(300) {
        let id = Id::random();
        let task = json!({"id": id, "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}});
        let respond = async {
            loop {
                let asked = responder.receive().await.properties.unwrap();
                let correlation_data = asked.correlation_data;
                let sent = PublishProperties { correlation_data, ..properties(&mut rng, &sample) };
                let reply = json!({"jsonrpc": "2.0", "id": 1, "result": task});
                responder.publish(&asked.response_topic.unwrap(), reply, false, sent).await;
            }
        };
        let got =
            tokio::select! { got = soon(client.get_task(&id)) => got, () = respond => return };
        outcomes.add(got.is_ok());
        match got {
            Ok(task) => assert_eq!(task.id, id),
            Err(error) => assert_ne!(error.kind(), ErrorKind::Timeout, "{error}"),
        }
    }
    outcomes.assert_mixed();
}

#[tokio::test]
async fn a_card_reaches_the_directory_whatever_its_properties() {
    let broker = TestBroker::start(BrokerKind::Embedded).await;
    let directory = Directory::connect(broker.url()).await.unwrap();
    let (mut changes, mut outcomes) = (directory.watch(Query::all()), Outcomes::default());
    let sample = [
        ("a2a-status", "offline"),
        ("a2a-status-source", "agent"),
        ("a2a-instance", "i"),
        ("a2a-since", "1800000000"),
        ("a2a-leaving", "true"),
    ];
    for mut rng in cases(100) {
        // One agent may register only so often.
        let raw = RawMqtt::connect(&broker, REPLIES).await;
        let (topic, sent) =
            (format!("$a2a/v1/discovery/{}", raw.id), properties(&mut rng, &sample));
        let card = json!({"name": raw.id, "description": "d", "version": "1", "url": broker.url(), "skills": []});
        raw.publish(&topic, card, true, sent.clone()).await;
        let entry = loop {
            if let DirectoryEvent::Added(entry) = soon(changes.next()).await.unwrap() {
                break entry;
            }
        };
        assert_eq!(entry.card().name, raw.id);
        let stated = sent.user_properties.iter().find(|(name, _)| name == "a2a-status");
        let is_taken = stated.is_some_and(|(_, it)| it.eq_ignore_ascii_case("offline"));
        let status = if is_taken { AgentStatus::Offline } else { AgentStatus::Online };
        assert_eq!(entry.status, status, "{sent:?}");
        outcomes.add(is_taken);
        raw.publish(&topic, "", true, properties(&mut rng, &sample)).await;
        while !matches!(soon(changes.next()).await.unwrap(), DirectoryEvent::Removed(_)) {}
    }
    outcomes.assert_mixed();
}
