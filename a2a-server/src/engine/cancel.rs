//! Cancelling a task.

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, Metadata, Task, TaskState};
use tokio::sync::oneshot;

use super::commands::Command;
use super::errors;
use super::owner::Owners;
use super::streams::wait_for_commits;
use super::turn::Cancel;
use crate::handler::CallInfo;
use crate::storage::StorageKey;

/// Gives the cancelled task. Once its owner has the request, hanging up changes nothing.
pub(super) async fn cancel(
    owners: &Arc<Owners>,
    key: &StorageKey,
    call: CallInfo,
    metadata: Metadata,
) -> Result<Arc<Task>, A2AError> {
    let (services, owner) = (&owners.services, owners.of(key));
    let not_cancelable = |state| errors::has_ended(ErrorKind::TaskNotCancelable, key.id(), state);
    // The executor's `cancel` gets this task, and may need what the turn has just remembered.
    wait_for_commits(&owner).await?;
    let task = services.stored(key).await?.task;
    if task.state().is_terminal() {
        return Err(not_cancelable(task.state()));
    }
    let (reply, ended) = oneshot::channel();
    owner.notify(Command::Cancel(Box::new(Cancel { call, metadata, task, reply })));
    ended.await.unwrap_or_else(|_| Err(errors::shutting_down()))?;
    let task = services.stored(key).await?.task;
    if task.state() == TaskState::Canceled { Ok(task) } else { Err(not_cancelable(task.state())) }
}
