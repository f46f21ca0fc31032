use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use a2akit_core::A2AError;

use crate::access::{TopicAction, TopicFilter, TopicGrant};
use crate::limits::Limits;
use crate::{Broker, BrokerConfig, ListenerConfig, RegistrySettings, ServerCertificate, User};

/// The settings of a [`Broker`] that has not started yet.
///
/// ```no_run
/// # async fn example() -> Result<(), a2akit_core::A2AError> {
/// let broker = a2akit_broker::Broker::builder("127.0.0.1:1883").data_dir("cards").start().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use = "nothing listens until `start` is called"]
pub struct BrokerBuilder {
    address: String,
    allow_anonymous: bool,
    allow_plaintext: bool,
    pub(crate) settings: RegistrySettings,
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) tls: Option<ServerCertificate>,
    pub(crate) users: Vec<User>,
    /// A malformed filter is reported at the start.
    pub(crate) grants: Vec<Result<TopicGrant, A2AError>>,
}

impl From<BrokerConfig> for BrokerBuilder {
    fn from(BrokerConfig { a2a_registry, listener, users, grants }: BrokerConfig) -> Self {
        let port = listener.port.unwrap_or(if listener.tls.is_some() { 8883 } else { 1883 });
        let address = match listener.host.as_deref().unwrap_or("127.0.0.1") {
            ipv6 if ipv6.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{ipv6}]:{port}"),
            host => format!("{host}:{port}"),
        };
        let seconds = |seconds: NonZeroU32| Duration::from_secs(seconds.get().into());
        let default = Limits::DEFAULT;
        let limits = Limits {
            max_packet_size: listener.max_packet_size.map_or(default.max_packet_size, u32::from),
            connect_timeout: listener.connect_timeout.map_or(default.connect_timeout, seconds),
            stall_timeout: listener.stall_timeout.map_or(default.stall_timeout, seconds),
            max_clients: listener.max_clients.map_or(default.max_clients, usize::from),
            max_retained_bytes: listener
                .max_retained_bytes
                .map_or(default.max_retained_bytes, usize::from),
            max_client_memory: listener.max_client_memory.map(usize::from),
            max_queued_bytes: listener.max_queued_bytes.map(usize::from),
        };
        let ListenerConfig { allow_anonymous, allow_plaintext, tls, .. } = listener;
        Self {
            address,
            allow_anonymous,
            allow_plaintext,
            settings: a2a_registry,
            data_dir: None,
            limits,
            tls,
            users,
            grants: grants.into_iter().map(Ok).collect(),
        }
    }
}

impl BrokerBuilder {
    pub(crate) fn new(address: String) -> Self {
        Self { address, ..BrokerConfig::default().into() }
    }

    /// Sets what the registry demands of cards.
    pub fn settings(mut self, settings: RegistrySettings) -> Self {
        self.settings = settings;
        self
    }

    /// Keeps cards in this folder. A card or a delete is acknowledged only once it is on disk.
    pub fn data_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(folder.into());
        self
    }

    /// Sets the largest packet. The default is 64 MiB. A CONNECT never has more than 256 KiB.
    pub fn max_packet_size(mut self, bytes: NonZeroU32) -> Self {
        self.limits.max_packet_size = bytes.get();
        self
    }

    /// Sets how long a new connection has for its TLS handshake and its CONNECT. The default is 30 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.limits.connect_timeout = timeout;
        self
    }

    /// Sets how long a client may take to read a message before it is cut off. The default is 60 s.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.limits.stall_timeout = timeout;
        self
    }

    /// Sets how many clients may be connected or have a session waiting. The default is 10,000.
    pub fn max_clients(mut self, count: NonZeroUsize) -> Self {
        self.limits.max_clients = count.get();
        self
    }

    /// Sets the memory for all clients' connections, subscriptions and queues. The default is
    /// 512 MiB, or eight times [`max_packet_size`](Self::max_packet_size) if that is more.
    pub fn max_client_memory(mut self, bytes: NonZeroUsize) -> Self {
        self.limits.max_client_memory = Some(bytes.get());
        self
    }

    /// Sets how much may wait for one client. The default is half of
    /// [`max_client_memory`](Self::max_client_memory).
    pub fn max_queued_bytes(mut self, bytes: NonZeroUsize) -> Self {
        self.limits.max_queued_bytes = Some(bytes.get());
        self
    }

    /// Sets the memory for cards and other retained messages. The default is 256 MiB.
    pub fn max_retained_bytes(mut self, bytes: NonZeroUsize) -> Self {
        self.limits.max_retained_bytes = bytes.get();
        self
    }

    /// Speaks TLS, with a certificate chain and a key from PEM files.
    pub fn tls(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls = Some(ServerCertificate { certificate: certificate.into(), key: key.into() });
        self
    }

    /// Adds a user. Once there is one, every client must log in, and is held to the A2A topics.
    pub fn user(mut self, user: User) -> Self {
        self.users.push(user);
        self
    }

    /// Lets a user also subscribe to whatever lies within a topic filter, such as `shop/+/returns`.
    pub fn allow_subscribe(self, user: impl Into<String>, filter: impl Into<String>) -> Self {
        self.grant(user.into(), TopicAction::Subscribe, filter.into())
    }

    /// Lets a user also publish to the topics that a filter matches.
    pub fn allow_publish(self, user: impl Into<String>, filter: impl Into<String>) -> Self {
        self.grant(user.into(), TopicAction::Publish, filter.into())
    }

    fn grant(mut self, user: String, action: TopicAction, filter: String) -> Self {
        let filter = TopicFilter::try_from(filter);
        self.grants.push(filter.map(|filter| TopicGrant { user, action, filter }));
        self
    }

    /// Permits logins off loopback with no TLS, where the network can read the passwords.
    pub fn allow_plaintext(mut self, allow: bool) -> Self {
        self.allow_plaintext = allow;
        self
    }

    /// Permits listening off loopback with no users, where anyone can take any address.
    pub fn allow_anonymous(mut self, allow: bool) -> Self {
        self.allow_anonymous = allow;
        self
    }

    /// Starts the broker, and returns once it accepts connections.
    ///
    /// # Errors
    ///
    /// The address is malformed or cannot be bound, a file or a setting cannot be used, or it would
    /// listen off loopback with neither users nor [`allow_anonymous`](Self::allow_anonymous), or
    /// with users but neither TLS nor [`allow_plaintext`](Self::allow_plaintext).
    pub async fn start(self) -> Result<Broker, A2AError> {
        let address = self.resolve().await?;
        self.check_exposure(address)?;
        self.settings.check()?;
        self.limits.check()?;
        Broker::spawn(address, self).await
    }

    async fn resolve(&self) -> Result<SocketAddr, A2AError> {
        let invalid = |cause: &dyn std::fmt::Display| {
            let message = format!(
                "the broker cannot listen on {:?} ({cause}): write HOST:PORT, such as 127.0.0.1:1883",
                self.address
            );
            A2AError::invalid_config(message)
        };
        let found = tokio::net::lookup_host(&self.address).await.map_err(|e| invalid(&e))?;
        // `localhost` has both families, and more clients try IPv4.
        found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| invalid(&"the host has no address"))
    }

    fn check_exposure(&self, address: SocketAddr) -> Result<(), A2AError> {
        if address.ip().to_canonical().is_loopback() {
            Ok(())
        } else if self.users.is_empty() && !self.allow_anonymous {
            Err(A2AError::invalid_config(format!(
                "the broker has no users, so anyone who reaches {address} could replace any \
                 card: add users, listen on 127.0.0.1, or set `allow_anonymous`"
            )))
        } else if !self.users.is_empty() && self.tls.is_none() && !self.allow_plaintext {
            Err(A2AError::invalid_config(format!(
                "passwords would reach {address} unencrypted: set `tls`, listen on 127.0.0.1, or \
                 on a network that you trust, set `allow_plaintext`"
            )))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listening_off_loopback_takes_users_or_allow_anonymous() {
        let check = |address: &str, allow| {
            let builder = Broker::builder(address).allow_anonymous(allow);
            builder.check_exposure(address.parse().unwrap())
        };
        for open in ["0.0.0.0:1883", "[::]:1883", "192.0.2.1:1883"] {
            assert!(check(open, false).unwrap_err().to_string().contains("allow_anonymous"));
            check(open, true).unwrap();
        }
        for loopback in ["127.0.0.1:1883", "[::1]:1883", "[::ffff:127.0.0.1]:1883"] {
            check(loopback, false).unwrap();
        }
    }

    #[test]
    fn passwords_off_loopback_take_tls_or_allow_plaintext() {
        let password_hash = crate::PasswordHash::of("s3cret").unwrap();
        let user = User { name: "ops".into(), password_hash, prefix: "*".parse().unwrap() };
        let (builder, open) = (Broker::builder("").user(user), ([0, 0, 0, 0], 1883).into());
        let error = builder.clone().allow_anonymous(true).check_exposure(open).unwrap_err();
        assert!(error.message().contains("allow_plaintext"), "{error}");
        builder.check_exposure(([127, 0, 0, 1], 1883).into()).unwrap();
        builder.clone().allow_plaintext(true).check_exposure(open).unwrap();
        builder.tls("broker.pem", "broker.key").check_exposure(open).unwrap();
    }
}
