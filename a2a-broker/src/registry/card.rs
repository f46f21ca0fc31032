//! A card in the registry, and the MQTT message that carries it.

use std::sync::Arc;

use a2akit_core::{A2AError, CardDocument};
use a2akit_mqtt_registry::{AgentAddress, AgentEntry, AgentStatus, StatusSource};
use bytes::Bytes;
use rmqtt::types::Publish;

use crate::policy::invalid_card;
use crate::rmqtt_adapter::message::{self, property_bytes};
use crate::topics::DISCOVERY;

const MAX_PROPERTY_BYTES: usize = 4096;

/// A card that the broker holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RegisteredCard {
    /// Where it is registered.
    pub address: AgentAddress,
    /// Whether its agent is connected.
    pub status: AgentStatus,
    /// The JSON as it was published.
    pub json: Bytes,
    /// The card as a directory lists it. Only one that was not validated can be unreadable.
    pub entry: Result<Arc<AgentEntry>, A2AError>,
}

impl RegisteredCard {
    pub(super) fn in_message(address: &AgentAddress, message: &Publish) -> Self {
        let status = stated_status(message);
        let source = property(message, StatusSource::PROPERTY).and_then(StatusSource::named);
        let entry = CardDocument::read(&message.payload)
            .map(|document| Arc::new(AgentEntry::new(address.clone(), status, source, document)));
        Self { address: address.clone(), status, json: message.payload.clone(), entry }
    }
}

fn property<'a>(message: &'a Publish, name: &str) -> Option<&'a str> {
    let all = &message.properties.as_ref()?.user_properties;
    all.iter().find(|(key, _)| key == name).map(|(_, value)| &**value)
}

pub(super) fn stated_status(message: &Publish) -> AgentStatus {
    let status = property(message, AgentStatus::PROPERTY).and_then(|it| it.parse().ok());
    status.unwrap_or(AgentStatus::Unknown)
}

/// Properties are held and delivered with a card, and would otherwise be a way around its size limit.
pub(super) fn check_properties(message: &Publish) -> Result<(), A2AError> {
    let bytes = property_bytes(message);
    if bytes > MAX_PROPERTY_BYTES {
        return Err(invalid_card(format!(
            "the card's MQTT properties have {bytes} bytes; the limit is {MAX_PROPERTY_BYTES}"
        )));
    }
    Ok(())
}

/// A card with no properties. Empty JSON clears it.
pub(super) fn message(address: &AgentAddress, json: Bytes) -> Publish {
    message::retained(format!("{DISCOVERY}{address}").into(), json)
}

/// The message with this status in place of its own.
pub(super) fn marked(mut message: Publish, status: AgentStatus, source: StatusSource) -> Publish {
    let properties = message.properties.get_or_insert_default();
    let marks =
        [(AgentStatus::PROPERTY, status.as_str()), (StatusSource::PROPERTY, source.as_str())];
    let all = &mut properties.user_properties;
    all.retain(|(key, _)| marks.iter().all(|(name, _)| key != name));
    all.splice(..0, marks.map(|(name, value)| (name.into(), value.into())));
    message
}
