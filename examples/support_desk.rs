//! Serves the support desk, whose code is in `src/support_desk/`. With no `--model` it follows a script.
//!
//! ```sh
//! cargo run --example support_desk -- --store sqlite:tasks.db --token alice=a1,oncall=o1 --operator oncall
//! a2actl send -a http://127.0.0.1:8080 "Order 1001 arrived broken" --token a1
//! a2actl task approve TASK -a http://127.0.0.1:8080 --token o1
//! ```

use std::path::PathBuf;

use a2akit::prelude::*;
use a2akit_examples::model::ModelArgs;
use a2akit_examples::support_desk::{Shop, agent, card, scripted_model};
use clap::Parser;

/// Serves an LLM agent that looks up orders, and refunds them once an operator has approved.
#[derive(Parser)]
struct Args {
    /// The shop's database, which is created with a few orders of alice and bob
    #[arg(long, value_name = "FILE", default_value = "shop.db")]
    shop: PathBuf,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    server: ServerArgs,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let model = args.model.agent()?.unwrap_or_else(|| AIAgent::new(scripted_model(), "scripted"));
    let desk = agent(model, Shop::open(&args.shop).await?);
    args.server.serve(A2AServer::new(desk, card()), "com.example/demo/support").await
}
