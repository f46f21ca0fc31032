//! What a waiting task shows its caller, and which wait the next message belongs to.

use a2akit_core::{Approval, Approver, Message, TaskState, TaskStatus};
use parking_lot::Mutex;

use crate::Caller;

/// What a wait wants from a person.
#[derive(Clone)]
pub(super) enum Prompt {
    Question { step: String, message: Message },
    Approvals(Vec<Approval>),
}

/// The status of a task with these prompts, and the step whose question it shows.
///
/// Questions come one at a time, since an answer does not say which it belongs to, and the one that
/// is `already_shown` stays. Approvals follow together: first the caller's, and then the operators'.
pub(super) fn status_for(
    prompts: Vec<Prompt>,
    already_shown: Option<&str>,
) -> Option<(TaskStatus, Option<String>)> {
    let mut question = None;
    let mut approvals = Vec::new();
    for prompt in prompts {
        match prompt {
            Prompt::Question { step, message } => {
                if question.is_none() || already_shown == Some(&step) {
                    question = Some((step, message));
                }
            }
            Prompt::Approvals(more) => approvals.extend(more),
        }
    }
    if let Some((step, message)) = question {
        return Some((TaskStatus::new(TaskState::InputRequired).message(message), Some(step)));
    }
    // A fixed order, so that a later run shows the same status.
    approvals.sort_by(|first, second| first.id.cmp(&second.id));
    let (callers, operators): (Vec<_>, Vec<_>) =
        approvals.into_iter().partition(|approval| approval.approver == Approver::Caller);
    if !callers.is_empty() {
        Some((ask_caller(&callers), None))
    } else if !operators.is_empty() {
        Some((await_operator(&operators), None))
    } else {
        None
    }
}

fn ask_caller(approvals: &[Approval]) -> TaskStatus {
    let mut lines = Vec::new();
    for approval in approvals {
        lines.push(format!("Approval is needed: {}", approval.summary));
        if !approval.details.is_null() {
            lines.push(approval.details.to_string());
        }
        lines.push(format!(
            r#"To decide, send a data part with {{"approval": "{}", "approved": true}} or false."#,
            approval.id
        ));
    }
    approval_status(TaskState::InputRequired, lines.join("\n"), approvals)
}

/// The caller learns only that the task waits, and not what the operator is shown.
fn await_operator(approvals: &[Approval]) -> TaskStatus {
    let bare = |approval: &Approval| Approval::new(&approval.id, approval.approver);
    let approvals: Vec<_> = approvals.iter().map(bare).collect();
    let text = "Waiting for an operator's approval.".to_owned();
    approval_status(TaskState::AuthRequired, text, &approvals)
}

fn approval_status(state: TaskState, text: String, approvals: &[Approval]) -> TaskStatus {
    let list = serde_json::json!(approvals);
    TaskStatus::new(state).message(Message::agent(text).metadata(Approval::METADATA_KEY, list))
}

pub(super) fn may_decide(sender: &Caller, approval: &Approval) -> bool {
    approval.approver == Approver::Caller || sender.is_operator()
}

/// The message that has started this run, until the wait that it answers takes it.
#[derive(Default)]
pub(super) struct Inbox(Mutex<Option<Incoming>>);

pub(super) struct Incoming {
    pub(super) message: Message,
    pub(super) sender: Caller,
    /// The step whose question was shown when the message was sent.
    pub(super) shown_question: Option<String>,
}

impl Inbox {
    pub(super) fn new(incoming: Option<Incoming>) -> Self {
        Self(Mutex::new(incoming))
    }

    /// The answer to this step's question.
    pub(super) fn take_answer(&self, step: &str) -> Option<Incoming> {
        self.0.lock().take_if(|incoming| {
            incoming.shown_question.as_deref() == Some(step)
                && Approval::decision(&incoming.message).is_none()
        })
    }

    /// The decision on one of these approvals, if its sender may make it.
    pub(super) fn take_decision(&self, approvals: &[Approval]) -> Option<(Incoming, bool)> {
        let mut slot = self.0.lock();
        let incoming = slot.as_ref()?;
        let (id, is_approved) = Approval::decision(&incoming.message)?;
        let approval = approvals.iter().find(|approval| approval.id == id)?;
        if !may_decide(&incoming.sender, approval) {
            return None;
        }
        Some((slot.take()?, is_approved))
    }
}
