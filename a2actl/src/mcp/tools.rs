//! The list of tools: three that are always there, and one for each agent while there are few.

use std::sync::Arc;
use std::time::Duration;

use a2akit_mqtt_registry::{AgentEntry, AgentStatus, Directory, Query};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use rmcp::model::{Tool, object};
use serde_json::{Value, json};

pub(super) const FIND_AGENTS: &str = "find_agents";
pub(super) const ASK_AGENT: &str = "ask_agent";
pub(super) const CANCEL_TASK: &str = "cancel_task";

/// With more agents than this, a model must search for them.
const MAX_AGENT_TOOLS: usize = 8;
/// The longest name that the common model APIs take.
const MAX_NAME_BYTES: usize = 64;
/// A burst of changes costs one listing.
const BATCH_TIME: Duration = Duration::from_millis(100);

pub(super) fn all(directory: &Directory) -> Vec<Tool> {
    let address = || text("The agent's address, as ORG/UNIT/AGENT");
    let mut ask = ask_properties();
    ask["address"] = address();
    let mut tools = vec![
        Tool::new(
            FIND_AGENTS,
            "Finds agents to give work to, with their addresses and skills",
            schema(json!({"query": text("Words that must all be in the agent's card")}), &[]),
        ),
        Tool::new(
            ASK_AGENT,
            "Sends a message to an agent, answers its question, or waits for its task",
            schema(ask, &["address"]),
        ),
        Tool::new(
            CANCEL_TASK,
            "Cancels an agent's task",
            schema(
                json!({"address": address(), "task_id": text("The task")}),
                &["address", "task_id"],
            ),
        ),
    ];
    for (name, agent) in agent_tools(directory) {
        let description = format!("Asks {}", describe(&agent));
        tools.push(Tool::new(name, description, schema(ask_properties(), &[])));
    }
    tools
}

/// The agents that are tools of their own. One with no usable name is left to `ask_agent`.
pub(super) fn agent_tools(directory: &Directory) -> Vec<(String, Arc<AgentEntry>)> {
    let mut agents = directory.list(&Query::all());
    agents.retain(|agent| agent.likely_status() != AgentStatus::Offline);
    if agents.len() > MAX_AGENT_TOOLS {
        return Vec::new();
    }
    let name_of = |agent: &AgentEntry| format!("ask_{}", agent.address).replace(['/', '.'], "_");
    let names: Vec<String> = agents.iter().map(|agent| name_of(agent)).collect();
    let is_usable = |name: &String| {
        name.len() <= MAX_NAME_BYTES && names.iter().filter(|other| *other == name).count() == 1
    };
    names.iter().cloned().zip(agents).filter(|(name, _)| is_usable(name)).collect()
}

/// One line about an agent, of a length that no card can blow up.
pub(super) fn describe(agent: &AgentEntry) -> String {
    let card = agent.card();
    let skills: Vec<&str> = card.skills.iter().map(|skill| skill.name.as_str()).collect();
    let (address, skills) = (&agent.address, skills.join(", "));
    let line =
        format!("{address} ({:.100}): {:.400} Skills: {skills:.400}", card.name, card.description);
    line.replace(char::is_control, " ")
}

/// Yields each time that the list has changed.
pub(super) fn changes(directory: &Directory) -> BoxStream<'static, ()> {
    let events = directory.watch(Query::all()).ready_chunks(1 << 14);
    let state = (events, directory.clone(), all(directory));
    stream::unfold(state, |(mut events, directory, listed)| async move {
        loop {
            events.next().await?;
            tokio::time::sleep(BATCH_TIME).await;
            let current = all(&directory);
            if current != listed {
                return Some(((), (events, directory, current)));
            }
        }
    })
    .boxed()
}

fn ask_properties() -> Value {
    json!({
        "message": text("What to tell the agent. Leave it out to wait for the task of task_id"),
        "task_id": text("A task from an earlier result, to answer its question or wait for it"),
        "context_id": text("A conversation from an earlier result, to go on with it"),
        "wait_seconds": {
            "type": "integer",
            "description": "How long to wait before the task's id is returned. The default is 45",
        },
    })
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn schema(properties: Value, required: &[&str]) -> rmcp::model::JsonObject {
    object(json!({"type": "object", "properties": properties, "required": required}))
}
