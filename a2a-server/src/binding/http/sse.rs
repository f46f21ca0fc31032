//! A stream as server-sent events. All the events that are ready go out in one write.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use a2akit_core::A2AError;
use a2akit_core::protocol::KEEP_ALIVE_HEADER;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::Stream;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue};
use tokio::time::{Instant, Sleep};

use crate::endpoint::BudgetedStream;
use crate::handler::Entry;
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

pub(super) fn response(events: BudgetedStream, framing: impl Framing, limits: &Limits) -> Response {
    let keep_alive = limits.keep_alive.map(|period| KeepAlive {
        period,
        last_write: Instant::now(),
        timer: None,
    });
    let events = Events { events, framing: Some(framing), unsent: Bytes::new(), keep_alive };
    let headers = [
        (CONTENT_TYPE, MEDIA_TYPE),
        (CACHE_CONTROL, "no-cache, no-transform"),
        // Without this, nginx holds events back to fill its buffer.
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    let mut response = (headers, Body::from_stream(events)).into_response();
    // A client that knows the period can tell a frozen server from a quiet task.
    let period = limits.keep_alive.map(|period| match period.subsec_nanos() {
        0 => Ok(period.as_secs().into()),
        _ => HeaderValue::try_from(period.as_secs_f64().to_string()),
    });
    if let Some(Ok(seconds)) = period {
        response.headers_mut().insert(HeaderName::from_static(KEEP_ALIVE_HEADER), seconds);
    }
    response
}

struct Events<F> {
    events: BudgetedStream,
    /// Gone once the stream has ended.
    framing: Option<F>,
    unsent: Bytes,
    keep_alive: Option<KeepAlive>,
}

impl<F: Framing> Events<F> {
    fn poll_encoded(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let Some(framing) = &mut self.framing else { return Poll::Ready(None) };
        let encoded = self.events.poll_encoded(context, |buffer, entry| {
            framing.event(buffer, entry);
            Ok(())
        });
        let error = match std::task::ready!(encoded) {
            Some(Ok(encoded)) => return Poll::Ready(Some(encoded)),
            end => end.and_then(Result::err),
        };
        let mut last = Vec::new();
        framing.end(&mut last, error.as_ref());
        self.framing = None;
        Poll::Ready((!last.is_empty()).then(|| last.into()))
    }
}

impl<F: Framing> Stream for Events<F> {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        if this.unsent.is_empty() {
            this.unsent = match this.poll_encoded(context) {
                Poll::Ready(Some(encoded)) => encoded,
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Pending => {
                    let Some(keep_alive) = &mut this.keep_alive else { return Poll::Pending };
                    std::task::ready!(keep_alive.poll_due(context));
                    Bytes::from_static(b": keep-alive\n\n")
                }
            };
        } else {
            this.events.note_progress();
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
