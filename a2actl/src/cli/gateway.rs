//! `a2actl gateway`, and the gateway of `a2actl broker --gateway`.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use a2akit_broker::Broker;
use a2akit_client::A2AClient;
use a2akit_core::Secret;
use a2akit_core::urls::is_loopback;
use a2akit_mqtt_registry::{BrokerOptions, Directory};
use a2akit_server::{A2AServer, AddressGuard, Rate, ServerHandle, ShutdownSignals};
use anyhow::{Context, Result};
use clap::Args;
use url::{Host, Url};
use uuid::Uuid;

use super::callers::{CallerOptions, named_secret};
use super::files;
use super::options::Options;
use super::serve::{announce, default_data_dir, raise_open_file_limit};
use crate::dashboard::CHAT_UNIT;
use crate::gateway::{Gateway, IdKey, Search, Upstream};

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.0/8", "::1"];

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
    /// The URL by which callers reach the gateway, if not by its own address
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// A network or host that agents may be on although it is not public, as 10.0.0.0/8 (repeats)
    #[arg(long, value_name = "NETWORK", value_delimiter = ',', value_parser = network_or_host)]
    allow_network: Vec<String>,
    /// The gateway's bearer token for the agents under an address prefix, or at an origin (repeats)
    #[arg(long, value_name = "SCOPE=SECRET", value_delimiter = ',')]
    #[arg(env = "A2ACTL_AGENT_TOKEN", hide_env_values = true)]
    agent_token: Vec<Secret>,
    /// Pass each caller's own Authorization on to the agents under this address prefix (repeats)
    #[arg(long, value_name = "PREFIX", value_delimiter = ',')]
    forward_credentials: Vec<String>,
    /// The secret that signs task ids, the same for all replicas [default: gateway.key in DIR]
    #[arg(long, value_name = "SECRET", env = "A2ACTL_ID_KEY", hide_env_values = true)]
    id_key: Option<Secret>,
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
    metrics_token: Option<Secret>,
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
        let upstream = self.upstream(is_on_loopback && placement.is_broker_on_loopback, options)?;
        let key = match &self.id_key {
            Some(secret) => IdKey::new(secret.expose())?,
            None => stored_key(&placement.data_dir.map_or_else(default_data_dir, Ok)?)?,
        };
        let directory = Directory::connect(placement.broker).await?;
        let search = Search {
            directory: directory.clone(),
            authenticators: self.callers.authenticators(options)?,
            public_url: self.public_url.as_ref().map(Url::to_string),
            has_tls: self.tls_cert.is_some(),
        };
        let configure = |server: A2AServer| {
            let server = if placement.allows_anonymous { server.allow_anonymous() } else { server };
            self.apply(server.routes(search.routes()), options)
        };
        Gateway::new(directory, upstream, key).start(placement.address, configure).await
    }

    fn upstream(&self, allows_loopback: bool, options: &Options) -> Result<Upstream> {
        let mut client = A2AClient::builder();
        if options.trust_broker {
            client = client.trust_broker();
        }
        for option in &self.agent_token {
            let (scope, token) =
                named_secret(option).context("--agent-token takes SCOPE=SECRET")?;
            client = client.bearer_token(scope, token);
        }
        let mut allowed = self.allow_network.clone();
        if allows_loopback {
            allowed.extend(LOOPBACK.map(str::to_owned));
        }
        let authorities = match &options.ca {
            Some(file) => reqwest::Certificate::from_pem_bundle(&files::read(file)?)?,
            None => Vec::new(),
        };
        let guard = AddressGuard::new(allowed).setting("--allow-network");
        Ok(Upstream::new(client, guard, authorities, self.forward_credentials.clone())?)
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

fn network_or_host(text: &str) -> Result<String, &'static str> {
    let is_address = text.parse::<ipnet::IpNet>().is_ok() || text.parse::<IpAddr>().is_ok();
    if is_address || Host::parse(text).is_ok() {
        return Ok(text.to_owned());
    }
    Err("write a network such as 10.0.0.0/8, an IP address, or a host name with no port")
}

/// The key in the data directory, which the first start makes, so that ids outlive a restart.
fn stored_key(data_dir: &Path) -> Result<IdKey> {
    let path = data_dir.join("gateway.key");
    let read_or_create = || -> Result<IdKey> {
        if !path.try_exists()? {
            std::fs::create_dir_all(data_dir)?;
            let mut file = std::fs::File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
            let mut file = file.write(true).create_new(true).open(&path)?;
            writeln!(file, "{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())?;
            file.sync_all()?;
        }
        Ok(IdKey::new(&std::fs::read_to_string(&path)?)?)
    };
    read_or_create().with_context(|| format!("{} cannot be used; see --id-key", path.display()))
}
