//! What an operator can do beyond other callers: find any caller's task, and see more of it.

use std::sync::Arc;

use a2akit_core::protocol::{FAILURE_KEY, OWNER_KEY};
use a2akit_core::{A2AError, ErrorKind, Id, StepSummary, Task, TaskState};

use super::services::Services;
use crate::executor::FAILURE_ENTRY;
use crate::handler::CallInfo;
use crate::storage::StorageKey;
use crate::workflow::{STEP_PREFIX, step_summaries};

/// Names the caller whose task an operator means, where several have chosen the same id.
const TASK_OWNER_HEADER: &str = "a2a-task-owner";

/// The task that a call means by this id. For an operator it may be another caller's.
pub(super) async fn task_key(
    services: &Services,
    call: &CallInfo,
    id: &Id,
) -> Result<StorageKey, A2AError> {
    let own = call.caller.owner();
    if !call.caller.is_operator() {
        return Ok(StorageKey::new(own, id));
    }
    if let Some(named) = call.headers.get(TASK_OWNER_HEADER) {
        return Ok(StorageKey::new(&String::from_utf8_lossy(named.as_bytes()).into(), id));
    }
    match &services.storage().owners_of(id).await?[..] {
        [owner] => Ok(StorageKey::new(owner, id)),
        owners if owners.is_empty() || owners.contains(own) => Ok(StorageKey::new(own, id)),
        owners => {
            let problem = format_args!(
                "{} callers have a task with this id; name one in the header A2A-Task-Owner",
                owners.len()
            );
            Err(A2AError::invalid_param("id", problem))
        }
    }
}

/// Adds what only operators see to their copy of a task. The owner of a task that was stored by
/// release 0.1 may be unknown.
pub(super) async fn annotate(
    services: &Services,
    owner: Option<&Id>,
    task: &mut Arc<Task>,
) -> Result<(), A2AError> {
    let task = Arc::make_mut(task);
    // An executor may have set these, and an operator must be able to trust them.
    task.metadata.remove(OWNER_KEY);
    task.metadata.remove(FAILURE_KEY);
    task.metadata.remove(StepSummary::METADATA_KEY);
    let Some(owner) = owner else { return Ok(()) };
    task.metadata.insert(OWNER_KEY.to_owned(), owner.as_str().into());
    if task.state() == TaskState::Failed {
        let entries =
            services.storage().entries(&StorageKey::new(owner, &task.id), FAILURE_ENTRY).await?;
        let cause = entries.first().and_then(|(_, json)| serde_json::from_str(json).ok());
        task.metadata
            .insert(FAILURE_KEY.to_owned(), cause.unwrap_or_else(|| task.status.text().into()));
    }
    Ok(())
}

/// Adds a workflow's steps to an operator's copy of its task. They may be many, so only GetTask does.
pub(super) async fn add_steps(
    services: &Services,
    key: &StorageKey,
    task: &mut Arc<Task>,
) -> Result<(), A2AError> {
    let entries = services.storage().entries(key, STEP_PREFIX).await?;
    if !entries.is_empty() {
        let steps = step_summaries(&entries).and_then(serde_json::to_value).map_err(|cause| {
            A2AError::new(ErrorKind::Internal, "the task's steps cannot be read").with_source(cause)
        })?;
        Arc::make_mut(task).metadata.insert(StepSummary::METADATA_KEY.to_owned(), steps);
    }
    Ok(())
}
