//! The JSON-RPC binding, in both versions. It only frames requests and replies.

use std::sync::Arc;

use a2akit_core::jsonrpc::{self, Call, NO_ID};
use a2akit_core::protocol::Version;
use a2akit_core::v0_3::{Final, Old};
use a2akit_core::{A2AError, Operation, Request, TaskStatusUpdateEvent, json};
use axum::body::Body;
use axum::response::Response;
use http::StatusCode;

use super::body::{JSON, json_text, receive};
use super::exchange::{Answer, Exchange, response, status_of};
use super::fasta2a;
use super::sse::{self, Framing};
use crate::handler::{Binding, Entry, SharedEvent};

/// What the reply to a request depends on, even if the request is refused.
struct Envelope {
    /// The request's id, as JSON.
    id: String,
    version: Version,
    is_streaming: bool,
    may_be_from_fasta2a: bool,
}

pub(super) async fn respond(mut exchange: Exchange, body: Body) -> Response {
    let mut envelope = Envelope {
        id: String::new(),
        version: Version::V1_0,
        is_streaming: false,
        may_be_from_fasta2a: false,
    };
    let bytes = match receive(&mut exchange, body).await {
        Ok(bytes) => bytes,
        Err((status, error)) => return refuse(&mut exchange, &envelope, status, &error),
    };
    let (request, size) = (decode(&mut exchange, &bytes, &mut envelope), bytes.len());
    drop(bytes);
    let reply = match request {
        Ok(request) => exchange.call(Binding::JsonRpc, envelope.version, request, size).await,
        Err(error) => Err(error),
    };
    match reply {
        Ok(Answer::Stream(events)) => {
            let replies = Replies { envelope, unfinished: None };
            exchange.finish(sse::response(events, replies, exchange.limits()))
        }
        Ok(Answer::Response { result, mut buffer }) => {
            if envelope.may_be_from_fasta2a {
                jsonrpc::write_result(&mut buffer, &envelope.id, |buffer| {
                    let start = buffer.len();
                    json::write(buffer, &Old(&result));
                    fasta2a::add_copy(buffer, start, fasta2a::key_of_response(&result));
                });
            } else {
                jsonrpc::write_response(&mut buffer, &envelope.id, &result, envelope.version);
            }
            let body = exchange.memory.hold(buffer);
            exchange.finish(response(StatusCode::OK, JSON, body.into()))
        }
        Err(error) => {
            // JSON-RPC errors travel with 200, but for those that proxies and HTTP clients must act on.
            let status = match status_of(&error) {
                status if matches!(status.as_u16(), 401 | 403 | 429 | 503) => status,
                _ => StatusCode::OK,
            };
            refuse(&mut exchange, &envelope, status, &error)
        }
    }
}

/// Fills in as much of the envelope as can be read.
fn decode(
    exchange: &mut Exchange,
    bytes: &[u8],
    envelope: &mut Envelope,
) -> Result<Request, A2AError> {
    let call = Call::read(json_text(exchange, bytes)?)?;
    envelope.id = call.id().to_owned();
    envelope.is_streaming = call.operation().is_some_and(Operation::is_streaming);
    envelope.version = exchange.version()?.unwrap_or(Version::V0_3);
    envelope.may_be_from_fasta2a = envelope.version == Version::V0_3
        && call.operation().is_some_and(|operation| fasta2a::may_have_sent(operation, bytes));
    call.request(envelope.version)
}

fn refuse(
    exchange: &mut Exchange,
    envelope: &Envelope,
    status: StatusCode,
    error: &A2AError,
) -> Response {
    let id = if envelope.id.is_empty() { NO_ID } else { &envelope.id };
    let mut body = Vec::new();
    // Clients of 0.3 read a 200 to a streaming call only as events, and would hide the reason.
    let is_old_stream = envelope.is_streaming && envelope.version == Version::V0_3;
    let media_type = if is_old_stream && status == StatusCode::OK {
        sse::data(&mut body, |body| jsonrpc::write_error(body, id, error));
        sse::MEDIA_TYPE
    } else {
        jsonrpc::write_error(&mut body, id, error);
        JSON
    };
    exchange.note_retry_after(error);
    exchange.finish(response(status, media_type, body.into()))
}

/// Each event as a reply to the request.
struct Replies {
    envelope: Envelope,
    /// In 0.3, the status to repeat as `final` if the stream ends with it.
    unfinished: Option<Box<TaskStatusUpdateEvent>>,
}

impl Framing for Replies {
    fn event(&mut self, buffer: &mut Vec<u8>, entry: &Arc<Entry>) {
        sse::data(buffer, |buffer| {
            jsonrpc::write_result(buffer, &self.envelope.id, |buffer| {
                let start = buffer.len();
                entry.write_json(buffer, self.envelope.version);
                if self.envelope.may_be_from_fasta2a {
                    fasta2a::add_copy(buffer, start, fasta2a::key_of_event(&entry.event));
                }
            })
        });
        if self.envelope.version != Version::V0_3 {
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
                sse::data(buffer, |buffer| jsonrpc::write_error(buffer, &self.envelope.id, error))
            }
            (None, Some(last)) => sse::data(buffer, |buffer| {
                jsonrpc::write_result(buffer, &self.envelope.id, |buffer| {
                    json::write(buffer, &Final(&last, true))
                });
            }),
            (None, None) => {}
        }
    }
}
