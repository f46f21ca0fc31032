//! An A2A agent. `cargo run -- --help` lists its options.

use a2akit::prelude::*;
use clap::Parser;

const NAME: &str = env!("CARGO_PKG_NAME");

/// What callers learn about the agent before they call it.
fn card() -> AgentCard {
    let skill = AgentSkill::new("greetings", "Greetings", "Asks your name, and greets you");
    AgentCard::new(NAME, "Greets you by name", env!("CARGO_PKG_VERSION"))
        .skill(skill.tags(["greeting"]).examples(["Hello"]))
}

struct Agent;

#[async_trait]
impl AgentExecutor for Agent {
    /// Runs once for each message. The answer to a question comes with the task that asked it.
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        if context.task().is_none() {
            return events.input_required("What is your name?").await;
        }
        events.artifact("greeting", format!("Hello, {}!", context.text())).await?;
        events.complete().await
    }
}

/// Serves the agent.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let server = A2AServer::new(Agent, card());
    // Its address on a broker, unless `--id` gives another.
    let address = format!("com.example/demo/{NAME}");
    Args::parse().server.serve(server, &address).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn asks_for_a_name_and_greets_it() -> Result<()> {
        let agent = A2AServer::new(Agent, card()).local();
        let question = agent.send_message("Hello").await?;
        let task = question.task().expect("a question belongs to a task");
        assert_eq!(task.state(), TaskState::InputRequired);

        let answer = Message::user("Ada").task_id(&task.id);
        assert_eq!(agent.send_message(answer).await?.text(), "Hello, Ada!");
        Ok(())
    }
}
