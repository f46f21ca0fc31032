//! The A2A over MQTT profile on the wire, against requesters and responders that are not ours.

use std::time::Duration;

use a2akit::prelude::*;
use a2akit::{Limits, Registration, RegistrationOptions, ServerHandle};
use a2akit_tests::*;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};
use serde_json::{Value, json};

const REQUESTS: &str = "$a2a/v1/request/org/unit/agent";
const REPLIES: &str = "$a2a/v1/reply/org/unit/raw/1";

on_every_broker!(
    a_retry_gets_the_first_runs_state_and_never_answers_a_question,
    a_duplicate_is_answered_once_and_a_stream_is_numbered,
    what_breaks_the_profile_gets_its_error,
    each_limit_on_a_request_is_exact,
    requests_that_are_retained_or_point_elsewhere_are_ignored,
    the_clients_limit_on_a_reply_is_exact,
    the_client_drops_duplicates_mends_gaps_and_follows_a_handover,
);

async fn agent(broker: &TestBroker, limits: Limits) -> (ServerHandle, RawMqtt) {
    let server =
        scripted::server().open_task_list().limits(limits).registry(broker.url(), "org/unit/agent");
    (server.start_without_http().await.unwrap(), RawMqtt::connect(broker, REPLIES).await)
}

fn correlated(correlation: &str) -> PublishProperties {
    PublishProperties {
        response_topic: Some(REPLIES.into()),
        correlation_data: Some(correlation.to_owned().into()),
        ..Default::default()
    }
}

fn send(task_id: &str, message_id: &str, text: &str) -> Value {
    let message = json!({"taskId": task_id, "messageId": message_id, "role": "ROLE_USER", "parts": [{"text": text}]});
    envelope("SendMessage", json!({"message": message}))
}

fn body(message: &Publish) -> Value {
    serde_json::from_slice(&message.payload).unwrap()
}

async fn call(raw: &mut RawMqtt, request: &Value) -> Value {
    let correlation = Id::random();
    raw.publish(REQUESTS, request, false, correlated(&correlation)).await;
    let reply = raw.receive().await;
    assert_eq!(
        reply.properties.as_ref().unwrap().correlation_data.as_deref(),
        Some(correlation.as_bytes())
    );
    body(&reply)
}

async fn a_retry_gets_the_first_runs_state_and_never_answers_a_question(broker: TestBroker) {
    // With no retry keys, only the task's history can tell a retry.
    let (_server, mut raw) =
        agent(&broker, Limits { retry_window: Duration::ZERO, ..Limits::default() }).await;
    let id = Id::random();
    let asked = call(&mut raw, &send(&id, "m1", "ask")).await;
    assert_eq!(
        (&asked["result"]["task"]["id"], call(&mut raw, &send(&id, "m1", "ask")).await),
        (&json!(id), asked.clone())
    );
    let mut elsewhere = send(&id, "m2", "Kobe");
    elsewhere["params"]["message"]["contextId"] = "another".into();
    assert_eq!(call(&mut raw, &elsewhere).await["error"]["code"], -32602);
    let answered = call(&mut raw, &send(&id, "m2", "Kobe")).await;
    assert_eq!(answered["result"]["task"]["artifacts"][0]["parts"], json!([{"text": "Kobe"}]));
    assert_eq!(call(&mut raw, &send(&id, "m2", "Kobe")).await, answered);
    assert_eq!(call(&mut raw, &send(&id, "m3", "more")).await["error"]["code"], -32004);

    let (held, echoed) = (Id::random(), Id::random());
    raw.publish(REQUESTS, send(&held, "m", "hold"), false, correlated("first")).await;
    let state =
        call(&mut raw, &send(&held, "m", "hold")).await["result"]["task"]["status"]["state"].take();
    assert!(state == "TASK_STATE_WORKING" || state == "TASK_STATE_SUBMITTED", "{state}");
    assert_eq!(
        call(&mut raw, &send(&echoed, "m", "echo")).await["result"]["message"]["taskId"],
        json!(echoed)
    );
}

async fn a_duplicate_is_answered_once_and_a_stream_is_numbered(broker: TestBroker) {
    let (_server, mut raw) = agent(&broker, Limits::default()).await;
    let mut request = send(&Id::random(), "m", "stream 2 500");
    request["method"] = "SendStreamingMessage".into();
    for _ in 0..2 {
        raw.publish(REQUESTS, &request, false, correlated("same")).await;
    }
    for (number, kind) in
        ["task", "statusUpdate", "artifactUpdate", "artifactUpdate", "statusUpdate"]
            .into_iter()
            .enumerate()
    {
        let event = raw.receive().await;
        assert!(body(&event)["result"][kind].is_object(), "{event:?}");
        assert_eq!(
            event.properties.unwrap().user_properties[0],
            ("a2a-event-seqno".to_owned(), number.to_string())
        );
    }
    assert_eq!(
        call(&mut raw, &request).await["result"]["task"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
    assert_eq!(
        body(&raw.receive().await)["result"]["statusUpdate"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
}

async fn what_breaks_the_profile_gets_its_error(broker: TestBroker) {
    let (_server, mut raw) = agent(&broker, Limits { running_turns: 1, ..Limits::default() }).await;
    let error = |reply: Value| {
        (reply["error"]["code"].clone(), reply["error"]["data"]["a2a_error"].clone())
    };
    let protocol_error = (json!(-32005), json!("transport_protocol_error"));
    for task_id in ["", "not-a-uuid"] {
        assert_eq!(error(call(&mut raw, &send(task_id, "m", "echo")).await), protocol_error);
    }
    let mut in_context = send(&Id::random(), "m", "echo");
    in_context["params"]["message"]["contextId"] = "one".into();
    let other_context = vec![("a2a-context-id".to_owned(), "two".to_owned())];
    for properties in [
        PublishProperties { correlation_data: None, ..correlated("") },
        PublishProperties { user_properties: other_context, ..correlated("c") },
    ] {
        raw.publish(REQUESTS, &in_context, false, properties).await;
        assert_eq!(error(body(&raw.receive().await)), protocol_error);
    }
    assert_eq!(call(&mut raw, &json!("{")).await["error"]["code"], -32600);

    raw.publish(REQUESTS, send(&Id::random(), "m", "hold"), false, correlated("held")).await;
    assert_eq!(
        error(call(&mut raw, &send(&Id::random(), "m", "echo")).await),
        (json!(-32004), json!("responder_unavailable"))
    );
}

async fn each_limit_on_a_request_is_exact(broker: TestBroker) {
    let limits = Limits { request_bytes: 2000, json_depth: 20, ..Limits::default() };
    let (_server, mut raw) = agent(&broker, limits).await;
    for past in [0, 1] {
        let echo = || send(&Id::random(), "m", "echo");
        let mut nested = echo();
        // The envelope, the parameters, the message, its parts and the part are five levels.
        let data = (5..20 + past).fold(json!(1), |inner, _| json!([inner]));
        nested["params"]["message"]["parts"] = json!([{"text": "echo"}, {"data": data}]);
        let user_properties = vec![("a".to_owned(), "b".to_owned()); 100 + past];
        let crowded = PublishProperties { user_properties, ..correlated("crowded") };
        for (request, properties, limit) in [
            (format!("{:1$}", echo().to_string(), 2000 + past), correlated("large"), "2000 bytes"),
            (nested.to_string(), correlated("deep"), "20 levels"),
            (echo().to_string(), correlated(&"c".repeat(1024 + past)), "1024 bytes"),
            (echo().to_string(), crowded, "100 user properties"),
        ] {
            raw.publish(REQUESTS, request, false, properties.clone()).await;
            let reply = raw.receive().await;
            let refusal = body(&reply)["error"]["message"].as_str().map(|it| it.contains(limit));
            assert_eq!(refusal, (past == 1).then_some(true), "{limit}: {reply:?}");
            assert_eq!(reply.properties.unwrap().correlation_data, properties.correlation_data);
        }
    }

    let mut raw = RawMqtt::connect(&broker, "$a2a/v1/reply/#").await;
    for (past, at) in [("r".repeat(513), "r".repeat(512)), ("r/".repeat(16), "r/".repeat(15))] {
        let [past, at] = [past, at].map(|rest| format!("$a2a/v1/reply/{rest}"));
        for topic in [&past, &at] {
            let properties =
                PublishProperties { response_topic: Some(topic.clone()), ..correlated("c") };
            raw.publish(REQUESTS, "{", false, properties).await;
        }
        assert_eq!(raw.receive().await.topic, at);
    }
}

/// A directory that lists an agent with this card, for which a raw client can answer.
async fn listed(broker: &TestBroker, card: Value) -> (Registration, Directory) {
    let options = RegistrationOptions::new(broker.url(), "org/unit/agent".parse().unwrap());
    let card = move |_| serde_json::from_value(card.clone()).unwrap();
    let registration = Registration::start(options, card).await.unwrap();
    (registration, Directory::connect(broker.url()).await.unwrap())
}

async fn the_clients_limit_on_a_reply_is_exact(broker: TestBroker) {
    let mut responder = RawMqtt::connect(&broker, REQUESTS).await;
    let (_card, directory) = listed(&broker, json!({"name": "Raw", "url": broker.url()})).await;
    let builder = A2AClient::builder().reply_bytes(2000);
    let client = builder.discover(&directory, Query::all()).await.unwrap();
    // The id of the task that is asked for is the size of the reply.
    let respond = async {
        loop {
            let request = responder.receive().await;
            let bytes = body(&request)["params"]["id"].as_str().unwrap().parse().unwrap_or(0);
            let id = &body(&request)["params"]["id"];
            let task =
                json!({"id": id, "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}});
            let reply = format!("{:bytes$}", json!({"id": 1, "result": task}).to_string());
            let asked = request.properties.unwrap();
            let properties = PublishProperties {
                correlation_data: asked.correlation_data,
                ..Default::default()
            };
            responder.publish(&asked.response_topic.unwrap(), reply, false, properties).await;
        }
    };
    let ask = async { (client.get_task("2000").await, client.get_task("2001").await) };
    let (at, past) = tokio::select! { both = ask => both, never = respond => never };
    assert_eq!(at.unwrap().state(), TaskState::Working);
    assert!(past.unwrap_err().message().contains("limit of 2000 bytes"));
}

async fn requests_that_are_retained_or_point_elsewhere_are_ignored(broker: TestBroker) {
    let mut early = RawMqtt::connect(&broker, REQUESTS).await;
    let task = || send(&Id::random(), "m", "task");
    early.publish(REQUESTS, task(), true, correlated("before")).await;
    early.receive().await;

    let (_server, mut raw) = agent(&broker, Limits::default()).await;
    raw.publish(REQUESTS, task(), true, correlated("after")).await;
    for topic in [
        "$a2a/v1/discovery/org/unit/agent",
        "factory/valve",
        &format!("{REPLIES}{}", "/x".repeat(250)),
    ] {
        raw.publish(
            REQUESTS,
            task(),
            false,
            PublishProperties { response_topic: Some(topic.into()), ..correlated("c") },
        )
        .await;
    }
    assert_eq!(
        call(&mut raw, &send(&Id::random(), "m", "task")).await["result"]["task"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
    assert_eq!(call(&mut raw, &envelope("ListTasks", json!({}))).await["result"]["totalSize"], 1);
}

async fn the_client_drops_duplicates_mends_gaps_and_follows_a_handover(broker: TestBroker) {
    let mut responder = RawMqtt::connect(&broker, "$a2a/v1/request/org/unit/+").await;
    let card = json!({"name": "Raw", "url": "mqtts://elsewhere.example", "capabilities": {"streaming": true}});
    let (_card, directory) = listed(&broker, card).await;
    let client = A2AClient::discover(&directory, Query::all()).await.unwrap();

    let respond = async {
        let mut stops = 0;
        loop {
            let request = responder.receive().await;
            if request.payload.is_empty() {
                stops += 1;
                continue;
            }
            let (asked, properties) = (body(&request), request.properties.unwrap());
            let id = asked["params"]["message"]["taskId"]
                .as_str()
                .or(asked["params"]["id"].as_str())
                .unwrap();
            let task = |state, parts| json!({"task": {"id": id, "status": {"state": state}, "artifacts": parts}});
            let chunk = |text| json!({"artifactUpdate": {"taskId": id, "append": true, "artifact": {"artifactId": "a", "parts": [{"text": text}]}}});
            let all = json!([{"artifactId": "a", "parts": [{"text": "a"}, {"text": "b"}, {"text": "c"}]}]);
            let replies = match asked["method"].as_str().unwrap() {
                "GetTask" => vec![(None, Value::Null)],
                "SendStreamingMessage" => {
                    [(0, task(2, json!([]))), (1, chunk("a")), (1, chunk("a")), (3, chunk("c"))]
                        .map(|(at, it)| (Some(at), it))
                        .into()
                }
                _ => vec![(None, task(3, all))],
            };
            for (number, result) in replies {
                let numbered = number.map(|number: u32| {
                    [
                        ("a2a-event-seqno", number.to_string()),
                        ("a2a-responder-agent-id", "heir".into()),
                    ]
                });
                let user_properties = numbered
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (key.to_owned(), value))
                    .collect();
                let reply = PublishProperties {
                    correlation_data: properties.correlation_data.clone(),
                    user_properties,
                    ..Default::default()
                };
                responder
                    .publish(
                        properties.response_topic.as_ref().unwrap(),
                        json!({"id": 1, "result": result}),
                        false,
                        reply,
                    )
                    .await;
            }
            if asked["method"] == "SubscribeToTask" {
                return (request.topic, stops);
            }
        }
    };
    let (read, (resumed_at, stops)) =
        tokio::join!(async { chunks(&mut client.stream("go").await?).await }, respond);
    assert_eq!(
        (read.unwrap().concat(), &resumed_at[..], stops),
        ("abc".to_owned(), &b"$a2a/v1/request/org/unit/heir"[..], 1)
    );
}
