//! Taking the right to write a task, where replicas share a store.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use a2akit_core::{A2AError, ErrorKind, Id, TaskState, TaskStatus};
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;

use super::LiveTask;
use super::writer::Writer;
use crate::storage::{Acquired, Coordinator, Errand, Lease, Ticket};

/// How long a post may keep the lease from another replica. Cutting it short may double it.
const LAST_POST: Duration = Duration::from_secs(2);

pub(super) const INTERRUPTED: &str =
    "The server crashed or lost its store before the work was done.";

pub(crate) fn unix_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

/// The pauses between tries at something that another replica has, usually only for a moment.
pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(2))
        .with_max_delay(Duration::from_millis(200))
        .without_max_times()
        .build()
}

/// The error for an errand that the task's holder has tried in vain.
pub(super) fn undone(errand: &str) -> A2AError {
    let problem = format!("the replica that runs the task could not {errand}; try again");
    A2AError::new(ErrorKind::Unavailable, problem)
}

/// A ticket that leaves the queue when its wait is over.
struct Waiting<'a> {
    ticket: Ticket,
    coordinator: &'a dyn Coordinator,
    live: &'a LiveTask,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.ticket.is_queued {
            self.coordinator.withdraw(&self.ticket.id);
        }
        if self.ticket.errand == Some(Errand::Turn) {
            self.live.is_held_elsewhere.store(false, Relaxed);
        }
    }
}

impl LiveTask {
    /// Waits for the task's lease, and gives the writer under it. `None` means that the replica which
    /// holds it has done the errand, or with no errand, that another has it.
    ///
    /// `since` is when the request arrived, if that was earlier. The future must not be dropped.
    pub(super) async fn hold<'a>(
        self: &'a Arc<Self>,
        errand: Option<Errand>,
        since: Option<i64>,
    ) -> Result<Option<Writer<'a>>, A2AError> {
        let Some(coordinator) = self.engine.coordinator() else {
            return Ok(Some(self.writer().await));
        };
        let (id, task, since) = (Id::random(), self.key.clone(), since.unwrap_or_else(unix_micros));
        let ticket = Ticket { id, task, since, errand, is_queued: false };
        Box::pin(self.wait_for_lease(Waiting { ticket, coordinator, live: self })).await
    }

    async fn wait_for_lease<'a>(
        self: &'a Arc<Self>,
        mut waiting: Waiting<'a>,
    ) -> Result<Option<Writer<'a>>, A2AError> {
        let (ticket, coordinator) = (&mut waiting.ticket, waiting.coordinator);
        let is_turn = ticket.errand == Some(Errand::Turn);
        for pause in pauses() {
            let mut writer = self.writer().await;
            let is_in_doubt = writer.state.is_in_doubt;
            writer.flush_and_release(is_in_doubt).await?;
            // Another replica's turn may have come before this one, so both queue for the lease.
            let steps_back = is_turn && writer.is_wanted();
            if writer.state.lease.is_some() && !steps_back {
                return Ok(Some(writer));
            }
            match coordinator.acquire(ticket).await? {
                Acquired::Granted(lease) => {
                    writer.take_over(lease).await?;
                    // Failing the task may have ended the lease again.
                    if writer.state.lease.is_some() || ticket.errand.is_none() {
                        return Ok(Some(writer));
                    }
                }
                Acquired::Held if ticket.errand.is_some() => {
                    ticket.is_queued = true;
                    self.is_held_elsewhere.fetch_or(is_turn, Relaxed);
                }
                Acquired::Held | Acquired::Done => break,
            }
            drop(writer);
            self.engine.turns.refuse_if_stopping()?;
            tokio::time::sleep(pause).await;
        }
        Ok(None)
    }

    /// The writer of a task whose id has just been made up, so that nobody else can have it.
    pub(super) async fn hold_new<'a>(self: &'a Arc<Self>) -> Writer<'a> {
        let mut writer = self.writer().await;
        let unrecorded = |it: &dyn Coordinator| Lease { fence: it.fence(), is_recorded: false };
        writer.state.lease = self.engine.coordinator().map(unrecorded);
        writer
    }
}

impl Writer<'_> {
    /// Learns how the last holder left the task, and does what that one left undone.
    async fn take_over(&mut self, lease: Lease) -> Result<(), A2AError> {
        (self.state.lease, self.state.is_in_doubt) = (Some(lease), true);
        self.catch_up().await?;
        let task = self.load().await?;
        if self.state.ledger.as_ref().is_some_and(|ledger| !ledger.is_at_rest()) {
            self.start_deliveries();
        }
        if self.task_state().is_none_or(TaskState::is_settled) {
            self.just_read = Some(task);
            return Ok(());
        }
        tracing::warn!(task = %self.live.key.id(), "the task was interrupted, and has failed");
        self.set_status(TaskStatus::new(TaskState::Failed).message(INTERRUPTED), false)?;
        self.flush().await
    }

    /// Whether the lease should go to a turn that waits on another replica.
    pub(super) fn is_wanted(&self) -> bool {
        self.state.wanted_since.is_some() && !self.is_active()
    }

    /// Hears of a turn that waits on another replica. Webhooks stop after the post that is under
    /// way, and the next holder posts the rest.
    pub(super) fn note_wanted(&mut self) {
        match self.state.wanted_since.filter(|_| !self.is_active()) {
            Some(since) if since.elapsed() > LAST_POST => self.stop_deliveries(),
            Some(_) => {}
            None => self.state.wanted_since = self.state.lease.map(|_| Instant::now()),
        }
    }

    /// Whether nothing here needs the lease any more.
    pub(super) fn is_idle(&self) -> bool {
        let (live, state) = (self.live, &self.state);
        // The next turn here must have its ticket before the others can take the lease.
        let has_stepped_back = self.is_wanted() && live.is_held_elsewhere.load(Relaxed);
        let is_next_here = live.turns.load(Relaxed) > 0 && !has_stepped_back;
        state.turn.is_none() && !state.is_cancelling && state.deliveries.is_empty() && !is_next_here
    }
}
