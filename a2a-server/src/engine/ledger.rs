//! The little that the writer must know about a task to check its next event.

use a2akit_core::{A2AError, Event, Id, Measure, Size, Task, TaskState};

use crate::limits::too_large;
use crate::storage::{StorageKey, Webhook};

/// It counts the events that are still on their way to the store.
pub(super) struct Ledger {
    pub(super) context: StorageKey,
    pub(super) state: TaskState,
    pub(super) version: u64,
    pub(super) webhooks: Vec<Webhook>,
    size: Size,
    status_size: Size,
    artifact_sizes: foldhash::HashMap<Id, Size>,
}

/// What an event will do to a ledger.
pub(super) struct Posting {
    size: Size,
    status: Option<(TaskState, Size)>,
    artifact: Option<(Id, Size)>,
}

impl Ledger {
    pub(super) fn new(context: StorageKey, task: &Task, version: u64) -> Self {
        let artifact_sizes =
            task.artifacts.iter().map(|it| (it.artifact_id.clone(), it.size())).collect();
        let (size, status_size) = (task.size(), task.status.size());
        Self {
            context,
            state: task.state(),
            version,
            webhooks: Vec::new(),
            size,
            status_size,
            artifact_sizes,
        }
    }

    pub(super) fn size(&self) -> Size {
        self.size
    }

    /// Whether the task is neither running nor has events that a webhook should still get.
    pub(super) fn is_at_rest(&self) -> bool {
        let is_served = |webhook: &Webhook| webhook.is_behind || webhook.posted >= self.version;
        self.state.is_settled() && self.webhooks.iter().all(is_served)
    }

    pub(super) fn has_artifact(&self, artifact_id: &Id) -> bool {
        self.artifact_sizes.contains_key(artifact_id)
    }

    /// Works out an event's effect, and refuses one that grows the task past `max_bytes`.
    pub(super) fn check(&self, event: &Event, max_bytes: usize) -> Result<Posting, A2AError> {
        let mut posting = Posting { size: self.size, status: None, artifact: None };
        match event {
            Event::Task(_) | Event::Message(_) => posting.size = self.size + event.size(),
            Event::StatusUpdate(update) => {
                let status_size = update.status.size();
                let in_history =
                    update.status.message.as_deref().map(Measure::size).unwrap_or_default();
                posting.size = self.size - self.status_size
                    + status_size
                    + in_history
                    + update.metadata.size();
                posting.status = Some((update.status.state, status_size));
            }
            Event::ArtifactUpdate(update) => {
                let artifact = &update.artifact;
                let old =
                    self.artifact_sizes.get(&artifact.artifact_id).copied().unwrap_or_default();
                let new = match update.append {
                    true => {
                        let names = artifact.name.size()
                            + artifact.description.size()
                            + artifact.extensions.size();
                        old + artifact.parts.size() + artifact.metadata.size() + names
                    }
                    false => artifact.size(),
                };
                posting.size = self.size - old + new;
                posting.artifact = Some((artifact.artifact_id.clone(), new));
            }
        }
        if posting.size.memory() > max_bytes.max(self.size.memory()) {
            return Err(too_large("the task", "task_bytes", max_bytes));
        }
        Ok(posting)
    }

    pub(super) fn post(&mut self, posting: Posting) {
        self.version += 1;
        self.size = posting.size;
        if let Some(status) = posting.status {
            (self.state, self.status_size) = status;
        }
        self.artifact_sizes.extend(posting.artifact);
    }
}
