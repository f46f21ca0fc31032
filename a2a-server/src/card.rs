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

/// One of the forms that a card takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rendering {
    /// For a caller of this version that has come by the agent's URL. Google ADK refuses a card on
    /// which any interface has another origin, so this one leaves out MQTT, and gRPC unless asked.
    ByUrl(Version),
    /// Pure A2A 1.0 with every interface, as the broker has it.
    Complete,
}

impl Rendering {
    const ALL: [Self; 3] = [Self::ByUrl(Version::V0_3), Self::ByUrl(Version::V1_0), Self::Complete];
}

/// An agent's cards, and the settings that they describe.
pub(crate) struct Cards {
    /// The cards as their author wrote them.
    pub(crate) card: AgentCard,
    pub(crate) extended_card: Option<AgentCard>,
    /// The public card in each rendering, where it does not depend on the request.
    pub(crate) fixed_cards: Vec<(Rendering, CardDocument)>,
    pub(crate) modified: SystemTime,
    pub(crate) signer: Option<Arc<CardSigner>>,
    pub(crate) modes: Modes,
    pub(crate) authenticators: Vec<Arc<dyn Authenticator>>,
    pub(crate) speaks_v0_3: bool,
    /// Whether the server itself honours `Idempotency-Key`. A handler that does declares it.
    pub(crate) deduplicates_sends: bool,
    #[cfg(feature = "grpc")]
    pub(crate) advertises_grpc: bool,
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
            fixed_cards: Vec::new(),
            modified: SystemTime::now(),
            signer: self.signer.clone(),
            authenticators: self.authenticators.clone(),
            speaks_v0_3: self.speaks_v0_3,
            deduplicates_sends: self.deduplicates_sends,
            #[cfg(feature = "grpc")]
            advertises_grpc: self.advertises_grpc,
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

    /// The public card.
    pub(crate) fn card_at(&self, place: Place<'_>, rendering: Rendering) -> Cow<'_, CardDocument> {
        if let Some((_, card)) = self.fixed_cards.iter().find(|(fixed, _)| *fixed == rendering) {
            return Cow::Borrowed(card);
        }
        let (card, json) = self.unsigned(&self.card, place, rendering);
        Cow::Owned(CardDocument::rendered(card, json))
    }

    /// Renders the public card once and for all, for an agent that is always reached at one place.
    pub(crate) fn fix_cards(&mut self, place: Place<'_>) -> Result<(), A2AError> {
        let render = |rendering| Ok((rendering, self.render(&self.card, place, rendering)?));
        self.fixed_cards =
            Rendering::ALL.into_iter().map(render).collect::<Result<_, A2AError>>()?;
        Ok(())
    }

    pub(crate) fn render(
        &self,
        card: &AgentCard,
        place: Place<'_>,
        rendering: Rendering,
    ) -> Result<CardDocument, A2AError> {
        let (card, mut json) = self.unsigned(card, place, rendering);
        if let Some(signer) = &self.signer {
            signer.sign(&mut json)?;
        }
        Ok(CardDocument::rendered(card, json))
    }

    fn unsigned(
        &self,
        card: &AgentCard,
        place: Place<'_>,
        rendering: Rendering,
    ) -> (AgentCard, Value) {
        let mut card = self.completed(card.clone(), place, rendering);
        let json = if rendering == Rendering::ByUrl(Version::V0_3) {
            if self.speaks_v0_3 {
                give_skills_the_default_modes(&mut card);
            }
            card_with_old_fields(&card)
        } else {
            json!(card)
        };
        (card, json)
    }

    fn completed(&self, mut card: AgentCard, place: Place<'_>, rendering: Rendering) -> AgentCard {
        let own = self.interfaces(place, rendering);
        card.supported_interfaces.retain(|declared| !own.contains(declared));
        card.supported_interfaces.splice(..0, own);

        #[cfg(feature = "mqtt")]
        if let (Some(registry), Rendering::Complete) = (&self.broker, rendering) {
            describe_broker(&mut card, registry);
        }

        // Whatever the author had signed, this is another card now.
        card.signatures.clear();
        card.capabilities.streaming = Some(self.streams());
        card.capabilities.push_notifications = Some(self.sends_webhooks());
        card.capabilities.extended_agent_card = self.extended_card.as_ref().map(|_| true);
        if self.deduplicates_sends && !card.has_extension(IDEMPOTENCY_EXTENSION) {
            let description = "A send that repeats an Idempotency-Key header joins the first one.";
            card = card.extension(AgentExtension::new(IDEMPOTENCY_EXTENSION, description));
        }
        self.modes.fill_defaults(&mut card);
        for authenticator in &self.authenticators {
            authenticator.describe(&mut card);
        }
        card
    }

    /// JSON-RPC comes first, as some clients take the first interface whatever it is.
    #[cfg_attr(not(feature = "grpc"), expect(unused_variables))]
    fn interfaces(&self, place: Place<'_>, rendering: Rendering) -> Vec<AgentInterface> {
        if place.site_url.is_empty() {
            return Vec::new();
        }
        let url = format!("{}{RPC_PATH}", place.base_url());
        let mut interfaces =
            vec![AgentInterface::json_rpc(&url), AgentInterface::new(&url, protocol::REST)];
        #[cfg(feature = "grpc")]
        if self.advertises_grpc || rendering == Rendering::Complete {
            interfaces.extend(grpc_interface(place));
        }
        if self.speaks_v0_3 {
            let protocol_version = Version::V0_3.as_str().to_owned();
            interfaces.push(AgentInterface { protocol_version, ..AgentInterface::json_rpc(url) });
        }
        interfaces
    }
}

/// Writes out what a skill with no modes means. fasta2a's client refuses a card without them.
fn give_skills_the_default_modes(card: &mut AgentCard) {
    for skill in &mut card.skills {
        if skill.input_modes.is_empty() {
            skill.input_modes.clone_from(&card.default_input_modes);
        }
        if skill.output_modes.is_empty() {
            skill.output_modes.clone_from(&card.default_output_modes);
        }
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
