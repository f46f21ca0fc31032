use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, Id, SendMessageRequest, SendMessageResponse};
use parking_lot::Mutex;

use crate::client::{A2AClient, succeeded};
use crate::stream::{EventStream, Position};

/// A series of messages to one agent.
///
/// It keeps the context id, and the task id while the task waits, so that the next message answers
/// the agent's question.
///
/// ```no_run
/// # async fn run(client: a2akit_client::A2AClient) -> Result<(), a2akit_core::A2AError> {
/// let mut chat = client.conversation();
/// println!("{}", chat.ask("What is the weather tomorrow?").await?.text());
/// if chat.is_waiting() {
///     println!("{}", chat.ask("In Tokyo").await?.text());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Conversation {
    client: A2AClient,
    position: Arc<Mutex<Position>>,
}

impl A2AClient {
    /// Begins a conversation, which keeps the ids from one message to the next.
    pub fn conversation(&self) -> Conversation {
        Conversation { client: self.clone(), position: Arc::default() }
    }
}

impl Conversation {
    /// The conversation's id, once the agent has answered.
    pub fn context_id(&self) -> Option<Id> {
        self.position.lock().context_id.clone()
    }

    /// The task that waits for the next message.
    pub fn task_id(&self) -> Option<Id> {
        self.position.lock().waiting.as_ref().map(|task| task.id.clone())
    }

    /// Whether the agent has asked for something that the next message should give.
    pub fn is_waiting(&self) -> bool {
        self.position.lock().waiting.is_some()
    }

    /// Sends the next message, as [`A2AClient::ask`] does.
    pub async fn ask(
        &mut self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, A2AError> {
        let settled = self.client.settle(self.addressed(request.into())).await;
        let (reply, peer) = settled.inspect_err(|error| self.note_refusal(error))?;
        self.client.route = self.client.route.pinned_to(peer);
        self.position.lock().update(reply.context_id(), reply.task());
        succeeded(reply)
    }

    /// Sends the next message, as [`A2AClient::stream`] does. Read the stream to its end before the
    /// message after it.
    pub async fn stream(
        &mut self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<EventStream, A2AError> {
        let request = self.addressed(request.into());
        let earlier = self
            .position
            .lock()
            .waiting
            .clone()
            .filter(|it| Some(&it.id) == request.message.task_id.as_ref());
        let opened = self.client.stream_after(request, earlier).await;
        let mut events = opened.inspect_err(|error| self.note_refusal(error))?;
        self.client.route = events.report_to(self.position.clone());
        Ok(events)
    }

    fn addressed(&self, mut request: SendMessageRequest) -> SendMessageRequest {
        let message = &mut request.message;
        message.context_id = message.context_id.take().or_else(|| self.context_id());
        message.task_id = message.task_id.take().or_else(|| self.task_id());
        request
    }

    /// A task that has gone or ended meanwhile must not hold up the rest of the conversation.
    fn note_refusal(&self, error: &A2AError) {
        if matches!(error.kind(), ErrorKind::TaskNotFound | ErrorKind::UnsupportedOperation) {
            self.position.lock().waiting = None;
        }
    }
}
