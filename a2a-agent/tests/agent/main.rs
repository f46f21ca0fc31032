//! LLM agents on scripted models, on a mock of OpenAI's API, and among peers on a broker.

mod approvals;
mod chains;
mod cost;
mod files;
mod hooks;
mod limits;
mod mcp;
mod memory;
mod mock;
mod network;
mod openai;
mod peers;
mod released;
mod responses;
mod resume;
mod served;
mod tools;
mod typed;

use std::sync::Arc;

use a2akit::prelude::*;
use a2akit::{ChatMessage, ModelRequest, ScriptedModel, ScriptedReply, json};
use a2akit_tests::{refusing_url, soon};
use futures::Stream;
use parking_lot::Mutex;

const FREE_PORT: &str = "127.0.0.1:0";

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct City {
    /// The city's name
    city: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

fn weather_tool() -> impl a2akit::Tool {
    tool_fn("weather", "Gives the weather", |it: City| async move {
        anyhow::ensure!(it.city != "Atlantis", ToolError::new("no such city"));
        Ok(format!("Sunny in {}", it.city))
    })
}

fn scripted(replies: impl IntoIterator<Item = ScriptedReply>) -> (AIAgent, ScriptedModel) {
    let model = ScriptedModel::new(replies);
    (AIAgent::new(model.clone(), "scripted"), model)
}

/// A model that gives `calls` for a user's message, and then repeats their results.
fn calling(calls: ScriptedReply) -> (AIAgent, ScriptedModel) {
    let model = ScriptedModel::from_fn(move |request| {
        let is_result = |message: &&ChatMessage| matches!(message, ChatMessage::Tool { .. });
        let mut results = Vec::from_iter(request.messages.iter().rev().take_while(is_result));
        results.reverse();
        if results.is_empty() {
            return calls.clone();
        }
        ScriptedReply::text(Vec::from_iter(results.into_iter().map(ChatMessage::text)).join("; "))
    });
    (AIAgent::new(model.clone(), "scripted"), model)
}

/// What tools have done, for a test to look at.
#[derive(Clone, Default)]
struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    fn add(&self, effect: impl Into<String>) {
        self.0.lock().push(effect.into());
    }

    fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    /// A tool `book` whose effect is its city.
    fn booking_tool(&self) -> impl a2akit::Tool {
        let effects = self.clone();
        tool_fn("book", "Books a room", move |it: City| {
            effects.add(&it.city);
            async move { Ok(format!("Booked {}", it.city)) }
        })
    }
}

impl std::io::Write for Effects {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.add(String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Collects this thread's log and spans for as long as the guard lives.
fn capture_log() -> (Effects, impl Sized) {
    // While there is only one subscriber, tracing lets any other thread switch a log line off for it.
    let second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let log = Effects::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).with_ansi(false);
    let subscriber = subscriber.with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE);
    (log, (tracing::subscriber::set_default(subscriber.finish()), second))
}

fn question(text: &str) -> ScriptedReply {
    ScriptedReply::call("ask_user", json!({"question": text}))
}

fn in_context(text: &str, context_id: &str) -> Message {
    Message::user(text).context_id(context_id)
}

/// Sends a message, and gives the task as it then stands.
async fn send(agent: &LocalAgent, message: impl Into<SendMessageRequest>) -> Task {
    soon(agent.send_message(message)).await.unwrap().task().unwrap().clone()
}

/// The texts of the model's latest request.
fn latest(model: &ScriptedModel) -> Vec<String> {
    texts(model.requests().last().unwrap())
}

/// The tools' results that a request holds.
fn results(request: &ModelRequest) -> Vec<String> {
    let results = request.messages.iter().filter(|it| matches!(it, ChatMessage::Tool { .. }));
    results.map(ChatMessage::text).collect()
}

fn texts(request: &ModelRequest) -> Vec<String> {
    request.messages.iter().map(ChatMessage::text).collect()
}

fn tool_names(request: &ModelRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

/// Reads a stream up to the first event that has this text, and gives that event.
async fn until(
    events: &mut (impl Stream<Item = Result<Event, A2AError>> + Unpin),
    text: &str,
) -> Event {
    loop {
        let event = soon(events.try_next()).await.unwrap().expect("the stream ended early");
        if event.text() == text {
            return event;
        }
    }
}

/// Serves a router on a free port, and gives its URL.
async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind(FREE_PORT).await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// A command that runs one test of this program as a child.
fn this_test(name: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", name, "--quiet"]).kill_on_drop(true);
    command
}
