//! A stream of events, as every binding reads it.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use a2akit_core::{A2AError, ErrorKind, Id, TaskState};
use futures::future::BoxFuture;
use futures::{FutureExt, Stream};

use super::log::{Entry, Item, SharedEvent};
use super::{Engine, LiveTask};
use crate::handler::EventSource;
use crate::storage::StorageKey;

/// Bounds what one reader holds outside the log.
const BATCH_BYTES: usize = 128 << 10;

/// The first event of an answer, and the cursor for the rest if there is more.
pub(crate) struct Opening {
    pub(crate) first: SharedEvent,
    pub(super) rest: Option<Reader>,
}

/// A cursor into a task's log.
pub(super) struct Reader {
    live: Arc<LiveTask>,
    cursor: usize,
    /// Items up to this version are in the snapshot that the reader began with.
    pub(super) snapshot_version: u64,
}

impl Reader {
    /// Only the writer attaches, so that each event is in the snapshot or comes to the log.
    pub(super) fn attach(live: &Arc<LiveTask>, may_stall: bool) -> Self {
        Self { live: live.clone(), cursor: live.log.lock().attach(may_stall), snapshot_version: 0 }
    }

    /// The next item and its version.
    pub(super) async fn next(&self) -> Result<(Item, u64), A2AError> {
        std::future::poll_fn(|context| {
            let mut taken = None;
            ready!(self.live.log.lock().poll_read(self.cursor, context, 0, |item, version| {
                taken = Some((item.clone(), version));
                false
            }))?;
            taken.map_or(Poll::Pending, |taken| Poll::Ready(Ok(taken)))
        })
        .await
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.live.log.lock().detach(self.cursor);
    }
}

enum Stage {
    Opening(BoxFuture<'static, Result<Opening, A2AError>>),
    Reading(Reader),
    Failing(A2AError),
    Ended,
}

pub(crate) struct Feed {
    stage: Stage,
}

impl Feed {
    pub(crate) fn new(
        opening: impl Future<Output = Result<Opening, A2AError>> + Send + 'static,
    ) -> Self {
        Self { stage: Stage::Opening(opening.boxed()) }
    }

    /// The events one by one.
    pub(crate) fn into_stream(
        mut self,
    ) -> impl Stream<Item = Result<Arc<Entry>, A2AError>> + Send + Unpin {
        let mut ready = Vec::new();
        futures::stream::poll_fn(move |context| {
            if ready.is_empty() {
                match ready!(self.poll_batch(context, &mut ready)) {
                    Some(Ok(())) => ready.reverse(),
                    Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                    None => {}
                }
            }
            self.note_progress();
            Poll::Ready(ready.pop().map(Ok))
        })
    }
}

impl EventSource for Feed {
    /// Adds every event that is ready to `batch`, and is pending only if there is none. An error
    /// comes alone, and is the last thing before `None`.
    fn poll_batch(
        &mut self,
        context: &mut Context<'_>,
        batch: &mut Vec<Arc<Entry>>,
    ) -> Poll<Option<Result<(), A2AError>>> {
        while batch.is_empty() {
            self.stage = match &mut self.stage {
                Stage::Opening(opening) => match ready!(opening.poll_unpin(context)) {
                    Ok(Opening { first, rest }) => {
                        batch.push(Entry::new(first));
                        rest.map_or(Stage::Ended, Stage::Reading)
                    }
                    Err(error) => Stage::Failing(error),
                },
                Stage::Reading(reader) => match ready!(poll_reader(reader, context, batch)) {
                    Some(next) => next,
                    None => continue,
                },
                Stage::Failing(error) => {
                    let error = error.clone();
                    self.stage = Stage::Ended;
                    return Poll::Ready(Some(Err(error)));
                }
                Stage::Ended => return Poll::Ready(None),
            };
        }
        Poll::Ready(Some(Ok(())))
    }

    /// Notes that the caller is still accepting an earlier batch, and so has not stalled.
    fn note_progress(&self) {
        if let Stage::Reading(reader) = &self.stage {
            reader.live.log.lock().note_progress(reader.cursor);
        }
    }
}

/// Reads from the log, and gives the feed's next stage if the stream is over.
fn poll_reader(
    reader: &Reader,
    context: &Context<'_>,
    batch: &mut Vec<Arc<Entry>>,
) -> Poll<Option<Stage>> {
    let failing = |error: A2AError| Stage::Failing(error.with_task_id(reader.live.key.id()));
    let mut next = None;
    let read =
        reader.live.log.lock().poll_read(reader.cursor, context, BATCH_BYTES, |item, version| {
            next = match item {
                Item::Abort(error) => Some(failing(error.clone())),
                _ if version <= reader.snapshot_version => None,
                Item::Pause(state) => (*state == TaskState::AuthRequired).then_some(Stage::Ended),
                Item::Event(entry) => {
                    batch.push(entry.clone());
                    entry.event.state().is_some_and(TaskState::ends_stream).then_some(Stage::Ended)
                }
            };
            next.is_none()
        });
    read.map(|read| read.err().map(failing).or(next))
}

impl Engine {
    /// The task as it stands, with a cursor at the first event that it does not hold.
    pub(super) async fn follow(self: &Arc<Self>, key: StorageKey) -> Result<Opening, A2AError> {
        let live = self.live_task(key);
        let writer = live.writer().await;
        let mut reader = writer.attach();
        // Shutdown ends the streams that exist once it has begun, so a later one must not start.
        self.turns.refuse_if_stopping()?;
        // A mirror starts from the first snapshot, so no other may be taken meanwhile.
        let needs_mirror = self.has_coordinator() && writer.state.mirror.is_none();
        let writer = needs_mirror.then_some(writer);
        let stored = self.stored(&live.key).await?;
        writer.into_iter().for_each(|mut writer| writer.mirror_after(stored.version));
        reader.snapshot_version = stored.version;
        Ok(Opening { first: SharedEvent::Task(stored.task), rest: Some(reader) })
    }

    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        owner: &Id,
        task_id: &Id,
    ) -> Result<Feed, A2AError> {
        let opening = self.follow(StorageKey::new(owner, task_id)).await?;
        match opening.first.state().filter(|state| state.is_terminal()) {
            Some(state) => Err(has_ended(ErrorKind::UnsupportedOperation, task_id, state)),
            None => Ok(Feed::new(async { Ok(opening) })),
        }
    }
}

pub(super) fn has_ended(kind: ErrorKind, task_id: &Id, state: TaskState) -> A2AError {
    A2AError::new(kind, format!("task {task_id} has already ended as {state}"))
        .with_task_id(task_id)
}
