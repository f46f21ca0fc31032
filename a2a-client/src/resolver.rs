//! Finding an agent's card.

use std::sync::Arc;

use a2akit_core::protocol::{CARD_PATH, OLD_CARD_PATH};
use a2akit_core::urls::shown;
use a2akit_core::{A2AError, AgentCard, CardDocument, ErrorKind};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;
use url::Url;

use crate::card_fetch::FetchedCard;
use crate::failure::parse_http_url;
use crate::in_process::Transport;
use crate::network::Network;

/// An agent that a resolver has found.
#[derive(Clone)]
pub struct FoundAgent {
    pub(crate) identity: String,
    pub(crate) document: CardDocument,
    /// Where the card was fetched, against which its relative URLs are resolved.
    pub(crate) card_url: Option<Url>,
    pub(crate) transport: Option<Arc<dyn Transport>>,
    #[cfg(feature = "mqtt")]
    pub(crate) listing: Option<Listing>,
}

/// Where on which broker an agent was found.
#[cfg(feature = "mqtt")]
#[derive(Clone)]
pub(crate) struct Listing {
    pub(crate) directory: a2akit_mqtt_registry::Directory,
    pub(crate) address: a2akit_mqtt_registry::AgentAddress,
}

impl std::fmt::Debug for FoundAgent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("FoundAgent").field(&self.identity).finish()
    }
}

impl FoundAgent {
    /// `identity` is a name that stays the same when the agent moves.
    pub fn new(identity: impl Into<String>, card: impl Into<CardDocument>) -> Self {
        Self {
            identity: identity.into(),
            document: card.into(),
            card_url: None,
            transport: None,
            #[cfg(feature = "mqtt")]
            listing: None,
        }
    }

    /// An agent in this process, which is called through `transport` and not at its interfaces.
    pub fn in_process(identity: impl Into<String>, transport: Arc<dyn Transport>) -> Self {
        let card = AgentCard::clone(&transport.card());
        Self { transport: Some(transport), ..Self::new(identity, card) }
    }

    /// The agent's card.
    pub fn document(&self) -> &CardDocument {
        &self.document
    }

    /// The agent's address, where a broker vouches for one.
    pub(crate) fn address(&self) -> Option<String> {
        #[cfg(feature = "mqtt")]
        return self.listing.as_ref().map(|listing| listing.address.to_string());
        #[cfg(not(feature = "mqtt"))]
        None
    }
}

/// Finds the agents that a client may call.
///
/// A client asks again whenever it cannot connect, to follow an agent that has moved or to turn to
/// the next one.
#[async_trait]
pub trait AgentCardResolver: Send + Sync + 'static {
    /// The agents, the best first.
    async fn resolve(&self, network: &Network) -> Result<Vec<FoundAgent>, A2AError>;

    /// Called when an agent could not be reached, so that a cached card is not trusted further.
    fn expire(&self) {}
}

#[async_trait]
impl AgentCardResolver for FoundAgent {
    async fn resolve(&self, _: &Network) -> Result<Vec<FoundAgent>, A2AError> {
        Ok(vec![self.clone()])
    }
}

#[async_trait]
impl AgentCardResolver for AgentCard {
    async fn resolve(&self, _: &Network) -> Result<Vec<FoundAgent>, A2AError> {
        Ok(vec![FoundAgent::new(&self.name, self.clone())])
    }
}

/// Fetches a card over HTTP.
///
/// A URL that ends in `.json` is the card's own. Under any other, the card is looked for at the
/// well-known paths, then at those of the host's root, and last at the URL itself.
///
/// A resolver and its clones keep the card for as long as its `Cache-Control` and that of each
/// temporary redirect allow, and then ask by its `ETag` whether it has changed.
#[derive(Clone)]
pub struct UrlAgentCardResolver {
    url: Url,
    cache: Arc<Mutex<Option<FetchedCard>>>,
}

impl UrlAgentCardResolver {
    /// A resolver for the agent at this URL.
    pub fn new(url: impl AsRef<str>) -> Result<Self, A2AError> {
        Ok(Self {
            url: parse_http_url(url.as_ref(), ErrorKind::InvalidConfig)?,
            cache: Arc::default(),
        })
    }

    /// The card, with its raw JSON. `&Network::default()` will do where no credentials are needed.
    pub async fn fetch(&self, network: &Network) -> Result<CardDocument, A2AError> {
        Ok(self.find(network).await?.document)
    }

    async fn find(&self, network: &Network) -> Result<FetchedCard, A2AError> {
        let held = self.cache.lock().clone();
        if let Some(fresh) = held.as_ref().filter(|held| Instant::now() < held.fresh_until) {
            return Ok(fresh.clone());
        }
        // Sites answer unknown paths with all kinds of things, so only the first problem is told.
        let mut first_problem = None;
        for url in self.places() {
            match network.get_card(&url, held.as_ref()).await {
                Ok(card) => return Ok(self.cache.lock().insert(card).clone()),
                Err(error) if error.kind() == ErrorKind::AgentNotFound => {}
                Err(error) if error.kind() == ErrorKind::InvalidCard => {
                    _ = first_problem.get_or_insert(error)
                }
                // The card may be there after all, and the root's could be another agent's.
                Err(error) => return Err(first_problem.unwrap_or(error)),
            }
        }
        Err(first_problem.unwrap_or_else(|| {
            let tried: Vec<String> = self.places().iter().map(shown).collect();
            A2AError::new(
                ErrorKind::AgentNotFound,
                format!("there is no agent card at {}", tried.join(" or ")),
            )
        }))
    }

    fn places(&self) -> Vec<Url> {
        let base = self.url.path().trim_end_matches('/');
        let mut paths = Vec::new();
        if !base.ends_with(".json") {
            let bases = [base].into_iter().chain((!base.is_empty()).then_some(""));
            paths.extend(
                bases.flat_map(|base| {
                    [CARD_PATH, OLD_CARD_PATH].map(|path| format!("{base}{path}"))
                }),
            );
        }
        paths.extend((!base.is_empty()).then(|| self.url.path().to_owned()));
        let at = |path: &String| {
            let mut url = self.url.clone();
            url.set_path(path);
            url
        };
        paths.iter().map(at).collect()
    }
}

impl std::fmt::Debug for UrlAgentCardResolver {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("UrlAgentCardResolver").field(&shown(&self.url)).finish()
    }
}

#[async_trait]
impl AgentCardResolver for UrlAgentCardResolver {
    async fn resolve(&self, network: &Network) -> Result<Vec<FoundAgent>, A2AError> {
        let FetchedCard { document, found_at, .. } = self.find(network).await?;
        Ok(vec![FoundAgent {
            card_url: Some(found_at),
            ..FoundAgent::new(shown(&self.url), document)
        }])
    }

    fn expire(&self) {
        if let Some(held) = &mut *self.cache.lock() {
            held.fresh_until = Instant::now();
        }
    }
}
