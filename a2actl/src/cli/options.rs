//! The options that every verb takes.

use std::path::PathBuf;
use std::time::Duration;

use a2akit_core::Secret;
use a2akit_mqtt_registry::{AgentAddress, BrokerOptions};
use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::files;
use crate::source::{AdminClient, Source};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Options {
    /// The MQTT broker, with any USER:PASSWORD@
    #[arg(long, global = true, value_name = "URL", default_value = "mqtt://localhost:1883")]
    #[arg(env = "A2A_BROKER", hide_env_values = true)]
    broker: String,
    /// What the topics on that broker begin with
    #[arg(long, global = true, value_name = "PREFIX", default_value = "$a2a/v1")]
    #[arg(env = "A2A_TOPIC_PREFIX")]
    topic_prefix: String,
    /// This command's own client id on the broker [default: made up]
    #[arg(long, global = true, value_name = "ORG/UNIT/AGENT", env = "A2ACTL_ID")]
    id: Option<AgentAddress>,
    /// Trust the certificate authorities in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "A2ACTL_CA")]
    pub ca: Option<PathBuf>,
    /// A bearer token for the agent named by -a
    #[arg(long, global = true, env = "A2ACTL_TOKEN", hide_env_values = true)]
    pub token: Option<Secret>,
    /// Let that token pass through the broker, which can read it, to an agent on MQTT
    #[arg(long, global = true)]
    pub trust_broker: bool,
    /// Let passwords and the admin token cross the network with no TLS
    #[arg(long, global = true, env = "A2ACTL_ALLOW_PLAINTEXT")]
    pub allow_plaintext: bool,
    /// Reach the registry through this admin API, a2actl's or EMQX's, instead of MQTT
    #[arg(long, global = true, value_name = "URL")]
    #[arg(env = "A2ACTL_ADMIN_URL", hide_env_values = true)]
    admin_url: Option<String>,
    /// The token of the admin API, or KEY:SECRET for EMQX
    #[arg(long, global = true, value_name = "TOKEN")]
    #[arg(env = "A2ACTL_ADMIN_TOKEN", hide_env_values = true)]
    pub admin_token: Option<Secret>,
    /// How results are printed
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Give up after this many seconds
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f32(seconds).ok());
    // The upper limit keeps deadlines from overflowing.
    let is_sensible = |it: &Duration| !it.is_zero() && it.as_secs() < 1 << 30;
    duration.filter(is_sensible).ok_or("write a number of seconds, such as 30 or 0.5")
}

impl Options {
    pub fn wants_json(&self) -> bool {
        self.output == Format::Json
    }

    pub fn broker(&self) -> BrokerOptions {
        // With a plain broker, the authorities are meant for an agent or an admin API.
        let ca = self.ca.iter().filter(|_| self.broker.to_ascii_lowercase().contains("mqtts://"));
        let broker = ca.fold(BrokerOptions::new(&self.broker), BrokerOptions::ca_file);
        let mut broker = broker.topic_prefix(&self.topic_prefix);
        // The URL can allow it too.
        if self.allow_plaintext {
            broker = broker.allow_plaintext(true);
        }
        self.id.iter().cloned().fold(broker, BrokerOptions::client_address)
    }

    /// The registry, for a verb that calls no agent, so that `--token` can only be the admin API's.
    pub fn registry(&self) -> Result<Source> {
        self.source(self.admin_token.as_ref().or(self.token.as_ref()))
    }

    pub fn source(&self, admin_token: Option<&Secret>) -> Result<Source> {
        let Some(url) = &self.admin_url else { return Ok(Source::Mqtt(self.broker())) };
        let token =
            admin_token.context("--admin-url needs --admin-token, or A2ACTL_ADMIN_TOKEN")?;
        let authorities = self.ca.as_deref().map(files::read).transpose()?;
        Ok(Source::Admin(AdminClient::new(
            url,
            token.clone(),
            authorities.as_deref(),
            self.allow_plaintext,
        )?))
    }
}
