//! What a reply reserves: its encoded form, until the caller has read it.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use a2akit_core::{A2AError, ErrorKind, Id, Measure, Operation, Response};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::{MemoryBudget, Reservation, Share, UNCOUNTED_BYTES};
use crate::handler::{Entry, ReplyStream};

/// The room to leave for what a binding puts around a result or an event.
const FRAME_BYTES: usize = 192;

/// About how long `count` values of these measured bytes are in JSON, where files are in base64.
fn encoded_length(bytes: usize, count: usize) -> usize {
    bytes + bytes / 3 + count * FRAME_BYTES
}

fn encoded_length_of(events: &[Arc<Entry>]) -> usize {
    encoded_length(events.iter().map(|entry| entry.bytes).sum(), events.len())
}

fn task_of(events: &[Arc<Entry>]) -> Option<Id> {
    events.iter().find_map(|entry| entry.event.task_id()).cloned()
}

impl Reservation {
    /// Makes room for the encoded response, and gives a buffer for it.
    pub(crate) async fn fit_response(&mut self, response: &Response) -> Result<Vec<u8>, A2AError> {
        let (bytes, task_id) = match response {
            Response::SentMessage(message) => (message.size().bytes, None),
            Response::SentTask(task) | Response::Task(task) => (task.size().bytes, Some(&task.id)),
            Response::Tasks(page) => (page.tasks.size().bytes, None),
            _ => (0, None),
        };
        let length = encoded_length(bytes, 1);
        if length > UNCOUNTED_BYTES {
            let has_run = matches!(response, Response::SentMessage(_) | Response::SentTask(_));
            Box::pin(self.wait_for_reply(length, has_run, task_id.cloned())).await?;
        }
        Ok(Vec::with_capacity(length.max(1024)))
    }

    /// Makes room for a stream's next events. `answers_send` says that
    /// they are the first answer to a message.
    #[cfg(feature = "mqtt")]
    pub(crate) async fn fit_events(
        &mut self,
        events: &[Arc<Entry>],
        answers_send: bool,
    ) -> Result<(), A2AError> {
        match encoded_length_of(events) {
            ..=UNCOUNTED_BYTES => Ok(()),
            length => Box::pin(self.wait_for_reply(length, answers_send, task_of(events))).await,
        }
    }

    async fn wait_for_reply(
        &mut self,
        length: usize,
        has_run: bool,
        task_id: Option<Id>,
    ) -> Result<(), A2AError> {
        let share = if has_run { Share::ThreeQuarters } else { Share::Half };
        if self.try_resize(length, share) {
            return Ok(());
        }
        let reserved = match WaitingReply::begin(&self.budget, length) {
            Some(_waiting) => self.wait_for(length, share).await,
            None => Err(self.budget.refusal()),
        };
        reserved.map_err(|mut refusal| {
            if has_run {
                let problem = "the message was accepted, but the server has no room for the reply \
                               (in_flight_bytes); do not send it again, and get its task later";
                refusal = A2AError::new(ErrorKind::OutcomeUnknown, problem);
            }
            match task_id {
                Some(task_id) => refusal.with_task_id(task_id),
                None => refusal,
            }
        })
    }

    /// Ties the reservation to an encoded reply, until the last of its bytes has been written.
    pub(crate) fn hold(&mut self, encoded: Vec<u8>) -> Bytes {
        self.set(encoded.capacity());
        if self.bytes == 0 {
            return encoded.into();
        }
        let empty = self.sibling();
        Bytes::from_owner(HeldBytes { encoded, _reservation: std::mem::replace(self, empty) })
    }
}

struct HeldBytes {
    encoded: Vec<u8>,
    _reservation: Reservation,
}

impl AsRef<[u8]> for HeldBytes {
    fn as_ref(&self) -> &[u8] {
        &self.encoded
    }
}

/// Counts a reply that waits for room. Together these may be half as large as the budget.
struct WaitingReply {
    budget: Arc<MemoryBudget>,
    length: usize,
}

impl WaitingReply {
    fn begin(budget: &Arc<MemoryBudget>, length: usize) -> Option<Self> {
        let mut usage = budget.usage.lock();
        if usage.waiting + length > budget.limit / 2 {
            return None;
        }
        usage.waiting += length;
        Some(Self { budget: budget.clone(), length })
    }
}

impl Drop for WaitingReply {
    fn drop(&mut self) {
        self.budget.usage.lock().waiting -= self.length;
    }
}

/// A stream whose events are encoded only once there is room for them.
pub(crate) struct BudgetedStream {
    events: ReplyStream,
    reservation: Reservation,
    /// Whether the stream answers a send, and has given no event yet.
    owes_first_answer: bool,
    /// The events that have been read and wait for `room`.
    batch: Vec<Arc<Entry>>,
    room: Option<BoxFuture<'static, Result<Reservation, A2AError>>>,
    /// Why an event could not be encoded. It is given after the events before that one.
    error: Option<A2AError>,
}

impl BudgetedStream {
    pub(crate) fn new(events: ReplyStream, reservation: Reservation, operation: Operation) -> Self {
        let owes_first_answer = operation == Operation::SendStreamingMessage;
        Self { events, reservation, owes_first_answer, batch: Vec::new(), room: None, error: None }
    }

    /// Gives the events that are ready, as `encode` writes them. Do not poll it after an error.
    pub(crate) fn poll_encoded(
        &mut self,
        context: &mut Context<'_>,
        mut encode: impl FnMut(&mut Vec<u8>, &Arc<Entry>) -> Result<(), A2AError>,
    ) -> Poll<Option<Result<Bytes, A2AError>>> {
        if let Some(error) = self.error.take() {
            return Poll::Ready(Some(Err(error)));
        }
        if self.batch.is_empty()
            && ready!(self.events.poll_batch(context, &mut self.batch)).transpose()?.is_none()
        {
            return Poll::Ready(None);
        }
        let length = encoded_length_of(&self.batch);
        if length > UNCOUNTED_BYTES {
            ready!(self.poll_room(context, length)).inspect_err(|it| self.note_failure(it))?;
        }
        self.owes_first_answer = false;
        let mut encoded = Vec::with_capacity(length);
        for entry in std::mem::take(&mut self.batch) {
            if let Err(error) = encode(&mut encoded, &entry) {
                self.note_failure(&error);
                self.error = Some(error);
                break;
            }
        }
        match self.error.take_if(|_| encoded.is_empty()) {
            Some(error) => Poll::Ready(Some(Err(error))),
            None => Poll::Ready(Some(Ok(self.reservation.hold(encoded)))),
        }
    }

    fn poll_room(
        &mut self,
        context: &mut Context<'_>,
        length: usize,
    ) -> Poll<Result<(), A2AError>> {
        let room = self.room.get_or_insert_with(|| {
            let (mut reservation, has_run) = (self.reservation.sibling(), self.owes_first_answer);
            let task_id = task_of(&self.batch);
            async move {
                reservation.wait_for_reply(length, has_run, task_id).await?;
                Ok(reservation)
            }
            .boxed()
        });
        let reserved = ready!(room.poll_unpin(context));
        self.room = None;
        Poll::Ready(reserved.map(|reservation| self.reservation = reservation))
    }

    /// Notes that the caller is still taking earlier events, and so has not stalled.
    pub(crate) fn note_progress(&self) {
        self.events.note_progress();
    }

    /// Notes that the stream is ending with an error that did not come from its handler.
    pub(crate) fn note_failure(&mut self, error: &A2AError) {
        self.events.note_failure(error);
    }
}
