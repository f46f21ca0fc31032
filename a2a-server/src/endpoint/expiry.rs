//! Ending a stream when its reader's credentials expire.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;

use a2akit_core::{A2AError, ErrorKind, Id};
use tokio::time::{Sleep, sleep};

use crate::handler::{Entry, EventSource, ReplyStream};

pub(super) fn end_at(events: ReplyStream, expiry: SystemTime) -> ReplyStream {
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    ReplyStream::from_source(Expiring {
        events: Some(events),
        timer: Box::pin(sleep(left)),
        task_id: None,
    })
}

struct Expiring {
    /// `None` once the credentials have expired.
    events: Option<ReplyStream>,
    timer: Pin<Box<Sleep>>,
    /// The stream is not cut before the caller has a task to come back to.
    task_id: Option<Id>,
}

impl EventSource for Expiring {
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>> {
        let Some(events) = &mut self.events else { return Poll::Ready(None) };
        let read = events.poll_batch(context, batch);
        let Some(task_id) = &self.task_id else {
            self.task_id = batch.first().and_then(|entry| entry.event.task_id()).cloned();
            return read;
        };
        let has_ended = matches!(read, Poll::Ready(None | Some(Err(_))));
        if has_ended || self.timer.as_mut().poll(context).is_pending() {
            return read;
        }
        batch.clear();
        self.events = None;
        // Clients resume after this kind of error, and get new credentials to do so.
        let problem = "the stream's credentials have expired; subscribe again";
        Poll::Ready(Some(Err(A2AError::new(ErrorKind::Unavailable, problem).with_task_id(task_id))))
    }

    fn note_progress(&self) {
        if let Some(events) = &self.events {
            events.note_progress();
        }
    }
}
