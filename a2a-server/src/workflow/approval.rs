//! Approvals by the caller or by an operator.

use std::time::Duration;

use a2akit_core::{Approval, Approver, Id, StepKind};
use anyhow::Result;
use serde_json::Value;

use super::operation::{Operation, perform_checked};
use super::prompt::Prompt;
use super::record::StepRecord;
use super::{Configurable, StepName, Workflow};

/// An approval that has not been asked for. See [`Workflow::approval`].
pub type ApprovalFuture<'a> = Configurable<'a, ApprovalOptions, bool>;

/// The options of an [`ApprovalFuture`].
#[derive(Debug, Default)]
pub struct ApprovalOptions {
    is_for_operator: bool,
    details: Value,
    limit: Option<Duration>,
}

impl ApprovalFuture<'_> {
    /// Lets only an operator decide. The caller sees that the task waits, and not what for.
    pub fn by_operator(mut self) -> Self {
        self.options.is_for_operator = true;
        self
    }

    /// Shows the exact values that are to be approved. If a later run has others, a decision on the
    /// earlier ones no longer counts.
    pub fn details(mut self, details: impl Into<Value>) -> Self {
        self.options.details = details.into();
        self
    }

    /// Counts as declined if nobody has decided after this long.
    pub fn within(mut self, limit: Duration) -> Self {
        self.options.limit = Some(limit);
        self
    }
}

impl Workflow {
    /// Waits for the caller or an operator to decide, and gives whether they approved.
    ///
    /// They decide with the message that [`Approval::approve`] or [`Approval::decline`] makes, as
    /// `a2actl task approve` does. Text decides nothing, since a model may have written it.
    pub fn approval(
        &self,
        name: impl Into<StepName>,
        summary: impl Into<String>,
    ) -> ApprovalFuture<'_> {
        let (name, summary) = (self.full_name(name), summary.into());
        Configurable::new(move |options: ApprovalOptions| async move {
            // New code may ask for other values, or another approver, than were approved.
            let still_holds = |record: &StepRecord| options.find_approval(record).is_some();
            let ask = |operation| await_decision(operation, &options, summary);
            perform_checked(&self.run, name, StepKind::Approval, still_holds, ask).await
        })
    }
}

impl ApprovalOptions {
    fn approver(&self) -> Approver {
        if self.is_for_operator { Approver::Operator } else { Approver::Caller }
    }

    /// The recorded approval, if it is for the same values and the same approver.
    fn find_approval<'a>(&self, record: &'a StepRecord) -> Option<&'a Approval> {
        let recorded = record.approval.as_ref();
        recorded.filter(|it| it.approver == self.approver() && it.details == self.details)
    }
}

async fn await_decision(
    mut operation: Operation<'_>,
    options: &ApprovalOptions,
    summary: String,
) -> Result<bool> {
    let run = operation.run;
    let approval = match options.find_approval(&operation.record) {
        Some(known) => known.clone(),
        None => {
            let mut approval = Approval::new(Id::random(), options.approver());
            approval.summary = summary;
            approval.details = options.details.clone();
            approval.deadline = options.limit.map(|limit| run.after(limit));
            operation.record.deadline = approval.deadline;
            operation.record.attempts += 1;
            operation.record.approval = Some(approval.clone());
            operation.save().await;
            approval
        }
    };

    let approvals = vec![approval];
    let deadline = operation.record.deadline;
    if let Some((decision, is_approved)) = run.inbox.take_decision(&approvals, deadline) {
        let by = decision.record.sender.as_deref();
        tracing::info!(step = operation.name(), by, is_approved, "an approval was decided");
        operation.record.details.insert("answeredBy".into(), by.into());
        operation.record.details.insert("approved".into(), is_approved.into());
        return operation.finish(is_approved).await;
    }
    run.wait_for_person(Prompt::Approvals(approvals), deadline).await;
    operation.record.details.insert("approved".into(), false.into());
    operation.record.details.insert("deadlinePassed".into(), true.into());
    operation.finish(false).await
}
