//! Serves the weather agent, whose code is in `src/weather/`.
//!
//! ```sh
//! cargo run --example weather -- --port 8081 --broker mqtt://localhost:1883
//! ```

use a2akit::prelude::*;
use a2akit_examples::weather::{OpenMeteo, Weather, card, sample_server};
use clap::Parser;

/// Serves an agent that looks up the weather on Open-Meteo.
#[derive(Parser)]
struct Args {
    /// Another server with Open-Meteo's /v1/search and /v1/forecast
    #[arg(long, value_name = "URL")]
    weather_url: Option<String>,
    /// Give made-up forecasts for a few cities, with no network
    #[arg(long, conflicts_with = "weather_url")]
    sample: bool,
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let service = match &args.weather_url {
        Some(url) => OpenMeteo::at(url)?,
        None if args.sample => OpenMeteo::at(&sample_server::start().await?)?,
        None => OpenMeteo::public()?,
    };
    args.server.serve(A2AServer::new(Weather { service }, card()), "com.example/demo/weather").await
}
