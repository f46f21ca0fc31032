//! Between Rust types and the JSON that a model writes. It depends on nothing else in this crate.

mod answer;
mod strict;

use a2akit_core::json::{self, Bounds};
use anyhow::{Context, ensure};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas, ReplaceConstValue};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::answer::AnswerType;
pub(crate) use self::strict::{InDeclaredOrder, strict};

/// Leaves room, within the usual 128, for the levels that a stored record or an MCP request adds.
const MAX_DEPTH: usize = 100;
/// serde_json reads the string under this key as more JSON, with no regard to the depth so far.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

// Servers take only a plain object as the root of a schema, so any other value is asked for in this.
#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    value: T,
}

/// How a value is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    is_wrapped: bool,
}

impl Form {
    /// The form of a type, with the schema that the model gets.
    pub(crate) fn of<T: JsonSchema>() -> (Self, Value) {
        let schema = schema_of::<T>();
        let is_wrapped = !is_plain_object(&schema);
        (Self { is_wrapped }, if is_wrapped { schema_of::<Wrapped<T>>() } else { schema })
    }

    /// The same for a schema from elsewhere.
    #[cfg(feature = "mcp")]
    pub(crate) fn of_schema(mut schema: a2akit_core::Metadata) -> (Self, Value) {
        schema.entry("type").or_insert("object".into());
        let mut schema = Value::Object(schema);
        if is_plain_object(&schema) {
            return (Self { is_wrapped: false }, with_properties(schema));
        }
        let mut root = serde_json::json!({"type": "object", "required": ["value"]});
        rebase_references(&mut schema);
        for key in DEFINITIONS {
            if let Some(shared) = schema.as_object_mut().and_then(|schema| schema.remove(key)) {
                root[key] = shared;
            }
        }
        root["properties"]["value"] = schema;
        (Self { is_wrapped: true }, root)
    }

    /// Reads what the model has written.
    pub(crate) fn read<T: DeserializeOwned>(self, value: Value) -> anyhow::Result<T> {
        if self.is_wrapped { read(value).map(|Wrapped { value }| value) } else { read(value) }
    }
}

/// Servers look for these at the root, so there they stay.
#[cfg(feature = "mcp")]
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// Makes each reference into a schema hold once that is wrapped.
#[cfg(feature = "mcp")]
fn rebase_references(schema: &mut Value) {
    let mut rebase = RecursiveTransform(|schema: &mut Schema| {
        if let Some(Value::String(target)) = schema.get_mut("$ref")
            && (target == "#" || target.starts_with("#/"))
            && !target.split('/').nth(1).is_some_and(|key| DEFINITIONS.contains(&key))
        {
            target.insert_str(1, "/properties/value");
        }
    });
    if let Ok(schema) = schema.try_into() {
        schemars::transform::Transform::transform(&mut rebase, schema);
    }
}

/// A type's schema, written out in place, as small models and some servers follow no `$ref`.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    schema_with::<T>(SchemaSettings::draft2020_12())
}

fn schema_with<T: JsonSchema>(settings: SchemaSettings) -> Value {
    // Ollama refuses `true` as a schema, and drops `const` and `oneOf`.
    let mut no_booleans = ReplaceBoolSchemas::default();
    no_booleans.skip_additional_properties = true;
    let any_of = |schema: &mut Schema| {
        if schema.get("anyOf").is_none() {
            schema.remove("oneOf").map(|choices| schema.insert("anyOf".into(), choices));
        }
    };
    let settings = settings
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(no_booleans)
        .with_transform(ReplaceConstValue::default())
        .with_transform(RecursiveTransform(any_of));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    with_properties(schema.to_value())
}

/// OpenAI refuses an object's schema without `properties`, even if it has no fields.
fn with_properties(mut schema: Value) -> Value {
    if schema["type"] == "object" && schema["properties"].is_null() {
        schema["properties"] = Value::Object(Default::default());
    }
    schema
}

fn is_plain_object(schema: &Value) -> bool {
    let is_absent = |key| schema.get(key).is_none();
    schema["type"] == "object"
        && ["oneOf", "anyOf", "allOf", "enum", "not"].into_iter().all(is_absent)
}

/// Reads JSON that a model has written, into a value that is safe to convert to any type.
pub(crate) fn parse(text: &str) -> anyhow::Result<Value> {
    json::check_bounds(text, Bounds { depth: MAX_DEPTH, ..Bounds::default() })?;
    let value = json::value(text).context("it is not JSON")?;
    ensure!(!has_reserved_key(&value), "the key {RESERVED_KEY} is not allowed");
    Ok(value)
}

fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reserved_key),
        Value::Object(map) => map.contains_key(RESERVED_KEY) || map.values().any(has_reserved_key),
        _ => false,
    }
}

/// Reads a value. The error names the field, so that the model can mend it.
pub(crate) fn read<T: DeserializeOwned>(value: Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(value)
        .map_err(|problem| anyhow::anyhow!("the JSON does not fit the schema: {problem}"))
}
