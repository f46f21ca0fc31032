//! The gRPC binding. It shares the others' HTTP stack, and with it their TLS roots, proxies and
//! way of telling whether a request was sent.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::grpc::{self, MEDIA_TYPE, PREFIX_BYTES, SERVICE_PATH};
use a2akit_core::urls::shown;
use a2akit_core::{A2AError, ErrorKind, Response, append_piece};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http_body_util::BodyExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap, TE};

use super::call::{Call, Events};
use super::peer::Peer;
use crate::failure::{connection_error, invalid_response, over_limit, status_error, unreadable};
use crate::retry::retry_after;

pub(super) async fn unary(call: &Call, headers: HeaderMap) -> Result<Response, A2AError> {
    let settings = &call.peer.network.settings;
    let mut reply = send(call, headers).await?;
    // A server may send its headers long before a send has its answer.
    let message = reply.next(call.timeout(), Some(settings.timeout)).await?;
    let message = message.ok_or_else(|| invalid_response("holds no result"))?;
    if reply.next(Some(settings.timeout), Some(settings.timeout)).await?.is_some() {
        return Err(invalid_response("holds more than one result"));
    }
    grpc::read_response(call.request.operation(), message, settings.json_bounds())
}

pub(super) async fn stream(call: &Call, headers: HeaderMap) -> Result<Events, A2AError> {
    let bounds = call.peer.network.settings.json_bounds();
    let events =
        futures::stream::try_unfold(send(call, headers).await?, move |mut reply| async move {
            let Some(message) = reply.next(None, None).await? else { return Ok(None) };
            Ok(Some((grpc::read_event(message, bounds)?, reply)))
        });
    Ok(events.boxed())
}

async fn send(call: &Call, headers: HeaderMap) -> Result<Reply, A2AError> {
    let (network, endpoint) = (&call.peer.network, &call.peer.url);
    let mut body = Vec::new();
    grpc::write_request(&mut body, &call.request)?;
    // A gRPC channel is a host and a port. The rest of a URL means nothing to it.
    let mut url = endpoint.clone();
    url.set_path(&format!("{SERVICE_PATH}{}", call.request.operation().name()));
    url.set_query(None);
    let request = network.http2(endpoint)?.post(url).headers(headers).body(body);
    let request = request.header(CONTENT_TYPE, MEDIA_TYPE).header(TE, "trailers");
    let response = network.within(call.timeout(), endpoint, request.send()).await?;
    let response = response.map_err(|cause| connection_error(endpoint, cause))?;

    // A call that fails at once has its status in the headers.
    let outcome = grpc::read_status(response.headers());
    if outcome.is_none()
        && !(response.status().is_success() && grpc::has_media_type(response.headers()))
    {
        let (status, wait) = (response.status(), retry_after(response.headers()));
        let page = network.read_reply(response).await?;
        return Err(status_error(endpoint, status, &page).with_retry_after(wait));
    }
    Ok(Reply { peer: call.peer.clone(), body: response.into(), unread: BytesMut::new(), outcome })
}

/// A reply's messages, and then its status.
struct Reply {
    peer: Arc<Peer>,
    body: reqwest::Body,
    unread: BytesMut,
    outcome: Option<Result<(), A2AError>>,
}

impl Reply {
    /// The next message, or `None` once the call has ended well. It may take `to_begin` to begin,
    /// and `to_go_on` for each further piece.
    async fn next(
        &mut self,
        to_begin: Option<Duration>,
        to_go_on: Option<Duration>,
    ) -> Result<Option<Bytes>, A2AError> {
        loop {
            if let Some(message) = self.whole_message()? {
                return Ok(Some(message));
            }
            match self.outcome.clone() {
                Some(Ok(())) if !self.unread.is_empty() => {
                    return Err(invalid_response("ends in the middle of a message"));
                }
                Some(outcome) => return outcome.map(|()| None),
                None => {
                    self.receive(if self.unread.is_empty() { to_begin } else { to_go_on }).await?
                }
            }
        }
    }

    fn whole_message(&mut self) -> Result<Option<Bytes>, A2AError> {
        let length = grpc::message_length(&self.unread).map_err(unreadable)?;
        let limit = self.peer.network.settings.reply_bytes;
        match length {
            Some(length) if length > limit => Err(over_limit(&self.peer.url, limit, "reply_bytes")),
            Some(length) if length <= self.unread.len() - PREFIX_BYTES => {
                Ok(Some(self.unread.split_to(PREFIX_BYTES + length).freeze().slice(PREFIX_BYTES..)))
            }
            _ => Ok(None),
        }
    }

    async fn receive(&mut self, timeout: Option<Duration>) -> Result<(), A2AError> {
        let url = &self.peer.url;
        let Some(frame) = self.peer.network.within(timeout, url, self.body.frame()).await? else {
            let problem = format!("the reply from {} stopped before its status", shown(url));
            return Err(A2AError::new(ErrorKind::ConnectionLost, problem));
        };
        let frame = frame.map_err(|cause| connection_error(url, cause))?;
        let piece = frame.data_ref().map_or(&[][..], |data| data);
        let length = grpc::message_length(&self.unread).ok().flatten().unwrap_or(0);
        let arrived = self.unread.len() + piece.len();
        let to_come = length.saturating_add(PREFIX_BYTES).saturating_sub(arrived);
        append_piece(&mut self.unread, piece, to_come as u64);
        self.outcome = frame.trailers_ref().and_then(grpc::read_status);
        Ok(())
    }
}
