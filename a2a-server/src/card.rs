//! The card that callers get: the author's, completed from what the server really serves.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use a2akit_core::protocol::{self, IDEMPOTENCY_EXTENSION, Version};
use a2akit_core::v0_3::card_with_old_fields;
use a2akit_core::{
    A2AError, AgentCard, AgentExtension, AgentInterface, CardDocument, CardSigner, Id,
};
use serde_json::{Value, json};

use crate::auth::Authenticator;
use crate::modes::Modes;

/// Where JSON-RPC and REST are served, below an agent's base URL.
pub(crate) const RPC_PATH: &str = "/a2a";

/// Where an agent is reached.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// The server's base URL. It is empty where there is no HTTP listener.
    pub(crate) site_url: &'a str,
    /// The agent's name there, unless it is the server's main one.
    pub(crate) name: Option<&'a Id>,
}

impl Place<'_> {
    pub(crate) fn base_url(self) -> String {
        self.name
            .map_or_else(|| self.site_url.to_owned(), |name| format!("{}/{name}", self.site_url))
    }
}

/// An agent's cards, and the settings that they describe.
pub(crate) struct Cards {
    /// The cards as their author wrote them.
    pub(crate) card: AgentCard,
    pub(crate) extended_card: Option<AgentCard>,
    /// The public card by version, where it does not depend on the request.
    pub(crate) fixed_cards: Option<[CardDocument; 2]>,
    pub(crate) modified: SystemTime,
    pub(crate) signer: Option<Arc<CardSigner>>,
    pub(crate) modes: Modes,
    pub(crate) authenticators: Vec<Arc<dyn Authenticator>>,
    pub(crate) speaks_v0_3: bool,
    /// The registry through whose broker the agent takes calls.
    #[cfg(feature = "mqtt")]
    pub(crate) broker: Option<a2akit_mqtt_registry::RegistrationOptions>,
}

impl Cards {
    /// The same settings with another public card, which has not been rendered yet.
    pub(crate) fn with_card(&self, card: AgentCard) -> Self {
        Self {
            modes: Modes::declared_by(&card, self.extended_card.as_ref()),
            card,
            extended_card: self.extended_card.clone(),
            fixed_cards: None,
            modified: SystemTime::now(),
            signer: self.signer.clone(),
            authenticators: self.authenticators.clone(),
            speaks_v0_3: self.speaks_v0_3,
            #[cfg(feature = "mqtt")]
            broker: self.broker.clone(),
        }
    }

    pub(crate) fn streams(&self) -> bool {
        self.card.capabilities.streaming != Some(false)
    }

    pub(crate) fn sends_webhooks(&self) -> bool {
        self.card.capabilities.push_notifications != Some(false)
    }

    /// The public card, as a caller of this version gets it.
    pub(crate) fn card_at(&self, place: Place<'_>, version: Version) -> Cow<'_, CardDocument> {
        match &self.fixed_cards {
            Some(cards) => Cow::Borrowed(&cards[version as usize]),
            None => {
                let (card, json) = self.unsigned(&self.card, place, version);
                Cow::Owned(CardDocument::rendered(card, json))
            }
        }
    }

    /// Renders the public card once and for all, for an agent that is always reached at one place.
    pub(crate) fn fix_cards(&mut self, place: Place<'_>) -> Result<(), A2AError> {
        let [old, new] =
            [Version::V0_3, Version::V1_0].map(|version| self.render(&self.card, place, version));
        self.fixed_cards = Some([old?, new?]);
        Ok(())
    }

    pub(crate) fn render(
        &self,
        card: &AgentCard,
        place: Place<'_>,
        version: Version,
    ) -> Result<CardDocument, A2AError> {
        let (card, mut json) = self.unsigned(card, place, version);
        self.signer.iter().try_for_each(|signer| signer.sign(&mut json))?;
        Ok(CardDocument::rendered(card, json))
    }

    fn unsigned(&self, card: &AgentCard, place: Place<'_>, version: Version) -> (AgentCard, Value) {
        let card = self.completed(card.clone(), place);
        let json = if version == Version::V0_3 { card_with_old_fields(&card) } else { json!(card) };
        (card, json)
    }

    fn completed(&self, mut card: AgentCard, place: Place<'_>) -> AgentCard {
        let own = if place.site_url.is_empty() { Vec::new() } else { self.interfaces(place) };
        card.supported_interfaces.retain(|declared| !own.contains(declared));
        card.supported_interfaces.splice(..0, own);

        #[cfg(feature = "mqtt")]
        self.broker.iter().for_each(|registry| describe_broker(&mut card, registry));

        // Whatever the author had signed, this is another card now.
        card.signatures.clear();
        card.capabilities.streaming = Some(self.streams());
        card.capabilities.push_notifications = Some(self.sends_webhooks());
        card.capabilities.extended_agent_card = self.extended_card.as_ref().map(|_| true);
        if !card.has_extension(IDEMPOTENCY_EXTENSION) {
            let description = "A send that repeats an Idempotency-Key header joins the first one.";
            card = card.extension(AgentExtension::new(IDEMPOTENCY_EXTENSION, description));
        }
        self.modes.fill_defaults(&mut card);
        self.authenticators.iter().for_each(|authenticator| authenticator.describe(&mut card));
        card
    }

    /// JSON-RPC comes first, as some clients take the first interface whatever it is.
    fn interfaces(&self, place: Place<'_>) -> Vec<AgentInterface> {
        let url = format!("{}{RPC_PATH}", place.base_url());
        let mut interfaces =
            vec![AgentInterface::json_rpc(&url), AgentInterface::new(&url, protocol::REST)];
        #[cfg(feature = "grpc")]
        interfaces.extend(grpc_interface(place));
        if self.speaks_v0_3 {
            let protocol_version = Version::V0_3.as_str().to_owned();
            interfaces.push(AgentInterface { protocol_version, ..AgentInterface::json_rpc(url) });
        }
        interfaces
    }
}

/// The entry for gRPC. It is a bare `host:port`, the one form that every SDK can dial, and so
/// there is none for a server that is reached under a path.
#[cfg(feature = "grpc")]
fn grpc_interface(place: Place<'_>) -> Option<AgentInterface> {
    let url = url::Url::parse(place.site_url).ok().filter(|url| url.path() == "/")?;
    let address = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    let tenant = place.name.cloned();
    Some(AgentInterface { tenant, ..AgentInterface::new(address, protocol::GRPC) })
}

/// Puts on the card that the agent takes calls through this broker.
#[cfg(feature = "mqtt")]
fn describe_broker(card: &mut AgentCard, registry: &a2akit_mqtt_registry::RegistrationOptions) {
    use a2akit_mqtt_registry::calls::{POOL_EXTENSION, POOL_PARAMETER};

    card.supported_interfaces
        .push(AgentInterface::new(registry.broker().to_string(), protocol::MQTT));
    if let Some(pool) = registry.pool_name() {
        let mut extension =
            AgentExtension::new(POOL_EXTENSION, "New tasks may be sent to the pool of this name.");
        extension.params.insert(POOL_PARAMETER.to_owned(), pool.into());
        card.capabilities.extensions.push(extension);
    }
}
