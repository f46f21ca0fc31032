//! The A2A 1.0 protocol as plain data: the model, the errors, the list of operations, the reducer
//! and the wire forms of each binding. This crate does no I/O, and depends on no other of a2akit's.
//!
//! | Module | Holds |
//! |---|---|
//! | `model`, `card`, `error` | The protocol's types |
//! | `reducer`, `chunks` | How an event changes a task: [`Reducer`] |
//! | `answer` | What a task's answer is: [`Answer`] |
//! | `size` | What a value costs: [`Size`] |
//! | [`json`], [`jsonrpc`], [`rest`], `grpc`, [`v0_3`] | Wire forms, for both ends of a call |
//! | `signing` | Signatures on cards |
//!
//! The types go straight through serde. They are written as camelCase with no nulls, and read in
//! every spelling that ProtoJSON allows.
//!
//! ```
//! use a2akit_core::{Artifact, Task, TaskArtifactUpdateEvent, TaskState};
//!
//! let mut task = Task::new(TaskState::Working);
//! for word in ["Hello, ", "world"] {
//!     let chunk = Artifact::new(word).id("answer");
//!     task.apply(TaskArtifactUpdateEvent::new(chunk).append(true).into());
//! }
//! assert_eq!(task.text(), "Hello, world");
//! ```

#[macro_use]
mod lenient;

mod answer;
mod buffer;
mod card;
mod chunks;
mod error;
mod free_form;
#[cfg(feature = "grpc")]
pub mod grpc;
pub mod json;
pub mod jsonrpc;
mod model;
mod operation;
pub mod protocol;
mod recent;
mod reducer;
mod response;
pub mod rest;
#[cfg(feature = "signing")]
mod signing;
mod size;
mod strings;
pub mod telemetry;
mod terminal;
mod timestamp;
pub mod urls;
pub mod v0_3;
mod validate;
mod workflow;

pub use answer::{Answer, AnswerUpdate, LiveAnswer};
#[doc(hidden)]
pub use buffer::append_piece;
pub use card::{
    AgentCapabilities, AgentCard, AgentCardSignature, AgentExtension, AgentInterface,
    AgentProvider, AgentSkill, CardDocument, OAuthFlow, OAuthFlows, Oddity, SecurityRequirement,
    SecurityScheme,
};
pub use error::{A2AError, ErrorKind};
pub use model::{
    Artifact, AuthenticationInfo, CancelTaskRequest, Data, Event, EventRef,
    GetExtendedAgentCardRequest, GetTaskRequest, IntoParts, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, ListTasksRequest, ListTasksResponse, Message,
    Metadata, Part, PartContent, Role, Secret, SendMessageConfiguration, SendMessageRequest,
    SendMessageResponse, SubscribeToTaskRequest, Task, TaskArtifactUpdateEvent,
    TaskPushNotificationConfig, TaskPushNotificationConfigRequest, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};
pub use operation::{Operation, Request};
#[doc(hidden)]
pub use recent::Recent;
pub use reducer::Reducer;
pub use response::Response;
#[cfg(feature = "signing")]
pub use signing::{CardSigner, KeySet, SignatureError};
pub use size::{Measure, Size};
pub use strings::{Id, Text};
pub use terminal::printable;
pub use timestamp::Timestamp;
pub use workflow::{Approval, Approver, StepKind, StepState, StepSummary};

/// The optional extension by which a caller asks an agent for its model's tokens and its progress
/// text as they come. Other callers get only the whole answer.
pub const PROGRESS_EXTENSION: &str = "urn:a2akit:extension:progress:v1";
