use std::sync::Arc;

use a2akit_core::AgentCard;
use anyhow::Result;
use async_trait::async_trait;

use crate::{RequestContext, SessionEventProcessor};

/// An agent's logic.
///
/// ```
/// use a2akit_server::{AgentExecutor, RequestContext, SessionEventProcessor};
///
/// struct Counter;
///
/// #[async_trait::async_trait]
/// impl AgentExecutor for Counter {
///     async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> anyhow::Result<()> {
///         if context.text().is_empty() {
///             return events.input_required("Which text?").await;
///         }
///         events.artifact("words", context.text().split_whitespace().count().to_string()).await?;
///         events.complete().await
///     }
/// }
/// ```
#[async_trait]
pub trait AgentExecutor: Send + Sync + 'static {
    /// Runs one turn: answers the caller's message with one message, or with task events that
    /// leave the task ended or waiting. It runs to its end even if the caller hangs up.
    ///
    /// An error, a panic, or a return with the task unfinished fails the task. The caller then sees
    /// only a reference to the cause in the log, unless the error is an
    /// [`A2AError`](a2akit_core::A2AError) of the protocol's that the executor made itself.
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()>;

    /// Cleans up when the task is cancelled, for example by stopping a job elsewhere.
    ///
    /// Cancelling works without it. It is called after the run's token is signalled and before the
    /// run is dropped, and also for a task that is only waiting.
    async fn cancel(&self, _context: RequestContext, _events: SessionEventProcessor) -> Result<()> {
        Ok(())
    }

    /// Adds to the agent's card what the executor itself provides, such as an extension.
    fn describe(&self, _card: &mut AgentCard) {}
}

#[async_trait]
impl<E: AgentExecutor + ?Sized> AgentExecutor for Arc<E> {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        (**self).execute(context, events).await
    }

    async fn cancel(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        (**self).cancel(context, events).await
    }

    fn describe(&self, card: &mut AgentCard) {
        (**self).describe(card);
    }
}

/// Makes an executor of a closure or an async function.
pub fn executor_fn<F, Turn>(execute: F) -> impl AgentExecutor
where
    F: Fn(RequestContext, SessionEventProcessor) -> Turn + Send + Sync + 'static,
    Turn: Future<Output = Result<()>> + Send,
{
    FnExecutor(execute)
}

struct FnExecutor<F>(F);

#[async_trait]
impl<F, Turn> AgentExecutor for FnExecutor<F>
where
    F: Fn(RequestContext, SessionEventProcessor) -> Turn + Send + Sync + 'static,
    Turn: Future<Output = Result<()>> + Send,
{
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        (self.0)(context, events).await
    }
}
