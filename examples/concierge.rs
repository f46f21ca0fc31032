//! Serves the concierge, whose code is in `src/concierge.rs`.
//!
//! ```sh
//! export OPENAI_BASE_URL=http://localhost:11434/v1    # or OPENAI_API_KEY
//! cargo run --example concierge -- --model NAME --port 8082 --broker mqtt://localhost:1883
//! ```

use a2akit::{AgentAddress, prelude::*};
use a2akit_examples::concierge::{ADDRESS, server};
use a2akit_examples::model::ModelArgs;
use clap::Parser;

/// Serves an LLM agent that hands your requests to the other agents of its organization.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let Some(broker) = &args.server.broker else {
        bail!("the concierge finds other agents on a broker: give --broker URL");
    };
    let address: AgentAddress = args.server.id.as_deref().unwrap_or(ADDRESS).parse()?;
    let Some(model) = args.model.agent()? else {
        bail!("the concierge needs a model that can call tools: give --model NAME");
    };
    let directory = Directory::connect_filtered(broker.expose(), Query::org(address.org())).await?;
    args.server.serve(server(model, directory), ADDRESS).await
}
