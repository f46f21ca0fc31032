//! Where tasks and messages are kept.
//!
//! A store keeps each task's journal: its events, the messages that wait for a turn, entries that
//! no caller sees, a wake-up time and its webhooks. It checks nothing, since the server checks each
//! event and writes each task from one place at a time. A store that outlives its process also has
//! a [`Coordinator`].
//!
//! The stores depend on nothing else in the server.

mod commit;
#[cfg(feature = "store-contract")]
pub mod contract;
mod coordinator;
mod key;
mod memory;
mod named_lease;
mod page_cursor;
mod reads;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
mod task_builder;
mod webhook;

use std::sync::Arc;

use a2akit_core::{A2AError, Id, Message, Timestamp};
use async_trait::async_trait;

pub use self::commit::{Commit, Committed, QueuedMessage};
pub use self::coordinator::{Answer, Coordinator, KeyClaim, Lease, LeasePurpose, Outcome, Release};
pub use self::key::StorageKey;
pub use self::memory::{InMemoryStorage, Retention};
pub use self::named_lease::NamedLease;
pub use self::reads::{Changes, DueTasks, ListedTask, StoredTask, TaskHead, TaskPage, TaskQuery};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::sql::{SqlOptions, SqlStorage};
pub use self::webhook::{Webhook, WebhookProgress};

/// Keeps one agent's tasks, their webhooks, and the messages of its contexts.
#[async_trait]
pub trait Storage: Send + Sync + 'static {
    /// Stores all of a commit or none of it. Nobody is shown any of it until this returns. Of a
    /// task's commits with events, one is under way at a time.
    ///
    /// The error is `OutcomeUnknown` if the commit may have been stored.
    async fn commit(&self, commit: Commit) -> Result<Committed, A2AError>;

    /// The task, with every event that has been committed.
    async fn get(&self, task: &StorageKey) -> Result<Option<StoredTask>, A2AError>;

    /// As [`get`](Self::get), where the history may lack all but its latest `history_length`
    /// messages. That spares a copy of a long history while a turn still holds an earlier version.
    async fn get_recent(
        &self,
        task: &StorageKey,
        _history_length: usize,
    ) -> Result<Option<StoredTask>, A2AError> {
        self.get(task).await
    }

    /// What the store has about a task apart from its content.
    async fn head(&self, task: &StorageKey) -> Result<Option<TaskHead>, A2AError>;

    /// The task's private entries whose keys begin with `prefix`, in the order of their first write.
    async fn entries(
        &self,
        task: &StorageKey,
        prefix: &str,
    ) -> Result<Vec<(String, String)>, A2AError>;

    /// The events that follow the task's first `after`, or a `TaskNotFound` error.
    ///
    /// A store with no [`Coordinator`] may keep only those that a webhook has not had, and gives
    /// none if the first that is asked for has gone.
    async fn changes(&self, task: &StorageKey, after: u64) -> Result<Changes, A2AError>;

    /// A page of tasks.
    async fn list(&self, query: &TaskQuery) -> Result<TaskPage, A2AError>;

    /// The names of the callers that have a task with this id.
    async fn owners_of(&self, task_id: &Id) -> Result<Vec<Id>, A2AError>;

    /// Up to `limit` tasks that no replica holds and that need one: their wake-up time is `now` or
    /// earlier, their lease ended with work left, or the replica that took their first queued
    /// message has gone.
    async fn due(&self, now: Timestamp, limit: usize) -> Result<DueTasks, A2AError>;

    /// The latest `count` messages of a context, oldest first.
    async fn messages(
        &self,
        context: &StorageKey,
        count: usize,
    ) -> Result<Vec<Arc<Message>>, A2AError>;

    /// The context's latest message with this id.
    async fn message(
        &self,
        context: &StorageKey,
        message_id: &Id,
    ) -> Result<Option<Arc<Message>>, A2AError> {
        let messages = self.messages(context, usize::MAX).await?;
        Ok(messages.into_iter().rfind(|message| message.message_id == *message_id))
    }

    /// A task's webhooks in the order of their creation, or a `TaskNotFound` error.
    async fn webhooks(&self, task: &StorageKey) -> Result<Vec<Webhook>, A2AError>;

    /// Adds a webhook whose cursor is the task's present version, or gives a `TaskNotFound` error.
    /// If the task has one with this id, only its `config` and `version` change.
    async fn set_webhook(&self, task: &StorageKey, webhook: Webhook) -> Result<(), A2AError>;

    /// Removes a webhook if it is there. A missing task is a `TaskNotFound` error.
    async fn remove_webhook(&self, task: &StorageKey, webhook_id: &Id) -> Result<(), A2AError>;

    /// Claims up to `limit` unclaimed webhooks whose cursor is behind their task's version. A claim
    /// lasts until it is released or its replica goes. It leaves the tasks of `skipped_owners`.
    async fn claim_webhooks(
        &self,
        limit: usize,
        skipped_owners: &[Id],
    ) -> Result<Vec<(StorageKey, Webhook)>, A2AError>;

    /// Moves a claimed webhook's cursor, and gives the webhook as it is now. If the webhook or this
    /// replica's claim has gone, it changes nothing and gives `None`.
    async fn update_webhook(
        &self,
        task: &StorageKey,
        webhook_id: &Id,
        progress: WebhookProgress,
    ) -> Result<Option<Webhook>, A2AError>;

    /// Called before a turn of this caller is accepted. A store that is full refuses here, so that
    /// work which is already running can finish.
    async fn make_room(&self, _owner: &Id) -> Result<(), A2AError> {
        Ok(())
    }

    /// Called from time to time, to drop what has expired.
    async fn sweep(&self) {}

    /// The time by which wake-ups are set.
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// An id that is the same in every process that has these tasks, and in no other.
    fn id(&self) -> Option<Id> {
        None
    }

    /// Whether commits succeed, as far as is known without asking. The readiness probe reports it,
    /// and a server that is not ready gets no calls, so a store must notice its recovery by itself.
    fn is_writable(&self) -> bool {
        true
    }

    /// Whether other processes may use the store at the same time.
    fn is_shared(&self) -> bool {
        false
    }

    /// Tries once to take the lease with this name, and tells whether this replica holds it now.
    /// [`NamedLease`] waits on this.
    async fn try_lease(&self, _name: &str) -> Result<bool, A2AError> {
        Ok(true)
    }

    /// Gives a named lease up or stops waiting for it, and tells whether other live replicas have
    /// asked for it. Of replicas that leave together, at least one is told that none has. In doubt
    /// the answer is that others remain. A store that is not shared gives `None`.
    async fn release_lease(&self, _name: &str) -> Option<bool> {
        None
    }

    /// What lets tasks outlive their process. With one, the server also gathers a task's events
    /// into one commit while the previous one is under way.
    fn coordinator(&self) -> Option<&dyn Coordinator> {
        None
    }
}
