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

#[cfg(feature = "cli")]
mod args;
mod artifact_writer;
mod auth;
mod card;
mod context;
mod engine;
mod events;
mod executor;
mod handle;
mod http;
mod limits;
mod local;
mod modes;
#[cfg(feature = "mqtt")]
mod mqtt;
mod server;
mod service;
mod sharded;
mod signals;
mod site;
pub mod storage;
#[cfg(feature = "cli")]
mod store_args;
mod telemetry;
mod webhook;

#[cfg(feature = "cli")]
pub use args::ServerArgs;
pub use artifact_writer::ArtifactWriter;
pub use auth::*;
pub use context::RequestContext;
pub use events::SessionEventProcessor;
pub use executor::{AgentExecutor, executor_fn};
pub use handle::ServerHandle;
pub use limits::Limits;
pub use local::LocalAgent;
pub use server::A2AServer;
pub use storage::{ContextMessageStorage, ContextTaskStorage};
#[cfg(feature = "cli")]
pub use store_args::StoreArgs;
