//! What the server reads from a store.

use std::sync::Arc;

use a2akit_core::{Event, Id, Size, Task, TaskState, Timestamp};

use super::StorageKey;

/// A task with the number of events that made it.
#[derive(Clone, Debug)]
pub struct StoredTask {
    /// The task.
    pub task: Arc<Task>,
    /// How many events have been appended to it.
    pub version: u64,
}

/// What a store has about a task apart from its content.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskHead {
    /// How many events have been appended to it.
    pub version: u64,
    /// The [size](super::Commit::size) that was given with the latest of them, if the store has it.
    pub size: Option<Size>,
    /// The length of all its private entries' keys and values.
    pub entry_bytes: usize,
    /// When it is to be woken.
    pub wake_at: Option<Timestamp>,
    /// The ids of its queued messages, in the order in which the store took them.
    pub queue: Vec<Id>,
    /// The request of the first of those.
    pub first_queued: Option<String>,
}

/// A task's events from some version on.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The events, in order and with no gap.
    pub events: Vec<Event>,
    /// The task's version, which may be later than these events.
    pub version: u64,
    /// Whether more can be read already.
    pub has_more: bool,
    /// Whether the task had a lease, or work left from one.
    pub is_held: bool,
}

/// The tasks that need a replica.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DueTasks {
    /// Those that need one now.
    pub tasks: Vec<StorageKey>,
    /// The earliest wake-up time that is still to come.
    pub next_wake: Option<Timestamp>,
}

/// Which tasks to list.
#[derive(Clone, Debug, Default)]
pub struct TaskQuery {
    /// The caller's name, or `None` for every caller's tasks.
    pub owner: Option<Id>,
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
    /// The tasks.
    pub tasks: Vec<ListedTask>,
    /// Whether more tasks follow.
    pub has_more: bool,
    /// How many tasks match, over all pages.
    pub total: usize,
}

/// A task on a page.
#[derive(Clone, Debug)]
pub struct ListedTask {
    /// The task.
    pub task: Arc<Task>,
    /// Its caller's name. Release 0.1.0 stored no names, so that of a task from then is unknown
    /// until its caller is seen again.
    pub owner: Option<Id>,
    /// The token of the page that would begin after it.
    pub page_token: String,
}
