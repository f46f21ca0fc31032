//! The commits that a task has ready for the store.
//!
//! A task has one commit in flight at a time. What comes meanwhile is gathered into the next, so a
//! fast executor does not wait for the disk at every chunk. Like the state machine, this is pure.

use std::collections::VecDeque;

use a2akit_core::{A2AError, Id};

use super::turn::{Reply, Waiter};
use crate::storage::{Commit, Lease};

/// An executor that gets this far ahead of the store waits for it. More would make the transactions
/// that other tasks share with a burst longer.
const RUN_AHEAD_BYTES: usize = 64 << 10;

/// A waiter with its reply. With none, it gets the task as the commit left it.
type PendingReply = (Waiter, Option<Result<Reply, A2AError>>);

/// One commit that is being put together.
pub(super) struct Batch {
    pub(super) commit: Commit,
    /// About the length of its events' JSON.
    pub(super) bytes: usize,
    /// Whether the task is to be read after the commit.
    pub(super) reads_task: bool,
    /// How much of its history is wanted then.
    pub(super) history_length: usize,
    /// Whether nothing follows from its success or failure.
    pub(super) is_ignored: bool,
    number: u64,
    /// Whether what comes later belongs in the next batch.
    is_sealed: bool,
    waiter: Option<PendingReply>,
}

impl Batch {
    /// Closes the batch, and has a sender answered once it is stored.
    pub(super) fn reply(&mut self, waiter: Waiter, reply: Option<Result<Reply, A2AError>>) {
        self.reads_task = reply.is_none();
        self.waiter = Some((waiter, reply));
        self.is_sealed = true;
    }
}

/// What follows from a commit.
pub(super) struct Receipt {
    pub(super) waiter: Option<PendingReply>,
    /// The message that it adds to the stored queue. Such a commit does nothing else.
    pub(super) queue_id: Option<Id>,
    pub(super) is_new_work: bool,
}

pub(super) struct InFlight {
    number: u64,
    pub(super) lease: Option<Lease>,
    pub(super) releases: bool,
    pub(super) receipt: Option<Receipt>,
}

/// Batches are numbered from one, so that a writer can wait for its own.
#[derive(Default)]
pub(super) struct Batches {
    ready: VecDeque<Box<Batch>>,
    in_flight: Option<InFlight>,
    opened: u64,
    finished: u64,
}

impl Batches {
    pub(super) fn is_empty(&self) -> bool {
        self.in_flight.is_none() && self.ready.is_empty()
    }

    /// Whether a commit could start.
    pub(super) fn is_ready(&self) -> bool {
        self.in_flight.is_none() && !self.ready.is_empty()
    }

    /// Whether a caller waits for the next commit.
    pub(super) fn is_awaited(&self) -> bool {
        self.ready.front().is_some_and(|batch| batch.is_sealed)
    }

    pub(super) fn is_full(&self) -> bool {
        self.ready.back().is_some_and(|batch| batch.bytes >= RUN_AHEAD_BYTES)
    }

    pub(super) fn is_releasing(&self) -> bool {
        self.in_flight.as_ref().is_some_and(|in_flight| in_flight.releases)
    }

    /// The number of the last batch, unless all are finished.
    pub(super) fn latest(&self) -> Option<u64> {
        Some(self.opened).filter(|number| *number > self.finished)
    }

    /// Every batch up to this number is stored or lost.
    pub(super) fn finished(&self) -> u64 {
        self.finished
    }

    /// The batch that takes what comes next. `empty` makes its commit, if it is a new one.
    pub(super) fn open(&mut self, empty: impl FnOnce() -> Commit) -> &mut Batch {
        if self.ready.back().is_none_or(|batch| batch.is_sealed) {
            self.opened += 1;
            self.ready.push_back(Box::new(Batch {
                commit: empty(),
                bytes: 0,
                reads_task: false,
                history_length: usize::MAX,
                is_ignored: false,
                number: self.opened,
                is_sealed: false,
                waiter: None,
            }));
        }
        let last = self.ready.len() - 1;
        &mut self.ready[last]
    }

    pub(super) fn seal(&mut self) {
        if let Some(batch) = self.ready.back_mut() {
            batch.is_sealed = true;
        }
    }

    /// Sends a reply once the open batch is stored. Gives it back if there is no such batch.
    pub(super) fn reply_with_open(
        &mut self,
        waiter: Waiter,
        reply: Result<Reply, A2AError>,
    ) -> Option<(Waiter, Result<Reply, A2AError>)> {
        let Some(batch) = self.ready.back_mut().filter(|batch| !batch.is_sealed) else {
            return Some((waiter, reply));
        };
        batch.reply(waiter, Some(reply));
        None
    }

    pub(super) fn start_commit(&mut self) -> Option<Box<Batch>> {
        let mut batch = self.ready.pop_front()?;
        let (waiter, commit) = (batch.waiter.take(), &batch.commit);
        let queue_id = commit.enqueued.as_ref().map(|queued| queued.id.clone());
        self.in_flight = Some(InFlight {
            number: batch.number,
            lease: commit.lease,
            releases: commit.release.is_some(),
            receipt: (!batch.is_ignored).then_some(Receipt {
                waiter,
                queue_id,
                is_new_work: commit.is_new_work,
            }),
        });
        Some(batch)
    }

    pub(super) fn end_commit(&mut self) -> Option<InFlight> {
        let in_flight = self.in_flight.take()?;
        self.finished = self.finished.max(in_flight.number);
        Some(in_flight)
    }

    /// Forgets what is not stored, except messages for the queue, and gives those who wait for it.
    pub(super) fn discard(&mut self) -> Vec<Waiter> {
        let mut waiters = Vec::new();
        if let Some(in_flight) = &mut self.in_flight {
            let receipt = in_flight.receipt.take_if(|receipt| receipt.queue_id.is_none());
            waiters.extend(receipt.and_then(|receipt| receipt.waiter));
        }
        self.ready.retain_mut(|batch| {
            waiters.extend(batch.waiter.take());
            batch.commit.enqueued.is_some()
        });
        self.finished = self.opened;
        waiters.into_iter().map(|(waiter, _)| waiter).collect()
    }
}
