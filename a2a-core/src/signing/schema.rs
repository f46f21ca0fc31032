//! The fields of an A2A 1.0 card, with the presence rules that §8.4.1 takes from the proto file.

use serde_json::{Map, Value};

use Presence::{Explicit, Implicit, Required};
use Shape::{Entries, Fields, Flag, Free, Items, Text};

type Field = (&'static str, Presence, Shape);

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    /// Always there.
    Required,
    /// There whenever it is set: an `optional` field or a message.
    Explicit,
    /// Left out while it has its default value.
    Implicit,
}

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Flag,
    /// Any JSON, which is kept as it is.
    Free,
    Items(&'static Shape),
    Entries(&'static Shape),
    Fields(&'static [Field]),
}

const TEXTS: Shape = Items(&Text);
const NOTE: Field = ("description", Implicit, Text);

const CARD: Shape = Fields(&[
    ("name", Required, Text),
    ("description", Required, Text),
    ("supportedInterfaces", Required, Items(&INTERFACE)),
    ("provider", Explicit, Fields(&[("url", Required, Text), ("organization", Required, Text)])),
    ("version", Required, Text),
    ("documentationUrl", Explicit, Text),
    ("capabilities", Required, CAPABILITIES),
    ("securitySchemes", Implicit, Entries(&SCHEME)),
    REQUIREMENTS,
    ("defaultInputModes", Required, TEXTS),
    ("defaultOutputModes", Required, TEXTS),
    ("skills", Required, Items(&SKILL)),
    ("iconUrl", Explicit, Text),
]);

const INTERFACE: Shape = Fields(&[
    ("url", Required, Text),
    ("protocolBinding", Required, Text),
    ("tenant", Implicit, Text),
    ("protocolVersion", Required, Text),
]);

const CAPABILITIES: Shape = Fields(&[
    ("streaming", Explicit, Flag),
    ("pushNotifications", Explicit, Flag),
    ("extensions", Implicit, Items(&EXTENSION)),
    ("extendedAgentCard", Explicit, Flag),
]);

const EXTENSION: Shape = Fields(&[
    ("uri", Implicit, Text),
    NOTE,
    ("required", Implicit, Flag),
    ("params", Explicit, Free),
]);

const SKILL: Shape = Fields(&[
    ("id", Required, Text),
    ("name", Required, Text),
    ("description", Required, Text),
    ("tags", Required, TEXTS),
    ("examples", Implicit, TEXTS),
    ("inputModes", Implicit, TEXTS),
    ("outputModes", Implicit, TEXTS),
    REQUIREMENTS,
]);

const REQUIREMENTS: Field = ("securityRequirements", Implicit, Items(&REQUIREMENT));
const REQUIREMENT: Shape =
    Fields(&[("schemes", Implicit, Entries(&Fields(&[("list", Implicit, TEXTS)])))]);

const SCHEME: Shape = Fields(&[
    ("apiKeySecurityScheme", Explicit, API_KEY),
    ("httpAuthSecurityScheme", Explicit, HTTP),
    ("oauth2SecurityScheme", Explicit, OAUTH2),
    ("openIdConnectSecurityScheme", Explicit, OPEN_ID),
    ("mtlsSecurityScheme", Explicit, Fields(&[NOTE])),
]);
const API_KEY: Shape = Fields(&[NOTE, ("location", Required, Text), ("name", Required, Text)]);
const HTTP: Shape = Fields(&[NOTE, ("scheme", Required, Text), ("bearerFormat", Implicit, Text)]);
const OAUTH2: Shape =
    Fields(&[NOTE, ("flows", Required, FLOWS), ("oauth2MetadataUrl", Implicit, Text)]);
const OPEN_ID: Shape = Fields(&[NOTE, ("openIdConnectUrl", Required, Text)]);

const FLOWS: Shape = Fields(&[
    ("authorizationCode", Explicit, AUTHORIZATION_CODE),
    ("clientCredentials", Explicit, Fields(&[TOKEN_URL, REFRESH_URL, SCOPES])),
    ("deviceCode", Explicit, DEVICE_CODE),
    ("implicit", Explicit, DEPRECATED_FLOW),
    ("password", Explicit, DEPRECATED_FLOW),
]);
const TOKEN_URL: Field = ("tokenUrl", Required, Text);
const REFRESH_URL: Field = ("refreshUrl", Implicit, Text);
const SCOPES: Field = ("scopes", Required, Entries(&Text));
const AUTHORIZATION_CODE: Shape = Fields(&[
    ("authorizationUrl", Required, Text),
    TOKEN_URL,
    REFRESH_URL,
    SCOPES,
    ("pkceRequired", Implicit, Flag),
]);
const DEVICE_CODE: Shape =
    Fields(&[("deviceAuthorizationUrl", Required, Text), TOKEN_URL, REFRESH_URL, SCOPES]);
const DEPRECATED_FLOW: Shape = Fields(&[
    ("authorizationUrl", Implicit, Text),
    ("tokenUrl", Implicit, Text),
    REFRESH_URL,
    ("scopes", Implicit, Entries(&Text)),
]);

/// What becomes of the keys that A2A 1.0 does not define.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OtherKeys {
    Kept,
    Dropped,
}

/// The card with every required field, and with no other field that only has its default value.
pub(super) fn apply_presence(card: &Value, other_keys: OtherKeys) -> Value {
    CARD.apply(card, other_keys)
}

impl Shape {
    fn apply(self, value: &Value, other_keys: OtherKeys) -> Value {
        match (self, value) {
            (Items(shape), Value::Array(items)) => {
                items.iter().map(|item| shape.apply(item, other_keys)).collect()
            }
            (Entries(shape), Value::Object(entries)) => {
                entries.iter().map(|(key, entry)| (key, shape.apply(entry, other_keys))).collect()
            }
            (Fields(fields), Value::Object(object)) => {
                let is_other = |key: &str| fields.iter().all(|(name, ..)| *name != key);
                let others = object
                    .iter()
                    .filter(|(key, _)| other_keys == OtherKeys::Kept && is_other(key))
                    .map(|(key, value)| (key.as_str(), value.clone()));
                let known = fields.iter().filter_map(|&(name, presence, shape)| {
                    let value = match object.get(name).filter(|value| !value.is_null()) {
                        Some(value) => shape.apply(value, other_keys),
                        None => (presence == Required).then(|| shape.default_value())?,
                    };
                    (presence != Implicit || value != shape.default_value())
                        .then_some((name, value))
                });
                others.chain(known).collect()
            }
            _ => value.clone(),
        }
    }

    fn default_value(self) -> Value {
        match self {
            Text => "".into(),
            Flag => false.into(),
            Items(_) => Value::Array(Vec::new()),
            Free | Entries(_) | Fields(_) => Map::new().into(),
        }
    }
}
