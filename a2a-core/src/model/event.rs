use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use crate::lenient::is_default;
use crate::{Artifact, Id, Message, Metadata, Task, TaskState, TaskStatus};

/// A change of a task's status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatusUpdateEvent {
    /// The task. The server fills it in.
    pub task_id: Id,
    /// The task's conversation. The server fills it in.
    pub context_id: Id,
    /// The new status.
    pub status: TaskStatus,
    /// Merged by key into the task's metadata.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

read_struct!(TaskStatusUpdateEvent { task_id, context_id, status, metadata });

impl TaskStatusUpdateEvent {
    /// An update to this status.
    pub fn new(status: impl Into<TaskStatus>) -> Self {
        Self { status: status.into(), ..Self::default() }
    }

    /// Sets one key of the metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Whether the update says anything of the status, and does not only carry metadata.
    pub(crate) fn has_status(&self) -> bool {
        self.status.state != TaskState::Unspecified || self.status.message.is_some()
    }
}

impl From<&Task> for TaskStatusUpdateEvent {
    /// The update that says what the task's status is.
    fn from(task: &Task) -> Self {
        Self {
            task_id: task.id.clone(),
            context_id: task.context_id.clone(),
            ..Self::new(task.status.clone())
        }
    }
}

/// A new artifact, a replacement for one, or a further chunk of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskArtifactUpdateEvent {
    /// The task. The server fills it in.
    pub task_id: Id,
    /// The task's conversation. The server fills it in.
    pub context_id: Id,
    /// The artifact, or the chunk.
    pub artifact: Artifact,
    /// Whether this extends the artifact with the same id, instead of replacing it.
    #[serde(skip_serializing_if = "is_default")]
    pub append: bool,
    /// Whether this is the artifact's last chunk.
    #[serde(skip_serializing_if = "is_default")]
    pub last_chunk: bool,
    /// Free-form data about this update. The task does not keep it.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

read_struct!(TaskArtifactUpdateEvent {
    task_id,
    context_id,
    artifact,
    append,
    last_chunk,
    metadata
});

impl TaskArtifactUpdateEvent {
    /// An update that adds this artifact, or replaces the one with its id.
    pub fn new(artifact: Artifact) -> Self {
        Self { artifact, ..Self::default() }
    }

    /// Sets whether the update extends the artifact.
    pub fn append(mut self, append: bool) -> Self {
        self.append = append;
        self
    }

    /// Sets whether this is the last chunk.
    pub fn last_chunk(mut self, last_chunk: bool) -> Self {
        self.last_chunk = last_chunk;
        self
    }
}

/// One item of a stream: the protocol's `StreamResponse`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    /// A whole answer that needs no task.
    Message(Message),
    /// The task as it stands. Every task stream opens with one.
    Task(Task),
    /// A change of the task's status.
    StatusUpdate(TaskStatusUpdateEvent),
    /// Output of the task.
    ArtifactUpdate(TaskArtifactUpdateEvent),
}

read_one_of!(Event {
    artifact_update => ArtifactUpdate,
    status_update => StatusUpdate,
    task => Task,
    message => Message,
} "task, message, statusUpdate and artifactUpdate");

impl Event {
    /// The text that the event brings. For a task that is still under way, that is only its status
    /// message, as its artifacts may be an earlier turn's.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Message(message) => message.answer().text(),
            Self::Task(task) if task.state().is_settled() => task.text(),
            Self::Task(task) => task.status.text(),
            Self::StatusUpdate(update) => update.status.text(),
            Self::ArtifactUpdate(update) => update.artifact.text(),
        }
    }

    /// The status that the event gives its task.
    pub fn status(&self) -> Option<&TaskStatus> {
        match self {
            Self::Task(task) => Some(&task.status),
            Self::StatusUpdate(update) => update.has_status().then_some(&update.status),
            Self::Message(_) | Self::ArtifactUpdate(_) => None,
        }
    }

    /// The state that the event gives its task.
    pub fn state(&self) -> Option<TaskState> {
        self.status().map(|status| status.state)
    }

    /// The task that the event belongs to.
    pub fn task_id(&self) -> Option<&Id> {
        match self {
            Self::Message(message) => message.task_id.as_ref(),
            Self::Task(task) => Some(&task.id),
            Self::StatusUpdate(update) => Some(&update.task_id),
            Self::ArtifactUpdate(update) => Some(&update.task_id),
        }
    }

    /// The conversation that the event belongs to.
    pub fn context_id(&self) -> Option<&Id> {
        let context_id = match self {
            Self::Message(message) => message.context_id.as_ref()?,
            Self::Task(task) => &task.context_id,
            Self::StatusUpdate(update) => &update.context_id,
            Self::ArtifactUpdate(update) => &update.context_id,
        };
        Some(context_id).filter(|id| !id.is_empty())
    }
}

/// An [`Event`] that borrows its content, so that a stored task can be written without a copy.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the variants are those of Event")]
pub enum EventRef<'a> {
    Message(&'a Message),
    Task(&'a Task),
    StatusUpdate(&'a TaskStatusUpdateEvent),
    ArtifactUpdate(&'a TaskArtifactUpdateEvent),
}

impl<'a> From<&'a Event> for EventRef<'a> {
    fn from(event: &'a Event) -> Self {
        match event {
            Event::Message(message) => Self::Message(message),
            Event::Task(task) => Self::Task(task),
            Event::StatusUpdate(update) => Self::StatusUpdate(update),
            Event::ArtifactUpdate(update) => Self::ArtifactUpdate(update),
        }
    }
}

impl From<Message> for Event {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

impl From<Task> for Event {
    fn from(task: Task) -> Self {
        Self::Task(task)
    }
}

impl From<TaskStatusUpdateEvent> for Event {
    fn from(update: TaskStatusUpdateEvent) -> Self {
        Self::StatusUpdate(update)
    }
}

impl From<TaskArtifactUpdateEvent> for Event {
    fn from(update: TaskArtifactUpdateEvent) -> Self {
        Self::ArtifactUpdate(update)
    }
}

/// The answer to a send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SendMessageResponse {
    /// The agent made a task, or went on with one.
    Task(Task),
    /// The agent answered at once.
    Message(Message),
}

read_one_of!(SendMessageResponse { task => Task, message => Message } "task and message");

impl SendMessageResponse {
    /// The text of the [`answer`](Self::answer).
    pub fn text(&self) -> Cow<'_, str> {
        self.answer().text()
    }

    /// The task, if the answer is one.
    pub fn task(&self) -> Option<&Task> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }

    /// The conversation that the answer belongs to.
    pub fn context_id(&self) -> Option<&Id> {
        match self {
            Self::Task(task) => Some(&task.context_id).filter(|id| !id.is_empty()),
            Self::Message(message) => message.context_id.as_ref(),
        }
    }

    /// The message, if the answer is one.
    pub fn message(&self) -> Option<&Message> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }
}

impl From<SendMessageResponse> for Event {
    fn from(response: SendMessageResponse) -> Self {
        match response {
            SendMessageResponse::Task(task) => Self::Task(task),
            SendMessageResponse::Message(message) => Self::Message(message),
        }
    }
}
