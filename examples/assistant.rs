//! Serves one agent that both greets and looks up the weather. Its code is in `src/assistant/`.
//!
//! ```sh
//! cargo run --example assistant -- --sample
//! OPENAI_BASE_URL=http://localhost:11434/v1 cargo run --example assistant -- --model NAME
//! ```

use a2akit::prelude::*;
use a2akit_examples::assistant::{Assistant, ModelReader, card};
use a2akit_examples::weather::{Weather, WeatherArgs};
use clap::Parser;

/// Serves an agent that greets you or looks up the weather, whichever you want.
#[derive(Parser)]
struct Args {
    /// Read messages with this model instead of rules; set OPENAI_BASE_URL or OPENAI_API_KEY
    #[arg(long, env = "A2A_MODEL", value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    weather: WeatherArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let model = match args.model {
        Some(name) => Some(ModelReader::new(AIAgent::new(OpenAI::from_env()?, name))),
        None => None,
    };
    let assistant =
        Assistant { model, weather: Weather { service: args.weather.service().await? } };
    args.server.serve(A2AServer::new(assistant, card()), "com.example/demo/assistant").await
}
