//! Streams of a task's events, as the bindings read them.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Task};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::errors;
use super::event_log::Reader;
use super::owner::{Owner, Owners};
use crate::executor::TaskOwner;
use crate::handler::{Entry, EventSource, SharedEvent};
use crate::storage::StorageKey;

/// How long a request waits for a running turn's commit before it takes the store to be down.
const COMMIT_PATIENCE: Duration = Duration::from_secs(5);

/// The first event of an answer, and a reader of the rest if there is more.
pub(super) struct Opening {
    pub(super) first: SharedEvent,
    pub(super) rest: Option<Reader>,
}

/// The task as it stands, with a reader of the events that it does not hold.
pub(super) async fn follow(
    owners: &Arc<Owners>,
    key: &StorageKey,
) -> Result<(Arc<Task>, Reader), A2AError> {
    let (services, owner) = (&owners.services, owners.of(key));
    let mut reader = Reader::attach(owner.clone());
    // A shutdown ends the streams that exist once it has closed, so a later one must not start.
    if services.is_closed() {
        return Err(errors::shutting_down());
    }
    // A commit that began with no reader publishes nothing, so the snapshot has to include it.
    wait_for_commits(&owner).await?;
    let stored =
        owner.follower.snapshot(&services.ownership, key, &owner, services.stored(key)).await?;
    reader.snapshot_version = stored.version;
    Ok((stored.task, reader))
}

/// Waits until what has been sent to a task so far is stored.
pub(super) async fn wait_for_commits(owner: &Owner) -> Result<(), A2AError> {
    let Some(batch) = owner.latest_batch() else { return Ok(()) };
    let finished = std::future::poll_fn(|context| owner.poll_finished(batch, context));
    let too_slow =
        |_| A2AError::new(ErrorKind::Unavailable, "the store is not taking the task's events");
    tokio::time::timeout(COMMIT_PATIENCE, finished).await.map_err(too_slow)
}

pub(super) enum TaskStream {
    Opening(BoxFuture<'static, Result<Opening, A2AError>>),
    Reading(Reader),
    Failing(A2AError),
    Ended,
}

impl EventSource for TaskStream {
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>> {
        while batch.is_empty() {
            *self = match self {
                Self::Opening(opening) => match ready!(opening.poll_unpin(context)) {
                    Ok(Opening { first, rest }) => {
                        batch.push(Entry::new(first));
                        rest.map_or(Self::Ended, Self::Reading)
                    }
                    Err(error) => Self::Failing(error),
                },
                Self::Reading(reader) => match ready!(reader.poll(context, batch)) {
                    Some(Ok(())) => Self::Ended,
                    Some(Err(error)) => Self::Failing(error),
                    None => continue,
                },
                Self::Failing(error) => {
                    let error = error.clone();
                    *self = Self::Ended;
                    return Poll::Ready(Some(Err(error)));
                }
                Self::Ended => return Poll::Ready(None),
            };
        }
        Poll::Ready(Some(Ok(())))
    }

    fn note_progress(&self) {
        if let Self::Reading(reader) = self {
            reader.note_progress();
        }
    }
}
