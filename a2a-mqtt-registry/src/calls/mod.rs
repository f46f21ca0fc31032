//! Requests and replies over a broker, by the A2A over MQTT profile 0.1.
//!
//! This is the transport under the server's and the client's MQTT binding: topics, correlation,
//! retries, duplicates and pools. It carries payloads without reading them.
//!
//! Beside the profile's user properties, replies carry their number and whether they are the last,
//! and a requester that has seen those can stop a stream that it no longer reads.

mod desk;
mod outgoing;
mod replier;
mod replies;
mod requester;
mod switchboard;

pub(crate) use desk::{Desk, Service};
pub use desk::{IncomingRequest, Responder};
pub use outgoing::{CallTimeouts, Outgoing};
pub use replier::Replier;
pub use replies::Replies;
pub(crate) use requester::Requester;
use switchboard::Switchboard;

/// The extension by which a card names its agent's pool, in the parameter [`POOL_PARAMETER`].
pub const POOL_EXTENSION: &str = "urn:a2akit:extension:mqtt-pool:v1";
/// See [`POOL_EXTENSION`].
pub const POOL_PARAMETER: &str = "poolId";
/// The user property that stands for the `Authorization` header.
pub const AUTHORIZATION: &str = "a2a-authorization";

const RESPONDER_ID: &str = "a2a-responder-agent-id";
const SEQUENCE_NUMBER: &str = "a2a-event-seqno";
const IS_LAST: &str = "a2a-last-event";
const STOP: &str = "a2a-stop";
