//! The broker's TOML file.

use std::fmt::Display;
use std::io::{self, Write};
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};

use a2akit_core::A2AError;
use serde::Deserialize;
use toml_edit::{DocumentMut, Item, Table};

use crate::access::{TopicAction, TopicFilter, TopicGrant};
use crate::{AddressPrefix, PasswordHash, RegistrySettings, User};

const REGISTRY_TABLE: &str = "a2a_registry";

/// A broker's configuration file. An unknown key is an error.
///
/// ```toml
/// [a2a_registry]
/// max_card_size = 16384
///
/// [listener]
/// host = "0.0.0.0"
/// tls = { certificate = "broker.pem", key = "broker.key" }
///
/// [[users]]
/// name = "factory-a"
/// password_hash = "$argon2id$v=19$…"
/// prefix = "com.example/factory-a"
/// subscribe = ["sensors/factory-a/#"]
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "ConfigFile")]
#[non_exhaustive]
pub struct BrokerConfig {
    /// What the registry demands of cards.
    pub a2a_registry: RegistrySettings,
    /// Where and how the broker listens.
    pub listener: ListenerConfig,
    /// Who may connect. With none, anyone may.
    pub users: Vec<User>,
    pub(crate) grants: Vec<TopicGrant>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    a2a_registry: RegistrySettings,
    listener: ListenerConfig,
    users: Vec<UserTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserTable {
    name: String,
    password_hash: PasswordHash,
    prefix: AddressPrefix,
    #[serde(default)]
    subscribe: Vec<TopicFilter>,
    #[serde(default)]
    publish: Vec<TopicFilter>,
}

impl From<ConfigFile> for BrokerConfig {
    fn from(ConfigFile { a2a_registry, listener, users }: ConfigFile) -> Self {
        let mut config = Self { a2a_registry, listener, ..Self::default() };
        for UserTable { name, password_hash, prefix, subscribe, publish } in users {
            for (action, filters) in
                [(TopicAction::Subscribe, subscribe), (TopicAction::Publish, publish)]
            {
                for filter in filters {
                    config.grants.push(TopicGrant { user: name.clone(), action, filter });
                }
            }
            config.users.push(User { name, password_hash, prefix });
        }
        config
    }
}

/// The `[listener]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ListenerConfig {
    /// The default is 127.0.0.1.
    pub host: Option<String>,
    /// The default is 1883, or 8883 with TLS.
    pub port: Option<u16>,
    /// Permits listening off loopback with no users.
    pub allow_anonymous: bool,
    /// Permits logins off loopback with no TLS.
    pub allow_plaintext: bool,
    /// How many clients may be connected or have a session waiting. The default is 10,000.
    pub max_clients: Option<NonZeroUsize>,
    /// The bytes for all clients' connections, subscriptions and queues. The default is 512 MiB.
    pub max_client_memory: Option<NonZeroUsize>,
    /// The bytes that may wait for one client. The default is half of `max_client_memory`.
    pub max_queued_bytes: Option<NonZeroUsize>,
    /// The bytes for cards and other retained messages. The default is 256 MiB.
    pub max_retained_bytes: Option<NonZeroUsize>,
    /// The largest packet, in bytes. The default is 64 MiB.
    pub max_packet_size: Option<NonZeroU32>,
    /// The seconds that a new connection has for its TLS handshake and its CONNECT. The default is 30.
    pub connect_timeout: Option<NonZeroU32>,
    /// The seconds that a client may take to read a message. The default is 60.
    pub stall_timeout: Option<NonZeroU32>,
    /// Makes the listener speak TLS, and nothing else.
    pub tls: Option<ServerCertificate>,
}

/// The PEM files of a TLS listener. They are read once, at start.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerCertificate {
    /// The certificate, followed by its chain.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl BrokerConfig {
    /// Reads a file. Paths in it are relative to its folder.
    ///
    /// # Errors
    ///
    /// The file cannot be read, or has a mistake, which is named with its line and column.
    pub fn load(path: &Path) -> Result<Self, A2AError> {
        let text = std::fs::read_to_string(path).map_err(|error| unusable(path, error))?;
        let text = text.trim_start_matches('\u{feff}');
        let mut config: Self = toml_edit::de::from_str(text)
            .map_err(|error| mistake(path, text, error.span(), error.message()))?;
        config.a2a_registry.check().map_err(|error| unusable(path, error))?;
        if let (Some(tls), Some(folder)) = (&mut config.listener.tls, path.parent()) {
            (tls.certificate, tls.key) = (folder.join(&tls.certificate), folder.join(&tls.key));
        }
        Ok(config)
    }

    /// Writes settings into a file, which it creates if need be. Comments and other tables stay.
    pub fn save_settings(path: &Path, settings: &RegistrySettings) -> Result<(), A2AError> {
        settings.check()?;
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| unusable(path, error))?,
        };
        let text = text.trim_start_matches('\u{feff}');
        let mut document = (text.parse::<DocumentMut>())
            .map_err(|error| mistake(path, text, error.span(), error.message()))?;
        let table = document.entry(REGISTRY_TABLE).or_insert(Item::Table(Table::new()));
        let table = (table.as_table_like_mut())
            .ok_or_else(|| unusable(path, format_args!("{REGISTRY_TABLE} is not a table")))?;
        let new = toml_edit::ser::to_document(settings).map_err(|error| unusable(path, error))?;
        for (key, new) in new.iter() {
            let (slot, mut new) = (table.entry(key).or_insert(Item::None), new.clone());
            if let (Some(old), Some(new)) = (slot.as_value(), new.as_value_mut()) {
                *new.decor_mut() = old.decor().clone();
            }
            *slot = new;
        }
        replace(path, &document.to_string()).map_err(|error| unusable(path, error))
    }
}

/// A crash leaves the old file or the new one, never a part.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    if let Ok(old) = std::fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// The parser's own report quotes the line, which may hold a password.
fn mistake(path: &Path, text: &str, span: Option<Range<usize>>, problem: &str) -> A2AError {
    let before = span.and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
    unusable(path, format_args!("line {line}, column {column}: {}", problem.trim()))
}

fn unusable(path: &Path, cause: impl Display) -> A2AError {
    A2AError::invalid_config(format!("{}: {cause}", path.display()))
}
