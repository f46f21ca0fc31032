use std::net::SocketAddr;
use std::sync::Arc;

use a2akit_core::protocol::IDEMPOTENCY_EXTENSION;
use a2akit_core::{A2AError, AgentCard, AgentExtension, ErrorKind};
use tokio::net::ToSocketAddrs;

use crate::engine::Engine;
use crate::http::{self, Reach};
use crate::service::Service;
use crate::storage::{InMemoryStorage, MessageStorage, TaskStorage};
use crate::{AgentExecutor, Authenticator, Limits, LocalAgent, ServerHandle};

/// An agent's server: its executor, its card, and its settings.
///
/// JSON-RPC is served at `/a2a`, and the card at `/.well-known/agent-card.json`. The server fills in
/// the card's interfaces, capabilities and security schemes from what it really serves.
#[must_use = "a server does nothing until it is served or started"]
pub struct A2AServer {
    executor: Box<dyn AgentExecutor>,
    card: AgentCard,
    storage: Option<(Arc<dyn TaskStorage>, Arc<dyn MessageStorage>)>,
    limits: Limits,
    authenticator: Option<Box<dyn Authenticator>>,
    public_url: Option<String>,
    allow_anonymous: bool,
    open_task_list: bool,
    #[cfg(feature = "mqtt")]
    pub(crate) registry: Option<Result<a2akit_mqtt_registry::RegistrationOptions, A2AError>>,
}

impl A2AServer {
    /// A server with the default settings.
    pub fn new(executor: impl AgentExecutor, card: AgentCard) -> Self {
        Self {
            executor: Box::new(executor),
            card,
            storage: None,
            limits: Limits::default(),
            authenticator: None,
            public_url: None,
            allow_anonymous: false,
            open_task_list: false,
            #[cfg(feature = "mqtt")]
            registry: None,
        }
    }

    /// Sets the URL by which callers reach this server, such as `https://agents.example/weather`.
    /// The card then names it. A server behind a proxy needs one.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.public_url = Some(url.into());
        self
    }

    /// Guards every call with an authenticator, and puts its scheme on the card.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.authenticator = Some(Box::new(authenticator));
        self
    }

    /// Lets a server with no authenticator listen on more than loopback.
    pub fn allow_anonymous(mut self) -> Self {
        self.allow_anonymous = true;
        self
    }

    /// Lets anonymous callers list tasks without naming a context, and so see each other's.
    pub fn open_task_list(mut self) -> Self {
        self.open_task_list = true;
        self
    }

    /// Sets the limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets where tasks and messages are kept. The default is an [`InMemoryStorage`].
    pub fn storage<S: TaskStorage + MessageStorage>(mut self, storage: Arc<S>) -> Self {
        self.storage = Some((storage.clone(), storage));
        self
    }

    /// Serves until SIGINT or SIGTERM, and then shuts down. A second signal cuts that short.
    ///
    /// Unless the program has set a `tracing` subscriber, the log goes to standard error, at the
    /// levels that `RUST_LOG` gives.
    pub async fn serve(self, address: impl ToSocketAddrs) -> anyhow::Result<()> {
        crate::handle::serve_until_signalled(self.start(address)).await
    }

    /// Starts serving, and returns once the agent accepts connections and has registered.
    pub async fn start(
        #[allow(unused_mut)] mut self,
        address: impl ToSocketAddrs,
    ) -> Result<ServerHandle, A2AError> {
        let address = http::resolve(address).await?;
        self.check_exposure(address)?;
        let reach = self.reach(address.ip().to_canonical().is_loopback())?;
        #[cfg(feature = "mqtt")]
        let registry = self.registry.take().transpose()?;

        let handle = ServerHandle::listen(Arc::new(self.into_service()), reach, address)?;
        #[cfg(feature = "mqtt")]
        let handle = handle.register(registry).await?;
        Ok(handle)
    }

    /// The agent's routes, to mount in an existing application.
    ///
    /// A router cannot tell where it listens. It answers only to a loopback `Host`, unless it has a
    /// public URL, an authenticator or [`allow_anonymous`](Self::allow_anonymous). It does not
    /// register with a broker.
    pub fn router(self) -> Result<axum::Router, A2AError> {
        #[cfg(feature = "mqtt")]
        if self.registry.is_some() {
            let problem =
                "a router cannot register; use start or serve, or start a Registration beside it";
            return Err(A2AError::new(ErrorKind::InvalidConfig, problem));
        }
        let reach = self.reach(!self.admits_strangers())?;
        Ok(http::router(Arc::new(self.into_service()), reach))
    }

    /// The agent with no socket, for tests.
    pub fn local(self) -> LocalAgent {
        LocalAgent::of(self.into_service())
    }

    fn admits_strangers(&self) -> bool {
        self.allow_anonymous || self.authenticator.is_some()
    }

    fn check_exposure(&self, address: SocketAddr) -> Result<(), A2AError> {
        if address.ip().to_canonical().is_loopback() || self.admits_strangers() {
            return Ok(());
        }
        let problem = format!(
            "anyone who can reach {address} could call this agent: \
             listen on 127.0.0.1, set an authenticator, or say allow_anonymous"
        );
        Err(A2AError::new(ErrorKind::InvalidConfig, problem))
    }

    fn reach(&self, is_local: bool) -> Result<Reach, A2AError> {
        match &self.public_url {
            Some(url) => Reach::public(url),
            None => Ok(if is_local { Reach::Loopback } else { Reach::AnyHost }),
        }
    }

    fn into_service(self) -> Service {
        let mut card = self.card;
        let capabilities = &mut card.capabilities;
        capabilities.streaming.get_or_insert(true);
        capabilities.push_notifications = Some(false);
        capabilities.extended_agent_card = None;
        if !card.has_extension(IDEMPOTENCY_EXTENSION) {
            let description = "A send that repeats an Idempotency-Key header joins the first one.";
            card = card.extension(AgentExtension::new(IDEMPOTENCY_EXTENSION, description));
        }
        for modes in [&mut card.default_input_modes, &mut card.default_output_modes] {
            if modes.is_empty() {
                modes.push("text/plain".to_owned());
            }
        }
        self.authenticator.as_ref().inspect(|authenticator| authenticator.describe(&mut card));

        let (tasks, messages) = self.storage.unwrap_or_else(|| {
            let memory = Arc::new(InMemoryStorage::default());
            (memory.clone(), memory)
        });
        let engine = Engine::new(self.executor, tasks, messages, self.limits);
        Service {
            engine,
            card,
            authenticator: self.authenticator,
            open_task_list: self.open_task_list,
        }
    }
}
