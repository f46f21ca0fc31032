//! What an agent's own code touches: the trait that it implements, what it reads about its turn, and
//! how it answers.
//!
//! It may depend on `handler` and `storage`. It reaches the engine only through [`TaskOwner`].

mod artifact_writer;
#[cfg(feature = "mqtt")]
mod broker;
mod context;
mod conversation;
mod events;
mod turn;

use std::sync::Arc;

use a2akit_core::AgentCard;
use anyhow::Result;
use async_trait::async_trait;

pub use self::artifact_writer::ArtifactWriter;
#[cfg(feature = "mqtt")]
pub(crate) use self::broker::BrokerLink;
pub use self::context::RequestContext;
pub use self::conversation::{ContextMessageStorage, ContextTaskStorage};
pub use self::events::SessionEventProcessor;
pub use self::turn::TurnReason;
pub(crate) use self::turn::{
    Acceptance, Environment, FAILURE_ENTRY, TaskOwner, Turn, TurnRequest, Write,
};
pub(crate) use self::turn::{JournalWrite, Suspension};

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

    /// Looks at a message to a task that exists, before it is accepted. An error goes to the sender,
    /// as one of `execute` would, and leaves the task as it was. An earlier turn may still be running.
    async fn check_message(&self, _context: &RequestContext) -> Result<()> {
        Ok(())
    }

    /// Whether `execute` may be called again for the same message. If so, a crash or a shutdown
    /// does not fail a running task: any replica, or the next start, goes on with it. Such an
    /// executor's turns always have a task, and can be [suspended](SessionEventProcessor::suspend).
    fn is_resumable(&self) -> bool {
        false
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

    async fn check_message(&self, context: &RequestContext) -> Result<()> {
        (**self).check_message(context).await
    }

    fn is_resumable(&self) -> bool {
        (**self).is_resumable()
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
