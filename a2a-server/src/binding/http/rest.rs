//! The REST binding. It only frames requests and replies.

use std::sync::Arc;

use a2akit_core::protocol::{A2A_JSON, Version};
use a2akit_core::rest::{self, NoRoute, Route};
use a2akit_core::{A2AError, json};
use axum::body::Body;
use axum::response::Response;
use http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::body::{JSON, json_text, receive};
use super::exchange::{Answer, Exchange, response, status_of};
use super::sse::{self, Framing};
use crate::endpoint::needs_version;
use crate::handler::{Binding, Entry};

/// The operation's own path is the last `path_length` bytes of the request's.
pub(super) async fn respond(mut exchange: Exchange, body: Body, path_length: usize) -> Response {
    let path = exchange.parts.uri.path();
    let route = Route::find(exchange.parts.method.as_str(), &path[path.len() - path_length..]);
    let media_type = reply_type(&exchange.parts.headers);
    let allowed = match &route {
        Err(NoRoute::Method(allowed)) => HeaderValue::from_str(allowed).ok(),
        _ => None,
    };

    let mut response = match call(&mut exchange, route, body).await {
        Ok(Answer::Stream(events)) => sse::response(events, Bare, exchange.limits()),
        Ok(Answer::Response { result, mut buffer }) => {
            json::write(&mut buffer, &result);
            response(StatusCode::OK, media_type, exchange.memory.hold(buffer).into())
        }
        Err((status, error)) => {
            let mut body = Vec::new();
            rest::write_error(&mut body, status.as_u16(), &error);
            exchange.note_retry_after(&error);
            response(status, media_type, body.into())
        }
    };
    response.headers_mut().extend(allowed.map(|allowed| (ALLOW, allowed)));
    exchange.finish(response)
}

async fn call(
    exchange: &mut Exchange,
    route: Result<Route, NoRoute>,
    body: Body,
) -> Result<Answer, (StatusCode, A2AError)> {
    let bytes = receive(exchange, body).await?;
    let route = route.map_err(|refusal| match refusal {
        NoRoute::Path => (StatusCode::NOT_FOUND, refusal.into()),
        NoRoute::Method(_) => (StatusCode::METHOD_NOT_ALLOWED, refusal.into()),
    })?;
    let called = async move {
        if exchange.version()? != Some(Version::V1_0) {
            return Err(needs_version("REST is served only in A2A 1.0, and no version means 0.3"));
        }
        let text = json_text(exchange, &bytes)?;
        let (request, size) =
            (route.request(exchange.parts.uri.query().unwrap_or_default(), text)?, bytes.len());
        drop(bytes);
        exchange.call(Binding::Rest, Version::V1_0, request, size).await
    };
    called.await.map_err(|error| (status_of(&error), error))
}

/// Some clients know only plain JSON, so A2A's own type goes to those that name it.
fn reply_type(headers: &HeaderMap) -> &'static str {
    let mut named =
        [ACCEPT, CONTENT_TYPE].into_iter().filter_map(|name| headers.get(name)?.to_str().ok());
    if named.any(|types| types.contains(A2A_JSON)) { A2A_JSON } else { JSON }
}

/// Each event as it is.
struct Bare;

impl Framing for Bare {
    fn event(&mut self, buffer: &mut Vec<u8>, entry: &Arc<Entry>) {
        sse::data(buffer, |buffer| entry.write_json(buffer, Version::V1_0));
    }

    fn end(&mut self, buffer: &mut Vec<u8>, error: Option<&A2AError>) {
        if let Some(error) = error {
            buffer.extend_from_slice(b"event: error\n");
            sse::data(buffer, |buffer| {
                rest::write_error(buffer, error.kind().http_status(), error)
            });
        }
    }
}
