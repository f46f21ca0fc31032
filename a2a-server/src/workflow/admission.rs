//! Refuses a message that a workflow does not wait for, so that none is accepted and then ignored.

use a2akit_core::{A2AError, Approval, ErrorKind, Id, TaskState};
use anyhow::Result;

use super::inbox::may_decide;
use super::journal::parse;
use super::record::{STEP_PREFIX, StepRecord};
use crate::RequestContext;

pub(super) async fn check_message(context: &RequestContext) -> Result<()> {
    let Some(task) = context.task() else { return Ok(()) };
    if let Some((id, _)) = Approval::decision(context.message()) {
        return check_decision(context, &id).await;
    }
    let refusal = match task.state() {
        TaskState::InputRequired if Approval::pending(task).is_empty() => return Ok(()),
        TaskState::InputRequired | TaskState::AuthRequired => A2AError::invalid_param(
            "message.parts",
            format_args!(
                "task {} waits for an approval, and text decides none. {}",
                task.id,
                task.status.text()
            ),
        ),
        _ => A2AError::new(
            ErrorKind::UnsupportedOperation,
            format!("task {} is working, and has asked nothing", task.id),
        ),
    };
    Err(refusal.with_task_id(&task.id).into())
}

/// The task may be working meanwhile, on what an earlier decision has allowed.
async fn check_decision(context: &RequestContext, id: &Id) -> Result<()> {
    for (key, value) in context.entries(STEP_PREFIX).await? {
        let approvals = parse::<StepRecord>(&key, &value)?.open_approvals();
        let Some(approval) = approvals.iter().find(|approval| approval.id == *id) else { continue };
        if may_decide(context.caller().is_operator(), approval) {
            return Ok(());
        }
        let problem = "only an operator may decide this approval";
        return Err(A2AError::new(ErrorKind::PermissionDenied, problem).into());
    }
    let problem = format_args!("task {} does not wait for that approval", context.task_id());
    Err(A2AError::invalid_param("message.parts", problem).into())
}
