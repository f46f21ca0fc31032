//! Accepting a message: the checks that come before it gets a turn.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use a2akit_core::{A2AError, ErrorKind, Id, Message, Role, SendMessageRequest, Task, TaskState};
use futures::future::Either;
use futures::{FutureExt, TryStreamExt};
use tokio::sync::oneshot;

use super::feed::{Feed, Opening, has_ended};
use super::log::SharedEvent;
use super::query::trimmed;
use super::retry_keys::{Answer, Claim, Repeat};
use super::turn::{self, Admitted};
use super::writer::{Wait, Waiter};
use super::{Engine, LiveTask, detached};
use crate::context::{Origin, TurnRequest};
use crate::storage::StorageKey;

impl Engine {
    /// Accepts or refuses a message. The future that it gives is the answer, and may be dropped.
    pub(crate) async fn send(
        self: &Arc<Self>,
        origin: Origin,
        request: SendMessageRequest,
        wait: Wait,
    ) -> Result<impl Future<Output = Result<Opening, A2AError>> + Send + use<>, A2AError> {
        let history_length = request.configuration.history_length;
        let claim = match self.already_in_its_task(&origin, &request.message).await? {
            Some(task_id) => Some(Either::Right(Repeat::of_task(task_id))),
            None => self.claim_retry_key(&origin, &request)?,
        };
        // A caller that names its tasks gives up soon, so its retry is told at once how things stand.
        let is_urgent = origin.names_its_tasks && matches!(claim, Some(Either::Right(_)));
        let wait = if is_urgent && wait == Wait::UntilSettled { Wait::ForTask } else { wait };
        let busy_task = self.busy_task(&origin, &request.message);
        let queued_on = busy_task.clone().filter(|_| wait == Wait::ForTask);
        let answer = match claim {
            Some(Either::Right(repeat)) => {
                if let Some(live) = busy_task.filter(|_| is_urgent) {
                    Box::pin(turn::submit_if_silent(live)).await;
                }
                Either::Right(
                    self.clone().join(origin.caller.owner().clone(), repeat, wait).boxed(),
                )
            }
            Some(Either::Left(claim)) => {
                Either::Left(self.admit(origin, request, wait, Some(claim)).await?)
            }
            None => Either::Left(self.admit(origin, request, wait, None).await?),
        };
        Ok(async move {
            let mut opening = match queued_on {
                Some(live) => Box::pin(or_as_it_stands(answer, live)).await?,
                None => answer.await?,
            };
            if let SharedEvent::Task(task) = &mut opening.first {
                *task = trimmed(task, history_length, true);
            }
            Ok(opening)
        })
    }

    /// The task whose history has this very message, which outlasts any retry key.
    async fn already_in_its_task(
        &self,
        origin: &Origin,
        message: &Message,
    ) -> Result<Option<Id>, A2AError> {
        let Some(task_id) = message.task_id.as_ref().filter(|_| origin.names_its_tasks) else {
            return Ok(None);
        };
        let Some(stored) = self.tasks.get(&StorageKey::new(origin.caller.owner(), task_id)).await?
        else {
            return Ok(None);
        };
        let is_repeat = |it: &Message| it.role == Role::User && it.message_id == message.message_id;
        let is_in_context =
            message.context_id.as_ref().is_none_or(|given| *given == stored.task.context_id);
        Ok((is_in_context && stored.task.history.iter().rev().any(is_repeat))
            .then(|| task_id.clone()))
    }

    /// The task that a message is for, if it has a turn that the message must wait for.
    fn busy_task(self: &Arc<Self>, origin: &Origin, message: &Message) -> Option<Arc<LiveTask>> {
        let live =
            self.live_task(StorageKey::new(origin.caller.owner(), message.task_id.as_ref()?));
        Some(live).filter(|live| live.turns.load(Relaxed) > 0)
    }

    async fn admit(
        self: &Arc<Self>,
        origin: Origin,
        SendMessageRequest { mut message, configuration, metadata, .. }: SendMessageRequest,
        wait: Wait,
        retry_key: Option<Claim>,
    ) -> Result<impl Future<Output = Result<Opening, A2AError>> + use<>, A2AError> {
        let running = self.count_turn()?;
        if let Some(config) = &configuration.task_push_notification_config {
            self.admit_webhook(config)?;
        }
        self.tasks.make_room().await?;
        let owner = origin.caller.owner();
        let (task_id, context_id) = self.ids_for(&origin, &message).await?;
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
        let (reply, answer) = oneshot::channel();
        let admitted = Box::new(Admitted { request, waiter: Waiter { wait, reply }, retry_key });
        detached::begin(async move {
            turn::run(&live, admitted).await;
            live.turns.fetch_sub(1, Relaxed);
            drop(running);
        });
        let dropped =
            |_| Err(A2AError::new(ErrorKind::Unavailable, "the server stopped before it answered"));
        Ok(answer.map(move |answer| answer.unwrap_or_else(dropped)))
    }

    /// The ids of the task that a message begins or continues, and of its context.
    async fn ids_for(&self, origin: &Origin, message: &Message) -> Result<(Id, Id), A2AError> {
        let Some(task) = self.continued_by(origin, message).await? else {
            let [task_id, context_id] = [&message.task_id, &message.context_id]
                .map(|id| id.clone().unwrap_or_else(Id::random));
            return Ok((task_id, context_id));
        };
        if task.state().is_terminal() {
            return Err(has_ended(ErrorKind::UnsupportedOperation, &task.id, task.state()));
        }
        Ok((task.id.clone(), task.context_id.clone()))
    }

    /// The task that a message continues, or `None` if it begins one.
    pub(super) async fn continued_by(
        &self,
        origin: &Origin,
        message: &Message,
    ) -> Result<Option<Arc<Task>>, A2AError> {
        let Some(task_id) = &message.task_id else { return Ok(None) };
        match self.tasks.get(&StorageKey::new(origin.caller.owner(), task_id)).await? {
            None if origin.names_its_tasks => Ok(None),
            None => Err(A2AError::task_not_found(task_id)),
            Some(stored)
                if message
                    .context_id
                    .as_ref()
                    .is_some_and(|given| *given != stored.task.context_id) =>
            {
                Err(A2AError::invalid_param("message.contextId", "is not the context of the task"))
            }
            Some(stored) => Ok(Some(stored.task)),
        }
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
        let messages = self.messages.latest(&context, usize::MAX).await?;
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

/// A non-blocking send does not wait out an earlier turn. Its message stays queued.
async fn or_as_it_stands(
    answer: impl Future<Output = Result<Opening, A2AError>>,
    live: Arc<LiveTask>,
) -> Result<Opening, A2AError> {
    match tokio::time::timeout(turn::PATIENCE, answer).await {
        Ok(answer) => answer,
        Err(_) => Ok(Opening {
            first: SharedEvent::Task(live.engine.stored(&live.key).await?.task),
            rest: None,
        }),
    }
}
