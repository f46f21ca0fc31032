use a2akit_core::A2AError;
use serde::{Deserialize, Serialize};

use super::trust::TrustedPrefix;

/// What the registry demands of cards. The names are those of EMQX's manual.
///
/// ```
/// use a2akit_broker::{Broker, RegistrySettings};
///
/// let settings = RegistrySettings { max_card_size: 8192, ..RegistrySettings::default() };
/// let builder = Broker::builder("127.0.0.1:1883").settings(settings);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RegistrySettings {
    /// On by default. When it is off, cards are retained unchecked, and no status is set.
    pub enable: bool,
    /// On by default. When it is off, any JSON object is a card.
    pub validate_schema: bool,
    /// The largest card, in bytes. The default is 65,536.
    pub max_card_size: u32,
    /// How many new cards one agent may publish in any minute. The default is 10, and 0 is no limit.
    pub registration_rate_limit: u32,
    /// Whether an extension of the card must have a `jwksUri`. Off by default.
    pub require_security_metadata: bool,
    /// URL prefixes. If there are any, a card's keys must lie under one, and a signed card is
    /// verified with them.
    pub trusted_jkus: Vec<TrustedPrefix>,
    /// Whether the certificate of a server with keys is verified. On by default.
    pub verify_jku_tls: bool,
}

impl Default for RegistrySettings {
    fn default() -> Self {
        Self {
            enable: true,
            validate_schema: true,
            max_card_size: 65_536,
            registration_rate_limit: 10,
            require_security_metadata: false,
            trusted_jkus: Vec::new(),
            verify_jku_tls: true,
        }
    }
}

impl RegistrySettings {
    /// Refuses settings under which no card could be registered.
    pub fn check(&self) -> Result<(), A2AError> {
        match self.max_card_size {
            0 => Err(A2AError::invalid_config("max_card_size must be at least 1")),
            _ => Ok(()),
        }
    }
}
