//! Reaching a task again after its stream has broken.

use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Event, Id, Request, SubscribeToTaskRequest, Task};
use tokio::time::Instant;

use crate::failure::remote;
use crate::retry::{LONGEST_WAIT, backoff};
use crate::route::Route;
use crate::transport::{Call, Events};

/// The task as it stands, with its further events if the agent will stream them.
pub(crate) async fn resume(
    route: Route,
    task_id: Id,
    pause: Duration,
) -> Result<(Task, Option<Events>), A2AError> {
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
    let limit = route.settings().resume_timeout;
    let request =
        Request::SubscribeToTask(SubscribeToTaskRequest { tenant: None, id: task_id.clone() });
    let delays = backoff().without_max_times().with_total_delay(Some(limit));
    let began = Instant::now();
    let attempt = |call| async {
        let outcome = subscribe_or_get(call, &task_id).await;
        // Attempts that hang until their own time-out count towards the total too.
        let left = limit.saturating_sub(began.elapsed());
        match outcome {
            // No `Retry-After` ends the tries before their time, or draws them out.
            Err(error) if !left.is_zero() => {
                let wait = error.retry_after().map(|asked| asked.min(left).min(LONGEST_WAIT));
                Err(error.with_retry_after(wait))
            }
            last => Ok(last),
        }
    };
    route.call_with(request, delays, attempt).await.and_then(|(last, _)| last).map_err(|cause| {
        // Through a broker, the agent's successor answers for a task that was lost with its process.
        let kind = match cause.kind() {
            _ if route.peer().is_on_broker() && is_out_of_reach(&cause) => ErrorKind::OutcomeUnknown,
            kind if kind.is_transient() => ErrorKind::ConnectionLost,
            kind => kind,
        };
        let problem = format!(
            "the stream of task {task_id} broke, and could not be resumed, so its outcome is unknown"
        );
        let error = A2AError::new(kind, problem).with_retry_after(cause.retry_after());
        remote(error.with_task_id(task_id).with_source(cause))
    })
}

fn is_out_of_reach(cause: &A2AError) -> bool {
    cause.kind().is_transient() || cause.kind() == ErrorKind::TaskNotFound
}

async fn subscribe_or_get(call: Call, task_id: &Id) -> Result<(Task, Option<Events>), A2AError> {
    let peer = call.peer.clone();
    if peer.streams() {
        match call.open().await {
            Ok((Event::Task(task), rest)) => return Ok((task, Some(rest))),
            Err(error) if error.kind().is_transient() => return Err(error),
            // Agents refuse an ended task in many ways. And events with no snapshot before them
            // cannot be told from those that were already delivered.
            _ => {}
        }
    }
    Ok((Call::new(peer, Request::GetTask(task_id.into())).unary().await?, None))
}
