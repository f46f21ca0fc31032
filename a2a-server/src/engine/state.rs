//! What happens to a task in this process, as a state machine: a [`Command`] moves it between
//! [`Phase`]s and gives [`Effect`]s, which the task's owner performs.
//!
//! Nothing here awaits, locks, or reads a clock or the store, so tests can try any order of commands.

use std::mem;
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, Id, Role, Task, TaskState, TaskStatus, Timestamp};
use tokio::sync::oneshot;

use super::batches::Receipt;
use super::commands::{Command, CommitResult, Effect, Found, Loaded};
use super::errors::{self, INTERRUPTED, SHUT_DOWN};
use super::outbox::Outbox;
use super::queue::{MessageQueue, refuse};
use super::saved_request::{self, SavedTurn};
use super::turn::{Accepted, Cancel, Reply, Wait, Waiter};
use crate::executor::{FAILURE_ENTRY, Turn, TurnReason, TurnRequest, Write};
use crate::storage::{LeasePurpose, Release, StorageKey, TaskHead};

/// The settings that decide transitions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub(super) task_bytes: usize,
    pub(super) queued_turns: usize,
    /// Whether the store outlives the process, and finds unfinished tasks by itself.
    pub(super) is_durable: bool,
    pub(super) is_resumable: bool,
}

/// The task is held from a successful load until the end of `Finishing`, so for one turn at a time.
enum Phase {
    Idle,
    /// The task is held by another replica, or the store is down. A `Retry` is on its way.
    BackingOff,
    /// The task's lease is being taken, and the task read.
    Loading,
    /// The turn's message is being stored.
    Starting(Box<Accepted>),
    Running(Box<Accepted>),
    /// The executor's `cancel` runs as `cleanup`, beside the turn that it cancels if there is one.
    Cancelling {
        cleanup: Arc<Turn>,
        run: Option<Box<Accepted>>,
    },
    /// The last commits are being stored.
    Finishing(Option<Box<Accepted>>),
}

pub(super) struct TaskMachine {
    rules: Rules,
    phase: Phase,
    outbox: Outbox,
    queue: MessageQueue,
    #[expect(clippy::vec_box, reason = "they arrive and leave boxed")]
    cancels: Vec<Box<Cancel>>,
    /// Whether the store may have work for the task that is in neither of those lists.
    needs_load: bool,
    recovery: Option<oneshot::Sender<()>>,
    /// Loads in a row that did not get the task.
    failed_loads: u32,
    is_flush_scheduled: bool,
    /// Whether the latest commit failed.
    has_failed: bool,
    effects: Vec<Effect>,
}

impl TaskMachine {
    pub(super) fn new(task: StorageKey, rules: Rules) -> Self {
        Self {
            rules,
            phase: Phase::Idle,
            outbox: Outbox::new(task, rules.task_bytes, rules.is_durable),
            queue: MessageQueue::default(),
            cancels: Vec::new(),
            needs_load: false,
            recovery: None,
            failed_loads: 0,
            is_flush_scheduled: false,
            has_failed: false,
            effects: Vec::new(),
        }
    }

    /// Takes a command, or refuses a `Send` or a `Write`. For a `Write`, gives the number of the
    /// batch that its writer must wait for, if it may not run ahead of the store.
    pub(super) fn handle(&mut self, command: Command<'_>) -> Result<Option<u64>, A2AError> {
        let is_write = matches!(command, Command::Write(..));
        let mut result = Ok(None);
        match command {
            Command::Create(run, lease) => {
                self.outbox.hold(lease, None);
                self.start(run, None);
            }
            Command::Send(run) => self.accept(run)?,
            Command::Cancel(cancel) => {
                self.cancels.push(cancel);
                self.end_backoff();
            }
            Command::Recover(done) if matches!(self.phase, Phase::Idle) => {
                self.needs_load = true;
                self.recovery = Some(done);
            }
            Command::Recover(_) => {}
            Command::Impatient => self.answer_impatient(),
            Command::Write(turn, write) => result = self.write(turn, write),
            Command::Returned(turn, outcome) => self.on_returned(turn, outcome),
            Command::Loaded(loaded) => self.on_loaded(*loaded),
            Command::Committed(committed) => self.on_committed(committed),
            Command::Flush => self.is_flush_scheduled = false,
            Command::Retry => self.end_backoff(),
            Command::Fenced(fence) => {
                if self.is_active() && self.outbox.fence().is_some_and(|own| own != fence) {
                    self.lose_task(errors::lease_lost(), None, false);
                }
            }
            Command::Expired => {
                let error = A2AError::task_not_found(self.task_id());
                self.effects.push(Effect::AbortStreams(error.clone()));
                if self.is_active() {
                    self.lose_task(error, None, false);
                }
            }
            Command::Interrupt => self.interrupt(),
            Command::Crash if self.is_active() => {
                self.lose_task(errors::shutting_down(), None, false);
                self.outbox.release(Release::Unfinished);
                self.needs_load = false;
            }
            Command::Crash => {}
        }
        self.advance();
        self.flush(is_write && matches!(result, Ok(None)));
        result
    }

    /// The effects of the commands so far.
    pub(super) fn effects(&mut self) -> std::vec::Drain<'_, Effect> {
        self.effects.drain(..)
    }

    pub(super) fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle) && self.outbox.batches.is_empty()
    }

    /// Whether the store has asked for the load that is under way.
    pub(super) fn is_recovering(&self) -> bool {
        self.recovery.is_some()
    }

    fn is_active(&self) -> bool {
        matches!(self.phase, Phase::Starting(_) | Phase::Running(_) | Phase::Cancelling { .. })
    }

    fn task_id(&self) -> &Id {
        self.outbox.task().id()
    }

    fn has_ended(&self) -> bool {
        self.outbox.state().is_some_and(TaskState::is_terminal)
    }

    /// Takes the turn out of the phase, which the caller then sets.
    fn take_run(&mut self) -> Option<Box<Accepted>> {
        match mem::replace(&mut self.phase, Phase::Idle) {
            Phase::Starting(run) | Phase::Running(run) => Some(run),
            Phase::Cancelling { run, .. } | Phase::Finishing(run) => run,
            Phase::Idle | Phase::BackingOff | Phase::Loading => None,
        }
    }

    /// Makes the transitions that follow from the state, whichever command led to it.
    fn advance(&mut self) {
        if matches!(self.phase, Phase::Finishing(_)) && self.outbox.batches.is_empty() {
            self.become_idle();
        }
        match self.phase {
            Phase::Idle if self.outbox.batches.is_empty() => self.load_if_needed(),
            Phase::Running(_) if !self.cancels.is_empty() => {
                if !self.has_ended() {
                    self.start_cancel(None);
                } else if self.outbox.batches.is_empty() {
                    self.answer_cancels(Ok(()));
                }
            }
            Phase::Starting(_) | Phase::Running(_)
                if !self.queue.is_empty() && !self.has_ended() =>
            {
                self.queue.store(&mut self.outbox, &mut self.effects);
            }
            _ => {}
        }
    }

    /// Starts the next commit, unless one is in flight.
    fn flush(&mut self, may_wait: bool) {
        if !self.outbox.batches.is_ready() {
            return;
        }
        if !may_wait || self.outbox.batches.is_awaited() {
            self.effects.extend(self.outbox.batches.start_commit().map(Effect::Commit));
        } else if !mem::replace(&mut self.is_flush_scheduled, true) {
            self.effects.push(Effect::FlushSoon);
        }
    }

    fn become_idle(&mut self) {
        let run = self.take_run();
        match self.outbox.state() {
            Some(state) if state.is_terminal() => self.answer_cancels(Ok(())),
            Some(state) if state.is_waiting() && run.is_some() => {
                self.effects.push(Effect::PauseStreams(state, self.outbox.version()));
            }
            _ => {}
        }
        self.effects.extend(self.outbox.forget_task().map(Effect::HandOver));
        self.recovery = None;
    }

    fn answer_cancels(&mut self, result: Result<(), A2AError>) {
        for cancel in self.cancels.drain(..) {
            self.effects.push(Effect::ReplyToCancel(cancel, result.clone()));
        }
    }

    // Messages that wait for their turn.

    fn accept(&mut self, run: Box<Accepted>) -> Result<(), A2AError> {
        let limit = self.rules.queued_turns;
        if self.queue.len() + usize::from(self.is_active()) > limit {
            return Err(errors::queue_full(self.task_id(), limit));
        }
        self.queue.push(run);
        self.end_backoff();
        Ok(())
    }

    fn end_backoff(&mut self) {
        if matches!(self.phase, Phase::BackingOff) {
            self.phase = Phase::Idle;
        }
    }

    fn answer_impatient(&mut self) {
        self.queue.acknowledge_stored(&mut self.effects);
        if let Phase::Running(run) = &mut self.phase
            && self.outbox.state().is_none()
            && !run.has_sent
            // A task that cannot be created is refused again with the executor's first event.
            && self.outbox.create_submitted(run).is_ok()
        {
            self.outbox.answer_if_due(run);
        }
    }

    // Loading the task, and choosing what to do with it.

    fn load_if_needed(&mut self) {
        let purpose = match self.cancels.first() {
            Some(cancel) => LeasePurpose::Cancel(saved_request::of_cancel(cancel)),
            None if self.needs_load || !self.queue.is_empty() => LeasePurpose::Turn,
            None => return,
        };
        self.needs_load = false;
        self.phase = Phase::Loading;
        self.effects.push(Effect::Load(purpose));
    }

    fn on_loaded(&mut self, loaded: Loaded) {
        self.phase = Phase::Finishing(None);
        match loaded {
            Loaded::Task(lease, found) => {
                self.failed_loads = 0;
                self.outbox.hold(lease, found.as_ref().map(|found| (&found.task, &found.head)));
                match found {
                    Some(found) => self.take_up(found),
                    None => self.take_up_missing(),
                }
                if !self.is_active() {
                    self.outbox.release(Release::Finished);
                }
            }
            Loaded::HeldElsewhere(lease) => {
                self.outbox.hold(lease, None);
                self.queue.store(&mut self.outbox, &mut self.effects);
                self.back_off();
            }
            Loaded::Failed { lease, error, may_retry } => {
                self.outbox.hold(lease, None);
                self.outbox.release_after_failure();
                if mem::take(&mut self.has_failed) && !self.rules.is_durable {
                    self.effects.push(Effect::AbortStreams(errors::for_streams(&error)));
                }
                self.answer_cancels(Err(error.clone()));
                self.queue.give_up(&error, may_retry, &mut self.effects);
                self.back_off();
            }
        }
    }

    fn back_off(&mut self) {
        if !self.queue.is_empty() || !self.cancels.is_empty() {
            self.phase = Phase::BackingOff;
            self.recovery = None;
            self.failed_loads = self.failed_loads.saturating_add(1);
            self.effects.push(Effect::RetryLater(self.failed_loads));
        }
    }

    fn take_up_missing(&mut self) {
        let error = A2AError::task_not_found(self.task_id());
        self.answer_cancels(Err(error.clone()));
        while let Some(mut run) = self.queue.pop() {
            if run.queue_id.is_none() && !run.had_task {
                return self.start(run, None);
            }
            refuse(&mut run, error.clone(), &mut self.effects);
        }
    }

    fn take_up(&mut self, Found { task, head, saved_turn, is_due }: Found) {
        let task = task.task;
        let is_interrupted = saved_turn.is_interrupted(task.state());
        let resumed = if is_interrupted || is_due && saved_turn.is_suspended() {
            saved_turn.request(self.outbox.task(), &task)
        } else {
            None
        };
        if is_interrupted && resumed.is_none() {
            tracing::warn!(task = %self.task_id(), "the task was interrupted, and has failed");
            self.outbox.set_status(TaskStatus::new(TaskState::Failed).message(INTERRUPTED));
        }
        self.queue.answer_dequeued(&head.queue, &task, &mut self.effects);

        if let Some(state) = self.outbox.state().filter(|state| state.is_terminal()) {
            let error = errors::has_ended(ErrorKind::UnsupportedOperation, self.task_id(), state);
            self.queue.refuse_all(head.queue, &error, &mut self.outbox, &mut self.effects);
            return self.outbox.clear_wake_up();
        }
        self.needs_load = !head.queue.is_empty();
        let has_message = !head.queue.is_empty() || !self.queue.is_empty();
        match resumed {
            _ if !self.cancels.is_empty() => self.start_cancel(Some(task)),
            Some(request) if is_interrupted => self.resume(request, task, TurnReason::Interruption),
            _ if has_message => self.start_next_message(head, task),
            Some(request) => self.resume(request, task, TurnReason::WakeUp),
            None if is_due => self.outbox.clear_wake_up(),
            None => {}
        }
    }

    /// The stored queue has the order of all replicas' messages, so it comes first.
    fn start_next_message(&mut self, head: TaskHead, task: Arc<Task>) {
        self.needs_load = head.queue.len() > 1;
        let run = match head.queue.into_iter().next() {
            Some(queue_id) => {
                self.outbox.dequeue(queue_id.clone());
                self.queue.take(&queue_id).or_else(|| {
                    let request =
                        saved_request::read(&head.first_queued?, self.outbox.task(), &task)?;
                    let mut run = Accepted::new(Turn::new(request, TurnReason::Message));
                    run.queue_id = Some(queue_id);
                    Some(run)
                })
            }
            None => self.queue.pop(),
        };
        if let Some(run) = run {
            self.start(run, Some(task));
        }
    }

    // Running a turn.

    /// Stores a message before the executor sees it, or refuses it.
    fn start(&mut self, mut run: Box<Accepted>, task: Option<Arc<Task>>) {
        // The first send with this idempotency key may have run, and left no task to show for it.
        let may_have_run =
            task.is_none() && run.claim.as_ref().is_some_and(|it| it.was_interrupted);
        let needs_task = self.rules.is_resumable || may_have_run;
        if let Err(error) = self.outbox.record_message(&mut run, task, needs_task) {
            refuse(&mut run, error, &mut self.effects);
            // The task may still be due for a wake-up.
            self.needs_load |= self.outbox.has_wake_up();
            self.phase = Phase::Finishing(None);
        } else if may_have_run && !self.rules.is_resumable {
            self.outbox.set_status(TaskStatus::new(TaskState::Failed).message(INTERRUPTED));
            self.finish(Some(run));
        } else {
            if self.rules.is_resumable {
                self.outbox.put_entries(SavedTurn::started(&run.turn));
            }
            self.outbox.seal_start(&mut run);
            self.phase = Phase::Starting(run);
        }
    }

    fn resume(&mut self, request: TurnRequest, task: Arc<Task>, reason: TurnReason) {
        let mut run = Accepted::new(Turn::new(request, reason).with_task(task));
        run.is_stored = true;
        self.outbox.put_entries([SavedTurn::resumed()]);
        self.outbox.seal_start(&mut run);
        self.phase = Phase::Starting(run);
    }

    fn on_committed(&mut self, result: CommitResult) {
        let Some(Receipt { waiter, queue_id, is_new_work }) =
            self.outbox.end_commit(result.as_ref().err())
        else {
            return;
        };
        if let Some(queue_id) = queue_id {
            return self.queue.on_stored(&queue_id, result.map(drop), &mut self.effects);
        }
        let task = match result {
            Ok(task) => task,
            Err(error) => {
                let never_ran = is_new_work && errors::is_refusal(&error);
                return self.lose_task(error, waiter.map(|(waiter, _)| waiter), never_ran);
            }
        };
        self.has_failed = false;
        if let Some((waiter, reply)) = waiter {
            let reply = match (reply, task) {
                (Some(reply), _) => reply,
                (None, Some(Ok(task))) => Ok(Reply::Task(task, None)),
                (None, Some(Err(error))) => Err(errors::outcome_unknown(self.task_id(), &error)),
                (None, None) => Ok(Reply::Stored),
            };
            self.effects.push(Effect::Reply(waiter, reply));
        }
        if matches!(self.phase, Phase::Starting(_))
            && let Some(mut run) = self.take_run()
        {
            if let Some(claim) = &mut run.claim {
                claim.has_run = true;
            }
            let is_blocking = run.waiter.as_ref().is_some_and(|it| it.wait == Wait::UntilSettled);
            self.effects.push(Effect::Run {
                turn: run.turn.clone(),
                admission: run.admission.take(),
                may_be_inline: is_blocking && run.turn.request.message.task_id.is_none(),
            });
            self.recovery = None;
            self.phase = Phase::Running(run);
        }
    }

    fn write(&mut self, turn: &Arc<Turn>, write: Write) -> Result<Option<u64>, A2AError> {
        let (mut run, is_cleanup) = match &mut self.phase {
            Phase::Cancelling { cleanup, run } if Arc::ptr_eq(cleanup, turn) => {
                (run.as_deref_mut(), true)
            }
            Phase::Running(run) | Phase::Cancelling { run: Some(run), .. }
                if Arc::ptr_eq(&run.turn, turn) =>
            {
                (Some(&mut **run), false)
            }
            _ => return Err(errors::invalid_event("the turn is over, so it can send no more")),
        };
        let (event, journal) = match write {
            Write::Message(message) => {
                self.outbox.save_message(message)?;
                return Ok(self.outbox.batches.latest());
            }
            Write::Event(event) => (Some(event), None),
            Write::Journal(mut journal) => (journal.event.take().map(Box::new), Some(journal)),
        };
        match self.outbox.state() {
            Some(state) if state.is_terminal() => {
                let task_id = self.outbox.task().id();
                return Err(errors::has_ended(ErrorKind::UnsupportedOperation, task_id, state));
            }
            None if run.as_ref().is_some_and(|run| run.has_sent) => {
                return Err(errors::invalid_event(
                    "the turn has already answered with its one message",
                ));
            }
            _ => {}
        }
        let suspension = journal.as_ref().and_then(|journal| journal.suspension);
        if suspension.is_some() && (is_cleanup || !self.rules.is_resumable) {
            return Err(errors::invalid_event(
                "only a turn of a resumable executor can be suspended",
            ));
        }
        let may_run_ahead = self.rules.is_durable && journal.is_none();
        let entries = journal.map(|journal| journal.entries);
        let recorded = self.outbox.record_write(run.as_deref_mut(), event, entries);
        match (suspension, run) {
            (Some(suspension), _) if recorded.is_ok() => self.suspend(suspension.wake_at),
            (_, Some(run)) => self.outbox.answer_if_due(run),
            _ => {}
        }
        recorded?;
        Ok(self.outbox.batches.latest().filter(|_| !may_run_ahead || !self.outbox.has_room()))
    }

    /// Ends the turn with its task unfinished, in the same commit as the write that asked for it.
    fn suspend(&mut self, wake_at: Option<Timestamp>) {
        if !matches!(self.phase, Phase::Running(_)) {
            return;
        }
        let mut run = self.take_run();
        if !self.has_ended() {
            self.outbox.put_entries([SavedTurn::suspended()]);
            self.outbox.suspend(wake_at);
        }
        self.outbox.release(Release::Finished);
        if let Some(run) = &mut run {
            self.outbox.answer_if_due(run);
            self.reply_when_stored(run, Ok(Reply::Stored));
        }
        self.phase = Phase::Finishing(run);
    }

    fn on_returned(&mut self, turn: &Arc<Turn>, outcome: anyhow::Result<()>) {
        match &self.phase {
            Phase::Running(run) if Arc::ptr_eq(&run.turn, turn) => {
                let Some(mut run) = self.take_run() else { return };
                self.settle(&mut run, outcome);
                if run.turn.reason != TurnReason::Message && !self.has_ended() {
                    self.outbox.put_entries([SavedTurn::returned()]);
                }
                self.finish(Some(run));
            }
            Phase::Cancelling { cleanup, .. } if Arc::ptr_eq(cleanup, turn) => {
                if let Err(cause) = outcome {
                    tracing::warn!(task = %self.task_id(), "the executor's cancel failed: {cause:#}");
                }
                let run = self.take_run();
                self.effects.extend(run.as_ref().map(|run| Effect::Stop(run.turn.clone(), None)));
                if !self.has_ended() {
                    self.outbox.set_status(TaskState::Canceled.into());
                }
                self.finish(run);
            }
            // While a cancel is under way, it alone ends the task.
            _ => {}
        }
    }

    /// Fails the turn unless it has answered, ended its task or left it waiting.
    fn settle(&mut self, run: &mut Accepted, outcome: anyhow::Result<()>) {
        let state = self.outbox.state();
        let is_over = state.map_or(run.has_sent, TaskState::is_terminal);
        let cause = match outcome {
            Ok(()) if is_over || state.is_some_and(TaskState::is_waiting) => return,
            Err(cause) if is_over => {
                tracing::debug!(task = %self.task_id(), "the executor failed after its answer: {cause:#}");
                return;
            }
            Ok(()) if run.has_sent => {
                anyhow::anyhow!("the executor returned with its task unfinished")
            }
            Ok(()) => errors::invalid_event("the agent returned without sending anything").into(),
            Err(cause) => cause,
        };
        let error = errors::log_and_hide(&cause, &run.turn.request);
        let is_silent = !run.has_sent && error.kind() == ErrorKind::InvalidAgentResponse;
        self.fail(run, error.clone(), format!("{cause:#}"));
        if is_silent {
            self.reply_when_stored(run, Err(error));
        }
    }

    fn fail(&mut self, run: &mut Accepted, error: A2AError, cause: String) {
        if self.outbox.state().is_some() {
            self.outbox
                .put_entries([(FAILURE_ENTRY.to_owned(), Some(errors::clipped_json(&cause)))]);
            self.outbox.set_status(TaskStatus::new(TaskState::Failed).message(error.message()));
            return;
        }
        match &mut run.claim {
            // The executor asks for a retry, which must then run instead of getting this error.
            Some(claim) if error.kind().is_transient() => claim.has_run = false,
            _ => self.outbox.answer_key(run, || Err(error.clone())),
        }
        self.reply_when_stored(run, Err(error));
    }

    fn reply_when_stored(&mut self, run: &mut Accepted, reply: Result<Reply, A2AError>) {
        if let Some(waiter) = run.waiter.take() {
            let unsent = self.outbox.batches.reply_with_open(waiter, reply);
            self.effects.extend(unsent.map(|(waiter, reply)| Effect::Reply(waiter, reply)));
        }
    }

    fn finish(&mut self, mut run: Option<Box<Accepted>>) {
        self.outbox.release(Release::Finished);
        if let Some(run) = &mut run {
            self.outbox.answer_if_due(run);
        }
        self.phase = Phase::Finishing(run);
    }

    // Ending a turn from outside.

    /// `task` is the one that has just been loaded, if no turn is running.
    fn start_cancel(&mut self, task: Option<Arc<Task>>) {
        let Some(cancel) = self.cancels.first() else { return };
        let task = task.unwrap_or_else(|| cancel.task.clone());
        let latest = task.history.iter().rfind(|message| message.role == Role::User);
        let message = latest.cloned().unwrap_or_default();
        let mut request = TurnRequest::new(cancel.call.clone(), self.outbox.task(), &task, message);
        request.metadata = cancel.metadata.clone();
        let cleanup = Arc::new(Turn::new(request, TurnReason::Cancel).with_task(task));

        let run = self.take_run();
        self.effects.extend(run.as_ref().map(|run| Effect::Signal(run.turn.clone())));
        self.effects.push(Effect::Signal(cleanup.clone()));
        let turn = cleanup.clone();
        self.effects.push(Effect::Run { turn, admission: None, may_be_inline: false });
        self.phase = Phase::Cancelling { cleanup, run };
    }

    fn interrupt(&mut self) {
        if !matches!(self.phase, Phase::Starting(_) | Phase::Running(_)) {
            return;
        }
        let Some(mut run) = self.take_run() else { return };
        self.effects.push(Effect::Stop(run.turn.clone(), None));
        let state = self.outbox.state();
        if self.rules.is_resumable && !self.has_ended() {
            tracing::warn!(task = %self.task_id(), "the shutdown interrupted a turn, which will be resumed");
            self.outbox.release(Release::Unfinished);
            self.reply_when_stored(&mut run, Ok(Reply::Stored));
        } else if state.map_or(!run.has_sent, |state| !state.is_settled()) {
            tracing::warn!(task = %self.task_id(), "the shutdown failed a turn that outlasted shutdown_grace");
            // Not `Unavailable`: part of the work is done, so a client must not send it again.
            self.fail(
                &mut run,
                A2AError::new(ErrorKind::Internal, SHUT_DOWN),
                SHUT_DOWN.to_owned(),
            );
        } else {
            tracing::warn!(task = %self.task_id(), "the shutdown stopped a turn that had already answered");
        }
        self.finish(Some(run));
    }

    /// Forgets what was not stored, and stops the turn, whose later events would leave a gap. The
    /// next load finds the task interrupted.
    fn lose_task(&mut self, error: A2AError, waiter: Option<Waiter>, never_ran: bool) {
        if let Phase::Cancelling { cleanup, .. } = &self.phase {
            self.effects.push(Effect::Stop(cleanup.clone(), Some(error.clone())));
        }
        let mut run = self.take_run();
        let mut waiters = self.outbox.discard();
        waiters.extend(waiter);
        if let Some(run) = &mut run {
            self.effects.push(Effect::Stop(run.turn.clone(), Some(error.clone())));
            waiters.extend(run.waiter.take());
        }
        for waiter in waiters {
            let told = if never_ran {
                error.clone()
            } else {
                errors::outcome_unknown(self.task_id(), &error)
            };
            self.effects.push(Effect::Reply(waiter, Err(told)));
        }
        self.answer_cancels(Err(errors::for_streams(&error)));
        self.outbox.release_after_failure();
        self.phase = Phase::Finishing(None);
        if never_ran {
            return;
        }
        tracing::warn!(task = %self.task_id(), "the task's state could not be stored: {error}");
        // A durable store hands the task out again. On another, this owner has one try at ending it.
        if mem::replace(&mut self.has_failed, true) || self.rules.is_durable {
            self.effects.push(Effect::AbortStreams(errors::for_streams(&error)));
        } else {
            self.needs_load = true;
        }
    }
}
