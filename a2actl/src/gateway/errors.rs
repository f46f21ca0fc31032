//! What a caller is told when a call to an agent fails.

use a2akit_core::{A2AError, ErrorKind, Id};

use super::ids::{IdKind, ReplyIds};

/// The error for the caller. `task_id` is the agent's id of the task that the call was about.
///
/// `could_run_twice` is true of a send that the agent would not join to its repeat.
pub(super) fn for_caller(
    error: &A2AError,
    ids: &ReplyIds,
    task_id: Option<&Id>,
    could_run_twice: bool,
) -> A2AError {
    let agent = &ids.agent;
    // These errors name the agent's URL, which only the log may show.
    let logged = |kind, problem: &str| {
        tracing::warn!("a call to {agent} failed: {error}");
        (kind, format!("the agent {agent} {problem}"))
    };
    let (kind, mut message) = match error.kind() {
        ErrorKind::Unreachable => logged(ErrorKind::Unavailable, "cannot be reached"),
        ErrorKind::AgentNotFound => logged(ErrorKind::Unavailable, "is not registered"),
        ErrorKind::InvalidCard | ErrorKind::InvalidConfig | ErrorKind::VersionNotSupported => {
            logged(
                ErrorKind::PermissionDenied,
                "has no interface that this gateway may call; the gateway's log has the cause",
            )
        }
        ErrorKind::ConnectionLost | ErrorKind::Timeout if could_run_twice => {
            logged(ErrorKind::OutcomeUnknown, "gave no answer, and may have taken the message")
        }
        ErrorKind::ConnectionLost | ErrorKind::Timeout => {
            logged(ErrorKind::Unavailable, "gave no answer")
        }
        // The caller's credentials for the gateway were good, so it must not renew them.
        ErrorKind::Unauthenticated => logged(
            ErrorKind::PermissionDenied,
            "wants credentials that the gateway has not given it",
        ),
        kind => (kind, error.message().to_owned()),
    };

    // A signed id gives access, so one that an agent has only quoted is not signed.
    let new_task = error.task_id().filter(|_| kind == ErrorKind::OutcomeUnknown);
    let Some(own_id) = task_id.or(new_task).filter(|id| !id.is_empty()) else {
        return A2AError::new(kind, message).with_retry_after(error.retry_after());
    };
    let signed = ids.signed(IdKind::Task, own_id);
    message = message.replacen(&format!("task {own_id}"), &format!("task {signed}"), 1);
    A2AError::new(kind, message).with_retry_after(error.retry_after()).with_task_id(signed)
}
