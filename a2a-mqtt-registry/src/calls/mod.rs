//! Requests and replies over a broker, by the A2A over MQTT profile 0.1.
//!
//! This is the transport under the server's and the client's MQTT binding: topics, correlation,
//! retries, duplicates and pools. It carries payloads without reading them.
//!
//! A call runs once because every attempt goes to one task store, which recognizes a retry. The
//! requester learns that store's id from a probe, and names it in each attempt. A process with
//! another store refuses the attempt, and the requester then looks for the process that it probed.
//!
//! `requester` makes calls over a directory's connection, and reads the directory for agents'
//! statuses. `responder` answers them over a registration's connection.

mod requester;
mod responder;

pub(crate) use requester::Requester;
pub use requester::{CallTimeouts, Outgoing, Replies, RequestKind};
pub use responder::{IncomingRequest, Replier, Responder};
pub(crate) use responder::{RequestDispatcher, Role};

/// The extension by which a card names its agent's pool, in the parameter [`POOL_PARAMETER`].
pub const POOL_EXTENSION: &str = "urn:a2akit:extension:mqtt-pool:v1";
/// See [`POOL_EXTENSION`].
pub const POOL_PARAMETER: &str = "poolId";
/// The user property that stands for the `Authorization` header.
pub const AUTHORIZATION: &str = "a2a-authorization";

/// Separates the replies in a batch. This is ASCII's record separator, which JSON text cannot hold.
const BATCH_SEPARATOR: u8 = 0x1e;

/// The names of MQTT user properties. All but the first are a2akit's additions to the profile.
mod property {
    /// On a reply: the agent that holds the task, after a pool's choice or a handover.
    pub const RESPONDER_ID: &str = "a2a-responder-agent-id";
    /// On a reply: its position among the replies to one attempt, from 0.
    pub const SEQUENCE_NUMBER: &str = "a2a-event-seqno";
    /// On a reply: no more will follow.
    pub const IS_LAST: &str = "a2a-last-event";
    /// On a request: the requester no longer reads the replies with this correlation data.
    pub const STOP: &str = "a2a-stop";
    /// On a request: it only asks who is there.
    pub const PROBE: &str = "a2a-probe";
    /// On a probe's reply: the id of the process.
    pub const INSTANCE: &str = "a2a-instance";
    /// On a probe's reply: the process is shutting down, and takes no new tasks.
    pub const STOPPING: &str = "a2a-stopping";
    /// On a probe's reply: the id of the process's task store. On a request: the store it is for.
    pub const STORE: &str = "a2a-store";
    /// On a reply: the request was for another store, and has not been read.
    pub const WRONG_STORE: &str = "a2a-wrong-store";
    /// On a request: one message may hold several replies.
    pub const ACCEPTS_BATCHES: &str = "a2a-batch";
    /// On a send: its task exists, so an unknown task id must not begin one.
    pub const CONTINUES_TASK: &str = "a2a-continues-task";

    /// A property that says something just by being there.
    pub fn flag(name: &str) -> (String, String) {
        (name.to_owned(), "true".to_owned())
    }
}
