//! Serves one agent that both greets and looks up the weather. Its code is in `src/assistant/`.
//!
//! ```sh
//! cargo run --example assistant -- --sample
//! OPENAI_BASE_URL=http://localhost:11434/v1 cargo run --example assistant -- --model NAME
//! ```

use a2akit::prelude::*;
use a2akit_examples::assistant::{Assistant, ModelReader, card};
use a2akit_examples::model::ModelArgs;
use a2akit_examples::weather::{Weather, WeatherArgs};
use clap::Parser;

/// Serves an agent that greets you or looks up the weather, whichever you want. With no model it uses rules.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    weather: WeatherArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let model = args.model.agent()?.map(ModelReader::new);
    let assistant =
        Assistant { model, weather: Weather { service: args.weather.service().await? } };
    args.server.serve(A2AServer::new(assistant, card()), "com.example/demo/assistant").await
}
