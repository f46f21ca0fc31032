//! Serves the concierge, whose code is in `src/concierge.rs`.
//!
//! ```sh
//! export OPENAI_BASE_URL=http://localhost:11434/v1    # or OPENAI_API_KEY
//! cargo run --example concierge -- --model NAME --port 8082 --broker mqtt://localhost:1883
//! ```

use a2akit::{AgentAddress, prelude::*};
use a2akit_examples::concierge::{ADDRESS, server};
use clap::Parser;

/// Serves an LLM agent that hands your requests to the other agents of its organization.
#[derive(Parser)]
struct Args {
    /// The model, which must be able to call tools; set OPENAI_BASE_URL or OPENAI_API_KEY
    #[arg(long, env = "A2A_MODEL", value_name = "NAME")]
    model: String,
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
    let model = AIAgent::new(OpenAI::from_env()?, args.model);
    let directory = Directory::connect_filtered(broker.expose(), Query::org(address.org())).await?;
    args.server.serve(server(model, directory), ADDRESS).await
}
