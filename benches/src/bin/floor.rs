//! The floor: bare axum that parses a request and fills in a fixed reply, with no agent, no
//! validation and no store. What a real server costs above this is the cost of its own work.

use std::{
    convert::Infallible,
    fmt::Write,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use a2akit_benches::PAGE_SIZE;
use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{Stream, StreamExt, stream};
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
const EVENT_END: &str = "}}}\n\n";

/// The total that ListTasks gives.
static TASKS: AtomicU64 = AtomicU64::new(0);

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    method: &'a str,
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
    let Request { id, method, params } =
        serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let Some(Message { parts: [Part { text }] }) = params.message else {
        return Ok(match method {
            "ListTasks" => page(id),
            _ => reply(id, format_args!("{}", completed_task())),
        });
    };
    let mut words = text.get().trim_matches('"').split(' ');
    let script = words.next();
    let mut number = || words.next().map_or(Ok(0), str::parse).or(Err(StatusCode::BAD_REQUEST));
    Ok(match script {
        Some("stream") => event_stream(id, chunks(id, number()?, number()?)),
        Some("hold") => event_stream(id, stream::pending()),
        Some("task") => {
            TASKS.fetch_add(1, Relaxed);
            reply(id, format_args!(r#"{{"task":{}}}"#, completed_task()))
        }
        _ => {
            let ids = format_args!(r#""messageId":"{ID}","contextId":"{ID}""#);
            let content = format_args!(r#""role":"ROLE_AGENT","parts":[{{"text":{text}}}]"#);
            reply(id, format_args!(r#"{{"message":{{{ids},{content}}}}}"#))
        }
    })
}

fn completed_task() -> String {
    let artifacts = r#"[{"artifactId":"output","parts":[{"text":"ok"}]}]"#;
    format!(r#"{{"id":"{ID}","contextId":"{ID}","status":{COMPLETED},"artifacts":{artifacts}}}"#)
}

fn page(id: &RawValue) -> Response {
    let task = |index| format!(r#"{{"id":"{index:036}","contextId":"{ID}","status":{COMPLETED}}}"#);
    let tasks = (0..PAGE_SIZE).map(task).collect::<Vec<_>>().join(",");
    let total = TASKS.load(Relaxed);
    reply(id, format_args!(r#"{{"tasks":[{tasks}],"nextPageToken":"{ID}","totalSize":{total}}}"#))
}

fn reply(id: &RawValue, result: std::fmt::Arguments) -> Response {
    let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

/// An event up to its first field that is not an id.
fn event_start(id: &RawValue, kind: &str) -> String {
    let task_id = if kind == "task" { "id" } else { "taskId" };
    let ids = format_args!(r#""{task_id}":"{ID}","contextId":"{ID}""#);
    format!(r#"data: {{"jsonrpc":"2.0","id":{id},"result":{{"{kind}":{{{ids},"#)
}

fn chunks(id: &RawValue, count: u64, gap_ms: u64) -> impl Stream<Item = String> + use<> {
    let before_text = event_start(id, "artifactUpdate")
        + r#""artifact":{"artifactId":"output","parts":[{"text":""#;
    let per_frame = if gap_ms == 0 { CHUNKS_PER_FRAME } else { 1 };
    stream::iter((0..count).step_by(per_frame as usize)).then(move |first| {
        let mut frame = String::new();
        for index in first..count.min(first + per_frame) {
            let append = index > 0;
            // Writing to a String cannot fail.
            let _ = write!(frame, "{before_text}{index} \"}}]}},\"append\":{append}{EVENT_END}");
        }
        async move {
            if gap_ms > 0 && first > 0 {
                tokio::time::sleep(Duration::from_millis(gap_ms)).await;
            }
            frame
        }
    })
}

fn event_stream(id: &RawValue, chunks: impl Stream<Item = String> + Send + 'static) -> Response {
    let status = |kind, status| {
        stream::iter([format!(r#"{}"status":{status}{EVENT_END}"#, event_start(id, kind))])
    };
    let frames = status("task", WORKING).chain(chunks).chain(status("statusUpdate", COMPLETED));
    let body = Body::from_stream(frames.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let router = Router::new().route("/a2a", post(answer)).layer(DefaultBodyLimit::disable());
    a2akit_benches::serve(router).await
}
