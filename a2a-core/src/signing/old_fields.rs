//! A card as signers of A2A 0.3 see it. That version defines no payload, so this is the one of the
//! Python SDK, the only official one that signs.

use serde_json::Value;

/// The key that only one type of security scheme has. Mutual TLS has none.
const TELLING_KEYS: [(&str, &str); 4] = [
    ("in", "apiKey"),
    ("scheme", "http"),
    ("flows", "oauth2"),
    ("openIdConnectUrl", "openIdConnect"),
];

/// The card without what 1.0 has added.
pub(super) fn without_new_fields(mut card: Value) -> Value {
    remove(&mut card, "", "supportedInterfaces");
    remove(&mut card, "", "securityRequirements");
    remove(&mut card, "/capabilities", "extendedAgentCard");
    for skill in card.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten() {
        remove(skill, "", "securityRequirements");
    }
    for scheme in schemes(&mut card) {
        remove(scheme, "/flows", "deviceCode");
        remove(scheme, "/flows/authorizationCode", "pkceRequired");
        if let Value::Object(fields) = scheme {
            fields.retain(|key, _| !key.ends_with("SecurityScheme"));
        }
    }
    card
}

/// The card without the values that follow from 0.3's schema. Any other value stays, and so counts.
pub(super) fn without_defaults(mut card: Value) -> Value {
    for (key, default) in [("protocolVersion", "0.3.0"), ("preferredTransport", "JSONRPC")] {
        if card[key] == default {
            remove(&mut card, "", key);
        }
    }
    for scheme in schemes(&mut card) {
        let implied = TELLING_KEYS.iter().find(|(key, _)| scheme.get(key).is_some());
        if scheme["type"] == implied.map_or("mutualTLS", |(_, kind)| kind) {
            remove(scheme, "", "type");
        }
    }
    card
}

/// The same JSON in printable ASCII.
pub(super) fn escaped(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

fn schemes(card: &mut Value) -> impl Iterator<Item = &mut Value> {
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
    schemes.into_iter().flatten().map(|(_, scheme)| scheme)
}

fn remove(value: &mut Value, holder: &str, key: &str) {
    if let Some(Value::Object(fields)) = value.pointer_mut(holder) {
        fields.remove(key);
    }
}
