//! Starts each system on an empty store, and measures it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use a2akit::{json, prelude::*};
use a2akit_tests::{AgentProcess, TestPostgres, soon};
use anyhow::{Context, ensure};
use tokio::process::Command;

use crate::{SECONDS, STEPS};

#[derive(Clone, Copy)]
pub enum Store {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy)]
pub enum Contender {
    A2akit(Store),
    Restate,
    DbosTypeScript,
    Python(&'static str, Store),
}

impl Contender {
    pub async fn steps_per_second(self, at_once: usize, postgres: &TestPostgres) -> Result<f64> {
        let folder = tempfile::tempdir()?;
        let url = async |store| match store {
            Store::Sqlite => format!("sqlite://{}/steps.db", folder.path().display()),
            Store::Postgres => postgres.create_database("steps").await,
        };
        match self {
            Self::A2akit(store) => a2akit(&url(store).await, at_once).await,
            Self::Restate => restate(folder.path(), at_once).await,
            Self::DbosTypeScript => {
                let mut command = installed("node/bin/node");
                library(command.args(["dbos.js", &url(Store::Postgres).await]), at_once).await
            }
            Self::Python(name, store) => {
                let mut command = installed("python/bin/python");
                library(command.args(["python_peers.py", name, &url(store).await]), at_once).await
            }
        }
    }
}

async fn a2akit(store: &str, at_once: usize) -> Result<f64> {
    let program = std::env::current_exe()?;
    let mut agent = AgentProcess::spawn(&program.to_string_lossy(), &["--store", store]);
    let client = A2AClient::connect(agent.url().await).await?;
    let script = format!("steps {STEPS}");
    load(at_once, async || Ok(client.ask(&script).await?.text().parse()?)).await
}

async fn restate(folder: &Path, at_once: usize) -> Result<f64> {
    let listeners = [(); 4].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let ports = listeners.map(|it| it.and_then(|it| it.local_addr()).map(|it| it.port()));
    let [Ok(service), Ok(node), Ok(admin), Ok(ingress)] = ports else { bail!("no free port") };
    let mut command = installed("node/bin/node");
    command.args(["restate.js", &service.to_string()]).env("RESTATE_LOGGING", "ERROR");
    let _service = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut command =
        installed("node_modules/@restatedev/restate-server-linux-x64/bin/restate-server");
    command
        .args(["--no-logo", "--listen-mode=tcp", "--bind-ip=127.0.0.1", "--base-dir"])
        .arg(folder);
    for (name, value) in [
        ("DISABLE_TELEMETRY", "true".to_owned()),
        ("LOG_FILTER", "error".to_owned()),
        ("BIND_ADDRESS", format!("127.0.0.1:{node}")),
        ("ADVERTISED_ADDRESS", format!("http://127.0.0.1:{node}")),
        ("ADMIN__BIND_ADDRESS", format!("127.0.0.1:{admin}")),
        ("INGRESS__BIND_ADDRESS", format!("127.0.0.1:{ingress}")),
    ] {
        command.env(format!("RESTATE_{name}"), value);
    }
    let _server = command.stdout(Stdio::null()).spawn()?;

    let http = reqwest::Client::builder().no_proxy().build()?;
    let post = async |port: u16, path: &str, body| {
        let request = http.post(format!("http://127.0.0.1:{port}/{path}")).json(&body);
        anyhow::Ok(request.send().await?.error_for_status()?.text().await?)
    };
    let deployment = json!({"uri": format!("http://127.0.0.1:{service}")});
    soon(async {
        while post(admin, "deployments", deployment.clone()).await.is_err()
            || post(ingress, "steps/run", json!(1)).await.is_err()
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    })
    .await;
    load(at_once, async || Ok(post(ingress, "steps/run", json!(STEPS)).await?.parse()?)).await
}

/// Warms up for a second, and then counts the steps of runs that each report their own number.
async fn load(at_once: usize, run: impl AsyncFn() -> Result<u32>) -> Result<f64> {
    let mut steps_per_second = 0.0;
    for seconds in [1, SECONDS] {
        let began = Instant::now();
        let caller = async |_| {
            let mut steps = 0;
            while began.elapsed().as_secs() < seconds {
                ensure!(run().await? == STEPS, "a wrong answer");
                steps += STEPS;
            }
            Ok(steps)
        };
        let steps: u32 =
            futures::future::try_join_all((0..at_once).map(caller)).await?.iter().sum();
        steps_per_second = f64::from(steps) / began.elapsed().as_secs_f64();
    }
    Ok(steps_per_second)
}

/// Runs a program that measures itself in the same way, and prints the figure last.
async fn library(command: &mut Command, at_once: usize) -> Result<f64> {
    command.args([STEPS.to_string(), at_once.to_string(), SECONDS.to_string()]);
    let output = command.output().await.context("run `.ci/suites durable_peers` first")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout)?;
    Ok(printed.lines().last().context("the peer printed nothing")?.parse()?)
}

fn installed(program: &str) -> Command {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../target/durable");
    let mut command = Command::new(folder.join(program));
    command.current_dir(folder).env("LANGSMITH_TRACING", "false").kill_on_drop(true);
    command
}
