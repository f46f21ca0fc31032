//! A server's settings.

mod assembly;

use std::path::PathBuf;
use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard, CardSigner};
use tokio::net::ToSocketAddrs;

use crate::storage::Storage;
use crate::{AgentExecutor, Authenticator, Limits, LocalAgent, ServerHandle};

/// An agent's server: its executor, its card, and its settings.
///
/// JSON-RPC, in A2A 1.0 and 0.3, is served at `/a2a` and REST below that. The card is at
/// `/.well-known/agent-card.json`. The server fills in the card's interfaces, capabilities and
/// security schemes from what it really serves.
#[must_use = "a server does nothing until it is served or started"]
pub struct A2AServer {
    executor: Box<dyn AgentExecutor>,
    pub(crate) card: AgentCard,
    pub(crate) settings: Settings,
}

#[derive(Default)]
pub(crate) struct Settings {
    extended_card: Option<AgentCard>,
    signer: Option<CardSigner>,
    pub(crate) storage: Option<Arc<dyn Storage>>,
    limits: Limits,
    authenticators: Vec<Arc<dyn Authenticator>>,
    public_url: Option<String>,
    tls_files: Option<(PathBuf, PathBuf)>,
    allow_anonymous: bool,
    open_task_list: bool,
    without_v0_3: bool,
    webhook_hosts: Vec<String>,
    mounted: Vec<(String, A2AServer)>,
    pub(crate) watching: crate::telemetry::Watching,
    #[cfg(feature = "mqtt")]
    pub(crate) registry: Option<Result<a2akit_mqtt_registry::RegistrationOptions, A2AError>>,
}

impl A2AServer {
    /// A server with the default settings.
    pub fn new(executor: impl AgentExecutor, mut card: AgentCard) -> Self {
        executor.describe(&mut card);
        Self { executor: Box::new(executor), card, settings: Settings::default() }
    }

    /// Sets the URL by which callers reach this server, such as `https://agents.example/weather`.
    /// The card then names it. A server behind a proxy needs one.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.settings.public_url = Some(url.into());
        self
    }

    /// Serves HTTPS, with a certificate chain and its private key in PEM files.
    pub fn tls(mut self, certificate_chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.settings.tls_files = Some((certificate_chain.into(), key.into()));
        self
    }

    /// Guards every call with an authenticator, and puts its scheme on the card. Where there are
    /// several, any one of them lets a caller in.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.settings.authenticators.push(Arc::new(authenticator));
        self
    }

    /// Sets a fuller card that only authenticated callers can get.
    pub fn extended_card(mut self, mut card: AgentCard) -> Self {
        self.executor.describe(&mut card);
        self.settings.extended_card = Some(card);
        self
    }

    /// Signs every rendering of the card. A signed card needs a [`public_url`](Self::public_url), as
    /// it must not vouch for an address that came in a request.
    pub fn sign_card(mut self, signer: CardSigner) -> Self {
        self.settings.signer = Some(signer);
        self
    }

    /// Lets a server with no authenticator listen on more than loopback.
    pub fn allow_anonymous(mut self) -> Self {
        self.settings.allow_anonymous = true;
        self
    }

    /// Lets anonymous callers list tasks without naming a context, and so see each other's.
    pub fn open_task_list(mut self) -> Self {
        self.settings.open_task_list = true;
        self
    }

    /// Lets webhooks go to this host name or IP address, although it is not public.
    pub fn allow_webhook_host(mut self, host: impl Into<String>) -> Self {
        self.settings.webhook_hosts.push(host.into());
        self
    }

    /// Switches A2A 0.3 off, which leaves the card pure 1.0 for everyone.
    pub fn without_v0_3(mut self) -> Self {
        self.settings.without_v0_3 = true;
        self
    }

    /// Sets the limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Sets where tasks and messages are kept. The default is an
    /// [`InMemoryStorage`](crate::storage::InMemoryStorage).
    pub fn storage(mut self, storage: Arc<dyn Storage>) -> Self {
        self.settings.storage = Some(storage);
        self
    }

    /// Serves a further agent under the path `/name`, and as the tenant `name` at this one's URL.
    ///
    /// It has its own card, registration, tasks and settings. It shares this server's public URL and
    /// TLS, and its authenticators unless it has some of its own or allows anonymous callers.
    pub fn mount(mut self, name: impl Into<String>, agent: A2AServer) -> Self {
        self.settings.mounted.push((name.into(), agent));
        self
    }

    /// Serves until SIGINT or SIGTERM, and then shuts down. A second signal cuts that short.
    ///
    /// Unless the program has set a `tracing` subscriber, the log goes to standard error, at the
    /// levels that `RUST_LOG` gives. With the feature `otlp`, spans then go to the collector that
    /// `OTEL_EXPORTER_OTLP_ENDPOINT` names. The process's soft limit on open files is raised.
    pub async fn serve(self, address: impl ToSocketAddrs) -> anyhow::Result<()> {
        crate::signals::serve_until_signalled(self.card.name.clone(), self.start(address)).await
    }

    /// Starts serving, and returns once the agent accepts connections and has registered.
    pub async fn start(self, address: impl ToSocketAddrs) -> Result<ServerHandle, A2AError> {
        self.listen(Some(crate::http::resolve(address).await?)).await
    }

    /// The agent's routes, to mount in an existing application.
    ///
    /// A router cannot tell where it listens. It answers only to a loopback `Host`, unless it has a
    /// public URL, an authenticator or [`allow_anonymous`](Self::allow_anonymous).
    ///
    /// Listening and stopping are the application's, and with them the health probes,
    /// [`header_timeout`](Limits::header_timeout) and [`shutdown_grace`](Limits::shutdown_grace).
    /// A server with TLS, a registry or a shutdown notice is refused.
    pub fn router(self) -> Result<axum::Router, A2AError> {
        self.into_router()
    }

    /// The agent with no socket, for tests.
    pub fn local(self) -> LocalAgent {
        LocalAgent::of(self.into_service())
    }
}
