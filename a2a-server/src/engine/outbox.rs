//! Turns what happens to a task into commits, and checks each write against the task's limit.
//!
//! Like the state machine, this is pure.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use a2akit_core::{
    A2AError, Event, Id, Measure, Message, Metadata, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent, Timestamp,
};

use super::batches::{Batch, Batches, Receipt};
use super::errors;
use super::prepare::Ids;
use super::saved_request;
use super::summary::TaskSummary;
use super::turn::{Accepted, Reply, Wait, Waiter};
use crate::storage::{
    Answer, Commit, Lease, Outcome, QueuedMessage, Release, StorageKey, StoredTask, TaskHead,
};

type EntryChange = (String, Option<String>);

/// What is known of the task while this process holds it.
#[derive(Default)]
struct Held {
    context: Option<StorageKey>,
    /// Set once the task exists. It counts the events that are not stored yet.
    summary: Option<TaskSummary>,
    lease: Option<Lease>,
    is_released: bool,
    has_wake_up: bool,
    hands_over: bool,
    /// What entries and saved messages add to the task's size.
    private_bytes: usize,
    /// The sizes of the entries that this turn has written.
    entry_sizes: BTreeMap<String, usize>,
    /// Stored by `remember`, and still to reach streams with the next status.
    unsent_metadata: Metadata,
}

pub(super) struct Outbox {
    task: StorageKey,
    task_bytes: usize,
    is_durable: bool,
    held: Held,
    pub(super) batches: Batches,
}

impl Outbox {
    pub(super) fn new(task: StorageKey, task_bytes: usize, is_durable: bool) -> Self {
        Self { task, task_bytes, is_durable, held: Held::default(), batches: Batches::default() }
    }

    pub(super) fn task(&self) -> &StorageKey {
        &self.task
    }

    /// The task's state once everything is stored, or `None` if there is no task.
    pub(super) fn state(&self) -> Option<TaskState> {
        self.held.summary.as_ref().map(|summary| summary.state)
    }

    pub(super) fn version(&self) -> u64 {
        self.held.summary.as_ref().map_or(0, |summary| summary.version)
    }

    pub(super) fn fence(&self) -> Option<u64> {
        self.held.lease.map(|lease| lease.fence)
    }

    pub(super) fn has_wake_up(&self) -> bool {
        self.held.has_wake_up
    }

    /// Whether an executor may go on before what it has sent is stored.
    pub(super) fn has_room(&self) -> bool {
        !self.state().is_some_and(TaskState::is_settled) && !self.batches.is_full()
    }

    fn open(&mut self) -> &mut Batch {
        self.batches.open(|| {
            let context = self.held.context.as_ref().unwrap_or(&self.task).clone();
            let mut commit = Commit::new(self.task.clone(), context);
            commit.lease = self.held.lease.filter(|_| !self.held.is_released);
            commit
        })
    }

    pub(super) fn end_commit(&mut self, error: Option<&A2AError>) -> Option<Receipt> {
        let in_flight = self.batches.end_commit()?;
        let starts_turn = |receipt: &Receipt| receipt.is_new_work && receipt.queue_id.is_none();
        if error.is_none() && in_flight.releases {
            self.held.lease = None;
        } else if error.is_some_and(errors::is_refusal)
            && in_flight.receipt.as_ref().is_some_and(starts_turn)
        {
            // A turn that was refused has not recorded its lease.
            self.held.lease = in_flight.lease;
        }
        in_flight.receipt
    }

    /// Forgets the task and what is not stored of it, and gives the senders who wait for that.
    pub(super) fn discard(&mut self) -> Vec<Waiter> {
        // The lease may be another replica's by the time of a second release.
        let lease = self.held.lease.filter(|_| !self.batches.is_releasing());
        self.held = Held { lease, ..Held::default() };
        self.batches.discard()
    }

    // Holding the task.

    pub(super) fn hold(&mut self, lease: Option<Lease>, found: Option<(&StoredTask, &TaskHead)>) {
        self.held = Held { lease, ..Held::default() };
        if let Some((stored, head)) = found {
            self.held.context = Some(StorageKey::new(self.task.owner(), &stored.task.context_id));
            let size = head.size.unwrap_or_else(|| stored.task.size());
            self.held.summary = Some(TaskSummary::new(&stored.task, stored.version, size));
            self.held.has_wake_up = head.wake_at.is_some();
            self.held.private_bytes = head.entry_bytes;
        }
    }

    /// Gives the task's version if it was left with work to do.
    pub(super) fn forget_task(&mut self) -> Option<u64> {
        let version = Some(self.version()).filter(|_| self.held.hands_over);
        self.held = Held::default();
        version
    }

    /// Ends the lease with the next commit. Only the first call counts.
    pub(super) fn release(&mut self, release: Release) {
        if release == Release::Unfinished && !self.is_durable {
            // Such a store has no leases, so a wake-up that is due stands for an abandoned one.
            self.suspend(Timestamp::from_unix_millis(0));
        }
        if !self.held.is_released && self.held.lease.is_some_and(|lease| lease.is_recorded) {
            self.open().commit.release = Some(release);
        }
        self.held.is_released = true;
    }

    /// Lets the store hand the task out again. If this fails too, the replica has lost its leases.
    pub(super) fn release_after_failure(&mut self) {
        if self.held.lease.is_some_and(|lease| lease.is_recorded) {
            self.release(Release::Unfinished);
            self.open().is_ignored = true;
        }
    }

    pub(super) fn suspend(&mut self, wake_at: Option<Timestamp>) {
        self.open().commit.wake_at = Some(wake_at);
        self.held.has_wake_up = wake_at.is_some();
        self.held.hands_over = true;
    }

    pub(super) fn clear_wake_up(&mut self) {
        if mem::take(&mut self.held.has_wake_up) {
            self.open().commit.wake_at = Some(None);
        }
    }

    // The caller's side.

    /// Refuses a message whose idempotency key another replica may have taken over.
    fn check_claim(&self, run: &Accepted) -> Result<(), A2AError> {
        match (run.claim.as_ref().and_then(|claim| claim.fence), self.fence()) {
            (Some(claimed), Some(own)) if claimed != own && run.queue_id.is_none() => {
                Err(errors::lease_lost())
            }
            _ => Ok(()),
        }
    }

    /// Gives a message a commit of its own, so that refusing it loses nothing else.
    pub(super) fn enqueue(&mut self, run: &mut Accepted) -> Result<(), A2AError> {
        self.check_claim(run)?;
        self.batches.seal();
        let (task_id, queue_id) = (self.task.id().clone(), Id::random());
        self.answer_key(run, || Ok(Answer::Queued { task_id, queue_id: queue_id.clone() }));
        let request = saved_request::with_message(&run.turn.request);
        let batch = self.open();
        batch.commit.enqueued = Some(QueuedMessage { id: queue_id.clone(), request });
        batch.commit.is_new_work = true;
        self.batches.seal();
        run.queue_id = Some(queue_id);
        Ok(())
    }

    pub(super) fn dequeue(&mut self, queue_id: Id) {
        self.open().commit.dequeued.push(queue_id);
    }

    /// Adds a caller's message to its context, and to its task if there is one.
    pub(super) fn record_message(
        &mut self,
        run: &mut Accepted,
        task: Option<Arc<Task>>,
        needs_task: bool,
    ) -> Result<(), A2AError> {
        self.check_claim(run)?;
        let message = run.turn.request.message.clone();
        if let Some(task) = task {
            errors::unless_continuable(&message, &task)?;
            self.record(message.as_ref().clone().into(), true)?;
            self.link_to_task(run);
            // Clients stop at a task that is waiting, so the turn's stream must not open with one.
            self.set_status(TaskState::Working.into());
            run.turn.set_task(task);
        } else {
            self.held.context = Some(run.turn.request.context.clone());
            if needs_task {
                self.create_submitted(run)?;
            }
        }
        self.open().commit.messages.push(message);
        Ok(())
    }

    /// Closes the batch that has to be stored before the executor runs.
    pub(super) fn seal_start(&mut self, run: &mut Accepted) {
        self.clear_wake_up();
        // A message that is already stored has been acknowledged, so it waits out an outage.
        self.open().commit.is_new_work = !run.is_stored && run.queue_id.is_none();
        if run.waiter.as_ref().is_some_and(|waiter| waiter.wait != Wait::UntilSettled) {
            self.answer_if_due(run);
        }
        self.batches.seal();
    }

    /// Gives the turn's idempotency key its outcome, unless it got one when it was queued.
    pub(super) fn answer_key(&mut self, run: &Accepted, outcome: impl FnOnce() -> Outcome) {
        if let (Some(claim), None) = (&run.claim, &run.queue_id) {
            self.open().commit.answer = Some(Box::new((claim.key().clone(), outcome())));
        }
    }

    fn link_to_task(&mut self, run: &mut Accepted) {
        if run.claim.is_some() {
            let task_id = self.task.id().clone();
            self.answer_key(run, || Ok(Answer::Task(task_id)));
        }
        if let Some(mut webhook) = run.webhook.take() {
            webhook.posted = self.version().saturating_sub(1);
            self.open().commit.webhook = Some(webhook);
        }
    }

    /// Answers the sender with the task as the open batch leaves it, if that is what it waits for.
    pub(super) fn answer_if_due(&mut self, run: &mut Accepted) {
        let Some(state) = self.state() else { return };
        let is_due = |waiter: &mut Waiter| state.is_settled() || waiter.wait != Wait::UntilSettled;
        if let Some(waiter) = run.waiter.take_if(is_due) {
            let history_length = run.turn.request.configuration.history_length;
            let batch = self.open();
            batch.history_length = history_length.map_or(usize::MAX, |length| length as usize);
            batch.reply(waiter, None);
        }
    }

    // The executor's side.

    /// Takes an event, entries, or both. If the event is refused, no entry is written.
    pub(super) fn record_write(
        &mut self,
        mut run: Option<&mut Accepted>,
        mut event: Option<Box<Event>>,
        entries: Option<Vec<EntryChange>>,
    ) -> Result<(), A2AError> {
        if let (None, Some(run)) = (&self.held.summary, &mut run) {
            let is_whole =
                |event: &mut Box<Event>| matches!(**event, Event::Message(_) | Event::Task(_));
            match event.take_if(is_whole).map(|event| *event) {
                Some(Event::Message(message)) => {
                    self.answer_with_message(run, message);
                    return Ok(());
                }
                Some(Event::Task(task)) => self.create(run, task)?,
                _ => self.create_submitted(run)?,
            }
            run.has_sent |= event.is_none();
            // A stream opens with the task as it was created.
            if run.waiter.as_ref().is_some_and(|waiter| waiter.wait == Wait::ForStream) {
                self.answer_if_due(run);
            }
        }
        if let Some(entries) = &entries {
            let growth = |(key, value): &EntryChange| {
                entry_size(key, value)
                    .saturating_sub(self.held.entry_sizes.get(key).copied().unwrap_or(0))
            };
            self.check_room(entries.iter().map(growth).sum())?;
        }
        if let Some(event) = event {
            self.record_event(*event)?;
            if let Some(run) = run {
                run.has_sent = true;
            }
        }
        if let Some(entries) = entries {
            for (key, value) in &entries {
                let size = entry_size(key, value);
                let earlier = self.held.entry_sizes.insert(key.clone(), size).unwrap_or(0);
                self.held.private_bytes = self.held.private_bytes + size - earlier;
            }
            self.put_entries(entries);
        }
        Ok(())
    }

    /// Writes entries whatever their size, so that a full task can still be suspended or failed.
    pub(super) fn put_entries(&mut self, entries: impl IntoIterator<Item = EntryChange>) {
        self.open().commit.entries.extend(entries);
    }

    pub(super) fn save_message(&mut self, message: Arc<Message>) -> Result<(), A2AError> {
        let bytes = message.size().memory();
        self.check_room(bytes)?;
        self.held.private_bytes += bytes;
        self.open().commit.messages.push(message);
        Ok(())
    }

    fn check_room(&self, bytes: usize) -> Result<(), A2AError> {
        let public = self.held.summary.as_ref().map_or(0, |summary| summary.size().memory());
        if bytes > 0 && public + self.held.private_bytes + bytes > self.task_bytes {
            return Err(errors::task_too_large(self.task_bytes));
        }
        Ok(())
    }

    fn answer_with_message(&mut self, run: &mut Accepted, mut message: Message) {
        let request = &run.turn.request;
        // A caller that has named a task knows its answer by that id.
        message.task_id.clone_from(&request.message.task_id);
        self.answer_key(run, || {
            let (context_id, message_id) =
                (request.context.id().clone(), message.message_id.clone());
            Ok(Answer::Message { context_id, message_id })
        });
        let message = Arc::new(message);
        let batch = self.open();
        batch.commit.messages.push(message.clone());
        if let Some(waiter) = run.waiter.take() {
            batch.reply(waiter, Some(Ok(Reply::Message(message))));
        }
        run.has_sent = true;
    }

    pub(super) fn create_submitted(&mut self, run: &mut Accepted) -> Result<(), A2AError> {
        let (id, context_id) = (self.task.id().clone(), run.turn.request.context.id().clone());
        self.create(run, Task { id, context_id, ..Task::new(TaskState::Submitted) })
    }

    fn create(&mut self, run: &mut Accepted, mut task: Task) -> Result<(), A2AError> {
        let asked = run.turn.request.message.as_ref().clone().task_id(&task.id);
        let said = task.status.message.as_deref().cloned();
        // The executor may have listed either message in the history itself.
        task.history.retain(|listed| {
            listed.message_id != asked.message_id
                && said.as_ref().is_none_or(|said| listed.message_id != said.message_id)
        });
        task.history.reserve_exact(1);
        task.history.push(asked);
        task.history.extend(said);

        let summary = TaskSummary::new(&task, 1, task.size());
        let size = summary.size();
        self.check_room(size.memory())?;
        self.held.summary = Some(summary);
        self.push(task.into(), None, size.bytes);
        self.link_to_task(run);
        Ok(())
    }

    /// Takes an executor's event for a task that exists.
    fn record_event(&mut self, event: Event) -> Result<(), A2AError> {
        match event {
            Event::Message(message) => {
                let status = TaskStatus::new(TaskState::Completed).message(message);
                self.record(self.status_update(status), true)
            }
            // A stream has one Task, at its start, so a later one becomes the updates that it implies.
            Event::Task(Task { id: task_id, context_id, status, artifacts, metadata, .. }) => {
                for artifact in artifacts {
                    let (task_id, context_id) = (task_id.clone(), context_id.clone());
                    let update = TaskArtifactUpdateEvent {
                        task_id,
                        context_id,
                        artifact,
                        ..Default::default()
                    };
                    self.record(update.into(), true)?;
                }
                self.record(
                    TaskStatusUpdateEvent { task_id, context_id, status, metadata }.into(),
                    true,
                )
            }
            update => self.record(update, true),
        }
    }

    fn status_update(&self, status: TaskStatus) -> Event {
        let context = self.held.context.as_ref().unwrap_or(&self.task);
        Ids { task: self.task.id(), context: context.id() }.status_update(status)
    }

    /// Sets a status of the engine's own. It is not limited, so that a full task can still end.
    pub(super) fn set_status(&mut self, status: TaskStatus) {
        _ = self.record(self.status_update(status), false);
    }

    fn record(&mut self, mut event: Event, is_limited: bool) -> Result<(), A2AError> {
        let held = &mut self.held;
        let summary =
            held.summary.as_mut().ok_or_else(|| A2AError::task_not_found(self.task.id()))?;
        let room = if is_limited {
            self.task_bytes.saturating_sub(held.private_bytes)
        } else {
            usize::MAX
        };
        let earlier_state = summary.state;
        let bytes = summary
            .apply(&mut event, room)
            .ok_or_else(|| errors::task_too_large(self.task_bytes))?;
        if let Event::StatusUpdate(update) = &mut event {
            if update.status.state == TaskState::Unspecified {
                held.unsent_metadata.extend(update.metadata.clone());
            } else if !held.unsent_metadata.is_empty() {
                held.unsent_metadata.append(&mut update.metadata);
                update.metadata = mem::take(&mut held.unsent_metadata);
            }
        }
        self.push(event, Some(earlier_state), bytes);
        Ok(())
    }

    /// Adds an event that the summary has just counted.
    fn push(&mut self, event: Event, earlier_state: Option<TaskState>, bytes: usize) {
        let Some(summary) = &self.held.summary else { return };
        let (version, size, has_ended) =
            (summary.version, summary.size(), summary.state.is_terminal());
        let batch = self.open();
        let commit = &mut batch.commit;
        if commit.events.is_empty() {
            commit.version = version - 1;
            commit.earlier_state = earlier_state;
        }
        if let Some(message) = event.status().and_then(|status| status.message.as_deref()) {
            commit.messages.push(Arc::new(message.clone()));
        }
        commit.size = size;
        commit.events.push(event);
        batch.bytes += bytes;
        // The store records a new lease with the first events that are written under it.
        if let Some(lease) = &mut self.held.lease {
            lease.is_recorded = true;
        }
        if has_ended {
            self.clear_wake_up();
            self.release(Release::Finished);
        }
    }
}

fn entry_size(key: &str, value: &Option<String>) -> usize {
    value.as_ref().map_or(0, |value| key.len() + value.len())
}
