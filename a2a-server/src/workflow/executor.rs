//! A workflow's function as an agent's executor.

use std::fmt;
use std::marker::PhantomData;

use a2akit_core::{IntoParts, Part};
use anyhow::Result;
use async_trait::async_trait;

use super::Workflow;
use crate::{AgentExecutor, RequestContext, SessionEventProcessor};

/// Makes an executor of an async function whose task goes on after a crash or a deploy.
///
/// What the function returns becomes the task's artifact.
///
/// ```
/// use a2akit_server::{LocalAgent, workflow_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> anyhow::Result<()> {
/// let agent = LocalAgent::new(workflow_fn(|flow| async move {
///     let price = flow.step("quote", |_| async { Ok(12) }).await?;
///     let count: u32 = flow.ask("count", "How many?").await?;
///     Ok(format!("That makes {}", price * count))
/// }));
/// let mut chat = agent.conversation();
/// assert_eq!(chat.ask("Some pens, please").await?.text(), "How many?");
/// assert_eq!(chat.ask("3").await?.text(), "That makes 36");
/// # Ok(())
/// # }
/// ```
pub fn workflow_fn<F, Body, T, Kind>(function: F) -> WorkflowExecutor<F, Kind>
where
    F: Fn(Workflow) -> Body + Send + Sync + 'static,
    Body: Future<Output = Result<T>> + Send,
    T: WorkflowOutput<Kind>,
{
    WorkflowExecutor {
        function,
        kind: PhantomData,
        #[cfg(feature = "mqtt")]
        peers: super::Peers::new(),
    }
}

/// What a workflow's function may return: text, JSON, parts, another agent's reply, or `()`.
///
/// `Kind` only keeps the two implementations apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "a workflow cannot return `{Self}`",
    note = "return text or `()`, or wrap a value of your own in `json!(value)`"
)]
pub trait WorkflowOutput<Kind> {
    /// The parts of the task's artifact. With none, the task gets no artifact.
    fn into_output(self) -> Vec<Part>;
}

impl<T: IntoParts> WorkflowOutput<Part> for T {
    fn into_output(self) -> Vec<Part> {
        self.into_parts()
    }
}

impl WorkflowOutput<()> for () {
    fn into_output(self) -> Vec<Part> {
        Vec::new()
    }
}

/// The executor that [`workflow_fn`] makes.
pub struct WorkflowExecutor<F, Kind> {
    function: F,
    kind: PhantomData<fn() -> Kind>,
    #[cfg(feature = "mqtt")]
    peers: super::Peers,
}

impl<F, Kind> WorkflowExecutor<F, Kind> {
    /// Sets how [`Workflow::call`] finds and calls other agents. By default it looks on the agent's
    /// own broker, and sends no credentials.
    #[cfg(feature = "mqtt")]
    pub fn peers(mut self, peers: super::Peers) -> Self {
        self.peers = peers;
        self
    }

    fn run<Body>(&self, flow: Workflow) -> Body
    where
        F: Fn(Workflow) -> Body,
    {
        #[cfg(feature = "mqtt")]
        let flow = flow.with_peers(self.peers.clone());
        (self.function)(flow)
    }
}

#[async_trait]
impl<F, Body, T, Kind> AgentExecutor for WorkflowExecutor<F, Kind>
where
    F: Fn(Workflow) -> Body + Send + Sync + 'static,
    Body: Future<Output = Result<T>> + Send,
    T: WorkflowOutput<Kind> + Send,
    Kind: 'static,
{
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        Workflow::execute(context, events, |flow| self.run(flow)).await
    }

    async fn cancel(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        Workflow::cancel(context, events, |flow| self.run(flow)).await
    }

    async fn check_message(&self, context: &RequestContext) -> Result<()> {
        Workflow::check_message(context).await
    }

    fn is_resumable(&self) -> bool {
        true
    }
}

impl<F, Kind> fmt::Debug for WorkflowExecutor<F, Kind> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("WorkflowExecutor").finish_non_exhaustive()
    }
}
