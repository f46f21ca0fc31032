use std::sync::{Arc, Mutex};

use a2akit::{AgentCard, AgentInterface};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::task::JoinSet;

/// A request that a [`FakeAgent`] got.
#[derive(Clone)]
pub struct Received {
    /// Its path and query.
    pub uri: Uri,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, or null if that is not JSON.
    pub body: Value,
}

impl Received {
    /// The JSON-RPC method.
    pub fn method(&self) -> &str {
        self.body["method"].as_str().unwrap_or_default()
    }
}

/// An HTTP server on loopback that answers as a test says, to stand for other people's agents.
pub struct FakeAgent {
    url: String,
    received: Arc<Mutex<Vec<Received>>>,
    _serving: JoinSet<std::io::Result<()>>,
}

impl FakeAgent {
    /// `answer` gets each request, and how many came before it.
    pub async fn start(
        answer: impl Fn(&Received, usize) -> Response + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        let router = axum::Router::new().fallback(async move |parts: Parts, body: String| {
            let body = serde_json::from_str(&body).unwrap_or_default();
            let request = Received { uri: parts.uri, headers: parts.headers, body };
            let mut log = log.lock().unwrap();
            log.push(request.clone());
            answer(&request, log.len() - 1)
        });
        let mut serving = JoinSet::new();
        serving.spawn(axum::serve(listener, router).into_future());
        Self { url, received, _serving: serving }
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A card that says that it streams, and declares no extension.
    pub fn card(&self) -> AgentCard {
        let mut card =
            AgentCard::new("Fake", "", "1").interface(AgentInterface::json_rpc(&self.url));
        card.capabilities.streaming = Some(true);
        card
    }

    /// The requests so far.
    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

/// A stream of these results, which then closes cleanly.
pub fn sse(results: impl IntoIterator<Item = Value>) -> Response {
    let event =
        |result| format!("data: {}\r\n\r\n", json!({"jsonrpc": "2.0", "id": 1, "result": result}));
    ([("content-type", "text/event-stream")], results.into_iter().map(event).collect::<String>())
        .into_response()
}
