use std::path::PathBuf;

use a2akit_core::{CardSigner, Secret};
use a2akit_mqtt_registry::{BrokerOptions, RegistrationOptions};
use anyhow::Context;

use crate::{A2AServer, BearerTokens, Rate, StoreArgs};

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
    /// Also take a share of the calls to this pool of the agent's unit on the broker
    #[arg(long, env = "A2A_POOL", value_name = "NAME", requires = "broker")]
    pub pool: Option<String>,
    /// The start of every topic, for brokers that cannot share subscriptions under $a2a
    #[arg(long, env = "A2A_TOPIC_PREFIX", value_name = "PREFIX", default_value = "$a2a/v1")]
    pub topic_prefix: String,
    /// Open no port, and take calls only through the broker
    #[arg(long, env = "A2A_NO_HTTP", requires = "broker", value_parser = clap::builder::BoolishValueParser::new())]
    pub no_http: bool,
    /// Start a task, as the caller "mqtt", for each message under this topic filter (repeats)
    #[arg(long, env = "A2A_ON_TOPIC", value_name = "FILTER", requires = "broker")]
    pub on_topic: Vec<String>,
    /// Where tasks are kept.
    #[command(flatten)]
    pub store: StoreArgs,
    /// A caller's name and bearer token (repeats, or separated by commas)
    #[arg(
        long,
        env = "A2A_TOKEN",
        value_name = "NAME=SECRET",
        value_delimiter = ',',
        hide_env_values = true
    )]
    pub token: Vec<Secret>,
    /// A caller who may see, answer and cancel every caller's tasks (repeats, or separated by commas)
    #[arg(long, env = "A2A_OPERATOR", value_name = "NAME", value_delimiter = ',')]
    pub operator: Vec<String>,
    /// How often each caller may send a message, as 10/s, 60/min or 1000/h
    #[arg(long, env = "A2A_RATE_LIMIT", value_name = "N/min")]
    pub rate_limit: Option<Rate>,
    /// An origin whose web pages may call this agent, as `https://app.example` (repeats, or separated by commas)
    #[arg(long, env = "A2A_CORS", value_name = "ORIGIN", value_delimiter = ',')]
    pub cors: Vec<String>,
    /// Listen on more than loopback, or take calls through a remote broker, with no authentication
    #[arg(long, env = "A2A_ALLOW_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_anonymous: bool,
    /// Let anonymous callers list every task
    #[arg(long, env = "A2A_OPEN_TASK_LIST", value_parser = clap::builder::BoolishValueParser::new())]
    pub open_task_list: bool,
    /// A host that webhooks may go to although it is not public (repeats, or separated by commas)
    #[arg(long, env = "A2A_ALLOW_WEBHOOK_HOST", value_name = "HOST", value_delimiter = ',')]
    pub allow_webhook_host: Vec<String>,
    /// List gRPC on the card, which Google ADK then refuses
    #[cfg(feature = "grpc")]
    #[arg(long, env = "A2A_ADVERTISE_GRPC", value_parser = clap::builder::BoolishValueParser::new())]
    pub advertise_grpc: bool,
    /// Serve only A2A 1.0
    #[arg(long, env = "A2A_NO_V03", value_parser = clap::builder::BoolishValueParser::new())]
    pub no_v03: bool,
    /// Sign the card with this private key, in PEM; needs --public-url
    #[arg(long, env = "A2A_SIGNING_KEY", value_name = "FILE")]
    pub signing_key: Option<PathBuf>,
    /// The id by which verifiers find the signing key
    #[arg(long, env = "A2A_SIGNING_KEY_ID", value_name = "ID", default_value = "key-1")]
    pub signing_key_id: String,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, env = "A2A_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "A2A_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Serve Prometheus metrics at /metrics to whoever has this bearer token
    #[arg(long, env = "A2A_METRICS_TOKEN", value_name = "SECRET", hide_env_values = true)]
    pub metrics_token: Option<Secret>,
    /// Serve them to anyone who can reach the port, unless a token is given
    #[arg(long, env = "A2A_OPEN_METRICS", value_parser = clap::builder::BoolishValueParser::new())]
    pub open_metrics: bool,
    /// At shutdown, go on serving for this long while /readyz answers 503, as 5s
    #[arg(long, env = "A2A_SHUTDOWN_NOTICE", value_name = "TIME", value_parser = crate::store_args::duration)]
    pub shutdown_notice: Option<std::time::Duration>,
    /// At shutdown, let running turns go on for this long [default: 10s]
    #[arg(long, env = "A2A_SHUTDOWN_GRACE", value_name = "TIME", value_parser = crate::store_args::duration)]
    pub shutdown_grace: Option<std::time::Duration>,
}

impl ServerArgs {
    /// Applies the options and serves. `default_id` is the address on the broker where `--id` is
    /// not given.
    pub async fn serve(&self, server: A2AServer, default_id: &str) -> anyhow::Result<()> {
        let server = self.apply(server, default_id).await?;
        if self.no_http {
            server.serve_without_http().await
        } else {
            server.serve((self.host.as_str(), self.port)).await
        }
    }

    /// The broker, if one is given.
    pub fn broker_options(&self) -> Option<BrokerOptions> {
        self.broker
            .as_ref()
            .map(|url| BrokerOptions::new(url.expose()).topic_prefix(&self.topic_prefix))
    }

    /// Applies every option but those that say where to listen.
    pub async fn apply(
        &self,
        mut server: A2AServer,
        default_id: &str,
    ) -> anyhow::Result<A2AServer> {
        let id = self.id.as_deref().unwrap_or(default_id);
        if let Some(url) = &self.public_url {
            server = server.public_url(url);
        }
        if let Some(broker) = self.broker_options() {
            let registry = RegistrationOptions::new(broker, id.parse()?);
            server =
                server.registry_options(self.pool.iter().fold(registry, RegistrationOptions::pool));
        }
        for filter in &self.on_topic {
            server = server.on_topic(filter, "mqtt");
        }
        if !self.token.is_empty() {
            let tokens: anyhow::Result<Vec<_>> = self.token.iter().map(named_token).collect();
            server = server.authenticator(BearerTokens::new(tokens?));
        }
        for name in &self.operator {
            server = server.operator(name.trim());
        }
        if let Some(rate) = self.rate_limit {
            server = server.rate_limit(rate);
        }
        server = server.cors(&self.cors);
        if self.allow_anonymous {
            server = server.allow_anonymous();
        }
        if self.open_task_list {
            server = server.open_task_list();
        }
        if let Some(file) = &self.signing_key {
            let unusable = || format!("--signing-key {} cannot be used", file.display());
            let pem = std::fs::read(file).with_context(unusable)?;
            server = server.sign_card(
                CardSigner::from_pem(&self.signing_key_id, &pem).with_context(unusable)?,
            );
        }
        #[cfg(feature = "grpc")]
        if self.advertise_grpc {
            server = server.advertise_grpc();
        }
        if self.no_v03 {
            server = server.without_v0_3();
        }
        if let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) {
            server = server.tls(chain, key);
        }
        if let Some(notice) = self.shutdown_notice {
            server = server.shutdown_notice(notice);
        }
        if let Some(grace) = self.shutdown_grace {
            server = server.shutdown_grace(grace);
        }
        if self.metrics_token.is_some() || self.open_metrics {
            server = self.with_metrics(server)?;
        }
        // The members of a pool are one agent to their callers, so they share their tasks.
        let unit = id.rsplit_once('/').map_or(id, |(unit, _)| unit);
        let pool = self.pool.as_ref().map(|pool| format!("{unit}/pool/{pool}"));
        if let Some(storage) = self.store.open(pool.as_deref().unwrap_or(id)).await? {
            let is_by_mistake = self.store.store.is_none() && server.settings.storage.is_some();
            anyhow::ensure!(
                !is_by_mistake,
                "this agent sets its own store, so a retention needs --store too"
            );
            server = server.storage(storage);
        }
        Ok(self.allow_webhook_host.iter().fold(server, A2AServer::allow_webhook_host))
    }

    #[cfg(feature = "prometheus")]
    fn with_metrics(&self, server: A2AServer) -> anyhow::Result<A2AServer> {
        let Some(token) = &self.metrics_token else { return Ok(server.serve_open_metrics()) };
        anyhow::ensure!(!token.is_empty(), "--metrics-token must not be empty");
        Ok(server.serve_metrics(BearerTokens::new([("metrics", token.expose())])))
    }

    #[cfg(not(feature = "prometheus"))]
    fn with_metrics(&self, _server: A2AServer) -> anyhow::Result<A2AServer> {
        anyhow::bail!("metrics need a2akit's feature \"prometheus\" turned on")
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
