//! Accepting a message: the checks that come before it gets a turn.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use a2akit_core::{A2AError, ErrorKind, Id, Message, Role, SendMessageRequest, Task, TaskState};
use futures::future::Either;
use futures::{FutureExt, TryStreamExt};
use tokio::sync::oneshot;

use super::feed::{Feed, Opening, has_ended};
use super::lease::unix_micros;
use super::log::SharedEvent;
use super::query::trimmed;
use super::retry_keys::{Claim, Repeat};
use super::turn::{self, Admitted};
use super::upkeep::Counted;
use super::writer::{Wait, Waiter};
use super::{Engine, LiveTask, detached};
use crate::context::TurnRequest;
use crate::handler::CallInfo;
use crate::storage::{Answer, StorageKey};
use crate::telemetry::TurnWatch;

/// What a send has been granted on its way to a turn.
struct Permit {
    running: Counted,
    retry_key: Option<Claim>,
    arrived: Option<i64>,
}

impl Engine {
    /// Accepts or refuses a message. The future that it gives is the answer, and may be dropped.
    pub(crate) async fn send(
        self: &Arc<Self>,
        origin: CallInfo,
        request: Box<SendMessageRequest>,
        wait: Wait,
    ) -> Result<impl Future<Output = Result<Opening, A2AError>> + Send + use<>, A2AError> {
        let history_length = request.configuration.history_length;
        let task_id = request.message.task_id.as_ref();
        let live = task_id.map(|id| self.live_task(StorageKey::new(origin.caller.owner(), id)));
        let (arrived, mut door) = match &live {
            Some(live) => (Some(unix_micros()), Some(live.door.lock().await)),
            None => (None, None),
        };
        let named = self.named_task(&origin, &request.message).await?;
        let claim = match already_in_its_task(&origin, &request.message, named.as_deref()) {
            Some(task_id) => Some(Either::Right(Repeat::of_task(task_id))),
            None => self.claim_retry_key(&origin, &request, &mut door).await?,
        };
        // A caller that names its tasks gives up soon, so its retry is told at once how things stand.
        let is_urgent = origin.names_its_tasks() && matches!(claim, Some(Either::Right(_)));
        let wait = if is_urgent && wait == Wait::UntilSettled { Wait::ForTask } else { wait };
        let is_busy = live.as_ref().is_some_and(|live| live.turns.load(Relaxed) > 0);
        let answer = match claim {
            Some(Either::Right(repeat)) => {
                if let Some(live) = live.clone().filter(|_| is_busy && is_urgent) {
                    Box::pin(turn::submit_if_silent(live)).await;
                }
                Either::Right(
                    self.clone().join(origin.caller.owner().clone(), repeat, wait).boxed(),
                )
            }
            claim => {
                let running = self.make_room(&origin, &request).await?;
                let retry_key =
                    claim.and_then(|it| if let Either::Left(it) = it { Some(it) } else { None });
                let permit = Permit { running, retry_key, arrived };
                Either::Left(self.admit(origin, *request, wait, named, permit)?)
            }
        };
        drop(door);
        Ok(async move {
            let mut opening = match live.filter(|_| wait == Wait::ForTask) {
                Some(live) => Box::pin(or_as_it_stands(answer, live, is_busy)).await?,
                None => answer.await?,
            };
            if let SharedEvent::Task(task) = &mut opening.first {
                *task = trimmed(task, history_length, true);
            }
            Ok(opening)
        })
    }

    /// The task that a message names, if it exists.
    async fn named_task(
        &self,
        origin: &CallInfo,
        message: &Message,
    ) -> Result<Option<Arc<Task>>, A2AError> {
        let Some(task_id) = &message.task_id else { return Ok(None) };
        let stored = self.storage.get(&StorageKey::new(origin.caller.owner(), task_id)).await?;
        Ok(stored.map(|stored| stored.task))
    }

    /// Counts one more turn, unless the agent or its store is at a limit.
    async fn make_room(
        self: &Arc<Self>,
        origin: &CallInfo,
        request: &SendMessageRequest,
    ) -> Result<Counted, A2AError> {
        let running = self.count_turn()?;
        if let Some(config) = &request.configuration.task_push_notification_config {
            self.admit_webhook(origin.caller.owner(), config)?;
        }
        self.storage.make_room().await.map(|()| running)
    }

    fn admit(
        self: &Arc<Self>,
        origin: CallInfo,
        SendMessageRequest { mut message, configuration, metadata, .. }: SendMessageRequest,
        wait: Wait,
        named: Option<Arc<Task>>,
        Permit { running, retry_key, arrived }: Permit,
    ) -> Result<impl Future<Output = Result<Opening, A2AError>> + use<>, A2AError> {
        let owner = origin.caller.owner();
        let (task_id, context_id) = match continued(&origin, &message, named)? {
            Some(task) => (task.id.clone(), task.context_id.clone()),
            None => [&message.task_id, &message.context_id]
                .map(|id| id.clone().unwrap_or_else(Id::random))
                .into(),
        };
        // Whatever a caller calls itself, its words must not pass for the agent's in the history.
        (message.role, message.context_id) = (Role::User, Some(context_id.clone()));

        let live = self.live_task(StorageKey::new(owner, &task_id));
        let limit = self.limits.queued_turns;
        live.turns
            .fetch_update(Relaxed, Relaxed, |ahead| (ahead <= limit).then_some(ahead + 1))
            .map_err(|_| {
                let problem = format!(
                    "task {task_id} has its limit of {limit} messages waiting (queued_turns)"
                );
                A2AError::new(ErrorKind::Unavailable, problem)
            })?;

        let (context, message) = (StorageKey::new(owner, &context_id), Arc::new(message));
        let request = TurnRequest { origin, message, configuration, metadata, task_id, context };
        let watch = TurnWatch::begin(&request, self.meters.as_deref());
        let (reply, answer) = oneshot::channel();
        let admitted =
            Box::new(Admitted { request, waiter: Waiter { wait, reply }, retry_key, arrived });
        detached::begin(Box::pin(watch.over(async move {
            turn::run(&live, admitted).await;
            drop(running);
        })));
        let dropped =
            |_| Err(A2AError::new(ErrorKind::Unavailable, "the server stopped before it answered"));
        Ok(answer.map(move |answer| answer.unwrap_or_else(dropped)))
    }

    /// Answers a repeated send from the first one's run.
    async fn join(
        self: Arc<Self>,
        owner: Id,
        repeat: Repeat,
        wait: Wait,
    ) -> Result<Opening, A2AError> {
        let key = match repeat.answer().await? {
            Answer::Task(task_id) => StorageKey::new(&owner, &task_id),
            Answer::Message { context_id, message_id } => {
                return self.recall(StorageKey::new(&owner, &context_id), &message_id).await;
            }
        };
        let opening = self.follow(key.clone()).await?;
        if wait == Wait::ForTask || opening.first.state().is_some_and(TaskState::is_settled) {
            return Ok(Opening { rest: None, ..opening });
        }
        if wait == Wait::ForStream {
            return Ok(opening);
        }
        let mut events = Feed::new(async { Ok(opening) }).into_stream();
        while events
            .try_next()
            .await?
            .is_some_and(|it| !it.event.state().is_some_and(TaskState::is_settled))
        {}
        Ok(Opening { first: SharedEvent::Task(self.stored(&key).await?.task), rest: None })
    }

    async fn recall(&self, context: StorageKey, message_id: &Id) -> Result<Opening, A2AError> {
        let messages = self.storage.messages(&context, usize::MAX).await?;
        let message = messages
            .into_iter()
            .rfind(|message| message.message_id == *message_id)
            .ok_or_else(|| {
                A2AError::new(
                    ErrorKind::Internal,
                    "this request has already run, and its answer is no longer kept",
                )
            })?;
        Ok(Opening { first: SharedEvent::Message(message), rest: None })
    }
}

/// The id of the named task, if its history has this very message, which outlasts any retry key.
fn already_in_its_task(origin: &CallInfo, message: &Message, named: Option<&Task>) -> Option<Id> {
    let task = named.filter(|task| origin.names_its_tasks() && is_in_context(message, task))?;
    let is_repeat = |it: &Message| it.role == Role::User && it.message_id == message.message_id;
    task.history.iter().rev().any(is_repeat).then(|| task.id.clone())
}

fn is_in_context(message: &Message, task: &Task) -> bool {
    message.context_id.as_ref().is_none_or(|given| *given == task.context_id)
}

/// The task that a message continues, or `None` if it begins one. `named` is the one with its id.
pub(super) fn continued(
    origin: &CallInfo,
    message: &Message,
    named: Option<Arc<Task>>,
) -> Result<Option<Arc<Task>>, A2AError> {
    match (&message.task_id, named) {
        (Some(task_id), None) if !origin.names_its_tasks() => {
            Err(A2AError::task_not_found(task_id))
        }
        (_, Some(task)) if !is_in_context(message, &task) => {
            Err(A2AError::invalid_param("message.contextId", "is not the context of the task"))
        }
        (_, Some(task)) if task.state().is_terminal() => {
            Err(has_ended(ErrorKind::UnsupportedOperation, &task.id, task.state()))
        }
        (_, named) => Ok(named),
    }
}

/// A non-blocking send does not wait out an earlier turn. Its message stays queued.
async fn or_as_it_stands(
    answer: impl Future<Output = Result<Opening, A2AError>>,
    live: Arc<LiveTask>,
    was_busy: bool,
) -> Result<Opening, A2AError> {
    let mut answer = std::pin::pin!(answer);
    loop {
        if let Ok(answer) = tokio::time::timeout(turn::PATIENCE, &mut answer).await {
            return answer;
        }
        if (was_busy || live.is_held_elsewhere.load(Relaxed))
            && let Some(stored) = live.engine.storage.get(&live.key).await?
        {
            return Ok(Opening { first: SharedEvent::Task(stored.task), rest: None });
        }
    }
}
