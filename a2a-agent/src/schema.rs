//! Between Rust types and the JSON that a model writes.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A type's schema, written out in place, as small models and some servers follow no `$ref`.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    if is_object(schema.as_value()) {
        // OpenAI refuses an object without this key, which a struct with no fields would be.
        schema.ensure_object().entry("properties").or_insert(Value::Object(Default::default()));
    }
    schema.to_value()
}

pub(crate) fn is_object(schema: &Value) -> bool {
    schema["type"] == "object"
}

/// Reads a value. The error names the field, so that the model can mend it.
pub(crate) fn read<T: DeserializeOwned>(value: Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(value)
        .map_err(|problem| anyhow::anyhow!("the JSON does not fit the schema: {problem}"))
}
