//! Getting and listing tasks.

use std::sync::Arc;

use a2akit_core::{
    A2AError, GetTaskRequest, ListTasksRequest, ListTasksResponse, Measure, Task, TaskState,
};

use super::operators;
use super::services::Services;
use crate::handler::CallInfo;
use crate::storage::TaskQuery;

const DEFAULT_PAGE_SIZE: i32 = 50;

/// Cuts a task down to what the caller asked for. Only what is kept is copied.
pub(super) fn trim(task: &mut Arc<Task>, history_length: Option<i32>, with_artifacts: bool) {
    let skipped = history_length.map_or(0, |kept| task.history.len().saturating_sub(kept as usize));
    if skipped > 0 || !with_artifacts {
        *task = Arc::new(Task {
            id: task.id.clone(),
            context_id: task.context_id.clone(),
            status: task.status.clone(),
            artifacts: if with_artifacts { task.artifacts.clone() } else { Vec::new() },
            history: task.history[skipped..].to_vec(),
            metadata: task.metadata.clone(),
        });
    }
}

pub(super) async fn get(
    services: &Services,
    call: &CallInfo,
    request: GetTaskRequest,
) -> Result<Arc<Task>, A2AError> {
    let key = operators::task_key(services, call, &request.id).await?;
    let mut task = services.stored(&key).await?.task;
    trim(&mut task, request.history_length, true);
    if call.caller.is_operator() {
        operators::annotate(services, Some(key.owner()), &mut task).await?;
        operators::add_steps(services, &key, &mut task).await?;
    }
    Ok(task)
}

pub(super) async fn list(
    services: &Services,
    call: &CallInfo,
    request: ListTasksRequest,
) -> Result<ListTasksResponse, A2AError> {
    let (page_size, max_bytes) =
        (request.page_size.unwrap_or(DEFAULT_PAGE_SIZE), services.limits.task_bytes);
    let lists_all = call.caller.is_operator() && call.lists_all_callers();
    let query = TaskQuery {
        owner: (!lists_all).then(|| call.caller.owner().clone()),
        context_id: request.context_id,
        state: Some(request.status).filter(|state| *state != TaskState::Unspecified),
        since: request.status_timestamp_after,
        page_size: page_size as usize,
        page_token: request.page_token,
        skips_artifacts: !request.include_artifacts,
        enough_bytes: Some(max_bytes),
    };
    let page = services.storage().list(&query).await?;
    let total_size = page.total.try_into().unwrap_or(i32::MAX);
    let mut response = ListTasksResponse { page_size, total_size, ..Default::default() };
    let mut bytes = 0;
    for mut listed in page.tasks {
        trim(&mut listed.task, request.history_length, request.include_artifacts);
        bytes += listed.task.size().bytes;
        // A page of large tasks ends early, so that it fits in what a client will read.
        if bytes > max_bytes && !response.tasks.is_empty() {
            return Ok(response);
        }
        if call.caller.is_operator() {
            operators::annotate(services, listed.owner.as_ref(), &mut listed.task).await?;
        }
        response.tasks.push(Arc::unwrap_or_clone(listed.task));
        response.next_page_token = listed.page_token;
    }
    if !page.has_more {
        response.next_page_token.clear();
    }
    Ok(response)
}
