//! The engine as a [`Handler`]: which of its methods answers each operation.

use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard, ErrorKind, Request, Response};
use async_trait::async_trait;

use super::feed::Feed;
use super::{Engine, Wait};
use crate::handler::{CallInfo, Handler, Reply, ReplyStream, SharedEvent};
use crate::storage::{StorageKey, Webhook};

pub(crate) struct EngineHandler(pub(crate) Arc<Engine>);

#[async_trait]
impl Handler for EngineHandler {
    async fn call(&self, call: CallInfo, request: Request) -> Result<Reply, A2AError> {
        let (engine, owner) = (&self.0, call.caller.owner());
        Ok(Reply::Response(match request {
            Request::SendMessage(send) => {
                let wait = if send.configuration.return_immediately {
                    Wait::ForTask
                } else {
                    Wait::UntilSettled
                };
                match engine.send(call, Box::new(send), wait).await?.await?.first {
                    SharedEvent::Message(message) => Response::SentMessage(message),
                    SharedEvent::Task(task) => Response::SentTask(task),
                    _ => {
                        let problem = "the answer began with an update";
                        return Err(A2AError::new(ErrorKind::Internal, problem));
                    }
                }
            }
            Request::SendStreamingMessage(send) => {
                let opening = engine.send(call, Box::new(send), Wait::ForStream).await?;
                return Ok(Reply::Stream(ReplyStream::from_source(Feed::new(opening))));
            }
            Request::SubscribeToTask(subscribe) => {
                let feed = engine.subscribe(owner, &subscribe.id).await?;
                return Ok(Reply::Stream(ReplyStream::from_source(feed)));
            }
            Request::GetTask(get) => Response::Task(engine.get(owner, get).await?),
            Request::ListTasks(list) => Response::Tasks(engine.list(owner, list).await?),
            Request::CancelTask(cancel) => Response::Task(engine.cancel(call, cancel).await?),
            Request::CreateTaskPushNotificationConfig(config) => {
                let webhook = Webhook::new(config, call.version);
                Response::Config(Box::pin(engine.add_webhook(owner, webhook)).await?.into())
            }
            Request::GetTaskPushNotificationConfig(get) => {
                Response::Config(engine.webhook(owner, get, call.version).await?.into())
            }
            Request::ListTaskPushNotificationConfigs(list) => {
                Response::Configs(engine.list_webhooks(owner, list).await?)
            }
            Request::DeleteTaskPushNotificationConfig(delete) => {
                let task = StorageKey::new(owner, &delete.task_id);
                Box::pin(engine.remove_webhook(task, delete.id)).await?;
                Response::Empty
            }
            Request::GetExtendedAgentCard(_) => {
                let problem = "the engine has no card";
                return Err(A2AError::new(ErrorKind::UnsupportedOperation, problem));
            }
        }))
    }

    fn describe(&self, card: &mut AgentCard) {
        self.0.executor.describe(card);
    }

    async fn start(&self) -> Result<(), A2AError> {
        self.0.recover_orphans().await
    }

    fn is_ready(&self) -> bool {
        self.0.storage.is_writable()
    }

    async fn shutdown(&self) {
        self.0.drain().await;
    }
}
