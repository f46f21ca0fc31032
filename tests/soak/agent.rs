//! The agent's process, and what it holds.

use std::net::SocketAddr;

use a2akit_tests::{AgentProcess, soon};
use tokio::process::Command;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_small-agent");

#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    /// Resident and not from a file, so that paging in the program does not count.
    pub memory_kib: usize,
    pub descriptors: usize,
    /// Tokio's tasks. Each turn, connection, delivery, and stream over gRPC or MQTT has one.
    pub futures: usize,
    pub stored_bytes: usize,
}

pub struct WatchedAgent {
    pub url: String,
    census: watch::Receiver<Census>,
    _reading: JoinSet<()>,
}

impl WatchedAgent {
    /// Runs a command that ends in [`PROGRAM`] or its options.
    pub async fn start(mut command: Command) -> Self {
        command.args(["--port", "0", "--open-task-list", "--advertise-grpc"]);
        let mut process = AgentProcess::run(command);
        let url = process.url().await;
        let ((report, census), mut reading) = (watch::channel(Census::default()), JoinSet::new());
        reading.spawn(async move {
            loop {
                let line = process.logged("census ").await;
                // A panic's text may share the line.
                if let Some(census) = census_of(&line, process.id()) {
                    report.send_replace(census);
                }
            }
        });
        Self { url, census, _reading: reading }
    }

    pub fn address(&self) -> SocketAddr {
        self.url.trim_start_matches("http://").parse().unwrap()
    }

    /// Waits for a new census that meets a condition.
    pub async fn until(&mut self, is_met: impl Fn(&Census) -> bool) -> Census {
        let mut last = Latest(None);
        self.census.mark_unchanged();
        soon(async {
            while !last.0.as_ref().is_some_and(&is_met) {
                self.census.changed().await.expect("the agent has ended");
                last.0 = Some(*self.census.borrow());
            }
        })
        .await;
        last.0.unwrap()
    }

    pub async fn census(&mut self) -> Census {
        self.until(|_| true).await
    }
}

/// Shows what the agent still held, if a wait fails.
struct Latest(Option<Census>);

impl Drop for Latest {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the last census: {:?}", self.0);
        }
    }
}

fn census_of(line: &str, process: u32) -> Option<Census> {
    let (futures, stored_bytes) = line.strip_prefix("census ")?.split_once(' ')?;
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(Census {
        memory_kib: status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?,
        descriptors: std::fs::read_dir(format!("/proc/{process}/fd")).ok()?.count(),
        futures: futures.parse().ok()?,
        stored_bytes: stored_bytes.parse().ok()?,
    })
}
