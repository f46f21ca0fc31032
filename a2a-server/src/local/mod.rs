//! Calling an agent from within its own process.

#[cfg(feature = "client")]
mod client;

use std::fmt;
use std::sync::Arc;

use a2akit_core::{
    A2AError, AgentCard, CancelTaskRequest, ErrorKind, Event, GetTaskRequest, Id, ListTasksRequest,
    ListTasksResponse, Request, Response, SendMessageRequest, SendMessageResponse,
    SubscribeToTaskRequest, Task,
};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::endpoint::Endpoint;
use crate::handler::{CallInfo, Reply};
use crate::{A2AServer, AgentExecutor, Caller};

/// Calls an agent in this process, with no socket, through the same layers and engine as a server.
///
/// [`new`](Self::new) makes an agent for a test, and [`RunningAgent::local`](crate::RunningAgent::local)
/// gives one that is being served. Its authenticators are skipped: you say who the caller is.
///
/// Unless a `tracing` subscriber is set, the cause of a failed turn goes to standard error.
///
/// ```
/// use a2akit_server::{LocalAgent, executor_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> anyhow::Result<()> {
/// let agent = LocalAgent::new(executor_fn(|context, events| async move {
///     events.send_message(context.text().to_uppercase()).await
/// }));
/// assert_eq!(agent.send_message("hello").await?.text(), "HELLO");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct LocalAgent {
    agent: Arc<Endpoint>,
    caller: Caller,
    headers: HeaderMap,
}

impl LocalAgent {
    /// An agent with default settings. [`A2AServer::local`] makes one with others.
    pub fn new(executor: impl AgentExecutor) -> Self {
        A2AServer::new(executor, AgentCard::default()).local()
    }

    pub(crate) fn of(agent: Arc<Endpoint>) -> Self {
        Self { agent, caller: Caller::default(), headers: HeaderMap::new() }
    }

    /// The same agent, called by someone who has been authenticated as `caller`.
    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { caller, ..self.clone() }
    }

    /// The same agent, called with a further header.
    pub fn with_header(&self, name: HeaderName, value: HeaderValue) -> Self {
        let mut agent = self.clone();
        agent.headers.append(name, value);
        agent
    }

    /// The agent's card. It names no URL.
    pub fn card(&self) -> AgentCard {
        self.agent.card("")
    }

    /// Sends a message.
    pub async fn send_message(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, A2AError> {
        self.whole(Request::SendMessage(request.into().with_user_role())).await
    }

    /// Sends a message, and streams the answer.
    pub async fn stream(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<BoxStream<'static, Result<Event, A2AError>>, A2AError> {
        self.events(
            Request::SendStreamingMessage(request.into().with_user_role()),
            HeaderMap::new(),
        )
        .await
    }

    /// Streams a task that has not ended.
    pub async fn subscribe(
        &self,
        task_id: impl Into<Id>,
    ) -> Result<BoxStream<'static, Result<Event, A2AError>>, A2AError> {
        let request = SubscribeToTaskRequest { tenant: None, id: task_id.into() };
        self.events(Request::SubscribeToTask(request), HeaderMap::new()).await
    }

    /// Gets a task.
    pub async fn get_task(&self, request: impl Into<GetTaskRequest>) -> Result<Task, A2AError> {
        self.whole(Request::GetTask(request.into())).await
    }

    /// Cancels a task.
    pub async fn cancel_task(
        &self,
        request: impl Into<CancelTaskRequest>,
    ) -> Result<Task, A2AError> {
        self.whole(Request::CancelTask(request.into())).await
    }

    /// Lists tasks.
    pub async fn list_tasks(
        &self,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, A2AError> {
        self.whole(Request::ListTasks(request)).await
    }

    /// Lets running turns finish or fails them, as a server does when it stops.
    pub async fn shutdown(&self) {
        self.agent.handler.shutdown().await;
    }

    /// Drops every run at once, as killing the process would. Another agent on the same store then
    /// resumes or fails the tasks that were running.
    pub async fn crash(&self) {
        self.agent.handler.crash().await;
    }

    async fn call(&self, request: Request, headers: HeaderMap) -> Result<Reply, A2AError> {
        // The agent's own come first, so that its idempotency key wins over one that a client made.
        let mut all = self.headers.clone();
        for (name, value) in &headers {
            all.append(name, value.clone());
        }
        let call =
            CallInfo { headers: all, ..CallInfo::new(self.caller.clone(), request.operation()) };
        self.agent.call(call, request).await
    }

    async fn whole<T: TryFrom<Response, Error = A2AError>>(
        &self,
        request: Request,
    ) -> Result<T, A2AError> {
        self.respond(request, HeaderMap::new()).await?.try_into()
    }

    async fn respond(&self, request: Request, headers: HeaderMap) -> Result<Response, A2AError> {
        match self.call(request, headers).await? {
            Reply::Response(response) => Ok(response),
            Reply::Stream(_) => Err(mismatch()),
        }
    }

    async fn events(
        &self,
        request: Request,
        headers: HeaderMap,
    ) -> Result<BoxStream<'static, Result<Event, A2AError>>, A2AError> {
        match self.call(request, headers).await? {
            Reply::Stream(events) => Ok(events.boxed()),
            Reply::Response(_) => Err(mismatch()),
        }
    }
}

impl fmt::Debug for LocalAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("LocalAgent")
            .field("name", &self.agent.cards.load().card.name)
            .field("caller", &self.caller.name())
            .finish_non_exhaustive()
    }
}

fn mismatch() -> A2AError {
    A2AError::new(ErrorKind::Internal, "the operation gave another operation's result")
}
