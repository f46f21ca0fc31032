//! What a workflow shows its caller, each thing once however often the function runs.
//!
//! A progress message and an artifact get an id that is the same in every run, so the task itself
//! says what has been shown.

use std::collections::{HashMap, HashSet};

use a2akit_core::{
    Approval, Artifact, Id, Message, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
};
use anyhow::Result;
use parking_lot::Mutex;

use super::keys::Keys;
use crate::{RequestContext, SessionEventProcessor};

pub(super) struct Output {
    events: SessionEventProcessor,
    /// Its task is the one that this run began with.
    context: RequestContext,
    keys: Keys,
    state: Mutex<State>,
}

struct State {
    shown_messages: HashSet<Id>,
    /// The place of each artifact in the task that this run began with.
    shown_artifacts: HashMap<Id, usize>,
    /// How often each progress text and artifact name has come up in this run.
    occurrences: HashMap<Id, u64>,
    /// The question or approval that the caller sees, if a timer has started this run.
    prompt: Option<TaskStatus>,
}

impl Output {
    pub(super) fn new(
        events: SessionEventProcessor,
        context: RequestContext,
        keys: Keys,
        prompt: Option<TaskStatus>,
    ) -> Self {
        let empty = Task::default();
        let task = context.task().unwrap_or(&empty);
        let messages = task.history.iter().chain(task.status.message.as_deref());
        let artifacts = task.artifacts.iter().map(|artifact| artifact.artifact_id.clone());
        let state = State {
            shown_messages: messages.map(|message| message.message_id.clone()).collect(),
            shown_artifacts: artifacts.zip(0..).collect(),
            occurrences: HashMap::new(),
            prompt,
        };
        Self { events, context, keys, state: Mutex::new(state) }
    }

    pub(super) fn events(&self) -> &SessionEventProcessor {
        &self.events
    }

    /// An id for the next occurrence of something that these words describe.
    pub(super) fn next_id(&self, words: &[&str]) -> Id {
        let first = self.keys.derive(words);
        let mut state = self.state.lock();
        let occurrence = state.occurrences.entry(first.clone()).or_default();
        *occurrence += 1;
        self.keys.derive(&[&first, &occurrence.to_string()])
    }

    /// Reports the progress of a step or a scope.
    pub(super) async fn progress(&self, source: &str, mut message: Message) -> Result<()> {
        let content = serde_json::to_string(&message.parts)?;
        message.message_id = self.next_id(&["progress", source, &content]);
        self.progress_once(message).await?;
        Ok(())
    }

    /// Reports progress whose id is already stable, and tells whether it was new.
    pub(super) async fn progress_once(&self, message: Message) -> Result<bool> {
        {
            let mut state = self.state.lock();
            // A status would take the place of the question that the caller is yet to answer.
            if state.prompt.is_some() || !state.shown_messages.insert(message.message_id.clone()) {
                return Ok(false);
            }
        }
        self.events.working(message).await?;
        Ok(true)
    }

    /// Adds an artifact whose id is stable, or replaces what an earlier run gave under that id.
    pub(super) async fn artifact(&self, artifact: Artifact) -> Result<()> {
        let place = self.state.lock().shown_artifacts.remove(&artifact.artifact_id);
        let earlier = place.and_then(|place| self.context.task()?.artifacts.get(place));
        if earlier.is_some_and(|earlier| earlier.parts == artifact.parts) {
            return Ok(());
        }
        self.events.send_task_event(TaskArtifactUpdateEvent::new(artifact).last_chunk(true)).await
    }

    /// Sets the task working again, if it shows a prompt that no longer holds.
    pub(super) async fn withdraw_prompt(&self) -> Result<()> {
        let shown = self.state.lock().prompt.take();
        if shown.is_some() {
            self.events.status(TaskState::Working).await?;
        }
        Ok(())
    }

    /// The status to send so that the task shows this prompt, or none. `None` if it does already.
    pub(super) fn status_change(&self, prompt: Option<TaskStatus>) -> Option<TaskStatus> {
        let content = |status: &TaskStatus| {
            let message = status.message.as_deref()?;
            // A question is known by its id, and approvals by theirs.
            let approvals = Approval::in_message(message);
            Some((approvals.is_empty().then(|| message.message_id.clone()), approvals))
        };
        if self.state.lock().prompt.as_ref().map(content) == prompt.as_ref().map(content) {
            return None;
        }
        Some(prompt.unwrap_or_else(|| TaskState::Working.into()))
    }
}
