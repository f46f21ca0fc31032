//! The JSON-RPC binding. It only frames requests and replies.

use std::sync::Arc;

use a2akit_core::jsonrpc::{self, Call, NO_ID};
use a2akit_core::protocol::{VERSION_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind, Operation, Request, json};
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use super::body::{RequestBody, check_content_type};
use super::{Routes, sse};
use crate::context::Origin;
use crate::service::Reply;

pub(super) async fn handle(
    State(routes): State<Arc<Routes>>,
    request: axum::extract::Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let version = version(&parts);
    let mut body = RequestBody::new(body);
    let (origin, bytes) = match receive(&routes, parts, &mut body).await {
        Ok(received) => received,
        Err((status, error)) => {
            body.discard();
            return error_response(status, NO_ID, &error);
        }
    };
    let limits = &routes.service.engine.limits;
    let (id, request) = decode(&bytes, version, limits.json_bounds());
    drop(bytes);

    let reply = async { routes.service.call(origin, request?).await };
    match reply.await {
        Ok(Reply::Stream(feed)) => sse::response(feed, id, limits.keep_alive),
        Ok(Reply::Value(value)) => {
            let mut body = Vec::with_capacity(1024);
            jsonrpc::write_result(&mut body, &id, |body| json::write(body, &value));
            json_response(StatusCode::OK, body)
        }
        Err(error) => error_response(status_of(&error), &id, &error),
    }
}

/// The checks that need no body, and then the body.
async fn receive(
    routes: &Routes,
    parts: Parts,
    body: &mut RequestBody,
) -> Result<(Origin, Bytes), (StatusCode, A2AError)> {
    let with_status = |error: A2AError| match error.kind() {
        ErrorKind::LimitExceeded => (StatusCode::PAYLOAD_TOO_LARGE, error),
        ErrorKind::ContentTypeNotSupported => (StatusCode::UNSUPPORTED_MEDIA_TYPE, error),
        ErrorKind::Timeout => (StatusCode::REQUEST_TIMEOUT, error),
        _ => (status_of(&error), error),
    };
    routes.reach.check(&parts).map_err(with_status)?;
    let origin = routes.service.authenticate(parts.headers).await.map_err(with_status)?;
    check_content_type(&origin.headers).map_err(with_status)?;
    Ok((origin, body.read(&routes.service.engine.limits).await.map_err(with_status)?))
}

/// The request's id as JSON, and the request.
fn decode(
    bytes: &[u8],
    version: Result<(), A2AError>,
    bounds: json::Bounds,
) -> (String, Result<Request, A2AError>) {
    match json::checked_text(bytes, bounds).and_then(Call::read) {
        Ok(call) => {
            let operation = version.and_then(|()| call.method(Operation::from_name));
            (
                call.id().to_owned(),
                operation.and_then(|operation| operation.read_params(call.params())),
            )
        }
        Err(error) => (NO_ID.to_owned(), Err(error)),
    }
}

/// Checks the version, which comes in a header or else in the query.
fn version(request: &Parts) -> Result<(), A2AError> {
    let in_query = || {
        let mut pairs = request.uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER)).map(|(_, value)| value)
    };
    let in_header = request.headers.get(VERSION_HEADER).map(|value| value.to_str().unwrap_or("?"));
    let problem = match in_header.or_else(in_query).filter(|text| !text.is_empty()) {
        Some(text) if Version::parse(text) == Some(Version::V1_0) => return Ok(()),
        Some(text) => format!("this agent does not speak A2A {text:.20}"),
        None => {
            "a request with no version means A2A 0.3, which this agent does not speak".to_owned()
        }
    };
    Err(A2AError::new(
        ErrorKind::VersionNotSupported,
        format!("{problem}; send the header A2A-Version: 1.0"),
    ))
}

/// JSON-RPC errors travel with 200, but for those that proxies and HTTP clients must act on.
fn status_of(error: &A2AError) -> StatusCode {
    match error.kind() {
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    }
}

fn error_response(status: StatusCode, id: &str, error: &A2AError) -> Response {
    let mut body = Vec::new();
    jsonrpc::write_error(&mut body, id, error);
    let mut response = json_response(status, body);
    match status {
        StatusCode::UNAUTHORIZED => {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
        }
        StatusCode::SERVICE_UNAVAILABLE => {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"))
        }
        _ => None,
    };
    response
}

fn json_response(status: StatusCode, body: Vec<u8>) -> Response {
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
