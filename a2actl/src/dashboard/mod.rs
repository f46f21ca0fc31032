//! The web dashboard, and the admin API beside it.

mod admin_api;
mod agents;
mod assets;
mod body;
mod chat;
mod error;
mod feed;
mod guard;
mod listener;
mod settings;

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use a2akit_broker::Broker;
use a2akit_client::{A2AClient, ClientBuilder};
use a2akit_core::{A2AError, Secret};
use a2akit_mqtt_registry::BrokerOptions;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tokio::net::{TcpListener, lookup_host};
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::admin_api::CARD_NOT_FOUND;
pub(crate) use self::chat::CHAT_UNIT;
use self::chat::Reach;
use self::feed::Feed;
use crate::source::{Following, Source};

/// A running dashboard. Dropping it stops it.
#[must_use = "the dashboard stops when this is dropped"]
pub struct Dashboard {
    local_addr: SocketAddr,
    made_up_token: Option<Secret>,
    _stop: DropGuard,
}

/// The settings of a [`Dashboard`] that has not started yet.
#[must_use = "nothing listens until `start` is called"]
pub struct DashboardBuilder {
    source: Source,
    reach: Reach,
    client: ClientBuilder,
    token: Option<Secret>,
    config_file: Option<PathBuf>,
    allow_plaintext: bool,
}

/// What every handler shares.
struct Shared {
    source: Source,
    feed: Feed,
    reach: Reach,
    client: ClientBuilder,
    token: Secret,
    is_on_loopback: bool,
    /// Locked while settings are saved, so that the file and the broker end up with the same ones.
    config_file: Mutex<Option<PathBuf>>,
}

type State = axum::extract::State<Arc<Shared>>;

impl Dashboard {
    /// A dashboard with settings and an admin API, for a broker in this process.
    pub fn of(broker: &Broker) -> DashboardBuilder {
        let is_open = !broker.has_users() && broker.url().starts_with("mqtt://");
        let builder = DashboardBuilder::new(Source::Embedded(broker.registry().clone()));
        if is_open { builder.chat_through(broker.url()) } else { builder }
    }

    /// A dashboard for any broker, reached over MQTT.
    pub fn of_remote(broker: impl Into<BrokerOptions>) -> DashboardBuilder {
        DashboardBuilder::new(Source::Mqtt(broker.into()))
    }

    /// The base URL on this machine, of both the page and the admin API.
    pub fn url(&self) -> String {
        let mut address = self.local_addr;
        if address.ip().is_unspecified() {
            address.set_ip(match address.ip() {
                IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        format!("http://{address}")
    }

    /// The link to open. It holds the token if that was made up. Otherwise the page asks for it.
    pub fn link(&self) -> String {
        let fragment = self.made_up_token.as_ref().map(|it| format!("#token={}", it.expose()));
        format!("{}/{}", self.url(), fragment.unwrap_or_default())
    }
}

impl fmt::Debug for Dashboard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Dashboard").field(&self.local_addr).finish()
    }
}

impl DashboardBuilder {
    pub(crate) fn new(source: Source) -> Self {
        // Someone is waiting, and can press Send again.
        let client = A2AClient::builder().retries(1);
        Self {
            source,
            reach: Reach::Endpoints,
            client,
            token: None,
            config_file: None,
            allow_plaintext: false,
        }
    }

    /// Sets the token. By default, each start makes one up.
    pub fn token(mut self, token: impl Into<Secret>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Trusts the certificate authorities in this PEM file for agents, beside the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.client = self.client.ca_file(path);
        self
    }

    /// Says how the chat connects to a broker in this process that has users or TLS, to call the
    /// agents that listen only there. The user's prefix must cover `a2actl/dashboard`.
    pub fn chat_through(mut self, broker: impl Into<BrokerOptions>) -> Self {
        self.reach = Reach::Broker(broker.into());
        self
    }

    /// Saves changed settings into this TOML file. Without one, they last until the broker stops.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config_file = Some(path.into());
        self
    }

    /// Permits listening off loopback. The dashboard has no TLS, so the network can read its token.
    pub fn allow_plaintext(mut self, allow: bool) -> Self {
        self.allow_plaintext = allow;
        self
    }

    /// Starts listening on `HOST:PORT`. Port 0 takes any free port.
    ///
    /// # Errors
    ///
    /// The token is unfit for a header, the port cannot be bound, the registry cannot be read, or
    /// the address is off loopback without [`allow_plaintext`](Self::allow_plaintext).
    pub async fn start(self, address: impl Display) -> Result<Dashboard, A2AError> {
        let is_made_up = self.token.is_none();
        let token = self.token.unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string().into());
        if token.is_empty()
            || token.expose().contains(|it: char| !it.is_ascii_graphic() || it == ':')
        {
            return Err(A2AError::invalid_config(
                "the admin token must be ASCII, with no space and no colon",
            ));
        }
        let address = address.to_string();
        let cannot_listen = |error| {
            A2AError::invalid_config(format!(
                "the dashboard cannot listen on {address}, so choose another host or port: {error}"
            ))
        };
        let resolved: Vec<_> = lookup_host(&address).await.map_err(cannot_listen)?.collect();
        if !self.allow_plaintext && !resolved.iter().all(|it| it.ip().to_canonical().is_loopback())
        {
            return Err(A2AError::invalid_config(format!(
                "the admin token would reach {address} unencrypted: listen on 127.0.0.1 behind a \
                 TLS proxy, or on a network that you trust, give --allow-plaintext"
            )));
        }
        let listener = TcpListener::bind(&resolved[..]).await.map_err(cannot_listen)?;
        let local_addr = listener.local_addr().map_err(cannot_listen)?;

        let stop = CancellationToken::new();
        let Following { first, later, directory } = self.source.follow().await?;
        let shared = Shared {
            feed: Feed::start(first, later, stop.clone()),
            reach: directory.map_or(self.reach, Reach::Directory),
            source: self.source,
            client: self.client,
            token: token.clone(),
            is_on_loopback: local_addr.ip().to_canonical().is_loopback(),
            config_file: Mutex::new(self.config_file),
        };
        tokio::spawn(listener::serve(listener, router(Arc::new(shared)), stop.clone()));
        let made_up_token = is_made_up.then_some(token);
        Ok(Dashboard { local_addr, made_up_token, _stop: stop.drop_guard() })
    }
}

fn router(shared: Arc<Shared>) -> Router {
    let admin_card = get(admin_api::get).post(admin_api::register).delete(admin_api::delete);
    Router::new()
        .route("/api/v5/a2a/cards/list", get(admin_api::list))
        .route("/api/v5/a2a/cards/card/{org}/{unit}/{agent}", admin_card)
        .route("/api/ui/agents", get(agents::list))
        .route("/api/ui/card", get(agents::get).post(agents::register).delete(agents::delete))
        .route("/api/ui/settings", get(settings::get).put(settings::put))
        .route("/api/ui/send", post(chat::send))
        .route("/api/ui/cancel", post(chat::cancel))
        .route_layer(middleware::from_fn_with_state(shared.clone(), guard::require_token))
        .fallback_service(get(assets::serve))
        .layer(middleware::from_fn_with_state(shared.clone(), guard::confine))
        .with_state(shared)
}
