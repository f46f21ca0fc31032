use serde::Serialize;
use serde_json::Value;

use crate::lenient::{Int, NonEmpty, is_default};
use crate::{Id, Message, Metadata, Role, Task, TaskPushNotificationConfig, TaskState, Timestamp};

/// The parameters of `SendMessage` and `SendStreamingMessage`.
///
/// A [`Message`], or anything that converts into one, converts into a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct SendMessageRequest {
    /// Which agent behind the endpoint is meant. The client takes it from the card.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// The message.
    pub message: Message,
    /// How to answer.
    #[serde(skip_serializing_if = "is_default")]
    pub configuration: SendMessageConfiguration,
    /// Free-form data about the request.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

read_struct!(SendMessageRequest { message, configuration, metadata, tenant as NonEmpty });

impl SendMessageRequest {
    /// A blocking send of this message.
    pub fn new(message: impl Into<Message>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// Gives the message the caller's role, unless it has a role.
    pub fn with_user_role(mut self) -> Self {
        if self.message.role == Role::Unspecified {
            self.message.role = Role::User;
        }
        self
    }

    /// Asks for the task as soon as it exists, instead of when it has ended or waits.
    pub fn return_immediately(mut self) -> Self {
        self.configuration.return_immediately = true;
        self
    }

    /// Asks for the task's events to be posted to a webhook, from the first one.
    pub fn webhook(mut self, config: TaskPushNotificationConfig) -> Self {
        self.configuration.task_push_notification_config = Some(config.into());
        self
    }

    /// Asks for at most this many of the task's latest messages.
    pub fn history_length(mut self, messages: i32) -> Self {
        self.configuration.history_length = Some(messages);
        self
    }

    /// Sets one key of the metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }
}

impl<T: Into<Message>> From<T> for SendMessageRequest {
    fn from(message: T) -> Self {
        Self::new(message)
    }
}

/// How the caller wants a send answered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SendMessageConfiguration {
    /// The media types that the caller can take.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted_output_modes: Vec<String>,
    /// A webhook for the task's events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_push_notification_config: Option<Box<TaskPushNotificationConfig>>,
    /// At most this many of the task's latest messages are returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_length: Option<i32>,
    /// Whether to return the task as soon as it exists.
    #[serde(skip_serializing_if = "is_default")]
    pub return_immediately: bool,
}

read_struct!(SendMessageConfiguration {
    accepted_output_modes,
    task_push_notification_config,
    history_length as Int,
    return_immediately,
});

/// The parameters of `GetTask`. A task id converts into them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GetTaskRequest {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// The task.
    pub id: Id,
    /// At most this many of the task's latest messages are returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_length: Option<i32>,
}

read_struct!(GetTaskRequest { id, history_length as Int, tenant as NonEmpty });

impl GetTaskRequest {
    /// A request for the whole task.
    pub fn new(id: impl Into<Id>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Asks for at most this many of the task's latest messages.
    pub fn history_length(mut self, messages: i32) -> Self {
        self.history_length = Some(messages);
        self
    }
}

impl<T: Into<Id>> From<T> for GetTaskRequest {
    fn from(id: T) -> Self {
        Self::new(id)
    }
}

/// The parameters of `ListTasks`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListTasksRequest {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// Only the tasks of this conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<Id>,
    /// Only the tasks in this state, unless it is unspecified.
    #[serde(skip_serializing_if = "is_default")]
    pub status: TaskState,
    /// From 1 to 100. The default is 50.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_size: Option<i32>,
    /// The previous page's `next_page_token`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub page_token: String,
    /// At most this many of each task's latest messages are returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_length: Option<i32>,
    /// Only the tasks whose status is this new or newer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_timestamp_after: Option<Timestamp>,
    /// Whether the tasks come with their artifacts.
    #[serde(skip_serializing_if = "is_default")]
    pub include_artifacts: bool,
}

read_struct!(ListTasksRequest {
    context_id as NonEmpty,
    status,
    page_size as Int,
    page_token,
    history_length as Int,
    status_timestamp_after,
    include_artifacts,
    tenant as NonEmpty,
});

impl ListTasksRequest {
    /// A request for the tasks of one conversation.
    pub fn in_context(context_id: impl Into<Id>) -> Self {
        Self { context_id: Some(context_id.into()), ..Self::default() }
    }

    /// Asks only for the tasks in this state.
    pub fn status(mut self, state: TaskState) -> Self {
        self.status = state;
        self
    }

    /// Sets the most tasks on a page.
    pub fn page_size(mut self, tasks: i32) -> Self {
        self.page_size = Some(tasks);
        self
    }

    /// Asks for the page that a `next_page_token` points to.
    pub fn page_token(mut self, token: impl Into<String>) -> Self {
        self.page_token = token.into();
        self
    }

    /// Asks for the tasks' artifacts too.
    pub fn include_artifacts(mut self) -> Self {
        self.include_artifacts = true;
        self
    }
}

/// One page of tasks, the latest status first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListTasksResponse {
    /// The tasks.
    pub tasks: Vec<Task>,
    /// Empty on the last page.
    pub next_page_token: String,
    /// The page size that was used.
    pub page_size: i32,
    /// How many tasks match, over all pages.
    pub total_size: i32,
}

read_struct!(ListTasksResponse { tasks, next_page_token, page_size as Int, total_size as Int });

/// The parameters of `CancelTask`. A task id converts into them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CancelTaskRequest {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// The task.
    pub id: Id,
    /// Free-form data about the request.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

read_struct!(CancelTaskRequest { id, metadata, tenant as NonEmpty });

impl<T: Into<Id>> From<T> for CancelTaskRequest {
    fn from(id: T) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

/// The parameters of `SubscribeToTask`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SubscribeToTaskRequest {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// The task.
    pub id: Id,
}

read_struct!(SubscribeToTaskRequest { id, tenant as NonEmpty });

/// The parameters of `GetExtendedAgentCard`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct GetExtendedAgentCardRequest {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
}

read_struct!(GetExtendedAgentCardRequest { tenant as NonEmpty });
