//! Serves an [`AgentExecutor`] over the A2A protocol.
//!
//! ```no_run
//! use a2akit_core::AgentCard;
//! use a2akit_server::{A2AServer, executor_fn};
//!
//! # async fn run() -> anyhow::Result<()> {
//! let shout = executor_fn(|context, events| async move {
//!     events.send_message(context.text().to_uppercase()).await
//! });
//! A2AServer::new(shout, AgentCard::new("Shouter", "Shouts back", "1.0.0"))
//!     .serve("127.0.0.1:8080")
//!     .await
//! # }
//! ```

mod address_guard;
#[cfg(feature = "cli")]
mod args;
mod auth;
mod binding;
mod card;
mod endpoint;
mod engine;
mod executor;
mod handler;
mod host;
mod limits;
mod local;
mod modes;
mod ownership;
mod server;
mod sharded;
pub mod storage;
#[cfg(feature = "cli")]
mod store_args;
mod telemetry;
mod tls;
mod trigger;
mod webhook;
mod workflow;

pub use address_guard::AddressGuard;
#[cfg(feature = "cli")]
pub use args::ServerArgs;
pub use auth::{
    ApiKeys, Authenticator, BearerTokens, Caller, CallerNames, JwtAuthenticator, KeyRefresh,
};
pub use endpoint::Rate;
pub use executor::{
    AgentExecutor, ArtifactWriter, ContextMessageStorage, ContextTaskStorage, RequestContext,
    SessionEventProcessor, TurnReason, executor_fn,
};
pub use handler::{Binding, CallInfo, Handler, Layer, Next, Reply, ReplyStream, layer_fn};
pub use host::ShutdownSignals;
pub use limits::Limits;
pub use local::LocalAgent;
pub use server::{A2AServer, RunningAgent, ServerHandle};
#[cfg(feature = "cli")]
pub use store_args::StoreArgs;
pub use trigger::Schedule;
pub use workflow::{
    ApprovalFuture, ApprovalOptions, Configurable, CrashPoint, QuestionFuture, QuestionOptions,
    Step, StepError, StepErrorKind, StepFuture, StepName, StepOptions, Workflow, WorkflowExecutor,
    WorkflowOutput, crash_at_every_step, workflow_fn,
};
#[cfg(feature = "mqtt")]
pub use workflow::{CallFuture, CallOptions, Peer, PeerReply, Peers};
