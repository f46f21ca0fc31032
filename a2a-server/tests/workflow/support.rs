use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{AgentCard, Id, SendMessageRequest, Task, TaskState};
use a2akit_server::storage::InMemoryStorage;
use a2akit_server::{A2AServer, AgentExecutor, Caller, LocalAgent};
use parking_lot::Mutex;

pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// What the steps have done, in order.
#[derive(Clone, Default)]
pub struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    pub async fn add(&self, effect: impl Into<String>) -> anyhow::Result<()> {
        self.0.lock().push(effect.into());
        Ok(())
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    pub fn count(&self, effect: &str) -> usize {
        self.0.lock().iter().filter(|done| *done == effect).count()
    }
}

/// An agent whose operator is `oncall`, as the caller `ann` sees it.
pub fn agent(executor: impl AgentExecutor) -> LocalAgent {
    agent_on(&Arc::default(), executor)
}

pub fn agent_on(store: &Arc<InMemoryStorage>, executor: impl AgentExecutor) -> LocalAgent {
    let server = A2AServer::new(executor, AgentCard::new("Flow", "A workflow", "1"));
    server.storage(store.clone()).operator("oncall").local().as_caller(Caller::new("ann"))
}

pub fn operator(agent: &LocalAgent) -> LocalAgent {
    agent.as_caller(Caller::new("oncall"))
}

/// Sends a message, and gives its task once that has ended or waits.
pub async fn send(agent: &LocalAgent, message: impl Into<SendMessageRequest>) -> Task {
    agent.send_message(message).await.unwrap().task().unwrap().clone()
}

/// Starts a task, and lets it run for a moment of the paused clock.
pub async fn begin(agent: &LocalAgent, text: &str) -> Id {
    let task = send(agent, SendMessageRequest::new(text).return_immediately()).await;
    tokio::time::sleep(Duration::from_millis(10)).await;
    task.id
}

/// Lets the paused clock run until the task is in this state.
pub async fn reaches(agent: &LocalAgent, id: &Id, state: TaskState) -> Task {
    let mut pause = Duration::from_millis(10);
    loop {
        let task = agent.get_task(id).await.unwrap();
        if task.state() == state {
            return task;
        }
        assert!(!task.state().is_terminal() && pause < 30 * DAY, "{task:#?}");
        tokio::time::sleep(pause).await;
        pause += pause / 4;
    }
}

/// The text of each message of the agent's.
pub fn said(task: &Task) -> Vec<String> {
    let from_agent = task.history.iter().filter(|message| message.role == a2akit_core::Role::Agent);
    from_agent.map(|message| message.text().into_owned()).collect()
}

/// Makes a workflow whose function gets clones of these variables.
macro_rules! workflow {
    ([$($shared:ident),*] |$flow:ident| $body:block) => {{
        $(let $shared = $shared.clone();)*
        a2akit_server::workflow_fn(move |$flow| {
            $(let $shared = $shared.clone();)*
            async move { $body }
        })
    }};
}
pub(crate) use workflow;
