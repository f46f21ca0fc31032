//! The errors that the engine gives, and what a caller may learn of a failure.
//!
//! `Unavailable` in answer to a send means that the message never ran, so clients send it again.

use a2akit_core::{A2AError, ErrorKind, Id, Message, Task, TaskState, printable};

use crate::executor::TurnRequest;
use crate::handler::Binding;
use crate::limits::too_large;

pub(super) const INTERRUPTED: &str =
    "The server crashed or lost its store before the work was done.";
pub(super) const SHUT_DOWN: &str = "The server shut down before the work was done.";

/// How much of a failure's cause is kept for operators.
const CAUSE_BYTES: usize = 16 << 10;

pub(super) fn invalid_event(problem: impl Into<String>) -> A2AError {
    A2AError::new(ErrorKind::InvalidAgentResponse, problem)
}

pub(super) fn task_too_large(limit: usize) -> A2AError {
    too_large("the task", "task_bytes", limit)
}

pub(super) fn has_ended(kind: ErrorKind, task_id: &Id, state: TaskState) -> A2AError {
    A2AError::new(kind, format!("task {task_id} has already ended as {state}"))
        .with_task_id(task_id)
}

pub(super) fn queue_full(task_id: &Id, limit: usize) -> A2AError {
    let problem =
        format!("task {task_id} has its limit of {limit} messages waiting (queued_turns)");
    A2AError::new(ErrorKind::Unavailable, problem)
}

pub(super) fn shutting_down() -> A2AError {
    A2AError::new(ErrorKind::Unavailable, "the server is shutting down")
}

pub(super) fn lease_lost() -> A2AError {
    A2AError::new(ErrorKind::Unavailable, "this server was cut off from its store for too long")
}

/// Whether a commit that failed was certainly not stored.
pub(super) fn is_refusal(error: &A2AError) -> bool {
    error.kind() != ErrorKind::OutcomeUnknown
}

/// For the sender of a message that has run, or will, when its outcome cannot be given.
pub(super) fn outcome_unknown(task_id: &Id, cause: &A2AError) -> A2AError {
    if !cause.kind().is_transient() && cause.kind() != ErrorKind::OutcomeUnknown {
        return cause.clone().with_task_id(task_id);
    }
    let problem =
        format!("{cause}; the message was accepted, so get task {task_id} to see how it stands");
    A2AError::new(ErrorKind::OutcomeUnknown, problem).with_task_id(task_id)
}

/// Subscribing or cancelling again is always safe, whatever became of a commit.
pub(super) fn for_streams(cause: &A2AError) -> A2AError {
    match cause.kind() {
        ErrorKind::OutcomeUnknown => A2AError::new(ErrorKind::Unavailable, cause.message()),
        _ => cause.clone(),
    }
}

pub(super) fn is_in_context(message: &Message, task: &Task) -> bool {
    message.context_id.as_ref().is_none_or(|given| *given == task.context_id)
}

/// Refuses a message that cannot continue the task which it names.
pub(super) fn unless_continuable(message: &Message, task: &Task) -> Result<(), A2AError> {
    if !is_in_context(message, task) {
        Err(A2AError::invalid_param("message.contextId", "is not the context of the task"))
    } else if task.state().is_terminal() {
        Err(has_ended(ErrorKind::UnsupportedOperation, &task.id, task.state()))
    } else {
        Ok(())
    }
}

/// The error for a message that has left the queue without running.
pub(super) fn unless_in_history(message_id: &Id, task: &Task) -> Result<(), A2AError> {
    if task.history.iter().rev().any(|message| message.message_id == *message_id) {
        Ok(())
    } else if task.state().is_terminal() {
        Err(has_ended(ErrorKind::UnsupportedOperation, &task.id, task.state()))
    } else {
        let problem = "the message was refused when its turn came";
        Err(A2AError::new(ErrorKind::UnsupportedOperation, problem).with_task_id(&task.id))
    }
}

/// What the caller may know of an executor's failure. Anything else goes to the log, under a reference.
pub(super) fn log_and_hide(cause: &anyhow::Error, request: &TurnRequest) -> A2AError {
    // A test seldom has a log in which to look the cause up.
    if request.call.binding == Binding::Local && !tracing::dispatcher::has_been_set() {
        eprintln!("the turn failed: {}", printable(&format!("{cause:#}")));
    }
    let task = request.task.id();
    let is_public = |error: &&A2AError| {
        let is_general = error.kind().code() == ErrorKind::Internal.code();
        let asks_for_retry =
            matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::RateLimited);
        !error.is_remote() && (!is_general || asks_for_retry)
    };
    if let Some(error) = cause.downcast_ref::<A2AError>().filter(is_public) {
        tracing::warn!(%task, "the turn failed: {}", error.kind().reason());
        return error.clone();
    }
    let reference = Id::random();
    tracing::error!(%task, %reference, "the turn failed: {cause:#}");
    let text = format!("The agent failed. Its log has the cause under {reference}.");
    A2AError::new(ErrorKind::Internal, text)
}

/// The start of a failure's cause, as the JSON of an entry.
pub(super) fn clipped_json(cause: &str) -> String {
    let end = (0..=CAUSE_BYTES.min(cause.len())).rfind(|end| cause.is_char_boundary(*end));
    serde_json::Value::from(&cause[..end.unwrap_or(0)]).to_string()
}
