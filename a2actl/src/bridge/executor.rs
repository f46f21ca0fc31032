//! Passing one turn on to the bridged agent.
//!
//! Over MQTT a caller names its own tasks and repeats its requests, which an agent that speaks only
//! HTTP does not expect. So the bridge is an executor, and not a handler: the server keeps those
//! rules, and each of its tasks remembers the agent's.

use a2akit_client::A2AClient;
use a2akit_core::{A2AError, ErrorKind, Event, Id, SendMessageRequest};
use a2akit_server::{AgentExecutor, RequestContext, SessionEventProcessor};
use anyhow::Result;
use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

const REMOTE_TASK: &str = "remote-task";

/// The agent's own ids for one of the bridge's tasks.
#[derive(Serialize, Deserialize)]
struct RemoteTask {
    id: Id,
    context_id: Option<Id>,
}

pub(super) struct Forwarder {
    /// Is replaced when the agent's card changes.
    pub client: watch::Receiver<A2AClient>,
}

#[async_trait]
impl AgentExecutor for Forwarder {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        let client = self.client.borrow().clone();
        let remote = remote_task(&context).await?;
        let mut knows_task = remote.is_some();

        let mut request = SendMessageRequest::new(context.message().clone());
        request.metadata = context.metadata().clone();
        let configuration = &mut request.configuration;
        configuration.accepted_output_modes = context.configuration().accepted_output_modes.clone();
        // A cancel needs the task's id, which a blocking send would give only at the end.
        configuration.return_immediately =
            !knows_task && client.card().capabilities.streaming != Some(true);
        // These are the bridge's ids. To the agent they would name nothing, or another caller's task.
        request.message.reference_task_ids.clear();
        (request.message.task_id, request.message.context_id) = match remote {
            Some(remote) => (Some(remote.id), remote.context_id),
            None => (None, Some(remote_context_id(&context))),
        };

        let mut answer = client.stream(request).await.map_err(for_caller)?;
        while let Some(event) = answer.try_next().await? {
            if !knows_task
                && !matches!(event, Event::Message(_))
                && let Some(id) = event.task_id()
            {
                let remote = RemoteTask { id: id.clone(), context_id: event.context_id().cloned() };
                events.set_private_state(REMOTE_TASK, &remote).await?;
                knows_task = true;
            }
            events.forward(event).await?;
        }
        Ok(())
    }

    async fn cancel(&self, context: RequestContext, _events: SessionEventProcessor) -> Result<()> {
        if let Some(remote) = remote_task(&context).await? {
            let client = self.client.borrow().clone();
            client.cancel_task(remote.id).await?;
        }
        Ok(())
    }
}

async fn remote_task(context: &RequestContext) -> Result<Option<RemoteTask>> {
    if context.task().is_none() {
        return Ok(None);
    }
    context.private_state(REMOTE_TASK).await
}

/// To the agent every caller is the bridge, so two callers' contexts must not get the same id.
fn remote_context_id(context: &RequestContext) -> Id {
    let owner = context.owner().unwrap_or_default();
    let name = format!("{}:{owner}{}", owner.len(), context.context_id());
    let hash = digest(&SHA256, name.as_bytes());
    Id::from_random_bytes(std::array::from_fn(|index| hash.as_ref()[index]))
}

/// Restates as the bridge's own the refusals that a caller can act on. The server logs the others.
fn for_caller(error: A2AError) -> A2AError {
    match error.kind() {
        ErrorKind::Unreachable => {
            tracing::warn!("{error}");
            A2AError::new(ErrorKind::Unavailable, "the agent behind this bridge cannot be reached")
        }
        ErrorKind::InvalidParams
        | ErrorKind::ContentTypeNotSupported
        | ErrorKind::UnsupportedOperation
        | ErrorKind::ExtensionSupportRequired
        | ErrorKind::LimitExceeded
        | ErrorKind::RateLimited => {
            A2AError::new(error.kind(), error.message()).with_retry_after(error.retry_after())
        }
        _ => error,
    }
}
