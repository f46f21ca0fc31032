//! JSON-RPC 2.0 framing, for both ends of a call.

mod call;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::call::Call;
use crate::error::ErrorObject;
use crate::protocol::Version;
use crate::response::Source;
use crate::v0_3::{self, Old};
use crate::{A2AError, ErrorKind, Event, Operation, Request, Response, json};

/// The id of a reply to a request whose own id cannot be read.
pub const NO_ID: &str = "null";

fn method_name(operation: Operation, version: Version) -> Option<&'static str> {
    match version {
        Version::V1_0 => Some(operation.name()),
        Version::V0_3 => v0_3::method_name(operation),
    }
}

/// Appends a request, unless this version lacks its operation.
pub fn write_call(
    buffer: &mut Vec<u8>,
    id: u64,
    request: &Request,
    version: Version,
) -> Result<(), A2AError> {
    #[derive(Serialize)]
    struct Outgoing<'a, P> {
        jsonrpc: &'a str,
        id: u64,
        method: &'a str,
        params: P,
    }
    let method = method_name(request.operation(), version).ok_or_else(|| {
        let problem = format!("A2A {} has no {}", version.as_str(), request.operation().name());
        A2AError::new(ErrorKind::UnsupportedOperation, problem)
    })?;
    match version {
        Version::V1_0 => {
            json::write(buffer, &Outgoing { jsonrpc: "2.0", id, method, params: request })
        }
        Version::V0_3 => {
            json::write(buffer, &Outgoing { jsonrpc: "2.0", id, method, params: Old(request) })
        }
    }
    Ok(())
}

/// Appends the reply to an operation that does not stream.
pub fn write_response(buffer: &mut Vec<u8>, id: &str, response: &Response, version: Version) {
    write_result(buffer, id, |buffer| match version {
        Version::V1_0 => json::write(buffer, response),
        Version::V0_3 => json::write(buffer, &Old(response)),
    });
}

fn write_reply(buffer: &mut Vec<u8>, id: &str, key: &str, write_value: impl FnOnce(&mut Vec<u8>)) {
    for piece in [r#"{"jsonrpc":"2.0","id":"#, id, key] {
        buffer.extend_from_slice(piece.as_bytes());
    }
    write_value(buffer);
    buffer.push(b'}');
}

/// Appends a reply, whose result `write_result` appends.
pub fn write_result(buffer: &mut Vec<u8>, id: &str, write_result: impl FnOnce(&mut Vec<u8>)) {
    write_reply(buffer, id, r#","result":"#, write_result);
}

/// Appends an error reply. The error's cause stays behind.
pub fn write_error(buffer: &mut Vec<u8>, id: &str, error: &A2AError) {
    let object =
        json!({ "code": error.code(), "message": error.message(), "data": error.details() });
    write_reply(buffer, id, r#","error":"#, |buffer| json::write(buffer, &object));
}

/// The errors that only the MQTT binding has. Their codes are also A2A's own, for other errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MqttError {
    /// The request expired before it was run.
    RequestExpired,
    /// The agent is overloaded or shutting down.
    ResponderUnavailable,
    /// The request's MQTT properties or its task id break the profile.
    TransportProtocol,
}

impl MqttError {
    /// The error's code, its name in `data.a2a_error`, and what it means to a caller.
    pub(crate) fn on_wire(self) -> (i64, &'static str, ErrorKind) {
        match self {
            Self::RequestExpired => (-32003, "request_expired", ErrorKind::Unavailable),
            Self::ResponderUnavailable => (-32004, "responder_unavailable", ErrorKind::Unavailable),
            Self::TransportProtocol => {
                (-32005, "transport_protocol_error", ErrorKind::InvalidRequest)
            }
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::RequestExpired, Self::ResponderUnavailable, Self::TransportProtocol]
            .into_iter()
            .find(|it| it.on_wire().1 == name)
    }

    /// Appends an error reply that also carries the error's details, such as how long to wait.
    pub fn write_error(self, buffer: &mut Vec<u8>, id: &str, error: &A2AError) {
        let (code, name, _) = self.on_wire();
        let data = json!({ "a2a_error": name, "details": error.details() });
        let object = json!({ "code": code, "message": error.message(), "data": data });
        write_reply(buffer, id, r#","error":"#, |buffer| json::write(buffer, &object));
    }

    /// Appends an error reply.
    pub fn write(self, buffer: &mut Vec<u8>, id: &str, message: &str) {
        let (code, name, _) = self.on_wire();
        let object = json!({ "code": code, "message": message, "data": { "a2a_error": name } });
        write_reply(buffer, id, r#","error":"#, |buffer| json::write(buffer, &object));
    }
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<ErrorObject>,
}

/// What a peer's text turned out to be. The outer error is for text that is no reply, and the inner
/// one is the peer's own.
pub type Received<T> = Result<Result<T, A2AError>, json::ReadError>;

/// Reads a reply from text whose bounds have been checked.
pub fn read_reply<'a, T: Deserialize<'a>>(text: &'a str) -> Received<T> {
    let Reply { result, error } = json::read(text)?;
    match (result, error) {
        (_, Some(error)) => Ok(Err(error.into())),
        (Some(result), None) => Ok(Ok(result)),
        // Only an operation that gives nothing can read a null.
        (None, None) => json::read("null").map(Ok),
    }
}

#[derive(Clone, Copy)]
struct InReply<'a>(&'a str);

impl Source for InReply<'_> {
    fn read<T: DeserializeOwned>(self) -> Received<T> {
        read_reply(self.0)
    }
}

/// Reads the reply to an operation that does not stream.
pub fn read_response(text: &str, operation: Operation, version: Version) -> Received<Response> {
    match version {
        Version::V1_0 => Response::read(operation, InReply(text)),
        Version::V0_3 => v0_3::read_response(operation, InReply(text)),
    }
}

/// Reads one event of a stream.
pub fn read_event(text: &str, version: Version) -> Received<Event> {
    match version {
        Version::V1_0 => InReply(text).read_event(),
        Version::V0_3 => Ok(read_reply(text)?.map(|Old(event)| event)),
    }
}
