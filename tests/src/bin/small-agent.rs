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
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<()> {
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
    Args::parse().server.serve(server, "org/unit/small").await
}
