//! An LLM agent that can do nothing itself. Its tools are whichever agents are on the broker.

use a2akit::{
    ChatMessage, ModelRequest, ScriptedModel, ScriptedReply, ServerHandle, json, prelude::*,
};

use crate::greeting;
use crate::model::ModelArgs;
use crate::transcript::print;

/// The agent's address on the broker, unless it is given another.
pub const ADDRESS: &str = "com.example/demo/concierge";

const PROMPT: &str = "You are a concierge. You do not know facts such as the weather yourself, so \
    hand each request to the agent whose skill fits it, in the user's own words. Then answer \
    briefly in the user's language, and keep any credit for the data. If no agent fits, say so.";

/// The agent, with everyone else in `directory` as its peers.
pub fn server(model: AIAgent, directory: Directory) -> A2AServer {
    let about = "Finds the agent that can help, and asks it for you";
    let card = AgentCard::new("Concierge", about, env!("CARGO_PKG_VERSION"))
        .skill(AgentSkill::new("concierge", "Concierge", about));
    A2AServer::new(model.system_prompt(PROMPT).peers(directory, Query::all()), card)
}

/// Starts the agent on the model that is named, or else on a script.
pub async fn start_for_demo(
    model: &ModelArgs,
    broker_url: &str,
    directory: &Directory,
) -> Result<ServerHandle> {
    let model = match model.agent()? {
        Some(agent) => agent,
        None => {
            print("  ", "Its model is scripted. Give --model NAME for a real one.")?;
            AIAgent::new(ScriptedModel::from_fn(script), "scripted")
        }
    };
    Ok(server(model, directory.clone()).registry(broker_url, ADDRESS).start("127.0.0.1:0").await?)
}

/// Stands in for a model: it picks a tool by its skill, and repeats the words of the result.
fn script(request: &ModelRequest) -> ScriptedReply {
    let latest = request.messages.last();
    let text = latest.map(ChatMessage::text).unwrap_or_default();
    if let Some(ChatMessage::Tool { .. }) = latest {
        return ScriptedReply::text(text.split("\n{").next().unwrap_or_default());
    }
    let skill = if greeting::answer_to(&text).is_some() { "greetings" } else { "weather-search" };
    match request.tools.iter().find(|tool| tool.description.contains(skill)) {
        Some(tool) => ScriptedReply::call(&tool.name, json!({"message": text, "skill": skill})),
        None => ScriptedReply::text("No agent that is online can help with that."),
    }
}
