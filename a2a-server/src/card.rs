//! The card that callers get: the author's, completed from what the server really serves.

use std::borrow::Cow;

use a2akit_core::protocol::{self, IDEMPOTENCY_EXTENSION, Version};
use a2akit_core::v0_3::card_with_old_fields;
use a2akit_core::{A2AError, AgentCard, AgentExtension, AgentInterface, CardDocument, Id};
use serde_json::{Value, json};

use crate::http::RPC_PATH;
use crate::service::Service;

/// Where an agent is reached.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// The server's base URL. It is empty where there is no HTTP listener.
    pub(crate) site_url: &'a str,
    /// The agent's name there, unless it is the server's main one.
    pub(crate) name: Option<&'a Id>,
}

impl Place<'_> {
    fn base_url(self) -> String {
        self.name
            .map_or_else(|| self.site_url.to_owned(), |name| format!("{}/{name}", self.site_url))
    }
}

impl Service {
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
        self.broker.iter().for_each(|registry| crate::mqtt::describe(&mut card, registry));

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
        interfaces.extend(crate::http::grpc_interface(place));
        if self.speaks_v0_3 {
            let protocol_version = Version::V0_3.as_str().to_owned();
            interfaces.push(AgentInterface { protocol_version, ..AgentInterface::json_rpc(url) });
        }
        interfaces
    }
}
