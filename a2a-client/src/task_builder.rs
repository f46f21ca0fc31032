//! The task that an agent's events build up, checked as it grows.

use a2akit_core::{A2AError, ErrorKind, Event, Measure, Reducer, Task};

use crate::failure::{check_task_id, invalid_response};

/// Applies the events of one answer to their task. It refuses events of another task, and a task
/// that outgrows the client's limit.
pub(crate) struct TaskBuilder {
    /// Missing before the first event, and where the answer is a message.
    pub(crate) task: Option<Task>,
    reducer: Reducer,
    max_bytes: usize,
    /// How much more may be applied before the task is measured again.
    room: usize,
}

impl TaskBuilder {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { task: None, reducer: Reducer::default(), max_bytes, room: max_bytes }
    }

    pub(crate) fn apply(&mut self, event: &Event) -> Result<(), A2AError> {
        let task = match (&mut self.task, event) {
            (Some(task), _) => task,
            (None, Event::Message(_)) => return Ok(()),
            // Some agents send updates with no Task before them.
            (None, _) => self.task.insert(Task {
                id: event.task_id().cloned().unwrap_or_default(),
                context_id: event.context_id().cloned().unwrap_or_default(),
                ..Task::default()
            }),
        };
        check_task_id(Some(&task.id), event.task_id())?;
        if let Event::ArtifactUpdate(update) = event
            && update.artifact.artifact_id.is_empty()
            && update.artifact.parts.is_empty()
        {
            return Err(invalid_response("holds an artifact update with no artifact"));
        }
        let id = task.id.clone();
        self.reducer.apply(task, event.clone());
        if task.id.is_empty() {
            task.id = id;
        }

        // A task grows by no more than its events, and by less where they replace or join.
        let added = event.size().memory();
        if added <= self.room {
            self.room -= added;
            return Ok(());
        }
        let Some(room) = self.max_bytes.checked_sub(task.size().memory()) else {
            let limit = self.max_bytes;
            let problem =
                format!("the task has grown over the limit of {limit} bytes (reply_bytes)");
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
        };
        // A task that stays near the limit must not be measured again for every event.
        self.room = room.max(self.max_bytes / 16);
        Ok(())
    }
}
