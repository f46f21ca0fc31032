//! What a waiting task shows its caller.

use a2akit_core::{Approval, Approver, Id, Message, TaskState, TaskStatus};

/// What a wait wants from a person.
#[derive(Clone)]
pub(super) enum Prompt {
    /// Its id is the same in every run, and differs each time that a question is asked again.
    Question(Message),
    Approvals(Vec<Approval>),
}

/// The status of a task with these prompts, and the id of the question that it shows.
///
/// Questions come one at a time, since an answer does not say which it belongs to, and the one that
/// is `already_shown` stays. Approvals follow together: first the caller's, and then the operators'.
pub(super) fn status_for(
    prompts: Vec<Prompt>,
    already_shown: Option<&Id>,
) -> Option<(TaskStatus, Option<Id>)> {
    let mut question = None;
    let mut approvals = Vec::new();
    for prompt in prompts {
        match prompt {
            Prompt::Question(message) => {
                if question.is_none() || already_shown == Some(&message.message_id) {
                    question = Some(message);
                }
            }
            Prompt::Approvals(more) => approvals.extend(more),
        }
    }
    if let Some(message) = question {
        let id = message.message_id.clone();
        return Some((TaskStatus::new(TaskState::InputRequired).message(message), Some(id)));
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
