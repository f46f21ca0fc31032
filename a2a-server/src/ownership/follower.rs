//! Showing this replica's streams what other replicas write.

use std::sync::{Arc, Weak};
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Event, TaskState};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

use super::Ownership;
use crate::storage::{StorageKey, StoredTask};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Where a task's events go in this process.
pub(crate) trait EventSink: Send + Sync + 'static {
    fn follower(&self) -> &RemoteEventFollower;
    /// The version of the last event that it has had, from this replica or another.
    fn version(&self) -> u64;
    /// Must ignore a version that it has had.
    fn publish(&self, event: Event, version: u64);
    /// A turn has ended with the task waiting.
    fn pause(&self, state: TaskState, version: u64);
    fn abort(&self, error: A2AError);
}

/// Once started, it copies one task's new events from a shared store to a sink, until it is dropped.
#[derive(Default)]
pub(crate) struct RemoteEventFollower(Mutex<Option<Following>>);

struct Following {
    copying: AbortHandle,
    /// No reader needs the events up to this one, which are in the first snapshot or published.
    version: u64,
    /// The state that it last published, unless it has published that turn's end too.
    state: Option<TaskState>,
}

impl Drop for Following {
    fn drop(&mut self) {
        self.copying.abort();
    }
}

impl RemoteEventFollower {
    /// Reads a task, and sees to it that the sink gets every later event.
    pub(crate) async fn snapshot(
        &self,
        ownership: &Ownership,
        task: &StorageKey,
        sink: &Arc<impl EventSink>,
        read: impl Future<Output = Result<StoredTask, A2AError>>,
    ) -> Result<StoredTask, A2AError> {
        // Following starts from the first snapshot, so no other may be taken meanwhile.
        let mut following = self.0.lock().await;
        if following.is_some() || !ownership.is_shared() {
            drop(following);
            return read.await;
        }
        let stored = read.await?;
        *following = start(ownership, task, sink, stored.version);
        Ok(stored)
    }

    /// Sees to it that the sink gets every event after `version`.
    pub(crate) async fn follow_after(
        &self,
        ownership: &Ownership,
        task: &StorageKey,
        sink: &Arc<impl EventSink>,
        version: u64,
    ) {
        let mut following = self.0.lock().await;
        if following.is_none() && ownership.is_shared() {
            *following = start(ownership, task, sink, version);
        }
    }

    /// Gives the sink every stored event that it has not had.
    pub(crate) async fn catch_up(
        &self,
        ownership: &Ownership,
        task: &StorageKey,
        sink: &impl EventSink,
    ) -> Result<(), A2AError> {
        let mut following = self.0.lock().await;
        let Some(following) = &mut *following else { return Ok(()) };
        loop {
            let after = following.version.max(sink.version());
            let changes = match ownership.storage.changes(task, after).await {
                Err(gone) if gone.kind() == ErrorKind::TaskNotFound => {
                    sink.abort(gone);
                    return Ok(());
                }
                changes => changes?,
            };
            if after > following.version {
                // This replica has published events since, and the end of their turn too.
                following.state = None;
            }
            following.version = after;
            for event in changes.events {
                following.version += 1;
                following.state = event.state().or(following.state);
                sink.publish(event, following.version);
            }
            if !changes.has_more {
                if let Some(state) =
                    following.state.take_if(|state| !changes.is_held && state.is_waiting())
                {
                    sink.pause(state, following.version);
                }
                return Ok(());
            }
        }
    }
}

fn start(
    ownership: &Ownership,
    task: &StorageKey,
    sink: &Arc<impl EventSink>,
    version: u64,
) -> Option<Following> {
    let changes = ownership.storage.coordinator()?.watch(task);
    let copying =
        tokio::spawn(copy(ownership.clone(), task.clone(), Arc::downgrade(sink), changes));
    Some(Following { copying: copying.abort_handle(), version, state: None })
}

async fn copy(
    ownership: Ownership,
    task: StorageKey,
    sink: Weak<impl EventSink>,
    mut changes: BoxStream<'static, ()>,
) {
    while changes.next().await.is_some() {
        while let Some(sink) = sink.upgrade()
            && sink.follower().catch_up(&ownership, &task, &*sink).await.is_err()
        {
            drop(sink);
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
