//! Names that both ends of a call agree on.

/// The header that carries the protocol version.
pub const VERSION_HEADER: &str = "a2a-version";
/// The header that lists the extensions in use, separated by commas.
pub const EXTENSIONS_HEADER: &str = "a2a-extensions";
/// What A2A 0.3 calls [`EXTENSIONS_HEADER`].
pub const OLD_EXTENSIONS_HEADER: &str = "x-a2a-extensions";
/// The header in which a webhook gets its token.
pub const NOTIFICATION_TOKEN_HEADER: &str = "x-a2a-notification-token";
/// A2A's own media type for JSON.
pub const A2A_JSON: &str = "application/a2a+json";
/// The header whose repeated value makes a send join the first one.
pub const IDEMPOTENCY_HEADER: &str = "idempotency-key";
/// The extension by which a card declares that [`IDEMPOTENCY_HEADER`] is honoured.
pub const IDEMPOTENCY_EXTENSION: &str = "urn:a2akit:extension:idempotency-key:v1";
/// The extension by which an operator asks `ListTasks` for every caller's tasks.
pub const OPERATOR_EXTENSION: &str = "urn:a2akit:extension:operator:v1";
/// The key in a task's metadata under which an operator finds its owner's name. The name is empty
/// for an anonymous caller.
pub const OWNER_KEY: &str = "urn:a2akit:extension:operator:v1/owner";
/// The key in a failed task's metadata under which an operator finds the cause.
pub const FAILURE_KEY: &str = "urn:a2akit:extension:operator:v1/failure";
/// The header by which an event stream says after how many seconds of quiet it sends a keep-alive.
pub const KEEP_ALIVE_HEADER: &str = "a2akit-keep-alive";
/// Where an agent's card is served.
pub const CARD_PATH: &str = "/.well-known/agent-card.json";
/// Where agents before A2A 0.3 served their card.
pub const OLD_CARD_PATH: &str = "/.well-known/agent.json";
/// The name of the JSON-RPC binding.
pub const JSON_RPC: &str = "JSONRPC";
/// The name of the REST binding.
pub const REST: &str = "HTTP+JSON";
/// The name of the gRPC binding.
pub const GRPC: &str = "GRPC";
/// The name of the MQTT binding.
pub const MQTT: &str = "MQTTv5+JSONRPCv2";

/// A version of the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// A2A 0.3, which a call with no version means.
    V0_3,
    /// A2A 1.0.
    #[default]
    V1_0,
}

impl Version {
    /// Reads a version by its major and minor number. The patch number never matters.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().split('.');
        match (numbers.next()?, numbers.next().unwrap_or("0")) {
            ("1", "0") => Some(Self::V1_0),
            ("0", "3") => Some(Self::V0_3),
            _ => None,
        }
    }

    /// This version's name for the header that lists extensions.
    pub fn extensions_header(self) -> &'static str {
        match self {
            Self::V0_3 => OLD_EXTENSIONS_HEADER,
            Self::V1_0 => EXTENSIONS_HEADER,
        }
    }

    /// The version as headers and cards give it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V0_3 => "0.3",
            Self::V1_0 => "1.0",
        }
    }
}
