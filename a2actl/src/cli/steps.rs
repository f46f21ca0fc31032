//! A workflow's steps and approvals, for `a2actl task`.

use a2akit_core::{Approval, SendMessageRequest, StepKind, StepState, StepSummary, Task};
use anyhow::{Result, bail};
use clap::Args;

use super::agent::NamedAgent;
use super::options::Options;
use super::output::{note, one_line, print, print_json, print_table};

#[derive(Args)]
pub(super) struct Decision {
    /// The task's id
    #[arg(value_name = "ID")]
    task: String,
    #[command(flatten)]
    agent: NamedAgent,
    /// Which approval to decide, as `task get` shows it. Needed where the task waits for several
    #[arg(long, value_name = "ID")]
    approval: Option<String>,
}

impl Decision {
    pub(super) async fn send(self, is_approved: bool, options: &Options) -> Result<()> {
        let client = self.agent.client(options).await?;
        let task = client.get_task(self.task).await?;
        let mut approvals = Approval::pending(&task);
        if let Some(id) = &self.approval {
            approvals.retain(|approval| approval.id.as_str() == id);
        }
        let approval = match &approvals[..] {
            [approval] => approval,
            [] if self.approval.is_some() => bail!("the task does not wait for that approval"),
            [] => bail!("the task is {}, and waits for no approval", task.state()),
            several => {
                several.iter().for_each(|approval| note(describe(approval)));
                bail!("the task waits for {} approvals; choose one with --approval", several.len())
            }
        };
        let decision =
            if is_approved { approval.approve(&task.id) } else { approval.decline(&task.id) };
        // The task may go on for days.
        let reply =
            client.send_message(SendMessageRequest::new(decision).return_immediately()).await?;
        if options.wants_json() {
            return print_json(&reply);
        }
        print(format_args!(
            "{} {}",
            if is_approved { "Approved" } else { "Declined" },
            describe(approval)
        ))
    }
}

fn describe(approval: &Approval) -> String {
    let mut text = format!("{}: {}", approval.id, approval.summary);
    if !approval.details.is_null() {
        text += &format!(" {}", approval.details);
    }
    one_line(&text, usize::MAX)
}

/// Prints the steps that an operator's copy of a task has. Errors and approvals follow the table,
/// which would cut them short.
pub(super) fn print_steps(task: &Task) -> Result<()> {
    let steps = StepSummary::of(task);
    if steps.is_empty() {
        return Ok(());
    }
    print("")?;
    let header = ["STEP", "STATE", "STARTED", "TOOK", "ATTEMPTS"].map(String::from);
    print_table([header].into_iter().chain(steps.iter().map(|step| row(step, task))))?;
    for step in &steps {
        let mut lines: Vec<_> = step.errors.iter().map(|error| format!("error: {error}")).collect();
        if !step.details.is_empty() {
            lines.push(serde_json::to_string(&step.details)?);
        }
        if let Some(deadline) = step.deadline.filter(|_| step.state == StepState::Started) {
            lines.push(format!("waits until {deadline}"));
        }
        for line in lines {
            print(one_line(&format!("{}: {line}", step.name), usize::MAX))?;
        }
    }
    for approval in Approval::pending(task) {
        print(format_args!("waits for approval {}", describe(&approval)))?;
    }
    Ok(())
}

fn row(step: &StepSummary, task: &Task) -> [String; 5] {
    let state = match (step.state, step.kind) {
        (StepState::Finished, _) => "finished",
        (StepState::Failed, _) => "failed",
        _ if task.state().is_terminal() => "unfinished",
        (_, StepKind::Question) => "waits for an answer",
        (_, StepKind::Approval) => "waits for approval",
        (_, StepKind::Sleep) => "sleeps",
        (_, StepKind::Call) => "waits for a peer",
        _ => "running",
    };
    let started = step.started_at.map(|at| at.to_string()).unwrap_or_default();
    let took = match (step.started_at, step.ended_at) {
        (Some(start), Some(end)) => {
            format!("{:.3} s", (end.unix_millis() - start.unix_millis()) as f64 / 1000.0)
        }
        _ => String::new(),
    };
    [step.name.clone(), state.to_owned(), started, took, step.attempts.to_string()]
}
