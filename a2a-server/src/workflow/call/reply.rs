//! The recorded result of a call.

use a2akit_core::{IntoParts, Message, Part};
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Another agent's answer. A workflow that returns it passes it on whole, files included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerReply {
    pub(super) peer: String,
    pub(super) parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) remark: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) questions: Vec<(String, String)>,
}

impl PeerReply {
    /// The address or the URL of the agent that answered.
    pub fn peer(&self) -> &str {
        &self.peer
    }

    /// The answer's text, or the JSON of its data if it has no text.
    pub fn text(&self) -> String {
        self.to_message().answer().text().into_owned()
    }

    /// The answer's text, data and files.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// What the agent said as it completed its task, where that is no part of the answer.
    pub fn remark(&self) -> &str {
        &self.remark
    }

    /// The answer's first data part, or else its text, read as a `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let read = match self.parts.iter().find_map(Part::as_json) {
            Some(data) => serde_json::from_str(data.json()),
            None => serde_json::from_str(&self.text()),
        };
        read.with_context(|| format!("the answer of {} does not fit", self.peer))
    }

    /// The text of each question that the agent put to the caller, and of its answer.
    pub fn questions(&self) -> &[(String, String)] {
        &self.questions
    }

    /// The answer as a message from the agent.
    pub fn to_message(&self) -> Message {
        Message::agent(self.parts.as_slice())
    }
}

impl IntoParts for PeerReply {
    fn into_parts(self) -> Vec<Part> {
        self.parts
    }
}
