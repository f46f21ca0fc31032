//! The agent's end of a call.

mod dispatcher;
mod replier;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::time::Instant;

pub(crate) use dispatcher::{RequestDispatcher, Role};
pub use replier::Replier;

/// Answers an agent's requests.
pub trait Responder: Send + Sync + 'static {
    /// Returns the work of answering. That is first polled on the connection's task, so it must not
    /// block. A panic in it ends only this call.
    ///
    /// `others` is how many requests are being answered beside this one.
    fn respond(self: Arc<Self>, request: IncomingRequest, others: usize) -> BoxFuture<'static, ()>;

    /// Identifies the store in which this responder recognizes retries, if other processes can have
    /// the same one. Requesters retry only to a process with the same id. With `None`, they retry
    /// only to this process.
    fn store_id(&self) -> Option<String> {
        None
    }
}

impl fmt::Debug for dyn Responder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Responder")
    }
}

/// A request with a place to reply to.
#[non_exhaustive]
pub struct IncomingRequest {
    /// The JSON-RPC request.
    pub payload: Bytes,
    /// Its MQTT user properties, without those that only concern the transport.
    pub properties: Vec<(String, String)>,
    /// Whether it has correlation data of 1 to 1,024 bytes, as it must.
    pub is_correlated: bool,
    /// Whether it came through the agent's pool.
    pub is_pooled: bool,
    /// When its requester no longer wants it run.
    pub expires: Option<Instant>,
    /// Sends the replies.
    pub replier: Replier,
}

/// Leaves out the properties, which may hold credentials.
impl fmt::Debug for IncomingRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("IncomingRequest");
        fields.field("bytes", &self.payload.len()).field("is_pooled", &self.is_pooled);
        fields.finish_non_exhaustive()
    }
}
