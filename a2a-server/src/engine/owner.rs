//! A task's owner: it gives each command to the task's state machine, and performs the effects.
//!
//! No other code commits to a task's journal. An owner has no task or channel of its own. Commands
//! run on the thread that brings them, and an effect gets a tokio task only if it has to wait.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use a2akit_core::{A2AError, Event, Id, Measure, TaskState, Timestamp};
use anyhow::anyhow;
use futures::FutureExt;
use parking_lot::Mutex;

use super::batches::Batch;
use super::commands::{Command, CommitResult, Effect, Found, Loaded};
use super::errors;
use super::event_log::{EventLog, LogHolder, Reader};
use super::prepare::{Ids, check_limits};
use super::saved_request::{SavedTurn, TURN_ENTRIES};
use super::services::Services;
use super::state::{Rules, TaskMachine};
use super::turn::{Reply, Wait, Waiter};
use super::turn_limit::TurnPermit;
use crate::executor::{Environment, TaskOwner, Turn, TurnReason, Write};
use crate::ownership::{Acquired, EventSink, RemoteEventFollower, retry_pause};
use crate::sharded::{KeyMap, Sharded};
use crate::storage::{Commit, LeasePurpose, StorageKey};
use crate::telemetry::{TurnLabel, TurnWatch};
use crate::{RequestContext, SessionEventProcessor};

/// The owners of one agent's tasks. A task has one while anything works on it or reads it.
pub(super) struct Owners {
    pub(super) services: Services,
    rules: Rules,
    live: Sharded<KeyMap<Weak<Owner>>>,
}

impl Owners {
    pub(super) fn new(services: Services) -> Arc<Self> {
        let rules = Rules {
            task_bytes: services.limits.task_bytes,
            queued_turns: services.limits.queued_turns,
            is_durable: services.ownership.is_durable(),
            is_resumable: services.executor.is_resumable(),
        };
        Arc::new(Self { services, rules, live: Sharded::default() })
    }

    pub(super) fn of(self: &Arc<Self>, key: &StorageKey) -> Arc<Owner> {
        let mut shard = self.live.of(key);
        let entry = shard.entry(key.clone()).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let machine = TaskMachine::new(key.clone(), self.rules);
            let owner = Arc::new(Owner {
                key: key.clone(),
                owners: self.clone(),
                inner: Mutex::new(Inner { machine, writers: Vec::new() }),
                log: Mutex::default(),
                follower: RemoteEventFollower::default(),
                arrivals: tokio::sync::Mutex::new(()),
            });
            *entry = Arc::downgrade(&owner);
            owner
        })
    }

    pub(super) fn all(&self) -> Vec<Arc<Owner>> {
        let mut all = Vec::new();
        for shard in self.live.each() {
            all.extend(shard.values().filter_map(Weak::upgrade));
        }
        all
    }
}

pub(super) struct Owner {
    pub(super) key: StorageKey,
    /// Held while a message is checked, so that messages reach the queue in the order of arrival.
    pub(super) arrivals: tokio::sync::Mutex<()>,
    pub(super) follower: RemoteEventFollower,
    owners: Arc<Owners>,
    inner: Mutex<Inner>,
    log: Mutex<EventLog>,
}

struct Inner {
    machine: TaskMachine,
    /// Those who wait for a batch to be stored.
    writers: Vec<Waker>,
}

impl Owner {
    fn services(&self) -> &Services {
        &self.owners.services
    }

    pub(super) fn owners(&self) -> &Arc<Owners> {
        &self.owners
    }

    pub(super) fn is_idle(&self) -> bool {
        self.inner.lock().machine.is_idle()
    }

    /// The task's state, if this process holds it.
    pub(super) fn held_state(&self) -> Option<TaskState> {
        self.inner.lock().machine.outbox().state()
    }

    /// For a command that cannot be refused.
    pub(super) fn notify(self: &Arc<Self>, command: Command<'_>) {
        _ = self.dispatch(command);
    }

    /// Takes a command, as [`TaskMachine::handle`] does, and starts its effects.
    pub(super) fn dispatch(
        self: &Arc<Self>,
        command: Command<'_>,
    ) -> Result<Option<u64>, A2AError> {
        // These two may run to their end at once, and so send further commands.
        let mut commit = None;
        let mut inline_run = None;

        // The rest happens under the lock, which keeps the effects of two commands in order.
        let mut inner = self.inner.lock();
        let finished = inner.machine.outbox().batches.finished();
        let result = inner.machine.handle(command);
        for effect in inner.machine.effects() {
            match effect {
                Effect::Commit(batch) => commit = Some(batch),
                Effect::Run { turn, admission, may_be_inline } => {
                    let run = self.clone().run(turn, admission);
                    match may_be_inline {
                        true => inline_run = Some(run),
                        false => _ = tokio::spawn(run),
                    }
                }
                Effect::Reply(waiter, reply) => self.reply(waiter, reply),
                other => self.perform(other),
            }
        }
        if !inner.writers.is_empty() && inner.machine.outbox().batches.finished() > finished {
            inner.writers.drain(..).for_each(Waker::wake);
        }
        drop(inner);

        if let Some(batch) = commit {
            let owner = self.clone();
            start(Box::pin(async move {
                let result = owner.commit(batch).await;
                owner.notify(Command::Committed(result));
            }));
        }
        if let Some(run) = inline_run {
            start(run);
        }
        result
    }

    /// The effects that a short request does not have.
    #[inline(never)]
    fn perform(self: &Arc<Self>, effect: Effect) {
        let owner = self.clone();
        match effect {
            Effect::Load(purpose) => {
                tokio::spawn(async move {
                    let loaded = owner.load(purpose).await;
                    owner.notify(Command::Loaded(Box::new(loaded)));
                });
            }
            Effect::FlushSoon => _ = tokio::spawn(async move { owner.notify(Command::Flush) }),
            Effect::RetryLater(tries) => {
                tokio::spawn(async move {
                    tokio::time::sleep(retry_pause(tries)).await;
                    owner.notify(Command::Retry);
                });
            }
            Effect::Signal(turn) => turn.token.cancel(),
            Effect::Stop(turn, failure) => turn.stop(failure),
            Effect::ReplyToCancel(cancel, result) => _ = cancel.reply.send(result),
            Effect::PauseStreams(state, version) => self.log.lock().pause(state, version),
            Effect::AbortStreams(error) => self.log.lock().abort(error),
            Effect::HandOver(version) => {
                self.services().schedule_changed.notify_one();
                if self.log.lock().has_readers() {
                    tokio::spawn(async move {
                        let ownership = &owner.services().ownership;
                        owner.follower.follow_after(ownership, &owner.key, &owner, version).await;
                    });
                }
            }
            Effect::Commit(_) | Effect::Run { .. } | Effect::Reply(..) => {}
        }
    }

    fn reply(self: &Arc<Self>, waiter: Waiter, mut reply: Result<Reply, A2AError>) {
        // No later commit has started, so the reader misses nothing.
        if let (Wait::ForStream, Ok(Reply::Task(stored, reader))) = (waiter.wait, &mut reply)
            && !stored.task.state().ends_stream()
        {
            *reader = Some(Reader::attach(self.clone()));
        }
        // A caller that has hung up changes nothing.
        _ = waiter.reply.send(reply);
    }

    /// Stores a batch, and only then shows it.
    async fn commit(&self, batch: Box<Batch>) -> CommitResult {
        let Batch { mut commit, bytes, reads_task, history_length, .. } = *batch;
        let services = self.services();
        self.note_statuses(&mut commit);
        let has_readers = !commit.events.is_empty() && self.log.lock().has_readers();
        let shown = if has_readers { commit.events.clone() } else { Vec::new() };
        let (version, answer) = (commit.version, commit.answer.clone());

        if services.storage().commit(commit).await?.owes_webhooks {
            services.webhooks.wake();
        }
        if has_readers {
            let (mut log, each_bytes) = (self.log.lock(), bytes / shown.len());
            for (event, version) in shown.into_iter().zip(version + 1..) {
                log.publish(event, version, each_bytes, services.limits.task_bytes);
            }
        }
        if let Some((key, outcome)) = answer.map(|answer| *answer) {
            services.keys.resolve(&key, outcome);
        }
        if !reads_task {
            return Ok(None);
        }
        let stored = services.storage().get_recent(&self.key, history_length).await;
        Ok(Some(stored.and_then(|it| it.ok_or_else(|| A2AError::task_not_found(self.key.id())))))
    }

    /// Gives statuses their time, and counts them.
    fn note_statuses(&self, commit: &mut Commit) {
        let mut earlier_state = commit.earlier_state;
        for event in &mut commit.events {
            let status = match event {
                Event::Task(task) => &mut task.status,
                Event::StatusUpdate(update) if update.status.state != TaskState::Unspecified => {
                    &mut update.status
                }
                _ => continue,
            };
            status.timestamp.get_or_insert_with(Timestamp::now);
            if let Some(meters) = &self.services().meters
                && earlier_state.replace(status.state) != Some(status.state)
            {
                meters.count_state(status.state);
            }
        }
    }

    async fn load(self: &Arc<Self>, purpose: LeasePurpose) -> Loaded {
        let services = self.services();
        // On a durable store, what has not begun is safer with a process that is not about to stop.
        let leaves_turns = services.is_stopping() && services.ownership.is_durable();
        if services.is_closed() || leaves_turns && purpose == LeasePurpose::Turn {
            return Loaded::Failed {
                lease: None,
                error: errors::shutting_down(),
                may_retry: false,
            };
        }
        let is_recovery = self.inner.lock().machine.is_recovering();
        let (lease, found) =
            match services.ownership.acquire(&self.key, &purpose, is_recovery).await {
                Ok(Acquired::Granted(lease)) => (lease, self.read().await),
                Ok(Acquired::HeldElsewhere(lease)) => return Loaded::HeldElsewhere(lease),
                Err(error) => (None, Err(error)),
            };
        match found {
            Ok(found) => Loaded::Task(lease, found),
            Err(error) => {
                // The store reports its own outages.
                let may_retry = error.kind().is_transient();
                if !may_retry {
                    tracing::error!(task = %self.key.id(), "the task cannot be read: {error:?}");
                }
                Loaded::Failed { lease, error, may_retry }
            }
        }
    }

    async fn read(self: &Arc<Self>) -> Result<Option<Found>, A2AError> {
        let (services, key) = (self.services(), &self.key);
        let storage = services.storage();
        // Streams must have the other replicas' events before any of this one's.
        self.follower.catch_up(&services.ownership, key, &**self).await?;
        let saved_turn = async {
            match self.owners.rules.is_resumable {
                true => storage.entries(key, TURN_ENTRIES).await,
                false => Ok(Vec::new()),
            }
        };
        let (task, head, entries) =
            tokio::try_join!(storage.get(key), storage.head(key), saved_turn)?;
        Ok(task.zip(head).map(|(task, head)| {
            let is_due = head.wake_at.is_some_and(|time| time <= storage.now());
            Found { task, head, saved_turn: SavedTurn(entries), is_due }
        }))
    }

    /// Calls the executor, apart from every request.
    fn run(
        self: Arc<Self>,
        turn: Arc<Turn>,
        admission: Option<(TurnPermit, TurnWatch)>,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        if turn.reason == TurnReason::Cancel {
            return Box::pin(TurnLabel::of(&turn.request).scope(self.clean_up(turn)));
        }
        let (permit, watch) = admission.unwrap_or_else(|| {
            let services = self.services();
            let permit = services.turns.readmit(turn.request.call.caller.owner());
            (permit, TurnWatch::begin(&turn.request, services.meters.as_deref()))
        });
        Box::pin(watch.over(async move {
            let (context, events) = self.handles(&turn);
            tokio::select! {
                // The executor comes first, so that it sees its token before it is dropped.
                biased;
                outcome = catch_panic(|| self.services().executor.execute(context, events)) => {
                    TurnWatch::note_state(|| self.state_after(&outcome));
                    self.notify(Command::Returned(&turn, outcome));
                }
                () = turn.stopped() => TurnWatch::note_state(|| self.held_state()),
            }
            drop(permit);
        }))
    }

    /// The state in which a turn that has just returned leaves its task.
    fn state_after(&self, outcome: &anyhow::Result<()>) -> Option<TaskState> {
        let state = self.held_state()?;
        let stands = state.is_terminal() || state.is_waiting() && outcome.is_ok();
        Some(if stands { state } else { TaskState::Failed })
    }

    async fn clean_up(self: Arc<Self>, turn: Arc<Turn>) {
        let services = self.services();
        let (context, events) = self.handles(&turn);
        let cleaning = catch_panic(|| services.executor.cancel(context, events));
        let outcome = tokio::time::timeout(services.limits.cancel_timeout, cleaning).await;
        self.notify(Command::Returned(
            &turn,
            outcome.unwrap_or_else(|elapsed| Err(elapsed.into())),
        ));
    }

    fn handles(self: &Arc<Self>, turn: &Arc<Turn>) -> (RequestContext, SessionEventProcessor) {
        let context = RequestContext::new(self.clone(), turn.clone());
        (context.clone(), SessionEventProcessor::new(context))
    }
}

/// Runs work here for as long as it does not wait, and in a tokio task of its own after that.
fn start<F: Future<Output = ()> + Send + ?Sized + 'static>(mut work: Pin<Box<F>>) {
    if work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        tokio::spawn(work);
    }
}

/// Runs the executor's code, and turns a panic into an error.
pub(super) async fn catch_panic<F>(call: impl FnOnce() -> F) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<()>>,
{
    let outcome = AssertUnwindSafe(async { call().await }).catch_unwind().await;
    outcome.unwrap_or_else(|panic| Err(anyhow!("the executor panicked: {}", panic_text(&*panic))))
}

fn panic_text(panic: &dyn Any) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("with no message")
}

impl TaskOwner for Owner {
    fn environment(&self) -> &Environment {
        &self.services().environment
    }

    fn write(self: Arc<Self>, turn: &Arc<Turn>, mut write: Write) -> Result<Option<u64>, A2AError> {
        let limits = &self.services().limits;
        let event = match &mut write {
            Write::Event(event) => Some(&mut **event),
            Write::Journal(journal) => journal.event.as_mut(),
            Write::Message(message) => {
                check_limits(message.size(), limits)?;
                None
            }
        };
        if let Some(event) = event {
            check_limits(event.size(), limits)?;
            Ids { task: self.key.id(), context: turn.request.context.id() }.prepare(event)?;
        }
        self.dispatch(Command::Write(turn, write))
    }

    fn latest_batch(&self) -> Option<u64> {
        self.inner.lock().machine.outbox().batches.latest()
    }

    fn poll_finished(&self, batch: u64, context: &Context<'_>) -> Poll<()> {
        let mut inner = self.inner.lock();
        if inner.machine.outbox().batches.finished() >= batch {
            return Poll::Ready(());
        }
        if !inner.writers.last().is_some_and(|last| last.will_wake(context.waker())) {
            inner.writers.push(context.waker().clone());
        }
        Poll::Pending
    }
}

impl LogHolder for Owner {
    fn log(&self) -> &Mutex<EventLog> {
        &self.log
    }

    fn task_id(&self) -> &Id {
        self.key.id()
    }
}

impl EventSink for Owner {
    fn follower(&self) -> &RemoteEventFollower {
        &self.follower
    }

    fn version(&self) -> u64 {
        self.log.lock().version()
    }

    fn publish(&self, event: Event, version: u64) {
        let bytes = event.size().bytes;
        self.log.lock().publish(event, version, bytes, self.services().limits.task_bytes);
    }

    fn pause(&self, state: TaskState, version: u64) {
        self.log.lock().pause(state, version);
    }

    fn abort(&self, error: A2AError) {
        self.log.lock().abort(error);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let mut shard = self.owners.live.of(&self.key);
        // A successor may have taken the entry since the last reference went.
        if shard.get(&self.key).is_some_and(|entry| entry.strong_count() == 0) {
            shard.remove(&self.key);
        }
    }
}
