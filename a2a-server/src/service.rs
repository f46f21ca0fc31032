//! What lies behind every binding: authentication, validation, and the choice of operation.

use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard, ErrorKind, ListTasksResponse, Request, Task};
use http::HeaderMap;
use serde::Serialize;

use crate::context::Origin;
use crate::engine::{Engine, Feed, SharedEvent, Wait};
use crate::{Authenticator, Caller};

/// One agent, as its bindings call it.
pub(crate) struct Service {
    pub(crate) engine: Arc<Engine>,
    /// Everything but the interfaces, which depend on how the agent was reached.
    pub(crate) card: AgentCard,
    pub(crate) authenticator: Option<Box<dyn Authenticator>>,
    pub(crate) open_task_list: bool,
}

pub(crate) enum Reply {
    Value(Value),
    Stream(Feed),
}

/// The result of an operation that does not stream.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Value {
    Sent(SharedEvent),
    Task(Arc<Task>),
    Tasks(ListTasksResponse),
}

impl Service {
    /// Finds the caller. A binding does this before it reads the request's body.
    pub(crate) async fn authenticate(&self, headers: HeaderMap) -> Result<Origin, A2AError> {
        let Some(authenticator) = &self.authenticator else {
            return Ok(Origin { caller: Caller::default(), headers });
        };
        let caller = authenticator.authenticate(&headers).await?;
        if caller.name().is_none() {
            return Err(A2AError::new(
                ErrorKind::Unauthenticated,
                "the credentials name no caller",
            ));
        }
        Ok(Origin { caller, headers })
    }

    pub(crate) async fn call(&self, origin: Origin, request: Request) -> Result<Reply, A2AError> {
        request.validate()?;
        if request.operation().is_streaming() && self.card.capabilities.streaming == Some(false) {
            return Err(A2AError::new(
                ErrorKind::UnsupportedOperation,
                "this agent does not stream",
            ));
        }
        let (engine, owner) = (&self.engine, origin.caller.owner());
        let value = match request {
            Request::SendMessage(send) | Request::SendStreamingMessage(send)
                if send.configuration.task_push_notification_config.is_some() =>
            {
                return Err(no_webhooks());
            }
            Request::SendMessage(send) => {
                let wait = if send.configuration.return_immediately {
                    Wait::ForTask
                } else {
                    Wait::UntilSettled
                };
                Value::Sent(engine.send(origin, send, wait).await?.await?.first)
            }
            Request::SendStreamingMessage(send) => {
                return Ok(Reply::Stream(Feed::new(
                    engine.send(origin, send, Wait::ForStream).await?,
                )));
            }
            Request::SubscribeToTask(subscribe) => {
                return Ok(Reply::Stream(engine.subscribe(owner, &subscribe.id).await?));
            }
            Request::GetTask(get) => Value::Task(engine.get(owner, get).await?),
            Request::ListTasks(list) => {
                // Anonymous callers share one name, and a proxy may have made this server public.
                if owner.is_empty() && list.context_id.is_none() && !self.open_task_list {
                    let problem =
                        "is required, as an anonymous caller may not list everyone's tasks";
                    return Err(A2AError::invalid_param("contextId", problem));
                }
                Value::Tasks(engine.list(owner, list).await?)
            }
            Request::CancelTask(cancel) => Value::Task(engine.cancel(origin, cancel).await?),
            Request::CreateTaskPushNotificationConfig(_)
            | Request::GetTaskPushNotificationConfig(_)
            | Request::ListTaskPushNotificationConfigs(_)
            | Request::DeleteTaskPushNotificationConfig(_) => return Err(no_webhooks()),
            Request::GetExtendedAgentCard(_) => {
                return Err(A2AError::new(
                    ErrorKind::UnsupportedOperation,
                    "this agent has no extended card",
                ));
            }
        };
        Ok(Reply::Value(value))
    }
}

fn no_webhooks() -> A2AError {
    A2AError::new(ErrorKind::PushNotificationNotSupported, "this agent sends no push notifications")
}
