//! The handle that a workflow's function gets. Its steps and waits are in the files beside this one.

use std::fmt;
use std::sync::Arc;

use a2akit_core::{Artifact, Id, IntoParts, Message, Metadata};
use anyhow::Result;

use super::StepName;
use super::run::Run;
use crate::{Caller, RequestContext};

/// The key in a message's metadata that holds the topic on which it was published.
#[cfg(feature = "mqtt")]
pub(crate) const TOPIC_KEY: &str = "a2akit.topic";

/// A task that goes on after a crash, a deploy or a long wait. Clones are cheap.
///
/// Its function is run again from the top each time, and every step that has finished then gives its
/// recorded result. So whatever has an effect, or may differ from one run to the next, belongs inside
/// a [`step`](Self::step).
///
/// Steps run in parallel with `join!`, `try_join!` or `join_all`. Do not spawn them: a spawned step
/// outlives the run that it belongs to.
#[derive(Clone)]
pub struct Workflow {
    pub(super) run: Arc<Run>,
    /// Empty, or ends in a slash.
    prefix: Arc<str>,
}

impl Workflow {
    pub(super) fn new(run: Arc<Run>) -> Self {
        Self { run, prefix: Arc::default() }
    }

    pub(super) fn full_name(&self, name: impl Into<StepName>) -> String {
        let mut name = name.into().0;
        name.insert_str(0, &self.prefix);
        name
    }

    /// The same workflow, with `name/` before the names of its steps. Give one to a function that
    /// has steps of its own and is called more than once.
    pub fn scope(&self, name: impl Into<StepName>) -> Self {
        Self { prefix: format!("{}/", self.full_name(name)).into(), ..self.clone() }
    }

    /// The message that started the task.
    pub fn message(&self) -> &Message {
        let history = self.run.context.task().map_or(&[][..], |task| &task.history);
        history.get(self.run.start.message_index as usize).unwrap_or(self.run.context.message())
    }

    /// The text parts of the message that started the task, one to a line.
    pub fn text(&self) -> &str {
        self.run.text.get_or_init(|| self.message().text().into_owned())
    }

    /// The topic of the MQTT message that started the task, if a trigger did. Any caller can claim
    /// one, so check the [`caller`](Self::caller) too.
    #[cfg(feature = "mqtt")]
    pub fn topic(&self) -> Option<&str> {
        self.message().metadata.get(TOPIC_KEY)?.as_str()
    }

    /// The caller that started the task.
    pub fn caller(&self) -> &Caller {
        &self.run.caller
    }

    /// The metadata of the request that started the task.
    pub fn metadata(&self) -> &Metadata {
        &self.run.start.metadata
    }

    /// Whether the request that started the task asked for the extension with this URI.
    pub fn uses_extension(&self, uri: &str) -> bool {
        self.run.start.extensions.iter().any(|requested| requested == uri)
    }

    /// The task's id.
    pub fn task_id(&self) -> &Id {
        self.run.context.task_id()
    }

    /// The id of the conversation.
    pub fn context_id(&self) -> &Id {
        self.run.context.context_id()
    }

    /// The current turn. Its message and its caller differ from run to run, so read them only in a step.
    pub fn context(&self) -> &RequestContext {
        &self.run.context
    }

    /// Reports progress. What an earlier run has reported is not shown again.
    pub async fn progress(&self, progress: impl Into<Message>) -> Result<()> {
        if !self.run.is_cancelling {
            let _counted = self.run.activity.begin_operation();
            let sent = self.run.output.progress(&self.prefix, progress.into()).await;
            self.run.check_output(sent).await;
        }
        Ok(())
    }

    /// Adds an artifact. What an earlier run has added is not shown again.
    pub async fn artifact(&self, name: impl Into<String>, content: impl IntoParts) -> Result<()> {
        if !self.run.is_cancelling {
            let _counted = self.run.activity.begin_operation();
            let name = name.into();
            let id = self.run.output.next_id(&["artifact", &self.prefix, &name]);
            let sent = self.run.output.artifact(Artifact::new(content).id(id).name(name)).await;
            self.run.check_output(sent).await;
        }
        Ok(())
    }

    /// Ends the task as failed, and never returns. The caller sees the reason as it is, whereas an
    /// error that the function returns goes only to the log.
    pub async fn fail<T>(&self, reason: impl Into<Message>) -> Result<T> {
        self.run.fail(reason).await
    }
}

impl fmt::Debug for Workflow {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Workflow").field(self.task_id()).finish()
    }
}
