//! The scripted agent with a small store and short time-outs, which logs what it holds.

use std::sync::Arc;
use std::time::Duration;

use a2akit::Limits;
use a2akit::prelude::*;
use a2akit::storage::{InMemoryStorage, Retention};
use a2akit_tests::{SMALL_STORE_BYTES, scripted};
use clap::Parser;

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// In place of that, divide the default limits on memory by this
    #[arg(long)]
    scale: Option<usize>,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(scale) = args.scale {
        return args.server.serve(scaled_down(scale), "org/unit/small").await;
    }
    let store = Arc::new(InMemoryStorage::new(Retention {
        waiting: Duration::from_secs(60),
        max_bytes: SMALL_STORE_BYTES,
        ..Retention::default()
    }));
    let limits = Limits {
        request_bytes: 1 << 20,
        task_bytes: 2 << 20,
        webhook_patience: Duration::from_secs(1),
        retry_window: Duration::from_secs(10),
        header_timeout: Duration::from_secs(3),
        stall_timeout: Duration::from_secs(2),
        ..Limits::default()
    };
    let server = scripted::server().limits(limits).storage(store.clone());
    tokio::spawn(async move {
        loop {
            let futures = tokio::runtime::Handle::current().metrics().num_alive_tasks();
            eprintln!("census {futures} {}", store.used_bytes());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    });
    args.server.serve(server, "org/unit/small").await
}

fn scaled_down(scale: usize) -> A2AServer {
    let (mut limits, mut retention) = (Limits::default(), Retention::default());
    limits.request_bytes /= scale;
    limits.in_flight_bytes /= scale;
    limits.task_bytes /= scale;
    retention.max_bytes /= scale;
    scripted::server().limits(limits).storage(Arc::new(InMemoryStorage::new(retention)))
}
