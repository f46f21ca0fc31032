//! A server that keeps its connections open and has stopped working.

use std::time::Duration;

use a2akit::prelude::*;
use a2akit::protocol::KEEP_ALIVE_HEADER;
use a2akit_tests::*;
use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use serde_json::{Value, json};

const TIMEOUT: Duration = Duration::from_millis(50);

fn task(state: &str) -> Value {
    json!({"id": "t", "contextId": "c", "status": {"state": format!("TASK_STATE_{state}")}})
}

fn event(state: &str) -> String {
    format!("data: {}\n\n", json!({"result": {"task": task(state)}}))
}

/// An agent whose stream the test writes, and which answers every later request with `later`.
async fn stream_from(
    headers: &'static [(&'static str, &'static str)],
    later: fn() -> Response,
    resume_timeout: Duration,
) -> (FakeAgent, mpsc::UnboundedSender<String>, EventStream) {
    let (writer, lines) = mpsc::unbounded();
    let lines = std::sync::Arc::new(std::sync::Mutex::new(Some(lines)));
    let agent = FakeAgent::start(move |_, _| {
        let Some(lines) = lines.lock().unwrap().take() else { return later() };
        let mut response = Response::builder().header("content-type", "text/event-stream");
        for (name, value) in headers {
            response = response.header(*name, *value);
        }
        response.body(Body::from_stream(lines.map(anyhow::Ok))).unwrap()
    })
    .await;
    writer.unbounded_send(format!(": opened\n\n{}", event("WORKING"))).unwrap();
    let builder = A2AClient::builder().timeout(TIMEOUT).resume_timeout(resume_timeout);
    let mut events = builder.resolve(agent.card()).await.unwrap().stream("hi").await.unwrap();
    events.try_next().await.unwrap();
    (agent, writer, events)
}

fn completed() -> Response {
    Json(json!({"result": {"task": task("COMPLETED")}})).into_response()
}

#[tokio::test]
async fn a_stream_mends_once_its_keep_alives_have_stopped() {
    for keep_alive in [": ping\r\n\r\n", "event: heartbeat\ndata: {}\n\n"] {
        let (_agent, writer, mut events) =
            stream_from(&[], completed, Duration::from_secs(60)).await;
        writer.unbounded_send(keep_alive.into()).unwrap();
        chunks(&mut events).await.unwrap();
        assert_eq!(events.task().unwrap().state(), TaskState::Completed);
    }
}

#[tokio::test]
async fn a_server_that_stays_frozen_fails_the_stream_with_its_task() {
    let never = || Body::from_stream(futures::stream::pending::<Result<String>>()).into_response();
    let (_agent, _writer, mut events) =
        stream_from(&[(KEEP_ALIVE_HEADER, "0.01")], never, TIMEOUT).await;
    let error = chunks(&mut events).await.unwrap_err();
    assert_eq!((error.kind(), error.task_id()), (ErrorKind::ConnectionLost, Some(&Id::from("t"))));
}

#[tokio::test]
async fn an_agent_that_sends_no_keep_alives_may_be_quiet_for_a_day() {
    let (agent, writer, mut events) = stream_from(&[], completed, Duration::from_secs(60)).await;
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_hours(24), events.next()).await.is_err());
    tokio::time::resume();
    writer.unbounded_send(event("COMPLETED")).unwrap();
    chunks(&mut events).await.unwrap();
    assert_eq!(agent.received().len(), 1);
}
