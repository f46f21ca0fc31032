//! The interfaces of an agent's card that this client can call.

use std::sync::Arc;

use a2akit_core::protocol::{self, IDEMPOTENCY_EXTENSION, Version};
use a2akit_core::{A2AError, AgentCard, AgentInterface, ErrorKind, Id, PROGRESS_EXTENSION};
use reqwest::header::HeaderMap;
use url::Url;

use super::endpoint;
use crate::credentials::{CredentialProvider, header};
use crate::in_process::Transport;
use crate::network::Network;
use crate::resolver::FoundAgent;

/// A card may list any number, and each that is tried takes time.
const MAX_INTERFACES: usize = 16;

#[derive(Clone)]
pub(super) enum Binding {
    JsonRpc,
    Rest,
    #[cfg(feature = "mqtt")]
    Mqtt,
    #[cfg(feature = "grpc")]
    Grpc,
    InProcess(Arc<dyn Transport>),
}

/// An agent, with one interface by which it is called.
pub(crate) struct Peer {
    pub(crate) identity: String,
    pub(crate) card: Arc<AgentCard>,
    pub(crate) interface: AgentInterface,
    pub(crate) url: Url,
    pub(crate) network: Arc<Network>,
    #[cfg(feature = "mqtt")]
    pub(crate) listing: Option<crate::resolver::Listing>,
    pub(super) binding: Binding,
    pub(super) version: Version,
    headers: HeaderMap,
    pub(super) provider: Option<Arc<dyn CredentialProvider>>,
}

impl Peer {
    /// The agent's usable interfaces: HTTP before MQTT, 1.0 before 0.3, and otherwise in the card's order.
    pub(crate) fn all(
        found: FoundAgent,
        network: &Arc<Network>,
    ) -> Result<Vec<Arc<Self>>, A2AError> {
        if let Some(transport) = &found.transport {
            return Ok(vec![Self::in_process(&found, transport.clone(), network)?]);
        }
        network.verify(&found.document)?;
        let card = Arc::new(found.document.card().clone());
        let settings = &network.settings;
        let spoken = card.supported_interfaces.iter().filter_map(|interface| {
            let name = &interface.protocol_binding;
            let version = interface.version()?;
            let is_chosen = settings.version.is_none_or(|chosen| chosen == version)
                && settings.binding.as_ref().is_none_or(|chosen| chosen.eq_ignore_ascii_case(name));
            // Only the broker on which a card was found tells the agent's topic.
            let has_route = name != protocol::MQTT || found.address().is_some();
            let binding = binding(name, version).filter(|_| is_chosen && has_route)?;
            Some((interface, binding, version))
        });
        let mut peers = Vec::new();
        let mut problem = None;
        for (interface, binding, version) in spoken.take(MAX_INTERFACES) {
            match Self::new(&found, card.clone(), interface.clone(), binding, version, network) {
                Ok(peer) => peers.push(peer),
                Err(error) => problem = Some(error),
            }
        }
        if peers.is_empty() {
            return Err(problem.unwrap_or_else(|| nothing_spoken(&found.identity, &card)));
        }
        peers.sort_by_key(|peer| (peer.is_on_broker(), std::cmp::Reverse(peer.version)));
        Ok(peers)
    }

    fn in_process(
        found: &FoundAgent,
        transport: Arc<dyn Transport>,
        network: &Arc<Network>,
    ) -> Result<Arc<Self>, A2AError> {
        let interface = AgentInterface {
            protocol_binding: "IN-PROCESS".to_owned(),
            ..AgentInterface::json_rpc("in-process:")
        };
        let (card, binding) = (transport.card(), Binding::InProcess(transport));
        Self::new(found, card, interface, binding, Version::V1_0, network)
    }

    fn new(
        found: &FoundAgent,
        card: Arc<AgentCard>,
        interface: AgentInterface,
        binding: Binding,
        version: Version,
        network: &Arc<Network>,
    ) -> Result<Arc<Self>, A2AError> {
        let url = match binding {
            #[cfg(feature = "mqtt")]
            Binding::Mqtt if let Some(listing) = &found.listing => {
                endpoint::mqtt(listing, network)?
            }
            #[cfg(feature = "grpc")]
            Binding::Grpc => endpoint::grpc(&interface.url, &card)?,
            Binding::InProcess(_) => {
                let mut url = Url::parse("in-process:/").expect("it is a URL");
                url.set_path(&found.identity);
                url
            }
            _ => endpoint::http(&interface.url, found.card_url.as_ref())?,
        };
        Ok(Arc::new(Self {
            identity: found.identity.clone(),
            provider: network.provider(&url, found.address().as_deref()),
            headers: network.headers(version)?,
            network: network.clone(),
            #[cfg(feature = "mqtt")]
            listing: found.listing.clone(),
            card,
            interface,
            url,
            binding,
            version,
        }))
    }

    /// The headers of a call, but for credentials. One whose answer is shown as it comes asks for
    /// tokens and progress, if the agent offers them.
    pub(super) fn headers(&self, is_live: bool) -> Result<HeaderMap, A2AError> {
        let mut headers = self.headers.clone();
        let asked = &self.network.settings.extensions;
        if is_live && self.card.has_extension(PROGRESS_EXTENSION) {
            let others = asked.iter().map(String::as_str).filter(|uri| *uri != PROGRESS_EXTENSION);
            let all: Vec<&str> = others.chain([PROGRESS_EXTENSION]).collect();
            let (name, value) = header(self.version.extensions_header(), &all.join(","))?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// Whether a repeated send joins the first one.
    pub(crate) fn deduplicates_sends(&self) -> bool {
        self.card.has_extension(IDEMPOTENCY_EXTENSION) || self.is_on_broker()
    }

    pub(super) fn is_rest(&self) -> bool {
        matches!(self.binding, Binding::Rest)
    }

    pub(crate) fn is_on_broker(&self) -> bool {
        self.url.scheme() == "mqtt"
    }

    /// Whether connecting to the one is connecting to the other.
    pub(crate) fn is_at_same_place(&self, other: &Self) -> bool {
        self.url == other.url || self.url.origin() == other.url.origin()
    }

    pub(crate) fn streams(&self) -> bool {
        self.card.capabilities.streaming == Some(true)
    }

    pub(super) fn tenant(&self) -> Option<&Id> {
        self.interface.tenant.as_ref().filter(|_| self.version != Version::V0_3)
    }
}

/// In 0.3, REST and gRPC are further dialects, which are not spoken.
fn binding(name: &str, version: Version) -> Option<Binding> {
    match (name, version) {
        (protocol::JSON_RPC, _) => Some(Binding::JsonRpc),
        (protocol::REST, Version::V1_0) => Some(Binding::Rest),
        #[cfg(feature = "grpc")]
        (protocol::GRPC, Version::V1_0) => Some(Binding::Grpc),
        #[cfg(feature = "mqtt")]
        (protocol::MQTT, Version::V1_0) => Some(Binding::Mqtt),
        _ => None,
    }
}

fn nothing_spoken(identity: &str, card: &AgentCard) -> A2AError {
    let offered = card.supported_interfaces.iter().take(MAX_INTERFACES);
    let offered: Vec<_> = offered
        .map(|it| format!("{:.60} {:.10}", it.protocol_binding, it.protocol_version))
        .collect();
    let problem = format!(
        "{identity} offers {}, and this client is set to use none of them",
        offered.join(", ")
    );
    A2AError::new(ErrorKind::VersionNotSupported, problem)
}
