//! The engine as a [`Handler`]: which code answers which operation.

use std::sync::{Arc, Once};

use a2akit_core::{
    A2AError, AgentCard, ErrorKind, Id, Request, Response, SendMessageRequest, Task,
};
use async_trait::async_trait;
use futures::FutureExt;

use super::owner::Owners;
use super::services::Services;
use super::streams::{Opening, TaskStream, follow};
use super::turn::Wait;
use super::{cancel, errors, maintenance, operators, query, send};
use crate::handler::{CallInfo, Handler, Reply, ReplyStream, SharedEvent};
use crate::storage::{Storage, StorageKey, Webhook};
use crate::telemetry::Meters;
use crate::{AgentExecutor, Limits};

/// Runs an executor's turns, and keeps their tasks in a store.
pub(crate) struct Engine {
    owners: Arc<Owners>,
    maintenance: Once,
}

impl Engine {
    pub(crate) fn new(
        executor: Box<dyn AgentExecutor>,
        storage: Arc<dyn Storage>,
        limits: Limits,
        webhook_hosts: Vec<String>,
        meters: Option<Arc<Meters>>,
    ) -> Self {
        let services = Services::new(executor, storage, limits, webhook_hosts, meters);
        let engine = Self { owners: Owners::new(services), maintenance: Once::new() };
        // Stored tasks need attention even if no call comes. A router may be built with no runtime.
        if tokio::runtime::Handle::try_current().is_ok() {
            engine.start_maintenance();
        }
        engine
    }

    #[cfg(feature = "mqtt")]
    pub(crate) fn environment(&self) -> &crate::executor::Environment {
        &self.owners.services.environment
    }

    fn start_maintenance(&self) {
        self.maintenance.call_once(|| maintenance::start(&self.owners));
    }

    /// Accepts or refuses a message. The future that it gives is the answer, and may be dropped.
    async fn send(
        &self,
        call: CallInfo,
        request: SendMessageRequest,
        wait: Wait,
    ) -> Result<impl Future<Output = Result<Opening, A2AError>> + Send + use<>, A2AError> {
        let history_length = request.configuration.history_length;
        let for_operator = call.caller.is_operator().then(|| self.owners.clone());
        let sent = send::send(&self.owners, call, request, wait).await?;
        let for_operator = for_operator.map(|owners| (owners, sent.task_owner.clone()));
        Ok(async move {
            let mut opening = sent.answer().await?;
            if let SharedEvent::Task(task) = &mut opening.first {
                query::trim(task, history_length, true);
                if let Some((owners, task_owner)) = for_operator {
                    let annotated =
                        Box::pin(operators::annotate(&owners.services, Some(&task_owner), task))
                            .await;
                    annotated.map_err(|error| errors::outcome_unknown(&task.id, &error))?;
                }
            }
            Ok(opening)
        })
    }

    async fn annotated(
        &self,
        is_operator: bool,
        key: &StorageKey,
        mut task: Arc<Task>,
    ) -> Result<Arc<Task>, A2AError> {
        if is_operator {
            operators::annotate(&self.owners.services, Some(key.owner()), &mut task).await?;
        }
        Ok(task)
    }

    /// The operations that are seldom on a hot path.
    async fn call_other(&self, call: CallInfo, request: Request) -> Result<Reply, A2AError> {
        let services = &self.owners.services;
        let (webhooks, is_operator) = (&services.webhooks, call.caller.is_operator());
        let own_task = |id: &Id| StorageKey::new(call.caller.owner(), id);
        Ok(Reply::Response(match request {
            Request::SubscribeToTask(request) => {
                let key = operators::task_key(services, &call, &request.id).await?;
                let (task, reader) = follow(&self.owners, &key).await?;
                if task.state().is_terminal() {
                    return Err(errors::has_ended(
                        ErrorKind::UnsupportedOperation,
                        key.id(),
                        task.state(),
                    ));
                }
                let first = SharedEvent::Task(self.annotated(is_operator, &key, task).await?);
                let opening = std::future::ready(Ok(Opening { first, rest: Some(reader) }));
                return Ok(Reply::Stream(ReplyStream::from_source(TaskStream::Opening(
                    opening.boxed(),
                ))));
            }
            Request::ListTasks(request) => {
                Response::Tasks(query::list(services, &call, request).await?)
            }
            Request::CancelTask(request) => {
                let key = operators::task_key(services, &call, &request.id).await?;
                let task = cancel::cancel(&self.owners, &key, call, request.metadata).await?;
                Response::Task(self.annotated(is_operator, &key, task).await?)
            }
            Request::CreateTaskPushNotificationConfig(config) => {
                let task = own_task(&config.task_id);
                Response::Config(
                    webhooks.add(&task, Webhook::new(config, call.version)).await?.into(),
                )
            }
            Request::GetTaskPushNotificationConfig(request) => Response::Config(
                webhooks.get(&own_task(&request.task_id), &request.id, call.version).await?.into(),
            ),
            Request::ListTaskPushNotificationConfigs(request) => {
                Response::Configs(webhooks.list(&own_task(&request.task_id), &request).await?)
            }
            Request::DeleteTaskPushNotificationConfig(request) => {
                webhooks.remove(&own_task(&request.task_id), &request.id).await?;
                Response::Empty
            }
            other => {
                let problem =
                    format!("the task engine does not answer {}", other.operation().name());
                return Err(A2AError::new(ErrorKind::UnsupportedOperation, problem));
            }
        }))
    }
}

#[async_trait]
impl Handler for Engine {
    async fn call(&self, call: CallInfo, request: Request) -> Result<Reply, A2AError> {
        self.start_maintenance();
        match request {
            Request::SendMessage(request) => {
                let wait = if request.configuration.return_immediately {
                    Wait::ForTask
                } else {
                    Wait::UntilSettled
                };
                match self.send(call, request, wait).await?.await?.first {
                    SharedEvent::Message(message) => {
                        Ok(Reply::Response(Response::SentMessage(message)))
                    }
                    SharedEvent::Task(task) => Ok(Reply::Response(Response::SentTask(task))),
                    _ => Err(A2AError::new(ErrorKind::Internal, "the answer began with an update")),
                }
            }
            Request::SendStreamingMessage(request) => {
                let opening = self.send(call, request, Wait::ForStream).await?;
                Ok(Reply::Stream(ReplyStream::from_source(TaskStream::Opening(opening.boxed()))))
            }
            Request::GetTask(request) => Ok(Reply::Response(Response::Task(
                query::get(&self.owners.services, &call, request).await?,
            ))),
            other => Box::pin(self.call_other(call, other)).await,
        }
    }

    fn describe(&self, card: &mut AgentCard) {
        self.owners.services.executor.describe(card);
    }

    async fn start(&self) -> Result<(), A2AError> {
        self.start_maintenance();
        maintenance::recover_at_start(&self.owners).await
    }

    fn is_ready(&self) -> bool {
        self.owners.services.storage().is_writable()
    }

    async fn shutdown(&self) {
        maintenance::shut_down(&self.owners).await;
    }

    async fn crash(&self) {
        maintenance::crash(&self.owners).await;
    }
}
