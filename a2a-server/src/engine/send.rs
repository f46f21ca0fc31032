//! Sending a message: the checks before its task's owner gets it, and the wait for its answer.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Id, Message, Role, SendMessageRequest, Task, TaskState};
use tokio::sync::oneshot;

use super::commands::Command;
use super::errors;
use super::event_log::Reader;
use super::idempotency::{self, Claim, Claimed};
use super::operators;
use super::owner::{Owner, Owners, catch_panic};
use super::streams::{Opening, follow};
use super::turn::{Accepted, Reply, Wait, Waiter};
use crate::RequestContext;
use crate::executor::{Acceptance, Turn, TurnReason, TurnRequest};
use crate::handler::{CallInfo, SharedEvent};
use crate::ownership::retry_pause;
use crate::storage::{Answer, Outcome, StorageKey, Webhook};
use crate::telemetry::TurnWatch;

/// How long a send that does not block waits for a silent executor or an earlier turn.
const PATIENCE: Duration = Duration::from_millis(250);

/// Set by a caller that names its tasks on a message which must not begin a new one.
const CONTINUES_TASK_HEADER: &str = "a2a-continues-task";

/// A send that has been accepted. It runs whether or not anybody waits for its answer.
pub(super) struct Sent {
    wait: Wait,
    pub(super) task_owner: Id,
    kind: Kind,
}

enum Kind {
    First { owner: Arc<Owner>, reply: oneshot::Receiver<Result<Reply, A2AError>> },
    Repeat { owners: Arc<Owners>, outcome: Outcome, message_id: Id },
}

/// Accepts or refuses a message.
pub(super) async fn send(
    owners: &Arc<Owners>,
    call: CallInfo,
    request: SendMessageRequest,
    wait: Wait,
) -> Result<Sent, A2AError> {
    let key = idempotency::key_of(&call, &request.message)?;
    if key.is_none() && request.message.task_id.is_none() {
        return admit(owners, call, request, wait, None, None).await;
    }
    // Boxed, so that a plain first message does not carry the room for it.
    Box::pin(send_unless_repeat(owners, call, request, wait, key)).await
}

async fn send_unless_repeat(
    owners: &Arc<Owners>,
    call: CallInfo,
    request: SendMessageRequest,
    wait: Wait,
    key: Option<(StorageKey, &'static str)>,
) -> Result<Sent, A2AError> {
    let (services, message) = (&owners.services, &request.message);
    let owner = match &message.task_id {
        Some(id) => Some(owners.of(&operators::task_key(services, &call, id).await?)),
        None => None,
    };
    let mut tries = 0;
    let outcome = loop {
        let (in_order, task) = match &owner {
            Some(owner) => {
                let in_order = owner.arrivals.lock().await;
                (
                    Some(in_order),
                    services.storage().get(&owner.key).await?.map(|stored| stored.task),
                )
            }
            None => (None, None),
        };
        if let Some(task) = task.as_ref().filter(|task| is_retry_by_ids(&call, message, task)) {
            break Ok(Answer::Task(task.id.clone()));
        }
        let claim = match &key {
            None => None,
            Some(key) => match services.keys.claim(key, &request).await? {
                Claimed::First(claim) => Some(claim),
                Claimed::Answered(outcome) => break outcome,
                Claimed::Pending(_) if services.is_closed() => return Err(errors::shutting_down()),
                Claimed::Pending(pending) => {
                    drop(in_order);
                    if let Some(owner) = owner.as_ref().filter(|_| call.names_its_tasks()) {
                        owner.notify(Command::Impatient);
                    }
                    tries += 1;
                    _ = tokio::time::timeout(PATIENCE, pending.wait(tries)).await;
                    continue;
                }
            },
        };
        let named = owner.clone().map(|owner| (owner, task));
        return admit(owners, call, request, wait, named, claim).await;
    };
    // A caller that names its tasks gives up soon, so its retry is told at once how things stand.
    let wait =
        if call.names_its_tasks() && wait == Wait::UntilSettled { Wait::ForTask } else { wait };
    let task_owner = owner.as_ref().map_or(call.caller.owner(), |owner| owner.key.owner()).clone();
    let message_id = message.message_id.clone();
    Ok(Sent {
        wait,
        task_owner,
        kind: Kind::Repeat { owners: owners.clone(), outcome, message_id },
    })
}

/// Whether the task's history has this very message, which outlasts any idempotency key.
fn is_retry_by_ids(call: &CallInfo, message: &Message, task: &Task) -> bool {
    let is_same =
        |known: &Message| known.role == Role::User && known.message_id == message.message_id;
    call.names_its_tasks()
        && errors::is_in_context(message, task)
        && task.history.iter().rev().any(is_same)
}

/// `named` has the owner of the task that the message names, and the task if it exists.
async fn admit(
    owners: &Arc<Owners>,
    mut call: CallInfo,
    SendMessageRequest { mut message, configuration, metadata, .. }: SendMessageRequest,
    wait: Wait,
    named: Option<(Arc<Owner>, Option<Arc<Task>>)>,
    claim: Option<Claim>,
) -> Result<Sent, A2AError> {
    let services = &owners.services;
    // Counted first, so that a shutdown either waits for this message or has it refused.
    let permit = services.turns.admit(call.caller.owner())?;
    if services.is_stopping() {
        return Err(errors::shutting_down());
    }
    let is_new = named.is_none();
    let (owner, task) = match named {
        Some((owner, Some(task))) => {
            errors::unless_continuable(&message, &task)?;
            services.task_memory.charge(&mut call, &task)?;
            message.context_id = Some(task.context_id.clone());
            (owner, Some(task))
        }
        Some((owner, None))
            if !call.names_its_tasks() || call.headers.contains_key(CONTINUES_TASK_HEADER) =>
        {
            return Err(A2AError::task_not_found(owner.key.id()));
        }
        Some(named) => named,
        None => (owners.of(&StorageKey::new(call.caller.owner(), &Id::random())), None),
    };
    services.storage().make_room(owner.key.owner()).await?;

    // Whatever a caller calls itself, its words must not pass for the agent's in the history.
    message.role = Role::User;
    let context =
        StorageKey::new(owner.key.owner(), message.context_id.get_or_insert_with(Id::random));
    let (task_key, message) = (owner.key.clone(), Arc::new(message));
    if let Some(task) = &task {
        let question = task.status.message.as_ref().map(|message| message.message_id.clone());
        call.attach(Acceptance { time: services.storage().now(), question });
    }
    let request = TurnRequest { call, message, configuration, metadata, task: task_key, context };
    let mut run = Accepted::new(Turn::new(request, TurnReason::Message));
    run.had_task = task.is_some();
    if run.had_task || run.turn.request.configuration.task_push_notification_config.is_some() {
        run.webhook = Box::pin(check_and_attach(owners, &owner, &run.turn.request, task)).await?;
    }

    let (reply, replied) = oneshot::channel();
    run.waiter = Some(Waiter { wait, reply });
    run.admission = Some((permit, TurnWatch::begin(&run.turn.request, services.meters.as_deref())));
    let lease = services.ownership.new_lease(claim.as_ref().and_then(|claim| claim.fence));
    run.claim = claim;
    owner.dispatch(if is_new { Command::Create(run, lease) } else { Command::Send(run) })?;
    Ok(Sent {
        wait,
        task_owner: owner.key.owner().clone(),
        kind: Kind::First { owner, reply: replied },
    })
}

/// Lets the executor refuse a message to an existing task, and attaches the message's webhook to
/// that task. For a new task it gives the webhook, to be stored with it.
async fn check_and_attach(
    owners: &Owners,
    owner: &Arc<Owner>,
    request: &TurnRequest,
    task: Option<Arc<Task>>,
) -> Result<Option<Box<Webhook>>, A2AError> {
    let services = &owners.services;
    let config = request.configuration.task_push_notification_config.as_deref().cloned();
    let webhook = config.map(|config| Webhook::new(config, request.call.version));
    let Some(task) = task else {
        let admitted = webhook.map(|webhook| services.webhooks.admit(&owner.key, webhook));
        return Ok(admitted.transpose()?.map(Box::new));
    };
    let turn = Turn::for_check(request.clone(), task);
    let context = RequestContext::new(owner.clone(), Arc::new(turn));
    let checked = catch_panic(|| services.executor.check_message(&context)).await;
    checked.map_err(|cause| errors::log_and_hide(&cause, request))?;
    if let Some(webhook) = webhook {
        services.webhooks.attach(&owner.key, webhook).await?;
    }
    Ok(None)
}

impl Sent {
    pub(super) async fn answer(self) -> Result<Opening, A2AError> {
        let (owner, mut reply) = match self.kind {
            Kind::First { owner, reply } => (owner, reply),
            Kind::Repeat { owners, outcome, message_id } => {
                return Box::pin(repeat(owners, self.task_owner, outcome?, message_id, self.wait))
                    .await;
            }
        };
        let reply = match self.wait {
            Wait::ForTask => Box::pin(impatiently(&owner, &mut reply)).await,
            Wait::UntilSettled | Wait::ForStream => reply.await.ok(),
        };
        let stopped = || Err(errors::outcome_unknown(owner.key.id(), &errors::shutting_down()));
        match reply.unwrap_or_else(stopped)? {
            Reply::Message(message) => {
                Ok(Opening { first: SharedEvent::Message(message), rest: None })
            }
            Reply::Task(stored, rest) => {
                Ok(Opening { first: SharedEvent::Task(stored.task), rest })
            }
            Reply::Stored => {
                Box::pin(answer_from_task(owner.owners(), &owner.key, self.wait)).await
            }
        }
    }
}

async fn impatiently<T>(owner: &Arc<Owner>, reply: &mut oneshot::Receiver<T>) -> Option<T> {
    loop {
        match tokio::time::timeout(PATIENCE, &mut *reply).await {
            Ok(reply) => return reply.ok(),
            Err(_) => owner.notify(Command::Impatient),
        }
    }
}

/// Answers a repeated send from the first one's run.
async fn repeat(
    owners: Arc<Owners>,
    task_owner: Id,
    answer: Answer,
    message_id: Id,
    wait: Wait,
) -> Result<Opening, A2AError> {
    let task_id = match answer {
        Answer::Task(task_id) => task_id,
        Answer::Queued { task_id, .. } if wait == Wait::ForTask => task_id,
        Answer::Queued { task_id, queue_id } => {
            let key = StorageKey::new(&task_owner, &task_id);
            let dequeued = until_dequeued(&owners, &key, &queue_id, &message_id).await;
            dequeued.map_err(|error| errors::outcome_unknown(&task_id, &error))?;
            task_id
        }
        Answer::Message { context_id, message_id } => {
            let context = StorageKey::new(&task_owner, &context_id);
            let problem = "this request has already run, and its answer is no longer kept";
            let message = owners.services.storage().message(&context, &message_id).await?;
            let message = message.ok_or_else(|| A2AError::new(ErrorKind::Internal, problem))?;
            return Ok(Opening { first: SharedEvent::Message(message), rest: None });
        }
    };
    answer_from_task(&owners, &StorageKey::new(&task_owner, &task_id), wait).await
}

async fn until_dequeued(
    owners: &Owners,
    key: &StorageKey,
    queue_id: &Id,
    message_id: &Id,
) -> Result<(), A2AError> {
    let services = &owners.services;
    let mut tries = 0;
    while services.storage().head(key).await?.is_some_and(|head| head.queue.contains(queue_id)) {
        if services.is_closed() {
            return Err(errors::shutting_down());
        }
        tries += 1;
        tokio::time::sleep(retry_pause(tries)).await;
    }
    errors::unless_in_history(message_id, &services.stored(key).await?.task)
}

/// The answer to a message whose turn this request does not run.
async fn answer_from_task(
    owners: &Arc<Owners>,
    key: &StorageKey,
    wait: Wait,
) -> Result<Opening, A2AError> {
    let answer = async {
        if wait != Wait::ForTask {
            let (task, reader) = follow(owners, key).await?;
            if task.state().is_settled() {
                return Ok((task, None));
            } else if wait == Wait::ForStream {
                return Ok((task, Some(reader)));
            }
            until_settled(&reader).await?;
        }
        Ok((owners.services.stored(key).await?.task, None))
    };
    let (task, rest) = answer.await.map_err(|error| errors::outcome_unknown(key.id(), &error))?;
    Ok(Opening { first: SharedEvent::Task(task), rest })
}

async fn until_settled(reader: &Reader) -> Result<(), A2AError> {
    let mut batch = Vec::new();
    loop {
        let end = std::future::poll_fn(|context| reader.poll(context, &mut batch)).await;
        if batch.drain(..).any(|entry| entry.event.state().is_some_and(TaskState::is_settled)) {
            return Ok(());
        }
        if let Some(end) = end {
            return end;
        }
    }
}
