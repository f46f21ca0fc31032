//! `a2actl task`.

use std::collections::HashSet;
use std::path::PathBuf;

use a2akit_client::A2AClient;
use a2akit_core::protocol::{FAILURE_KEY, OPERATOR_EXTENSION, OWNER_KEY};
use a2akit_core::{Event, Id, ListTasksRequest, Task};
use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use super::agent::NamedAgent;
use super::options::Options;
use super::output::{note, one_line, print, print_json, print_table};
use super::steps::{Decision, print_steps};
use super::transcript::Transcript;

/// Read, follow, approve, cancel and list an agent's tasks
#[derive(Subcommand)]
pub(super) enum TaskCommand {
    /// Print a task as it stands, and for an operator a workflow's steps
    #[command(after_help = "Example:\n  a2actl task get TASK -a http://localhost:8080")]
    Get(ShownTask),
    /// Print a task and then its events, until it ends or asks a question
    #[command(after_help = "Example:\n  a2actl task subscribe TASK -a com.example/demo/weather")]
    Subscribe(ShownTask),
    /// Grant the approval that a task waits for
    #[command(
        after_help = "Example:\n  a2actl task approve TASK -a http://localhost:8080 --token SECRET"
    )]
    Approve(Decision),
    /// Refuse the approval that a task waits for
    #[command(
        after_help = "Example:\n  a2actl task decline TASK -a http://localhost:8080 --token SECRET"
    )]
    Decline(Decision),
    /// Cancel a task
    #[command(after_help = "Example:\n  a2actl task cancel TASK -a http://localhost:8080")]
    Cancel {
        /// The task's id
        #[arg(value_name = "ID")]
        task: String,
        #[command(flatten)]
        agent: NamedAgent,
    },
    /// List your tasks, or as an operator everyone's
    #[command(after_help = "Example:\n  a2actl task list -a http://localhost:8080 --context-id C")]
    List {
        #[command(flatten)]
        agent: NamedAgent,
        /// Only the tasks of this conversation. An agent may require it of a caller with no token
        #[arg(long, value_name = "ID")]
        context_id: Option<String>,
        /// Every caller's tasks, with whose each is and why it failed. Only an operator may ask
        #[arg(long)]
        all: bool,
    },
}

#[derive(Args)]
pub(super) struct ShownTask {
    /// The task's id
    #[arg(value_name = "ID")]
    task: String,
    #[command(flatten)]
    agent: NamedAgent,
    /// Save the task's files here
    #[arg(long, value_name = "DIR")]
    save_dir: Option<PathBuf>,
}

impl TaskCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let as_json = options.wants_json();
        match self {
            Self::Get(ShownTask { task, agent, save_dir }) => {
                let task = agent.client(options).await?.get_task(task).await?;
                let mut transcript = Transcript::new(as_json, save_dir);
                transcript.show(&Event::Task(task.clone()))?;
                if let Some(cause) = failure(&task).filter(|_| !as_json) {
                    note(format_args!("cause: {}", one_line(cause, usize::MAX)));
                }
                let outcome = transcript.finish(Some(&task));
                if !as_json {
                    print_steps(&task)?;
                }
                outcome
            }
            Self::Subscribe(ShownTask { task, agent, save_dir }) => {
                let events = agent.client(options).await?.subscribe(task).await?;
                Transcript::new(as_json, save_dir).follow(events).await.map(drop)
            }
            Self::Approve(decision) => decision.send(true, options).await,
            Self::Decline(decision) => decision.send(false, options).await,
            Self::Cancel { task, agent } => {
                let task = agent.client(options).await?.cancel_task(task).await?;
                if as_json { print_json(&Event::Task(task)) } else { print_tasks(&[task]) }
            }
            Self::List { agent, context_id, all: false } => {
                let tasks = all_pages(&agent.client(options).await?, context_id).await?;
                if as_json { print_json(&tasks) } else { print_tasks(&tasks) }
            }
            Self::List { agent, context_id, all: true } => {
                let builder = A2AClient::builder().extension(OPERATOR_EXTENSION);
                let client = agent.client_from(builder, options).await?;
                // Any other agent would ignore the request, and list only the caller's own tasks.
                ensure!(
                    client.card().has_extension(OPERATOR_EXTENSION),
                    "this agent has no operators; start it with --operator NAME"
                );
                let tasks = all_pages(&client, context_id).await?;
                if as_json { print_json(&tasks) } else { print_tasks_with_owners(&tasks) }
            }
        }
    }
}

async fn all_pages(client: &A2AClient, context_id: Option<String>) -> Result<Vec<Task>> {
    let request = ListTasksRequest { context_id: context_id.map(Id::from), ..Default::default() };
    let (mut tasks, mut token, mut used_tokens) = (Vec::new(), String::new(), HashSet::new());
    loop {
        let page = client.list_tasks(request.clone().page_token(token)).await?;
        tasks.extend(page.tasks);
        token = page.next_page_token;
        if token.is_empty() {
            return Ok(tasks);
        }
        ensure!(used_tokens.insert(token.clone()), "the agent's pages of tasks go in a circle");
    }
}

fn print_tasks(tasks: &[Task]) -> Result<()> {
    if tasks.is_empty() {
        note("No tasks.");
        return Ok(());
    }
    let header = ["ID", "STATE", "UPDATED", "CONTEXT"].map(String::from);
    print_table([header].into_iter().chain(tasks.iter().map(row)))
}

fn row(task: &Task) -> [String; 4] {
    let updated = task.status.timestamp.map(|at| at.to_string()).unwrap_or_default();
    [task.id.to_string(), task.state().to_string(), updated, task.context_id.to_string()]
}

/// The causes of failures follow the table, which would cut them short.
fn print_tasks_with_owners(tasks: &[Task]) -> Result<()> {
    if tasks.is_empty() {
        return print_tasks(tasks);
    }
    let header = ["ID", "CALLER", "STATE", "UPDATED", "CONTEXT"].map(String::from);
    let rows = tasks.iter().map(|task| {
        let [id, state, updated, context] = row(task);
        let owner = task.metadata.get(OWNER_KEY).and_then(|owner| owner.as_str());
        let owner = owner.filter(|name| !name.is_empty()).unwrap_or("(anonymous)");
        [id, owner.to_owned(), state, updated, context]
    });
    print_table([header].into_iter().chain(rows))?;
    let mut gap = "\n";
    for task in tasks {
        if let Some(cause) = failure(task) {
            let line = one_line(&format!("{} failed: {cause}", task.id), usize::MAX);
            print(format_args!("{}{line}", std::mem::take(&mut gap)))?;
        }
    }
    Ok(())
}

/// Why the task failed, which only an operator is told.
fn failure(task: &Task) -> Option<&str> {
    task.metadata.get(FAILURE_KEY)?.as_str()
}
