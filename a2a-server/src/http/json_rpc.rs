//! The JSON-RPC binding, in both versions. It only frames requests and replies.

use std::sync::Arc;

use a2akit_core::jsonrpc::{self, Call, NO_ID};
use a2akit_core::protocol::Version;
use a2akit_core::v0_3::Final;
use a2akit_core::{A2AError, ErrorKind, Request, TaskStatusUpdateEvent, json};
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;

use super::Routes;
use super::body::{JSON, receive};
use super::exchange::{Exchange, json_response, status_of};
use super::sse::{self, Framing};
use crate::engine::{Entry, SharedEvent};
use crate::service::Reply;
use crate::telemetry::Binding;

pub(super) async fn handle(
    State(routes): State<Arc<Routes>>,
    request: axum::extract::Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let mut exchange = Exchange::new(&routes, parts, Binding::JsonRpc);
    let response = respond(&mut exchange, body).await;
    exchange.finish(response)
}

async fn respond(exchange: &mut Exchange<'_>, body: Body) -> Response {
    let bytes = match receive(exchange, body).await {
        Ok(bytes) => bytes,
        Err((status, error)) => return error_response(status, NO_ID, &error),
    };
    let ((id, decoded), size) = (decode(exchange, &bytes), bytes.len());
    drop(bytes);
    let (request, version) = match decoded {
        Ok(decoded) => decoded,
        Err(error) => return error_response(StatusCode::OK, &id, &error),
    };
    match exchange.call(request, version, size).await {
        Ok(Reply::Stream(feed)) => {
            sse::response(feed, Replies { id, version, unfinished: None }, exchange.limits())
        }
        Ok(Reply::Whole(response)) => {
            let mut body = Vec::with_capacity(1024);
            jsonrpc::write_response(&mut body, &id, &response, version);
            json_response(StatusCode::OK, JSON, body)
        }
        Err(error) => {
            // JSON-RPC errors travel with 200, but for those that proxies and HTTP clients must act on.
            use ErrorKind::{PermissionDenied, Unauthenticated, Unavailable};
            let shows = matches!(error.kind(), Unauthenticated | PermissionDenied | Unavailable);
            error_response(if shows { status_of(&error) } else { StatusCode::OK }, &id, &error)
        }
    }
}

/// The request's id as JSON, and the request.
fn decode(exchange: &Exchange<'_>, bytes: &[u8]) -> (String, Result<(Request, Version), A2AError>) {
    let read = |call: Call<'_>| {
        let version = exchange.version()?.unwrap_or(Version::V0_3);
        Ok((call.request(version)?, version))
    };
    match json::checked_text(bytes, exchange.limits().json_bounds()).and_then(Call::read) {
        Ok(call) => (call.id().to_owned(), read(call)),
        Err(error) => (NO_ID.to_owned(), Err(error)),
    }
}

fn error_response(status: StatusCode, id: &str, error: &A2AError) -> Response {
    let mut body = Vec::new();
    jsonrpc::write_error(&mut body, id, error);
    json_response(status, JSON, body)
}

/// Each event as a reply to the request.
struct Replies {
    id: String,
    version: Version,
    /// In 0.3, the status to repeat as `final` if the stream ends with it.
    unfinished: Option<Box<TaskStatusUpdateEvent>>,
}

impl Framing for Replies {
    fn event(&mut self, buffer: &mut Vec<u8>, entry: &Arc<Entry>) {
        sse::data(buffer, |buffer| {
            jsonrpc::write_result(buffer, &self.id, |buffer| entry.write_json(buffer, self.version))
        });
        if self.version != Version::V0_3 {
            return;
        }
        match &entry.event {
            SharedEvent::Task(task) if task.state().is_settled() => {
                self.unfinished = Some(Box::new(task.as_ref().into()));
            }
            SharedEvent::StatusUpdate(update) => {
                let state = update.status.state;
                self.unfinished =
                    (state.is_waiting() && !state.ends_stream()).then(|| update.clone().into());
            }
            _ => {}
        }
    }

    fn end(&mut self, buffer: &mut Vec<u8>, error: Option<&A2AError>) {
        match (error, self.unfinished.take()) {
            (Some(error), _) => {
                sse::data(buffer, |buffer| jsonrpc::write_error(buffer, &self.id, error))
            }
            (None, Some(last)) => sse::data(buffer, |buffer| {
                jsonrpc::write_result(buffer, &self.id, |buffer| {
                    json::write(buffer, &Final(&last, true))
                });
            }),
            (None, None) => {}
        }
    }
}
