//! One run of the executor, from its place in the queue to the state that it leaves its task in.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Id, Task, TaskState, TaskStatus, printable};
use anyhow::anyhow;
use futures::FutureExt;
use tokio::sync::oneshot;

use super::LiveTask;
use super::feed::has_ended;
use super::lease::INTERRUPTED;
use super::log::Item;
use super::prepare::invalid_event;
use super::push::with_webhook;
use super::retry_keys::Claim;
use super::send::continued;
use super::writer::{Author, Wait, Waiter, Writer};
use crate::context::TurnRequest;
use crate::handler::Binding;
use crate::storage::Errand;
use crate::telemetry::TurnWatch;
use crate::{RequestContext, SessionEventProcessor};

/// How long a non-blocking send waits for a silent executor or an earlier turn.
pub(super) const PATIENCE: Duration = Duration::from_millis(250);

/// The turn that is running.
pub(super) struct Turn {
    pub(super) number: u64,
    pub(super) context: RequestContext,
    pub(super) has_sent: bool,
    /// Why an event of this turn could not be stored.
    pub(super) failure: Option<A2AError>,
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
    /// When a message that names its task arrived, in microseconds of Unix time.
    pub(super) arrived: Option<i64>,
}

pub(super) async fn run(live: &Arc<LiveTask>, admitted: Box<Admitted>) {
    let _gate = live.turn_gate.lock().await;
    let wait = admitted.waiter.wait;
    if wait != Wait::UntilSettled || admitted.request.origin.names_its_tasks() {
        // The caller's task has more to do meanwhile: to answer, or to serve a whole MQTT connection.
        tokio::task::yield_now().await;
    }
    let was_interrupted = admitted.retry_key.as_ref().is_some_and(|claim| claim.was_interrupted);
    let (stop, stopped) = oneshot::channel();
    let Some((context, author)) = begin(live, admitted, stop).await else {
        return live.writer().await.leave_queue();
    };

    // A later turn answers its key before the executor runs, so only a first one may have run.
    if was_interrupted && context.task().is_none() {
        return Box::pin(fail_interrupted(live)).await;
    }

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
    TurnWatch::note_state(writer.task_state());
    writer.leave_queue();
}

/// Ends a turn as a crash would have, had the task been stored by then.
async fn fail_interrupted(live: &Arc<LiveTask>) {
    submit_if_silent(live.clone()).await;
    let mut writer = live.writer().await;
    writer.end_turn(Err(anyhow!(Stopped(INTERRUPTED)))).await;
    writer.leave_queue();
}

/// Records the caller's message and makes this the running turn, or refuses the caller.
async fn begin(
    live: &Arc<LiveTask>,
    admitted: Box<Admitted>,
    stop: oneshot::Sender<Stopped>,
) -> Option<(RequestContext, Author)> {
    let Admitted { request, waiter, retry_key, arrived } = *admitted;
    let found = async {
        live.engine.turns.refuse_if_stopping()?;
        if request.message.task_id.is_none() {
            return Ok((live.hold_new().await, None));
        }
        // Boxed, so that a first turn does not carry the room for it.
        Box::pin(find_task(live, &request, arrived)).await
    };
    let claimed_under = retry_key.as_ref().and_then(|claim| claim.fence);
    let found = found.await.and_then(|(writer, earlier)| {
        let has_lost_key = claimed_under
            .zip(writer.state.lease)
            .is_some_and(|(fence, lease)| fence != lease.fence);
        if has_lost_key { Err(lost_place()) } else { Ok((writer, earlier)) }
    });
    let (mut writer, earlier) = match found {
        Ok(found) => found,
        Err(error) => {
            _ = waiter.reply.send(Err(error));
            return None;
        }
    };
    let context = RequestContext::new(live.engine.clone(), request, earlier);
    writer.state.turns_begun += 1;
    let (number, stop) = (writer.state.turns_begun, Some(stop));
    writer.state.turn =
        Some(Turn { number, context: context.clone(), has_sent: false, failure: None, stop });
    (writer.state.waiter, writer.state.retry_key) = (Some(waiter), retry_key);
    if let Err(error) = writer.record_request(&context).await {
        writer.answer(Err(error));
        writer.state.turn = None;
        return None;
    }
    Some((context, Author::Turn(number)))
}

fn lost_place() -> A2AError {
    let problem = "the message lost its place while the store was out of reach; send it again";
    A2AError::new(ErrorKind::Unavailable, problem)
}

/// The writer of the task that a message names, and on a later turn the task.
async fn find_task<'a>(
    live: &'a Arc<LiveTask>,
    request: &TurnRequest,
    arrived: Option<i64>,
) -> Result<(Writer<'a>, Option<Arc<Task>>), A2AError> {
    let mut writer = live.hold(Some(Errand::Turn), arrived).await?.ok_or_else(lost_place)?;
    let earlier = continued(&request.origin, &request.message, writer.load().await?)?;
    if writer.state.is_cancelling {
        return Err(has_ended(
            ErrorKind::UnsupportedOperation,
            &request.task_id,
            TaskState::Canceled,
        ));
    }
    Ok((writer, earlier))
}

/// Creates the task of a turn that has sent nothing yet, so that its caller can be told of it.
pub(super) async fn submit_if_silent(live: Arc<LiveTask>) {
    let submit = async move {
        let mut writer = live.writer().await;
        if writer.state.ledger.is_none() && writer.state.waiter.is_some() {
            // On a failure the caller waits on, and the executor's own event tries again.
            writer.create_submitted().await?;
            writer.publish().await?;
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
    /// Stores the caller's message before the executor sees it.
    async fn record_request(&mut self, context: &RequestContext) -> Result<(), A2AError> {
        let (request, is_later_turn) = (context.request(), context.task().is_some());
        if is_later_turn {
            self.resume(request)?;
        }
        self.state.outbox.messages.push(request.message.clone());
        self.state.outbox.is_new_work = true;
        self.flush().await?;
        self.answer_if(|wait| is_later_turn && wait != Wait::UntilSettled).await
    }

    fn resume(&mut self, request: &TurnRequest) -> Result<(), A2AError> {
        let version = self.version();
        let with = |added| with_webhook(self.webhooks(), added, self.live, version + 1);
        let webhooks = request.webhook().map(with).transpose()?;
        self.record(request.message.as_ref().clone().into(), true)?;
        webhooks.into_iter().for_each(|webhooks| self.set_webhooks(webhooks));
        self.start_deliveries();
        self.resolve_with_task();
        // Clients stop at a task that is waiting, so the turn's stream must not open with one.
        self.set_status(TaskState::Working.into(), false)
    }

    /// Leaves the task ended or waiting, and the caller answered.
    async fn end_turn(&mut self, outcome: anyhow::Result<()>) {
        // The turn stays in place meanwhile, as it knows the context and hears of a failure.
        if !self.state.is_cancelling {
            self.settle(outcome).await;
        }
        self.state.turn = None;
    }

    /// Done under the writer's lock, so that a lease which is no longer needed is let go.
    fn leave_queue(&mut self) {
        self.state.retry_key = None;
        self.live.turns.fetch_sub(1, Relaxed);
    }

    async fn settle(&mut self, outcome: anyhow::Result<()>) {
        let Some(turn) = &mut self.state.turn else { return };
        let has_sent = turn.has_sent;
        if let Some(failure) = turn.failure.take() {
            return Box::pin(self.fail_unstored(failure)).await;
        }
        let state = self.task_state();
        let is_over = state.map_or(has_sent, TaskState::is_terminal);
        let cause = match outcome {
            Ok(()) if is_over => return,
            Err(cause) if is_over => {
                let task = self.live.key.id();
                return tracing::debug!(%task, "the executor failed after its answer: {cause:#}");
            }
            Ok(()) if state.is_some_and(TaskState::is_waiting) => {
                return self.show(Item::Pause(state.unwrap_or_default()));
            }
            Ok(()) if has_sent => anyhow!("the executor returned with its task unfinished"),
            Ok(()) => {
                let silence = invalid_event("the agent returned without sending anything");
                self.answer(Err(silence.clone()));
                silence.into()
            }
            Err(cause) => cause,
        };
        Box::pin(self.fail(cause)).await;
    }

    async fn fail_unstored(&mut self, failure: A2AError) {
        match self.reload().await {
            Ok(()) if self.task_state().is_some_and(TaskState::is_terminal) => self.abort(failure),
            Ok(()) => self.fail(failure.into()).await,
            Err(_) if self.live.engine.has_coordinator() => {}
            Err(error) => self.abort(error),
        }
    }

    async fn fail(&mut self, cause: anyhow::Error) {
        let error = public_error(&cause, self.live.key.id());
        // A test seldom has a log in which to look the cause up.
        let is_local = |turn: &Turn| turn.context.request().origin.binding == Binding::Local;
        if self.state.turn.as_ref().is_some_and(is_local) && !tracing::dispatcher::has_been_set() {
            eprintln!("the turn failed: {}", printable(&format!("{cause:#}")));
        }
        if self.state.ledger.is_none() {
            self.resolve_retry_key(|| Err(error.clone()));
            _ = self.flush().await;
            return self.answer(Err(error));
        }
        let failed = TaskStatus::new(TaskState::Failed).message(error.message());
        _ = self.end_as(failed).await;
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
