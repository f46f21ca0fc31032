//! Schemas that a server can enforce token by token.
//!
//! OpenAI calls a schema strict if every object is closed and requires all its fields, and only some
//! keywords occur. The model then writes the fields in the order of `properties`. A `Value` may sort
//! its keys, so the order is kept in `required`, and applied when the schema is written.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 10;
const KEYWORDS: [&str; 21] = [
    "$defs",
    "$ref",
    "additionalProperties",
    "anyOf",
    "description",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "items",
    "maxItems",
    "maximum",
    "minItems",
    "minimum",
    "multipleOf",
    "pattern",
    "properties",
    "required",
    "title",
    "type",
    "const",
];
const FORMATS: [&str; 9] =
    ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];

/// The strict form of a schema, if it has one that means the same.
pub(crate) fn strict(schema: &Value) -> Option<Value> {
    let mut schema = schema.clone();
    make_strict(&mut schema, 0)?;
    Some(schema)
}

fn make_strict(schema: &mut Value, depth: usize) -> Option<()> {
    let (is_object, is_array) = (has_type(schema, "object"), has_type(schema, "array"));
    let keywords = schema.as_object_mut()?;
    keywords.retain(|keyword, value| match keyword.as_str() {
        "default" => !value.is_null(),
        "format" => FORMATS.iter().any(|format| value == format),
        _ => true,
    });
    let has = |keyword| keywords.contains_key(keyword);
    let is_allowed = depth <= MAX_DEPTH
        && keywords.keys().all(|keyword| KEYWORDS.contains(&keyword.as_str()))
        && (has("type") || has("anyOf") || (has("$ref") && keywords.len() == 1))
        && (has("items") || !is_array);
    if !is_allowed {
        return None;
    }
    if is_object {
        close_object(keywords, depth)?;
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("items", item) => make_strict(item, depth + 1)?,
            ("properties" | "$defs", Value::Object(named)) => {
                named.values_mut().try_for_each(|inner| make_strict(inner, depth + 1))?;
            }
            ("anyOf", Value::Array(choices)) => {
                choices.iter_mut().try_for_each(|inner| make_strict(inner, depth + 1))?;
            }
            _ => {}
        }
    }
    Some(())
}

/// An optional field can be required only if the model can write null for it.
fn close_object(keywords: &mut Map<String, Value>, depth: usize) -> Option<()> {
    let properties = keywords.get("properties")?.as_object()?;
    let is_open = match keywords.get("additionalProperties") {
        Some(additional) => additional != false,
        // Below the root, an object that names no fields stands for any object.
        None => properties.is_empty() && depth > 0,
    };
    if is_open || keywords.contains_key("anyOf") {
        return None;
    }
    let required = keywords.get("required").unwrap_or(&Value::Null);
    let is_required = |name: &str| names_in(required).any(|listed| listed == name);
    if !properties.iter().all(|(name, field)| is_required(name) || takes_null(field)) {
        return None;
    }
    let all = in_order(properties, required).map(|(name, _)| name.as_str()).collect();
    keywords.insert("required".into(), all);
    keywords.insert("additionalProperties".into(), false.into());
    Some(())
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || names_in(&schema["type"]).any(|listed| listed == name)
}

fn takes_null(schema: &Value) -> bool {
    let choices = schema["anyOf"].as_array();
    has_type(schema, "null") || choices.is_some_and(|choices| choices.iter().any(takes_null))
}

fn names_in(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The fields that `order` names, and then the others.
fn in_order<'a>(
    properties: &'a Map<String, Value>,
    order: &'a Value,
) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let mut fields = Vec::from_iter(properties);
    fields.sort_by_cached_key(|(name, _)| {
        names_in(order).position(|listed| listed == *name).unwrap_or(usize::MAX)
    });
    fields.into_iter()
}

/// Makes the schema by which a type is read require all its fields, in their declared order. Only the
/// schema by which it is `written` has that order, since it requires the optional fields too.
pub(super) fn require_all_fields(schema: &mut Value, written: &Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("default");
    if let Some(Value::Object(properties)) = keywords.get("properties") {
        let all = in_order(properties, &written["required"]).map(|(name, _)| name.as_str());
        keywords.insert("required".into(), all.collect());
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("items", item) => require_all_fields(item, &written["items"]),
            ("properties" | "$defs", Value::Object(named)) => {
                for (name, inner) in named {
                    require_all_fields(inner, &written[keyword][name]);
                }
            }
            ("anyOf", Value::Array(choices)) => {
                for (index, inner) in choices.iter_mut().enumerate() {
                    require_all_fields(inner, &written["anyOf"][index]);
                }
            }
            _ => {}
        }
    }
}

/// Writes a schema with each object's `properties` in the order of its `required`.
pub(crate) struct InDeclaredOrder<'a>(pub(crate) &'a Value);

impl Serialize for InDeclaredOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keywords = match self.0 {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => return serializer.collect_seq(schemas.iter().map(Self)),
            other => return other.serialize(serializer),
        };
        let mut map = serializer.serialize_map(Some(keywords.len()))?;
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("properties" | "$defs", Value::Object(named)) => {
                    let order = &self.0["required"];
                    map.serialize_entry(keyword, &NamedSchemas { named, order })?;
                }
                ("items" | "anyOf", inner) => map.serialize_entry(keyword, &Self(inner))?,
                _ => map.serialize_entry(keyword, value)?,
            }
        }
        map.end()
    }
}

struct NamedSchemas<'a> {
    named: &'a Map<String, Value>,
    order: &'a Value,
}

impl Serialize for NamedSchemas<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = in_order(self.named, self.order);
        serializer.collect_map(fields.map(|(name, schema)| (name, InDeclaredOrder(schema))))
    }
}
