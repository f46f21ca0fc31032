//! Finds an agent, talks to it, and prints each event as it comes.
//!
//! ```sh
//! cargo run --example client -- --skill weather-search 明日の天気を教えて 東京
//! cargo run --example client -- --url http://localhost:8080 "Good morning"
//! ```

use std::{io::stdin, process::ExitCode};

use a2akit::{prelude::*, printable};
use a2akit_examples::transcript::say;
use clap::{ArgGroup, Parser};

/// Talks to an agent. It fails if a task fails or a question goes unanswered.
#[derive(Parser)]
#[command(group(ArgGroup::new("agent").required(true)))]
struct Args {
    /// Find an agent with this skill on the broker
    #[arg(long, group = "agent", value_name = "ID")]
    skill: Option<String>,
    /// Call the agent at this URL
    #[arg(long, group = "agent")]
    url: Option<String>,
    /// The MQTT broker that agents register with
    #[arg(long, env = "A2A_BROKER", value_name = "URL", hide_env_values = true)]
    #[arg(default_value = "mqtt://localhost:1883")]
    broker: String,
    /// Sent one after another. Standard input answers any further question, and with no messages
    /// here, each of its lines is one
    messages: Vec<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = talk(Args::parse()).await else {
        return ExitCode::SUCCESS;
    };
    // An error may quote the agent.
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

async fn talk(args: Args) -> Result<()> {
    let client = match args.skill {
        Some(skill) => {
            let directory = Directory::connect(args.broker).await?;
            A2AClient::discover(&directory, Query::skill(skill)).await?
        }
        None => A2AClient::connect(args.url.unwrap_or_default()).await?,
    };
    eprintln!("Talking to {}", printable(&client.card().name));

    let mut chat = client.conversation();
    for message in &args.messages {
        say(&mut chat, message).await?;
    }
    while args.messages.is_empty() || chat.is_waiting() {
        let Some(line) = stdin().lines().next().transpose()? else { break };
        if !line.trim().is_empty() {
            say(&mut chat, &line).await?;
        }
    }
    if chat.is_waiting() {
        bail!("the agent's question was not answered");
    }
    Ok(())
}
