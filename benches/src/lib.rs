//! What the benchmark's programs share.

use std::{io, net::Ipv4Addr};

use anyhow::{Result, ensure};
use axum::{Router, serve::ListenerExt};
use clap::Parser;
use tokio::net::TcpListener;

/// How many tasks a page of ListTasks is asked to hold.
pub const PAGE_SIZE: usize = 50;

/// Checks the stream of the `stream` script: each chunk once, in order, and then the end.
#[derive(Default)]
pub struct Counting {
    chunks: u32,
    completed: bool,
}

impl Counting {
    /// Takes the text of the next chunk.
    pub fn chunk(&mut self, text: &str) -> Result<()> {
        ensure!(!self.completed, "a chunk came after the task had completed");
        let number = text.strip_suffix(' ').and_then(|number| number.parse().ok());
        ensure!(number == Some(self.chunks), "chunk {} is {text:?}", self.chunks);
        self.chunks += 1;
        Ok(())
    }

    /// Takes the task's next status.
    pub fn status(&mut self, is_completed: bool) -> Result<()> {
        ensure!(!self.completed, "a status came after the task had completed");
        self.completed = is_completed;
        Ok(())
    }

    /// Checks that the stream was whole.
    pub fn end(self, chunks: u32) -> Result<()> {
        ensure!(self.chunks == chunks, "{} of {chunks} chunks came", self.chunks);
        ensure!(self.completed, "the stream ended before the task had completed");
        Ok(())
    }
}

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
