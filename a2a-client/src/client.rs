use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use a2akit_core::{
    A2AError, AgentCard, AgentInterface, CancelTaskRequest, CardDocument, ErrorKind, Event,
    GetTaskRequest, Id, ListTaskPushNotificationConfigsRequest,
    ListTaskPushNotificationConfigsResponse, ListTasksRequest, ListTasksResponse, Request,
    Response, Role, SendMessageRequest, SendMessageResponse, SubscribeToTaskRequest, Task,
    TaskPushNotificationConfig, TaskPushNotificationConfigRequest, TaskState,
};
use futures::TryStreamExt;

use crate::builder::ClientBuilder;
use crate::failure::{about_task, remote};
use crate::in_process::Transport;
use crate::network::Network;
use crate::resolver::{AgentCardResolver, FoundAgent, UrlAgentCardResolver};
use crate::route::Route;
use crate::stream::EventStream;
use crate::transport::{Call, Peer};

/// How often a task is got while the turn before a queued message winds down.
const QUEUE_PAUSE: Duration = Duration::from_millis(250);

/// Calls an agent. Clones are cheap, and share their connections.
///
/// A call that fails for a passing reason is tried again: a send only if
/// it never connected, or if the agent's card declares `Idempotency-Key`.
#[derive(Clone)]
pub struct A2AClient {
    pub(crate) route: Route,
}

impl ClientBuilder {
    /// Fetches the card of the agent at a URL, as [`UrlAgentCardResolver`] does.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<A2AClient, A2AError> {
        self.resolve(UrlAgentCardResolver::new(url)?).await
    }

    /// Takes the best agent that a resolver finds. An `AgentCard` is a resolver of itself.
    pub async fn resolve(self, resolver: impl AgentCardResolver) -> Result<A2AClient, A2AError> {
        Ok(A2AClient { route: Route::find(Network::new(self)?, Box::new(resolver)).await? })
    }

    /// Takes an agent in this process. It fails only for a setting that is wrong.
    pub fn in_process(self, transport: impl Transport) -> Result<A2AClient, A2AError> {
        let agent = FoundAgent::in_process(transport.card().name.clone(), Arc::new(transport));
        let route = Route::new(Network::new(self)?, Box::new(agent.clone()), vec![agent])?;
        Ok(A2AClient { route })
    }
}

impl A2AClient {
    /// A client for an agent in this process. It opens no socket.
    pub fn in_process(transport: impl Transport) -> Self {
        Self::builder().in_process(transport).expect("the default settings are valid")
    }

    /// A client for the agent at a URL.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, A2AError> {
        Self::builder().connect(url).await
    }

    /// A client for the best agent that a resolver finds.
    pub async fn new(resolver: impl AgentCardResolver) -> Result<Self, A2AError> {
        Self::builder().resolve(resolver).await
    }

    /// Begins a client with other settings than the defaults.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The card of the agent that calls go to.
    pub fn card(&self) -> Arc<AgentCard> {
        self.route.peer().card.clone()
    }

    /// The interface that calls go to.
    pub fn interface(&self) -> AgentInterface {
        self.route.peer().interface.clone()
    }

    /// A client for one send, which a later process can repeat under the same key without running it
    /// twice, if the agent [deduplicates sends](Self::deduplicates_sends).
    ///
    /// The message's id is derived from the key, and the rest of the request must be the same each
    /// time. Choose a key that nobody can guess and no other send has. The client stays with the
    /// agent that calls go to now.
    pub fn with_idempotency_key(&self, key: impl AsRef<str>) -> Self {
        Self { route: self.route.with_send_key(key.as_ref()) }
    }

    /// Whether the agent joins a repeated send to the first one: its card declares
    /// `Idempotency-Key`, or it is called through a broker.
    pub fn deduplicates_sends(&self) -> bool {
        self.route.peer().deduplicates_sends()
    }

    /// Sends a message, and waits for the agent's answer or question.
    ///
    /// A task that fails, or is rejected or cancelled, is a `TaskFailed` error with its reason.
    pub async fn ask(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, A2AError> {
        succeeded(self.send_and_wait(request).await?)
    }

    /// As [`ask`](Self::ask), but a task that has ended without its result is returned, too.
    pub async fn send_and_wait(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, A2AError> {
        Ok(self.settle(request.into()).await?.0)
    }

    /// Sends a message, and gives the agent's reply as it is.
    pub async fn send_message(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, A2AError> {
        let mut request = request.into();
        self.route.name_message(&mut request.message);
        let blocks = !request.configuration.return_immediately;
        let answer_id = answer_id(&request);
        let (reply, peer) = self.send(request).await?;
        // Through a broker, a send that takes long is answered early, with its task as it stands.
        if blocks && peer.is_on_broker() {
            self.until_settled(reply, &peer, answer_id).await
        } else {
            Ok(reply)
        }
    }

    /// Sends a message, and streams the answer. It returns once the first event has come.
    ///
    /// An agent that does not stream gives its whole answer as one event.
    pub async fn stream(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<EventStream, A2AError> {
        self.stream_after(request.into(), None).await
    }

    /// Streams a task that has not ended, beginning with the task as it stands. The stream of a task
    /// that is waiting stays open for its next turn.
    pub async fn subscribe(&self, task_id: impl Into<Id>) -> Result<EventStream, A2AError> {
        let request =
            Request::SubscribeToTask(SubscribeToTaskRequest { tenant: None, id: task_id.into() });
        let ((first, rest), peer) = self.route.call(request, Call::open).await?;
        Ok(EventStream::subscription(self.route.pinned_to(peer), first, rest))
    }

    /// Gets a task, by its id or a [`GetTaskRequest`].
    pub async fn get_task(&self, request: impl Into<GetTaskRequest>) -> Result<Task, A2AError> {
        self.call(Request::GetTask(request.into())).await
    }

    /// Lists one page of the caller's tasks.
    pub async fn list_tasks(
        &self,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, A2AError> {
        self.call(Request::ListTasks(request)).await
    }

    /// Cancels a task. One that has already ended is a `TaskNotCancelable` error.
    pub async fn cancel_task(
        &self,
        request: impl Into<CancelTaskRequest>,
    ) -> Result<Task, A2AError> {
        let request = request.into();
        let task_id = &request.id.clone();
        let attempt = |call: Call| async move {
            let (peer, series) = (call.peer.clone(), call.series.clone());
            match call.unary::<Task>().await {
                // The attempt whose reply was lost may be what ended the task.
                Err(error)
                    if series.is_repeat.load(Relaxed)
                        && error.kind() == ErrorKind::TaskNotCancelable =>
                {
                    let task: Task =
                        Call::new(peer, Request::GetTask(task_id.into())).unary().await?;
                    if task.state() == TaskState::Canceled { Ok(task) } else { Err(error) }
                }
                reply => reply,
            }
        };
        Ok(self.route.call(Request::CancelTask(request), attempt).await?.0)
    }

    /// Adds a webhook to a task.
    pub async fn create_push_config(
        &self,
        mut config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        // With an id of ours, a retry replaces the webhook instead of adding a second.
        if config.id.is_empty() {
            config.id = Id::random();
        }
        self.call(Request::CreateTaskPushNotificationConfig(config)).await
    }

    /// Gets one of a task's webhooks.
    pub async fn get_push_config(
        &self,
        task_id: impl Into<Id>,
        config_id: impl Into<Id>,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        let request = TaskPushNotificationConfigRequest::new(task_id, config_id);
        self.call(Request::GetTaskPushNotificationConfig(request)).await
    }

    /// Lists a task's webhooks.
    pub async fn list_push_configs(
        &self,
        request: impl Into<ListTaskPushNotificationConfigsRequest>,
    ) -> Result<ListTaskPushNotificationConfigsResponse, A2AError> {
        self.call(Request::ListTaskPushNotificationConfigs(request.into())).await
    }

    /// Removes one of a task's webhooks.
    pub async fn delete_push_config(
        &self,
        task_id: impl Into<Id>,
        config_id: impl Into<Id>,
    ) -> Result<(), A2AError> {
        let request = TaskPushNotificationConfigRequest::new(task_id, config_id);
        self.call(Request::DeleteTaskPushNotificationConfig(request)).await
    }

    /// Gets the card that the agent shows to authenticated callers.
    pub async fn extended_card(&self) -> Result<AgentCard, A2AError> {
        let document: CardDocument =
            self.call(Request::GetExtendedAgentCard(Default::default())).await?;
        self.route.peer().network.verify(&document).map_err(remote)?;
        Ok(document.into_card())
    }

    async fn call<T: TryFrom<Response, Error = A2AError>>(
        &self,
        request: Request,
    ) -> Result<T, A2AError> {
        Ok(self.route.call(request, Call::unary).await?.0)
    }

    async fn send(
        &self,
        request: SendMessageRequest,
    ) -> Result<(SendMessageResponse, Arc<Peer>), A2AError> {
        let request = Request::SendMessage(request.with_user_role());
        let (reply, peer) = self.route.call(request, Call::unary::<SendMessageResponse>).await?;
        self.route.note_answer([reply.task().map(|task| &task.id), reply.context_id()], &peer);
        Ok((reply, peer))
    }

    /// Sends a message, and follows its task until that has ended or waits.
    pub(crate) async fn settle(
        &self,
        mut request: SendMessageRequest,
    ) -> Result<(SendMessageResponse, Arc<Peer>), A2AError> {
        request.configuration.return_immediately = false;
        self.route.name_message(&mut request.message);
        let (answer_id, message_id) = (answer_id(&request), request.message.message_id.clone());
        let (reply, peer) = match self.send(request).await {
            Ok(sent) => sent,
            Err(error) => self.task_that_took(&message_id, &error).await.ok_or(error)?,
        };
        Ok((self.until_settled(reply, &peer, answer_id).await?, peer))
    }

    /// The task of a send whose outcome is unknown, as at a deploy, if its history shows that the
    /// message has had its turn. Calls through a broker have looked for their task already.
    async fn task_that_took(
        &self,
        message_id: &Id,
        error: &A2AError,
    ) -> Option<(SendMessageResponse, Arc<Peer>)> {
        if error.kind() != ErrorKind::OutcomeUnknown || self.route.peer().is_on_broker() {
            return None;
        }
        let request = Request::GetTask(error.task_id()?.into());
        let (task, peer) = self.route.call(request, Call::unary::<Task>).await.ok()?;
        if !task.history.iter().any(|message| message.message_id == *message_id) {
            return None;
        }
        self.route.note_answer([Some(&task.id), Some(&task.context_id)], &peer);
        Some((SendMessageResponse::Task(task), peer))
    }

    /// Follows a task that was given early. `answer_id` is the message's, if it continues the task.
    async fn until_settled(
        &self,
        reply: SendMessageResponse,
        peer: &Arc<Peer>,
        answer_id: Option<Id>,
    ) -> Result<SendMessageResponse, A2AError> {
        let SendMessageResponse::Task(mut task) = reply else { return Ok(reply) };
        let (route, answer_id) =
            (self.route.pinned_to(peer.clone()), answer_id.filter(|_| peer.is_on_broker()));
        // A message may still be queued, and then the task's state is an earlier turn's.
        let is_queued = |task: &Task| {
            let was_asked = task.history.iter().any(|message| message.role == Role::User);
            answer_id
                .as_ref()
                .is_some_and(|id| was_asked && task.history.iter().all(|it| it.message_id != *id))
        };
        while !task.state().is_settled() || is_queued(&task) {
            if task.state().is_terminal() {
                let problem = format!("task {} ended before the message had its turn", task.id);
                return Err(remote(
                    A2AError::new(ErrorKind::UnsupportedOperation, problem).with_task_id(task.id),
                ));
            }
            let streamed = if task.state().is_waiting() {
                tokio::time::sleep(QUEUE_PAUSE).await;
                None
            } else {
                let mut events = EventStream::answer(route.clone(), task.clone().into(), None);
                while events.try_next().await?.is_some() {}
                events.into_task().filter(|task| !is_queued(task))
            };
            // The stored task has the whole history. But an agent that was stopping may have exited
            // with the stream's end, and then the stream's task is the answer.
            task = match route.call(Request::GetTask((&task.id).into()), Call::unary).await {
                Ok((stored, _)) => stored,
                Err(error) => streamed.ok_or_else(|| {
                    let problem = format!("its outcome is unknown: {}", error.message());
                    about_task(error.restated(ErrorKind::OutcomeUnknown, problem), Some(&task.id))
                })?,
            };
        }
        Ok(SendMessageResponse::Task(task))
    }

    /// `earlier` is the task that the message continues, where the caller has seen it.
    pub(crate) async fn stream_after(
        &self,
        request: SendMessageRequest,
        earlier: Option<Task>,
    ) -> Result<EventStream, A2AError> {
        let request = request.with_user_role();
        let already_seen =
            if request.message.task_id.is_some() { earlier } else { Some(Task::default()) };
        let attempt = |call: Call| async move {
            let series = call.series.clone();
            if call.peer.streams() {
                return call
                    .open()
                    .await
                    .map(|(first, rest)| (first, Some(rest), series.is_repeat.load(Relaxed)));
            }
            call.without_streaming()
                .unary::<SendMessageResponse>()
                .await
                .map(|reply| (reply.into(), None, false))
        };
        let ((first, rest, is_repeat), peer) =
            self.route.call(Request::SendStreamingMessage(request), attempt).await?;
        self.route.note_answer([first.task_id(), first.context_id()], &peer);
        let route = self.route.pinned_to(peer);
        Ok(match (first, already_seen.filter(|_| is_repeat)) {
            (Event::Task(snapshot), Some(seen)) => {
                EventStream::joined_late(route, seen, snapshot, rest)
            }
            (first, _) => EventStream::answer(route, first, rest),
        })
    }
}

/// The id of a message that continues a task, unless the reply's history may be too short to hold it.
fn answer_id(request: &SendMessageRequest) -> Option<Id> {
    let has_whole_history = request.configuration.history_length.is_none();
    (request.message.task_id.is_some() && has_whole_history)
        .then(|| request.message.message_id.clone())
}

/// Turns a task that ended without its result into an error.
pub(crate) fn succeeded(reply: SendMessageResponse) -> Result<SendMessageResponse, A2AError> {
    let Some(task) = reply.task().filter(|it| it.state().is_failure()) else {
        return Ok(reply);
    };
    let reason =
        Some(task.status.text()).filter(|text| !text.is_empty()).map(|text| format!(": {text}"));
    let problem =
        format!("task {} ended as {}{}", task.id, task.state(), reason.unwrap_or_default());
    Err(remote(A2AError::new(ErrorKind::TaskFailed, problem).with_task_id(&task.id)))
}

impl fmt::Debug for A2AClient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("A2AClient").field(&self.route.peer().identity).finish()
    }
}
