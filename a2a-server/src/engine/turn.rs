//! A message on its way through the engine, from its acceptance to the end of its turn.

use std::sync::Arc;

use a2akit_core::{A2AError, Id, Message, Metadata, Task};
use tokio::sync::oneshot;

use super::event_log::Reader;
use super::idempotency::Claim;
use super::turn_limit::TurnPermit;
use crate::executor::Turn;
use crate::handler::CallInfo;
use crate::storage::{StoredTask, Webhook};
use crate::telemetry::TurnWatch;

/// When the sender of a message wants its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// When the task has ended or waits.
    UntilSettled,
    /// As soon as there is a task.
    ForTask,
    /// As soon as there is a task, and then each event.
    ForStream,
}

/// What the sender of a message is told.
pub(super) enum Reply {
    Message(Arc<Message>),
    /// The task, and for a stream a reader of the events after it.
    Task(StoredTask, Option<Reader>),
    /// The message is stored, and may run later or on another replica. The task has the outcome.
    Stored,
}

/// The sender of a message, until it is answered.
pub(super) struct Waiter {
    pub(super) wait: Wait,
    pub(super) reply: oneshot::Sender<Result<Reply, A2AError>>,
}

/// A turn that has been accepted.
pub(super) struct Accepted {
    pub(super) turn: Arc<Turn>,
    pub(super) waiter: Option<Waiter>,
    pub(super) claim: Option<Claim>,
    /// The message's webhook, if the task did not exist yet to attach it to.
    pub(super) webhook: Option<Box<Webhook>>,
    /// Goes to the executor's run. A turn that is taken from the store gets one when it starts.
    pub(super) admission: Option<(TurnPermit, TurnWatch)>,
    /// Whether the task existed when the message arrived.
    pub(super) had_task: bool,
    /// Its id in the task's stored queue, if it could not start at once.
    pub(super) queue_id: Option<Id>,
    /// Whether the commit that adds it to that queue is stored.
    pub(super) is_stored: bool,
    /// Whether the executor has sent an event.
    pub(super) has_sent: bool,
}

impl Accepted {
    /// A turn that nobody waits for.
    pub(super) fn new(turn: Turn) -> Box<Self> {
        Box::new(Self {
            turn: Arc::new(turn),
            waiter: None,
            claim: None,
            webhook: None,
            admission: None,
            had_task: false,
            queue_id: None,
            is_stored: false,
            has_sent: false,
        })
    }
}

/// A request to cancel a task.
pub(super) struct Cancel {
    pub(super) call: CallInfo,
    pub(super) metadata: Metadata,
    /// The task when the request arrived.
    pub(super) task: Arc<Task>,
    /// Told once the task has ended, in whatever state.
    pub(super) reply: oneshot::Sender<Result<(), A2AError>>,
}
