//! What a run reports, and where that goes: to a stream, to a task, or nowhere.

use std::mem;
use std::sync::Arc;

use a2akit_core::{A2AError, Artifact, Message, PROGRESS_EXTENSION, TaskArtifactUpdateEvent};
use a2akit_server::{Step, TurnReason, Workflow};
use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::TokenUsage;

/// The id and the name of the artifact that holds a task's answer.
pub(crate) const ANSWER: &str = "answer";
/// How far a run may get ahead of its stream's reader.
const BACKLOG: usize = 64;

/// What happens in a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentEvent {
    /// The model's next piece of text.
    Text(String),
    /// The text so far is not the answer: it led up to a tool, or a fallback model takes over.
    Remark,
    /// The model is using the tool with this name.
    ToolUse(String),
    /// A tool has reported progress.
    ToolProgress {
        /// The tool's name.
        tool: String,
        /// What it said.
        text: String,
    },
    /// A peer has reported progress.
    Progress {
        /// The peer's address.
        agent: String,
        /// What it said.
        text: String,
    },
    /// A tool or a peer has a file or data for the user.
    Artifact(Box<Artifact>),
    /// The run's tokens so far. It follows each reply whose server has counted them.
    Usage(TokenUsage),
    /// The whole answer, which ends the run.
    Answer(String),
}

pub(crate) type EventSender = mpsc::Sender<Result<AgentEvent, A2AError>>;

pub(crate) fn channel() -> (EventSender, mpsc::Receiver<Result<AgentEvent, A2AError>>) {
    mpsc::channel(BACKLOG)
}

/// Who follows a run.
#[derive(Clone)]
pub(crate) enum Audience {
    Nobody,
    Stream(EventSender),
    Task { gets_tokens: bool, gets_progress: bool },
}

impl Audience {
    /// A task's callers get progress if its first message or the current one has asked for it.
    pub(crate) fn asks_for_progress(flow: &Workflow) -> bool {
        flow.uses_extension(PROGRESS_EXTENSION) || flow.context().uses_extension(PROGRESS_EXTENSION)
    }

    pub(crate) fn gets_progress(&self) -> bool {
        matches!(self, Self::Stream(_) | Self::Task { gets_progress: true, .. })
    }

    pub(crate) fn gets_tokens(&self) -> bool {
        matches!(self, Self::Stream(_) | Self::Task { gets_tokens: true, .. })
    }

    /// Sends an event, if the audience is a stream.
    pub(crate) async fn send(&self, event: AgentEvent) {
        if let Self::Stream(sender) = self {
            // A reader that has gone drops the run too.
            _ = sender.send(Ok(event)).await;
        }
    }
}

/// The progress and the artifacts of one call of a tool.
#[derive(Clone)]
pub(crate) struct CallReporter {
    audience: Audience,
    step: Option<Step>,
    postponed: Arc<Mutex<Vec<Artifact>>>,
}

impl CallReporter {
    pub(crate) fn new(audience: &Audience, step: Option<Step>) -> Self {
        Self { audience: audience.clone(), step, postponed: Arc::default() }
    }

    pub(crate) async fn tool_use(&self, tool: &str) -> Result<()> {
        match &self.step {
            Some(step) if self.audience.gets_progress() => step.progress(using(tool)).await?,
            _ => self.audience.send(AgentEvent::ToolUse(tool.to_owned())).await,
        }
        Ok(())
    }

    pub(crate) async fn progress(&self, tool: &str, text: String) -> Result<()> {
        match &self.step {
            Some(step) if self.audience.gets_progress() => step.progress(text).await?,
            _ => self.audience.send(AgentEvent::ToolProgress { tool: tool.to_owned(), text }).await,
        }
        Ok(())
    }

    /// Some callers take a task's first artifact for its answer. So those that have not asked for
    /// progress get the other artifacts after it.
    pub(crate) async fn artifact(&self, artifact: Artifact) -> Result<()> {
        match &self.step {
            Some(step) if self.audience.gets_progress() => {
                step.artifact(artifact.name.unwrap_or_default(), artifact.parts).await?;
            }
            Some(_) => self.postponed.lock().push(artifact),
            None => self.audience.send(AgentEvent::Artifact(Box::new(artifact))).await,
        }
        Ok(())
    }

    pub(crate) fn take_postponed(&self) -> Vec<Artifact> {
        mem::take(&mut self.postponed.lock())
    }
}

/// The progress message that announces a call.
pub(crate) fn using(tool: &str) -> Message {
    Message::agent(format!("Using {tool}"))
}

/// Shows the text of one reply as it arrives. In a task, each reply's text replaces the last one's.
pub(crate) struct TextWriter<'a> {
    audience: &'a Audience,
    step: Option<&'a Step>,
    has_begun: bool,
    /// Whether the task may show text from before this writer.
    has_old_text: bool,
}

impl<'a> TextWriter<'a> {
    pub(crate) fn new(audience: &'a Audience, step: Option<&'a Step>) -> Self {
        let step = step.filter(|_| audience.gets_tokens());
        let context = step.map(|step| step.workflow().context());
        let was_interrupted = context.filter(|it| it.reason() == TurnReason::Interruption);
        let artifacts = was_interrupted.and_then(|it| it.task()).map(|task| &task.artifacts);
        let has_old_text = artifacts.into_iter().flatten().any(|it| it.artifact_id == ANSWER);
        Self { audience, step, has_begun: false, has_old_text }
    }

    /// A writer for taking back an answer that an earlier step has shown.
    pub(crate) fn after_answer(audience: &'a Audience, step: Option<&'a Step>) -> Self {
        Self { has_old_text: true, ..Self::new(audience, step) }
    }

    /// Whether anyone has seen text of this reply.
    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(crate) async fn write(&mut self, text: String) -> Result<()> {
        match self.step {
            Some(step) => step.events().send_task_event(chunk(text, self.has_begun)).await?,
            None => self.audience.send(AgentEvent::Text(text)).await,
        }
        self.has_begun = self.audience.gets_tokens();
        Ok(())
    }

    /// Marks the text as the whole answer.
    pub(crate) async fn finish(&mut self) -> Result<()> {
        match self.step {
            Some(step) if self.has_begun => {
                step.events().send_task_event(chunk(String::new(), true).last_chunk(true)).await
            }
            _ => Ok(()),
        }
    }

    /// Takes the text back. A task cannot lose an artifact, so it is left with an empty one.
    pub(crate) async fn discard(&mut self) -> Result<()> {
        if self.has_begun || self.has_old_text {
            match self.step {
                Some(step) => step.events().send_task_event(chunk(String::new(), false)).await?,
                None => self.audience.send(AgentEvent::Remark).await,
            }
        }
        self.has_begun = false;
        self.has_old_text = false;
        Ok(())
    }
}

fn chunk(text: String, is_appended: bool) -> TaskArtifactUpdateEvent {
    let mut artifact = Artifact::new(text).id(ANSWER);
    artifact.name = (!is_appended).then(|| ANSWER.into());
    TaskArtifactUpdateEvent::new(artifact).append(is_appended)
}
