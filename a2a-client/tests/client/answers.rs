//! What the client makes of answers in other shapes, and of broken ones.

use a2akit::PROGRESS_EXTENSION;
use a2akit::prelude::*;
use a2akit_tests::*;
use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use serde_json::{Value, json};

#[tokio::test]
async fn ask_and_a_stream_give_the_same_answer_however_it_is_shaped() {
    for sample in AnswerSample::all() {
        let (agent, name) = (sample.agent().await, sample.name);
        let client = A2AClient::connect(agent.url()).await.unwrap();
        let reply = soon(client.ask("hi")).await.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(reply.text(), sample.answer, "{name}");
        assert_eq!(agent.received()[1].uri, "/rpc");

        let mut events = client.stream("hi").await.unwrap();
        chunks(&mut events).await.unwrap_or_else(|error| panic!("{name}: {error}"));
        let answer = events.task().unwrap().answer();
        assert_eq!(answer.text(), sample.answer, "{name}");
        assert_eq!(answer.to_string().lines().next().unwrap_or_default(), sample.answer, "{name}");
    }
}

fn task(id: &str, state: &str) -> Value {
    json!({"id": id, "contextId": "c", "status": {"state": format!("TASK_STATE_{state}")}})
}

fn chunk(task_id: &str, parts: Value) -> Value {
    let artifact = json!({"artifactId": "a", "parts": parts});
    json!({"artifactUpdate": {"taskId": task_id, "artifact": artifact, "append": true}})
}

#[track_caller]
fn assert_names(error: &A2AError, kind: ErrorKind, cause: &str) {
    assert_eq!((error.kind(), error.task_id()), (kind, Some(&Id::from("ours"))), "{error}");
    assert!(error.message().contains("task ours") && error.message().contains(cause), "{error}");
}

#[tokio::test]
async fn a_broken_event_is_an_error_that_names_the_cause_and_the_task() {
    let status = |state| json!({"state": state});
    for (event, cause) in [
        (chunk("theirs", json!([{"text": "No"}])), "another task, theirs"),
        (json!({"task": task("theirs", "COMPLETED")}), "another task, theirs"),
        (
            json!({"kind": "status-update", "taskId": "theirs", "status": status("completed")}),
            "theirs",
        ),
        (json!({"kind": "status-update", "taskId": "ours", "status": status("done")}), "\"done\""),
        (json!({"kind": "status-update", "taskId": "ours"}), "has no status"),
        (json!({"kind": "artifact-update", "taskId": "ours"}), "has no artifact"),
        (json!({"artifactUpdate": {"taskId": "ours"}}), "no artifact"),
        (json!({"kind": "greeting", "taskId": "ours"}), "needs"),
        (chunk("ours", json!([{"video": "v"}])), "parts[0]"),
        (chunk("ours", json!([{"text": 7}])), "parts[0].text"),
        (chunk("ours", json!([{"raw": "not base64!"}])), "not base64"),
    ] {
        let agent = FakeAgent::start(move |_, _| {
            let end = json!({"statusUpdate": {"status": {"state": "TASK_STATE_COMPLETED"}}});
            sse([json!({"task": task("ours", "WORKING")}), event.clone(), end])
        })
        .await;
        let mut events = A2AClient::new(agent.card()).await.unwrap().stream("hi").await.unwrap();
        assert_names(
            &chunks(&mut events).await.unwrap_err(),
            ErrorKind::InvalidAgentResponse,
            cause,
        );
        assert!(events.next().await.is_none());
        assert_eq!(events.task().unwrap().text(), "");
    }
}

#[tokio::test]
async fn a_broken_reply_is_an_error_that_names_the_cause_and_the_task() {
    let agent = FakeAgent::start(|request, _| {
        let mut broken = task("ours", "COMPLETED");
        broken["artifacts"] = json!([{"artifactId": "a", "parts": [{"video": "v"}]}]);
        let result = match (request.method(), request.body["params"]["message"]["taskId"].is_null())
        {
            ("SendMessage", true) => json!({"task": broken}),
            _ => json!({"task": task("theirs", "COMPLETED")}),
        };
        Json(json!({"id": 1, "result": result})).into_response()
    })
    .await;
    let client = A2AClient::new(agent.card()).await.unwrap();
    let kind = ErrorKind::InvalidAgentResponse;
    assert_names(&client.ask("hi").await.unwrap_err(), kind, "artifacts[0].parts[0]");
    let follow_up = || Message::user("hi").task_id("ours");
    for error in [
        client.ask(follow_up()).await.unwrap_err(),
        client.stream(follow_up()).await.unwrap_err(),
        client.get_task("ours").await.unwrap_err(),
        client.cancel_task("ours").await.unwrap_err(),
        client.subscribe("ours").await.unwrap_err(),
    ] {
        assert_names(&error, kind, "another task, theirs");
    }
}

#[tokio::test]
async fn an_endless_stream_stops_at_reply_bytes_unless_it_only_replaces() {
    let words = json!([{"text": "x".repeat(100)}]);
    let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": words});
    let progress = |index: usize| {
        let mut message = message.clone();
        message["messageId"] = index.to_string().into();
        json!({"statusUpdate": {"status": {"state": "TASK_STATE_WORKING", "message": message}}})
    };
    let replacement = json!({"artifactUpdate": {"artifact": {"artifactId": "a", "parts": words}}});
    for (repeated, grows) in [
        (vec![chunk("ours", words.clone())], true),
        (vec![progress(0), progress(1)], true),
        (vec![replacement], false),
    ] {
        let agent = FakeAgent::start(move |_, _| {
            let events = [json!({"task": task("ours", "WORKING")})];
            let events = events.into_iter().chain(repeated.clone().into_iter().cycle());
            let lines = events.map(|it| anyhow::Ok(format!("data: {}\n\n", json!({"result": it}))));
            let body = Body::from_stream(futures::stream::iter(lines));
            ([("content-type", "text/event-stream")], body).into_response()
        })
        .await;
        let client = A2AClient::builder().reply_bytes(20_000).resolve(agent.card()).await.unwrap();
        let events = client.stream("hi").await.unwrap().take(1000);
        match soon(events.try_for_each(async |_| Ok(()))).await {
            Err(error) if grows => assert_names(&error, ErrorKind::LimitExceeded, "reply_bytes"),
            outcome => assert!(outcome.is_ok() && !grows, "{outcome:?}"),
        }
    }
}

#[tokio::test]
async fn only_a_streaming_send_asks_for_progress_and_only_where_it_is_offered() {
    let agent = FakeAgent::start(|_, _| {
        Json(json!({"result": {"task": task("t", "COMPLETED")}})).into_response()
    })
    .await;
    let mut offering = agent.card();
    let extension = a2akit::AgentExtension { uri: PROGRESS_EXTENSION.into(), ..Default::default() };
    offering.capabilities.extensions.push(extension);
    for card in [offering, agent.card()] {
        let client = A2AClient::builder().extension("urn:mine").resolve(card).await.unwrap();
        chunks(&mut client.stream("hi").await.unwrap()).await.unwrap();
        client.ask("hi").await.unwrap();
    }
    let asked: Vec<_> =
        agent.received().iter().map(|it| it.headers["a2a-extensions"].clone()).collect();
    assert_eq!(
        asked,
        [&format!("urn:mine,{PROGRESS_EXTENSION}"), "urn:mine", "urn:mine", "urn:mine"]
    );
}

#[tokio::test]
async fn ask_follows_a_task_of_unknown_outcome_only_if_its_message_is_there() {
    let agent = FakeAgent::start(|request, _| {
        let mut reply = Vec::new();
        if request.method() == "SendMessage" {
            let error = A2AError::new(ErrorKind::OutcomeUnknown, "stopping").with_task_id("ours");
            a2akit_core::jsonrpc::write_error(&mut reply, "1", &error);
            return reply.into_response();
        }
        let mut stored = task("ours", "COMPLETED");
        stored["history"] = json!([
            {"messageId": "taken", "role": "ROLE_USER", "parts": [{"text": "hi"}]},
            {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Hello"}]},
        ]);
        Json(json!({"result": stored})).into_response()
    })
    .await;
    let client = A2AClient::new(agent.card()).await.unwrap();
    let message = |id: &str| Message { message_id: id.into(), ..Message::user("hi") };
    assert_eq!(client.ask(message("taken")).await.unwrap().text(), "Hello");
    assert_eq!(client.ask(message("lost")).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    let sends = agent.received().iter().filter(|it| it.method() == "SendMessage").count();
    assert_eq!(sends, 2);
}
