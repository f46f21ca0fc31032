//! Where tasks and messages are kept.
//!
//! A store only keeps and finds. The server checks each event, and writes each task from one place
//! at a time.

mod memory;
mod scoped;

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use a2akit_core::protocol::Version;
use a2akit_core::{
    A2AError, Event, Id, Message, Size, Task, TaskPushNotificationConfig, TaskState, Timestamp,
};
use async_trait::async_trait;

pub use memory::{InMemoryStorage, Retention};
pub use scoped::{ContextMessageStorage, ContextTaskStorage};

/// Names a task or a context. Each caller has ids of its own, so one never finds another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorageKey {
    hash: u64,
    owner: Id,
    id: Id,
}

impl StorageKey {
    /// The key of what `owner` calls `id`.
    pub fn new(owner: &Id, id: &Id) -> Self {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        Self { hash: HASHER.hash_one((owner, id)), owner: owner.clone(), id: id.clone() }
    }

    /// The caller's name. It is empty for anonymous callers.
    pub fn owner(&self) -> &Id {
        &self.owner
    }

    /// The id of the task or context.
    pub fn id(&self) -> &Id {
        &self.id
    }

    pub(crate) fn carried_hash(&self) -> u64 {
        self.hash
    }
}

impl Hash for StorageKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// A task with the number of events that made it.
#[derive(Clone, Debug)]
pub struct StoredTask {
    /// The task.
    pub task: Arc<Task>,
    /// How many events have been appended to it.
    pub version: u64,
}

/// A task's webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    /// Where and how to post, with its id filled in.
    pub config: TaskPushNotificationConfig,
    /// The version of A2A in which it was set, and so in which it is posted to.
    pub version: Version,
    /// Whether it was given up on, and so must get the whole task before any further update.
    pub is_behind: bool,
}

/// Which of a caller's tasks to list.
#[derive(Clone, Debug, Default)]
pub struct TaskQuery {
    /// The caller's name.
    pub owner: Id,
    /// Only the tasks of this context.
    pub context_id: Option<Id>,
    /// Only the tasks in this state.
    pub state: Option<TaskState>,
    /// Only the tasks whose status is this new or newer.
    pub since: Option<Timestamp>,
    /// The most tasks on the page.
    pub page_size: usize,
    /// The previous page's token, or nothing for the first page.
    pub page_token: String,
}

/// One page of tasks, the latest status first.
#[derive(Clone, Debug, Default)]
pub struct TaskPage {
    /// Each task, with the token of the page that would begin after it.
    pub tasks: Vec<(Arc<Task>, String)>,
    /// Whether more tasks follow.
    pub has_more: bool,
    /// How many tasks match, over all pages.
    pub total: usize,
}

/// Keeps tasks.
#[async_trait]
pub trait TaskStorage: Send + Sync + 'static {
    /// Adds an event to a task, as [`Reducer`](a2akit_core::Reducer) applies it. The first event is
    /// the `Task`, and no later one is. `size` is the task's size with the event.
    ///
    /// Nobody is shown the event until this returns.
    async fn append(&self, task: &StorageKey, event: Event, size: Size) -> Result<(), A2AError>;

    /// The task, with every event that has been appended.
    async fn get(&self, task: &StorageKey) -> Result<Option<StoredTask>, A2AError>;

    /// A page of tasks.
    async fn list(&self, query: &TaskQuery) -> Result<TaskPage, A2AError>;

    /// A task's webhooks, or a `TaskNotFound` error.
    async fn webhooks(&self, task: &StorageKey) -> Result<Vec<Webhook>, A2AError>;

    /// Replaces a task's webhooks. They go when the task does.
    async fn set_webhooks(&self, task: &StorageKey, webhooks: Vec<Webhook>)
    -> Result<(), A2AError>;

    /// Called before each turn is accepted. A store that is full refuses here, so that work which is
    /// already running can finish.
    async fn make_room(&self) -> Result<(), A2AError> {
        Ok(())
    }

    /// Called from time to time, to drop what has expired.
    async fn sweep(&self) {}
}

/// Keeps the messages of contexts.
#[async_trait]
pub trait MessageStorage: Send + Sync + 'static {
    /// Adds a message to a context.
    async fn save(&self, context: &StorageKey, message: Arc<Message>) -> Result<(), A2AError>;

    /// The latest `count` messages of a context, oldest first.
    async fn latest(
        &self,
        context: &StorageKey,
        count: usize,
    ) -> Result<Vec<Arc<Message>>, A2AError>;
}
