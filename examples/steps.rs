//! Serves the scripted workflow, whose code and scripts are in `src/steps.rs`.
//!
//! ```sh
//! cargo run --example steps -- --port 8080 --store sqlite://steps.db
//! a2actl send -a http://localhost:8080 --stream "steps 20 1000"    # and restart the agent meanwhile
//! ```

use a2akit_examples::steps::Args;
use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> a2akit::Result<()> {
    Args::parse().serve().await
}
