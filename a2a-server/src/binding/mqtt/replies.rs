//! Framing the answer to a request over MQTT: one reply, a stream of them, or an error.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::jsonrpc::{self, MqttError};
use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::calls::Replier;
use tokio::time::timeout;

use crate::handler::{Entry, Reply, ReplyStream, SharedEvent};

/// A broker does not say when a requester has gone, and the profile's requesters give up on a quiet
/// stream after 30 s.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);

/// A reply, and for a stream its first events.
pub(super) type Begun = (Reply, Vec<Arc<Entry>>);

pub(super) enum Refusal {
    OfProfile(MqttError, String),
    OfProtocol(A2AError),
}

impl From<A2AError> for Refusal {
    fn from(error: A2AError) -> Self {
        match error.kind() {
            ErrorKind::Unavailable => {
                Self::OfProfile(MqttError::ResponderUnavailable, error.message().to_owned())
            }
            _ => Self::OfProtocol(error),
        }
    }
}

/// Fills the batch, which stays empty at the feed's end.
pub(super) async fn read(
    feed: &mut ReplyStream,
    batch: &mut Vec<Arc<Entry>>,
) -> Result<(), A2AError> {
    let quiet = |_| {
        A2AError::new(ErrorKind::Unavailable, "the stream has been quiet for long; subscribe again")
    };
    let next = std::future::poll_fn(|context| feed.poll_batch(context, batch));
    timeout(ABANDONED_AFTER, next).await.map_err(quiet)?.unwrap_or(Ok(()))
}

pub(super) struct Replies {
    pub replier: Replier,
    /// The request's JSON-RPC id, as JSON.
    pub id: String,
}

impl Replies {
    pub async fn send(mut self, begun: Result<Begun, Refusal>) {
        let Err(refusal) = async { self.send_all(begun?).await }.await else { return };
        let mut payload = Vec::new();
        match refusal {
            Refusal::OfProfile(error, message) => error.write(&mut payload, &self.id, &message),
            // These are the broker's word that the requester cannot be reached.
            Refusal::OfProtocol(it)
                if matches!(it.kind(), ErrorKind::Unreachable | ErrorKind::ConnectionLost) =>
            {
                return;
            }
            Refusal::OfProtocol(error) => jsonrpc::write_error(&mut payload, &self.id, &error),
        }
        _ = self.replier.finish(payload.into()).await;
    }

    async fn send_all(&mut self, (reply, batch): Begun) -> Result<(), Refusal> {
        match reply {
            Reply::Stream(feed) => self.stream(feed, batch).await,
            Reply::Response(response) => {
                let mut payload = Vec::with_capacity(1024);
                jsonrpc::write_response(&mut payload, &self.id, &response, Version::V1_0);
                Ok(self.replier.finish(payload.into()).await?)
            }
        }
    }

    /// By the profile, a task's stream ends with a status update that leaves it ended or waiting.
    async fn stream(
        &mut self,
        mut feed: ReplyStream,
        mut batch: Vec<Arc<Entry>>,
    ) -> Result<(), Refusal> {
        let mut opening_status = None;
        let last = 'reading: loop {
            if batch.is_empty() {
                break opening_status.map(|update| Entry::new(SharedEvent::StatusUpdate(update)));
            }
            for entry in batch.drain(..) {
                match &entry.event {
                    SharedEvent::Message(_) => break 'reading Some(entry),
                    SharedEvent::StatusUpdate(update) if update.status.state.is_settled() => {
                        break 'reading Some(entry);
                    }
                    SharedEvent::Task(task) => opening_status = Some(task.as_ref().into()),
                    SharedEvent::StatusUpdate(_) | SharedEvent::ArtifactUpdate(_) => {}
                }
                self.replier.send(self.payload(&entry)).await?;
                feed.note_progress();
            }
            read(&mut feed, &mut batch).await?;
        };
        drop(feed);
        let Some(last) = last else { return Ok(()) };
        Ok(self.replier.finish(self.payload(&last)).await?)
    }

    fn payload(&self, entry: &Arc<Entry>) -> bytes::Bytes {
        let mut payload = Vec::with_capacity(384);
        jsonrpc::write_result(&mut payload, &self.id, |buffer| {
            entry.write_json(buffer, Version::V1_0)
        });
        payload.into()
    }
}
