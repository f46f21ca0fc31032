//! What an `AIAgent` adds to a model's stream and to a round with a tool, measured against a mock that
//! answers at once.
//!
//! ```sh
//! cargo run --release -p a2akit-benches --features llm --example llm
//! ```

use std::collections::HashMap;
use std::time::{Duration, Instant};

use a2akit::{ServerHandle, prelude::*};
use anyhow::{Context, ensure};
use axum::{Router, body::Bytes, routing::post, serve::ListenerExt};
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FREE_PORT: &str = "127.0.0.1:0";
const TOKEN: &str = "word ";
const ROUNDS: usize = 2000;

/// The three ways to a model's tokens.
enum Way {
    /// The model's server itself, with its bytes not even parsed, and how often it is called.
    Floor(reqwest::Client, String, usize),
    Stream(AIAgent),
    /// A client that calls the agent's server over JSON-RPC.
    Served(A2AClient),
}

/// From the request to the first token, and to the end.
struct Times {
    first: Duration,
    whole: Duration,
}

impl Way {
    async fn time(&self, tokens: usize) -> Result<Times> {
        let (prompt, start) = (tokens.to_string(), Instant::now());
        let (mut first, mut seen) = (None, 0);
        let mut note = |count: usize| {
            first.get_or_insert_with(|| start.elapsed());
            seen += count;
        };
        match self {
            Self::Floor(http, url, requests) => {
                let body = json!({"messages": [{"role": "user", "content": prompt}]});
                for _ in 1..*requests {
                    http.post(url).body(body.to_string()).send().await?.bytes().await?;
                }
                let mut response = http.post(url).body(body.to_string()).send().await?;
                while let Some(chunk) = response.chunk().await? {
                    note(memchr::memchr_iter(b'w', &chunk).count());
                }
            }
            Self::Stream(agent) => {
                let mut events = agent.stream(prompt);
                while let Some(event) = events.try_next().await? {
                    if matches!(event, AgentEvent::Text(text) if text == TOKEN) {
                        note(1);
                    }
                }
            }
            Self::Served(client) => {
                let mut events = client.stream(prompt).await?;
                while let Some(event) = events.try_next().await? {
                    if event.text() == TOKEN {
                        note(1);
                    }
                }
            }
        }
        ensure!(seen == tokens, "{seen} of {tokens} tokens came");
        Ok(Times { first: first.context("no token came")?, whole: start.elapsed() })
    }
}

/// Answers with as many tokens as the prompt says, after one call if it is offered the tool `add`. A
/// token holds the reply's only `w`.
async fn complete(body: Bytes) -> String {
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let tokens = request["messages"][0]["content"].as_str().and_then(|count| count.parse().ok());
    let event = |choice| format!("data: {}\n\n", json!({"id": "chatcmpl-1", "choices": [choice]}));
    let token = event(json!({"index": 0, "delta": {"content": TOKEN}, "finish_reason": null}));
    let last = event(json!({"index": 0, "delta": {}, "finish_reason": "stop"}));
    if request["tools"][0]["function"]["name"] == "add" && request["messages"][1].is_null() {
        let function = json!({"name": "add", "arguments": r#"{"terms": [1, 2]}"#});
        let delta = json!({"tool_calls": [{"index": 0, "id": "call_1", "function": function}]});
        return event(json!({"index": 0, "delta": delta})) + &last + "data: [DONE]\n\n";
    }
    token.repeat(tokens.unwrap_or(0)) + &last + "data: [DONE]\n\n"
}

async fn ways_to(agent: AIAgent, url: &str, requests: usize) -> Result<([Way; 3], ServerHandle)> {
    let card = AgentCard::new("Bench", "Relays a model", "1");
    let server = A2AServer::new(agent.clone(), card).start(FREE_PORT).await?;
    let http = reqwest::Client::builder().no_proxy().build()?;
    let floor = Way::Floor(http, format!("{url}/chat/completions"), requests);
    Ok(([floor, Way::Stream(agent), Way::Served(A2AClient::connect(server.url()).await?)], server))
}

/// Each way's times, sorted. The ways take turns, so that noise falls on all alike.
async fn measure(
    ways: &[Way; 3],
    tokens: usize,
    rounds: usize,
    pick: fn(Times) -> Duration,
) -> Result<[Vec<Duration>; 3]> {
    let mut samples: [Vec<_>; 3] = Default::default();
    for _ in 0..rounds {
        for (way, samples) in ways.iter().zip(&mut samples) {
            samples.push(pick(way.time(tokens).await?));
        }
    }
    samples.iter_mut().for_each(|samples| samples.sort());
    Ok(samples)
}

fn print_row(label: &str, samples: &[Vec<Duration>; 3], percentile: usize, per: usize) {
    let [floor, stream, served] = samples
        .each_ref()
        .map(|it| it[it.len() * percentile / 100].as_secs_f64() * 1e6 / per as f64);
    println!("| {label} | {floor:.2} | {stream:.2} | {served:.2} | {:.2} |", served - floor);
}

// One thread, so that a time is the sum of all the work.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = TcpListener::bind(FREE_PORT).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    let mock = Router::new().route("/chat/completions", post(complete));
    tokio::spawn(axum::serve(listener, mock).into_future());

    let agent = AIAgent::new(OpenAI::new(&url)?, "mock");
    let (ways, _server) = ways_to(agent.clone(), &url, 1).await?;

    println!("| µs | model alone | `stream` | served | added when served |\n|---|--:|--:|--:|--:|");
    let samples = measure(&ways, 1, ROUNDS, |times| times.first).await?;
    print_row("To the first token, p50", &samples, 50, 1);
    print_row("To the first token, p99", &samples, 99, 1);
    for (tokens, rounds) in [(100, 201), (1000, 51), (10_000, 11), (100_000, 5)] {
        let samples = measure(&ways, tokens, rounds, |times| times.whole).await?;
        print_row(&format!("A token, of {tokens}"), &samples, 50, tokens);
    }

    let add = tool_fn("add", "Adds numbers", |sum: HashMap<String, Vec<i64>>| async move {
        Ok(sum.values().flatten().sum::<i64>())
    });
    let (ways, _server) = ways_to(agent.tool(add), &url, 2).await?;
    let samples = measure(&ways, 1, ROUNDS, |times| times.whole).await?;
    print_row("Two requests with a tool between, p50", &samples, 50, 1);
    Ok(())
}
