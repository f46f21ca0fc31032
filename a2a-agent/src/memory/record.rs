//! The stored records, which outlive the program.
//!
//! A record is a message with no role, whose one part is JSON. In format 2 it holds a round's input
//! and reply, one result, or a summary. In format 1, which is still read, it holds a task's whole
//! exchange at the end of a turn, with the questions that the task waits on.

use a2akit_core::{A2AError, ErrorKind, Id, Message, Part, Role};
use serde::{Deserialize, Serialize};

use crate::ChatMessage;
use crate::model::take_reasoning_of_call;

/// The key in a message's metadata that marks it as a [`Record`], and names its task.
const TASK_KEY: &str = "a2akit.record";
const FORMAT_KEY: &str = "a2akit.record-format";
/// Raise this with any change that an older program would misread.
const FORMAT: u64 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The number of the model's call in its task, from 1. A record of format 1 is round 0.
    #[serde(default)]
    pub(crate) round: usize,
    pub(crate) messages: Vec<ChatMessage>,
    /// For a summary, the id of the last message that it covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) summarizes: Option<String>,
    #[serde(default, skip_serializing)]
    pub(crate) questions: Vec<OpenQuestion>,
}

/// A call that a record of format 1 waits on.
#[derive(Deserialize)]
pub(crate) struct OpenQuestion {
    pub(crate) call_id: String,
    pub(crate) text: String,
    /// The peer's task that has asked, unless the model itself has.
    pub(crate) asker: Option<PeerTask>,
    /// What the peer has asked before, and the user's answers.
    pub(crate) exchange: String,
}

#[derive(Deserialize)]
pub(crate) struct PeerTask {
    pub(crate) address: String,
    pub(crate) id: Id,
    pub(crate) context_id: Option<Id>,
}

impl Record {
    /// The server gives a role to every message of a caller or an executor, so a message with none
    /// cannot be forged.
    pub(super) fn to_message(&self, task_id: &Id) -> Result<Message, A2AError> {
        let message = Message::new(Role::Unspecified, Part::data(self)?);
        Ok(message.metadata(FORMAT_KEY, FORMAT).metadata(TASK_KEY, task_id.as_str()))
    }

    pub(super) fn read(message: &Message, model: &str) -> Result<Self, A2AError> {
        let unreadable = |problem: &str| {
            let problem = format!("the agent's stored record of this conversation {problem}");
            A2AError::new(ErrorKind::Internal, problem)
        };
        let format = format_of(message).ok_or_else(|| unreadable("does not name its format"))?;
        if format > FORMAT {
            return Err(unreadable(&format!(
                "has format {format}, and this a2akit reads up to format {FORMAT}: upgrade it"
            )));
        }
        let data = message.parts.first().and_then(Part::as_json);
        let json = data.ok_or_else(|| unreadable("is empty"))?.json();
        let mut record: Self = serde_json::from_str(json)
            .map_err(|cause| unreadable("is damaged").with_source(cause))?;
        if format == 1 {
            for message in &mut record.messages {
                if let ChatMessage::Assistant { tool_calls, reasoning, .. } = message {
                    let first = tool_calls.first_mut();
                    *reasoning = first.and_then(|call| take_reasoning_of_call(call, model));
                }
            }
        }
        Ok(record)
    }
}

fn format_of(message: &Message) -> Option<u64> {
    message.metadata.get(FORMAT_KEY)?.as_u64()
}

/// The task whose record this message is, if it is one.
pub(super) fn task_of(message: &Message) -> Option<&str> {
    message.metadata.get(TASK_KEY).filter(|_| message.role == Role::Unspecified)?.as_str()
}

pub(super) fn is_whole_task(record: &Message) -> bool {
    format_of(record) == Some(1)
}
