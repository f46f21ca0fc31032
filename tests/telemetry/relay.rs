//! An agent that passes each message on to `org/unit/leaf`, as the middle of a chain.

use a2akit::prelude::*;
use a2akit::{ChatMessage, ScriptedModel, ScriptedReply, json, tracing};
use clap::Parser;

#[derive(Parser)]
struct Args {
    /// A binding to call the leaf over, or `model` to delegate as an `AIAgent`
    #[arg(long)]
    via: String,
    #[arg(long)]
    leaf_token: String,
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { via, leaf_token, server: args } = Args::parse();
    let directory = Directory::connect(args.broker_options().expect("--broker")).await?;
    let (leaf, card) = (Query::agent("leaf"), AgentCard::new("Relay", "Passes on", "1"));
    let card = card.skill(AgentSkill::new("relay", "Relay", "Passes a message on"));
    let client = A2AClient::builder().bearer_token("org/unit/leaf", leaf_token).trust_broker();
    let server = if via == "model" {
        let model = ScriptedModel::from_fn(|request| match request.messages.last().unwrap() {
            ChatMessage::Tool { text, .. } => ScriptedReply::text(text),
            asked => ScriptedReply::call("ask_org_unit_leaf", json!({"message": asked.text()})),
        });
        let agent = AIAgent::new(model, "scripted").peers(directory, leaf).peer_client(client);
        A2AServer::new(agent, card)
    } else {
        let client = client.binding(via).discover(&directory, leaf).await?;
        let relay = executor_fn(move |context, events| {
            let client = client.clone();
            async move {
                events.status(TaskState::Working).await?;
                let answer = client.ask(context.text()).await?;
                tracing::info!("the leaf has answered");
                events.artifact("answer", answer.text().into_owned()).await?;
                events.complete().await
            }
        });
        A2AServer::new(relay, card)
    };
    args.serve(server, "org/unit/relay").await
}
