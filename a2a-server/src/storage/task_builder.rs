//! A task that readers share while events are added to it.

use std::sync::Arc;

use a2akit_core::{Event, Reducer, Task};

/// An event takes more memory than it adds to its task, so only this many are left waiting.
const MAX_UNAPPLIED: usize = 256;

#[derive(Default)]
pub(super) struct TaskBuilder {
    task: Arc<Task>,
    /// Events that came while a reader held the task. Applying them then would have copied it.
    unapplied: Vec<Event>,
    reducer: Reducer,
}

impl TaskBuilder {
    /// The task with every event so far.
    pub(super) fn task(&mut self) -> &Arc<Task> {
        self.catch_up();
        &self.task
    }

    /// As [`task`](Self::task), where the history may lack all but this many of its latest messages.
    pub(super) fn recent(&mut self, history_length: usize) -> Arc<Task> {
        // The reducer compares a status's message with the last one.
        let skipped = self.task.history.len().saturating_sub(history_length.max(1));
        if skipped == 0 || self.unapplied.is_empty() || Arc::strong_count(&self.task) == 1 {
            return self.task().clone();
        }
        let Task { id, context_id, status, artifacts, history, metadata } = &*self.task;
        let mut recent = Task {
            id: id.clone(),
            context_id: context_id.clone(),
            status: status.clone(),
            artifacts: artifacts.clone(),
            history: history[skipped..].to_vec(),
            metadata: metadata.clone(),
        };
        let mut reducer = Reducer::default();
        for event in &self.unapplied {
            reducer.apply(&mut recent, event.clone());
        }
        Arc::new(recent)
    }

    pub(super) fn apply(&mut self, event: Event) {
        if Arc::strong_count(&self.task) > 1 && self.unapplied.len() < MAX_UNAPPLIED {
            return self.unapplied.push(event);
        }
        self.catch_up();
        self.reducer.apply(Arc::make_mut(&mut self.task), event);
    }

    fn catch_up(&mut self) {
        for event in std::mem::take(&mut self.unapplied) {
            self.reducer.apply(Arc::make_mut(&mut self.task), event);
        }
    }
}
