//! A server that gives prepared replies in one API.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use a2akit_agent::{AIAgent, Model};
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

pub const KEY: &str = "sk-s3cret";
/// The signature, or the text, of a reply's reasoning.
pub const SIGNATURE: &str = "c2lnbmVk";

/// One provider's API.
pub struct Api {
    /// Makes a model with [`KEY`], of a base URL, a time-out and a number of retries.
    pub model: fn(&str, Duration, usize) -> Arc<dyn Model>,
    /// The end of its URL.
    pub path: &'static str,
    pub key_header: &'static str,
    /// Gives a reply's events. Every reply counts 100 tokens in, of which 60 are cached, and 20 out.
    pub write: fn(&Reply) -> Vec<Value>,
    /// Gives a request's messages as lines such as `user Hi`. It panics where the API would refuse.
    pub read: fn(&Value) -> Vec<String>,
    /// Where a request has its answer's schema, as a JSON pointer.
    pub schema: &'static str,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub has_reasoning: bool,
    pub tokens: Vec<String>,
    /// The city of each call of `weather`, which is its id too.
    pub calls: Vec<String>,
    pub end: End,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum End {
    #[default]
    Done,
    Length,
    Refused,
    /// The stream ends early.
    Cut,
    /// The stream stays open.
    Silent,
    /// There is no stream, but this status.
    Status(u16),
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self { tokens: text.split_inclusive(' ').map(str::to_owned).collect(), ..Self::default() }
    }

    pub fn calls(cities: impl IntoIterator<Item: ToString>) -> Self {
        Self { calls: cities.into_iter().map(|city| city.to_string()).collect(), ..Self::default() }
    }

    pub fn with_reasoning(self) -> Self {
        Self { has_reasoning: true, ..self }
    }

    pub fn ending(self, end: End) -> Self {
        Self { end, ..self }
    }

    /// The API's name for how the reply ends, of those for text, calls, length and refusal.
    pub fn reason(&self, names: [&'static str; 4]) -> Option<&'static str> {
        match self.end {
            End::Done if self.calls.is_empty() => Some(names[0]),
            End::Done => Some(names[1]),
            End::Length => Some(names[2]),
            End::Refused => Some(names[3]),
            End::Cut | End::Silent | End::Status(_) => None,
        }
    }
}

pub struct Server {
    api: &'static Api,
    url: String,
    bodies: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub async fn start(api: &'static Api, replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::from_iter(replies)));
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let log = bodies.clone();
        let answer = move |uri: Uri, headers: HeaderMap, body: String| async move {
            assert!(uri.to_string().ends_with(api.path), "{uri}");
            assert!(headers[api.key_header].to_str().unwrap().ends_with(KEY));
            log.lock().push(body);
            respond(api, &replies.lock().pop_front().expect("a request too many"))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { api, url, bodies }
    }

    pub fn model(&self, timeout: Duration, retries: usize) -> Arc<dyn Model> {
        (self.api.model)(&self.url, timeout, retries)
    }

    pub fn agent(&self) -> AIAgent {
        AIAgent::new(self.model(Duration::from_secs(60), 2), "model")
    }

    pub fn bodies(&self) -> Vec<String> {
        self.bodies.lock().clone()
    }

    pub fn last_request(&self) -> Value {
        serde_json::from_str(&self.bodies().pop().unwrap()).unwrap()
    }

    pub fn last_messages(&self) -> Vec<String> {
        (self.api.read)(&self.last_request())
    }
}

fn respond(api: &Api, reply: &Reply) -> Response {
    if let End::Status(status) = reply.end {
        let body = format!(r#"{{"error": {{"code": {status}, "message": "not with {KEY}"}}}}"#);
        return (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], body)
            .into_response();
    }
    let events = (api.write)(reply).into_iter().map(|event| match event["type"].as_str() {
        Some(name) => Ok::<_, Infallible>(format!("event: {name}\ndata: {event}\n\n")),
        None => Ok(format!("data: {event}\n\n")),
    });
    let silence = stream::pending().take(usize::from(reply.end == End::Silent));
    let body = Body::from_stream(stream::iter(events).chain(silence));
    ([("content-type", "text/event-stream")], body).into_response()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// The city in a call's arguments, which are JSON text.
pub fn city_in(arguments: &Value) -> String {
    text(&serde_json::from_str::<Value>(text(arguments)).unwrap()["city"]).to_owned()
}
