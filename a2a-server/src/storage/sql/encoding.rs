//! The stored forms of values. A change to any of them needs a migration.

use a2akit_core::{
    A2AError, ErrorKind, Id, Metadata, PartContent, SendMessageRequest, TaskState, json,
};
use serde::{Deserialize, Serialize};

use super::errors::damaged;
use super::keys::{Key, hash};
use super::sorted_json::sorted;
use crate::storage::{Answer, Outcome};

pub(super) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the model's maps have string keys")
}

pub(super) fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, A2AError> {
    json::read(text).map_err(damaged)
}

/// A state's number in the protocol.
pub(super) fn state_number(state: TaskState) -> i64 {
    state as i64
}

/// Data and metadata are hashed with sorted keys, whether or not serde_json was built to keep them
/// in order.
pub(super) fn request_hash(request: &SendMessageRequest) -> Key {
    let sort = |metadata: &mut Metadata| {
        metadata.sort_keys();
        metadata.values_mut().for_each(serde_json::Value::sort_all_objects);
    };
    let mut request = request.clone();
    sort(&mut request.metadata);
    sort(&mut request.message.metadata);
    for part in &mut request.message.parts {
        sort(&mut part.metadata);
        if let PartContent::Data(data) = &mut part.content
            && let Some(sorted) = sorted(data)
        {
            *data = sorted;
        }
    }
    hash(&[&encode(&request)])
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredOutcome {
    Task(Id),
    Message { context_id: Id, message_id: Id },
    Queued { task_id: Id, queue_id: Id },
    Error { code: i64, reason: String, message: String, task_id: Option<Id> },
}

pub(super) fn encode_outcome(outcome: Outcome) -> String {
    encode(&match outcome {
        Ok(Answer::Task(task_id)) => StoredOutcome::Task(task_id),
        Ok(Answer::Message { context_id, message_id }) => {
            StoredOutcome::Message { context_id, message_id }
        }
        Ok(Answer::Queued { task_id, queue_id }) => StoredOutcome::Queued { task_id, queue_id },
        Err(error) => StoredOutcome::Error {
            code: error.kind().code(),
            reason: error.kind().reason().into(),
            message: error.message().into(),
            task_id: error.task_id().cloned(),
        },
    })
}

pub(super) fn decode_outcome(text: &str) -> Result<Outcome, A2AError> {
    Ok(match decode(text)? {
        StoredOutcome::Task(task_id) => Ok(Answer::Task(task_id)),
        StoredOutcome::Message { context_id, message_id } => {
            Ok(Answer::Message { context_id, message_id })
        }
        StoredOutcome::Queued { task_id, queue_id } => Ok(Answer::Queued { task_id, queue_id }),
        StoredOutcome::Error { code, reason, message, task_id } => {
            let error = A2AError::new(ErrorKind::from_code(code, Some(&reason)), message);
            Err(match task_id {
                Some(task_id) => error.with_task_id(task_id),
                None => error,
            })
        }
    })
}
