//! Answers that are values of a Rust type.

use a2akit_core::Part;
use anyhow::Result;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::strict::{require_all_fields, strict};
use super::{Form, Wrapped, parse, schema_with};

/// The schema that a model is asked to fit, and the way from its text to a `T`.
pub(crate) struct AnswerType<T> {
    /// A strict one, if the type allows it.
    pub(crate) schema: Value,
    form: Form,
    read: fn(Form, Value) -> Result<T>,
}

impl<T: DeserializeOwned + JsonSchema> AnswerType<T> {
    pub(crate) fn new() -> Self {
        let (form, plain) = Form::of::<T>();
        let settings = SchemaSettings::draft2020_12().for_serialize();
        let written = if form.is_wrapped {
            schema_with::<Wrapped<T>>(settings)
        } else {
            schema_with::<T>(settings)
        };
        let mut complete = plain.clone();
        require_all_fields(&mut complete, &written);
        Self { schema: strict(&complete).unwrap_or(plain), form, read: Form::read }
    }

    /// The same type, read into a data part.
    pub(crate) fn into_data(self) -> AnswerType<Part>
    where
        T: Serialize,
    {
        let read = |form: Form, value| Ok(Part::data(&form.read::<T>(value)?)?);
        AnswerType { schema: self.schema, form: self.form, read }
    }
}

impl<T> AnswerType<T> {
    pub(crate) fn read(&self, answer: &str) -> Result<T> {
        // A server that only passes the schema on as advice lets the model fence its JSON.
        let json = answer.trim().trim_start_matches("```json").trim_matches('`');
        (self.read)(self.form, parse(json)?)
    }
}
