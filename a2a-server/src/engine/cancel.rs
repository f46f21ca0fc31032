use std::sync::Arc;

use a2akit_core::{A2AError, CancelTaskRequest, ErrorKind, Role, Task, TaskState};
use tracing::Instrument;

use super::feed::has_ended;
use super::lease::undone;
use super::turn::{Stopped, guarded};
use super::writer::Author;
use super::{Engine, LiveTask, detached};
use crate::context::TurnRequest;
use crate::handler::CallInfo;
use crate::storage::{Errand, StorageKey};
use crate::telemetry::TurnLabel;
use crate::{RequestContext, SessionEventProcessor};

impl Engine {
    pub(crate) async fn cancel(
        self: &Arc<Self>,
        origin: CallInfo,
        request: CancelTaskRequest,
    ) -> Result<Arc<Task>, A2AError> {
        let live = self.live_task(StorageKey::new(origin.caller.owner(), &request.id));
        let cancelling = async move { cancel(&live, origin, request).await };
        detached::outcome(tokio::spawn(cancelling.in_current_span())).await
    }
}

async fn cancel(
    live: &Arc<LiveTask>,
    origin: CallInfo,
    request: CancelTaskRequest,
) -> Result<Arc<Task>, A2AError> {
    let _gate = live.cancel_gate.lock().await;
    let not_cancelable = |state| has_ended(ErrorKind::TaskNotCancelable, live.key.id(), state);

    let (engine, errand) = (&live.engine, Errand::Cancel(request.metadata.clone()));
    let is_shared = engine.has_coordinator();
    // Seen first, since a task that is cancelled from here on was cancelled for this request.
    if is_shared
        && let state = engine.stored(&live.key).await?.task.state()
        && state.is_terminal()
    {
        return Err(not_cancelable(state));
    }
    let mut writer = live.hold(Some(errand), None).await?;
    let task = match &mut writer {
        Some(writer) => writer.load_existing().await?,
        None => engine.stored(&live.key).await?.task,
    };
    let mut writer = match task.state() {
        TaskState::Canceled if is_shared => return Ok(task),
        state if state.is_terminal() => return Err(not_cancelable(state)),
        _ => writer.ok_or_else(|| undone("cancel it"))?,
    };
    writer.start_deliveries();
    writer.state.is_cancelling = true;
    writer.state.turn.as_ref().inspect(|turn| turn.context.cancellation_token().cancel());
    drop(writer);

    tell_executor(live, task, origin, request).await;

    let mut writer = live.writer().await;
    if let Some(turn) = &mut writer.state.turn {
        turn.stop(Stopped("The task was cancelled."));
    }
    let stored = async {
        if writer.state.is_in_doubt {
            writer.reload().await.inspect_err(|error| writer.abort(error.clone()))?;
        }
        match writer.task_state().filter(|state| state.is_terminal()) {
            Some(TaskState::Canceled) => Ok(()),
            Some(first_ending) => Err(not_cancelable(first_ending)),
            None => writer.end_as(TaskState::Canceled.into()).await,
        }
    }
    .await;
    writer.state.is_cancelling = false;
    drop(writer);
    stored?;
    Ok(engine.stored(&live.key).await?.task)
}

/// Calls the executor's `cancel`. Whatever it does, the cancel goes on.
async fn tell_executor(
    live: &Arc<LiveTask>,
    task: Arc<Task>,
    origin: CallInfo,
    request: CancelTaskRequest,
) {
    let engine = &live.engine;
    let latest = task.history.iter().rfind(|message| message.role == Role::User);
    let request = TurnRequest {
        message: Arc::new(latest.cloned().unwrap_or_default()),
        configuration: Default::default(),
        metadata: request.metadata,
        task_id: request.id,
        context: StorageKey::new(origin.caller.owner(), &task.context_id),
        origin,
    };
    let context = RequestContext::new(engine.clone(), request, Some(task));
    context.cancellation_token().cancel();
    let events = SessionEventProcessor::new(live.clone(), Author::Cancel);
    let told =
        TurnLabel::of(context.request()).scope(guarded(|| engine.executor.cancel(context, events)));
    let outcome = tokio::time::timeout(engine.limits.cancel_timeout, told).await;
    if let Err(cause) = outcome.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        tracing::warn!(task = %live.key.id(), "the executor's cancel failed: {cause:#}");
    }
}
