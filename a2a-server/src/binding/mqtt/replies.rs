//! Framing the answer to a request over MQTT: one reply, a stream of them, or an error.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::jsonrpc::{self, MqttError};
use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind, Id};
use a2akit_mqtt_registry::calls::Replier;
use tokio::time::timeout;

use crate::endpoint::Reservation;
use crate::handler::{Entry, Reply, ReplyStream, SharedEvent};

/// A broker does not say when a requester has gone, and the profile's requesters give up on a quiet
/// stream after 30 s.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);

/// A reply that is ready to be sent.
pub(super) struct Answer {
    reply: Reply,
    /// For a stream, the events that have been read and not yet sent.
    events: Vec<Arc<Entry>>,
}

impl Answer {
    /// Waits until the reply has something to send.
    pub async fn ready(mut reply: Reply) -> Result<Self, A2AError> {
        let mut events = Vec::new();
        if let Reply::Stream(stream) = &mut reply {
            read(stream, &mut events).await?;
        }
        Ok(Self { reply, events })
    }
}

/// Why a call ends without its whole answer.
pub(super) enum Failure {
    /// One of the errors that only the MQTT profile has.
    Profile(MqttError, String),
    /// Any other error to tell the requester.
    Protocol(A2AError),
    /// The requester cannot be reached, so it cannot be told.
    RequesterGone,
}

impl From<A2AError> for Failure {
    fn from(error: A2AError) -> Self {
        Self::Protocol(error)
    }
}

/// What the replies to a request depend on. It is filled in as the request is read.
pub(super) struct RequestState {
    /// The JSON-RPC id, as JSON.
    pub rpc_id: String,
    pub task_id: Option<Id>,
    /// Whether the request is a send, and has been passed to the agent.
    pub is_send: bool,
    /// The memory that the call holds: first its payload, and then its reply.
    pub memory: Reservation,
}

pub(super) struct ReplyWriter {
    pub replier: Replier,
    pub request: RequestState,
}

impl ReplyWriter {
    pub async fn send(mut self, answer: Result<Answer, Failure>) {
        let outcome = match answer {
            Ok(answer) => self.send_answer(answer).await,
            Err(failure) => Err(failure),
        };
        let (mut payload, id) = (Vec::new(), &self.request.rpc_id);
        match outcome {
            Ok(()) | Err(Failure::RequesterGone) => return,
            Err(Failure::Profile(error, message)) => error.write(&mut payload, id, &message),
            Err(Failure::Protocol(error)) if error.kind() == ErrorKind::Unavailable => {
                MqttError::ResponderUnavailable.write_error(&mut payload, id, &error);
            }
            Err(Failure::Protocol(error)) => jsonrpc::write_error(&mut payload, id, &error),
        }
        _ = self.replier.finish(payload.into()).await;
    }

    async fn send_answer(&mut self, Answer { reply, events }: Answer) -> Result<(), Failure> {
        let mut payload = Vec::new();
        match reply {
            Reply::Response(response) => {
                payload = self.request.memory.fit_response(&response).await?;
                jsonrpc::write_response(
                    &mut payload,
                    &self.request.rpc_id,
                    &response,
                    Version::V1_0,
                );
            }
            Reply::Stream(stream) => match self.send_all_but_last(stream, events).await? {
                Some(last) => write_event(&mut payload, &self.request.rpc_id, &last),
                None => return Ok(()),
            },
        }
        let payload = self.request.memory.hold(payload);
        self.replier.finish(payload).await.map_err(|error| self.unsent(error))
    }

    /// By the profile, a task's stream ends with a status update that leaves it ended or waiting. So
    /// one is made up for a stream that holds only the task.
    async fn send_all_but_last(
        &mut self,
        mut stream: ReplyStream,
        mut events: Vec<Arc<Entry>>,
    ) -> Result<Option<Arc<Entry>>, Failure> {
        let mut opening_status = None;
        let mut answers_send = self.request.is_send;
        while let Some(first) = events.first() {
            self.request.memory.fit_events(&events, std::mem::take(&mut answers_send)).await?;
            if let SharedEvent::Task(task) = &first.event {
                opening_status = Some(task.as_ref().into());
            }
            let end = events.iter().position(|entry| ends_stream(&entry.event));
            let last = end.and_then(|end| events.drain(end..).next());
            let write = |entry: Arc<Entry>, buffer: &mut Vec<u8>| {
                write_event(buffer, &self.request.rpc_id, &entry);
            };
            let sent = self.replier.send_all(events.drain(..), write).await;
            sent.map_err(|error| self.unsent(error))?;
            if last.is_some() {
                return Ok(last);
            }
            self.request.memory.set(0);
            stream.note_progress();
            read(&mut stream, &mut events).await?;
        }
        Ok(opening_status.map(|update| Entry::new(SharedEvent::StatusUpdate(update))))
    }

    /// What follows from a reply that the broker would not take.
    fn unsent(&self, error: A2AError) -> Failure {
        match (error.kind(), &self.request.task_id) {
            (ErrorKind::LimitExceeded, Some(task)) => Failure::Protocol(error.with_task_id(task)),
            (ErrorKind::LimitExceeded, None) => Failure::Protocol(error),
            _ => Failure::RequesterGone,
        }
    }
}

fn ends_stream(event: &SharedEvent) -> bool {
    match event {
        SharedEvent::Message(_) => true,
        SharedEvent::StatusUpdate(update) => update.status.state.is_settled(),
        SharedEvent::Task(_) | SharedEvent::ArtifactUpdate(_) => false,
    }
}

fn write_event(buffer: &mut Vec<u8>, id: &str, entry: &Arc<Entry>) {
    jsonrpc::write_result(buffer, id, |buffer| entry.write_json(buffer, Version::V1_0));
}

/// Reads the events that are ready, of which there are none at the stream's end.
async fn read(stream: &mut ReplyStream, events: &mut Vec<Arc<Entry>>) -> Result<(), A2AError> {
    let next = std::future::poll_fn(|context| stream.poll_batch(context, events));
    match timeout(ABANDONED_AFTER, next).await {
        Ok(outcome) => outcome.unwrap_or(Ok(())),
        Err(_) => {
            let problem = "the stream has been quiet for long; subscribe again";
            Err(A2AError::new(ErrorKind::Timeout, problem))
        }
    }
}
