//! Serves the refund workflow, whose code is in `src/refund.rs`.
//!
//! ```sh
//! cargo run --example refund -- --port 8080 --store sqlite://refunds.db \
//!     --token ann=ann-secret --token oncall=oncall-secret --operator oncall
//! A2ACTL_TOKEN=ann-secret a2actl chat -a http://localhost:8080      # say A-2, and then why
//! A2ACTL_TOKEN=oncall-secret a2actl task list --all -a http://localhost:8080
//! A2ACTL_TOKEN=oncall-secret a2actl task approve TASK -a http://localhost:8080
//! ```

use a2akit::prelude::*;
use a2akit_examples::refund::{Shop, card, refund};
use clap::Parser;

/// Serves an agent that refunds orders, and that goes on after a crash or a deploy.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// The address or URL of an agent that judges each order's risk of fraud
    #[arg(long, value_name = "AGENT")]
    fraud_check: Option<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let shop = Shop { fraud_check: args.fraud_check, ..Shop::default() };
    let server = A2AServer::new(workflow_fn(move |flow| refund(flow, shop.clone())), card());
    args.server.serve(server, "com.example/shop/refunds").await
}
