//! Where tasks and messages are kept.
//!
//! A store only keeps and finds. The server checks each event, and writes each task from one place
//! at a time. A store that outlives its process also has a [`Coordinator`].

#[cfg(feature = "store-contract")]
pub mod contract;
mod coordinator;
mod memory;
mod place;
mod scoped;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use a2akit_core::protocol::Version;
use a2akit_core::{
    A2AError, Event, Id, Message, Size, Task, TaskPushNotificationConfig, TaskState, Timestamp,
};
use async_trait::async_trait;

pub use coordinator::*;
pub use memory::{InMemoryStorage, Retention};
pub use scoped::{ContextMessageStorage, ContextTaskStorage};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use sql::{SqlOptions, SqlStorage};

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
    /// The version of the task that it has been told of.
    pub posted: u64,
}

impl Webhook {
    /// A webhook that has been told nothing yet.
    pub fn new(config: TaskPushNotificationConfig, version: Version) -> Self {
        Self { config, version, is_behind: false, posted: 0 }
    }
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
    /// Whether the tasks' artifacts may be left out.
    pub skips_artifacts: bool,
    /// The page may end early, once it holds this much.
    pub enough_bytes: Option<usize>,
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

/// What one step of a task's work changes. A store keeps all of it or none.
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
    /// How many events the task has before these.
    pub version: u64,
    /// The task's state before these events, if it existed.
    pub earlier_state: Option<TaskState>,
    /// The task's size with these events.
    pub size: Size,
    /// To be added to the context.
    pub messages: Vec<Arc<Message>>,
    /// Replaces the task's webhooks. They go when the task does.
    pub webhooks: Option<Vec<Webhook>>,
    /// The lease under which it is written, where the store has a [`Coordinator`].
    pub lease: Option<Lease>,
    /// Whether the lease ends with this commit.
    pub release: Option<Release>,
    /// The outcome for a retry key that has been claimed from the [`Coordinator`].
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
            webhooks: None,
            lease: None,
            release: None,
            answer: None,
            is_new_work: false,
        }
    }
}

/// Keeps one agent's tasks, their webhooks, and the messages of its contexts.
#[async_trait]
pub trait Storage: Send + Sync + 'static {
    /// Stores a commit. Nobody is shown any of it until this returns. A task has one commit under
    /// way at a time.
    async fn commit(&self, commit: Commit) -> Result<(), A2AError>;

    /// The task, with every event that has been committed.
    async fn get(&self, task: &StorageKey) -> Result<Option<StoredTask>, A2AError>;

    /// A page of tasks.
    async fn list(&self, query: &TaskQuery) -> Result<TaskPage, A2AError>;

    /// A task's webhooks, or a `TaskNotFound` error.
    async fn webhooks(&self, task: &StorageKey) -> Result<Vec<Webhook>, A2AError>;

    /// The latest `count` messages of a context, oldest first.
    async fn messages(
        &self,
        context: &StorageKey,
        count: usize,
    ) -> Result<Vec<Arc<Message>>, A2AError>;

    /// Called before each turn is accepted. A store that is full refuses here, so that work which is
    /// already running can finish.
    async fn make_room(&self) -> Result<(), A2AError> {
        Ok(())
    }

    /// Whether commits succeed, as far as is known without asking. The readiness probe reports it,
    /// and a server that is not ready gets no calls, so a store must notice its recovery by itself.
    fn is_writable(&self) -> bool {
        true
    }

    /// Called from time to time, to drop what has expired.
    async fn sweep(&self) {}

    /// What lets tasks outlive their process. With one, the server also gathers a task's events
    /// into one commit while the previous one is under way.
    fn coordinator(&self) -> Option<&dyn Coordinator> {
        None
    }
}
