//! The payloads that signers make of one card. They differ in what they leave out.

use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::{OtherKeys, apply_presence};
use super::{jws, old_fields};
use crate::{A2AError, AgentCard, ErrorKind};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// §8.4.1 applied to the whole document, with its 0.3 and vendor fields.
    Whole,
    /// §8.4.1 applied to the fields of 1.0 alone, as by one who has read the card into its proto.
    Known,
    /// The fields of 1.0 with nothing empty, required or not, as in the Python and JS SDKs.
    Pruned,
    /// The fields of 0.3 with nothing empty or implied, in ASCII.
    Old,
    /// The document as it stands, default values and all.
    Verbatim,
}

/// A card in one form.
pub(super) struct Payload {
    pub(super) form: Form,
    content: Value,
    /// The canonical JSON, in base64url.
    pub(super) encoded: String,
}

impl Payload {
    pub(super) fn new(card: &Value, form: Form) -> Result<Self, A2AError> {
        let mut content = match form {
            Form::Whole => apply_presence(card, OtherKeys::Kept),
            Form::Known => apply_presence(card, OtherKeys::Dropped),
            Form::Pruned => pruned(apply_presence(card, OtherKeys::Dropped)).unwrap_or_default(),
            Form::Old => pruned(old_fields::without_new_fields(card.clone())).unwrap_or_default(),
            Form::Verbatim => card.clone(),
        };
        content.as_object_mut().map(|fields| fields.remove("signatures"));
        let canonical = match form {
            Form::Old => {
                let signed = pruned(old_fields::without_defaults(content.clone()));
                serde_json_canonicalizer::to_string(&signed).map(|json| old_fields::escaped(&json))
            }
            _ => serde_json_canonicalizer::to_string(&content),
        };
        let canonical = canonical.map_err(|cause| {
            A2AError::new(ErrorKind::InvalidCard, "the agent card has no canonical form")
                .with_source(cause)
        })?;
        Ok(Self { form, content, encoded: jws::encode(canonical) })
    }

    /// Whether the payload says all that was read from the document.
    ///
    /// The reader also takes 0.3 fields and other spellings, which a form may have left out. Reading
    /// the payload itself shows whether any of them mattered.
    pub(super) fn covers(&self, card: &AgentCard) -> bool {
        let meaning = |card: AgentCard| {
            let json = json!(AgentCard { signatures: Vec::new(), ..card });
            if matches!(self.form, Form::Pruned | Form::Old) { pruned(json) } else { Some(json) }
        };
        AgentCard::deserialize(&self.content)
            .is_ok_and(|signed| meaning(signed) == meaning(card.clone()))
    }
}

/// The value without nulls, empty strings, and the lists and objects that hold nothing else.
fn pruned(value: Value) -> Option<Value> {
    let value = match value {
        Value::Array(items) => items.into_iter().filter_map(pruned).collect(),
        Value::Object(entries) => {
            entries.into_iter().filter_map(|(key, value)| Some((key, pruned(value)?))).collect()
        }
        other => other,
    };
    (![json!(null), json!(""), json!([]), json!({})].contains(&value)).then_some(value)
}
