//! A server with OpenAI's two APIs that gives prepared responses.

use std::collections::VecDeque;
use std::sync::Arc;

use a2akit::{AIAgent, OpenAI, json};
use axum::body::Body;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

pub struct Mock {
    pub model: OpenAI,
    pub url: String,
    received: Arc<Mutex<Vec<(Uri, HeaderMap, Value)>>>,
}

impl Mock {
    /// After the last response, it takes requests and never answers.
    pub async fn start(responses: impl IntoIterator<Item = Response>) -> Self {
        let responses = Arc::new(Mutex::new(VecDeque::from_iter(responses)));
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        let answer = move |uri, headers, Json(body)| async move {
            log.lock().push((uri, headers, body));
            let Some(response) = responses.lock().pop_front() else {
                return std::future::pending().await;
            };
            response
        };
        let router = Router::new().route("/v1/chat/completions", post(answer.clone()));
        let router = router.route("/v1/responses", post(answer));
        let url = crate::serve(router.layer(DefaultBodyLimit::disable())).await + "/v1/";
        Self { model: OpenAI::new(&url).unwrap(), url, received }
    }

    pub fn agent(&self) -> AIAgent {
        AIAgent::new(self.model.clone(), "mock").tool(crate::weather_tool())
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.received.lock().iter().map(|(_, _, body)| body.clone()).collect()
    }

    pub fn uris(&self) -> Vec<String> {
        self.received.lock().iter().map(|(uri, _, _)| uri.to_string()).collect()
    }

    pub fn headers(&self) -> Vec<HeaderMap> {
        self.received.lock().iter().map(|(_, headers, _)| headers.clone()).collect()
    }
}

pub fn delta(delta: Value) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta, "finish_reason": null}]}))
}

pub fn token(text: &str) -> String {
    delta(json!({"content": text}))
}

pub fn finish(reason: &str) -> String {
    format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"finish_reason": reason}]}))
}

pub fn sse(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream")], body.into()).into_response()
}

pub fn says(text: &str) -> Response {
    sse(token(text) + &finish("stop"))
}

/// An error whose `code` is a number, as Gemini and llama.cpp send it.
pub fn refuses(status: u16, retry_after: &'static str, message: &str) -> Response {
    let body = Json(json!({"error": {"code": status, "message": message}}));
    (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)], body).into_response()
}

/// A response that stops after `start`. The receiver ends when its connection is closed.
pub fn stalls(start: String) -> (Response, oneshot::Receiver<()>) {
    let (open, closed) = oneshot::channel::<()>();
    let chunks = stream::iter([start]).chain(stream::pending()).map(move |chunk| {
        let _kept_with_the_body = &open;
        Ok::<_, std::io::Error>(chunk)
    });
    (sse(Body::from_stream(chunks)), closed)
}
