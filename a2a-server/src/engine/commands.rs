//! What goes into a task's state machine, and what comes out.

use std::sync::Arc;

use a2akit_core::{A2AError, TaskState};
use tokio::sync::oneshot;

use super::batches::Batch;
use super::saved_request::SavedTurn;
use super::turn::{Accepted, Cancel, Reply, Waiter};
use super::turn_limit::TurnPermit;
use crate::executor::{Turn, Write};
use crate::storage::{Lease, LeasePurpose, StoredTask, TaskHead};
use crate::telemetry::TurnWatch;

/// Everything that can happen to a task.
pub(super) enum Command<'a> {
    /// The first message of a task whose id was just made up, so that there is nothing to load.
    Create(Box<Accepted>, Option<Lease>),
    /// A message that names the task.
    Send(Box<Accepted>),
    Cancel(Box<Cancel>),
    /// The store says that the task needs an owner. The sender is dropped once that is seen to.
    Recover(oneshot::Sender<()>),
    /// A sender that does not block has waited long enough for its answer.
    Impatient,
    /// Something from the executor.
    Write(&'a Arc<Turn>, Write),
    /// The executor's `execute` or `cancel` has returned.
    Returned(&'a Arc<Turn>, anyhow::Result<()>),
    Loaded(Box<Loaded>),
    Committed(CommitResult),
    Flush,
    Retry,
    /// The replica has this fencing number now, so a lease under another is lost.
    Fenced(u64),
    /// The store no longer has the task.
    Expired,
    /// The grace period of a shutdown is over.
    Interrupt,
    /// Stop as a process that is killed would.
    Crash,
}

/// What came of an [`Effect::Commit`]. It brings the task if the batch asked for that.
pub(super) type CommitResult = Result<Option<Result<StoredTask, A2AError>>, A2AError>;

/// What came of an [`Effect::Load`].
pub(super) enum Loaded {
    Task(Option<Lease>, Option<Found>),
    /// Another replica comes first. The lease only fences this replica's writes to the queue.
    HeldElsewhere(Option<Lease>),
    Failed {
        lease: Option<Lease>,
        error: A2AError,
        may_retry: bool,
    },
}

/// A task as the store has it.
pub(super) struct Found {
    pub(super) task: StoredTask,
    pub(super) head: TaskHead,
    pub(super) saved_turn: SavedTurn,
    /// Whether its wake-up time has come.
    pub(super) is_due: bool,
}

/// What the owner has to do, in this order.
pub(super) enum Effect {
    /// Take the lease and read the task. Answered by `Loaded`.
    Load(LeasePurpose),
    /// Store the batch and then publish its events. Answered by `Committed`.
    Commit(Box<Batch>),
    /// Send `Flush` once the executor has had the chance to add more.
    FlushSoon,
    /// Send `Retry` after a pause that grows with this number of tries.
    RetryLater(u32),
    /// Call the executor. Answered by `Returned`, unless the run is stopped first.
    Run {
        turn: Arc<Turn>,
        admission: Option<(TurnPermit, TurnWatch)>,
        may_be_inline: bool,
    },
    /// Signal the turn's cancellation token.
    Signal(Arc<Turn>),
    /// Drop the turn's run. The error says that some of its writes were not stored.
    Stop(Arc<Turn>, Option<A2AError>),
    Reply(Waiter, Result<Reply, A2AError>),
    ReplyToCancel(Box<Cancel>, Result<(), A2AError>),
    /// Tell streams that the turn has ended with the task waiting, in this state and version.
    PauseStreams(TaskState, u64),
    AbortStreams(A2AError),
    /// The task was left at this version with work to do, which any replica may take up.
    HandOver(u64),
}
