//! What an executor can write.

use std::collections::HashMap;
use std::fmt;

use a2akit_core::{
    A2AError, Artifact, Event, IntoParts, Message, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent, Timestamp,
};
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::artifact_writer::ArtifactWriter;
use super::context::{RequestContext, private_state_entry};
use super::turn::{JournalWrite, Suspension, Write};

/// How an executor answers: with one message, or with task events.
///
/// The first task event creates the task. Ids, roles and timestamps are filled in. No call waits for a
/// reader. One that ends the task or makes it wait returns once everything is stored; on a database,
/// the others may return while their event is on its way. A call fails once the task has ended or the
/// turn has returned, so `?` stops an executor that nobody is listening to any more.
#[derive(Clone)]
pub struct SessionEventProcessor {
    context: RequestContext,
}

impl SessionEventProcessor {
    pub(crate) fn new(context: RequestContext) -> Self {
        Self { context }
    }

    /// Answers with one message and no task. Where the task exists already, the message becomes its
    /// status message and completes it.
    pub async fn send_message(&self, message: impl Into<Message>) -> Result<()> {
        self.submit(Box::new(message.into().into())).await
    }

    /// Sends a `Task`, a `TaskStatusUpdateEvent` or a `TaskArtifactUpdateEvent`.
    ///
    /// A `Task` that is sent when the task exists already sets its artifacts, metadata and status.
    pub async fn send_task_event(&self, event: impl Into<Event>) -> Result<()> {
        self.submit(Box::new(event.into())).await
    }

    /// Sends an event of another agent's answer as this turn's own. Its ids and times stay behind, and
    /// so do the history and the metadata of the other agent's task.
    ///
    /// Of a `Task`, only what is new is sent: not the artifacts that this task had before the turn, nor
    /// the question that the turn answers, with which some agents open their stream.
    pub async fn forward(&self, event: Event) -> Result<()> {
        let status = match event {
            Event::Message(message) => return self.send_message(message).await,
            Event::ArtifactUpdate(update) => {
                let (task_id, context_id) = Default::default();
                let update = TaskArtifactUpdateEvent { task_id, context_id, ..update };
                return self.send_task_event(update).await;
            }
            Event::StatusUpdate(update) => update.status,
            Event::Task(task) => self.forward_artifacts(task).await?,
        };
        // This task is under way, whether or not the other has begun.
        let state =
            if status.state == TaskState::Submitted { TaskState::Working } else { status.state };
        self.status(TaskStatus { state, timestamp: None, ..status }).await
    }

    /// Gives the status that is to follow them.
    async fn forward_artifacts(&self, task: Task) -> Result<TaskStatus> {
        let earlier = self.context.task();
        let known: HashMap<_, _> =
            earlier.iter().flat_map(|it| &it.artifacts).map(|it| (&it.artifact_id, it)).collect();
        for artifact in task.artifacts {
            if known.get(&artifact.artifact_id).is_none_or(|known| **known != artifact) {
                self.send_task_event(TaskArtifactUpdateEvent::new(artifact)).await?;
            }
        }
        let question =
            |status: &TaskStatus| status.message.as_ref().map(|it| it.message_id.clone());
        let is_answered = earlier.is_some_and(|earlier| {
            (earlier.state(), question(&earlier.status))
                == (task.status.state, question(&task.status))
        });
        Ok(if is_answered { TaskState::Working.into() } else { task.status })
    }

    /// Keeps a value in the task's metadata, where later turns and the caller can read it. The status
    /// stays as it is, and streams get the value with the next one.
    pub async fn remember(&self, key: impl Into<String>, value: impl Into<Value>) -> Result<()> {
        self.send_task_event(TaskStatusUpdateEvent::default().metadata(key, value)).await
    }

    /// Keeps a value with the task, where later turns can [read](RequestContext::private_state) it
    /// and no caller can. It creates the task if need be, and returns once the value is stored.
    ///
    /// ```
    /// # use a2akit_server::{RequestContext, SessionEventProcessor};
    /// # async fn run(context: RequestContext, events: SessionEventProcessor) -> anyhow::Result<()> {
    /// let tries: u32 = context.private_state("tries").await?.unwrap_or(0);
    /// events.set_private_state("tries", &(tries + 1)).await?;
    /// events.input_required("Guess again").await
    /// # }
    /// ```
    pub async fn set_private_state(
        &self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        let entries = vec![(private_state_entry(key), Some(serde_json::to_string(value)?))];
        Ok(self.write(JournalWrite { entries, ..JournalWrite::default() }).await?)
    }

    /// Forgets what [`set_private_state`](Self::set_private_state) has kept.
    pub async fn remove_private_state(&self, key: &str) -> Result<()> {
        let entries = vec![(private_state_entry(key), None)];
        Ok(self.write(JournalWrite { entries, ..JournalWrite::default() }).await?)
    }

    /// Ends the turn of a [resumable](crate::AgentExecutor::is_resumable) executor with its task
    /// unfinished, so that it holds no worker or memory. Return after it. At `wake_at`, `execute` is
    /// called again for the same message, unless a new message or a cancel comes first.
    pub async fn suspend(&self, wake_at: Option<Timestamp>) -> Result<()> {
        let suspension = Some(Suspension { wake_at });
        Ok(self.write(JournalWrite { suspension, ..JournalWrite::default() }).await?)
    }

    /// Returns once the write is stored.
    pub(crate) async fn write(&self, write: JournalWrite) -> Result<(), A2AError> {
        self.context.write(Write::Journal(Box::new(write))).await
    }

    /// The event comes boxed, or each future on its way would hold a copy.
    pub(crate) async fn submit(&self, event: Box<Event>) -> Result<()> {
        Ok(self.context.write(Write::Event(event)).await?)
    }

    /// Sets the task's status. A [`TaskState`] alone will do.
    pub async fn status(&self, status: impl Into<TaskStatus>) -> Result<()> {
        self.submit(Box::new(TaskStatusUpdateEvent::new(status).into())).await
    }

    /// Reports progress.
    pub async fn working(&self, progress: impl Into<Message>) -> Result<()> {
        self.status(TaskStatus::new(TaskState::Working).message(progress)).await
    }

    /// Asks the caller a question. Return after it: the answer starts the task's next turn.
    pub async fn input_required(&self, question: impl Into<Message>) -> Result<()> {
        self.status(TaskStatus::new(TaskState::InputRequired).message(question)).await
    }

    /// Asks for credentials. Return to get them in the next turn, or keep running to wait for them
    /// from elsewhere, which keeps the task's streams open.
    pub async fn auth_required(&self, request: impl Into<Message>) -> Result<()> {
        self.status(TaskStatus::new(TaskState::AuthRequired).message(request)).await
    }

    /// Adds a whole artifact.
    pub async fn artifact(&self, name: impl Into<String>, content: impl IntoParts) -> Result<()> {
        let update = TaskArtifactUpdateEvent::new(Artifact::new(content).name(name));
        self.submit(Box::new(update.last_chunk(true).into())).await
    }

    /// Begins an artifact that is sent in chunks.
    pub fn artifact_writer(&self, name: impl Into<String>) -> ArtifactWriter {
        ArtifactWriter::new(self.clone(), name.into())
    }

    /// Ends the task as completed.
    pub async fn complete(&self) -> Result<()> {
        self.status(TaskState::Completed).await
    }

    /// Ends the task as failed. The caller sees the reason as it is.
    pub async fn fail(&self, reason: impl Into<Message>) -> Result<()> {
        self.status(TaskStatus::new(TaskState::Failed).message(reason)).await
    }

    /// Ends the task as one that the agent will not do.
    pub async fn reject(&self, reason: impl Into<Message>) -> Result<()> {
        self.status(TaskStatus::new(TaskState::Rejected).message(reason)).await
    }
}

impl fmt::Debug for SessionEventProcessor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("SessionEventProcessor").field(self.context.task_id()).finish()
    }
}
