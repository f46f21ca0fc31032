//! An [`AIAgent`] as the logic of a served agent.

use a2akit_core::{
    A2AError, AgentCard, AgentExtension, Artifact, Message, PROGRESS_EXTENSION,
    TaskArtifactUpdateEvent, TaskState,
};
use a2akit_server::{AgentExecutor, RequestContext, SessionEventProcessor};
use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::mpsc::Receiver;

use crate::memory::{Record, recall};
use crate::peers::{Delegation, Position, Unfinished};
use crate::run::{Reporter, Run, Stop};
use crate::{AIAgent, AgentEvent};

/// The id and the name of a task's one artifact.
const ANSWER: &str = "answer";
/// The key in a message's metadata that names the peer whose words it relays.
const PEER: &str = "a2akit.peer";

#[async_trait]
impl AgentExecutor for AIAgent {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        if context.task().is_none() {
            // The caller needs the task's id to cancel a model that is slow to begin.
            events.status(TaskState::Working).await?;
        }
        let (reporter, reports) = Reporter::channel();
        let is_streamed = self.0.streams_to_everyone || context.uses_extension(PROGRESS_EXTENSION);
        let reporter = Some(reporter).filter(|_| is_streamed).unwrap_or_else(Reporter::silent);
        let run =
            async { tokio::try_join!(self.turn(&context, reporter), relay(reports, &events)) };
        let (stop, ()) = tokio::select! {
            biased;
            // The server drops this only after `cancel`, and by then the model would have taken a
            // cancelled peer for a tool's result, and gone on.
            () = context.cancellation_token().cancelled() => std::future::pending().await,
            ran = run => ran?,
        };
        match stop {
            Ok(Stop::Answer(text)) if !is_streamed => {
                let whole = Artifact::new(text).id(ANSWER).name(ANSWER);
                events
                    .send_task_event(TaskArtifactUpdateEvent::new(whole).last_chunk(true))
                    .await?;
                events.complete().await
            }
            Ok(Stop::Answer(_)) => {
                events.send_task_event(chunk(String::new()).append(true).last_chunk(true)).await?;
                events.complete().await
            }
            Ok(Stop::Question { text, peer: None }) => events.input_required(text).await,
            Ok(Stop::Question { text, peer: Some(peer) }) => {
                events.input_required(Message::agent(text).metadata(PEER, peer)).await
            }
            Err(error) => {
                tracing::warn!(task = %context.task_id(), "the model gave no answer: {error:?}");
                events.fail(error.message()).await
            }
        }
    }

    /// Dropping a run stops its model and its peers. This is for the peers that wait for an answer.
    async fn cancel(&self, context: RequestContext, _: SessionEventProcessor) -> Result<()> {
        let (position, reporter) = (&Position::of(&context), &Reporter::silent());
        let delegation = Delegation { settings: &self.0, position, reporter };
        let askers = Record::waiting(&context).await?.questions.into_iter().flat_map(|it| it.asker);
        let cancelled = futures::future::join_all(askers.map(|task| delegation.cancel(task))).await;
        cancelled.into_iter().collect()
    }

    fn describe(&self, card: &mut AgentCard) {
        if !card.has_extension(PROGRESS_EXTENSION) {
            let description = "Streams the answer token by token, with progress messages.";
            card.capabilities.extensions.push(AgentExtension::new(PROGRESS_EXTENSION, description));
        }
    }
}

impl AIAgent {
    /// The inner error is the model's, which the caller may see. The outer one is the store's.
    async fn turn(
        &self,
        context: &RequestContext,
        reporter: Reporter,
    ) -> Result<Result<Stop, A2AError>> {
        let mut run = Run::new(&self.0, Position::of(context), reporter);
        run.can_ask = true;
        run.request.messages.extend(recall(context, self.0.memory_bytes).await?);
        let own_start = run.request.messages.len();
        let so_far = Record::waiting(context).await?;
        run.request.messages.extend(so_far.messages);
        run.questions = so_far.questions;

        run.hear(context.message().parts.clone()).await;
        let stop = run.drive().await;
        if stop.is_ok() {
            let messages = run.request.messages.split_off(own_start);
            Record { messages, questions: run.questions }.save(context).await?;
            run.waiting.into_iter().for_each(Unfinished::release);
        }
        Ok(stop)
    }
}

fn chunk(text: String) -> TaskArtifactUpdateEvent {
    TaskArtifactUpdateEvent::new(Artifact::new(text).id(ANSWER))
}

/// Turns a run's events into the task's, until the run has ended.
async fn relay(
    mut reports: Receiver<Result<AgentEvent, A2AError>>,
    events: &SessionEventProcessor,
) -> Result<()> {
    let mut has_begun = false;
    while let Some(report) = reports.recv().await {
        match report? {
            AgentEvent::Text(token) => {
                let mut update = chunk(token).append(has_begun);
                update.artifact.name = (!has_begun).then(|| ANSWER.into());
                events.send_task_event(update).await?;
                has_begun = true;
            }
            // The next token replaces the artifact, which so ends up holding the answer alone.
            AgentEvent::Remark => has_begun = false,
            AgentEvent::ToolUse(name) => events.working(format!("Using {name}")).await?,
            AgentEvent::Progress { agent, text } => {
                events.working(Message::agent(text).metadata(PEER, agent)).await?;
            }
            AgentEvent::Answer(_) => {}
        }
    }
    Ok(())
}
