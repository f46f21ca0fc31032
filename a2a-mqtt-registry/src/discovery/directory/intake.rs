//! Turns the messages on discovery topics into the directory's entries.

use std::sync::Arc;

use a2akit_core::{A2AError, CardDocument, ErrorKind};
use rumqttc::v5::mqttbytes::v5::Publish;

use super::AgentEntry;
use super::store::{Holding, Store};
use crate::discovery::presence::Presence;

/// Sixteen times what EMQX takes by default.
const MAX_CARD_BYTES: usize = 1 << 20;

/// Stores what `message` says about `address`.
pub(super) fn take_in(store: &Store, address: &str, message: &Publish) {
    let presence = Presence::of(message);
    // Each snapshot repeats every card, and comparing one is far cheaper than reading it.
    let known = store.get(address).is_some_and(|entry| {
        (entry.status, entry.status_source) == (presence.status, presence.source)
            && entry.names_process == presence.instance.is_some()
            && entry.document.raw().as_bytes() == message.payload
    });
    if !known {
        store.set(address, read(address, &message.payload, presence));
    }
}

fn read(address: &str, payload: &[u8], presence: Presence<'_>) -> Holding {
    if payload.is_empty() {
        return Ok(None);
    }
    if payload.len() > MAX_CARD_BYTES {
        let message =
            format!("the card has {} bytes; the limit is {MAX_CARD_BYTES}", payload.len());
        return Err(A2AError::new(ErrorKind::LimitExceeded, message));
    }
    Ok(Some(Arc::new(AgentEntry {
        address: address.parse()?,
        status: presence.status,
        status_source: presence.source,
        names_process: presence.instance.is_some(),
        document: CardDocument::read(payload)?,
    })))
}
