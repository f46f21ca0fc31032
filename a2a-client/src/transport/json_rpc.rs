//! The JSON-RPC binding.

use a2akit_core::protocol::IDEMPOTENCY_HEADER;
use a2akit_core::{A2AError, Event, json, jsonrpc};
use futures::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use serde::de::DeserializeOwned;

use super::network::{connection_error, status_error};
use super::{Call, Events, invalid_response, sse};

pub(super) async fn unary<T: DeserializeOwned>(call: &Call) -> Result<Option<T>, A2AError> {
    read_whole(call, post(call, "application/json").await?).await
}

pub(super) async fn stream(call: &Call) -> Result<Events, A2AError> {
    let response = post(call, "text/event-stream, application/json").await?;
    let no_event = || invalid_response("holds no event");
    if !sse::is_event_stream(&response) {
        let only: Event = read_whole(call, response).await?.ok_or_else(no_event)?;
        return Ok(futures::stream::iter([Ok(only)]).boxed());
    }
    let (settings, url) = (&call.peer.network.settings, call.peer.url.clone());
    let bounds = settings.json_bounds();
    let bytes = response.bytes_stream().map_err(move |cause| connection_error(&url, cause));
    let event = move |data: String| {
        json::check_bounds(&data, bounds)?;
        jsonrpc::read_reply(&data).map_err(unreadable)??.ok_or_else(no_event)
    };
    Ok(sse::data(bytes, settings.reply_bytes).map(move |data| event(data?)).boxed())
}

async fn post(call: &Call, accept: &'static str) -> Result<Response, A2AError> {
    let (network, url) = (&call.peer.network, &call.peer.url);
    let mut body = Vec::with_capacity(512);
    // Each call has an HTTP exchange to itself, so the id tells nothing.
    jsonrpc::write_call(&mut body, 1, call.request.operation().name(), &*call.request);
    let mut request = network.request(reqwest::Method::POST, url)?.body(body);
    request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    request = request.header(ACCEPT, HeaderValue::from_static(accept));
    if let Some(key) = &call.retry_key {
        request = request.header(IDEMPOTENCY_HEADER, key.as_str());
    }
    network
        .within(call.patience(), url, request.send())
        .await?
        .map_err(|cause| connection_error(url, cause))
}

async fn read_whole<T: DeserializeOwned>(
    call: &Call,
    response: Response,
) -> Result<Option<T>, A2AError> {
    let (network, status) = (&call.peer.network, response.status());
    let body = network.read_body(response, network.settings.reply_bytes).await?;
    let text = json::checked_text(&body, network.settings.json_bounds());
    let by_status = || status_error(&call.peer.url, status, &body);
    match text.map(jsonrpc::read_reply) {
        // Agents give a refusal of credentials all sorts of codes, but one status.
        Ok(Ok(Err(error))) if matches!(status.as_u16(), 401 | 403) => {
            let refusal = A2AError::new(by_status().kind(), error.message());
            Err(refusal.with_remote(error.code(), error.data().cloned()))
        }
        Ok(Ok(Err(error))) => Err(error),
        _ if !status.is_success() => Err(by_status()),
        Ok(Ok(Ok(result))) => Ok(result),
        Ok(Err(problem)) if problem.is_syntax() => Err(by_status().with_source(problem)),
        Ok(Err(problem)) => Err(unreadable(problem)),
        Err(problem) => Err(invalid_response(format_args!("cannot be read: {problem}"))),
    }
}

fn unreadable(problem: json::ReadError) -> A2AError {
    invalid_response(format_args!("cannot be read: {problem}"))
}
