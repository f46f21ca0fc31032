//! What a store must do so that tasks outlive their process, and replicas can share them.

use std::time::Duration;

use a2akit_core::{A2AError, Id, SendMessageRequest};
use async_trait::async_trait;
use futures::stream::BoxStream;

use super::StorageKey;

/// The right to write one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The [fencing number](Coordinator::fence) under which it was taken.
    pub fence: u64,
    /// Whether the store knows of it. A lease that nobody can contend for, such as that of a new
    /// task with a random id, is not acquired but recorded with its first events.
    pub is_recorded: bool,
}

/// How a lease ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// The task has ended, waits or is suspended.
    Finished,
    /// Work may be left, so the task becomes [due](super::Storage::due).
    Unfinished,
}

/// What a replica wants a task's lease for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeasePurpose {
    /// To run a turn, or to recover the task.
    Turn,
    /// To cancel the task. If another replica holds the lease, that one gets this JSON text.
    Cancel(String),
}

/// Where a send's answer is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It is the task with this id.
    Task(Id),
    /// It is a message.
    Message {
        /// The context that has it.
        context_id: Id,
        /// Its id.
        message_id: Id,
    },
    /// It is what a task makes of a message that was put in its queue.
    Queued {
        /// The task.
        task_id: Id,
        /// The [`QueuedMessage::id`](super::QueuedMessage::id).
        queue_id: Id,
    },
}

/// What became of a send.
pub type Outcome = Result<Answer, A2AError>;

/// How an idempotency key stands.
#[derive(Clone, Debug)]
pub enum KeyClaim {
    /// It was free, and is this replica's now.
    Granted {
        /// The fencing number under which it was claimed.
        fence: u64,
    },
    /// The first send may have run, and was never answered. The key is this replica's to answer
    /// now, and if it is given back, the next claim finds it interrupted too.
    Interrupted {
        /// The fencing number under which it was claimed.
        fence: u64,
    },
    /// It has been used for a request with another body.
    Mismatched,
    /// The first send has not been answered yet.
    Pending,
    /// The first send has been answered.
    Answered(Outcome),
}

/// Makes sure that one replica writes a task at a time, and that no task is left behind.
///
/// Each value is one replica, and serves one server.
#[async_trait]
pub trait Coordinator: Send + Sync {
    /// This replica's fencing number. When it changes, every lease and claim under the old one has
    /// been lost, and no commit under it is stored any more.
    fn fence(&self) -> u64;

    /// Tries once to take a task's lease, whether or not the task exists. It is granted if this
    /// replica has it already. It is refused if another replica holds it, or for a turn, if another
    /// live replica took the task's first queued message.
    async fn acquire(
        &self,
        task: &StorageKey,
        purpose: &LeasePurpose,
    ) -> Result<Option<Lease>, A2AError>;

    /// The requests to cancel that other replicas have left on this one's leases. It first waits
    /// until there may be a new one or the fence has changed, for a second at most.
    async fn cancel_requests(&self) -> Result<Vec<(StorageKey, String)>, A2AError>;

    /// Yields at once, and then whenever another replica may have changed or released the task, or
    /// it may have expired.
    fn watch(&self, task: &StorageKey) -> BoxStream<'static, ()>;

    /// Tries once to take an idempotency key. One that has been answered is free again `window`
    /// after that.
    async fn claim_key(
        &self,
        key: &StorageKey,
        request: &SendMessageRequest,
        window: Duration,
    ) -> Result<KeyClaim, A2AError>;

    /// Gives a key back if this replica has claimed it and not answered it. That takes effect before
    /// any later claim of this replica's. If its send `has_run`, the next claim finds it interrupted.
    fn free_key(&self, key: &StorageKey, has_run: bool);

    /// Stores what is under way, and gives up every lease and claim that this replica still has.
    async fn close(&self);
}
