//! Serves the greeting agent, whose code is in `src/greeting.rs`.
//!
//! ```sh
//! cargo run --example greeting -- --port 8080 --broker mqtt://localhost:1883
//! ```

use a2akit::prelude::*;
use a2akit_examples::greeting::{Greeting, card};
use clap::Parser;

/// Serves an agent that greets you back.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    args.server.serve(A2AServer::new(Greeting, card()), "com.example/demo/greeting").await
}
