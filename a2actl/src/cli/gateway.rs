//! `a2actl gateway`, `a2actl mcp`, and the gateway of `a2actl broker --gateway`.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use a2akit_broker::Broker;
use a2akit_core::urls::is_loopback;
use a2akit_mqtt_registry::{BrokerOptions, Directory};
use a2akit_server::{A2AServer, Rate, ServerHandle, ShutdownSignals};
use anyhow::{Context, Result};
use clap::Args;
use url::Url;
use uuid::Uuid;

use super::callers::CallerOptions;
use super::options::Options;
use super::serve::{announce, raise_open_file_limit};
use super::upstream::UpstreamOptions;
use crate::dashboard::CHAT_UNIT;
use crate::gateway::{Gateway, Search};
use crate::mcp;

/// Give every agent and skill on the broker a URL that any A2A client can call
#[derive(Args)]
#[command(after_help = "\
Examples:
  a2actl gateway
  a2actl gateway --caller ann=s3cret --allow-network 10.0.0.0/8")]
pub(super) struct GatewayCommand {
    /// The IP address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port to listen on
    #[arg(long, default_value_t = 8090)]
    port: u16,
    /// Listen off loopback even with no --caller or --oidc-issuer
    #[arg(long)]
    allow_anonymous: bool,
    /// Where the key for ids is kept [default: a2actl in the platform's data directory]
    #[arg(long, value_name = "DIR", env = "A2ACTL_DATA_DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

/// Offer the agents on the broker as MCP tools, on standard input and output
#[derive(Args)]
#[command(after_help = "Example:\n  a2actl mcp --broker mqtt://localhost:1883")]
pub(super) struct McpCommand {
    /// Where the key for ids is kept [default: a2actl in the platform's data directory]
    #[arg(long, value_name = "DIR", env = "A2ACTL_DATA_DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    agents: UpstreamOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Gateway options")]
pub(super) struct EmbeddedGateway {
    /// Also run a gateway, as `a2actl gateway` does
    #[arg(long)]
    gateway: bool,
    /// The IP address of the gateway
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    gateway_host: IpAddr,
    /// The port of the gateway
    #[arg(long, value_name = "PORT", default_value_t = 8090)]
    gateway_port: u16,
    /// Let the gateway listen off loopback even with no --caller or --oidc-issuer
    #[arg(long)]
    gateway_allow_anonymous: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
struct Settings {
    #[command(flatten)]
    callers: CallerOptions,
    #[command(flatten)]
    agents: UpstreamOptions,
    /// The URL by which callers reach the gateway, if not by its own address
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// Pass each caller's own Authorization on to the agents under this address prefix (repeats)
    #[arg(long, value_name = "PREFIX", value_delimiter = ',')]
    forward_credentials: Vec<String>,
    /// How often each caller may send a message, as 10/s, 60/min or 1000/h
    #[arg(long, value_name = "N/min")]
    rate_limit: Option<Rate>,
    /// An origin whose web pages may call the gateway, as https://app.example (repeats)
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    cors: Vec<String>,
    /// Serve the gateway over HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve Prometheus metrics at /metrics to whoever has this bearer token
    #[cfg(feature = "prometheus")]
    #[arg(long, value_name = "SECRET", env = "A2ACTL_METRICS_TOKEN", hide_env_values = true)]
    metrics_token: Option<a2akit_core::Secret>,
}

/// What differs between a gateway of its own and a broker's.
struct Placement {
    address: SocketAddr,
    allows_anonymous: bool,
    broker: BrokerOptions,
    is_broker_on_loopback: bool,
    data_dir: Option<PathBuf>,
}

impl GatewayCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let mut signals = ShutdownSignals::listen()?;
        raise_open_file_limit();
        let broker = options.broker();
        let placement = Placement {
            address: SocketAddr::new(self.host, self.port),
            allows_anonymous: self.allow_anonymous,
            is_broker_on_loopback: broker.is_loopback(),
            broker,
            data_dir: self.data_dir,
        };
        let gateway = self.settings.start(placement, options).await?;
        announce(&[("gateway", gateway.url())], options)?;
        signals.next().await;
        gateway.shutdown().await;
        Ok(())
    }
}

impl McpCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let broker = options.broker();
        let upstream = self.agents.upstream(broker.is_loopback(), Vec::new(), options)?;
        let key = self.agents.key(self.data_dir)?;
        mcp::serve_stdio(Gateway::new(Directory::connect(broker).await?, upstream, key)).await
    }
}

impl EmbeddedGateway {
    /// Starts the gateway if it was asked for. `access` is this process's way into its own broker.
    pub async fn start(
        self,
        broker: &Broker,
        access: Option<BrokerOptions>,
        data_dir: &Path,
        options: &Options,
    ) -> Result<Option<ServerHandle>> {
        if !self.gateway {
            return Ok(None);
        }
        let access = access.context("--gateway needs --tls-name, as the broker has TLS")?;
        let own_address = format!("{CHAT_UNIT}/gateway-{}", Uuid::new_v4().simple());
        let placement = Placement {
            address: SocketAddr::new(self.gateway_host, self.gateway_port),
            allows_anonymous: self.gateway_allow_anonymous,
            broker: access.client_address(own_address.parse()?),
            is_broker_on_loopback: broker.local_addr().ip().to_canonical().is_loopback(),
            data_dir: Some(data_dir.to_owned()),
        };
        self.settings.start(placement, options).await.map(Some)
    }
}

impl Settings {
    async fn start(self, placement: Placement, options: &Options) -> Result<ServerHandle> {
        let is_on_loopback = placement.address.ip().to_canonical().is_loopback()
            && self.public_url.as_ref().is_none_or(is_loopback);
        let allows_loopback = is_on_loopback && placement.is_broker_on_loopback;
        let forwarded_scopes = self.forward_credentials.clone();
        let upstream = self.agents.upstream(allows_loopback, forwarded_scopes, options)?;
        let key = self.agents.key(placement.data_dir)?;
        let directory = Directory::connect(placement.broker).await?;
        let search = Search {
            directory: directory.clone(),
            public_url: self.public_url.as_ref().map(Url::to_string),
            has_tls: self.tls_cert.is_some(),
        };
        let gateway = Gateway::new(directory, upstream, key);
        let routes = gateway.guard(search.routes().merge(mcp::routes(gateway.clone())));
        let configure = |server: A2AServer| {
            let server = if placement.allows_anonymous { server.allow_anonymous() } else { server };
            self.apply(server.routes(routes), options)
        };
        gateway.start(placement.address, configure).await
    }

    fn apply(&self, server: A2AServer, options: &Options) -> Result<A2AServer> {
        let mut server = self.callers.guard(server, options)?.cors(&self.cors);
        if let Some(url) = &self.public_url {
            server = server.public_url(url.as_str());
        }
        if let Some(rate) = self.rate_limit {
            server = server.rate_limit(rate);
        }
        if let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) {
            server = server.tls(chain, key);
        }
        #[cfg(feature = "prometheus")]
        if let Some(token) = &self.metrics_token {
            anyhow::ensure!(!token.is_empty(), "--metrics-token must not be empty");
            let readers = a2akit_server::BearerTokens::new([("metrics", token.expose())]);
            server = server.serve_metrics(readers);
        }
        Ok(server)
    }
}
