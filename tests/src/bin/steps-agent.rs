//! The example `steps` again, so that tests can find it and run it as a process.

use clap::Parser;

#[tokio::main]
async fn main() -> a2akit::Result<()> {
    a2akit_examples::steps::Args::parse().serve().await
}
