//! The way from the writer to the store, and from there to the readers.
//!
//! In memory each step is stored at once. On a database, events gather in the outbox while the
//! previous commit is in flight, so that a fast executor does not wait for the disk at every chunk.

use std::borrow::Cow;
use std::sync::Arc;

use a2akit_core::{A2AError, Event, Message, TaskState};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::log::{Entry, Item};
use super::turn::Stopped;
use super::writer::Writer;
use super::{Engine, LiveTask, detached};
use crate::storage::{Commit, Lease, Outcome, Release, StorageKey};

/// An executor that gets this far ahead of the store waits for it. More would make the transactions
/// that other tasks share with a burst longer.
const OUTBOX_BYTES: usize = 64 << 10;

/// What has been accepted and not yet handed to the store.
#[derive(Default)]
pub(super) struct Outbox {
    events: Vec<Event>,
    earlier_state: Option<TaskState>,
    bytes: usize,
    /// For the log: each item with its version and its size.
    shown: Vec<(Item, u64, usize)>,
    pub(super) messages: Vec<Arc<Message>>,
    pub(super) has_webhooks: bool,
    /// For the turn's retry key.
    pub(super) outcome: Option<Outcome>,
    pub(super) is_new_work: bool,
}

impl Outbox {
    fn is_empty(&self) -> bool {
        self.events.is_empty()
            && self.messages.is_empty()
            && !self.has_webhooks
            && self.outcome.is_none()
    }
}

/// What is due once a commit is stored.
struct Receipt {
    shown: Vec<(Item, u64, usize)>,
    version: u64,
    outcome: Option<Outcome>,
}

type Stored = Shared<BoxFuture<'static, Result<(), A2AError>>>;

/// A commit that is being stored while the writer goes on.
pub(super) struct Flight(Receipt, Stored);

/// The log's item for an event. Streams do not repeat the caller's own messages.
pub(super) fn to_show(event: Cow<'_, Event>, bytes: usize) -> Option<Item> {
    let is_update = matches!(*event, Event::StatusUpdate(_) | Event::ArtifactUpdate(_));
    is_update.then(|| Item::Event(Entry::with_size(event.into_owned().into(), bytes)))
}

impl Writer<'_> {
    /// Adds an event that the ledger has just counted.
    pub(super) fn enqueue(&mut self, event: Event, earlier_state: Option<TaskState>, bytes: usize) {
        // Where events wait, a reader may come whose snapshot does not have them yet.
        let is_read = self.gathers() || self.live.log.lock().has_readers();
        let version = self.version();
        let outbox = &mut self.state.outbox;
        if outbox.events.is_empty() {
            outbox.earlier_state = earlier_state;
        }
        if let Some(status) = event.status() {
            outbox.messages.extend(status.message.as_deref().cloned().map(Arc::new));
            let meters = self.live.engine.meters.as_ref();
            meters
                .filter(|_| earlier_state != Some(status.state))
                .inspect(|it| it.count_state(status.state));
        }
        if is_read {
            outbox.bytes += bytes;
            outbox
                .shown
                .extend(to_show(Cow::Borrowed(&event), bytes).map(|item| (item, version, bytes)));
        }
        outbox.events.push(event);
    }

    fn gathers(&self) -> bool {
        self.live.engine.has_coordinator()
    }

    /// Whether the executor may go on before the outbox is stored.
    pub(super) fn may_run_ahead(&self) -> bool {
        self.gathers() && self.state.outbox.bytes < OUTBOX_BYTES
    }

    /// Stores and shows everything. Its future must not be dropped.
    pub(super) async fn flush(&mut self) -> Result<(), A2AError> {
        self.flush_and_release(false).await
    }

    pub(super) async fn flush_and_release(&mut self, releases: bool) -> Result<(), A2AError> {
        self.land().await?;
        let Some((commit, receipt)) = self.take_off(releases) else { return Ok(()) };
        let stored = self.live.engine.storage.commit(commit).await;
        self.arrive(receipt, stored)
    }

    /// Waits for the commit in flight, and shows it. Its future must not be dropped.
    pub(super) async fn land(&mut self) -> Result<(), A2AError> {
        let Some(Flight(receipt, stored)) = self.state.flight.take() else { return Ok(()) };
        let stored = stored.await;
        self.arrive(receipt, stored)
    }

    fn take_off(&mut self, releases: bool) -> Option<(Commit, Receipt)> {
        let has_ended = self
            .state
            .ledger
            .as_ref()
            .is_some_and(|ledger| ledger.state.is_terminal() && ledger.webhooks.is_empty());
        let releases = self.state.lease.is_some()
            && (releases || has_ended && !self.state.outbox.events.is_empty());
        if self.state.outbox.is_empty() && !releases {
            return None;
        }
        let context = self.context().unwrap_or(&self.live.key).clone();
        let mut commit = Commit::new(self.live.key.clone(), context);
        let (version, gathers, state) = (self.version(), self.gathers(), &mut *self.state);
        let outbox = std::mem::take(&mut state.outbox);
        if let Some(ledger) = &state.ledger {
            commit.version = ledger.version - outbox.events.len() as u64;
            commit.size = ledger.size();
            commit.webhooks = outbox.has_webhooks.then(|| ledger.webhooks.clone());
        }
        if gathers && let (Some(claim), Some(outcome)) = (&state.retry_key, &outbox.outcome) {
            commit.answer = Some(Box::new((claim.key().clone(), outcome.clone())));
        }
        commit.lease = state.lease;
        if releases {
            let is_at_rest = state.ledger.as_ref().is_none_or(|ledger| ledger.is_at_rest());
            let is_finished = is_at_rest && !state.is_in_doubt;
            commit.release =
                Some(if is_finished { Release::Finished } else { Release::Unfinished });
            (state.lease, state.wanted_since) = (None, None);
        } else if let Some(lease) = &mut state.lease {
            lease.is_recorded |= !outbox.events.is_empty();
        }
        (commit.events, commit.messages) = (outbox.events, outbox.messages);
        (commit.earlier_state, commit.is_new_work) = (outbox.earlier_state, outbox.is_new_work);
        Some((commit, Receipt { shown: outbox.shown, version, outcome: outbox.outcome }))
    }

    fn arrive(&mut self, receipt: Receipt, stored: Result<(), A2AError>) -> Result<(), A2AError> {
        stored.inspect_err(|error| self.break_off(error.clone()))?;
        if !receipt.shown.is_empty() {
            self.show_all(receipt.shown);
        }
        self.state.shown_version = self.state.shown_version.max(receipt.version);
        if let (Some(claim), Some(outcome)) = (&mut self.state.retry_key, receipt.outcome) {
            claim.resolve(outcome);
        }
        Ok(())
    }

    /// Forgets what was not stored, and stops the turn, whose later events would leave a gap.
    pub(super) fn break_off(&mut self, error: A2AError) {
        let state = &mut *self.state;
        (state.outbox, state.flight, state.ledger) = Default::default();
        state.is_in_doubt = true;
        if let Some(turn) = &mut state.turn {
            turn.stop(Stopped("The agent's work could not be stored."));
            turn.failure = Some(error.clone());
        }
        // Whoever gets the lease next fails the task and serves its webhooks.
        if self.gathers() {
            self.stop_deliveries();
            self.state.mirror = None;
            self.abort(error);
        }
    }
}

/// Whatever a holder of the writer leaves behind, unstored events or an idle lease, is seen to.
impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let mut is_idle = self.state.lease.is_some() && self.is_idle();
        if is_idle && self.state.outbox.is_empty() {
            is_idle = self.state.lease.take_if(|lease| !lease.is_recorded).is_none();
        }
        if (is_idle || !self.state.outbox.is_empty())
            && !self.state.is_flushing
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            self.state.is_flushing = true;
            runtime.spawn(flush_behind(self.live.clone()));
        }
    }
}

async fn flush_behind(live: Arc<LiveTask>) {
    loop {
        let mut writer = live.writer().await;
        // A failure has been told to everyone whom it concerns.
        _ = writer.land().await;
        let is_idle = writer.is_idle();
        let Some((commit, receipt)) = writer.take_off(is_idle) else {
            writer.state.is_flushing = false;
            return;
        };
        let storage = live.engine.storage.clone();
        let stored = async move { storage.commit(commit).await }.boxed().shared();
        writer.state.flight = Some(Flight(receipt, stored.clone()));
        drop(writer);
        _ = stored.await;
    }
}

impl Engine {
    /// Waits until the store has all that has been sent to a task, and gives its lease.
    pub(crate) async fn catch_store_up(
        self: &Arc<Self>,
        task: StorageKey,
    ) -> Result<Option<Lease>, A2AError> {
        if !self.has_coordinator() {
            return Ok(None);
        }
        let live = self.live_task(task);
        detached::finish(async move {
            let mut writer = live.writer().await;
            writer.flush().await?;
            let failure = writer.state.turn.as_ref().and_then(|turn| turn.failure.clone());
            failure.map_or(Ok(writer.state.lease), Err)
        })
        .await
    }
}
