//! The A2A 1.0 protocol as plain data: the model, the errors, the list of operations, the reducer
//! and the wire forms of each binding. This crate does no I/O.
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

mod buffer;
mod card;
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

#[doc(hidden)]
pub use buffer::append_piece;
pub use card::*;
pub use error::{A2AError, ErrorKind};
pub use model::*;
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
