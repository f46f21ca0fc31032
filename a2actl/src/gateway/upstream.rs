//! The clients by which the gateway calls agents: where they may connect, and what they send along.

use std::sync::Arc;
use std::time::Duration;

use a2akit_client::{
    A2AClient, AgentCardResolver, ClientBuilder, FixedCredentials, FoundAgent, Network,
};
use a2akit_core::{A2AError, AgentInterface, ErrorKind, protocol};
use a2akit_mqtt_registry::{AgentAddress, AgentEntry, Directory};
use a2akit_server::{AddressGuard, CallInfo};
use async_trait::async_trait;
use axum::http::header::AUTHORIZATION;

use super::cards::is_relayed;

/// Counts the gateways that a call has passed, as a card can name the gateway's own URL.
const HOPS_HEADER: &str = "a2akit-gateway-hops";
const MAX_HOPS: u32 = 4;
/// The most that one agent's reply, or the task that its stream builds, may take.
const REPLY_BYTES: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than servers keep an idle connection, so that a request never races its closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Upstream {
    /// Has the gateway's own credentials, and the one HTTP client that all calls share.
    settings: ClientBuilder,
    guard: Arc<AddressGuard>,
    /// The scopes to which a caller's own `Authorization` goes on.
    forwarded_scopes: Vec<String>,
}

impl Upstream {
    pub fn new(
        settings: ClientBuilder,
        guard: AddressGuard,
        authorities: Vec<reqwest::Certificate>,
        forwarded_scopes: Vec<String>,
    ) -> Result<Self, A2AError> {
        let guard = Arc::new(guard);
        // A proxy or a redirect would take a request past the guard.
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .dns_resolver(guard.clone())
            .tls_certs_merge(authorities)
            .http1_only()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build()
            .map_err(|cause| {
                A2AError::invalid_config("HTTP cannot be set up").with_source(cause)
            })?;
        // Retries are the caller's, or they would multiply.
        let settings = settings.http_client(http).retries(0).reply_bytes(REPLY_BYTES);
        let upstream = Self { settings, guard, forwarded_scopes };
        // This finds a scope that is wrong now, and not at the first call.
        Network::new(upstream.with_authorization(Some("")))?;
        Ok(upstream)
    }

    fn with_authorization(&self, authorization: Option<&str>) -> ClientBuilder {
        let mut settings = self.settings.clone();
        if let Some(value) = authorization {
            for scope in &self.forwarded_scopes {
                settings =
                    settings.credentials(scope, FixedCredentials::api_key("Authorization", value));
            }
        }
        settings
    }

    /// A client for one call to one agent. Making it opens no connection.
    pub(super) async fn client(
        &self,
        directory: &Directory,
        address: &AgentAddress,
        call: &CallInfo,
    ) -> Result<A2AClient, A2AError> {
        let header = |name: &str| call.headers().get(name).and_then(|value| value.to_str().ok());
        let hops: u32 = header(HOPS_HEADER).and_then(|hops| hops.parse().ok()).unwrap_or(0);
        if hops >= MAX_HOPS {
            let problem = format!(
                "the call has passed the limit of {MAX_HOPS} gateways: the card of {address} may \
                 name the gateway itself"
            );
            return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
        }
        let agent = registered(directory, address)?;
        let extensions: Vec<String> = (agent.card().capabilities.extensions.iter())
            .filter(|extension| is_relayed(extension) && call.uses_extension(&extension.uri))
            .map(|extension| extension.uri.clone())
            .collect();
        let resolver = GuardedResolver {
            directory: directory.clone(),
            address: address.clone(),
            guard: self.guard.clone(),
            extensions: extensions.clone(),
        };
        let settings = self.with_authorization(header(AUTHORIZATION.as_str()));
        let settings = extensions.into_iter().fold(settings, ClientBuilder::extension);
        settings.header(HOPS_HEADER, (hops + 1).to_string()).resolve(resolver).await
    }
}

fn registered(directory: &Directory, address: &AgentAddress) -> Result<Arc<AgentEntry>, A2AError> {
    directory.get(address).ok_or_else(|| crate::source::not_registered(address))
}

/// Gives an agent's newest card, with only the interfaces that may be called.
struct GuardedResolver {
    directory: Directory,
    address: AgentAddress,
    guard: Arc<AddressGuard>,
    /// Those that the caller has asked for. The client would use some others unasked.
    extensions: Vec<String>,
}

impl GuardedResolver {
    fn check(&self, interface: &AgentInterface) -> Result<(), String> {
        match interface.protocol_binding.as_str() {
            // The client uses the directory's broker, whatever the card says.
            protocol::MQTT => Ok(()),
            protocol::JSON_RPC | protocol::REST => {
                self.guard.check(&interface.url).map(drop).map_err(|error| error.to_string())
            }
            // gRPC without TLS would not use the guarded HTTP client.
            _ => Err("binding is none of JSON-RPC, REST and MQTT".to_owned()),
        }
    }
}

#[async_trait]
impl AgentCardResolver for GuardedResolver {
    async fn resolve(&self, _network: &Network) -> Result<Vec<FoundAgent>, A2AError> {
        let agent = registered(&self.directory, &self.address)?;
        let mut card = agent.card().clone();
        card.capabilities.extensions.retain(|extension| {
            extension.uri == protocol::IDEMPOTENCY_EXTENSION
                || self.extensions.contains(&extension.uri)
        });
        let mut first_refusal = None;
        card.supported_interfaces.retain(|interface| match self.check(interface) {
            Ok(()) => true,
            Err(refusal) => {
                first_refusal.get_or_insert(refusal);
                false
            }
        });
        if let Some(refusal) = first_refusal.filter(|_| card.supported_interfaces.is_empty()) {
            return Err(A2AError::new(ErrorKind::InvalidCard, format!("its card's {refusal}")));
        }
        let address = self.address.clone();
        let allowed = AgentEntry::new(address, agent.status, agent.status_source, card.into());
        Ok(vec![FoundAgent::listed(&self.directory, &allowed)])
    }
}
