//! Reading a request's body, within the limits.

use std::time::Duration;

use a2akit_core::protocol::A2A_JSON;
use a2akit_core::{A2AError, ErrorKind, append_piece, json};
use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::future::poll_immediate;
use http::header::{CONTENT_TYPE, ORIGIN};
use http::request::Parts;
use http::{Method, StatusCode, Version};
use tokio::time::timeout;

use super::exchange::{Exchange, status_of};
use crate::limits::too_large;

/// How long the rest of a refused request is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub(super) const JSON: &str = "application/json";

/// Admits a request and reads its JSON body. A refusal comes with its HTTP status.
pub(super) async fn receive(
    exchange: &mut Exchange,
    body: Body,
) -> Result<Bytes, (StatusCode, A2AError)> {
    let is_empty = body.is_end_stream();
    let check = |request: &Parts| check_content_type(request, is_empty);
    receive_if(exchange, body, check).await.map_err(|error| {
        let is_wrong_type = error.kind() == ErrorKind::ContentTypeNotSupported;
        (if is_wrong_type { StatusCode::UNSUPPORTED_MEDIA_TYPE } else { status_of(&error) }, error)
    })
}

/// Admits a request, and reads its body if `check` passes its headers.
pub(super) async fn receive_if(
    exchange: &mut Exchange,
    body: Body,
    check: impl FnOnce(&Parts) -> Result<(), A2AError>,
) -> Result<Bytes, A2AError> {
    let mut body = RequestBody(body.into_data_stream());
    let received = async {
        exchange.admit().await?;
        check(&exchange.parts)?;
        body.read(exchange).await
    };
    received.await.inspect_err(|_| body.discard())
}

/// The body as text, once the memory that parsing it will take has been reserved.
pub(super) fn json_text<'a>(exchange: &mut Exchange, body: &'a [u8]) -> Result<&'a str, A2AError> {
    let limit = exchange.limits().json_bounds();
    exchange.memory.parse(body.len(), limit, |bounds| json::checked_text(body, bounds))
}

/// A web page can post other types across origins without asking, or no body at all, but not JSON.
fn check_content_type(request: &Parts, is_empty: bool) -> Result<(), A2AError> {
    let declared =
        request.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let media_type = declared.split(';').next().unwrap_or_default().trim();
    let is_json = [JSON, A2A_JSON].iter().any(|json| media_type.eq_ignore_ascii_case(json));
    let may_be_a_pages_post =
        || request.method == Method::POST && request.headers.contains_key(ORIGIN);
    if is_json || (is_empty && !may_be_a_pages_post()) {
        return Ok(());
    }
    Err(A2AError::new(
        ErrorKind::ContentTypeNotSupported,
        "the Content-Type must be application/json",
    ))
}

struct RequestBody(BodyDataStream);

impl RequestBody {
    async fn read(&mut self, exchange: &mut Exchange) -> Result<Bytes, A2AError> {
        let (limits, memory) = (&exchange.agent.limits, &mut exchange.memory);
        let over_limit = || too_large("the request", "request_bytes", limits.request_bytes);
        let announced = HttpBody::size_hint(&self.0).lower();
        if announced > limits.request_bytes as u64 {
            return Err(over_limit());
        }
        if exchange.parts.version == Version::HTTP_2 {
            // The unread data of a request that waited would block the others on its connection.
            memory.fit_body(announced as usize)?;
        } else {
            memory.wait_for_body(announced as usize).await?;
        }
        let mut whole = BytesMut::new();
        while let Some(chunk) = self.next_chunk(limits.stall_timeout).await? {
            if whole.len() + chunk.len() > limits.request_bytes {
                return Err(over_limit());
            }
            memory.fit_body(whole.len() + chunk.len())?;
            if whole.is_empty() && self.0.is_end_stream() {
                return Ok(chunk);
            }
            append_piece(&mut whole, &chunk, HttpBody::size_hint(&self.0).lower());
        }
        Ok(whole.freeze())
    }

    async fn next_chunk(&mut self, patience: Duration) -> Result<Option<Bytes>, A2AError> {
        let stalled = |_| {
            let problem =
                format!("the request's body made no progress for {patience:?} (stall_timeout)");
            A2AError::new(ErrorKind::Timeout, problem)
        };
        // A short body comes with its headers, and needs no timer.
        let chunk = match poll_immediate(self.0.next()).await {
            Some(chunk) => chunk,
            None => timeout(patience, self.0.next()).await.map_err(stalled)?,
        };
        let broken = |cause| {
            A2AError::new(ErrorKind::InvalidRequest, "the request's body broke off")
                .with_source(cause)
        };
        chunk.transpose().map_err(broken)
    }

    /// Closing a socket with unread data resets it, and the caller would never see the refusal.
    fn discard(self) {
        if !self.0.is_end_stream() {
            let unread = self.0.take_while(|chunk| std::future::ready(chunk.is_ok()));
            tokio::spawn(timeout(LINGER, unread.count()));
        }
    }
}
