//! `a2actl broker` and `a2actl dashboard`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use a2akit_broker::{Broker, BrokerBuilder, BrokerConfig, PasswordHash, User};
use a2akit_mqtt_registry::BrokerOptions;
use a2akit_server::ShutdownSignals;
use anyhow::{Context, Result, ensure};
use clap::Args;
use etcetera::BaseStrategy;
use serde_json::{Map, Value};
use url::Host;
use uuid::Uuid;

use super::gateway::EmbeddedGateway;
use super::options::Options;
use super::output::{print, print_json};
use crate::dashboard::CHAT_UNIT;
use crate::{Dashboard, DashboardBuilder};

/// Run an MQTT broker for agents, with its dashboard and admin API
#[derive(Args)]
#[command(after_help = "\
Examples:
  a2actl broker
  a2actl broker --config broker.toml --data-dir /var/lib/a2actl")]
pub(super) struct BrokerCommand {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The MQTT port [default: 1883, or 8883 with TLS]
    #[arg(long)]
    port: Option<u16>,
    /// Listen off loopback even with no users
    #[arg(long)]
    allow_anonymous: bool,
    /// The TOML file, into which the dashboard saves settings [default: broker.toml in DIR]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where cards are kept [default: a2actl in the platform's data directory]
    #[arg(long, value_name = "DIR", env = "A2ACTL_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// With TLS, a name in the certificate by which the dashboard's chat and the gateway reach this broker
    #[arg(long, value_name = "HOST", value_parser = Host::parse)]
    tls_name: Option<Host>,
    #[command(flatten)]
    dashboard: Listener,
    #[command(flatten)]
    gateway: EmbeddedGateway,
}

/// Serve the dashboard for a broker that runs elsewhere
#[derive(Args)]
#[command(after_help = "\
Examples:
  a2actl dashboard --broker mqtt://mosquitto.internal:1883
  a2actl dashboard --admin-url http://emqx.internal:18083 --admin-token KEY:SECRET")]
pub(super) struct DashboardCommand {
    #[command(flatten)]
    dashboard: Listener,
}

#[derive(Args)]
struct Listener {
    /// The IP address of the dashboard, which speaks plain HTTP. Off loopback it needs --allow-plaintext
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    dashboard_host: IpAddr,
    /// The port of the dashboard
    #[arg(long, value_name = "PORT", default_value_t = 18083)]
    dashboard_port: u16,
}

impl Listener {
    async fn start(&self, dashboard: DashboardBuilder, options: &Options) -> Result<Dashboard> {
        let address = SocketAddr::new(self.dashboard_host, self.dashboard_port);
        let dashboard = dashboard.allow_plaintext(options.allow_plaintext);
        Ok(options.ca.iter().fold(dashboard, DashboardBuilder::ca_file).start(address).await?)
    }
}

impl BrokerCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let mut signals = ShutdownSignals::listen()?;
        raise_open_file_limit();
        let data_dir = self.data_dir.map_or_else(default_data_dir, Ok)?;
        let file = self.config.clone().unwrap_or_else(|| data_dir.join("broker.toml"));
        let is_needed = self.config.is_some() || file.try_exists().unwrap_or(true);
        let mut config = if is_needed { BrokerConfig::load(&file)? } else { Default::default() };
        let listener = &mut config.listener;
        listener.host = self.host.or(listener.host.take());
        listener.port = self.port.or(listener.port);
        listener.allow_anonymous |= self.allow_anonymous;
        listener.allow_plaintext |= options.allow_plaintext;
        let chat = ChatAccess::arrange(&mut config, self.tls_name)?;

        let broker = BrokerBuilder::from(config).data_dir(&data_dir).start().await?;
        let dashboard = Dashboard::of(&broker).config_file(&file);
        let chat = chat.map(|chat| chat.to(&broker, options));
        let gateway = self.gateway.start(&broker, chat.clone(), &data_dir, options).await?;
        let dashboard = chat.into_iter().fold(dashboard, DashboardBuilder::chat_through);
        let dashboard =
            options.admin_token.iter().cloned().fold(dashboard, DashboardBuilder::token);
        let dashboard = self.dashboard.start(dashboard, options).await?;
        let [data_dir, file] = [data_dir, file].map(|path| path.display().to_string());
        let link = dashboard.link();
        let mut facts = vec![("broker", broker.url()), ("dashboard", link)];
        facts.extend(gateway.as_ref().map(|gateway| ("gateway", gateway.url())));
        facts.extend([("data", data_dir), ("config", file)]);
        announce(&facts, options)?;
        signals.next().await;
        if let Some(gateway) = gateway {
            gateway.shutdown().await;
        }
        drop(dashboard);
        broker.shutdown().await;
        Ok(())
    }
}

/// How the dashboard's chat and the gateway get into the broker beside them.
struct ChatAccess {
    tls_name: Option<Host>,
    login: Option<(String, String)>,
}

impl ChatAccess {
    /// Where clients must log in, this adds a user that exists only in this process. There is no
    /// access over TLS without a name, as the certificate could not be checked.
    fn arrange(config: &mut BrokerConfig, tls_name: Option<Host>) -> Result<Option<Self>> {
        if config.listener.tls.is_some() != tls_name.is_some() {
            ensure!(tls_name.is_none(), "--tls-name needs `tls` in the file's [listener]");
            return Ok(None);
        }
        if config.users.is_empty() {
            return Ok(Some(Self { tls_name, login: None }));
        }
        let name = format!("dashboard-{}", Uuid::new_v4().simple());
        let password = Uuid::new_v4().to_string();
        let (password_hash, prefix) = (PasswordHash::of(&password)?, CHAT_UNIT.parse()?);
        config.users.push(User { name: name.clone(), password_hash, prefix });
        Ok(Some(Self { tls_name, login: Some((name, password)) }))
    }

    fn to(self, broker: &Broker, options: &Options) -> BrokerOptions {
        let way = match self.tls_name {
            Some(name) => {
                let url = format!("mqtts://{name}:{}", broker.local_addr().port());
                options.ca.iter().fold(BrokerOptions::new(url), BrokerOptions::ca_file)
            }
            // The broker has started, so it is on loopback or allows this itself.
            None => BrokerOptions::new(broker.url()).allow_plaintext(true),
        };
        self.login.into_iter().fold(way, |way, (name, password)| way.credentials(name, password))
    }
}

impl DashboardCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let mut signals = ShutdownSignals::listen()?;
        let dashboard =
            self.dashboard.start(DashboardBuilder::new(options.registry()?), options).await?;
        announce(&[("dashboard", dashboard.link())], options)?;
        signals.next().await;
        Ok(())
    }
}

/// Each client or stream takes up to three descriptors, and the usual soft limit is 1,024.
pub(super) fn raise_open_file_limit() {
    if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {cause}");
    }
}

pub(super) fn default_data_dir() -> Result<PathBuf> {
    let platform = etcetera::base_strategy::choose_native_strategy();
    Ok(platform.context("there is no home directory: give --data-dir")?.data_dir().join("a2actl"))
}

pub(super) fn announce(facts: &[(&str, String)], options: &Options) -> Result<()> {
    if options.wants_json() {
        let facts = facts.iter().map(|(name, value)| (name.to_string(), Value::from(&**value)));
        return print_json(&Map::from_iter(facts));
    }
    facts.iter().try_for_each(|(name, value)| print(format_args!("{name:<10} {value}")))
}
