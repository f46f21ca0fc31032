//! Getting and listing tasks.

use std::sync::Arc;

use a2akit_core::{
    A2AError, GetTaskRequest, Id, ListTasksRequest, ListTasksResponse, Measure, Task, TaskState,
};

use super::Engine;
use crate::storage::TaskQuery;

const DEFAULT_PAGE_SIZE: i32 = 50;

/// The task with no more than the caller asked for. Only what is kept is copied.
pub(super) fn trimmed(
    task: &Arc<Task>,
    history_length: Option<i32>,
    with_artifacts: bool,
) -> Arc<Task> {
    let skipped = history_length.map_or(0, |kept| task.history.len().saturating_sub(kept as usize));
    if skipped == 0 && with_artifacts {
        return task.clone();
    }
    Arc::new(Task {
        id: task.id.clone(),
        context_id: task.context_id.clone(),
        status: task.status.clone(),
        artifacts: if with_artifacts { task.artifacts.clone() } else { Vec::new() },
        history: task.history[skipped..].to_vec(),
        metadata: task.metadata.clone(),
    })
}

impl Engine {
    pub(crate) async fn get(
        &self,
        owner: &Id,
        request: GetTaskRequest,
    ) -> Result<Arc<Task>, A2AError> {
        Ok(trimmed(&self.task(owner, &request.id).await?, request.history_length, true))
    }

    pub(crate) async fn list(
        &self,
        owner: &Id,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, A2AError> {
        let page_size = request.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        let query = TaskQuery {
            owner: owner.clone(),
            context_id: request.context_id,
            state: Some(request.status).filter(|state| *state != TaskState::Unspecified),
            since: request.status_timestamp_after,
            page_size: page_size as usize,
            page_token: request.page_token,
            skips_artifacts: !request.include_artifacts,
            enough_bytes: Some(self.limits.task_bytes),
        };
        let page = self.storage.list(&query).await?;
        let total_size = page.total.try_into().unwrap_or(i32::MAX);
        let mut response = ListTasksResponse { page_size, total_size, ..Default::default() };
        let mut bytes = 0;
        for (task, token) in page.tasks {
            let task = trimmed(&task, request.history_length, request.include_artifacts);
            bytes += task.size().bytes;
            // A page of large tasks ends early, so that it fits in what a client will read.
            if bytes > self.limits.task_bytes && !response.tasks.is_empty() {
                return Ok(response);
            }
            response.tasks.push(Arc::unwrap_or_clone(task));
            response.next_page_token = token;
        }
        if !page.has_more {
            response.next_page_token.clear();
        }
        Ok(response)
    }
}
