//! An agent as a part of a workflow.

use a2akit_core::{IntoParts, Part};
use a2akit_server::{StepName, Workflow};
use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::AIAgent;
use crate::events::Audience;
use crate::run::{Run, RunFailure};
use crate::schema::AnswerType;

/// Lets a [`Workflow`] run an [`AIAgent`].
///
/// Each call of the model and of a tool is a step below `name`. The agent can ask the task's caller and
/// wait for approvals. It sees only its input, and nothing else of the conversation.
///
/// ```
/// use a2akit_agent::{AIAgent, WorkflowAgents};
/// use a2akit_server::Workflow;
///
/// async fn note(flow: Workflow, writer: AIAgent) -> anyhow::Result<String> {
///     let draft = flow.agent("draft", &writer, flow.text()).await?;
///     flow.agent("shorten", &writer, format!("Shorten this: {draft}")).await
/// }
/// ```
pub trait WorkflowAgents {
    /// Gives the agent's answer, as [`AIAgent::run`] does.
    fn agent<'a>(
        &self,
        name: impl Into<StepName>,
        agent: &'a AIAgent,
        input: impl IntoParts,
    ) -> BoxFuture<'a, Result<String>>;

    /// Gives the agent's answer as a `T`, as [`AIAgent::run_typed`] does.
    fn agent_typed<'a, T: DeserializeOwned + JsonSchema + Send + 'a>(
        &self,
        name: impl Into<StepName>,
        agent: &'a AIAgent,
        input: impl IntoParts,
    ) -> BoxFuture<'a, Result<T>>;
}

impl WorkflowAgents for Workflow {
    fn agent<'a>(
        &self,
        name: impl Into<StepName>,
        agent: &'a AIAgent,
        input: impl IntoParts,
    ) -> BoxFuture<'a, Result<String>> {
        let mut run = start(self.scope(name), agent, input.into_parts());
        async move {
            let answer = run.answer().await;
            run.send_postponed_artifacts().await?;
            Ok(answer.map_err(RunFailure::error_of)?)
        }
        .boxed()
    }

    fn agent_typed<'a, T: DeserializeOwned + JsonSchema + Send + 'a>(
        &self,
        name: impl Into<StepName>,
        agent: &'a AIAgent,
        input: impl IntoParts,
    ) -> BoxFuture<'a, Result<T>> {
        let mut run = start(self.scope(name), agent, input.into_parts());
        async move {
            let answer = run.typed_answer(&AnswerType::new()).await;
            run.send_postponed_artifacts().await?;
            Ok(answer.map_err(RunFailure::error_of)?.1)
        }
        .boxed()
    }
}

/// The task's answer is the workflow's to give, so no token is shown.
fn start(flow: Workflow, agent: &AIAgent, input: Vec<Part>) -> Run<'_> {
    let gets_progress = agent.0.streams_to_everyone || Audience::asks_for_progress(&flow);
    let audience = Audience::Task { gets_tokens: false, gets_progress };
    let mut run = Run::in_workflow(&agent.0, flow, audience);
    run.add_input(input);
    run
}
