use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;

use super::reader;
use crate::{A2AError, AgentCard, Data, ErrorKind, json};

/// A card as it was published: its meaning, its raw JSON, and what was odd about it.
///
/// Few public cards fit either version's schema, so the reader needs only a name and an endpoint.
/// It takes the fields of A2A 1.0 and 0.3, and defaults whatever it cannot use.
///
/// ```
/// use a2akit_core::CardDocument;
///
/// let text = r#"{"name": "Stock", "url": "https://stock.example/a2a", "skills": 3}"#;
/// let document = CardDocument::read(text.as_bytes())?;
/// assert_eq!(document.card().supported_interfaces[0].protocol_version, "0.3");
/// assert!(document.oddities().iter().any(|oddity| oddity.path == "skills"));
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CardDocument {
    card: AgentCard,
    raw: String,
    oddities: Vec<Oddity>,
}

impl CardDocument {
    /// Reads a card. It fails only for broken JSON, or a card with no name or no endpoint.
    pub fn read(bytes: &[u8]) -> Result<Self, A2AError> {
        let invalid = |problem: &dyn fmt::Display| {
            A2AError::new(
                ErrorKind::InvalidCard,
                format!("the agent card cannot be read: {problem}"),
            )
        };
        let raw = json::checked_document(bytes).map_err(|error| invalid(&error))?;
        let value = json::value(raw).map_err(|error| invalid(&error))?;
        let (card, oddities) = reader::read(&value).map_err(|problem| invalid(&problem))?;
        Ok(Self { card, raw: raw.to_owned(), oddities })
    }

    /// A card of our own with the JSON that it is published as, whose signatures it takes over.
    pub fn rendered(mut card: AgentCard, json: Value) -> Self {
        card.signatures = reader::signatures(&json);
        Self { card, raw: json.to_string(), oddities: Vec::new() }
    }

    /// The card's meaning, in the shape of A2A 1.0.
    pub fn card(&self) -> &AgentCard {
        &self.card
    }

    /// The JSON as published, for signatures and vendor fields.
    pub fn raw(&self) -> &str {
        &self.raw
    }

    /// The fields that were missing or could not be used: the first hundred.
    pub fn oddities(&self) -> &[Oddity] {
        &self.oddities
    }

    /// The card alone.
    pub fn into_card(self) -> AgentCard {
        self.card
    }
}

impl From<AgentCard> for CardDocument {
    fn from(card: AgentCard) -> Self {
        let json = serde_json::json!(card);
        Self::rendered(card, json)
    }
}

/// Writes the JSON as it was published, so that its signatures hold.
impl Serialize for CardDocument {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json::value(&self.raw).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CardDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(Data::deserialize(deserializer)?.json().as_bytes()).map_err(de::Error::custom)
    }
}

/// A field of a card that was missing or could not be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Oddity {
    /// The field's JSON path, such as `skills[0].id`.
    pub path: String,
    /// What is odd about it.
    pub problem: &'static str,
}

impl fmt::Display for Oddity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", crate::printable(&self.path), self.problem)
    }
}
