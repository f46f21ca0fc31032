use a2akit_core::Secret;

use crate::{A2AServer, BearerTokens};

/// The usual options of an agent's command line, each with an `A2A_…` environment variable.
///
/// ```no_run
/// # use a2akit_server::{A2AServer, ServerArgs};
/// #[derive(clap::Parser)]
/// struct Args {
///     #[command(flatten)]
///     server: ServerArgs,
/// }
///
/// # async fn run(server: A2AServer) -> anyhow::Result<()> {
/// <Args as clap::Parser>::parse().server.serve(server, "com.example/demo/greeter").await
/// # }
/// ```
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ServerArgs {
    /// The address to listen on
    #[arg(long, env = "A2A_HOST", default_value = "127.0.0.1")]
    pub host: String,
    /// The port to listen on, or 0 for a free one
    #[arg(long, env = "A2A_PORT", default_value_t = 8080)]
    pub port: u16,
    /// The URL by which callers reach this agent, if not by its own address
    #[arg(long, env = "A2A_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<String>,
    /// The MQTT broker to register with, as mqtt://HOST or mqtts://USER:PASSWORD@HOST
    #[arg(long, env = "A2A_BROKER", value_name = "URL", hide_env_values = true)]
    pub broker: Option<Secret>,
    /// The agent's address on the broker
    #[arg(long, env = "A2A_ID", value_name = "ORG/UNIT/AGENT")]
    pub id: Option<String>,
    /// A caller's name and bearer token (repeats, or separated by commas)
    #[arg(
        long,
        env = "A2A_TOKEN",
        value_name = "NAME=SECRET",
        value_delimiter = ',',
        hide_env_values = true
    )]
    pub token: Vec<Secret>,
    /// Listen on more than loopback with no authentication
    #[arg(long, env = "A2A_ALLOW_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_anonymous: bool,
    /// Let anonymous callers list every task
    #[arg(long, env = "A2A_OPEN_TASK_LIST", value_parser = clap::builder::BoolishValueParser::new())]
    pub open_task_list: bool,
}

impl ServerArgs {
    /// Applies the options and serves. `default_id` is the address on the broker where `--id` is
    /// not given.
    pub async fn serve(&self, server: A2AServer, default_id: &str) -> anyhow::Result<()> {
        self.apply(server, default_id)?.serve((self.host.as_str(), self.port)).await
    }

    /// Applies every option but the host and the port.
    pub fn apply(&self, mut server: A2AServer, default_id: &str) -> anyhow::Result<A2AServer> {
        if let Some(url) = &self.public_url {
            server = server.public_url(url);
        }
        if let Some(broker) = &self.broker {
            server = server.registry(broker.expose(), self.id.as_deref().unwrap_or(default_id));
        }
        if !self.token.is_empty() {
            let tokens: anyhow::Result<Vec<_>> = self.token.iter().map(named_token).collect();
            server = server.authenticator(BearerTokens::new(tokens?));
        }
        if self.allow_anonymous {
            server = server.allow_anonymous();
        }
        if self.open_task_list {
            server = server.open_task_list();
        }
        Ok(server)
    }
}

/// Split here and not by clap, whose error would print the secret.
fn named_token(option: &Secret) -> anyhow::Result<(&str, &str)> {
    let pair = option
        .expose()
        .split_once('=')
        .filter(|(name, token)| !name.is_empty() && !token.is_empty());
    pair.ok_or_else(|| anyhow::anyhow!("--token takes NAME=SECRET, with neither part empty"))
}
