//! [`A2AServer`]: a server's settings, and the code that builds and starts what they describe.
//!
//! This is the top of the crate. It is the only module that knows both the `host` in front of a
//! [`Handler`] and the `engine` behind it.

mod assembly;
mod engine;
mod handle;
mod observability;
#[cfg(feature = "mqtt")]
mod registry;
mod running;
mod serve;
mod start;
mod triggers;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use a2akit_core::{A2AError, AgentCard, CardSigner};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::net::ToSocketAddrs;

pub use handle::ServerHandle;
pub use running::RunningAgent;

use crate::endpoint::{Access, MemoryBudget, Rate, RateLimit};
use crate::storage::Storage;
use crate::{AgentExecutor, Authenticator, Handler, Layer, Limits, LocalAgent};

/// An agent's server: its executor, its card, and its settings.
///
/// JSON-RPC, in A2A 1.0 and 0.3, is served at `/a2a` and `/`, and REST below `/a2a`. The card is at
/// `/.well-known/agent-card.json`. The server fills in the card's interfaces, capabilities and
/// security schemes from what it really serves.
#[must_use = "a server does nothing until it is served or started"]
pub struct A2AServer {
    logic: Logic,
    card: AgentCard,
    pub(crate) settings: Settings,
}

/// What answers an agent's calls.
enum Logic {
    Executor(Box<dyn AgentExecutor>),
    Handler(Arc<dyn Handler>),
}

/// Work that runs beside an agent. It is `FnOnce`, and the lock only makes it `Sync`.
type Background =
    parking_lot::Mutex<Box<dyn FnOnce(RunningAgent) -> BoxFuture<'static, ()> + Send>>;

/// One agent's settings.
#[derive(Default)]
pub(crate) struct Settings {
    extended_card: Option<AgentCard>,
    signer: Option<CardSigner>,
    pub(crate) storage: Option<Arc<dyn Storage>>,
    pub(crate) limits: Limits,
    access: Access,
    without_v0_3: bool,
    #[cfg(feature = "grpc")]
    advertises_grpc: bool,
    webhook_hosts: Vec<String>,
    records_metrics: bool,
    background: Vec<Background>,
    triggers: crate::trigger::Triggers,
    #[cfg(feature = "mqtt")]
    registry: Option<Result<a2akit_mqtt_registry::RegistrationOptions, A2AError>>,
    host: HostSettings,
}

/// The settings of a whole server, which a mounted agent cannot have.
#[derive(Default)]
struct HostSettings {
    public_url: Option<String>,
    tls_files: Option<(PathBuf, PathBuf)>,
    cors_origins: Vec<String>,
    routes: Option<axum::Router>,
    /// The route `/metrics`, or why there can be none.
    metrics: Option<Result<axum::Router, A2AError>>,
    shutdown_notice: std::time::Duration,
    mounted: Vec<(String, A2AServer)>,
}

impl A2AServer {
    /// A server with the default settings, which runs the executor and keeps its tasks.
    pub fn new(executor: impl AgentExecutor, card: AgentCard) -> Self {
        Self { logic: Logic::Executor(Box::new(executor)), card, settings: Settings::default() }
    }

    /// A server that passes every call to `handler`, which keeps the tasks itself.
    ///
    /// Every setting applies, but for [`storage`](Self::storage),
    /// [`allow_webhook_host`](Self::allow_webhook_host) and the limits on turns and tasks.
    pub fn from_handler(handler: impl Handler, card: AgentCard) -> Self {
        Self { logic: Logic::Handler(Arc::new(handler)), card, settings: Settings::default() }
    }

    /// Sets the URL by which callers reach this server, such as `https://agents.example/weather`.
    /// The card then names it. A server behind a proxy needs one.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.settings.host.public_url = Some(url.into());
        self
    }

    /// Serves HTTPS, with a certificate chain and its private key in PEM files.
    pub fn tls(mut self, certificate_chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.settings.host.tls_files = Some((certificate_chain.into(), key.into()));
        self
    }

    /// Guards every call with an authenticator, and puts its scheme on the card. Where there are
    /// several, any one of them lets a caller in.
    ///
    /// Each has callers of its own. A name belongs to the first authenticator that lists it, or else
    /// to the first that can give any name. From another it gets a prefix: the issuer, as in
    /// `https://login.example#alice`, or else the position, as in `authenticator2#alice`.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.settings.access.authenticators.push(Arc::new(authenticator));
        self
    }

    /// Takes callers with the same name for one caller, whichever authenticators admitted them.
    /// Each authenticator can then speak for the callers of all the others, operators included.
    pub fn share_caller_names(mut self) -> Self {
        self.settings.access.shares_caller_names = true;
        self
    }

    /// Names a caller as an operator, who may list, get, follow, answer and cancel every caller's
    /// tasks. Each of an operator's calls is logged. There are no operators by default.
    pub fn operator(mut self, name: impl Into<String>) -> Self {
        self.settings.access.operators.push(name.into());
        self
    }

    /// Passes every call through a layer. Layers see a call in the order in which they were added.
    pub fn layer(mut self, layer: impl Layer) -> Self {
        self.settings.access.layers.push(Arc::new(layer));
        self
    }

    /// Adds a layer that limits how often each caller may send a message. Past it, the caller gets
    /// 429 with `Retry-After`. Getting, following and cancelling tasks are not limited.
    ///
    /// Anonymous callers are told apart by their IP address. Each replica counts on its own.
    pub fn rate_limit(self, rate: Rate) -> Self {
        self.layer(RateLimit::new(rate))
    }

    /// Lets web pages of these origins, such as `https://app.example`, call the agent.
    pub fn cors(mut self, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.host.cors_origins.extend(origins.into_iter().map(Into::into));
        self
    }

    /// Serves further routes on the agent's port, where no agent or probe has the path.
    ///
    /// They share its TLS, CORS and check of `Host`. Its authenticators and layers do not guard them.
    pub fn routes(mut self, routes: axum::Router) -> Self {
        let earlier = self.settings.host.routes.take().unwrap_or_default();
        self.settings.host.routes = Some(earlier.merge(routes));
        self
    }

    /// Runs `work` in a task of its own once the agent has started, and drops it at shutdown.
    ///
    /// This gives a program that calls [`serve`](Self::serve) what a [`ServerHandle`] has: it can
    /// call the agent, replace its card and mount others. An error is logged.
    pub fn while_running<Work>(
        mut self,
        work: impl FnOnce(RunningAgent) -> Work + Send + 'static,
    ) -> Self
    where
        Work: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let log = |result: anyhow::Result<()>| {
            if let Err(cause) = result {
                let cause = format!("{cause:#}");
                tracing::error!("background work failed: {}", a2akit_core::printable(&cause));
            }
        };
        self.settings
            .background
            .push(Background::new(Box::new(move |agent| work(agent).map(log).boxed())));
        self
    }

    /// Sets a fuller card that only authenticated callers can get.
    pub fn extended_card(mut self, card: AgentCard) -> Self {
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
        self.settings.access.allows_anonymous = true;
        self
    }

    /// Lets anonymous callers list tasks without naming a context, and so see each other's.
    pub fn open_task_list(mut self) -> Self {
        self.settings.access.has_open_task_list = true;
        self
    }

    /// Lets webhooks go to this host name or IP address, although it is not public.
    pub fn allow_webhook_host(mut self, host: impl Into<String>) -> Self {
        self.settings.webhook_hosts.push(host.into());
        self
    }

    /// Lists gRPC on the card that callers fetch by URL. Google ADK then refuses that card. gRPC is
    /// served either way, and the broker's card lists it.
    #[cfg(feature = "grpc")]
    pub fn advertise_grpc(mut self) -> Self {
        self.settings.advertises_grpc = true;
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
    /// It has its own card, registration, tasks and settings. It shares this server's public URL,
    /// TLS and CORS, and its calls pass this agent's layers before its own. It takes this agent's
    /// authenticators and operators, unless it has an authenticator or allows anonymous callers.
    ///
    /// A name may have several segments, as `sales/europe` has.
    pub fn mount(mut self, name: impl Into<String>, agent: A2AServer) -> Self {
        self.settings.host.mounted.push((name.into(), agent));
        self
    }

    /// Serves until SIGINT or SIGTERM, and then shuts down. A second signal cuts that short.
    ///
    /// Unless the program has set a `tracing` subscriber, the log goes to standard error, at the
    /// levels that `RUST_LOG` gives. With the feature `otlp`, spans then go to the collector that
    /// `OTEL_EXPORTER_OTLP_ENDPOINT` names. The process's soft limit on open files is raised.
    pub async fn serve(self, address: impl ToSocketAddrs) -> anyhow::Result<()> {
        serve::serve_until_signalled(self.card.name.clone(), self.start(address)).await
    }

    /// Starts serving, and returns once the agent accepts connections and has registered.
    pub async fn start(self, address: impl ToSocketAddrs) -> Result<ServerHandle, A2AError> {
        self.listen(Some(crate::host::resolve(address).await?)).await
    }

    /// The agent's routes, to mount in an existing application.
    ///
    /// A router cannot tell where it listens. It answers only to a loopback `Host`, unless it has a
    /// public URL, an authenticator or [`allow_anonymous`](Self::allow_anonymous).
    ///
    /// Listening and stopping are the application's, and with them the health probes,
    /// [`header_timeout`](Limits::header_timeout) and [`shutdown_grace`](Limits::shutdown_grace).
    /// So is the path `/`. A server with TLS, a registry, a shutdown notice, further routes or
    /// background work is refused.
    pub fn router(self) -> Result<axum::Router, A2AError> {
        self.into_router()
    }

    /// The agent with no socket, for tests.
    pub fn local(self) -> LocalAgent {
        let budget = MemoryBudget::new(self.settings.limits.in_flight_bytes);
        LocalAgent::of(self.build_unchecked(None, budget).endpoint)
    }
}

impl fmt::Debug for A2AServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("A2AServer").field("name", &self.card.name).finish_non_exhaustive()
    }
}
