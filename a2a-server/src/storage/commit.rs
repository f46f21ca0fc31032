//! What the server writes to a task's journal.

use std::sync::Arc;

use a2akit_core::{Event, Id, Message, Size, TaskState, Timestamp};

use super::{Lease, Outcome, Release, StorageKey, Webhook};

/// What one step of a task's work changes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// The task.
    pub task: StorageKey,
    /// The task's context.
    pub context: StorageKey,
    /// To be added to the task, as [`Reducer`](a2akit_core::Reducer) applies them. A task's first
    /// event is the `Task`, and no later one is.
    pub events: Vec<Event>,
    /// How many events the task has before these. It means nothing without events.
    pub version: u64,
    /// The task's state before these events, if it existed.
    pub earlier_state: Option<TaskState>,
    /// The task's size with these events. It means nothing without events.
    pub size: Size,
    /// To be added to the context.
    pub messages: Vec<Arc<Message>>,
    /// Private entries to set to a JSON text, or with `None` to remove. A key's last write counts.
    pub entries: Vec<(String, Option<String>)>,
    /// Replaces the task's wake-up time.
    pub wake_at: Option<Option<Timestamp>>,
    /// Goes to the end of the task's queue. This alone needs no lease.
    pub enqueued: Option<QueuedMessage>,
    /// The ids of messages that leave the queue.
    pub dequeued: Vec<Id>,
    /// As [`set_webhook`](super::Storage::set_webhook), but a new webhook keeps its cursor.
    pub webhook: Option<Box<Webhook>>,
    /// The lease under which it is written, where the store has a [`Coordinator`](super::Coordinator).
    pub lease: Option<Lease>,
    /// Whether the lease ends with this commit.
    pub release: Option<Release>,
    /// The outcome for an idempotency key that has been claimed from the coordinator.
    pub answer: Option<Box<(StorageKey, Outcome)>>,
    /// Whether no work has been done for it yet, so that a store in trouble should refuse it at
    /// once instead of trying again.
    pub is_new_work: bool,
}

impl Commit {
    /// A commit that changes nothing.
    pub fn new(task: StorageKey, context: StorageKey) -> Self {
        Self {
            task,
            context,
            events: Vec::new(),
            version: 0,
            earlier_state: None,
            size: Size::default(),
            messages: Vec::new(),
            entries: Vec::new(),
            wake_at: None,
            enqueued: None,
            dequeued: Vec::new(),
            webhook: None,
            lease: None,
            release: None,
            answer: None,
            is_new_work: false,
        }
    }
}

/// What a store reports of a commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// Whether the task may now have a webhook that is unclaimed and has events to post.
    pub owes_webhooks: bool,
}

/// A message that has been accepted, and waits for its turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueuedMessage {
    /// Unique among all queued messages.
    pub id: Id,
    /// JSON that only the server reads.
    pub request: String,
}
