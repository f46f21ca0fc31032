//! What the benchmark's two reference servers share.

use std::{io, net::Ipv4Addr};

use axum::{Router, serve::ListenerExt};
use clap::Parser;
use tokio::net::TcpListener;

/// A reference server for the benchmark.
#[derive(Parser)]
struct Args {
    /// The loopback port to listen on.
    #[arg(long)]
    port: u16,
}

/// Serves `router` on the loopback port that the command line names.
pub async fn serve(router: Router) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, Args::parse().port)).await?;
    // axum leaves Nagle's algorithm on, which would hold a stream's events back for 40 ms.
    let listener = listener.tap_io(|socket| {
        if let Err(error) = socket.set_nodelay(true) {
            eprintln!("cannot set TCP_NODELAY: {error}");
        }
    });
    axum::serve(listener, router).await
}
