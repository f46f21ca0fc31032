use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use crate::lenient::{NonEmpty, ShortList};
use crate::{Id, IntoParts, Metadata, Part};

proto_enum! {
    /// Who sent a message.
    Role {
        /// Not set. The client and the server each fill in their own role.
        #[default]
        Unspecified = "ROLE_UNSPECIFIED",
        /// The caller.
        User = "ROLE_USER",
        /// The agent.
        Agent = "ROLE_AGENT",
    }
}

/// One side's contribution to a conversation.
///
/// Text, a [`Part`] or a list of parts converts into a message wherever one is wanted.
///
/// ```
/// use a2akit_core::{Message, Part};
///
/// let message = Message::user("Sum this up").part(Part::url("https://files.example/q3.pdf"));
/// assert_eq!(message.text(), "Sum this up");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// Chosen by the sender.
    pub message_id: Id,
    /// The conversation that the message belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<Id>,
    /// The task that the message belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<Id>,
    /// Who sent it.
    pub role: Role,
    /// The content: at least one part.
    pub parts: Vec<Part>,
    /// Free-form data about the message.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The URIs of the extensions that contributed to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// Earlier tasks that it refers to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<Id>,
}

read_struct!(Message {
    message_id,
    role,
    parts as ShortList<Part>,
    context_id as NonEmpty,
    task_id as NonEmpty,
    metadata,
    extensions,
    reference_task_ids,
});

impl Message {
    /// A message with a new id.
    pub fn new(role: Role, content: impl IntoParts) -> Self {
        Self { message_id: Id::random(), role, parts: content.into_parts(), ..Self::default() }
    }

    /// A message from the caller.
    pub fn user(content: impl IntoParts) -> Self {
        Self::new(Role::User, content)
    }

    /// A message from the agent.
    pub fn agent(content: impl IntoParts) -> Self {
        Self::new(Role::Agent, content)
    }

    /// Adds a part.
    pub fn part(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    /// Puts the message in a conversation.
    pub fn context_id(mut self, context_id: impl Into<Id>) -> Self {
        self.context_id = Some(context_id.into());
        self
    }

    /// Addresses the message to a task.
    pub fn task_id(mut self, task_id: impl Into<Id>) -> Self {
        self.task_id = Some(task_id.into());
        self
    }

    /// Refers to an earlier task.
    pub fn reference_task(mut self, task_id: impl Into<Id>) -> Self {
        self.reference_task_ids.push(task_id.into());
        self
    }

    /// Sets one key of the metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The text parts, one to a line.
    pub fn text(&self) -> Cow<'_, str> {
        join(self.parts.iter().filter_map(Part::as_text).map(Cow::from), "\n")
    }
}

impl<T: IntoParts> From<T> for Message {
    fn from(content: T) -> Self {
        Self::new(Role::Unspecified, content)
    }
}

/// Joins pieces of text, and copies nothing where there is only one.
pub(crate) fn join<'a>(pieces: impl Iterator<Item = Cow<'a, str>>, between: &str) -> Cow<'a, str> {
    let joined = pieces.reduce(|mut text, piece| {
        text.to_mut().extend([between, &piece]);
        text
    });
    joined.unwrap_or_default()
}
