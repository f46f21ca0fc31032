//! The MQTT user properties that travel with a card.

use std::fmt;
use std::str::FromStr;

use a2akit_core::A2AError;
use rumqttc::v5::mqttbytes::v5::Publish;

use crate::connection::user_property;

const STATUS: &str = AgentStatus::PROPERTY;
const STATUS_SOURCE: &str = StatusSource::PROPERTY;
const INSTANCE: &str = "a2a-instance";
const SINCE: &str = "a2a-since";

/// Whether an agent was connected when its card was last published. This is only advice.
///
/// Statuses sort in the order in which agents are worth trying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AgentStatus {
    /// The agent is connected to the broker.
    Online,
    /// The card came with no status, as when it is published by hand.
    Unknown,
    /// The agent has crashed, stopped or lost its connection.
    Offline,
}

impl AgentStatus {
    /// The name of the MQTT user property that carries it.
    pub const PROPERTY: &str = "a2a-status";

    /// `online`, `unknown` or `offline`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Online => "online",
            Self::Unknown => "unknown",
            Self::Offline => "offline",
        }
    }

    fn named(name: &str) -> Option<Self> {
        let all = [Self::Online, Self::Unknown, Self::Offline];
        all.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(name))
    }
}

impl FromStr for AgentStatus {
    type Err = A2AError;

    fn from_str(name: &str) -> Result<Self, A2AError> {
        Self::named(name).ok_or_else(|| {
            A2AError::invalid_config(format!(
                "{name:?} is not a status: use online, offline or unknown"
            ))
        })
    }
}

impl fmt::Display for AgentStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// Who set an agent's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StatusSource {
    /// The agent itself.
    Agent,
    /// The broker, from the state of the agent's connection.
    Broker,
    /// The agent's last will, which the broker publishes when a connection breaks.
    Lwt,
}

impl StatusSource {
    /// The name of the MQTT user property that carries it.
    pub const PROPERTY: &str = "a2a-status-source";

    /// `agent`, `broker` or `lwt`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Broker => "broker",
            Self::Lwt => "lwt",
        }
    }

    /// The source that this value of the property stands for.
    pub fn named(name: &str) -> Option<Self> {
        // EMQX signs with its own name.
        let name = if name == "emqx" { Self::Broker.as_str() } else { name };
        [Self::Agent, Self::Broker, Self::Lwt].into_iter().find(|source| source.as_str() == name)
    }
}

impl fmt::Display for StatusSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Presence<'a> {
    pub status: AgentStatus,
    pub source: Option<StatusSource>,
    /// Tells apart the processes that have held one address.
    pub instance: Option<&'a str>,
    /// When that process connected, in seconds of Unix time.
    pub since: Option<u64>,
}

impl<'a> Presence<'a> {
    pub fn of(message: &'a Publish) -> Self {
        let first = |name| user_property(message, name);
        Self {
            status: first(STATUS).and_then(AgentStatus::named).unwrap_or(AgentStatus::Unknown),
            source: first(STATUS_SOURCE).and_then(StatusSource::named),
            instance: first(INSTANCE),
            since: first(SINCE).and_then(|seconds| seconds.parse().ok()),
        }
    }

    pub fn user_properties(self) -> Vec<(String, String)> {
        let since = self.since.map(|seconds| seconds.to_string());
        [
            (STATUS, Some(self.status.as_str())),
            (STATUS_SOURCE, self.source.map(StatusSource::as_str)),
            (INSTANCE, self.instance),
            (SINCE, since.as_deref()),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
        .collect()
    }
}
