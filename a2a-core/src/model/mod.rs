//! Messages, tasks, events, and the parameters of the operations.

mod data;
mod event;
mod message;
mod params;
mod part;
pub(crate) mod part_json;
mod push;
mod task;

pub use data::Data;
pub use event::{
    Event, EventRef, SendMessageResponse, TaskArtifactUpdateEvent, TaskStatusUpdateEvent,
};
pub(crate) use message::join;
pub use message::{Message, Role};
pub use params::{
    CancelTaskRequest, GetExtendedAgentCardRequest, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, SendMessageConfiguration, SendMessageRequest, SubscribeToTaskRequest,
};
pub use part::{IntoParts, Part, PartContent};
pub use push::{
    AuthenticationInfo, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, Secret, TaskPushNotificationConfig,
    TaskPushNotificationConfigRequest,
};
pub(crate) use task::STATE_WORDS;
pub use task::{Artifact, Task, TaskState, TaskStatus};

/// Free-form JSON by key. An empty map is left off the wire.
pub type Metadata = serde_json::Map<String, serde_json::Value>;
