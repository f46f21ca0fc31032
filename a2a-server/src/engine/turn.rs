//! One run of the executor, from its place in the queue to the state that it leaves its task in.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Id, Task, TaskState, TaskStatus};
use anyhow::anyhow;
use futures::FutureExt;
use tokio::sync::oneshot;

use super::LiveTask;
use super::feed::has_ended;
use super::log::Item;
use super::prepare::invalid_event;
use super::retry_keys::{Answer, Claim};
use super::writer::{Author, Wait, Waiter, Writer};
use crate::context::TurnRequest;
use crate::{RequestContext, SessionEventProcessor};

/// How long a non-blocking send waits for a silent executor or an earlier turn.
pub(super) const PATIENCE: Duration = Duration::from_millis(250);

/// The turn that is running.
pub(super) struct Turn {
    pub(super) number: u64,
    pub(super) context: RequestContext,
    pub(super) has_sent: bool,
    stop: Option<oneshot::Sender<Stopped>>,
}

/// Why the engine dropped a run, in words for the caller.
#[derive(Debug)]
pub(super) struct Stopped(pub(super) &'static str);

impl std::fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0)
    }
}

impl Turn {
    /// Signals the token and drops the run. The turn then ends with `reason` as its error.
    pub(super) fn stop(&mut self, reason: Stopped) {
        self.context.cancellation_token().cancel();
        self.stop.take().map(|stop| stop.send(reason));
    }
}

/// A send that has been accepted.
pub(super) struct Admitted {
    pub(super) request: TurnRequest,
    pub(super) waiter: Waiter,
    pub(super) retry_key: Option<Claim>,
}

pub(super) async fn run(live: &Arc<LiveTask>, admitted: Box<Admitted>) {
    let _gate = live.turn_gate.lock().await;
    let wait = admitted.waiter.wait;
    if wait != Wait::UntilSettled || admitted.request.origin.names_its_tasks {
        // The caller's task has more to do meanwhile: to answer, or to serve a whole MQTT connection.
        tokio::task::yield_now().await;
    }
    let (stop, stopped) = oneshot::channel();
    let Some((context, author)) = live.writer().await.begin_turn(admitted, stop).await else {
        return;
    };

    let events = SessionEventProcessor::new(live.clone(), author);
    let give_an_id = async {
        if wait == Wait::ForTask {
            Box::pin(tokio::time::sleep(PATIENCE).then(|()| submit_if_silent(live.clone()))).await;
        }
        std::future::pending().await
    };
    let outcome = tokio::select! {
        // The executor comes first, so that it sees its token before it is dropped.
        biased;
        outcome = guarded(|| live.engine.executor.execute(context, events)) => outcome,
        Ok(reason) = stopped => Err(anyhow!(reason)),
        never = give_an_id => never,
    };
    let mut writer = live.writer().await;
    writer.end_turn(outcome).await;
    writer.state.retry_key = None;
}

/// Creates the task of a turn that has sent nothing yet, so that its caller can be told of it.
pub(super) async fn submit_if_silent(live: Arc<LiveTask>) {
    let submit = async move {
        let mut writer = live.writer().await;
        if writer.state.ledger.is_none() && writer.state.waiter.is_some() {
            // On a failure the caller waits on, and the executor's own event tries again.
            writer.create_submitted().await?;
            writer.answer_if(|wait| wait == Wait::ForTask).await;
        }
        Ok(())
    };
    _ = super::detached::finish(submit).await;
}

/// Runs the executor's code, and turns a panic into an error.
pub(super) async fn guarded<F>(call: impl FnOnce() -> F) -> anyhow::Result<()>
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

impl Writer<'_> {
    /// Records the caller's message and makes this the running turn, or refuses the caller.
    async fn begin_turn(
        &mut self,
        admitted: Box<Admitted>,
        stop: oneshot::Sender<Stopped>,
    ) -> Option<(RequestContext, Author)> {
        let Admitted { request, waiter, retry_key } = *admitted;
        let earlier = match self.record_request(&request).await {
            Ok(earlier) => earlier,
            Err(error) => {
                _ = waiter.reply.send(Err(error));
                return None;
            }
        };
        let is_later_turn = earlier.is_some();
        let context = RequestContext::new(self.live.engine.clone(), request, earlier);
        self.state.turns_begun += 1;
        let number = self.state.turns_begun;
        self.state.turn =
            Some(Turn { number, context: context.clone(), has_sent: false, stop: Some(stop) });
        (self.state.waiter, self.state.retry_key) = (Some(waiter), retry_key);
        if is_later_turn {
            self.resolve_retry_key(Ok(Answer::Task(self.live.key.id().clone())));
            self.answer_if(|wait| wait != Wait::UntilSettled).await;
        }
        Some((context, Author::Turn(number)))
    }

    /// Stores the caller's message. On a later turn, gives the task as it was before that.
    async fn record_request(
        &mut self,
        request: &TurnRequest,
    ) -> Result<Option<Arc<Task>>, A2AError> {
        let engine = &self.live.engine;
        engine.turns.refuse_if_stopping()?;
        if engine.continued_by(&request.origin, &request.message).await?.is_some() {
            // Boxed, so that a first turn does not carry the room for it.
            return Box::pin(self.resume(request)).await.map(Some);
        }
        // The id may be that of a task which the store has let go.
        self.state.ledger = None;
        engine.messages.save(&request.context, request.message.clone()).await.map(|()| None)
    }

    async fn resume(&mut self, request: &TurnRequest) -> Result<Arc<Task>, A2AError> {
        let earlier = self.load().await?;
        let state = if self.state.is_cancelling { TaskState::Canceled } else { earlier.state() };
        if state.is_terminal() {
            return Err(has_ended(ErrorKind::UnsupportedOperation, &earlier.id, state));
        }
        let webhooks = self.webhooks_with(request.webhook()).await?;
        self.commit(request.message.as_ref().clone().into(), true).await?;
        if request.configuration.task_push_notification_config.is_some() {
            self.store_webhooks(webhooks).await?;
        }
        self.start_deliveries().await?;
        self.live.engine.messages.save(&request.context, request.message.clone()).await?;
        // Clients stop at a task that is waiting, so the turn's stream must not open with one.
        self.set_status(TaskState::Working.into(), false).await?;
        Ok(earlier)
    }

    /// Leaves the task ended or waiting, and the caller answered.
    async fn end_turn(&mut self, outcome: anyhow::Result<()>) {
        let Some(turn) = self.state.turn.take() else { return };
        if self.state.is_cancelling {
            return;
        }
        let state = self.task_state();
        let is_over = state.map_or(turn.has_sent, TaskState::is_terminal);
        let cause = match outcome {
            Ok(()) if is_over => return,
            Err(cause) if is_over => {
                let task = self.live.key.id();
                return tracing::debug!(%task, "the executor failed after its answer: {cause:#}");
            }
            Ok(()) if state.is_some_and(TaskState::is_waiting) => {
                return self.show(Item::Pause(state.unwrap_or_default()), 0);
            }
            Ok(()) if turn.has_sent => anyhow!("the executor returned with its task unfinished"),
            Ok(()) => {
                let silence = invalid_event("the agent returned without sending anything");
                self.answer(Err(silence.clone()));
                silence.into()
            }
            Err(cause) => cause,
        };
        Box::pin(self.fail(cause)).await;
    }

    async fn fail(&mut self, cause: anyhow::Error) {
        let error = public_error(&cause, self.live.key.id());
        if self.state.ledger.is_none() {
            self.resolve_retry_key(Err(error.clone()));
            return self.answer(Err(error));
        }
        let failed = TaskStatus::new(TaskState::Failed).message(error.message());
        if let Err(error) = self.set_status(failed, false).await {
            self.abort(error);
        }
    }
}

/// What the caller may know of a failure. Anything else goes to the log, under a reference.
fn public_error(cause: &anyhow::Error, task: &Id) -> A2AError {
    if let Some(Stopped(reason)) = cause.downcast_ref() {
        // Not `Unavailable`: part of the work is done, so a client must not send it again.
        return A2AError::new(ErrorKind::Internal, *reason);
    }
    let is_public = |error: &&A2AError| {
        let is_general = error.kind().code() == ErrorKind::Internal.code();
        !error.is_remote() && (!is_general || error.kind() == ErrorKind::Unavailable)
    };
    if let Some(error) = cause.downcast_ref::<A2AError>().filter(is_public) {
        tracing::warn!(%task, "the turn failed: {}", error.kind().reason());
        return error.clone();
    }
    let reference = Id::random();
    tracing::error!(%task, %reference, "the turn failed: {cause:#}");
    A2AError::new(
        ErrorKind::Internal,
        format!("The agent failed. Its log has the cause under {reference}."),
    )
}
