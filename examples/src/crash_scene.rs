//! The demo's scene in which an agent's process is killed in the middle of a task.

use std::process::Stdio;

use a2akit::prelude::*;
use anyhow::Context;
use clap::Parser;
use tokio::process::{Child, Command};

use crate::refund::{Shop, card, refund};
use crate::transcript::{print, say};

/// The first argument with which the demo runs itself as the refund agent.
const AGENT_ARGUMENT: &str = "--as-refund-agent";
const ADDRESS: &str = "com.example/shop/refunds";

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
}

/// Serves the refund workflow, if this is a process that [`play`] has started.
pub async fn serve_agent_if_asked() -> Option<Result<()>> {
    if std::env::args_os().nth(1)? != AGENT_ARGUMENT {
        return None;
    }
    let args = Args::parse_from(std::env::args_os().skip(1));
    let workflow = workflow_fn(|flow| refund(flow, Shop::default()));
    Some(args.server.serve(A2AServer::new(workflow, card()), ADDRESS).await)
}

/// Asks for a refund, kills the agent once it has paid, and reads on while a new process finishes.
pub async fn play(broker_url: &str, directory: &Directory) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let store = format!("sqlite://{}", folder.path().join("refunds.db").display());
    let start = |port: u16| -> Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([AGENT_ARGUMENT, "--broker", broker_url, "--store", &store]);
        command.args(["--port", &port.to_string()]).env("RUST_LOG", "error");
        Ok(command.stdin(Stdio::null()).kill_on_drop(true).spawn()?)
    };
    let mut agent = start(0)?;
    let patient = A2AClient::builder().discovery_timeout(std::time::Duration::from_secs(60));
    let client = patient.discover(directory, Query::skill("refunds")).await?;
    let port = reqwest::Url::parse(&client.interface().url)?.port().context("no port")?;

    let mut chat = client.conversation();
    say(&mut chat, "A-1").await?;
    print(">", "It arrived broken")?;
    let mut events = chat.stream("It arrived broken").await?;
    while let Some(event) = events.try_next().await? {
        let label = event.state().map_or("artifact".into(), |state| state.to_string());
        print(&format!("[{label}]"), &event.text())?;
        if event.text().starts_with("Paid") {
            agent.kill().await?;
            print("!", "The agent's process is killed, and a new one starts on the same store.")?;
            agent = start(port)?;
        }
    }
    Ok(agent.kill().await?)
}
