//! Replies that the client of fasta2a, pydantic-ai's A2A library, can read.
//!
//! It calls the methods of A2A 0.3, but writes no `kind`, and looks for a result under the keys of
//! A2A 1.0. A send with no `kind` is not valid 0.3, so no SDK makes one. It may have been written by
//! hand, and so its reply is still that of 0.3, with a copy of itself under the key of 1.0.

use a2akit_core::{Operation, Response};

use crate::handler::SharedEvent;

/// Whether a request in A2A 0.3 may be from that client.
pub(super) fn may_have_sent(operation: Operation, body: &[u8]) -> bool {
    matches!(operation, Operation::SendMessage | Operation::SendStreamingMessage)
        && memchr::memmem::find(body, br#""kind""#).is_none()
}

pub(super) fn key_of_response(response: &Response) -> &'static str {
    if matches!(response, Response::SentMessage(_)) { "message" } else { "task" }
}

pub(super) fn key_of_event(event: &SharedEvent) -> &'static str {
    match event {
        SharedEvent::Message(_) => "message",
        SharedEvent::Task(_) => "task",
        SharedEvent::StatusUpdate(_) => "statusUpdate",
        SharedEvent::ArtifactUpdate(_) => "artifactUpdate",
    }
}

/// Adds a copy of the JSON object at `buffer[start..]` to that object, under `key`.
pub(super) fn add_copy(buffer: &mut Vec<u8>, start: usize, key: &str) {
    // The object's closing brace.
    buffer.pop();
    let fields = start..buffer.len();
    buffer.extend_from_slice(format!(",\"{key}\":").as_bytes());
    buffer.extend_from_within(fields);
    buffer.extend_from_slice(b"}}");
}
