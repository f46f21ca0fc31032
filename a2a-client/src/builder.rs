use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::protocol::Version;
use a2akit_core::{KeySet, Secret, json};

use crate::credentials::{CredentialProvider, FixedCredentials, Scoped};

/// The settings of an [`A2AClient`](crate::A2AClient).
///
/// ```no_run
/// # async fn run() -> Result<(), a2akit_core::A2AError> {
/// let client = a2akit_client::A2AClient::builder()
///     .bearer_token("https://agents.example", "s3cret")
///     .connect("https://agents.example/weather")
///     .await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it connects"]
pub struct ClientBuilder {
    pub(crate) credentials: Vec<Scoped>,
    pub(crate) extensions: Vec<String>,
    pub(crate) binding: Option<String>,
    pub(crate) version: Option<Version>,
    pub(crate) card_keys: Option<Arc<KeySet>>,
    pub(crate) ca_file: Option<PathBuf>,
    /// The files of a certificate chain and its key.
    pub(crate) client_certificate: Option<[PathBuf; 2]>,
    pub(crate) http_client: Option<reqwest::Client>,
    pub(crate) headers: Vec<(String, Secret)>,
    pub(crate) timeout: Duration,
    pub(crate) retries: usize,
    pub(crate) resume_timeout: Duration,
    pub(crate) reply_bytes: usize,
    pub(crate) json_depth: usize,
    #[cfg(feature = "mqtt")]
    pub(crate) discovery_timeout: Duration,
    #[cfg(feature = "mqtt")]
    pub(crate) trusts_broker: bool,
    #[cfg(feature = "mqtt")]
    pub(crate) mqtt_timeouts: a2akit_mqtt_registry::calls::CallTimeouts,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            credentials: Vec::new(),
            extensions: Vec::new(),
            binding: None,
            version: None,
            card_keys: None,
            ca_file: None,
            client_certificate: None,
            http_client: None,
            headers: Vec::new(),
            timeout: Duration::from_secs(30),
            retries: 5,
            resume_timeout: Duration::from_secs(30),
            reply_bytes: 384 << 20,
            json_depth: json::Bounds::default().depth,
            #[cfg(feature = "mqtt")]
            discovery_timeout: Duration::from_secs(5),
            #[cfg(feature = "mqtt")]
            trusts_broker: false,
            #[cfg(feature = "mqtt")]
            mqtt_timeouts: Default::default(),
        }
    }
}

impl ClientBuilder {
    pub(crate) fn json_bounds(&self) -> json::Bounds {
        // The envelope and the task add levels around the data. And the estimate of memory takes
        // each part for a map, which is five times too much for a task of many chunks.
        json::Bounds {
            depth: self.json_depth.saturating_add(16),
            memory: self.reply_bytes.saturating_mul(4),
        }
    }

    /// Sends credentials to the agents in `scope`, and to no other, whatever a card or a redirect
    /// says. The first scope that fits is used.
    ///
    /// A scope is an origin, such as `https://agents.example`, or the start of addresses on the
    /// broker, such as `com.example/` or `com.example/billing`.
    /// The latter trusts whoever may register there.
    pub fn credentials(
        mut self,
        scope: impl Into<String>,
        provider: impl CredentialProvider,
    ) -> Self {
        self.credentials.push(Scoped(scope.into(), Arc::new(provider)));
        self
    }

    /// Sends a fixed bearer token, as [`credentials`](Self::credentials) does.
    pub fn bearer_token(self, scope: impl Into<String>, token: impl Into<Secret>) -> Self {
        self.credentials(scope, FixedCredentials::bearer(token))
    }

    /// Uses only this binding, such as [`protocol::REST`](a2akit_core::protocol::REST). The default
    /// is the card's first that this client speaks.
    pub fn binding(mut self, binding: impl Into<String>) -> Self {
        self.binding = Some(binding.into());
        self
    }

    /// Uses only this version of A2A. The default is 1.0, or 0.3 with an agent that has nothing else.
    pub fn version(mut self, version: Version) -> Self {
        self.version = Some(version);
        self
    }

    /// Asks for an extension in every call.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.extensions.push(uri.into());
        self
    }

    /// Uses only cards that one of these keys has signed.
    pub fn verify_cards(mut self, keys: KeySet) -> Self {
        self.card_keys = Some(Arc::new(keys));
        self
    }

    /// Trusts the certificate authorities in this PEM file, beside the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(path.into());
        self
    }

    /// Shows this certificate to servers that ask for one (mutual TLS). Both files are PEM, and they
    /// may be the same file.
    pub fn client_certificate(
        mut self,
        chain: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        self.client_certificate = Some([chain.into(), key.into()]);
        self
    }

    /// Makes HTTP requests with a client of your own, for its proxy, DNS or TLS settings. It takes
    /// the place of [`ca_file`](Self::ca_file) and [`client_certificate`](Self::client_certificate).
    ///
    /// Build it with `redirect(Policy::none())`, or a redirect can take an API key to another
    /// origin, and with no total time-out, which would cut streams. gRPC without TLS does not use it.
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.http_client = Some(client);
        self
    }

    /// Sends a header with every request, to any agent. It is not for credentials.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// How long an answer that needs no work from the agent may stall. The default is 30 s.
    ///
    /// Sends and streams have no time-out, as an agent may be quiet for minutes. But a stream whose
    /// server sends keep-alives counts as broken once three are missing and this time has passed.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How often a call is tried again where that is safe. The default is 5, over about 4 s.
    pub fn retries(mut self, retries: usize) -> Self {
        self.retries = retries;
        self
    }

    /// How long a broken stream tries to reach its task again. The default is 30 s.
    pub fn resume_timeout(mut self, timeout: Duration) -> Self {
        self.resume_timeout = timeout;
        self
    }

    /// The largest reply or event, and the largest task that a stream may build. The default is 384 MiB.
    pub fn reply_bytes(mut self, bytes: usize) -> Self {
        self.reply_bytes = bytes;
        self
    }

    /// How deep the data in a reply may nest. The default is 128.
    pub fn json_depth(mut self, levels: usize) -> Self {
        self.json_depth = levels;
        self
    }
}
