//! Calling an agent with no network in between.

use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard, Event, Request, Response};
use async_trait::async_trait;
use futures::stream::BoxStream;
use reqwest::header::HeaderMap;

/// Carries a client's calls to an agent in the same process.
///
/// The headers are those that HTTP would carry: the version, extensions, the idempotency key and
/// the trace context. Retries and the mending of streams are the client's, as on any binding.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// The agent's card. Its interfaces are not used.
    fn card(&self) -> Arc<AgentCard>;

    /// Runs an operation that does not stream.
    async fn call(&self, request: Request, headers: HeaderMap) -> Result<Response, A2AError>;

    /// Runs an operation that streams.
    async fn stream(
        &self,
        request: Request,
        headers: HeaderMap,
    ) -> Result<BoxStream<'static, Result<Event, A2AError>>, A2AError>;
}
