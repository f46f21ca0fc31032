//! `a2actl task`.

use std::collections::HashSet;
use std::path::PathBuf;

use a2akit_client::A2AClient;
use a2akit_core::{Event, Id, ListTasksRequest, Task};
use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use super::agent::NamedAgent;
use super::options::Options;
use super::output::{note, print_json, print_table};
use super::transcript::Transcript;

/// Read, follow, cancel and list an agent's tasks
#[derive(Subcommand)]
pub(super) enum TaskCommand {
    /// Print a task as it stands
    #[command(after_help = "Example:\n  a2actl task get TASK -a http://localhost:8080")]
    Get(ShownTask),
    /// Print a task and then its events, until it ends or asks a question
    #[command(after_help = "Example:\n  a2actl task subscribe TASK -a com.example/demo/weather")]
    Subscribe(ShownTask),
    /// Cancel a task
    #[command(after_help = "Example:\n  a2actl task cancel TASK -a http://localhost:8080")]
    Cancel {
        /// The task's id
        #[arg(value_name = "ID")]
        task: String,
        #[command(flatten)]
        agent: NamedAgent,
    },
    /// List your tasks
    #[command(after_help = "Example:\n  a2actl task list -a http://localhost:8080 --context-id C")]
    List {
        #[command(flatten)]
        agent: NamedAgent,
        /// Only the tasks of this conversation. An agent may require it of a caller with no token
        #[arg(long, value_name = "ID")]
        context_id: Option<String>,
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
                transcript.finish(Some(&task))
            }
            Self::Subscribe(ShownTask { task, agent, save_dir }) => {
                let events = agent.client(options).await?.subscribe(task).await?;
                Transcript::new(as_json, save_dir).follow(events).await.map(drop)
            }
            Self::Cancel { task, agent } => {
                let task = agent.client(options).await?.cancel_task(task).await?;
                if as_json { print_json(&Event::Task(task)) } else { print_tasks(&[task]) }
            }
            Self::List { agent, context_id } => {
                let tasks = all_pages(&agent.client(options).await?, context_id).await?;
                if as_json { print_json(&tasks) } else { print_tasks(&tasks) }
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
    let rows = tasks.iter().map(|task| {
        let updated = task.status.timestamp.map(|at| at.to_string()).unwrap_or_default();
        [task.id.to_string(), task.state().to_string(), updated, task.context_id.to_string()]
    });
    print_table([["ID", "STATE", "UPDATED", "CONTEXT"].map(String::from)].into_iter().chain(rows))
}
