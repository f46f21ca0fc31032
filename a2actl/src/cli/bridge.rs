//! `a2actl bridge`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use a2akit_client::{A2AClient, UrlAgentCardResolver};
use a2akit_core::Secret;
use a2akit_mqtt_registry::AgentAddress;
use a2akit_server::{A2AServer, ShutdownSignals};
use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use futures::future::join_all;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::agent::client_settings;
use super::callers::CallerOptions;
use super::files;
use super::options::{Options, seconds};
use super::output::note;
use super::serve::raise_open_file_limit;
use crate::bridge::Bridge;
use crate::caller::Caller;

/// Keep an agent of any framework on the broker, and take its calls there
#[derive(Args)]
#[command(after_help = "\
Examples:
  a2actl bridge http://localhost:9999 com.example/demo/python
  a2actl bridge --file bridges.toml")]
pub(super) struct BridgeCommand {
    /// The agent's URL
    #[arg(required_unless_present = "file", requires = "address")]
    url: Option<String>,
    /// The address to register it at, as ORG/UNIT/AGENT
    address: Option<String>,
    /// Bridge each of the [[agents]] in this TOML file, which have url, address and optionally token
    #[arg(long, value_name = "FILE", conflicts_with = "url")]
    file: Option<PathBuf>,
    /// How often the agent is asked for its card
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    interval: Duration,
    /// Take calls through a remote broker even with no --caller or --oidc-issuer
    #[arg(long)]
    allow_anonymous: bool,
    #[command(flatten)]
    callers: CallerOptions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BridgeFile {
    agents: Vec<BridgedAgent>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BridgedAgent {
    url: String,
    address: String,
    token: Option<Secret>,
}

impl BridgeCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let mut signals = ShutdownSignals::listen()?;
        raise_open_file_limit();
        let agents = match &self.file {
            Some(file) => read_agents(file)?,
            None => vec![BridgedAgent {
                url: self.url.clone().unwrap_or_default(),
                address: self.address.clone().unwrap_or_default(),
                token: options.token.clone(),
            }],
        };
        self.callers.check(options)?;
        let configure = |server: A2AServer| {
            let server = if self.allow_anonymous { server.allow_anonymous() } else { server };
            self.callers.guard(server, options)
        };

        let mut addresses = HashSet::new();
        let mut bridges = Vec::new();
        for BridgedAgent { url, address, token } in agents {
            let address: AgentAddress = address.parse()?;
            ensure!(addresses.insert(address.clone()), "{address} is listed twice");
            let settings = client_settings(A2AClient::builder(), options);
            bridges.push(Bridge {
                agent: UrlAgentCardResolver::new(&url).with_context(|| address.clone())?,
                client: Caller::new(settings, token).for_urls([url.as_str()]),
                address,
                broker: options.broker(),
                interval: self.interval,
                configure: &configure,
                report: |address, status| note(format_args!("{address} is {status}")),
            });
        }

        let stop = CancellationToken::new();
        let running = join_all(bridges.into_iter().map(async |bridge| {
            let outcome = bridge.run(stop.clone()).await;
            stop.cancel();
            outcome
        }));
        let signalled = async {
            stop.run_until_cancelled(signals.next()).await;
            stop.cancel();
        };
        let (outcomes, ()) = tokio::join!(running, signalled);
        outcomes.into_iter().collect()
    }
}

fn read_agents(path: &Path) -> Result<Vec<BridgedAgent>> {
    let name = path.display();
    let text =
        String::from_utf8(files::read(path)?).with_context(|| format!("{name} is not UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    // The parser's own report would quote the line, which may hold a token.
    let file: BridgeFile = toml_edit::de::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("{name}, line {}: {}", before.matches('\n').count() + 1, error.message())
    })?;
    ensure!(!file.agents.is_empty(), "{name} has no [[agents]]");
    Ok(file.agents)
}
