//! The eleven operations, listed once. Bindings only frame them.

use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[cfg(feature = "grpc")]
use crate::grpc::prelude::*;
use crate::model::*;
use crate::{A2AError, Id, json};

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident($params:ty);)*) => {
        /// An operation of the protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Operation { $($(#[$doc])* $name,)* }

        /// An operation with its parameters. It serializes as the parameters.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Request { $($(#[$doc])* $name($params),)* }

        impl Operation {
            /// Every operation.
            pub const ALL: &'static [Self] = &[$(Self::$name),*];

            /// The method's name in JSON-RPC and gRPC.
            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)* }
            }

            #[cfg(feature = "grpc")]
            pub(crate) fn read_protobuf(self, reader: Reader<'_>) -> Outcome<Request> {
                match self { $(Self::$name => Protobuf::read(reader).map(Request::$name),)* }
            }
        }

        /// Reads this operation's parameters.
        impl<'de> DeserializeSeed<'de> for Operation {
            type Value = Request;

            fn deserialize<D: Deserializer<'de>>(self, params: D) -> Result<Request, D::Error> {
                match self { $(Self::$name => Deserialize::deserialize(params).map(Request::$name),)* }
            }
        }

        impl Request {
            /// The operation that is asked for.
            pub fn operation(&self) -> Operation {
                match self { $(Self::$name(_) => Operation::$name,)* }
            }

            /// The tenant that the request is for.
            pub fn tenant_mut(&mut self) -> &mut Option<Id> {
                match self { $(Self::$name(params) => &mut params.tenant,)* }
            }

            #[cfg(feature = "grpc")]
            pub(crate) fn write_protobuf(&self, writer: &mut Writer<'_>) -> Outcome {
                match self { $(Self::$name(params) => params.write(writer),)* }
            }
        }

        impl Serialize for Request {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self { $(Self::$name(params) => params.serialize(serializer),)* }
            }
        }
    };
}

operations! {
    /// Sends a message, for a message or a task.
    SendMessage(SendMessageRequest);
    /// Sends a message, for a stream of events.
    SendStreamingMessage(SendMessageRequest);
    /// Gets a task.
    GetTask(GetTaskRequest);
    /// Lists the caller's tasks.
    ListTasks(ListTasksRequest);
    /// Cancels a task.
    CancelTask(CancelTaskRequest);
    /// Streams a task that has not ended.
    SubscribeToTask(SubscribeToTaskRequest);
    /// Adds a webhook to a task.
    CreateTaskPushNotificationConfig(TaskPushNotificationConfig);
    /// Gets one of a task's webhooks.
    GetTaskPushNotificationConfig(TaskPushNotificationConfigRequest);
    /// Lists a task's webhooks.
    ListTaskPushNotificationConfigs(ListTaskPushNotificationConfigsRequest);
    /// Removes one of a task's webhooks.
    DeleteTaskPushNotificationConfig(TaskPushNotificationConfigRequest);
    /// Gets the card that authenticated callers see.
    GetExtendedAgentCard(GetExtendedAgentCardRequest);
}

impl Request {
    /// The task that the request concerns.
    pub fn task_id(&self) -> Option<&Id> {
        match self {
            Self::SendMessage(send) | Self::SendStreamingMessage(send) => {
                send.message.task_id.as_ref()
            }
            Self::GetTask(get) => Some(&get.id),
            Self::CancelTask(cancel) => Some(&cancel.id),
            Self::SubscribeToTask(subscribe) => Some(&subscribe.id),
            Self::CreateTaskPushNotificationConfig(config) => Some(&config.task_id),
            Self::GetTaskPushNotificationConfig(config)
            | Self::DeleteTaskPushNotificationConfig(config) => Some(&config.task_id),
            Self::ListTaskPushNotificationConfigs(list) => Some(&list.task_id),
            Self::ListTasks(_) | Self::GetExtendedAgentCard(_) => None,
        }
    }

    /// The context that the request names.
    pub fn context_id(&self) -> Option<&Id> {
        match self {
            Self::ListTasks(list) => list.context_id.as_ref(),
            _ => self.as_send()?.message.context_id.as_ref(),
        }
    }

    /// The parameters, if the request sends a message.
    pub fn as_send(&self) -> Option<&SendMessageRequest> {
        if let Self::SendMessage(send) | Self::SendStreamingMessage(send) = self {
            Some(send)
        } else {
            None
        }
    }
}

impl Operation {
    /// Reads this operation's parameters from JSON whose depth has been checked.
    pub fn read_params(self, params: &str) -> Result<Request, A2AError> {
        json::read_with(params, self).map_err(json::ReadError::into_invalid_param)
    }

    /// Whether the answer is a stream of events.
    pub fn is_streaming(self) -> bool {
        matches!(self, Self::SendStreamingMessage | Self::SubscribeToTask)
    }
}
