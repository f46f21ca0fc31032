//! The one place where a task changes: each event is checked, stored, and only then shown.

use std::sync::Arc;

use a2akit_core::{
    A2AError, ErrorKind, Event, Id, Measure, Message, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent, Timestamp,
};
use tokio::sync::{MutexGuard, oneshot};
use tokio::task::AbortHandle;

use super::LiveTask;
use super::feed::{Opening, Reader, has_ended};
use super::ledger::Ledger;
use super::log::{Entry, Item, SharedEvent};
use super::prepare::{self, Ids, invalid_event};
use super::retry_keys::{Answer, Claim};
use super::turn::Turn;
use crate::limits::too_large;
use crate::storage::StorageKey;

/// On whose behalf an executor sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// The turn with this number.
    Turn(u64),
    /// The executor's `cancel`.
    Cancel,
}

/// When a send's caller wants its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// When the task has ended or waits.
    UntilSettled,
    /// As soon as there is a task.
    ForTask,
    /// As soon as there is a task, and then each event.
    ForStream,
}

/// A send's caller, until it is answered.
pub(super) struct Waiter {
    pub(super) wait: Wait,
    pub(super) reply: oneshot::Sender<Result<Opening, A2AError>>,
}

#[derive(Default)]
pub(super) struct WriterState {
    /// Set once the task exists.
    pub(super) ledger: Option<Ledger>,
    pub(super) turn: Option<Turn>,
    pub(super) turns_begun: u64,
    pub(super) waiter: Option<Waiter>,
    pub(super) retry_key: Option<Claim>,
    /// While a cancel is under way, it alone ends the task.
    pub(super) is_cancelling: bool,
    /// The webhooks that are being delivered to, by their ids.
    pub(super) deliveries: Vec<(Id, AbortHandle)>,
    /// Whether a webhook has been given up on, which gets another chance when the task settles.
    pub(super) has_lapsed_webhook: bool,
}

pub(super) struct Writer<'a> {
    pub(super) live: &'a Arc<LiveTask>,
    pub(super) state: MutexGuard<'a, WriterState>,
}

fn turn_is_over() -> A2AError {
    invalid_event("the turn is over, so it can send no more")
}

impl Writer<'_> {
    pub(super) fn attach(&self) -> Reader {
        Reader::attach(self.live, false)
    }

    pub(super) fn version(&self) -> u64 {
        self.state.ledger.as_ref().map_or(0, |ledger| ledger.version)
    }

    pub(super) fn task_state(&self) -> Option<TaskState> {
        self.state.ledger.as_ref().map(|ledger| ledger.state)
    }

    /// Reads the task from the store, to go on writing it.
    pub(super) async fn load(&mut self) -> Result<Arc<Task>, A2AError> {
        let stored = self.live.engine.stored(&self.live.key).await?;
        let context = StorageKey::new(self.live.key.owner(), &stored.task.context_id);
        self.state.ledger = Some(Ledger::new(context, &stored.task, stored.version));
        Ok(stored.task)
    }

    /// Takes an event from the executor.
    pub(super) async fn accept(
        &mut self,
        author: Author,
        mut event: Event,
    ) -> Result<(), A2AError> {
        if let Some(state) = self.task_state().filter(|state| state.is_terminal()) {
            return Err(has_ended(ErrorKind::UnsupportedOperation, self.live.key.id(), state));
        }
        match (author, &self.state.turn) {
            (Author::Cancel, _) if self.state.is_cancelling => {}
            (Author::Turn(number), Some(turn)) if turn.number == number => {
                if turn.has_sent && self.state.ledger.is_none() {
                    return Err(invalid_event(
                        "the turn has already answered with its one message",
                    ));
                }
            }
            _ => return Err(turn_is_over()),
        }
        prepare::check_limits(&event, &self.live.engine.limits)?;
        self.ids()?.prepare(&mut event)?;

        match (event, self.state.ledger.is_some()) {
            (Event::Message(message), false) => self.answer_with_message(message).await?,
            (Event::Message(message), true) => {
                self.set_status(TaskStatus::new(TaskState::Completed).message(message), true)
                    .await?;
            }
            (Event::Task(task), false) => self.create(task).await?,
            (Event::Task(task), true) => self.overlay(task).await?,
            (update, exists) => {
                if !exists {
                    self.create_submitted().await?;
                }
                self.commit(update, true).await?;
            }
        }
        if let Some(turn) = &mut self.state.turn {
            turn.has_sent = true;
        }
        self.answer_if(|wait| wait == Wait::ForTask).await;
        Ok(())
    }

    fn context(&self) -> Result<&StorageKey, A2AError> {
        let of_turn = || self.state.turn.as_ref().map(|turn| &turn.context.request().context);
        self.state
            .ledger
            .as_ref()
            .map(|ledger| &ledger.context)
            .or_else(of_turn)
            .ok_or_else(turn_is_over)
    }

    fn ids(&self) -> Result<Ids<'_>, A2AError> {
        Ok(Ids { task: self.live.key.id(), context: self.context()?.id() })
    }

    async fn answer_with_message(&mut self, mut message: Message) -> Result<(), A2AError> {
        // A caller that has named a task knows its answer by that id.
        message.task_id =
            self.state.turn.as_ref().and_then(|turn| turn.context.message().task_id.clone());
        let (message, context) = (Arc::new(message), self.context()?);
        self.live.engine.messages.save(context, message.clone()).await?;
        let answer = Answer::Message {
            context_id: context.id().clone(),
            message_id: message.message_id.clone(),
        };
        self.resolve_retry_key(Ok(answer));
        self.answer(Ok(Opening { first: SharedEvent::Message(message), rest: None }));
        Ok(())
    }

    pub(super) async fn create_submitted(&mut self) -> Result<(), A2AError> {
        let status =
            TaskStatus { timestamp: Some(Timestamp::now()), ..TaskState::Submitted.into() };
        let (id, context_id) = (self.live.key.id().clone(), self.context()?.id().clone());
        self.create(Task { id, context_id, ..Task::new(status) }).await
    }

    async fn create(&mut self, mut task: Task) -> Result<(), A2AError> {
        let engine = &self.live.engine;
        let request = self.state.turn.as_ref().ok_or_else(turn_is_over)?.context.request();
        // The executor may have listed either message in the history itself.
        let asked = request.message.as_ref().clone().task_id(&task.id);
        let said = task.status.message.as_deref().cloned();
        let added =
            [Some(&asked), said.as_ref()].map(|it| it.map(|message| message.message_id.clone()));
        task.history.retain(|message| !added.contains(&Some(message.message_id.clone())));
        task.history.reserve_exact(1);
        task.history.extend([asked].into_iter().chain(said.clone()));

        let webhook = request.webhook();
        let ledger = Ledger::new(request.context.clone(), &task, 1);
        if ledger.size().memory() > engine.limits.task_bytes {
            return Err(too_large("the task", "task_bytes", engine.limits.task_bytes));
        }
        if let Some(message) = said {
            engine.messages.save(&ledger.context, Arc::new(message)).await?;
        }
        engine.tasks.append(&self.live.key, task.into(), ledger.size()).await?;
        let is_settled = ledger.state.is_settled();
        self.state.ledger = Some(ledger);
        if let Some(webhook) = webhook {
            Box::pin(self.add_first_webhook(webhook)).await?;
        }
        self.resolve_retry_key(Ok(Answer::Task(self.live.key.id().clone())));
        self.answer_if(|wait| is_settled || wait == Wait::ForStream).await;
        Ok(())
    }

    /// A stream has one Task, at its start, so a later one is shown as the updates that it implies.
    async fn overlay(&mut self, task: Task) -> Result<(), A2AError> {
        let Task { id: task_id, context_id, status, artifacts, metadata, history: _ } = task;
        for artifact in artifacts {
            let (task_id, context_id) = (task_id.clone(), context_id.clone());
            let update =
                TaskArtifactUpdateEvent { task_id, context_id, artifact, ..Default::default() };
            self.commit(update.into(), true).await?;
        }
        self.commit(TaskStatusUpdateEvent { task_id, context_id, status, metadata }.into(), true)
            .await
    }

    /// Sets the status. The engine's own statuses are not limited, so that a full task can still end.
    pub(super) async fn set_status(
        &mut self,
        status: TaskStatus,
        is_limited: bool,
    ) -> Result<(), A2AError> {
        let mut event = TaskStatusUpdateEvent::new(status).into();
        self.ids()?.prepare(&mut event)?;
        self.commit(event, is_limited).await
    }

    /// Stores an update or a caller's message, and then shows it.
    pub(super) async fn commit(
        &mut self,
        mut event: Event,
        is_limited: bool,
    ) -> Result<(), A2AError> {
        let (live, engine) = (self.live, &self.live.engine);
        let ledger = self.state.ledger.as_mut().ok_or_else(turn_is_over)?;
        if let Event::ArtifactUpdate(update) = &mut event {
            // Some clients drop a chunk that extends an artifact they have not seen.
            update.append &= ledger.has_artifact(&update.artifact.artifact_id);
        }
        let posting =
            ledger.check(&event, if is_limited { engine.limits.task_bytes } else { usize::MAX })?;
        let shown = live.log.lock().has_readers().then(|| to_show(&event)).flatten();
        let is_settled = event.state().is_some_and(TaskState::is_settled);
        let said = event.status().and_then(|status| status.message.as_deref()).cloned();

        engine.tasks.append(&live.key, event, posting.size).await?;
        ledger.post(posting);
        // The task has the event now, so its readers get it even if the context could not.
        let saved = match said {
            Some(message) => engine.messages.save(&ledger.context, Arc::new(message)).await,
            None => Ok(()),
        };
        if let Some((item, bytes)) = shown {
            self.show(item, bytes);
        }
        self.answer_if(|_| is_settled).await;
        if is_settled && self.state.has_lapsed_webhook {
            Box::pin(self.start_deliveries()).await?;
        }
        saved
    }

    pub(super) fn show(&self, item: Item, bytes: usize) {
        self.live.log.lock().push(item, self.version(), bytes, self.live.engine.limits.task_bytes);
    }

    /// Answers the waiting caller with the task, if that is what it waits for.
    pub(super) async fn answer_if(&mut self, is_due: impl FnOnce(Wait) -> bool) {
        let Some(wait) =
            self.state.waiter.as_ref().map(|waiter| waiter.wait).filter(|it| is_due(*it))
        else {
            return;
        };
        let stored = self.live.engine.stored(&self.live.key).await;
        self.answer(stored.map(|stored| {
            let goes_on = wait == Wait::ForStream && !stored.task.state().ends_stream();
            Opening { first: SharedEvent::Task(stored.task), rest: goes_on.then(|| self.attach()) }
        }));
    }

    pub(super) fn answer(&mut self, answer: Result<Opening, A2AError>) {
        if let Some(waiter) = self.state.waiter.take() {
            // A caller that has hung up changes nothing.
            _ = waiter.reply.send(answer);
        }
    }

    pub(super) fn resolve_retry_key(&mut self, answer: Result<Answer, A2AError>) {
        if let Some(claim) = &mut self.state.retry_key {
            claim.resolve(answer);
        }
    }

    /// Tells the waiting caller and every reader that the task's next state could not be stored.
    pub(super) fn abort(&mut self, error: A2AError) {
        tracing::error!(task = %self.live.key.id(), "the task's state could not be stored: {error:?}");
        self.show(Item::Abort(error.clone()), 0);
        self.answer(Err(error));
    }
}

/// The log's item for an event. Streams do not repeat the caller's own messages.
fn to_show(event: &Event) -> Option<(Item, usize)> {
    let shared = match event {
        Event::StatusUpdate(update) => SharedEvent::StatusUpdate(update.clone()),
        Event::ArtifactUpdate(update) => SharedEvent::ArtifactUpdate(update.clone()),
        Event::Task(_) | Event::Message(_) => return None,
    };
    Some((Item::Event(Entry::new(shared)), event.size().bytes))
}
