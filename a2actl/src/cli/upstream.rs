//! The options that say how a gateway calls agents.

use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use a2akit_client::A2AClient;
use a2akit_core::Secret;
use a2akit_server::AddressGuard;
use anyhow::{Context, Result};
use clap::Args;
use url::Host;
use uuid::Uuid;

use super::callers::named_secret;
use super::files;
use super::options::Options;
use super::serve::default_data_dir;
use crate::gateway::{IdKey, Upstream};

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.0/8", "::1"];

#[derive(Args)]
pub(super) struct UpstreamOptions {
    /// A network or host that agents may be on although it is not public, as 10.0.0.0/8 (repeats)
    #[arg(long, value_name = "NETWORK", value_delimiter = ',', value_parser = network_or_host)]
    allow_network: Vec<String>,
    /// The gateway's bearer token for the agents under an address prefix, or at an origin (repeats)
    #[arg(long, value_name = "SCOPE=SECRET", value_delimiter = ',')]
    #[arg(env = "A2ACTL_AGENT_TOKEN", hide_env_values = true)]
    agent_token: Vec<Secret>,
    /// The secret that signs task ids, the same for all replicas [default: gateway.key in DIR]
    #[arg(long, value_name = "SECRET", env = "A2ACTL_ID_KEY", hide_env_values = true)]
    id_key: Option<Secret>,
}

impl UpstreamOptions {
    pub fn upstream(
        &self,
        allows_loopback: bool,
        forwarded_scopes: Vec<String>,
        options: &Options,
    ) -> Result<Upstream> {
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
        Ok(Upstream::new(client, guard, authorities, forwarded_scopes)?)
    }

    pub fn key(&self, data_dir: Option<PathBuf>) -> Result<IdKey> {
        match &self.id_key {
            Some(secret) => Ok(IdKey::new(secret.expose())?),
            None => stored_key(&data_dir.map_or_else(default_data_dir, Ok)?),
        }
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
