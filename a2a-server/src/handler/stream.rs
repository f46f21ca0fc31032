//! The reply to a streaming operation.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use a2akit_core::{A2AError, Event};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

use super::Entry;

/// How much is read ahead from a [`Stream`], to go out in one write.
const BATCH_BYTES: usize = 128 << 10;

/// Gives events in batches, so that a binding can send all that are ready in one write.
pub(crate) trait EventSource: Send + 'static {
    /// Adds the events that are ready to `batch`, which is empty, and is pending only if there is
    /// none. An error comes with no events, and is the last thing before `None`.
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>>;

    /// Notes that the reader is still taking an earlier batch, and so has not stalled.
    fn note_progress(&self) {}

    /// Notes that the binding is ending the stream with an error of its own.
    fn note_failure(&mut self, _error: &A2AError) {}
}

/// The events with which a [`Handler`](super::Handler) answers a streaming operation.
///
/// The first event is a message or a task. The server reads the events no faster than the caller
/// does, and drops the stream when the caller hangs up. It is itself a [`Stream`], so a layer can
/// wrap it in another.
pub struct ReplyStream {
    source: Box<dyn EventSource>,
    /// The rest of a batch that is being read one event at a time.
    unread: VecDeque<Arc<Entry>>,
}

impl ReplyStream {
    /// A reply with these events. An error is sent to the caller, and ends the stream.
    pub fn new(events: impl Stream<Item = Result<Event, A2AError>> + Send + 'static) -> Self {
        Self::from_source(Batched { events: Some(events.boxed()), error: None })
    }

    pub(crate) fn from_source(source: impl EventSource) -> Self {
        Self { source: Box::new(source), unread: VecDeque::new() }
    }

    /// See [`EventSource::poll_batch`].
    pub(crate) fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>> {
        if self.unread.is_empty() {
            return self.source.poll_batch(context, batch);
        }
        batch.extend(self.unread.drain(..));
        Poll::Ready(Some(Ok(())))
    }

    /// See [`EventSource::note_progress`].
    pub(crate) fn note_progress(&self) {
        self.source.note_progress();
    }

    /// See [`EventSource::note_failure`].
    pub(crate) fn note_failure(&mut self, error: &A2AError) {
        self.source.note_failure(error);
    }
}

impl Stream for ReplyStream {
    type Item = Result<Event, A2AError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.unread.is_empty() {
            let mut batch = Vec::new();
            ready!(self.source.poll_batch(context, &mut batch)).transpose()?;
            self.unread = batch.into();
        } else {
            self.note_progress();
        }
        Poll::Ready(self.unread.pop_front().map(|entry| {
            let event = match Arc::try_unwrap(entry) {
                Ok(entry) => entry.event,
                Err(shared) => shared.event.clone(),
            };
            Ok(event.into())
        }))
    }
}

impl fmt::Debug for ReplyStream {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ReplyStream").finish_non_exhaustive()
    }
}

/// An ordinary stream as an [`EventSource`].
struct Batched {
    /// `None` once it has ended or failed.
    events: Option<BoxStream<'static, Result<Event, A2AError>>>,
    /// The error to give after the events that came before it.
    error: Option<A2AError>,
}

impl EventSource for Batched {
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>> {
        let mut bytes = 0;
        while let Some(events) = &mut self.events
            && bytes < BATCH_BYTES
        {
            match events.poll_next_unpin(context) {
                Poll::Ready(Some(Ok(event))) => {
                    let entry = Entry::new(event.into());
                    bytes += entry.bytes;
                    batch.push(entry);
                }
                Poll::Ready(end) => {
                    self.error = end.and_then(Result::err);
                    self.events = None;
                }
                Poll::Pending if batch.is_empty() => return Poll::Pending,
                Poll::Pending => break,
            }
        }
        Poll::Ready(if batch.is_empty() { self.error.take().map(Err) } else { Some(Ok(())) })
    }
}
