//! What the operations that do not stream give.

use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Serialize, Serializer};

use crate::jsonrpc::Received;
use crate::v0_3::Old;
use crate::{
    A2AError, CardDocument, ErrorKind, Event, EventRef, ListTaskPushNotificationConfigsResponse,
    ListTasksResponse, Message, Metadata, Operation, SendMessageResponse, Task,
    TaskPushNotificationConfig,
};

/// The result of an operation that does not stream. `try_into` gives the operation's own type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// A send was answered with a message.
    SentMessage(Arc<Message>),
    /// A send was answered with a task.
    SentTask(Arc<Task>),
    /// A task was got or cancelled.
    Task(Arc<Task>),
    /// Tasks were listed.
    Tasks(ListTasksResponse),
    /// A webhook was added or got.
    Config(Box<TaskPushNotificationConfig>),
    /// Webhooks were listed.
    Configs(ListTaskPushNotificationConfigsResponse),
    /// The extended card was got.
    Card(Box<CardDocument>),
    /// A webhook was removed.
    Empty,
}

/// Text that holds a result, in whatever frame its binding puts around it.
pub(crate) trait Source: Copy {
    fn read<T: DeserializeOwned>(self) -> Received<T>;

    fn read_as<T: DeserializeOwned>(self, wrap: impl FnOnce(T) -> Response) -> Received<Response> {
        Ok(self.read()?.map(wrap))
    }

    /// Reads a `T` in the shape of A2A 1.0, or else in any mixture of that and 0.3.
    fn read_mixed<T: DeserializeOwned>(self) -> Received<T>
    where
        Old<T>: DeserializeOwned,
    {
        self.read().or_else(|problem| match self.read() {
            Ok(read) => Ok(read.map(|Old(value)| value)),
            Err(other_problem) => Err(problem.or_later(other_problem)),
        })
    }

    fn read_event(self) -> Received<Event> {
        self.read_mixed()
    }
}

impl Response {
    /// Reads an operation's result in the shape of A2A 1.0.
    pub(crate) fn read(operation: Operation, source: impl Source) -> Received<Self> {
        use Operation::*;
        match operation {
            SendMessage | SendStreamingMessage | SubscribeToTask => {
                Ok(source.read_mixed::<SendMessageResponse>()?.map(Self::from))
            }
            GetTask | CancelTask => {
                let mut read = source.read_mixed::<Task>()?;
                // A task under the key `task`, as a send gives it, reads as one with no fields.
                if read.as_ref().is_ok_and(|task| task.id.is_empty())
                    && let Ok(Ok(Old(task))) = source.read()
                {
                    read = Ok(task);
                }
                Ok(read.map(|task| Self::Task(task.into())))
            }
            ListTasks => source.read_as(Self::Tasks),
            CreateTaskPushNotificationConfig | GetTaskPushNotificationConfig => {
                source.read_as(Self::Config)
            }
            ListTaskPushNotificationConfigs => source.read_as(Self::Configs),
            DeleteTaskPushNotificationConfig => source.read_as(|IgnoredAny| Self::Empty),
            GetExtendedAgentCard => source.read_as(Self::Card),
        }
    }
}

impl Serialize for Response {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::SentMessage(message) => EventRef::Message(message).serialize(serializer),
            Self::SentTask(task) => EventRef::Task(task).serialize(serializer),
            Self::Task(task) => task.serialize(serializer),
            Self::Tasks(page) => page.serialize(serializer),
            Self::Config(config) => config.serialize(serializer),
            Self::Configs(page) => page.serialize(serializer),
            Self::Card(document) => document.serialize(serializer),
            Self::Empty => Metadata::new().serialize(serializer),
        }
    }
}

impl From<SendMessageResponse> for Response {
    fn from(sent: SendMessageResponse) -> Self {
        match sent {
            SendMessageResponse::Task(task) => Self::SentTask(task.into()),
            SendMessageResponse::Message(message) => Self::SentMessage(message.into()),
        }
    }
}

macro_rules! results {
    ($($result:ty { $($shape:pat => $value:expr),* })*) => {$(
        impl TryFrom<Response> for $result {
            type Error = A2AError;

            fn try_from(response: Response) -> Result<Self, A2AError> {
                match response {
                    $($shape => Ok($value),)*
                    _ => Err(A2AError::new(ErrorKind::InvalidAgentResponse, "the result is another operation's")),
                }
            }
        }
    )*};
}

results! {
    SendMessageResponse {
        Response::SentMessage(message) => Self::Message(Arc::unwrap_or_clone(message)),
        Response::SentTask(task) => Self::Task(Arc::unwrap_or_clone(task))
    }
    Task { Response::Task(task) => Arc::unwrap_or_clone(task) }
    ListTasksResponse { Response::Tasks(page) => page }
    TaskPushNotificationConfig { Response::Config(config) => *config }
    ListTaskPushNotificationConfigsResponse { Response::Configs(page) => page }
    CardDocument { Response::Card(document) => *document }
    () { Response::Empty => () }
}
