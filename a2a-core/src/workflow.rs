//! What a workflow shows to the outside: approvals that wait, and its steps for an operator.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Id, Message, Metadata, Part, Task, Timestamp};

/// Who may decide an [`Approval`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Approver {
    /// The task's caller, or an operator.
    Caller,
    /// Only an operator.
    Operator,
}

/// A request for approval on which a task waits.
///
/// Only the message that [`approve`](Self::approve) or [`decline`](Self::decline) makes decides it.
/// Text never does, since a model may have written that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// Tells it from the task's other approvals.
    pub id: Id,
    /// Who may decide it.
    pub approver: Approver,
    /// What is to be approved. Only operators see this of an approval that is theirs to decide.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// The exact values that are to be approved, such as a tool's arguments.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub details: Value,
    /// When it counts as declined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Decision {
    approval: Id,
    approved: bool,
}

impl Approval {
    /// The key in a status message's metadata that holds the approvals on which the task waits.
    pub const METADATA_KEY: &str = "a2akit.approvals";

    /// An approval with no summary, details or deadline.
    pub fn new(id: impl Into<Id>, approver: Approver) -> Self {
        Self {
            id: id.into(),
            approver,
            summary: String::new(),
            details: Value::Null,
            deadline: None,
        }
    }

    /// The approvals on which a task waits. An operator's copy of the task has all of them in full.
    pub fn pending(task: &Task) -> Vec<Self> {
        if !task.state().is_waiting() {
            return Vec::new();
        }
        let steps = StepSummary::of(task).into_iter();
        let mut approvals: Vec<Self> = steps.filter_map(|step| step.approval).collect();
        for shown in task.status.message.as_deref().map(Self::in_message).unwrap_or_default() {
            if approvals.iter().all(|known| known.id != shown.id) {
                approvals.push(shown);
            }
        }
        approvals
    }

    /// The approvals that a status message asks for.
    pub fn in_message(message: &Message) -> Vec<Self> {
        read_list(&message.metadata, Self::METADATA_KEY)
    }

    /// The message that grants it. Send it to the task that waits.
    pub fn approve(&self, task: impl Into<Id>) -> Message {
        self.decide(true).task_id(task)
    }

    /// The message that refuses it. Send it to the task that waits.
    pub fn decline(&self, task: impl Into<Id>) -> Message {
        self.decide(false).task_id(task)
    }

    fn decide(&self, approved: bool) -> Message {
        Message::user(json!({"approval": self.id, "approved": approved}))
    }

    /// The approval that a message decides, and whether it grants it.
    pub fn decision(message: &Message) -> Option<(Id, bool)> {
        let mut objects =
            message.parts.iter().filter_map(Part::as_json).filter(|it| it.is_object());
        let decision: Decision = objects.find_map(|data| data.parse().ok())?;
        Some((decision.approval, decision.approved))
    }
}

/// What a step of a workflow does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StepKind {
    /// Runs the author's code.
    #[default]
    Step,
    /// Asks the caller.
    Question,
    /// Waits for an approval.
    Approval,
    /// Waits for a time.
    Sleep,
    /// Calls another agent.
    Call,
}

/// Where a step of a workflow stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StepState {
    /// It has begun and has no outcome yet. If the task has ended, it never will.
    #[default]
    Started,
    /// It has its result.
    Finished,
    /// It ended with an error.
    Failed,
}

/// One step of a workflow, as an operator sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct StepSummary {
    /// The name that the workflow gave it.
    pub name: String,
    /// What it does.
    pub kind: StepKind,
    /// Where it stands.
    pub state: StepState,
    /// When it began.
    pub started_at: Option<Timestamp>,
    /// When it got its result or its error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// When a sleep ends, or another wait is given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// How often it has been tried.
    pub attempts: u32,
    /// The error of each attempt that failed, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// The approval that it still waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// What else is known, such as `answeredBy`, `approved`, `peer`, `peerTask` or a model's tokens.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub details: serde_json::Map<String, Value>,
}

impl StepSummary {
    /// The key in the metadata of an operator's copy of a task that holds its steps.
    pub const METADATA_KEY: &str = "a2akit.steps";

    /// A task's steps in the order of their start. Only an operator's `get_task` has any.
    pub fn of(task: &Task) -> Vec<Self> {
        read_list(&task.metadata, Self::METADATA_KEY)
    }
}

fn read_list<T: serde::de::DeserializeOwned>(metadata: &Metadata, key: &str) -> Vec<T> {
    metadata.get(key).and_then(|list| Vec::deserialize(list).ok()).unwrap_or_default()
}
