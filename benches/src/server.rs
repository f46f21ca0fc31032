//! Builds, starts and stops the servers under test.

use std::{
    env, fmt,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::Deserialize;

use crate::cores::Cores;

const START_LIMIT: Duration = Duration::from_secs(10);

/// A server that runs the scripted agent.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contender {
    /// The scripted example.
    A2akit,
    /// The same agent on a2a-server-lf, the official Rust SDK.
    Peer,
    /// Bare axum with fixed replies.
    Floor,
}

/// The one field needed from a line of `cargo build --message-format json`.
#[derive(Deserialize)]
struct CargoMessage {
    executable: Option<PathBuf>,
}

impl Contender {
    /// Builds the server for release and returns its path.
    ///
    /// Each has a build of its own, so that none gets the features of another's dependencies.
    pub fn build(self) -> Result<PathBuf> {
        let target = match self {
            Self::A2akit => "--package a2akit-examples --example scripted",
            Self::Peer => "--package a2akit-benches --bin peer --features peer",
            Self::Floor => "--package a2akit-benches --bin floor",
        };
        let mut cargo = Command::new(env!("CARGO"));
        // Build scripts watch these, so the ones that `cargo run` sets would cause rebuilds.
        remove_variables(&mut cargo, &["CARGO_PKG_", "CARGO_MANIFEST_"]);
        let output = cargo
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["build", "--release", "--message-format", "json-render-diagnostics"])
            .args(target.split(' '))
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run cargo")?;
        ensure!(output.status.success(), "cannot build {self}");
        serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter::<CargoMessage>()
            .filter_map(|message| message.ok()?.executable)
            .last()
            .with_context(|| format!("cargo built no program for {self}"))
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

fn remove_variables(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}

/// A running server, which is killed when this is dropped.
pub struct Server {
    process: Child,
    pub address: SocketAddr,
}

impl Server {
    /// Starts `program` on a free loopback port and waits until it listens.
    pub async fn start(program: &Path, cores: &Cores) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new(program);
        // The figures are for the default configuration, whatever this shell has set.
        remove_variables(&mut command, &["A2A_"]);
        command.args(["--port", &address.port().to_string()]).stdout(Stdio::null());
        let mut server = Self { process: cores.spawn(&mut command)?, address };

        let started = Instant::now();
        while TcpStream::connect(address).is_err() {
            if let Some(status) = server.process.try_wait()? {
                bail!("{} ended at start ({status})", program.display());
            }
            ensure!(started.elapsed() < START_LIMIT, "{} does not listen", program.display());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(server)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Both fail only if the process has gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
