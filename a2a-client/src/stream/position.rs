//! Where a conversation stands. Its streams keep this up to date as they are read.

use a2akit_core::{Id, Task};

#[derive(Debug, Default)]
pub(crate) struct Position {
    pub(crate) context_id: Option<Id>,
    /// The task that waits for the next message.
    pub(crate) waiting: Option<Task>,
}

impl Position {
    pub(crate) fn update(&mut self, context_id: Option<&Id>, task: Option<&Task>) {
        if let Some(context_id) = context_id {
            self.context_id = Some(context_id.clone());
        }
        self.waiting = task.filter(|task| task.state().is_waiting()).cloned();
    }
}
