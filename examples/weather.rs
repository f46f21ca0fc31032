//! Serves the weather agent, whose code is in `src/weather/`.
//!
//! ```sh
//! cargo run --example weather -- --port 8081 --broker mqtt://localhost:1883
//! ```

use a2akit::prelude::*;
use a2akit_examples::weather::{Weather, WeatherArgs, card};
use clap::Parser;

/// Serves an agent that looks up the weather on Open-Meteo.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    weather: WeatherArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let service = args.weather.service().await?;
    args.server.serve(A2AServer::new(Weather { service }, card()), "com.example/demo/weather").await
}
