//! A card as an operator writes it, which may carry its address.

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::{AgentAddress, card_object};
use serde_json::Value;

const ID_FIELDS: [&str; 3] = ["org_id", "unit_id", "agent_id"];

pub(crate) struct CardFile {
    /// Compact, and without the id fields, which are no part of an A2A card.
    pub json: String,
    ids: [Option<Value>; 3],
}

impl CardFile {
    pub fn read(bytes: &[u8]) -> Result<Self, A2AError> {
        let mut fields = card_object(bytes)?;
        let ids = ID_FIELDS.map(|name| fields.remove(name));
        Ok(Self { json: Value::Object(fields).to_string(), ids })
    }

    pub fn has_ids(&self) -> bool {
        self.ids.iter().any(Option::is_some)
    }

    pub fn address(&self) -> Result<AgentAddress, A2AError> {
        let part = |index: usize| {
            self.ids[index].as_ref().and_then(Value::as_str).ok_or_else(|| {
                let message = format!("{} is missing, or is not a string", ID_FIELDS[index]);
                A2AError::new(ErrorKind::InvalidCard, message)
            })
        };
        AgentAddress::new(part(0)?, part(1)?, part(2)?)
    }
}
