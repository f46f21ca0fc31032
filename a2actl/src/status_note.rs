//! The words that are shown beside a task's state, apart from its answer.

use a2akit_core::{Task, TaskState};

/// Progress, the reason for a failure, or a remark on the result. A question is the answer itself.
pub(crate) fn status_note(task: &Task) -> String {
    match task.state() {
        TaskState::Completed => task.answer().remark().to_owned(),
        state if state.is_waiting() => String::new(),
        _ => task.status.text().into_owned(),
    }
}
