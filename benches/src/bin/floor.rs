//! The floor: bare axum that parses a request and fills in a fixed reply, with no agent, no
//! validation and no store. What a real server costs above this is the cost of its own work.

use std::{convert::Infallible, fmt::Write};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::stream;
use serde::Deserialize;
use serde_json::value::RawValue;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Ids are as long as real ones, so that the floor moves as many bytes as a real server.
const ID: &str = "00000000-0000-4000-8000-000000000000";
const COMPLETED: &str =
    r#"{"state":"TASK_STATE_COMPLETED","timestamp":"2026-01-01T00:00:00.000Z"}"#;
const WORKING: &str = r#"{"state":"TASK_STATE_WORKING","timestamp":"2026-01-01T00:00:00.000Z"}"#;
/// A frame for each event would be slower than a server that batches, and so no floor.
const CHUNKS_PER_FRAME: u64 = 256;

#[derive(Deserialize)]
struct Request<'a> {
    id: u64,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    parts: [Part<'a>; 1],
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

async fn answer(body: Bytes) -> Result<Response, StatusCode> {
    let Request { id, params } =
        serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let Some(Message { parts: [Part { text }] }) = params.message else {
        return Ok(reply(id, format_args!("{}", completed_task())));
    };
    let script = text.get().trim_matches('"');
    Ok(if let Some(count) = script.strip_prefix("stream ") {
        event_stream(id, count.parse().map_err(|_| StatusCode::BAD_REQUEST)?)
    } else if script == "task" {
        reply(id, format_args!(r#"{{"task":{}}}"#, completed_task()))
    } else {
        let fields = format_args!(r#""messageId":"{ID}","contextId":"{ID}","role":"ROLE_AGENT""#);
        reply(id, format_args!(r#"{{"message":{{{fields},"parts":[{{"text":{text}}}]}}}}"#))
    })
}

fn completed_task() -> String {
    let artifacts = r#"[{"artifactId":"output","parts":[{"text":"ok"}]}]"#;
    format!(r#"{{"id":"{ID}","contextId":"{ID}","status":{COMPLETED},"artifacts":{artifacts}}}"#)
}

fn reply(id: u64, result: std::fmt::Arguments) -> Response {
    let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

fn event_stream(id: u64, count: u64) -> Response {
    let open = format!(r#"data: {{"jsonrpc":"2.0","id":{id},"result":"#);
    let ids = format!(r#""taskId":"{ID}","contextId":"{ID}""#);
    let task = format!(r#"{open}{{"task":{{"id":"{ID}","status":{WORKING}}}}}}}"#) + "\n\n";
    let done = format!(r#"{open}{{"statusUpdate":{{{ids},"status":{COMPLETED}}}}}}}"#) + "\n\n";
    let before_text = format!(
        r#"{open}{{"artifactUpdate":{{{ids},"artifact":{{"artifactId":"output","parts":[{{"text":""#
    );
    let chunks = (0..count).step_by(CHUNKS_PER_FRAME as usize).map(move |first| {
        let mut frame = String::new();
        for index in first..count.min(first + CHUNKS_PER_FRAME) {
            // Writing to a String cannot fail.
            let _ = write!(frame, "{before_text}{index} \"}}]}},\"append\":true}}}}}}\n\n");
        }
        frame
    });
    let frames = [task].into_iter().chain(chunks).chain([done]).map(Ok::<_, Infallible>);
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(stream::iter(frames))).into_response()
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let router = Router::new().route("/a2a", post(answer)).layer(DefaultBodyLimit::disable());
    a2akit_benches::serve(router).await
}
