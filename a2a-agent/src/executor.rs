//! An [`AIAgent`] as the logic of a served agent.

use a2akit_core::{AgentCard, AgentExtension, ErrorKind, PROGRESS_EXTENSION, Part};
use a2akit_server::{AgentExecutor, RequestContext, SessionEventProcessor, Workflow};
use anyhow::Result;
use async_trait::async_trait;

use crate::AIAgent;
use crate::events::{ANSWER, Audience};
use crate::memory::Memory;
use crate::run::{Run, RunFailure};

/// The name of the artifact that holds a typed result.
const RESULT: &str = "result";

#[async_trait]
impl AgentExecutor for AIAgent {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        Workflow::execute(context, events, |flow| self.serve(flow)).await
    }

    async fn cancel(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        let mut may_be_older = true;
        let replay = |flow: Workflow| {
            may_be_older = began_before(&flow);
            self.serve(flow)
        };
        Workflow::cancel(context.clone(), events, replay).await?;
        if may_be_older {
            self.cancel_recorded_peers(&context).await?;
        }
        Ok(())
    }

    async fn check_message(&self, context: &RequestContext) -> Result<()> {
        Workflow::check_message(context).await
    }

    fn is_resumable(&self) -> bool {
        true
    }

    fn describe(&self, card: &mut AgentCard) {
        if !card.has_extension(PROGRESS_EXTENSION) {
            let description = "Streams the answer token by token, with progress messages.";
            card.capabilities.extensions.push(AgentExtension::new(PROGRESS_EXTENSION, description));
        }
    }
}

impl AIAgent {
    async fn serve(&self, flow: Workflow) -> Result<()> {
        let is_asked = self.0.streams_to_everyone || Audience::asks_for_progress(&flow);
        let audience = Audience::Task { gets_tokens: is_asked, gets_progress: is_asked };
        let memory = self.memory(flow.context());
        let waiting = if began_before(&flow) { memory.waiting_record().await? } else { None };
        let mut run = Run::in_workflow(&self.0, flow.clone(), audience).with_memory(memory);
        let input = flow.message().parts.clone();
        match waiting {
            Some(record) => run.resume_record(record, input).await?,
            None => run.add_input(input),
        }

        match self.outputs(&mut run).await {
            Ok((answer, result)) => {
                if let Some(answer) = answer.filter(|_| !run.has_shown_answer()) {
                    flow.artifact(ANSWER, answer).await?;
                }
                if let Some(result) = result {
                    flow.artifact(RESULT, result).await?;
                }
                run.send_postponed_artifacts().await
            }
            Err(error) => {
                run.take_back_answer().await?;
                run.send_postponed_artifacts().await?;
                flow.fail(error.downcast::<RunFailure>()?.to_string()).await
            }
        }
    }

    /// The answer in words, and the typed result.
    async fn outputs(&self, run: &mut Run<'_>) -> Result<(Option<String>, Option<Part>)> {
        match &self.0.output {
            None => Ok((Some(run.answer().await?), None)),
            Some(wanted) => run.typed_answer(wanted).await.map(|(words, data)| (words, Some(data))),
        }
    }

    fn memory(&self, context: &RequestContext) -> Memory {
        Memory::new(context, &self.0.model.name, self.0.memory_bytes)
    }

    /// Cancels the peers' tasks that a record of format 1 waits on.
    async fn cancel_recorded_peers(&self, context: &RequestContext) -> Result<()> {
        let Some(record) = self.memory(context).waiting_record().await? else { return Ok(()) };
        for task in record.questions.into_iter().filter_map(|question| question.asker) {
            let cancel = async {
                let client = self.0.peers.clients.connect(&task.address, context).await?;
                client.cancel_task(&task.id).await
            };
            if let Err(error) = cancel.await
                && error.kind() != ErrorKind::TaskNotCancelable
            {
                tracing::warn!(peer = task.address, "a peer's task was not cancelled: {error}");
            }
        }
        Ok(())
    }
}

/// Whether the task had messages before its workflow began, as one from version 0.1 has.
fn began_before(flow: &Workflow) -> bool {
    let first = flow.context().task().and_then(|task| task.history.first());
    first.is_some_and(|first| first.message_id != flow.message().message_id)
}
