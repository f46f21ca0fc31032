use std::borrow::Cow;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::message::join;
use crate::lenient::{NonEmpty, ShortList};
use crate::{Id, IntoParts, Message, Metadata, Part, Timestamp};

proto_enum! {
    /// Where a task is in its life.
    TaskState {
        /// Not known.
        #[default]
        Unspecified = "TASK_STATE_UNSPECIFIED",
        /// Accepted, and not yet begun.
        Submitted = "TASK_STATE_SUBMITTED",
        /// Under way.
        Working = "TASK_STATE_WORKING",
        /// Ended with its result.
        Completed = "TASK_STATE_COMPLETED",
        /// Ended with an error.
        Failed = "TASK_STATE_FAILED",
        /// Ended early on request.
        Canceled = "TASK_STATE_CANCELED",
        /// Waiting for the caller's next message.
        InputRequired = "TASK_STATE_INPUT_REQUIRED",
        /// Ended because the agent will not do it.
        Rejected = "TASK_STATE_REJECTED",
        /// Waiting for credentials.
        AuthRequired = "TASK_STATE_AUTH_REQUIRED",
    }
}

impl TaskState {
    /// Whether the task has ended for good.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }

    /// Whether the task has ended without its result: failed, rejected or cancelled.
    pub fn is_failure(self) -> bool {
        self.is_terminal() && self != Self::Completed
    }

    /// Whether the task waits for input or credentials.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    /// Whether a stream ends at this state, whatever the agent does next.
    pub fn ends_stream(self) -> bool {
        self.is_terminal() || self == Self::InputRequired
    }

    /// Whether the task has ended or is waiting, so that a blocking send returns.
    pub fn is_settled(self) -> bool {
        self.is_terminal() || self.is_waiting()
    }
}

/// The states as people and A2A 0.3 write them, in the order of their numbers.
pub(crate) const STATE_WORDS: &[&str] = &[
    "unknown",
    "submitted",
    "working",
    "completed",
    "failed",
    "canceled",
    "input-required",
    "rejected",
    "auth-required",
];

/// The state in plain words, such as `input-required`.
impl fmt::Display for TaskState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(STATE_WORDS[*self as usize])
    }
}

/// A task's state, with what the agent said about it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TaskStatus {
    /// The state.
    pub state: TaskState,
    /// Progress, a question, or the reason for a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Box<Message>>,
    /// When the task entered the state. The server fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Timestamp>,
}

read_struct!(TaskStatus { state, message, timestamp });

impl TaskStatus {
    /// A status with no message.
    pub fn new(state: TaskState) -> Self {
        Self { state, message: None, timestamp: None }
    }

    /// Sets the message.
    pub fn message(mut self, message: impl Into<Message>) -> Self {
        self.message = Some(Box::new(message.into()));
        self
    }

    /// The text of the message as [`Answer::text`](crate::Answer::text) gives it, or nothing.
    pub fn text(&self) -> Cow<'_, str> {
        self.message.as_deref().map(|message| message.answer().text()).unwrap_or_default()
    }
}

impl From<TaskState> for TaskStatus {
    fn from(state: TaskState) -> Self {
        Self::new(state)
    }
}

/// One output of a task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    /// Unique within the task. The server fills in an empty one.
    pub artifact_id: Id,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A description for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The content: at least one part.
    pub parts: Vec<Part>,
    /// Free-form data about the artifact.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The URIs of the extensions that contributed to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
}

read_struct!(Artifact {
    artifact_id,
    parts as ShortList<Part>,
    name as NonEmpty<String>,
    description as NonEmpty<String>,
    metadata,
    extensions,
});

impl Artifact {
    /// An artifact with this content.
    pub fn new(content: impl IntoParts) -> Self {
        Self { parts: content.into_parts(), ..Self::default() }
    }

    /// Sets the id, by which later updates extend or replace the artifact.
    pub fn id(mut self, artifact_id: impl Into<Id>) -> Self {
        self.artifact_id = artifact_id.into();
        self
    }

    /// Sets the name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the description.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Sets one key of the metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The text parts, but for reasoning. Nothing is put between them, as most servers store each
    /// chunk of a streamed text as a part.
    pub fn text(&self) -> Cow<'_, str> {
        let parts = self.parts.iter().filter(|part| !part.is_reasoning());
        join(parts.filter_map(Part::as_text).map(Cow::from), "")
    }
}

/// A piece of work with a state, outputs and a history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// Chosen by the server.
    pub id: Id,
    /// The conversation that the task belongs to.
    #[serde(skip_serializing_if = "Id::is_empty")]
    pub context_id: Id,
    /// The current status.
    pub status: TaskStatus,
    /// The outputs so far.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    /// Both sides' messages, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    /// Free-form data about the task.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

read_struct!(Task { id, context_id, status, artifacts, history, metadata });

impl Task {
    /// A task with this status. The server fills in the ids.
    pub fn new(status: impl Into<TaskStatus>) -> Self {
        Self { status: status.into(), ..Self::default() }
    }

    /// Adds an artifact.
    pub fn artifact(mut self, artifact: Artifact) -> Self {
        self.artifacts.push(artifact);
        self
    }

    /// Sets one key of the metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The current state.
    pub fn state(&self) -> TaskState {
        self.status.state
    }

    /// The task's result, its question, or the reason why it has no result. This is the text of
    /// its [`answer`](Self::answer).
    pub fn text(&self) -> Cow<'_, str> {
        self.answer().text()
    }
}
