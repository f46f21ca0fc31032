//! Checks an executor's event, and fills in what the executor may leave out.

use a2akit_core::{
    A2AError, Artifact, ErrorKind, Event, Id, Message, Role, Size, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};

use super::errors::invalid_event;
use crate::Limits;
use crate::limits::too_large;

/// The ids that a turn's events must carry.
#[derive(Clone, Copy)]
pub(super) struct Ids<'a> {
    pub(super) task: &'a Id,
    pub(super) context: &'a Id,
}

pub(super) fn check_limits(size: Size, limits: &Limits) -> Result<(), A2AError> {
    if size.bytes > limits.request_bytes {
        return Err(too_large("the agent's event", "request_bytes", limits.request_bytes));
    }
    if size.depth > limits.json_depth {
        let message =
            format!("the agent's data nests deeper than {} levels (json_depth)", limits.json_depth);
        return Err(A2AError::new(ErrorKind::LimitExceeded, message));
    }
    Ok(())
}

impl Ids<'_> {
    pub(super) fn prepare(self, event: &mut Event) -> Result<(), A2AError> {
        let (task_id, context_id) = match event {
            Event::Message(message) => return self.prepare_message(message),
            Event::Task(task) => {
                self.prepare_status(&mut task.status)?;
                task.artifacts.iter_mut().try_for_each(prepare_artifact)?;
                task.history.iter_mut().try_for_each(fill_message)?;
                (&mut task.id, &mut task.context_id)
            }
            Event::StatusUpdate(update) => {
                // An update with metadata and no status at all leaves the status as it is.
                if update.metadata.is_empty() || update.status != TaskStatus::default() {
                    self.prepare_status(&mut update.status)?;
                }
                (&mut update.task_id, &mut update.context_id)
            }
            Event::ArtifactUpdate(update) => {
                prepare_artifact(&mut update.artifact)?;
                (&mut update.task_id, &mut update.context_id)
            }
        };
        fill_id("task", task_id, self.task)?;
        fill_id("context", context_id, self.context)
    }

    /// The event for a status that the engine sets.
    pub(super) fn status_update(self, mut status: TaskStatus) -> Event {
        // The engine's own statuses are well formed, and this only fills in their ids.
        _ = self.prepare_status(&mut status);
        let (task_id, context_id) = (self.task.clone(), self.context.clone());
        TaskStatusUpdateEvent { task_id, context_id, ..TaskStatusUpdateEvent::new(status) }.into()
    }

    fn prepare_status(self, status: &mut TaskStatus) -> Result<(), A2AError> {
        if status.state == TaskState::Unspecified {
            return Err(invalid_event("the agent sent a status with no state"));
        }
        status.message.as_deref_mut().map_or(Ok(()), |message| self.prepare_message(message))
    }

    /// A message is often a peer's answer that is being passed on, so its own ids give way.
    fn prepare_message(self, message: &mut Message) -> Result<(), A2AError> {
        message.role = Role::Agent;
        message.task_id = Some(self.task.clone());
        message.context_id = Some(self.context.clone());
        fill_message(message)
    }
}

fn fill_message(message: &mut Message) -> Result<(), A2AError> {
    if message.parts.is_empty() {
        return Err(invalid_event("the agent sent a message with no parts"));
    }
    if message.message_id.is_empty() {
        message.message_id = Id::random();
    }
    if message.role == Role::Unspecified {
        message.role = Role::Agent;
    }
    Ok(())
}

fn prepare_artifact(artifact: &mut Artifact) -> Result<(), A2AError> {
    if artifact.parts.is_empty() {
        return Err(invalid_event("the agent sent an artifact with no parts"));
    }
    if artifact.artifact_id.is_empty() {
        artifact.artifact_id = Id::random();
    }
    Ok(())
}

fn fill_id(what: &str, given: &mut Id, own: &Id) -> Result<(), A2AError> {
    if !given.is_empty() && given != own {
        return Err(invalid_event(format!(
            "the agent sent an event for another {what} than its own; pass another \
             agent's event on with `forward`"
        )));
    }
    given.clone_from(own);
    Ok(())
}
