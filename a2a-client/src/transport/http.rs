//! The two bindings that carry JSON over HTTP: JSON-RPC and REST.

use a2akit_core::jsonrpc::{self, Received};
use a2akit_core::protocol::Version;
use a2akit_core::rest::{self, Target};
use a2akit_core::{A2AError, Event, Operation, Response, json};
use futures::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use super::call::{Call, Events};
use super::keep_alive::watched_bytes;
use super::peer::Binding;
use super::reply::{ReplyReader, unreadable_reply};
use crate::failure::{connection_error, refused_text, status_error, with_status};
use crate::retry::retry_after;
use crate::sse;

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream, application/json");

pub(super) async fn unary(call: &Call, mut headers: HeaderMap) -> Result<Response, A2AError> {
    headers.insert(ACCEPT, JSON);
    let (operation, version) = (call.request.operation(), call.peer.version);
    read_whole(call, send(call, headers).await?, |text| match call.peer.binding {
        Binding::Rest => rest::read_response(text, operation),
        _ => jsonrpc::read_response(text, operation, version),
    })
    .await
}

pub(super) async fn stream(call: &Call, mut headers: HeaderMap) -> Result<Events, A2AError> {
    headers.insert(ACCEPT, EVENTS);
    let (is_rest, version) = (call.peer.is_rest(), call.peer.version);
    let response = send(call, headers).await?;
    if !sse::is_event_stream(&response) {
        let only = read_whole(call, response, |text| read_event(text, is_rest, version)).await?;
        return Ok(futures::stream::iter([Ok(only)]).boxed());
    }
    let (settings, url) = (&call.peer.network.settings, call.peer.url.clone());
    let bounds = settings.json_bounds();
    let bytes = watched_bytes(response, url, settings.timeout);
    let mut reader = ReplyReader::for_stream();
    let mut event = move |data: String| {
        json::check_bounds(&data, bounds)?;
        let event = reader.read(&data, |text| read_event(text, is_rest, version));
        event.map_err(|problem| unreadable_reply(&data, problem))?
    };
    Ok(sse::data(bytes, settings.reply_bytes).map(move |data| event(data?)).boxed())
}

fn read_event(text: &str, is_rest: bool, version: Version) -> Received<Event> {
    if is_rest { rest::read_event(text) } else { jsonrpc::read_event(text, version) }
}

async fn send(call: &Call, headers: HeaderMap) -> Result<reqwest::Response, A2AError> {
    let (mut url, mut body) = (call.peer.url.clone(), Vec::with_capacity(512));
    if !call.peer.is_rest() {
        // Each call has an HTTP exchange to itself, so the id tells nothing.
        jsonrpc::write_call(&mut body, 1, &call.request, call.peer.version)?;
        return exchange(call, Method::POST, url, headers, Some(body)).await;
    }
    let Target { method, path, query } = Target::of(&call.request)?;
    url.set_path(&format!("{}{path}", call.peer.url.path().trim_end_matches('/')));
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    let method: Method = method.parse().unwrap_or_default();
    let body = (method == Method::POST).then(|| {
        json::write(&mut body, &*call.request);
        body
    });
    let other_way = (call.request.operation() == Operation::SubscribeToTask)
        .then(|| (url.clone(), headers.clone()));
    let response = exchange(call, method, url, headers, body).await?;
    match other_way.filter(|_| response.status() == StatusCode::METHOD_NOT_ALLOWED) {
        // The specification's prose subscribes with POST, and its proto with GET.
        Some((url, headers)) => exchange(call, Method::GET, url, headers, None).await,
        None => Ok(response),
    }
}

async fn exchange(
    call: &Call,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
) -> Result<reqwest::Response, A2AError> {
    let (network, endpoint) = (&call.peer.network, &call.peer.url);
    let mut request = network.http(endpoint)?.request(method, url).headers(headers);
    if let Some(body) = body {
        request = request.header(CONTENT_TYPE, JSON).body(body);
    }
    network
        .within(call.timeout(), endpoint, request.send())
        .await?
        .map_err(|cause| connection_error(endpoint, cause))
}

async fn read_whole<T>(
    call: &Call,
    response: reqwest::Response,
    read: impl Fn(&str) -> Received<T>,
) -> Result<T, A2AError> {
    let (network, status) = (&call.peer.network, response.status());
    let wait = (!status.is_success()).then(|| retry_after(response.headers())).flatten();
    let body = network.read_reply(response).await?;
    let text = json::checked_text(&body, network.settings.json_bounds());
    let by_status = || status_error(&call.peer.url, status, &body);
    if status.is_success() {
        let text = text.map_err(refused_text)?;
        return ReplyReader::default().read(text, read).map_err(|it| {
            if it.is_syntax() { by_status().with_source(it) } else { unreadable_reply(text, it) }
        })?;
    }
    // Both bindings keep an error under the key `error`.
    let error = text.ok().and_then(rest::read_error);
    let error = error.map_or_else(by_status, |error| with_status(error, status));
    // The wait in the error's details is exact, where the header's is in whole seconds.
    let wait = error.retry_after().or(wait);
    Err(error.with_retry_after(wait))
}
