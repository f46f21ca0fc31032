use std::fmt;
use std::str::FromStr;

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::AgentAddress;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc};
use argon2::{Algorithm, Argon2, Params};
use serde::Deserialize;

use crate::topics::is_within;

/// Someone who may connect to the broker.
///
/// ```
/// use a2akit_broker::{Broker, PasswordHash, User};
///
/// let user = User {
///     name: "factory-a".into(),
///     password_hash: PasswordHash::of("s3cret")?,
///     prefix: "com.example/factory-a".parse()?,
/// };
/// let builder = Broker::builder("127.0.0.1:1883").user(user);
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// The MQTT user name.
    pub name: String,
    /// The hash of the MQTT password.
    pub password_hash: PasswordHash,
    /// The addresses that this user may act as.
    pub prefix: AddressPrefix,
}

/// An Argon2 hash in PHC form, which begins with `$argon2id$`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct PasswordHash(Box<phc::PasswordHash>);

impl PasswordHash {
    /// Hashes a password with a fresh salt. This blocks for some tens of milliseconds.
    pub fn of(password: &str) -> Result<Self, A2AError> {
        if password.is_empty() {
            return Err(A2AError::invalid_config("the password is empty"));
        }
        let hash = Argon2::default().hash_password(password.as_bytes()).map_err(|error| {
            A2AError::new(ErrorKind::Internal, format!("the password cannot be hashed: {error}"))
        })?;
        Ok(Self(Box::new(hash)))
    }

    /// The text for a configuration file.
    pub fn expose(&self) -> String {
        self.0.to_string()
    }

    pub(super) fn matches(&self, password: &[u8]) -> bool {
        Argon2::default().verify_password(password, &*self.0).is_ok()
    }
}

impl TryFrom<String> for PasswordHash {
    type Error = A2AError;

    fn try_from(text: String) -> Result<Self, A2AError> {
        let is_argon2 = |hash: &phc::PasswordHash| {
            hash.hash.is_some()
                && hash.algorithm.as_str().parse::<Algorithm>().is_ok()
                && Params::try_from(hash).is_ok()
        };
        // It is not quoted, as it may be the password itself.
        let hash = phc::PasswordHash::new(&text).ok().filter(is_argon2).ok_or_else(|| {
            A2AError::invalid_config("this is no Argon2 hash: make one with `a2actl hash-password`")
        })?;
        Ok(Self(Box::new(hash)))
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("PasswordHash").finish_non_exhaustive()
    }
}

/// `ORG`, `ORG/UNIT`, one whole address, or `*` for every address.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct AddressPrefix(String);

impl AddressPrefix {
    /// Whether it covers all of an address, a unit or an organization.
    pub(super) fn covers(&self, path: &str) -> bool {
        self.0 == "*" || is_within(path, &self.0)
    }
}

impl FromStr for AddressPrefix {
    type Err = A2AError;

    fn from_str(text: &str) -> Result<Self, A2AError> {
        let prefix = text.strip_suffix('/').unwrap_or(text);
        let begins_an_address = |rest| format!("{prefix}{rest}").parse::<AgentAddress>().is_ok();
        if prefix == "*" || ["", "/agent", "/unit/agent"].into_iter().any(begins_an_address) {
            return Ok(Self(prefix.to_owned()));
        }
        Err(A2AError::invalid_config(format!(
            "the prefix {text:?} must be ORG, ORG/UNIT, ORG/UNIT/AGENT or *, each part made of \
             ASCII letters, digits, '.', '_' and '-'"
        )))
    }
}

impl TryFrom<String> for AddressPrefix {
    type Error = A2AError;

    fn try_from(text: String) -> Result<Self, A2AError> {
        text.parse()
    }
}

/// Lets a user use topics beyond those of its agents.
#[derive(Clone, Debug)]
pub(crate) struct TopicGrant {
    pub user: String,
    pub action: TopicAction,
    pub filter: TopicFilter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TopicAction {
    Subscribe,
    Publish,
}

/// A valid MQTT topic filter.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TopicFilter(String);

impl TopicFilter {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for TopicFilter {
    type Error = A2AError;

    fn try_from(text: String) -> Result<Self, A2AError> {
        let is_shared = text.starts_with("$share/");
        if text.is_empty() || is_shared || text.parse::<rmqtt::topic::Topic>().is_err() {
            return Err(A2AError::invalid_config(format!(
                "{text:?} must be an MQTT topic filter such as shop/+/returns or sensors/#, with \
                 no $share/GROUP/ before it"
            )));
        }
        Ok(Self(text))
    }
}
