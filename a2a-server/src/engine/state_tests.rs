//! Drives the state machine with random commands, in a world that performs its effects in any order
//! and fails any of them.

use std::sync::Arc;

use a2akit_core::{
    A2AError, Artifact, ErrorKind, Event, Id, Message, Operation, TaskArtifactUpdateEvent,
    TaskState, TaskStatusUpdateEvent, Timestamp,
};
use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::sync::oneshot;

use super::batches::Batch;
use super::commands::{Command, Effect, Found, Loaded};
use super::prepare::Ids;
use super::saved_request::{SavedTurn, TURN_ENTRIES};
use super::state::{Rules, TaskMachine};
use super::turn::{Accepted, Cancel, Reply, Wait, Waiter};
use crate::Caller;
use crate::executor::{JournalWrite, Suspension, Turn, TurnReason, TurnRequest, Write};
use crate::handler::{Binding, CallInfo};
use crate::storage::{InMemoryStorage, Lease, Release, Storage, StorageKey, StoredTask};

#[derive(Clone, Copy, Debug)]
enum Step {
    Send(Wait),
    Cancel,
    Recover,
    Impatient,
    Status(TaskState),
    Chunk,
    Answer,
    Entry,
    Suspend,
    /// A write by a run that has returned or been stopped.
    LateWrite,
    Return {
        fails: bool,
    },
    Commit(Fate),
    Load(Fate),
    Timers,
    LoseLease,
    Interrupt,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Succeeds,
    Fails,
    /// A commit is stored and its answer lost. A load finds the task held elsewhere, or gives up.
    Other,
}

fn step() -> impl Strategy<Value = Step> {
    use TaskState::{AuthRequired, Completed, InputRequired, Working};
    let fate =
        || prop_oneof![20 => Just(Fate::Succeeds), 1 => Just(Fate::Fails), 1 => Just(Fate::Other)];
    prop_oneof![
        8 => prop::sample::select(vec![Wait::UntilSettled, Wait::ForTask, Wait::ForStream]).prop_map(Step::Send),
        1 => prop::sample::select(vec![Step::Cancel, Step::LoseLease, Step::Interrupt, Step::Answer, Step::Status(Completed)]),
        14 => prop::sample::select(vec![Working, InputRequired, InputRequired, InputRequired, AuthRequired]).prop_map(Step::Status),
        14 => prop::sample::select(vec![Step::Chunk, Step::Entry, Step::Suspend, Step::LateWrite, Step::Recover, Step::Impatient, Step::Timers]),
        5 => prop::bool::weighted(0.05).prop_map(|fails| Step::Return { fails }),
        30 => fate().prop_map(Step::Commit),
        12 => fate().prop_map(Step::Load),
    ]
}

struct World {
    rules: Rules,
    key: StorageKey,
    machine: TaskMachine,
    store: InMemoryStorage,
    fence: u64,
    /// Whether the store has this process down as the task's holder.
    is_leased: bool,
    commit: Option<Box<Batch>>,
    is_loading: bool,
    has_flush: bool,
    has_retry: bool,
    /// The runs of `execute` and `cancel` that have not returned or been stopped.
    runs: Vec<Arc<Turn>>,
    old_runs: Vec<Arc<Turn>>,
    /// For each message, by its number.
    replies: Vec<oneshot::Receiver<Result<Reply, A2AError>>>,
    cancels: Vec<oneshot::Receiver<Result<(), A2AError>>>,
    /// The numbers of the messages for which the executor was called, in order.
    executed: Vec<usize>,
}

fn now<T>(read: impl Future<Output = Result<T, A2AError>>) -> T {
    read.now_or_never().expect("the memory store never waits").unwrap()
}

fn call() -> CallInfo {
    // Not a local call, whose failures would be printed.
    CallInfo { binding: Binding::Rest, ..CallInfo::new(Caller::default(), Operation::SendMessage) }
}

fn down() -> A2AError {
    A2AError::new(ErrorKind::Unavailable, "the store is down")
}

impl World {
    fn new(rules: Rules, wait: Wait) -> Self {
        let key = StorageKey::new(&Id::default(), &"task".into());
        let mut world = Self {
            rules,
            machine: TaskMachine::new(key.clone(), rules),
            key,
            store: InMemoryStorage::default(),
            fence: 1,
            is_leased: false,
            commit: None,
            is_loading: false,
            has_flush: false,
            has_retry: false,
            runs: Vec::new(),
            old_runs: Vec::new(),
            replies: Vec::new(),
            cancels: Vec::new(),
            executed: Vec::new(),
        };
        let (first, lease) = (world.message(wait), world.lease(false));
        world.give(Command::Create(first, lease)).unwrap();
        world
    }

    fn lease(&self, is_recorded: bool) -> Option<Lease> {
        self.rules.is_durable.then_some(Lease { fence: self.fence, is_recorded })
    }

    fn stored(&self) -> Option<StoredTask> {
        now(self.store.get(&self.key))
    }

    fn context(&self) -> StorageKey {
        StorageKey::new(&Id::default(), &"context".into())
    }

    fn message(&mut self, wait: Wait) -> Box<Accepted> {
        let request = TurnRequest {
            call: call(),
            message: Arc::new(Message::user(self.replies.len().to_string()).context_id("context")),
            configuration: Default::default(),
            metadata: Default::default(),
            task: self.key.clone(),
            context: self.context(),
        };
        let (reply, replied) = oneshot::channel();
        self.replies.push(replied);
        let mut run = Accepted::new(Turn::new(request, TurnReason::Message));
        run.waiter = Some(Waiter { wait, reply });
        run.had_task = self.stored().is_some();
        run
    }

    fn give(&mut self, command: Command<'_>) -> Result<Option<u64>, A2AError> {
        let result = self.machine.handle(command);
        for effect in self.machine.effects().collect::<Vec<_>>() {
            self.perform(effect);
        }
        result
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Load(_) => {
                assert!(
                    !self.is_loading && self.commit.is_none(),
                    "a load overlaps a load or a commit"
                );
                self.is_loading = true;
            }
            Effect::Commit(batch) => {
                assert!(
                    !self.is_loading && self.commit.is_none(),
                    "a commit overlaps a load or a commit"
                );
                self.commit = Some(batch);
            }
            Effect::FlushSoon => self.has_flush = true,
            Effect::RetryLater(_) => self.has_retry = true,
            Effect::Run { turn, .. } => self.start_run(turn),
            Effect::Stop(turn, _) => self.end_run(&turn),
            Effect::Reply(waiter, reply) => {
                if let (Wait::UntilSettled, Ok(Reply::Task(stored, _))) = (waiter.wait, &reply) {
                    assert!(stored.task.state().is_settled(), "a blocking send got a running task");
                }
                assert!(waiter.reply.send(reply).is_ok());
            }
            Effect::ReplyToCancel(cancel, result) => {
                let has_ended =
                    self.stored().is_some_and(|stored| stored.task.state().is_terminal());
                assert!(
                    result.is_err() || has_ended,
                    "a cancel returned before the task had ended"
                );
                cancel.reply.send(result).unwrap();
            }
            Effect::Signal(_)
            | Effect::PauseStreams(..)
            | Effect::AbortStreams(_)
            | Effect::HandOver(_) => {}
        }
    }

    fn start_run(&mut self, turn: Arc<Turn>) {
        if turn.reason != TurnReason::Cancel {
            assert!(self.runs.is_empty(), "two turns run at once");
            let said = now(self.store.messages(&self.context(), usize::MAX));
            let is_stored = said.iter().any(|it| it.message_id == turn.request.message.message_id);
            assert!(is_stored, "the executor got a message that is not stored");
        }
        match turn.reason {
            TurnReason::Message => self.executed.push(turn.request.message.text().parse().unwrap()),
            TurnReason::Cancel => {}
            _ => assert!(self.rules.is_resumable, "a plain executor was run again"),
        }
        self.runs.push(turn);
    }

    fn end_run(&mut self, turn: &Arc<Turn>) {
        self.old_runs.extend(self.runs.extract_if(.., |run| Arc::ptr_eq(run, turn)));
    }

    fn write(
        &mut self,
        turn: Option<Arc<Turn>>,
        mut event: Event,
    ) -> Option<Result<Option<u64>, A2AError>> {
        Ids { task: self.key.id(), context: self.context().id() }.prepare(&mut event).unwrap();
        Some(self.give(Command::Write(&turn?, Write::Event(Box::new(event)))))
    }

    fn finish_commit(&mut self, fate: Fate) {
        let Some(batch) = self.commit.take() else { return };
        let Batch { commit, reads_task, .. } = *batch;
        let is_fenced = commit.lease.is_some_and(|lease| lease.fence != self.fence);
        // A store gives up on a release only when it has lost its leases.
        if fate != Fate::Succeeds && commit.release == Some(Release::Unfinished) {
            self.is_leased = false;
        }
        if fate == Fate::Fails || is_fenced {
            _ = self.give(Command::Committed(Err(down())));
            return;
        }
        if !commit.events.is_empty() {
            let stored = self.stored();
            assert_eq!(
                commit.version,
                stored.as_ref().map_or(0, |it| it.version),
                "events leave a gap"
            );
            assert_eq!(commit.earlier_state, stored.map(|it| it.task.state()));
            let states = commit.events.iter().rev().skip(1).filter_map(Event::state);
            assert!(
                !states.chain(commit.earlier_state).any(TaskState::is_terminal),
                "an event follows the end"
            );
            assert_eq!(commit.lease.is_some(), self.rules.is_durable, "events have no lease");
            self.is_leased = self.rules.is_durable;
        }
        self.is_leased &= commit.release.is_none();
        let result = self.store.commit(commit).now_or_never().unwrap();
        let result = match (result, fate) {
            (Err(error), _) => Err(error),
            (_, Fate::Other) => {
                Err(A2AError::new(ErrorKind::OutcomeUnknown, "the answer was lost"))
            }
            _ => Ok(reads_task.then(|| Ok(self.stored().unwrap()))),
        };
        _ = self.give(Command::Committed(result));
    }

    fn finish_load(&mut self, fate: Fate) {
        if !std::mem::take(&mut self.is_loading) {
            return;
        }
        let loaded = match fate {
            Fate::Fails => Loaded::Failed { lease: None, error: down(), may_retry: true },
            Fate::Other if self.rules.is_durable => Loaded::HeldElsewhere(self.lease(false)),
            Fate::Other => Loaded::Failed { lease: None, error: down(), may_retry: false },
            _ => {
                self.is_leased = self.rules.is_durable;
                let found =
                    self.stored().zip(now(self.store.head(&self.key))).map(|(task, head)| {
                        let saved_turn =
                            SavedTurn(now(self.store.entries(&self.key, TURN_ENTRIES)));
                        Found { task, is_due: head.wake_at.is_some(), head, saved_turn }
                    });
                Loaded::Task(self.lease(true), found)
            }
        };
        _ = self.give(Command::Loaded(Box::new(loaded)));
    }

    fn take(&mut self, step: Step) {
        let run = self.runs.last().cloned();
        let chunk =
            || TaskArtifactUpdateEvent::new(Artifact::new("x").id("out")).append(true).into();
        match step {
            Step::Send(wait) => {
                let message = self.message(wait);
                if let Err(refusal) = self.give(Command::Send(message)) {
                    let (reply, replied) = oneshot::channel();
                    _ = reply.send(Err(refusal));
                    *self.replies.last_mut().unwrap() = replied;
                }
            }
            Step::Cancel => {
                let Some(stored) = self.stored() else { return };
                let (reply, replied) = oneshot::channel();
                self.cancels.push(replied);
                let cancel =
                    Cancel { call: call(), metadata: Default::default(), task: stored.task, reply };
                _ = self.give(Command::Cancel(Box::new(cancel)));
            }
            Step::Recover => _ = self.give(Command::Recover(oneshot::channel().0)),
            Step::Impatient => _ = self.give(Command::Impatient),
            Step::Status(state) => _ = self.write(run, TaskStatusUpdateEvent::new(state).into()),
            Step::Chunk => _ = self.write(run, chunk()),
            Step::Answer => _ = self.write(run, Message::agent("answer").into()),
            Step::LateWrite => {
                let written = self.write(self.old_runs.last().cloned(), chunk());
                assert!(written.is_none_or(|result| result.is_err()), "a run wrote after its end");
            }
            Step::Entry | Step::Suspend => {
                let Some(run) = run else { return };
                let suspension = matches!(step, Step::Suspend)
                    .then_some(Suspension { wake_at: Some(Timestamp::now()) });
                let entries = vec![("key".to_owned(), Some("1".to_owned()))];
                let write =
                    Write::Journal(Box::new(JournalWrite { entries, event: None, suspension }));
                let written = self.give(Command::Write(&run, write));
                assert!(
                    !matches!(written, Ok(None)),
                    "an entry's writer did not wait for the store"
                );
                if written.is_ok() && suspension.is_some() {
                    self.take(Step::Return { fails: false });
                }
            }
            Step::Return { fails } => {
                let Some(run) = run else { return };
                self.end_run(&run);
                _ = self.give(Command::Returned(
                    &run,
                    if fails { Err(down().with_remote(1, None).into()) } else { Ok(()) },
                ));
            }
            Step::Commit(fate) => self.finish_commit(fate),
            Step::Load(fate) => self.finish_load(fate),
            Step::Timers => {
                if std::mem::take(&mut self.has_flush) {
                    _ = self.give(Command::Flush);
                }
                if std::mem::take(&mut self.has_retry) {
                    _ = self.give(Command::Retry);
                }
            }
            Step::LoseLease if self.rules.is_durable => {
                self.fence += 1;
                self.is_leased = false;
                _ = self.give(Command::Fenced(self.fence));
            }
            Step::LoseLease => {}
            Step::Interrupt => _ = self.give(Command::Interrupt),
        }
    }

    /// Lets everything succeed, and each turn ask a question, until nothing is left to do.
    fn settle(&mut self) {
        while self.commit.is_some()
            || self.is_loading
            || self.has_flush
            || self.has_retry
            || !self.runs.is_empty()
        {
            let ask = Step::Status(TaskState::InputRequired);
            let succeed = [Step::Commit(Fate::Succeeds), Step::Load(Fate::Succeeds), Step::Timers];
            for step in [ask, Step::Return { fails: false }].into_iter().chain(succeed) {
                self.take(step);
            }
        }
        assert!(self.machine.is_idle(), "the task is stuck");
        assert!(!self.is_leased, "an idle process keeps the lease");
    }

    fn check_outcome(mut self) {
        self.settle();
        self.take(Step::Recover);
        self.settle();

        let stored = self.stored();
        let state = stored.as_ref().map(|stored| stored.task.state());
        assert!(state.is_none_or(TaskState::is_settled), "the task was left {state:?}");
        assert!(now(self.store.head(&self.key)).is_none_or(|head| head.queue.is_empty()));
        let mut once = self.executed.clone();
        once.sort_unstable();
        once.dedup();
        assert_eq!(once.len(), self.executed.len(), "a message ran twice");
        assert!(self.executed.is_sorted(), "messages ran out of order: {:?}", self.executed);

        let history: Vec<usize> = stored
            .iter()
            .flat_map(|it| &it.task.history)
            .filter_map(|it| it.text().parse().ok())
            .collect();
        for (number, reply) in self.replies.iter_mut().enumerate() {
            let was_taken = self.executed.contains(&number) || history.contains(&number);
            match reply.try_recv().expect("a sender was never answered") {
                Err(error) if error.kind().is_transient() => {
                    assert!(!was_taken, "message {number} was called retryable, and was taken");
                }
                Ok(_) => assert!(
                    was_taken || state.is_some_and(TaskState::is_terminal),
                    "message {number} was acknowledged and lost"
                ),
                Err(_) => {}
            }
        }
        for cancel in &mut self.cancels {
            assert!(cancel.try_recv().is_ok(), "a cancel was never answered");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn every_order_of_commands_and_failures_keeps_the_rules(
        is_durable: bool,
        is_resumable: bool,
        blocks: bool,
        steps in prop::collection::vec(step(), 0..120),
    ) {
        let rules = Rules { task_bytes: 1 << 20, queued_turns: 4, is_durable, is_resumable };
        let mut world = World::new(rules, if blocks { Wait::UntilSettled } else { Wait::ForStream });
        for step in steps {
            world.take(step);
        }
        world.check_outcome();
    }
}
