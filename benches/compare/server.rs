//! Starts and stops a contender's processes.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use crate::{
    agent,
    contender::{Client, Contender, Store},
    cores::{self, Cores},
    programs::{Program, Programs, remove_variables},
    services::Services,
    workload::Kind,
};

const START_LIMIT: Duration = Duration::from_secs(30);

/// What it takes to start a contender and to call it.
pub struct Stage<'a> {
    pub programs: &'a Programs,
    pub cores: &'a Cores,
    pub services: Services,
}

/// A contender's running replicas, on a store that began empty. Dropping it kills them.
pub struct Server {
    replicas: Vec<Replica>,
    /// The tasks that it has been filled with for listing.
    pub completed: u32,
    pub waiting: u32,
    /// The name by which a broker knows it.
    pub name: String,
    _folder: TempDir,
}

struct Replica {
    process: Child,
    address: SocketAddr,
}

impl Server {
    pub async fn start(contender: &Contender, kind: Kind, stage: &Stage<'_>) -> Result<Self> {
        let folder = TempDir::with_prefix("a2akit-bench-")?;
        // A new name, because a killed agent's card stays on the broker.
        let name = format!("agent-{}", a2akit::Id::random());
        let mut options = Vec::new();
        match contender.store {
            Store::Memory => {}
            Store::Sqlite => {
                options.push(format!("--store=sqlite://{}/tasks.db", folder.path().display()));
            }
            Store::Postgres => {
                let url = stage.services.postgres().await.create_database(contender.name).await;
                options.push(format!("--store={url}"));
            }
        }
        if matches!(contender.client, Client::A2akit(way) if way.is_mqtt()) {
            options.push(format!("--broker={}", stage.services.broker().await.url()));
            options.push(format!("--id=com.example/demo/{name}"));
        }
        if contender.has_jwt {
            options.push(format!("--issuer={}", stage.services.issuer().await.url("")));
        }
        let is_over_grpc =
            matches!(contender.client, Client::A2akit(way) if way.0 == a2akit::protocol::GRPC);
        let flags = [
            (is_over_grpc, "--advertise-grpc"),
            (contender.has_webhooks, "--allow-webhook-host=127.0.0.1"),
            (contender.program == Program::Scripted && kind.is_listing(), "--open-task-list"),
            (kind.needs_other_scripts(), "--other-scripts"),
        ];
        options
            .extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_string()));

        let mut replicas = Vec::new();
        for index in 0..contender.replicas {
            let mut command = stage.programs.command(contender.program);
            if contender.has_jwt || kind.needs_other_scripts() {
                command = Command::new(env::current_exe()?);
                command.arg(agent::COMMAND);
            }
            replicas.push(Replica::start(command.args(&options), index, stage.cores).await?);
        }
        Ok(Self { replicas, completed: 0, waiting: 0, name, _folder: folder })
    }

    /// Where the caller with this number connects. Callers are spread evenly over the replicas.
    pub fn address(&self, caller: u32) -> SocketAddr {
        self.replicas[caller as usize % self.replicas.len()].address
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.replicas.iter().map(|replica| cores::cpu_time(replica.process.id())).sum()
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        self.replicas.iter().map(|replica| cores::resident_bytes(replica.process.id())).sum()
    }
}

impl Replica {
    /// Runs `command` on a free loopback port and waits until it listens.
    async fn start(command: &mut Command, index: usize, cores: &Cores) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        // The figures are for the default configuration, whatever this shell has set.
        remove_variables(command, &["A2A_"]);
        command.args(["--port", &address.port().to_string()]);
        command.env("RUST_LOG", "warn").stdout(Stdio::null());
        let mut replica = Self { process: cores.spawn(command, index)?, address };

        let started = Instant::now();
        while TcpStream::connect(address).is_err() {
            if let Some(status) = replica.process.try_wait()? {
                bail!("the server ended at start ({status})");
            }
            ensure!(started.elapsed() < START_LIMIT, "the server does not listen");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(replica)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        // Both fail only if the process has gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
