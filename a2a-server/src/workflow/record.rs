//! What a workflow keeps in its task's private entries. This is a stored format.

use a2akit_core::{
    Approval, Id, Message, Metadata, Part, StepKind, StepState, StepSummary, TaskStatus, Timestamp,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::StepErrorKind;
use crate::executor::Acceptance;

/// The start of all the keys below.
pub(super) const PREFIX: &str = "workflow/";
/// The key of the [`StartRecord`].
pub(super) const START_KEY: &str = "workflow/start";
/// The key of the [`RunRecord`].
pub(super) const RUN_KEY: &str = "workflow/run";
/// With a step's name after it, the key of its [`StepRecord`].
pub(crate) const STEP_PREFIX: &str = "workflow/step/";

const KEPT_ERRORS: usize = 20;
const ERROR_BYTES: usize = 8 << 10;

/// The request that started the workflow. Its message is in the task's history.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct StartRecord {
    /// Random, so that the steps' keys are unique even where callers choose their tasks' ids.
    pub(super) seed: Id,
    /// The message's place in the history. It is not 0 if a plain executor began the task.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) message_index: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) scopes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) claims: Option<Metadata>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) extensions: Vec<String>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub(super) metadata: Metadata,
}

/// What one run of the workflow's function tells the next.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct RunRecord {
    /// The messages that no wait has taken yet, oldest first.
    pub(super) unread: Vec<UnreadMessage>,
    /// The id of the question that the caller sees.
    pub(super) shown_question: Option<Id>,
    /// How often the task has been interrupted since a step last finished.
    pub(super) interruptions: u32,
    /// How many steps had finished at the last interruption.
    pub(super) finished_steps: usize,
}

/// A message that may answer a question or decide an approval. Its parts are in the task's history.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UnreadMessage {
    pub(super) history_index: usize,
    pub(super) sender: Option<String>,
    pub(super) is_from_operator: bool,
    pub(super) acceptance: Acceptance,
}

/// One step, question, approval, sleep or call.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct StepRecord {
    #[serde(skip_serializing_if = "is_plain_step")]
    pub(super) kind: StepKind,
    pub(super) started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) deadline: Option<Timestamp>,
    /// When the next attempt is due. It is set only between two attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retry_at: Option<Timestamp>,
    pub(super) attempts: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) failures: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) errors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) approval: Option<Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) call: Option<Box<CallRecord>>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(super) details: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) outcome: Option<StepOutcome>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum StepOutcome {
    Result(Box<RawValue>),
    /// Its text is the last of the record's `errors`.
    Error(StepErrorKind),
}

/// How far a call to another agent has come. It exists once the message may have been sent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallRecord {
    /// The peer's address on the broker, or its URL.
    pub(super) peer: String,
    /// When the peer was last given something to work on.
    pub(super) sent_at: Timestamp,
    pub(super) task_id: Option<Id>,
    /// The text of each question of the peer's that has been answered, and of its answer.
    pub(super) answered: Vec<(String, String)>,
    /// The status in which the peer last asked something.
    pub(super) question: Option<TaskStatus>,
    /// What that question says. Some agents put it in the history, and not in the status.
    pub(super) question_parts: Vec<Part>,
    /// The caller's answer to that question.
    pub(super) answer: Option<Message>,
}

impl StepRecord {
    /// Counts a failure, and keeps its text.
    pub(super) fn add_error(&mut self, mut text: String) {
        text.truncate(text.floor_char_boundary(ERROR_BYTES));
        if self.errors.len() == KEPT_ERRORS {
            self.errors.remove(0);
        }
        self.errors.push(text);
        self.failures = self.failures.saturating_add(1);
    }

    /// The approvals that the step waits for: its own, or those of the agent that it calls.
    pub(super) fn open_approvals(&self) -> Vec<Approval> {
        if self.outcome.is_some() {
            return Vec::new();
        }
        let unanswered = self.call.as_ref().filter(|call| call.answer.is_none());
        let question = unanswered.and_then(|call| call.question.as_ref()?.message.as_deref());
        self.approval
            .iter()
            .cloned()
            .chain(question.map(Approval::in_message).unwrap_or_default())
            .collect()
    }

    fn into_summary(self, name: &str) -> StepSummary {
        let mut summary = StepSummary::default();
        summary.name = name.to_owned();
        summary.kind = self.kind;
        summary.state = match self.outcome {
            None => StepState::Started,
            Some(StepOutcome::Result(_)) => StepState::Finished,
            Some(StepOutcome::Error(_)) => StepState::Failed,
        };
        summary.started_at = self.started_at;
        summary.ended_at = self.ended_at;
        summary.deadline = self.deadline.or(self.retry_at);
        summary.attempts = self.attempts;
        summary.errors = self.errors;
        summary.details = self.details;
        if let Some(call) = self.call {
            summary.details.insert("peer".into(), call.peer.into());
            if let Some(task_id) = call.task_id {
                summary.details.insert("peerTask".into(), task_id.as_str().into());
            }
        }
        match self.approval {
            Some(decided) if self.outcome.is_some() => {
                summary.details.insert("summary".into(), decided.summary.into());
                summary.details.insert("details".into(), decided.details);
            }
            approval => summary.approval = approval,
        }
        summary
    }
}

/// The steps among a task's private entries, as an operator sees them. Results are left out.
pub(crate) fn step_summaries(entries: &[(String, String)]) -> serde_json::Result<Vec<StepSummary>> {
    let mut summaries = Vec::new();
    for (key, value) in entries {
        if let Some(name) = key.strip_prefix(STEP_PREFIX) {
            summaries.push(serde_json::from_str::<StepRecord>(value)?.into_summary(name));
        }
    }
    summaries.sort_by_key(|summary| summary.started_at);
    Ok(summaries)
}

fn is_plain_step(kind: &StepKind) -> bool {
    *kind == StepKind::Step
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
