//! A feed as server-sent events. All the events that are ready go out in one write.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use a2akit_core::A2AError;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::Stream;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue};
use tokio::time::{Instant, Sleep};

use crate::handler::{Entry, ReplyStream};
use crate::limits::Limits;

pub(super) const MEDIA_TYPE: &str = "text/event-stream";

/// A large event goes out in pieces, so that a slow reader can be told from a stalled one.
pub(super) const PIECE_BYTES: usize = 256 << 10;

/// How a binding puts events in a stream.
pub(super) trait Framing: Send + Unpin + 'static {
    fn event(&mut self, buffer: &mut Vec<u8>, entry: &Arc<Entry>);

    /// Called once, after the last event.
    fn end(&mut self, buffer: &mut Vec<u8>, error: Option<&A2AError>);
}

/// Appends one event, whose data `write` appends on one line.
pub(super) fn data(buffer: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    buffer.extend_from_slice(b"data: ");
    write(buffer);
    buffer.extend_from_slice(b"\n\n");
}

pub(super) fn response(feed: ReplyStream, framing: impl Framing, limits: &Limits) -> Response {
    let keep_alive = limits.keep_alive.map(|period| KeepAlive {
        period,
        last_write: Instant::now(),
        timer: None,
    });
    let events = Events { feed, framing: Some(framing), unsent: Bytes::new(), keep_alive };
    let headers = [
        (CONTENT_TYPE, MEDIA_TYPE),
        (CACHE_CONTROL, "no-cache, no-transform"),
        // Without this, nginx holds events back to fill its buffer.
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    (headers, Body::from_stream(events)).into_response()
}

struct Events<F> {
    feed: ReplyStream,
    /// Gone once the stream has ended.
    framing: Option<F>,
    unsent: Bytes,
    keep_alive: Option<KeepAlive>,
}

impl<F: Framing> Events<F> {
    fn poll_encoded(&mut self, context: &mut Context<'_>) -> Poll<Option<Vec<u8>>> {
        let Some(framing) = &mut self.framing else { return Poll::Ready(None) };
        let mut batch = Vec::new();
        let outcome = std::task::ready!(self.feed.poll_batch(context, &mut batch));
        let mut encoded = Vec::with_capacity(320 * batch.len());
        batch.into_iter().for_each(|entry| framing.event(&mut encoded, &entry));
        if !matches!(outcome, Some(Ok(()))) {
            framing.end(&mut encoded, outcome.and_then(Result::err).as_ref());
            self.framing = None;
        }
        Poll::Ready(Some(encoded).filter(|encoded| !encoded.is_empty()))
    }
}

impl<F: Framing> Stream for Events<F> {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        if this.unsent.is_empty() {
            this.unsent = match this.poll_encoded(context) {
                Poll::Ready(Some(encoded)) => encoded.into(),
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Pending => {
                    let Some(keep_alive) = &mut this.keep_alive else { return Poll::Pending };
                    std::task::ready!(keep_alive.poll_due(context));
                    Bytes::from_static(b": keep-alive\n\n")
                }
            };
        } else {
            this.feed.note_progress();
        }
        if let Some(keep_alive) = &mut this.keep_alive {
            keep_alive.last_write = Instant::now();
        }
        Poll::Ready(Some(Ok(this.unsent.split_to(this.unsent.len().min(PIECE_BYTES)))))
    }
}

struct KeepAlive {
    period: Duration,
    last_write: Instant,
    /// Made when the stream first waits, and moved only when it fires, not at each event.
    timer: Option<Pin<Box<Sleep>>>,
}

impl KeepAlive {
    fn poll_due(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(due) = self.last_write.checked_add(self.period) else { return Poll::Pending };
        let timer = self.timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(due)));
        while timer.as_mut().poll(context).is_ready() {
            if timer.deadline() >= due {
                return Poll::Ready(());
            }
            timer.as_mut().reset(due);
        }
        Poll::Pending
    }
}
